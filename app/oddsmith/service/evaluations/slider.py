"""This module precomputes what the report's threshold slider shows at each of its positions, or stops."""

import json
import math
import sys
from collections.abc import Iterator
from decimal import ROUND_FLOOR, Context, Decimal
from typing import NamedTuple, TypedDict

import numpy as np

from oddsmith.classifier.recipe.rules import ThresholdRule
from oddsmith.drawing.wording import number
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.metrics.catalogue import MEAN_LOSS, NPV, PPV, SENSITIVITY, SPECIFICITY
from oddsmith.engine.metrics.confusion import Marginals
from oddsmith.engine.metrics.curves import counts_at_thresholds
from oddsmith.engine.metrics.experiment import Breakdown
from oddsmith.service.evaluations.curves import POINTS_ON_A_CURVE
from oddsmith.service.evaluations.data import EvaluationData
from oddsmith.service.evaluations.matrix import MatrixCell, MatrixLayout

READINGS = (SENSITIVITY, SPECIFICITY, PPV, NPV, MEAN_LOSS)
# A cut nearer than this to 0 or 1 is given as log-odds, which are easier to read there and do not round.
_NEAR_CERTAIN = 1e-4

_CutRange = tuple[float, float]
"""A cut lies in (low, high]: above the highest score called negative, up to the lowest called positive."""


class SliderStop(TypedDict):
    """A SliderStop holds all that the page shows at one threshold. It goes into the page as JSON."""

    cut: str
    decision: str
    readings: list[str]
    cells: list[tuple[str, int]]
    markers: list[tuple[float, float] | None]
    """These are the stop's (x, y) on the ROC and precision-recall charts, in percent from the top left."""


class Slider(NamedTuple):
    """A Slider starts at the stop `start`, whose confusion matrix is `cells`."""

    stops: list[SliderStop]
    start: int
    layout: MatrixLayout
    cells: list[list[MatrixCell]]


def slider(data: EvaluationData) -> Slider | None:
    if (found := thresholds(data, POINTS_ON_A_CURVE)) is None:
        return None
    metadata, costs = data.metadata, data.experiment.costs(data.rule)
    marginals = Marginals.of(np.moveaxis(found.weights, 0, -1), 2, costs[:, :2])
    readings = zip(*(metric.value(marginals, metadata.positive).tolist() for metric in READINGS), strict=True)
    layout = MatrixLayout.fitting(2, metadata.labels, metadata.classes, found.counts[found.start])
    cells = [layout.cells(counts) for counts in found.counts]
    scale = "score" if data.outcomes.log_posteriors is None else "probability"
    stops = [_stop(scale, *each) for each in zip(found.rules, readings, cells, strict=True)]
    return Slider(stops, found.start, layout, cells[found.start])


def _stop(
    scale: str, rule: ThresholdRule, readings: tuple[float, ...], cells: list[list[MatrixCell]]
) -> SliderStop:
    sensitivity, specificity, ppv, *_ = readings
    scale, cut = ("log-odds", rule.log_odds) if rule.threshold is None else (scale, rule.threshold)
    return SliderStop(
        cut=f"{scale} ≥ {repr(cut).removesuffix('.0')}",
        decision=json.dumps(rule.model_dump()),
        readings=[number(value) for value in readings],
        cells=[(cell.text, cell.shade) for row in cells for cell in row],
        markers=[_marker(1 - specificity, sensitivity), _marker(sensitivity, ppv)],
    )


def _marker(x: float, y: float) -> tuple[float, float] | None:
    return None if math.isnan(y) else (round(100 * x, 1), round(100 * (1 - y), 1))


class Thresholds(NamedTuple):
    """Thresholds holds threshold rules, the lowest first, and the exact confusion matrix of each.

    `counts` has those matrices as (rules, labels, classes), and `weights` has the same by weight. `start` is
    the index of the rule that is nearest the evaluation's own.
    """

    rules: list[ThresholdRule]
    counts: Ints
    weights: Floats
    start: int


