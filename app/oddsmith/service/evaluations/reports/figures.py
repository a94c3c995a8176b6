"""The chart of each kind of curve. Curves come under their labels, so any of them can share a chart."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import TypeVar

from oddsmith.engine.metrics.catalogue import TITLES
from oddsmith.service.drawing.axes import Axis
from oddsmith.service.drawing.wording import number
from oddsmith.service.evaluations.reports.charts import LINE_STYLES, Chart, Point, Series
from oddsmith.service.evaluations.schemas import (
    CalibrationCurve,
    Curve,
    GainsBin,
    LearningCurvePoint,
    PrecisionRecallCurve,
    RocCurve,
)

AnyCurve = TypeVar("AnyCurve", bound=Curve)


def by_class(curves: Iterable[AnyCurve]) -> dict[str, AnyCurve]:
    return {curve.class_: curve for curve in curves}


def roc(curves: Mapping[str, RocCurve]) -> Chart:
    scored = [
        (
            curve.pooled_auc,
            Series(label, [(p.fpr, p.tpr) for p in curve.points], f"AUC {number(curve.pooled_auc)}"),
        )
        for label, curve in curves.items()
        if curve.pooled_auc is not None
    ]
    x, y = Axis("False positive rate (1 − specificity)"), Axis("Sensitivity")  # noqa: RUF001
    return Chart("ROC curve", x, y, _worst_first(scored), diagonal=True, rest="with more area")


def precision_recall(curves: Mapping[str, PrecisionRecallCurve]) -> Chart:
    scored = [
        (area, Series(label, list(_steps(curve)), f"AP {number(area)}"))
        for label, curve in curves.items()
        if (area := curve.average_precision) is not None and curve.points
    ]
    x, y = Axis("Recall (sensitivity)"), Axis("Precision (PPV)")
    return Chart("Precision and recall", x, y, _worst_first(scored), rest="with more area")


def calibration(curves: Mapping[str, CalibrationCurve]) -> Chart:
    scored = [(-curve.ece, _bins(label, curve)) for label, curve in curves.items()]
    x, y = Axis("Probability given"), Axis("Share that came true")
    return Chart("Reliability", x, y, _worst_first(scored), diagonal=True, rest="with a smaller gap")


def gains(bins: Sequence[GainsBin]) -> Chart:
    rows = list(accumulate(each.weight or each.row_count for each in bins))
    points = [(own / rows[-1], each.cumulative_gain or 0) for own, each in zip(rows, bins, strict=True)]
    x, y = Axis("Share of rows, highest scores first"), Axis("Share of the positives found")
    series = Series("Gains", [(0, 0), *points], f"lift {number(bins[0].lift)} at the top", dotted=True)
    return Chart("Cumulative gains", x, y, [series], diagonal=True)


def learning(curve: Sequence[LearningCurvePoint], metric: str) -> Chart | None:
    """None if the metric exists at no size."""
    found = [(point.train_rows, point.metrics[metric]) for point in curve]
    points = [(rows, each.value) for rows, each in found if each.value is not None]
    if not points:
        return None
    spans = [(rows, each.interval[0], each.interval[1]) for rows, each in found if each.interval]
    heights = [value for _, value in points] + [end for _, *ends in spans for end in ends]
    x = Axis.covering("Training rows", [0, *(rows for rows, _ in found)])
    series = Series(TITLES[metric], points, f"{number(points[-1][1])} at {points[-1][0]:,} rows", True, spans)
    return Chart("Learning curve", x, Axis.covering(TITLES[metric], heights), [series])


def _worst_first(scored: Sequence[tuple[float, Series]]) -> list[Series]:
    """Where not all can be named, the ones to look at are the worst."""
    if len(scored) > len(LINE_STYLES):
        scored = sorted(scored, key=lambda each: each[0])
    return [series for _, series in scored]


def _steps(curve: PrecisionRecallCurve) -> Iterator[Point]:
    # No threshold reaches the straight line between two of these points.
    recall = 0.0
    for point in curve.points:
        yield recall, point.precision
        recall = point.recall
        yield recall, point.precision


def _bins(label: str, curve: CalibrationCurve) -> Series:
    points = [
        (b.predicted, b.observed) for b in curve.bins if b.predicted is not None and b.observed is not None
    ]
    rows = [b.weight or b.row_count for b in curve.bins if b.predicted is not None]
    return Series(label, points, f"mean gap {number(curve.ece)}", dotted=True, weights=rows)
