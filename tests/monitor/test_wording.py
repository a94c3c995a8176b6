"""The figures that a monitor's alarm gives."""

from types import SimpleNamespace

import pytest

from oddsmith.service.drift.jobs import DriftCheckDraft
from oddsmith.service.drift.schemas import ClassDrift, DriftPeriod, DriftSummary
from oddsmith.service.monitor import wording


@pytest.mark.parametrize(
    ("is_partial", "weight_column", "beside"),
    [
        (False, None, "where it expected 40."),
        (False, "amount", "where it expected 40."),
        (True, None, "where it expected 100."),
        (True, "amount", "more than it expected."),
    ],
)
def test_an_alarm_never_sets_weighted_outcomes_beside_a_count_of_rows(is_partial, weight_column, beside):
    rare = ClassDrift.model_construct(share=0.1, expected=40, observed=300, worse_than_expected=True)
    period = DriftPeriod.model_construct(
        row_count=1000,
        labelled_rows=400,
        classes=[rare],
        drifted=False,
        partial_outcomes=is_partial,
        worse_than_expected=True,
    )
    summary = DriftSummary.model_construct(periods=[period], weight_column=weight_column)
    model = SimpleNamespace(name="risk", reference="risk@1")
    kind, text = wording.finding(model, DriftCheckDraft("drift_0", summary, 0), "in the last day")
    assert kind == "alarm"
    assert text.endswith(f"one class had 300 outcomes, {beside}")
