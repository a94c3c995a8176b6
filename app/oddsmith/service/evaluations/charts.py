"""An evaluation's curves become line charts here, for its report, its SVG routes and the console.

`roc`, `precision_recall` and `calibration` draw a line for each key of a mapping, so that a chart can show
several classes or several evaluations.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple, TypeVar

import numpy as np

from oddsmith.drawing.line_chart import ChartAxis, LineChart, Point, Series, in_the_same_colours
from oddsmith.drawing.palette import LINE_STYLES
from oddsmith.drawing.wording import number
from oddsmith.engine.metrics.catalogue import TITLES
from oddsmith.engine.metrics.curves import coverage_curve
from oddsmith.service.evaluations.curves import POINTS_ON_A_CURVE, ClassCurves
from oddsmith.service.evaluations.data import EvaluationData
from oddsmith.service.evaluations.schemas import (
    CalibrationCurve,
    ClassCurve,
    GainsBin,
    LearningCurvePoint,
    PrecisionRecallCurve,
    RocCurve,
)

AnyCurve = TypeVar("AnyCurve", bound=ClassCurve)

_ACCURACIES = (0.8, 0.9, 0.95, 0.97, 0.99, 0.999)


def curve_charts(found: Mapping[str, ClassCurves]) -> dict[str, LineChart]:
    """Return the ROC, precision-recall and calibration charts, each with a line for each key of `found`."""
    if not found:
        return {}
    charts = {
        "roc": roc({key: each.roc for key, each in found.items()}),
        "precision": precision_recall({key: each.precision_recall for key, each in found.items()}),
    }
    if calibrations := {key: each.calibration for key, each in found.items() if each.calibration}:
        charts["reliability"] = calibration(calibrations)
    return dict(zip(charts, in_the_same_colours(list(charts.values())), strict=True))


def by_class(found: Iterable[AnyCurve]) -> dict[str, AnyCurve]:
    return {curve.class_: curve for curve in found}


def roc(curves: Mapping[str, RocCurve]) -> LineChart:
    scored = [
        (area, Series(label, [(p.fpr, p.tpr) for p in curve.points], f"AUC {number(area)}"))
        for label, curve in curves.items()
        if (area := curve.pooled_auc) is not None
    ]
    x, y = ChartAxis("False positive rate (1 − specificity)"), ChartAxis("Sensitivity")  # noqa: RUF001
    return LineChart("ROC curve", x, y, _worst_first(scored), diagonal=True, rest="with more area")


def precision_recall(curves: Mapping[str, PrecisionRecallCurve]) -> LineChart:
    scored = [
        (area, Series(label, list(_steps(curve)), f"AP {number(area)}"))
        for label, curve in curves.items()
        if (area := curve.average_precision) is not None and curve.points
    ]
    x, y = ChartAxis("Recall (sensitivity)"), ChartAxis("Precision (PPV)")
    return LineChart("Precision and recall", x, y, _worst_first(scored), rest="with more area")


def calibration(curves: Mapping[str, CalibrationCurve]) -> LineChart:
    scored = [(-curve.ece, _calibration_series(label, curve)) for label, curve in curves.items()]
    x, y = ChartAxis("Probability given"), ChartAxis("Share that came true")
    return LineChart("Reliability", x, y, _worst_first(scored), diagonal=True, rest="with a smaller gap")


def gains(bins: Sequence[GainsBin]) -> LineChart:
    rows = list(accumulate(each.weight or each.row_count for each in bins))
    points = [(own / rows[-1], each.cumulative_gain or 0) for own, each in zip(rows, bins, strict=True)]
    x, y = ChartAxis("Share of rows, highest scores first"), ChartAxis("Share of the positives found")
    series = Series("Gains", [(0, 0), *points], f"lift {number(bins[0].lift)} at the top", dotted=True)
    return LineChart("Cumulative gains", x, y, [series], diagonal=True)


def learning(curve: Sequence[LearningCurvePoint], metric: str) -> LineChart | None:
    """Return one metric's learning curve, or None if the metric is undefined at every size."""
    found = [(point.train_rows, point.metrics[metric]) for point in curve]
    points = [(rows, each.value) for rows, each in found if each.value is not None]
    if not points:
        return None
    error_bars = [(rows, each.interval[0], each.interval[1]) for rows, each in found if each.interval]
    x = ChartAxis("Training rows", "number", includes=[0, *(rows for rows, _ in found)])
    note = f"{number(points[-1][1])} at {points[-1][0]:,} rows"
    series = Series(TITLES[metric], points, note, dotted=True, error_bars=error_bars)
    return LineChart("Learning curve", x, ChartAxis(TITLES[metric], "number"), [series])


def _worst_first(scored: Sequence[tuple[float, Series]]) -> list[Series]:
    """Return the series, sorted by ascending score if they are more than the legend can name."""
    if len(scored) > len(LINE_STYLES):
        scored = sorted(scored, key=lambda each: each[0])
    return [series for _, series in scored]


def _steps(curve: PrecisionRecallCurve) -> Iterator[Point]:
    """Yield the corners of the curve as a step line. Sloping lines would show unattainable precisions."""
    recall = 0.0
    for point in curve.points:
        yield recall, point.precision
        recall = point.recall
        yield recall, point.precision


def _calibration_series(label: str, curve: CalibrationCurve) -> Series:
    filled = [each for each in curve.bins if each.predicted is not None]
    points = [(each.predicted or 0, each.observed or 0) for each in filled]
    rows = [each.weight or each.row_count for each in filled]
    return Series(label, points, f"mean gap {number(curve.ece)}", dotted=True, dot_weights=rows)


class CoveragePoint(NamedTuple):
    """A CoveragePoint gives the accuracy and coverage if only rows that reach `confidence` are answered."""

    accuracy: float
    coverage: float
    confidence: str


class HandOff(NamedTuple):
    """A HandOff shows what accuracy could be gained by handing the least certain rows to a person."""

    chart: LineChart
    options: list[CoveragePoint]
    """This has a point for each target accuracy, such as 95%, that needs some rows to be handed off."""


def hand_off(data: EvaluationData) -> HandOff | None:
    """Chart accuracy against coverage. Return None if the evaluation has no posteriors."""
    if data.outcomes.log_posteriors is None:
        return None
    curve = coverage_curve(data.experiment)
    options = [
        CoveragePoint(goal, float(curve.coverage[at]), _cut_between(*curve.confidences[at : at + 2].tolist()))
        for goal in _ACCURACIES
        if (at := curve.most_covering(goal)) is not None and curve.coverage[at] < 1
    ]
    drawn = np.unique(curve.coverage.searchsorted(np.arange(1, POINTS_ON_A_CURVE + 1) / POINTS_ON_A_CURVE))
    points = list(zip(curve.coverage[drawn].tolist(), curve.accuracy[drawn].tolist(), strict=True))
    series = Series("Accuracy", points, f"{number(points[-1][1])} with all answered", dotted=len(points) < 10)
    x = ChartAxis("Coverage: the share of rows answered")
    y = ChartAxis("Accuracy of those", "number", includes=[1])
    return HandOff(LineChart("Accuracy against coverage", x, y, [series]), options)


def _cut_between(answered: float, handed_off: float) -> str:
    """Return a short decimal that is above the confidence `handed_off`, and at most `answered`."""
    cuts = (f"{math.floor(answered * 10**decimals) / 10**decimals:.{decimals}f}" for decimals in range(3, 16))
    return next((cut for cut in cuts if handed_off < float(cut) <= answered), repr(answered))
