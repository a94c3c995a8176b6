"""ROC, precision-recall, reliability and gains, for the positive class or each class against the rest.

`only` picks some of those classes, by index.
"""

from collections.abc import Iterator, Sequence

from oddsmith.engine.arrays import finite_or_none
from oddsmith.engine.metrics.curves import (
    ThresholdCounts,
    counts_at_quantiles,
    counts_at_thresholds,
    reliability_curve,
)
from oddsmith.errors import InvalidInputError
from oddsmith.evaluations.data import EvaluationData
from oddsmith.evaluations.schemas import (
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

_Point = tuple[float | None, float | None, int, int]
"""A threshold, its log-odds, and the true and false positives."""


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
    """Both from one ranking of the rows, which is nearly all the work."""
    return [
        (_roc(evaluation, *each), _precision_recall(*each))
        for each in _curves_by_class(data, max_points, only)
    ]


def calibration(data: EvaluationData, only: Sequence[int] = ()) -> CalibrationCurves:
    data.require_posteriors("A calibration curve")
    curves = []
    for class_index in only or data.experiment.curve_classes:
        found = reliability_curve(
            data.experiment.posteriors(class_index), data.outcomes.actual == class_index
        )
        bins = [
            CalibrationBin(
                row_count=rows, predicted=finite_or_none(predicted), observed=finite_or_none(observed)
            )
            for rows, predicted, observed in zip(found.rows, found.predicted, found.observed, strict=True)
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
    counts = counts_at_quantiles(data.experiment, positive, bins)
    total = len(counts.ranking.positives)
    by_chance = total / len(data.outcomes)  # positives a row
    found, before = [], (0, 0)
    for threshold, log_odds, tp, fp in _points(data, counts):
        rows, positives = tp + fp - sum(before), tp - before[0]
        found.append(
            GainsBin(
                threshold=threshold,
                log_odds=log_odds,
                row_count=rows,
                positives=positives,
                lift=positives / rows / by_chance if total else None,
                cumulative_gain=tp / total if total else None,
                cumulative_lift=tp / (tp + fp) / by_chance if total else None,
            )
        )
        before = tp, fp
    return Gains(bins=found)


def _curves_by_class(
    data: EvaluationData, max_points: int, only: Sequence[int] = ()
) -> Iterator[tuple[str, ThresholdCounts, list[_Point]]]:
    points = 0
    for class_index in only or data.experiment.curve_classes:
        counts = counts_at_thresholds(data.experiment, class_index, min(max_points, 2 * MAX_POINTS_IN_REPLY))
        points += len(counts.cuts)
        if points > MAX_POINTS_IN_REPLY:
            raise InvalidInputError(
                "too_many_points",
                f'These curves would have over {MAX_POINTS_IN_REPLY:,} points in all. Lower "max_points".',
            )
        yield data.metadata.classes[class_index], counts, _points(data, counts)


def _points(data: EvaluationData, counts: ThresholdCounts) -> list[_Point]:
    has_odds = data.outcomes.log_posteriors is not None
    log_odds = [finite_or_none(cut) if has_odds else None for cut in counts.cuts.tolist()]
    return list(
        zip(counts.thresholds.tolist(), log_odds, counts.tp.tolist(), counts.fp.tolist(), strict=True)
    )


def _roc(evaluation: Evaluation, name: str, counts: ThresholdCounts, cuts: list[_Point]) -> RocCurve:
    return RocCurve(
        class_=name,
        auc=evaluation.per_class[name].auc,
        pooled_auc=finite_or_none(counts.ranking.auc),
        points=[_roc_point(cut, counts) for cut in [(None, None, 0, 0), *cuts]] if cuts else [],
    )


def _precision_recall(name: str, counts: ThresholdCounts, cuts: list[_Point]) -> PrecisionRecallCurve:
    return PrecisionRecallCurve(
        class_=name,
        average_precision=finite_or_none(counts.ranking.average_precision()),
        points=[_precision_recall_point(cut, counts) for cut in cuts],
    )


def _roc_point(cut: _Point, counts: ThresholdCounts) -> RocPoint:
    threshold, log_odds, tp, fp = cut
    positives, negatives = len(counts.ranking.positives), len(counts.ranking.negatives)
    return RocPoint(
        threshold=threshold,
        log_odds=log_odds,
        fpr=fp / negatives,
        tpr=tp / positives,
        tp=tp,
        fp=fp,
        tn=negatives - fp,
        fn=positives - tp,
    )


def _precision_recall_point(cut: _Point, counts: ThresholdCounts) -> PrecisionRecallPoint:
    threshold, log_odds, tp, fp = cut
    recall = tp / len(counts.ranking.positives)
    return PrecisionRecallPoint(
        threshold=threshold, log_odds=log_odds, precision=tp / (tp + fp), recall=recall
    )
