"""The log loss of one partition, and its derivatives, for several fits at once.

Weights are (fits, terms, outputs). Two classes have one output, the log-odds of the second, so
P(second) = sigmoid(+w.x + b). More have an output each, under softmax. `shares` is (fits, cells,
classes): how much a row of that cell and class counts in that fit, which is 0 if it is held out.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from oddsmith.engine.arrays import Floats
from oddsmith.engine.logistic.design import Design

_CERTAIN = 700


def loss_and_gradient(weights: Floats, shares: Floats, design: Design) -> tuple[Floats, Floats]:
    logits, counts = _logits(weights, design), _row_weights(shares, design)
    if weights.shape[2] == 1:
        signs = 1.0 - 2 * design.labels
        against = logits[:, 0]
        against *= signs
        # Beyond the cap the loss rises in a straight line, and the odds would overflow.
        odds = np.minimum(against, _CERTAIN)
        against -= odds
        np.exp(odds, out=odds)
        totals = odds + 1
        odds /= totals
        odds *= signs
        odds *= counts
        residuals, losses = odds[:, None], np.log(totals, out=totals)
        losses += against
    else:
        rows = np.arange(len(design.labels))
        logits -= logits.max(axis=1, keepdims=True)
        residuals = np.exp(logits)
        totals = residuals.sum(axis=1)
        losses = np.log(totals) - logits[:, design.labels, rows]
        residuals *= (counts / totals)[:, None]
        residuals[:, design.labels, rows] -= counts
    return np.vecdot(losses, counts), _summed(residuals, design)


@dataclass(frozen=True)
class Curvature:
    """What the Hessian needs of each row: its (fits, outputs, rows) probabilities and its weights."""

    probabilities: Floats
    counts: Floats

    def variances(self) -> Floats:
        return self.probabilities * (1 - self.probabilities) * self.counts[:, None]


def curvature(weights: Floats, shares: Floats, design: Design) -> Curvature:
    logits = _logits(weights, design)
    if weights.shape[2] == 1:
        # p(1 - p) is the same for either class, and the rarer one's p keeps its digits.
        odds = np.exp(-np.abs(logits))
        return Curvature(odds / (1 + odds), _row_weights(shares, design))
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return Curvature(odds / odds.sum(axis=1, keepdims=True), _row_weights(shares, design))


def hessian(weights: Floats, shares: Floats, design: Design) -> Floats:
    """(fits, terms x outputs, terms x outputs)"""
    fits, terms, outputs = weights.shape
    total = np.zeros((fits, terms, outputs, terms, outputs))
    bend = curvature(weights, shares, design)
    for own, chances, counts, variances in zip(
        total, bend.probabilities, bend.counts, bend.variances(), strict=True
    ):
        if outputs == 1:
            own[:, 0, :, 0] = design.gram(variances[0])
        # Each p(1 - p) is the sum of p x q over the other classes, so their pairs make the whole matrix.
        for first, second in combinations(range(outputs), 2):
            block = design.gram(chances[first] * chances[second] * counts)
            own[:, first, :, second] = own[:, second, :, first] = -block
            own[:, first, :, first] += block
            own[:, second, :, second] += block
    return total.reshape(fits, terms * outputs, -1)


def hessian_times(direction: Floats, design: Design, bend: Curvature) -> Floats:
    design = design.with_values(design.sparse.data.astype(direction.dtype, copy=False))
    change = _logits(direction, design)
    if direction.shape[2] == 1:
        return _summed(change * bend.variances(), design)
    change -= np.einsum("for,for->fr", change, bend.probabilities)[:, None]
    change *= bend.probabilities
    change *= bend.counts[:, None]
    return _summed(change, design)


def hessian_diagonal(design: Design, bend: Curvature) -> Floats:
    """(fits, terms, 1): its mean over the outputs."""
    return _summed(bend.variances().mean(axis=1, keepdims=True), design.squared())


def _logits(weights: Floats, design: Design) -> Floats:
    """(fits, outputs, rows)"""
    fits, terms, outputs = weights.shape
    return design.times(weights.transpose(1, 0, 2).reshape(terms, -1)).reshape(fits, outputs, -1)


def _summed(residuals: Floats, design: Design) -> Floats:
    fits, outputs, rows = residuals.shape
    sums = design.transposed_times(residuals.reshape(fits * outputs, rows))
    return sums.reshape(-1, fits, outputs).transpose(1, 0, 2)


def _row_weights(shares: Floats, design: Design) -> Floats:
    """(fits, rows)"""
    counts: Floats = shares.reshape(len(shares), -1).take(
        design.cells.astype(np.intp) * shares.shape[2] + design.labels, axis=1
    )
    return counts if design.weights is None else counts * design.weights
