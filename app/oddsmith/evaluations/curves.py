"""ROC, precision-recall and reliability curves, for the positive class or each class against the rest.

`only` picks some of those classes, by index.
"""

from collections.abc import Iterator, Sequence

from oddsmith.engine.metrics.curves import Sweep, reliability, sweep
from oddsmith.errors import InvalidInputError
from oddsmith.evaluations.record import Record
from oddsmith.evaluations.results import finite_or_none
from oddsmith.evaluations.schemas import (
    CalibrationBin,
    CalibrationCurve,
    CalibrationCurves,
    Evaluation,
    PrecisionRecallCurve,
    PrecisionRecallCurves,
    PrecisionRecallPoint,
    RocCurve,
    RocCurves,
    RocPoint,
)

MAX_POINTS_IN_REPLY = 250_000

Cut = tuple[float | None, float | None, int, int]
"""A threshold, its log-odds, and the true and false positives."""


def roc(evaluation: Evaluation, record: Record, max_points: int) -> RocCurves:
    record.require_scores("a ROC curve")
    return RocCurves(curves=[_roc(evaluation, *each) for each in _sweeps(record, max_points - 1)])


def precision_recall(record: Record, max_points: int) -> PrecisionRecallCurves:
    record.require_scores("a precision-recall curve")
    return PrecisionRecallCurves(curves=[_precision_recall(*each) for each in _sweeps(record, max_points)])


def roc_and_precision_recall(
    evaluation: Evaluation, record: Record, most_cuts: int, only: Sequence[int]
) -> list[tuple[RocCurve, PrecisionRecallCurve]]:
    """Both from one ranking of the rows, which is nearly all the work."""
    return [(_roc(evaluation, *each), _precision_recall(*each)) for each in _sweeps(record, most_cuts, only)]


def calibration(record: Record, only: Sequence[int] = ()) -> CalibrationCurves:
    log_posteriors = record.outcomes.log_posteriors
    if log_posteriors is None:
        raise InvalidInputError(
            "no_posteriors",
            "A calibration curve needs posteriors, and another system's score may be on any scale. "
            "Ask it of a cross-validation or a test.",
        )
    curves = []
    for of in only or record.experiment.curve_classes:
        found = reliability(log_posteriors, record.outcomes.actual, of)
        bins = [
            CalibrationBin(row_count=rows, predicted=finite_or_none(said), observed=finite_or_none(seen))
            for rows, said, seen in zip(found.rows, found.predicted, found.observed, strict=True)
        ]
        curves.append(CalibrationCurve(class_=record.terms.classes[of], ece=found.expected_error, bins=bins))
    return CalibrationCurves(curves=curves)


def _sweeps(record: Record, most: int, only: Sequence[int] = ()) -> Iterator[tuple[str, Sweep, list[Cut]]]:
    points = 0
    for of in only or record.experiment.curve_classes:
        swept = sweep(record.experiment, of, min(most, 2 * MAX_POINTS_IN_REPLY))
        points += len(swept.cuts)
        if points > MAX_POINTS_IN_REPLY:
            raise InvalidInputError(
                "too_many_points",
                f'These curves would have over {MAX_POINTS_IN_REPLY:,} points in all. Lower "max_points".',
            )
        has_odds = record.outcomes.log_posteriors is not None
        log_odds = [finite_or_none(cut) if has_odds else None for cut in swept.cuts.tolist()]
        cuts = zip(swept.thresholds.tolist(), log_odds, swept.tp.tolist(), swept.fp.tolist(), strict=True)
        yield record.terms.classes[of], swept, list(cuts)


def _roc(evaluation: Evaluation, name: str, swept: Sweep, cuts: list[Cut]) -> RocCurve:
    return RocCurve(
        class_=name,
        auc=evaluation.per_class[name].auc,
        pooled_auc=finite_or_none(swept.ranking.auc),
        points=[_roc_point(cut, swept) for cut in [(None, None, 0, 0), *cuts]] if cuts else [],
    )


def _precision_recall(name: str, swept: Sweep, cuts: list[Cut]) -> PrecisionRecallCurve:
    return PrecisionRecallCurve(
        class_=name,
        average_precision=finite_or_none(swept.ranking.average_precision()),
        points=[_precision_recall_point(cut, swept) for cut in cuts],
    )


def _roc_point(cut: Cut, swept: Sweep) -> RocPoint:
    threshold, log_odds, tp, fp = cut
    positives, negatives = len(swept.ranking.positives), len(swept.ranking.negatives)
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


def _precision_recall_point(cut: Cut, swept: Sweep) -> PrecisionRecallPoint:
    threshold, log_odds, tp, fp = cut
    recall = tp / len(swept.ranking.positives)
    return PrecisionRecallPoint(
        threshold=threshold, log_odds=log_odds, precision=tp / (tp + fp), recall=recall
    )
