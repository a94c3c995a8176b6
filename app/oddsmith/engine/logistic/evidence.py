"""This module uses Bayesian evidence to learn penalties and rank interactions, with no cross-validation.

A group has the prior N(0, τ) on its weights, once its columns are scaled to a total variance of 1. The τ
that make the labels likeliest, under Laplace's approximation, are found by MacKay's update (1992).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.logistic.conjugate_gradients import JITTER

_LEAST_VARIANCE = 1e-6
_NARROWER = 1, 0.3, 0.1, 0.03, 0.01
_PRIOR_VARIANCES = 0.01, 0.04, 0.16, 0.64
# An interaction needs this log Bayes factor, or more among many columns.
LEAST_SCORE = 4
# Columns whose first components correlate so well are copies, such as minutes and their charge.
_COPY = 0.95


def log_evidence(squares: Floats, information: Floats, variance: float, contrasts: int) -> Floats:
    """Return the log Bayes factor of a weight with the prior N(0, t), against a weight of 0.

    It is (u²t / (1 + th) - log(1 + th)) / 2.

    `squares` is u², the squared gradient at 0 summed over the outputs, and `information` is the curvature h.
    """
    spread = variance * information
    twice: Floats = squares * variance / (1 + spread) - contrasts * np.log1p(spread)
    return twice / 2


def update_variances(
    variances: Floats, kinds: Ints, squares: Floats, freedom: Floats, most: Floats
) -> Floats:
    """Return each group's next prior variance, τ ← (‖β‖² + τ̄) / (degrees of freedom + 1).

    τ̄ is the geometric mean over the groups of the same kind. As a pseudo-observation, it keeps a weak
    group's variance from reaching 0. All the arrays are (groups,).
    """
    typical = np.exp(np.bincount(kinds, np.log(variances)) / np.bincount(kinds))[kinds]
    return np.clip((squares + typical) / (freedom + 1), _LEAST_VARIANCE, most)


@dataclass(frozen=True)
class Laplace:
    """Laplace holds the weights' approximate posterior N(β, V), from Newton's current quadratic.

    With H the loss's Hessian for one output and λ each weight's precision, V = (H + diag λ)⁻¹ = RᵀR, and
    β = V·(H·w - g). `root` is R, and `mean` is (weights, outputs).
    """

    root: Floats
    mean: Floats
    precisions: Floats

    @classmethod
    def of(cls, hessian: Floats, target: Floats, precisions: Floats) -> Self:
        """Solve for the posterior. `target` is H·w - g, for the loss's gradient g at the weights w."""
        root = _inverse_root(hessian, precisions)
        return cls(root, root.T @ (root @ target), precisions)

    @classmethod
    def at(cls, hessian: Floats, optimum: Floats, precisions: Floats) -> Self:
        return cls(_inverse_root(hessian, precisions), optimum, precisions)

    def freedom(self) -> Floats:
        """Return 1 - λⱼ·Vⱼⱼ, which says how far each weight is decided by the data and not by its prior."""
        variances: Floats = np.einsum("ij,ij->j", self.root, self.root)
        return np.maximum(1 - self.precisions * variances, 0)

    def log_bayes_factor(self, weights: Ints, contrasts: int, design_effect: float = 1) -> float:
        """Return the log Bayes factor for having these weights, under the best prior no wider than their own.

        In units of their prior, their own block of V has eigenvalues 1 / (1 + h), where h is what the data
        says in that direction, and the gradient there at 0 is (1 + h) times their mean.
        """
        scales = np.sqrt(self.precisions[weights])
        root = self.root[:, weights] * scales
        variances, directions = np.linalg.eigh(root.T @ root)
        variances = variances.clip(1e-12, 1)
        gradients = directions.T @ (self.mean[weights] * scales[:, None]) / variances[:, None]
        squares, information = np.square(gradients).sum(axis=1) / design_effect, 1 / variances - 1
        return max(float(log_evidence(squares, information, each, contrasts).sum()) for each in _NARROWER)


def _inverse_root(hessian: Floats, precisions: Floats) -> Floats:
    """Return the inverse of the lower Cholesky factor of H + diag λ."""
    matrix = hessian.copy()
    diagonal = np.einsum("ii->i", matrix)
    diagonal += precisions + JITTER * diagonal + 1e-300
    lower = linalg.cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    root: Floats = lapack.dtrtri(lower, lower=True, overwrite_c=True)[0]
    return root


def freedom_of_many(squares: Any, curvatures: Floats, precision: float) -> float:
    """Estimate one output's degrees of freedom in a group that is too large to invert.

    They are Σ e / (e + λ) over the eigenvalues e of XᵀCX, which are also those of C^½XXᵀC^½. The diagonal of
    either in their place gives an upper bound: exact for the levels of a column, and close for long texts.

    squares: X ∘ X as (weights, rows), dense or sparse. curvatures: the diagonal of C, (rows,).
    """
    diagonals = squares @ curvatures, squares.sum(axis=0) * curvatures
    return min(float((each / (each + precision)).sum()) for each in diagonals)


def interaction_scores(components: Sequence[Floats], residuals: Floats, curvatures: Floats) -> Floats:
    """Score every interaction of two columns at once, and return the scores as (columns, columns).

    A score is about the log Bayes factor for adding the products of the two columns' components.

    With the components stacked as F, each product has the gradient u = F·diag(r)·Fᵀ and the curvature
    h = F²·diag(c)·F²ᵀ. Their `log_evidence` is summed as if they were independent, and the score is the best
    over a few prior variances.

    components: (components, rows) for each column. residuals: (outputs, rows). curvatures: (rows,).
    """
    stacked = np.concatenate(components, dtype=np.float32)
    starts = np.cumsum([0, *map(len, components)])[:-1]
    gradients = ((stacked * own.astype(np.float32)) @ stacked.T for own in residuals)
    squares = reduce(np.add, (np.square(each, dtype=np.float64) for each in gradients))
    weighted = np.square(stacked) * np.sqrt(curvatures, dtype=np.float32)
    information, contrasts = weighted @ weighted.T, max(len(residuals) - 1, 1)

    def score(variance: float) -> Floats:
        gains = log_evidence(squares, information, variance, contrasts)
        by_pair: Floats = np.add.reduceat(np.add.reduceat(gains, starts, axis=0), starts, axis=1)
        return by_pair

    per_output = 1 if len(residuals) == 1 else 0.5
    best: Floats = np.max([score(variance * per_output) for variance in _PRIOR_VARIANCES], axis=0)
    return best


def best_interactions(
    components: Sequence[Floats], scores: Floats, tried: Sequence[tuple[int, int]], most: int
) -> list[tuple[int, int]]:
    """Choose up to `most` new interactions that score well enough, the best first.

    One is skipped if its columns are copies of those of a better one, or of one already `tried`.
    """
    is_copy = np.abs(np.corrcoef([each[0] for each in components])) > _COPY
    # Among more candidates, more score well by chance.
    least = max(LEAST_SCORE, math.log(math.comb(len(scores), 2)) - 1)
    first, second = np.nonzero(np.triu(scores > least, 1) & ~is_copy)
    chosen = list(tried)
    for at in np.argsort(-scores[first, second], kind="stable"):
        a, b = int(first[at]), int(second[at])
        if not any((is_copy[a, x] and is_copy[b, y]) or (is_copy[a, y] and is_copy[b, x]) for x, y in chosen):
            chosen.append((a, b))
        if len(chosen) == len(tried) + most:
            break
    return chosen[len(tried) :]
