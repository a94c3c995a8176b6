"""A page of an evaluation's predictions."""

import numpy as np

from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.decisions import Threshold
from oddsmith.engine.metrics.losses import log_losses
from oddsmith.evaluations.data import EvaluationData, no_labels
from oddsmith.evaluations.requests import PredictionOrder
from oddsmith.evaluations.schemas import EvaluatedRow, EvaluatedRowList


def page(
    data: EvaluationData, limit: int, offset: int, wrong: bool | None, order: PredictionOrder
) -> EvaluatedRowList:
    """A prediction is `wrong` if it gives a class, and not the actual one: an extra action never is."""
    chosen = data.experiment.actions(data.rule)
    if wrong is None:
        wanted = np.arange(len(data.outcomes))
    elif chosen is None:
        raise no_labels('"wrong"')
    else:
        is_wrong = (chosen != data.outcomes.actual) & (chosen < len(data.metadata.classes))
        wanted = np.flatnonzero(is_wrong == wrong)
    total = len(wanted)
    if order == "worst":
        confidence = _confidence_in_actual(data)[wanted]
        wanted = wanted[_lowest_first(confidence, offset + limit)]
    return EvaluatedRowList(items=_rows(data, chosen, wanted[offset : offset + limit]), total=total)


def _confidence_in_actual(data: EvaluationData) -> Floats:
    """How far each prediction leans towards the actual class. Labels alone all lean alike."""
    outcomes = data.outcomes
    if outcomes.log_posteriors is not None:
        return -log_losses(outcomes.log_posteriors, outcomes.actual)
    if outcomes.score is None:
        return np.zeros(len(outcomes))
    with np.errstate(over="ignore"):
        cut = data.rule.cut if isinstance(data.rule, Threshold) else np.median(outcomes.score)
        above = outcomes.score - cut
    return np.where(outcomes.actual == data.metadata.positive, above, -above)


def _lowest_first(values: Floats, count: int) -> Ints:
    """The order of at least the `count` lowest values, without sorting them all."""
    bound = np.partition(values, count)[count] if count < len(values) else np.inf
    lowest = np.flatnonzero(values <= bound)
    return lowest[np.argsort(values[lowest], kind="stable")]


def _rows(data: EvaluationData, chosen: Ints | None, places: Ints) -> list[EvaluatedRow]:
    outcomes, classes = data.outcomes, data.metadata.classes
    labels, actions = data.metadata.labels, data.metadata.actions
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
