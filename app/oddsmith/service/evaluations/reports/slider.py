"""All that the threshold slider shows, worked out for each of its stops. Its script only picks one."""

import json
import math
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from oddsmith.classifier.recipe.rules import ThresholdRule
from oddsmith.engine.metrics.catalogue import MEAN_LOSS, NPV, PPV, SENSITIVITY, SPECIFICITY
from oddsmith.engine.metrics.confusion import Marginals
from oddsmith.service.drawing.wording import number
from oddsmith.service.evaluations.data import EvaluationData
from oddsmith.service.evaluations.reports.matrix import Cell, MatrixLayout
from oddsmith.service.evaluations.reports.thresholds import thresholds

READINGS = (SENSITIVITY, SPECIFICITY, PPV, NPV, MEAN_LOSS)


class Stop(TypedDict):
    cut: str
    decision: str
    readings: list[str]
    cells: list[tuple[str, int]]
    markers: list[tuple[float, float] | None]
    """On the ROC and the precision-recall chart: percentages from the left and from the top."""


@dataclass(frozen=True)
class Slider:
    stops: list[Stop]
    start: int
    grid: MatrixLayout
    cells: list[list[Cell]]
    """At the start."""


def slider(data: EvaluationData, max_points: int) -> Slider | None:
    found = thresholds(data, max_points)
    if found is None:
        return None
    metadata, costs = data.metadata, data.experiment.costs(data.rule)
    marginals = Marginals.of(np.moveaxis(found.weights, 0, -1), 2, costs[:, :2])
    readings = zip(*(metric.value(marginals, metadata.positive).tolist() for metric in READINGS), strict=True)
    grid = MatrixLayout.fitting(2, metadata.labels, metadata.classes, found.counts[found.start])
    cells = [grid.cells(counts) for counts in found.counts]
    scale = "score" if data.outcomes.log_posteriors is None else "probability"
    stops = [_stop(scale, *each) for each in zip(found.rules, readings, cells, strict=True)]
    return Slider(stops, found.start, grid, cells[found.start])


def _stop(scale: str, rule: ThresholdRule, readings: tuple[float, ...], cells: list[list[Cell]]) -> Stop:
    sensitivity, specificity, ppv, *_ = readings
    scale, cut = ("log-odds", rule.log_odds) if rule.threshold is None else (scale, rule.threshold)
    return Stop(
        cut=f"{scale} ≥ {repr(cut).removesuffix('.0')}",
        decision=json.dumps(rule.model_dump()),
        readings=[number(value) for value in readings],
        cells=[(cell.text, cell.shade) for row in cells for cell in row],
        markers=[_marker(1 - specificity, sensitivity), _marker(sensitivity, ppv)],
    )


def _marker(x: float, y: float) -> tuple[float, float] | None:
    return None if math.isnan(y) else (round(100 * x, 1), round(100 * (1 - y), 1))
