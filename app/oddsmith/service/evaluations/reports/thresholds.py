"""Cuts along a two-class curve, each as a rule that picks exactly the rows counted for it."""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context, Decimal

import numpy as np

from oddsmith.classifier.recipe.rules import ThresholdRule
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.metrics.curves import counts_at_thresholds
from oddsmith.engine.metrics.experiment import Breakdown
from oddsmith.service.evaluations.data import EvaluationData

# Nearer than this to 0 or 1, a posterior is harder to read than its log-odds, and at last it rounds.
NEAR_CERTAIN = 1e-4

Gap = tuple[float, float]
"""The highest value left out, and the lowest let in."""


@dataclass(frozen=True)
class Thresholds:
    """From the lowest. `start` is nearest the evaluation's rule.

    `counts` is the (rules, labels, classes) rows, and `weights` the same by weight.
    """

    rules: list[ThresholdRule]
    counts: Ints
    weights: Floats
    start: int


def thresholds(data: EvaluationData, max_points: int) -> Thresholds | None:
    """None unless there are two classes, and a curve."""
    experiment, positive = data.experiment, data.metadata.positive
    if positive is None or not experiment.has_scores:
        return None
    cuts = counts_at_thresholds(experiment, positive, max_points).cuts
    if not len(cuts):
        return None
    scores = experiment.scores(positive)
    own = _own_cut(data, scores)
    cuts = np.union1d(cuts, [*own, scores.min()])  # the lowest score may be that of a row of no weight
    # Rule i gives the positive class to bands i and up. The last band is empty.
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
    """The score, if any, that lets in as many rows as the rule does, or else as many as are positive."""
    chosen = data.experiment.actions(data.rule)
    labels = data.outcomes.actual if chosen is None else chosen
    positives = np.count_nonzero(labels == data.metadata.positive)
    return np.partition(scores, -positives)[[-positives]] if positives else np.empty(0)


def _rules(
    data: EvaluationData, positive: int, scores: Floats, bands: Ints, size: int
) -> Iterator[ThresholdRule]:
    decision, log_posteriors = data.metadata.decision, data.outcomes.log_posteriors
    own = decision if isinstance(decision, ThresholdRule) else ThresholdRule(threshold=0.5)
    gaps = _gaps(scores, bands, size)
    if gaps[-1][0] >= sys.float_info.max:
        gaps.pop()  # No rule can leave out an infinite score.
    if log_posteriors is None:
        yield from (ThresholdRule(threshold=_round_within(gap, own.threshold)) for gap in gaps)
        return
    yield ThresholdRule(threshold=0.0)
    posterior_gaps = _gaps(data.experiment.posteriors(positive), bands, size)
    for gap, (low, high) in zip(gaps[1:], posterior_gaps[1:], strict=False):
        high = min(high, 1 - NEAR_CERTAIN)
        if low < high and high >= NEAR_CERTAIN:
            yield ThresholdRule(threshold=_round_within((low, high), own.threshold))
        else:
            yield ThresholdRule(log_odds=_round_within(gap, own.log_odds))


def _gaps(values: Floats, bands: Ints, size: int) -> list[Gap]:
    highest, lowest = np.full(size, -np.inf), np.full(size, np.inf)
    np.maximum.at(highest, bands + 1, values)
    np.minimum.at(lowest, bands, values)
    left_out = np.maximum.accumulate(highest)
    let_in = np.minimum.accumulate(lowest[::-1])[::-1]
    return list(zip(left_out.tolist(), let_in.tolist(), strict=True))


def _round_within(gap: Gap, preferred: float | None) -> float:
    """The number of fewest digits that is above one end of the gap, and at most the other."""
    low, high = gap
    if high == math.inf:
        high = min(low + (abs(low) or 1), sys.float_info.max)
    if preferred is not None and low < preferred <= high and low > -math.inf:
        return preferred
    floors = (Context(digits, ROUND_FLOOR).create_decimal(Decimal(repr(high))) for digits in range(1, 18))
    return next(cut for cut in map(float, floors) if cut > low)
