"""The ratios between segments, and gates on them."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tests.evaluations.asking import cross_validate, judge
from tests.evaluations.variety import patients
from tests.pages.reading import visit
from tests.service import problem

FOUR_FIFTHS = {"min": {"positive_rate_ratio": 0.8}}


def counts(**groups):
    """Each group has these numbers of true positives, false negatives, false positives and true negatives."""
    cells = [("yes", "yes"), ("yes", "no"), ("no", "yes"), ("no", "no")]
    rows = [
        (None if group == "missing" else group, *cell)
        for group, sizes in groups.items()
        for cell, size in zip(cells, sizes, strict=True)
        for _ in range(size)
    ]
    return pd.DataFrame(rows, columns=["group", "y", "said"])


def ratios(evaluation):
    (found,) = evaluation["disparities"]
    assert found.keys() == {"column", "positive_rate_ratio", "sensitivity_ratio"}
    return found["positive_rate_ratio"], found["sensitivity_ratio"]


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        ({"a": (8, 2, 4, 16), "b": (5, 15, 0, 20), "of_29": (0, 9, 0, 20)}, (0.125 / 0.4, 0.25 / 0.8)),
        ({"a": (8, 2, 4, 16), "missing": (4, 6, 2, 18)}, (0.5, 0.5)),
        ({"a": (8, 2, 4, 16), "no_positives": (0, 0, 3, 27)}, (0.25, None)),
        ({"a": (8, 2, 4, 16), "never_given": (0, 10, 0, 20)}, (0, 0)),
        ({"a": (8, 2, 4, 16), "small": (1, 1, 1, 1)}, (None, None)),
        ({"a": (0, 10, 0, 20), "b": (0, 10, 0, 20), "small": (1, 1, 1, 1)}, (None, None)),
    ],
)
def test_a_ratio_is_the_lowest_rate_over_the_highest_of_the_large_segments(api, groups, expected):
    assert ratios(judge(api, counts(**groups), predicted="said", by=["group"])) == approx(expected)


def test_the_rates_follow_weights_and_the_segments_are_chosen_by_rows(api):
    table = counts(a=(10, 10, 0, 10), b=(10, 10, 0, 10), heavy=(0, 2, 0, 2))
    table["w"] = np.where(
        table.group == "heavy", 20, np.where((table.group == "a") & (table.said == "yes"), 3, 1)
    )
    found = judge(api, table, predicted="said", weight_column="w", by=["group"])
    assert ratios(found) == approx(((1 / 3) / (30 / 50), 0.5 / (30 / 40)))


def test_a_score_alone_has_no_rates(api):
    table = counts(a=(8, 2, 4, 16), b=(4, 6, 2, 18)).assign(points=range(60))
    assert ratios(judge(api, table, score="points", by=["group"])) == (None, None)


def test_disparities_need_segments_and_two_classes(api):
    table = counts(a=(8, 2, 4, 16), b=(4, 6, 2, 18))
    assert "disparities" not in judge(api, table, predicted="said")
    table.loc[:5, "y"] = "maybe"
    assert "disparities" not in judge(api, table, predicted="said", by=["group"])


def test_repeats_do_not_make_a_small_segment_large(api):
    dataset = api.upload(patients(100).assign(ward=["small"] * 20 + ["large"] * 80))["id"]
    resampling = {"method": "kfold", "folds": 2, "repeats": 3}
    assert ratios(cross_validate(api, dataset, by=["ward"], resampling=resampling)) == (None, None)


def test_the_report_and_the_console_show_them(api):
    made = judge(api, counts(a=(8, 2, 4, 16), b=(0, 0, 3, 27)), predicted="said", by=["group"])["id"]
    for path in (f"/evaluations/{made}/report", f"/ui/evaluations/{made}"):
        page = visit(api, path)
        assert [page.column("Disparities", place) for place in range(3)] == [["group"], ["0.250"], ["—"]]


@pytest.fixture(scope="module")
def gated(api):
    """Tests a version that is not live, on rows whose `twin` halves are alike and whose `side`s are not."""
    recipe = {"dataset": api.upload(patients())["id"], "target": "kind", "algorithm": "naive_bayes"}
    api.post("/models", name="fair", **recipe)
    api.post("/models", name="fair", promote=False, **recipe)
    half = patients(seed=1)
    table = pd.concat([half.assign(twin="x"), half.assign(twin="y")]).assign(one="same")
    table["side"] = table["<!channel>"] = np.where(table.a > 0.5, "secret-high", "secret-low")
    body = {"model": "fair@2", "dataset": api.upload(table)["id"]}
    return lambda send=api.post, **options: send("/evaluations/test", **body | options)


def test_a_gate_checks_every_column_and_an_undefined_ratio_fails(gated):
    found = gated(by=["twin", "side", "one"], gate=FOUR_FIFTHS)
    checks = found["gate"]["checks"]
    assert [each["passed"] for each in checks] == [True, False, False]
    assert f'for "side" is {found["disparities"][1]["positive_rate_ratio"]:.6g},' in checks[1]["detail"]
    assert "undefined" in checks[2]["detail"]
    assert gated(by=["twin"], gate={"min": {"positive_rate_ratio": 1}})["gate"]["passed"]


def test_the_event_of_a_failed_gate_holds_no_level_and_no_markup(api, gated):
    assert not gated(by=["twin", "<!channel>"], gate=FOUR_FIFTHS | {"promote": True})["gate"]["promoted"]
    text = api.get("/models/fair/events")["items"][0]["text"]
    assert 'positive_rate_ratio for column 2 of "by" is' in text
    assert "secret" not in text
    assert "channel" not in text


def test_a_ratio_checked_under_another_rule_promotes_nothing(gated):
    decision = {"rule": "threshold", "threshold": 0}
    gate = gated(by=["side"], decision=decision, gate=FOUR_FIFTHS | {"promote": True})["gate"]
    assert (gate["passed"], gate["held_back"]) == (True, ["gate_under_another_rule"])


@pytest.mark.parametrize(
    ("by", "gate", "advice"),
    [
        (None, FOUR_FIFTHS, 'columns in "by"'),
        ([], FOUR_FIFTHS, 'columns in "by"'),
        (["side"], {"max": {"positive_rate_ratio": 0.8}}, 'only "min"'),
        (["side"], {"against": "fair@1", "metric": "positive_rate_ratio"}, 'only "min"'),
        (["side"], {"min": {"positive_rate_ratio": 0}}, "the worst model would pass"),
        (["side"], {"min": {"positive_rate_ratio": 80}}, "not a percentage"),
    ],
)
def test_a_gate_that_cannot_be_checked_or_cannot_fail_is_refused(api, gated, by, gate, advice):
    assert advice in gated(api.refused, by=by, gate=gate)


def test_a_gate_on_the_ratio_needs_two_classes(api):
    dataset = api.upload(patients(names=("x", "y", "z")))["id"]
    model = api.post("/models", dataset=dataset, target="kind", algorithm="naive_bayes")["id"]
    detail = api.refused("/evaluations/test", model=model, dataset=dataset, by=["a"], gate=FOUR_FIFTHS)
    assert "needs two classes" in detail


@pytest.mark.usefixtures("gated")
@pytest.mark.parametrize(("method", "route"), [("POST", "retrain"), ("PUT", "monitor")])
def test_a_retraining_and_a_monitor_have_no_segments(api, method, route):
    reply = api.http.request(method, f"/models/fair/{route}", json={"gate": FOUR_FIFTHS})
    assert "only POST /evaluations/test takes" in problem(reply)["detail"]
