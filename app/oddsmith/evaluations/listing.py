"""A page of an evaluation's predictions."""

import numpy as np

from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.decisions import Threshold
from oddsmith.engine.metrics.losses import log_losses
from oddsmith.evaluations.record import Record, no_labels
from oddsmith.evaluations.requests import PredictionOrder
from oddsmith.evaluations.schemas import EvaluatedRow, EvaluatedRowList


def page(
    record: Record, limit: int, offset: int, wrong: bool | None, order: PredictionOrder
) -> EvaluatedRowList:
    """A prediction is `wrong` if it gives a class, and not the actual one: an extra action never is."""
    chosen = record.experiment.actions(record.rule)
    if wrong is None:
        wanted = np.arange(len(record.outcomes))
    elif chosen is None:
        raise no_labels('"wrong"')
    else:
        is_wrong = (chosen != record.outcomes.actual) & (chosen < len(record.terms.classes))
        wanted = np.flatnonzero(is_wrong == wrong)
    total = len(wanted)
    if order == "worst":
        wanted = wanted[_lowest_first(_margins(record)[wanted], offset + limit)]
    return EvaluatedRowList(items=_rows(record, chosen, wanted[offset : offset + limit]), total=total)


def _margins(record: Record) -> Floats:
    """How far each prediction leans towards the actual class. Labels alone all lean alike."""
    outcomes = record.outcomes
    if outcomes.log_posteriors is not None:
        return -log_losses(outcomes.log_posteriors, outcomes.actual)
    if outcomes.score is None:
        return np.zeros(len(outcomes))
    with np.errstate(over="ignore"):
        above = outcomes.score - (
            record.rule.cut if isinstance(record.rule, Threshold) else np.median(outcomes.score)
        )
    return np.where(outcomes.actual == record.terms.positive, above, -above)


def _lowest_first(values: Floats, count: int) -> Ints:
    """The order of at least the `count` lowest values, without sorting them all."""
    bound = np.partition(values, count)[count] if count < len(values) else np.inf
    lowest = np.flatnonzero(values <= bound)
    return lowest[np.argsort(values[lowest], kind="stable")]


def _rows(record: Record, chosen: Ints | None, places: Ints) -> list[EvaluatedRow]:
    outcomes, classes = record.outcomes, record.terms.classes
    labels, actions = record.terms.labels, record.terms.actions
    rows = []
    for place in places.tolist():
        split = 0 if outcomes.split is None else outcomes.split[place]
        posteriors = None
        if outcomes.log_posteriors is not None:
            posteriors = dict(zip(classes, np.exp(outcomes.log_posteriors[:, place]).tolist(), strict=True))
        row = EvaluatedRow(
            row=outcomes.rows[place],
            repeat=outcomes.repeat[split],
            fold=outcomes.fold[split],
            actual=labels[outcomes.actual[place]],
            label=None if chosen is None else actions[chosen[place]],
            posteriors=posteriors,
            score=None if outcomes.score is None else outcomes.score[place],
        )
        rows.append(row)
    return rows
