"""The chart of each kind of curve. Curves come under their labels, so any of them can share a chart."""

from collections.abc import Iterator, Mapping, Sequence

from oddsmith.evaluations.reports.charts import PENS, Axis, Chart, Point, Series
from oddsmith.evaluations.schemas import CalibrationCurve, PrecisionRecallCurve, RocCurve


def roc(curves: Mapping[str, RocCurve]) -> Chart:
    scored = [
        (
            curve.pooled_auc,
            Series(label, [(p.fpr, p.tpr) for p in curve.points], f"AUC {curve.pooled_auc:.3f}"),
        )
        for label, curve in curves.items()
        if curve.pooled_auc is not None
    ]
    x, y = Axis("False positive rate (1 − specificity)"), Axis("Sensitivity")  # noqa: RUF001
    return Chart("ROC curve", x, y, _worst_first(scored), diagonal=True, rest="with more area")


def precision_recall(curves: Mapping[str, PrecisionRecallCurve]) -> Chart:
    scored = [
        (area, Series(label, list(_steps(curve)), f"AP {area:.3f}"))
        for label, curve in curves.items()
        if (area := curve.average_precision) is not None and curve.points
    ]
    x, y = Axis("Recall (sensitivity)"), Axis("Precision (PPV)")
    return Chart("Precision and recall", x, y, _worst_first(scored), rest="with more area")


def calibration(curves: Mapping[str, CalibrationCurve]) -> Chart:
    scored = [
        (-curve.ece, Series(label, _bins(curve), f"mean gap {curve.ece:.3f}", dotted=True))
        for label, curve in curves.items()
    ]
    x, y = Axis("Probability given"), Axis("Share that came true")
    return Chart("Reliability", x, y, _worst_first(scored), diagonal=True, rest="with a smaller gap")


def _worst_first(scored: Sequence[tuple[float, Series]]) -> list[Series]:
    """Where not all can be named, the ones to look at are the worst."""
    if len(scored) > len(PENS):
        scored = sorted(scored, key=lambda each: each[0])
    return [series for _, series in scored]


def _steps(curve: PrecisionRecallCurve) -> Iterator[Point]:
    # No threshold reaches the straight line between two of these points.
    recall = 0.0
    for point in curve.points:
        yield recall, point.precision
        recall = point.recall
        yield recall, point.precision


def _bins(curve: CalibrationCurve) -> list[Point]:
    return [
        (b.predicted, b.observed) for b in curve.bins if b.predicted is not None and b.observed is not None
    ]
