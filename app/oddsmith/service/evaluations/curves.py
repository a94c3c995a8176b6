"""This module computes an evaluation's ROC, precision-recall, calibration and gains curves.

With two classes a curve is of the positive one, and otherwise each class is set against the rest.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from oddsmith.engine.arrays import finite_or_none
from oddsmith.engine.metrics.assessment import NOT_RANKABLE
from oddsmith.engine.metrics.curves import (
    ThresholdCounts,
    counts_at_quantiles,
    counts_at_thresholds,
    reliability_curve,
)
from oddsmith.errors import InvalidInputError
from oddsmith.service.evaluations.data import EvaluationData
from oddsmith.service.evaluations.schemas import (
    CalibrationBin,
    CalibrationCurve,
    CalibrationCurves,
    Evaluation,
    Gains,
    GainsBin,
    PrecisionRecallCurve,
    PrecisionRecallCurves,
    PrecisionRecallPoint,
    RocCurve,
    RocCurves,
    RocPoint,
)

MAX_POINTS_IN_REPLY = 250_000
POINTS_ON_A_CURVE = 300
_POINTS_ON_A_CHART = 2400


class _CountedCut(NamedTuple):
    """A _CountedCut is a threshold, with the count and weight of its true and false positives."""

    threshold: float | None = None
    log_odds: float | None = None
    tp: int = 0
    fp: int = 0
    tp_weight: float = 0
    fp_weight: float = 0

    @property
    def weight(self) -> float:
        return self.tp_weight + self.fp_weight


def roc(evaluation: Evaluation, data: EvaluationData, max_points: int) -> RocCurves:
    data.require_scores("a ROC curve")
    return RocCurves(curves=[_roc(evaluation, *each) for each in _counts_by_class(data, max_points - 1)])


def precision_recall(data: EvaluationData, max_points: int) -> PrecisionRecallCurves:
    data.require_scores("a precision-recall curve")
    found = _counts_by_class(data, max_points)
    return PrecisionRecallCurves(curves=[_precision_recall(*each) for each in found])


def calibration(data: EvaluationData) -> CalibrationCurves:
    data.require_posteriors("A calibration curve")
    return CalibrationCurves(curves=[_calibration(data, index) for index in data.experiment.curve_classes])


def gains(data: EvaluationData, bins: int) -> Gains:
    data.require_scores("a gains table")
    positive = data.require_positive("A gains table", "Ask for its precision-recall curves.")
    if not data.experiment.can_rank:
        raise InvalidInputError("not_rankable", f"A gains table ranks the rows. {NOT_RANKABLE}")
    counts = counts_at_quantiles(data.experiment, positive, bins)
    total = counts.ranking.positives.total
    by_chance = total / (total + counts.ranking.negatives.total)  # the positives' share of all the rows
    found = []
    for before, point in pairwise([_CountedCut(), *_counted_cuts(data, counts)]):
        weight, positives = point.weight - before.weight, point.tp - before.tp
        found.append(
            GainsBin(
                threshold=point.threshold,
                log_odds=point.log_odds,
                row_count=positives + point.fp - before.fp,
                positives=positives,
                weight=None if data.outcomes.weights is None else data.experiment.unscaled(weight),
                lift=(point.tp_weight - before.tp_weight) / weight / by_chance if total else None,
                cumulative_gain=point.tp_weight / total if total else None,
                cumulative_lift=point.tp_weight / point.weight / by_chance if total else None,
            )
        )
    return Gains(bins=found)


class ClassCurves(NamedTuple):
    roc: RocCurve
    precision_recall: PrecisionRecallCurve
    calibration: CalibrationCurve | None


def curves_to_draw(
    evaluation: Evaluation, data: EvaluationData, classes: Sequence[int]
) -> dict[str, ClassCurves]:
    """Map the positive class, or else each of `classes`, to its curves. Labels alone give no curves.

    One ranking of the rows, which is nearly all the work, serves both ROC and precision-recall.
    """
    if not data.experiment.has_scores:
        return {}
    indices = classes if data.metadata.positive is None else [data.metadata.positive]
    points = min(POINTS_ON_A_CURVE, _POINTS_ON_A_CHART // len(indices))
    return {
        name: ClassCurves(
            _roc(evaluation, name, counts, cuts),
            _precision_recall(name, counts, cuts),
            None if data.outcomes.log_posteriors is None else _calibration(data, index),
        )
        for index, (name, counts, cuts) in zip(indices, _counts_by_class(data, points, indices), strict=True)
    }


def _calibration(data: EvaluationData, class_index: int) -> CalibrationCurve:
    outcomes, name = data.outcomes, data.metadata.classes[class_index]
    is_of_class = outcomes.actual == class_index
    found = reliability_curve(data.experiment.posteriors(class_index), is_of_class, outcomes.weights)
    bins = [
        CalibrationBin(
            row_count=rows,
            weight=None if outcomes.weights is None else found.weights[at],
            predicted=finite_or_none(found.predicted[at]),
            observed=finite_or_none(found.observed[at]),
        )
        for at, rows in enumerate(found.rows)
    ]
    return CalibrationCurve(class_=name, ece=found.expected_calibration_error, bins=bins)


def _counts_by_class(
    data: EvaluationData, max_points: int, only: Sequence[int] = ()
) -> Iterator[tuple[str, ThresholdCounts, list[_CountedCut]]]:
    """Yield each class's name and its counts at each cut. `only` picks some of the classes, by index."""
    points = 0
    for class_index in only or data.experiment.curve_classes:
        counts = counts_at_thresholds(data.experiment, class_index, min(max_points, 2 * MAX_POINTS_IN_REPLY))
        points += len(counts.cuts)
        if points > MAX_POINTS_IN_REPLY:
            raise InvalidInputError(
                "too_many_points",
                f'These curves would have over {MAX_POINTS_IN_REPLY:,} points in all. Lower "max_points".',
            )
        yield data.metadata.classes[class_index], counts, _counted_cuts(data, counts)


