"""This module computes one partition's log loss and its derivatives, for several fits at once.

With scores s = X·W, posteriors p, one-hot labels y and a weight c for each row i:

    loss      L = -Σᵢ cᵢ log pᵢ(label)
    gradient  g = Xᵀ·diag(c)·(p - y)
    Hessian   H = Σᵢ cᵢ (xᵢ xᵢᵀ) ⊗ (diag(pᵢ) - pᵢ pᵢᵀ)

as in Hastie, Tibshirani and Friedman, The Elements of Statistical Learning, section 4.4. Soft labels q in
place of y add the linear term Σᵢ cᵢ (yᵢ - qᵢ)·sᵢ to the loss, and so leave the Hessian as it is.

Weights are (fits, regressors, outputs). Two classes have one output, the log-odds of the second, and p is its
sigmoid. More have an output each, and p is their softmax. `shares` is (fits, folds, classes): how much a row
of that fold and class counts in that fit, which is 0 if it is held out.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.logistic.design import Design

_LARGEST_EXPONENT = 700


def loss_and_gradient(weights: Floats, shares: Floats, design: Design) -> tuple[Floats, Floats]:
    """Return the loss L as (fits,), and its gradient g in the shape of the weights."""
    scores, row_weights = design.times(weights), _row_weights(shares, design)
    losses, residuals = _losses(scores, design.labels, design.softening, row_weights)
    return np.vecdot(losses, row_weights), design.transposed_times(residuals)


@dataclass(frozen=True)
class ScoresAlongStep:
    """This class holds one fit's (1, outputs, rows) scores along a step d from w: X·w + t · X·d."""

    scores: Floats
    changes: Floats
    labels: Ints
    softening: Floats | None
    row_weights: Floats

    @classmethod
    def of(cls, weights: Floats, step: Floats, shares: Floats, design: Design) -> Self:
        scores, changes = design.times(weights), design.times(step)
        return cls(scores, changes, design.labels, design.softening, _row_weights(shares, design))

    def loss(self, length: float) -> float:
        losses, _ = _losses(
            self.scores + length * self.changes, self.labels, self.softening, self.row_weights
        )
        return float(np.vdot(losses, self.row_weights))


def _losses(
    scores: Floats, labels: Ints, softening: Floats | None, row_weights: Floats
) -> tuple[Floats, Floats]:
    """Return each row's loss and its residual c (p - y). This overwrites `scores`."""
    linear = 0 if softening is None else np.einsum("for,or->fr", scores, softening)
    hard_loss = _sigmoid_loss if scores.shape[1] == 1 else _softmax_loss
    losses, residuals = hard_loss(scores, labels, row_weights)
    if softening is not None:
        losses += linear
        residuals += softening * row_weights[:, None]
    return losses, residuals


def _sigmoid_loss(scores: Floats, labels: Ints, row_weights: Floats) -> tuple[Floats, Floats]:
    """Return each row's log(1 + eᵃ) and c (p - y), for log-odds a against its label.

    This overwrites `scores`.
    """
    signs = 1.0 - 2 * labels
    against = scores[:, 0]
    against *= signs
    # Beyond the cap the loss rises in a straight line, and the odds would overflow.
    capped = np.minimum(against, _LARGEST_EXPONENT)
    excess = np.subtract(against, capped, out=against)
    odds = np.exp(capped, out=capped)
    totals = odds + 1
    residuals = np.divide(odds, totals, out=odds)
    residuals *= signs
    residuals *= row_weights
    losses = np.log(totals, out=totals)
    losses += excess
    return losses, residuals[:, None]


def _softmax_loss(scores: Floats, labels: Ints, row_weights: Floats) -> tuple[Floats, Floats]:
    """Return each row's log Σₖ exp(sₖ) - s(label) and c (p - y). This overwrites `scores`."""
    rows = np.arange(len(labels))
    scores -= scores.max(axis=1, keepdims=True)
    residuals = np.exp(scores)
    totals = residuals.sum(axis=1)
    losses = np.log(totals) - scores[:, labels, rows]
    residuals *= (row_weights / totals)[:, None]
    residuals[:, labels, rows] -= row_weights
    return losses, residuals


