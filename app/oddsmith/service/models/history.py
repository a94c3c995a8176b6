"""This module writes the event that says whether a version went live, and why, in words that hold no cell."""

from dataclasses import dataclass

from sqlalchemy import Connection

from oddsmith.service.events.store import EventType, add_event
from oddsmith.service.jobs.leases import Lease
from oddsmith.service.models.schemas import GateOutcome
from oddsmith.service.models.versions import Version

# An event gives the cause of a promotion in these words, by the kind of job that promoted.
_CAUSES = {
    "train": "It was newly trained.",
    "update": "It is an update.",
    "import": "It was imported.",
    "retrain": "It was retrained.",
    "monitor": "Its monitor retrained it.",
    "test": "It passed a gate.",
}
# A warning's own message may quote classes, so each reason to hold a version back has other words here.
_REASONS = {
    "target_changed": "it predicts another column",
    "classes_dropped": "it lacks a class",
    "new_class": "it has a new class that is spelt nearly like an old one",
    "updates_dropped": "it undoes what updates taught",
    "no_features": "it has no features",
    "no_signal": "it has learned nothing",
    "rows_dropped": "it learned under a tenth as many rows",
    "fit_collapsed": "it fits its rows far worse",
    "decision_dropped": "it lacks the live version's decision rule",
    "decision_inherited": "the decision rule that it took over may now affect a very different share of rows",
    "live_changed": "another version went live meanwhile",
    "trained_on_this_data": "it had learned its gate's test rows",
    "training_rows_unknown": "nothing shows whether it had learned its gate's test rows",
    "gate_under_another_rule": "its gate checked it under another decision rule",
    "coverage_dropped": "it answers fewer rows",
    "no_skill_shown": "it ranks its gate's rows no better than chance, as if the outcomes had the wrong ids",
    "few_classes_tested": "its gate's rows lack most of the usual classes",
}
# An event repeats the warnings with these codes, which say what became of the traffic and quote no cell.
_ABOUT_ROWS = "unsettled_outcomes", "stray_outcomes", "ids_in_dataset"


@dataclass(frozen=True)
class Occasion:
    """An Occasion is the job, and any gate, by which a version was judged. A request by hand has neither."""

    job: Lease | None = None
    gate: GateOutcome | None = None


def tell_verdict(
    connection: Connection,
    new: Version,
    live: Version | None,
    goes_live: bool,
    held_back: list[str],
    occasion: Occasion,
) -> None:
    """Add the event for a version that was judged against `live`, unless there is nothing to tell."""
    job, gate = occasion.job, occasion.gate
    kind, is_other = job.kind if job else None, live is not None and live.id != new.id
    stays = f", and {live.reference} stays live" if live is not None and is_other else ""
    by_hand = f'To serve it all the same, PUT /models/{new.name}/live with {{"version": {new.number}}}.'
    if kind == "monitor":
        by_hand += " It is kept until the monitor next retrains."
    event_type: EventType
    if gate is not None and not gate.passed:
        event_type, text = "gate_failed", f"{new.reference} failed its gate{stays}.{_results(gate)}"
    elif goes_live and (live is None or is_other):
        place = "as the name's first version" if live is None else f"in place of {live.reference}"
        cause = _CAUSES[kind] if kind else "It was chosen by hand."
        event_type, text = "promoted", f"{new.reference} is live, {place}. {cause}{_results(gate)}"
        if live is not None and set(new.classes) - set(live.classes):
            text += f" It predicts a class that {live.reference} did not."
    elif held_back and is_other:
        reasons = ", and ".join(_REASONS.get(code, code) for code in held_back)
        text = f"{new.reference} was held back{stays}, because {reasons}.{_results(gate)} {by_hand}"
        event_type = "held_back"
    elif gate is not None and kind == "monitor":
        text = f"{new.reference} passed a gate that does not promote{stays}.{_results(gate)} {by_hand}"
        event_type = "held_back"
    else:
        return
    if gate is not None:
        text += "".join(f" {each.message}" for each in new.warnings if each.code in _ABOUT_ROWS)
    if new.name is not None:
        add_event(
            connection,
            new.name,
            event_type,
            text,
            version=new.number,
            evaluation=gate.evaluation if gate else None,
            job_id=job.job_id if job else None,
            is_routine=(event_type, kind) == ("promoted", "update"),
        )


def _results(gate: GateOutcome | None) -> str:
    """Describe the checks that decided a gate: those that failed, or else all."""
    if gate is None:
        return ""
    details = (each.detail for each in gate.checks if each.passed == gate.passed)
    return f" On {gate.row_count:,} test rows, {' Also, '.join(details)}"
