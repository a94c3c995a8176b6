"""This module words the events of a monitor's run, for a chat channel.

A text holds no cell, and so no class, since it leaves the service. The message of an error may quote cells,
so errors are put in other words here, by their codes.
"""

from oddsmith.drawing.wording import counted
from oddsmith.errors import OddsmithError
from oddsmith.service.drift.jobs import DriftCheckDraft
from oddsmith.service.drift.schemas import DriftPeriod, DriftSummary
from oddsmith.service.events.store import PLAIN_NAME, EventType
from oddsmith.service.models.versions import Version

# Fewer outcomes than this show hardly anything, so they cannot make a model healthy.
_FEWEST_OUTCOMES = 30
_MOST_COLUMNS = 3
# The messages of these errors quote no cell, so an event may repeat them.
_WITHOUT_CELLS = "too_few_outcomes", "partial_outcomes"
_ADVICE = {
    "no_rows": "No recorded prediction has an outcome. Send them to POST /models/{name}/outcomes.",
    "no_reference": 'It {why_absent}. Upload its rows, and retrain it with that "dataset".',
    "no_dataset": 'It {why_absent}. Upload its rows, and retrain it with that "dataset".',
    "not_found": "A version or a dataset that it needed was deleted meanwhile. The next run starts afresh.",
    "too_few_classes": "Its rows have only one class left. Restore the others in its dataset.",
    "invalid_decision": "Its decision rule does not suit the classes that its rows have now. Correct any "
    "misspelt outcomes, or give it another rule.",
    "too_many_cells": 'The traffic is too large. Shorten the recording\'s "keep_days", or "window_days".',
}


def span(window_days: float, *, since_learning: bool) -> str:
    """Name the time whose traffic a run checks."""
    if since_learning:
        return "newer than its training rows"
    return "in the last day" if window_days == 1 else f"in the last {window_days:g} days"


def finding(model: Version, check: DriftCheckDraft, when: str) -> tuple[EventType, str]:
    """Return the type and the text of the event for a drift check of one period."""
    (period,) = check.summary.periods
    traffic = f"{counted(period.row_count, 'prediction')} {when}"
    doubt = _why_unjudged(model, period, check.unmatched_outcomes or 0)
    if period.worse_than_expected:
        also = f" The rows have drifted too{_columns(period)}." if period.drifted else ""
        shortfall = _shortfall(check.summary, period)
        return "alarm", f"{model.reference} did worse than expected on {traffic}: {shortfall}.{also}"
    if period.drifted:
        outcomes = doubt or "Its outcomes are still as it expected."
        return (
            "alarm",
            f"The rows sent to {model.reference} have drifted{_columns(period)}, over {traffic}. {outcomes}",
        )
    if doubt:
        return "failed", f"{model.reference} cannot be judged. {traffic} show no drift. {doubt}"
    outcomes = f"The {period.labelled_rows:,} outcomes that are in are as good as it expected."
    return "healthy", f"{model.reference} is healthy. {traffic} show no drift. {outcomes}"


def failed_check(model: Version, error: OddsmithError, when: str) -> tuple[EventType, str]:
    if error.code == "no_rows":
        advice = "If it should have some, check that its callers reach it."
        return "no_traffic", f"{model.reference} has no recorded predictions {when}. {advice}"
    retry = f'POST /drift-checks with {{"model": "{model.name}"}}'
    return "failed", f"{model.reference} could not be checked. {_advice(model, error, retry)}"


def failed_retraining(model: Version, error: OddsmithError) -> str:
    retry = f'POST /models/{model.name}/retrain with {{"traffic": {{}}, "gate": {{}}, "promote": false}}'
    return f"{model.reference} could not be retrained, and stays as it is. {_advice(model, error, retry)}"


def lost_run(name: str, job_id: str, code: str | None) -> str:
    """Word the end of a run whose job failed with this code, or was cancelled if there is none."""
    why = f"failed with the code {code}. GET /jobs/{job_id} says what to do" if code else "was cancelled"
    return f"A run of the monitor of {name} {why}. The next run starts afresh."


def _advice(model: Version, error: OddsmithError, retry: str) -> str:
    if error.code in _WITHOUT_CELLS:
        return error.detail
    if error.code not in _ADVICE:
        return f"It was refused with the code {error.code}. To see why and what to do, {retry}."
    return _ADVICE[error.code].format(name=model.name, why_absent=model.trained_on.why_absent)


def _why_unjudged(model: Version, period: DriftPeriod, unmatched: int) -> str | None:
    """Say why the outcomes cannot show whether the model is still right, or return None if they can."""
    labelled = period.labelled_rows
    if labelled < _FEWEST_OUTCOMES:
        lack = f"It has only {counted(labelled, 'outcome')}" if labelled else "None has a usable outcome"
    elif period.awaits_a_class:
        lack = "The outcomes so far lean to some classes"
    else:
        return None
    if unmatched:
        advice = f"{counted(unmatched, 'outcome')} matched no prediction, so check their ids."
    else:
        advice = (
            f"Send the outcomes of every class, spelt as in training, to POST /models/{model.name}/outcomes."
        )
    late = 'If outcomes come later than the window is long, raise the monitor\'s "window_days".'
    return f"{lack}, so nothing shows whether it is still right. {advice} {late}"


def _shortfall(check: DriftSummary, period: DriftPeriod) -> str:
    """Describe how the outcomes fell short: by a class's count, or else by the metric furthest off."""
    if (worst := period.worst_class) is not None:
        expected = check.expected_count(period, period.classes.index(worst))
        beside = "more than it expected" if expected is None else f"where it expected {expected:,.0f}"
        return f"one class had {worst.observed:,.0f} outcomes, {beside}"
    actual = period.fair_metrics
    pairs = [
        ("accuracy", actual.get("accuracy"), period.expected.accuracy),
        ("AUC", actual.get("auc"), period.expected.auc),
    ]
    known = [
        (implied - value, name, value, implied)
        for name, value, implied in pairs
        if value is not None and implied
    ]
    _, name, value, implied = max(known)
    return f"its {name} was {value:.2f}, where it expected {implied:.2f}"


def _columns(period: DriftPeriod) -> str:
    """Name the features that drifted most, as a phrase to follow "drifted"."""
    names = [each.name for each in period.features if each.drifted and each.matters]
    shown = [f'"{name}"' for name in names if PLAIN_NAME.fullmatch(name)][:_MOST_COLUMNS]
    if rest := len(names) - len(shown):
        shown.append(counted(rest, "other column" if shown else "column"))
    if len(shown) > 1:
        return f" in {', '.join(shown[:-1])} and {shown[-1]}"
    return f" in {shown[0]}" if shown else ""