@dataclass(frozen=True)
class Curvature:
    """A Curvature holds what the Hessian needs: (fits, outputs, rows) posteriors and (fits, rows) weights."""

    posteriors: Floats
    row_weights: Floats

    def variances(self) -> Floats:
        """Return c p (1 - p), as (fits, outputs, rows)."""
        return self.posteriors * (1 - self.posteriors) * self.row_weights[:, None]


def curvature(weights: Floats, shares: Floats, design: Design) -> Curvature:
    """Compute p = softmax(X·W), or the sigmoid for one output, at (fits, regressors, outputs) weights W."""
    scores = design.times(weights)
    if weights.shape[2] == 1:
        # p(1 - p) is the same for either class, and the rarer one's p keeps its digits.
        odds = np.exp(-np.abs(scores))
        return Curvature(odds / (1 + odds), _row_weights(shares, design))
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return Curvature(odds / odds.sum(axis=1, keepdims=True), _row_weights(shares, design))


def hessian(weights: Floats, shares: Floats, design: Design) -> Floats:
    """Return the Hessian H, as (fits, regressors · outputs, regressors · outputs).

    Under softmax its block for classes j ≠ k is -Xᵀ·diag(c pⱼ pₖ)·X. Since pⱼ(1 - pⱼ) = Σₖ pⱼ pₖ over
    k ≠ j, a block on the diagonal is minus the sum of the others in its row, and needs no product.
    """
    fits, regressors, outputs = weights.shape
    total = np.zeros((fits, regressors, outputs, regressors, outputs))
    rows = curvature(weights, shares, design)
    variances = rows.variances()
    for fit, (own, posteriors) in enumerate(zip(total, rows.posteriors, strict=True)):
        matrix = design.of_fit(fit)
        if outputs == 1:
            own[:, 0, :, 0] = matrix.gram(variances[fit, 0])
        for first, second in combinations(range(outputs), 2):
            block = matrix.gram(posteriors[first] * posteriors[second] * rows.row_weights[fit])
            own[:, first, :, second] = own[:, second, :, first] = -block
            own[:, first, :, first] += block
            own[:, second, :, second] += block
    return total.reshape(fits, regressors * outputs, -1)


def hessian_times(direction: Floats, design: Design, rows: Curvature) -> Floats:
    """Return H·v without forming H, in the shape and precision of v.

    With u = X·v, it is Xᵀ·(c p ∘ (u - p·u)).
    """
    design = design.astype(direction.dtype, direction.shape[2])
    change = design.times(direction)
    if direction.shape[2] == 1:
        return design.transposed_times(change * rows.variances())
    change -= np.einsum("for,for->fr", change, rows.posteriors)[:, None]
    change *= rows.posteriors
    change *= rows.row_weights[:, None]
    return design.transposed_times(change)


def hessian_diagonal(design: Design, rows: Curvature) -> Floats:
    """Return H's diagonal (X ∘ X)ᵀ·(c p (1 - p)), averaged over the outputs, as (fits, regressors, 1)."""
    return design.squared().transposed_times(rows.variances().mean(axis=1, keepdims=True))


def regressor_sums(design: Design, rows: Curvature) -> Floats:
    """Return H's column for the intercept, Xᵀ·(c p (1 - p)), averaged over outputs: (fits, regressors, 1)."""
    return design.transposed_times(rows.variances().mean(axis=1, keepdims=True))


def _row_weights(shares: Floats, design: Design) -> Floats:
    """Return each row's weight c in each fit, as (fits, rows)."""
    fits, _, classes = shares.shape
    fold_and_class = design.fold_ids.astype(np.intp) * classes + design.labels
    found: Floats = shares.reshape(fits, -1).take(fold_and_class, axis=1)
    return found if design.weights is None else found * design.weights