def thresholds(data: EvaluationData, max_points: int) -> Thresholds | None:
    """Return about `max_points` thresholds along the ROC curve, or None if there is no binary ROC curve."""
    experiment, positive = data.experiment, data.metadata.positive
    if positive is None or not experiment.has_scores:
        return None
    cuts = counts_at_thresholds(experiment, positive, max_points).cuts
    if not len(cuts):
        return None
    scores = experiment.scores(positive)
    own = _own_cut(data, scores)
    cuts = np.union1d(cuts, [*own, scores.min()])  # the lowest score may be that of a row of no weight
    # A band holds the scores between two cuts. Rule i flags bands i and up, and the last band is empty.
    bands = np.searchsorted(cuts, scores, side="right") - 1
    size = len(cuts) + 1
    cells = bands * experiment.labels + data.outcomes.actual
    rules = list(_rules(data, positive, scores, bands, size))

    def matrices(weights: Floats | None) -> Floats:
        in_band = Breakdown(cells, size * experiment.labels).sums(weights).reshape(size, -1)
        let_in = in_band[::-1].cumsum(axis=0)[::-1]
        left_out = let_in[0] - let_in
        return np.stack([left_out, let_in] if positive == 1 else [let_in, left_out], axis=-1)[: len(rules)]

    counts = matrices(None)
    start = int(np.searchsorted(cuts, own[0])) if len(own) else len(rules) - 1
    weights = counts if experiment.weights is None else matrices(experiment.weights)
    return Thresholds(rules, counts.astype(np.int64), weights, start)


def _own_cut(data: EvaluationData, scores: Floats) -> Floats:
    """Return [the score threshold that calls as many rows positive as the evaluation's rule does].

    Without a rule, match the number of actual positives. The array is empty if the number is 0.
    """
    chosen = data.experiment.actions(data.rule)
    labels = data.outcomes.actual if chosen is None else chosen
    positives = np.count_nonzero(labels == data.metadata.positive)
    return np.partition(scores, -positives)[[-positives]] if positives else np.empty(0)


def _rules(
    data: EvaluationData, positive: int, scores: Floats, bands: Ints, size: int
) -> Iterator[ThresholdRule]:
    """Yield a threshold rule for each position of the slider, with as few digits as will do.

    A rule uses log-odds where the probabilities on its two sides are too close to tell apart.
    """
    decision, log_posteriors = data.metadata.decision, data.outcomes.log_posteriors
    own = decision if isinstance(decision, ThresholdRule) else ThresholdRule(threshold=0.5)
    ranges = _cut_ranges(scores, bands, size)
    if ranges[-1][0] >= sys.float_info.max:
        ranges.pop()  # No rule can leave out an infinite score.
    if log_posteriors is None:
        yield from (ThresholdRule(threshold=_round_within(between, own.threshold)) for between in ranges)
        return
    yield ThresholdRule(threshold=0.0)
    posterior_ranges = _cut_ranges(data.experiment.posteriors(positive), bands, size)
    for between, (low, high) in zip(ranges[1:], posterior_ranges[1:], strict=False):
        high = min(high, 1 - _NEAR_CERTAIN)
        if low < high and high >= _NEAR_CERTAIN:
            yield ThresholdRule(threshold=_round_within((low, high), own.threshold))
        else:
            yield ThresholdRule(log_odds=_round_within(between, own.log_odds))


def _cut_ranges(values: Floats, bands: Ints, size: int) -> list[_CutRange]:
    """Return, for each i, the range of thresholds on `values` that separates bands < i from bands >= i."""
    highest, lowest = np.full(size, -np.inf), np.full(size, np.inf)
    np.maximum.at(highest, bands + 1, values)
    np.minimum.at(lowest, bands, values)
    left_out = np.maximum.accumulate(highest)
    let_in = np.minimum.accumulate(lowest[::-1])[::-1]
    return list(zip(left_out.tolist(), let_in.tolist(), strict=True))


def _round_within(between: _CutRange, preferred: float | None) -> float:
    """Return the `preferred` cut if it is in the range, and else the one in it with the fewest digits."""
    low, high = between
    if high == math.inf:
        high = min(low + (abs(low) or 1), sys.float_info.max)
    if preferred is not None and low < preferred <= high and low > -math.inf:
        return preferred
    floors = (Context(digits, ROUND_FLOOR).create_decimal(Decimal(repr(high))) for digits in range(1, 18))
    return next(cut for cut in map(float, floors) if cut > low)
