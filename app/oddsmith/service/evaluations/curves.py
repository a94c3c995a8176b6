"""Works out the ROC, precision-recall, calibration and gains curves of an evaluation, as replies.

A curve is of the positive class, or else of each class against the rest. The argument `only` picks some of
those classes by index.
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
from oddsmith.engine.metrics.ranking import Ranking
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


class _CountedCut(NamedTuple):
    """This is a threshold, with the count and the weight of the true and false positives that it flags."""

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
    return RocCurves(curves=[_roc(evaluation, *each) for each in _curves_by_class(data, max_points - 1)])


def precision_recall(data: EvaluationData, max_points: int) -> PrecisionRecallCurves:
    data.require_scores("a precision-recall curve")
    return PrecisionRecallCurves(
        curves=[_precision_recall(*each) for each in _curves_by_class(data, max_points)]
    )


def roc_and_precision_recall(
    evaluation: Evaluation, data: EvaluationData, max_points: int, only: Sequence[int]
) -> list[tuple[RocCurve, PrecisionRecallCurve]]:
    """Return both curves of each class from one ranking of the rows, which is nearly all the work."""
    return [
        (_roc(evaluation, *each), _precision_recall(*each))
        for each in _curves_by_class(data, max_points, only)
    ]


def calibration(data: EvaluationData, only: Sequence[int] = ()) -> CalibrationCurves:
    data.require_posteriors("A calibration curve")
    curves = []
    for class_index in only or data.experiment.curve_classes:
        is_of_class = data.outcomes.actual == class_index
        found = reliability_curve(data.experiment.posteriors(class_index), is_of_class, data.outcomes.weights)
        bins = [
            CalibrationBin(
                row_count=rows,
                weight=None if data.outcomes.weights is None else weight,
                predicted=finite_or_none(predicted),
                observed=finite_or_none(observed),
            )
            for rows, weight, predicted, observed in zip(
                found.rows, found.weights, found.predicted, found.observed, strict=True
            )
        ]
        curves.append(
            CalibrationCurve(
                class_=data.metadata.classes[class_index], ece=found.expected_calibration_error, bins=bins
            )
        )
    return CalibrationCurves(curves=curves)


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


def _curves_by_class(
    data: EvaluationData, max_points: int, only: Sequence[int] = ()
) -> Iterator[tuple[str, ThresholdCounts, list[_CountedCut]]]:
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
    return RocCurve(
        class_=name,
        auc=evaluation.per_class[name].auc,
        pooled_auc=counts.ranking.auc if cuts else None,
        points=[_roc_point(cut, counts.ranking) for cut in [_CountedCut(), *cuts]] if cuts else [],
    )


def _precision_recall(name: str, counts: ThresholdCounts, cuts: list[_CountedCut]) -> PrecisionRecallCurve:
    return PrecisionRecallCurve(
        class_=name,
        average_precision=counts.ranking.average_precision() if cuts else None,
        points=[_precision_recall_point(cut, counts.ranking) for cut in cuts],
    )


def _roc_point(cut: _CountedCut, ranking: Ranking) -> RocPoint:
    return RocPoint(
        threshold=cut.threshold,
        log_odds=cut.log_odds,
        fpr=cut.fp_weight / ranking.negatives.total,
        tpr=cut.tp_weight / ranking.positives.total,
        tp=cut.tp,
        fp=cut.fp,
        tn=len(ranking.negatives) - cut.fp,
        fn=len(ranking.positives) - cut.tp,
    )


def _precision_recall_point(cut: _CountedCut, ranking: Ranking) -> PrecisionRecallPoint:
    return PrecisionRecallPoint(
        threshold=cut.threshold,
        log_odds=cut.log_odds,
        precision=cut.tp_weight / cut.weight,
        recall=cut.tp_weight / ranking.positives.total,
    )
