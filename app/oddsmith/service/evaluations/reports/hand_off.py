"""What handing off the unsure rows would gain: accuracy against coverage."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oddsmith.engine.metrics.curves import coverage_curve
from oddsmith.service.drawing.axes import Axis
from oddsmith.service.drawing.wording import number
from oddsmith.service.evaluations.data import EvaluationData
from oddsmith.service.evaluations.reports.charts import Chart, Series

ACCURACIES = (0.8, 0.9, 0.95, 0.97, 0.99, 0.999)


class CoveragePoint(NamedTuple):
    """The most that can be answered at one accuracy."""

    accuracy: float
    coverage: float
    confidence: str


@dataclass(frozen=True)
class HandOff:
    chart: Chart
    options: list[CoveragePoint]
    """For each of `ACCURACIES` that can be had, but only by handing some rows off."""


def hand_off(data: EvaluationData, max_points: int) -> HandOff | None:
    if data.outcomes.log_posteriors is None:
        return None
    curve = coverage_curve(data.experiment)
    options = [
        CoveragePoint(
            accuracy, float(curve.coverage[at]), _cut_between(*curve.confidences[at : at + 2].tolist())
        )
        for accuracy in ACCURACIES
        if (at := curve.most_covering(accuracy)) is not None and curve.coverage[at] < 1
    ]
    drawn = np.unique(np.searchsorted(curve.coverage, np.arange(1, max_points + 1) / max_points))
    accuracies = curve.accuracy[drawn].tolist()
    points = list(zip(curve.coverage[drawn].tolist(), accuracies, strict=True))
    series = Series(
        "Accuracy", points, f"{number(accuracies[-1])} with all answered", dotted=len(points) < 10
    )
    x, y = Axis("Coverage: the share of rows answered"), Axis.covering("Accuracy of those", [*accuracies, 1])
    return HandOff(Chart("Accuracy against coverage", x, y, [series]), options)


def _cut_between(answered: float, handed_off: float) -> str:
    """With as few decimals as part the two, so that typing it in gives the coverage beside it."""
    cuts = (f"{math.floor(answered * 10**decimals) / 10**decimals:.{decimals}f}" for decimals in range(3, 16))
    return next((cut for cut in cuts if handed_off < float(cut) <= answered), repr(answered))