def _counted_cuts(data: EvaluationData, counts: ThresholdCounts) -> list[_CountedCut]:
    has_odds = data.outcomes.log_posteriors is not None
    log_odds = [finite_or_none(cut) if has_odds else None for cut in counts.cuts.tolist()]
    columns = counts.tp, counts.fp, counts.tp_weight, counts.fp_weight
    return [*map(_CountedCut, counts.thresholds.tolist(), log_odds, *(each.tolist() for each in columns))]


def _roc(evaluation: Evaluation, name: str, counts: ThresholdCounts, cuts: list[_CountedCut]) -> RocCurve:
    positives, negatives = counts.ranking.positives, counts.ranking.negatives
    points = [
        RocPoint(
            threshold=cut.threshold,
            log_odds=cut.log_odds,
            fpr=cut.fp_weight / negatives.total,
            tpr=cut.tp_weight / positives.total,
            tp=cut.tp,
            fp=cut.fp,
            tn=len(negatives) - cut.fp,
            fn=len(positives) - cut.tp,
        )
        for cut in ([_CountedCut(), *cuts] if cuts else [])
    ]
    pooled = counts.ranking.auc if cuts else None
    return RocCurve(class_=name, auc=evaluation.per_class[name].auc, pooled_auc=pooled, points=points)


def _precision_recall(name: str, counts: ThresholdCounts, cuts: list[_CountedCut]) -> PrecisionRecallCurve:
    points = [
        PrecisionRecallPoint(
            threshold=cut.threshold,
            log_odds=cut.log_odds,
            precision=cut.tp_weight / cut.weight,
            recall=cut.tp_weight / counts.ranking.positives.total,
        )
        for cut in cuts
    ]
    area = counts.ranking.average_precision() if cuts else None
    return PrecisionRecallCurve(class_=name, average_precision=area, points=points)
