"""This module solves Newton's equation H d = -g by factoring H, where H is small."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy import linalg

from oddsmith.engine.arrays import Floats, Ints, divide_or_zero
from oddsmith.engine.logistic.objective import Objective
from oddsmith.engine.logistic.penalty import Penalty

MOST_FACTORED_WEIGHTS = 600
# Unpenalised fits need the whole Hessian to be diagnosed, and are too ill-conditioned for products.
MOST_FACTORED_WEIGHTS_UNPENALISED = 2500
RANK_TOLERANCE = 1e-12

# A Hessian is stale once a step leaves more than this share of the Newton decrement.
_SLOW_PROGRESS = 0.02

Solve: TypeAlias = Callable[[Floats], Floats]
# Each fit has a Hessian of its loss, or None if none is at hand.
Hessians: TypeAlias = Sequence[Floats | None]


def can_factor(weight_count: int, penalty: Penalty) -> bool:
    return weight_count <= (MOST_FACTORED_WEIGHTS_UNPENALISED if penalty.is_zero else MOST_FACTORED_WEIGHTS)


class FactoredSteps:
    """This class finds Newton steps from a Cholesky factor of H, or its pseudo-inverse if H is singular.

    A Hessian costs many gradients, so one is kept for as long as its steps close in quickly: this is the
    chord method (Kelley, Iterative Methods for Linear and Nonlinear Equations, 1995, section 5.4).
    """

    def __init__(self, objective: Objective, hessians: Hessians | None, outputs: int) -> None:
        fits = len(objective.bases)
        self.objective = objective
        self.outputs = outputs
        self.hessians: list[Floats | None] = [None] * fits if hessians is None else list(hessians)
        self.solvers = [None if each is None else self._factor(each) for each in self.hessians]
        self.decrements = np.full(fits, np.inf)

    def __call__(self, fits: Ints, weights: Floats, gradient: Floats, values: Floats) -> Floats:
        """Return a Newton step for each of these fits."""
        steps, decrements = self._steps(fits, gradient)
        # A fit that has no Hessian yet has a decrement of NaN.
        closes_in = decrements < _SLOW_PROGRESS * self.decrements[fits]
        stale = ~closes_in | self.objective.penalty.is_zero
        if stale.any():
            fresh = self.objective.only(fits[stale]).loss_hessian(weights[stale])
            for fit, hessian in zip(fits[stale], fresh, strict=True):
                self.hessians[fit], self.solvers[fit] = hessian, self._factor(hessian)
            steps[stale], decrements[stale] = self._steps(fits[stale], gradient[stale])
        self.decrements[fits] = decrements
        return steps

    def _steps(self, fits: Ints, gradient: Floats) -> tuple[Floats, Floats]:
        steps = np.full(gradient.shape, np.nan)
        for step, fit, slope in zip(steps, fits, gradient, strict=True):
            if (solve := self.solvers[fit]) is not None:
                step[:] = -solve(slope.ravel()).reshape(slope.shape)
        return steps, -inner(steps, gradient)

    def _factor(self, loss_hessian: Floats) -> Solve:
        """Return g ↦ H⁻¹g = S·(S·H·S)⁻¹·S·g, by Cholesky, or else by the eigenvalues that are not 0."""
        matrix, scale = equilibrated(loss_hessian, self.objective.penalty, self.outputs)
        try:
            # Collinear columns can pass Cholesky by rounding alone, and then get arbitrary weights.
            factor = linalg.cho_factor(matrix, check_finite=False)
            if np.diag(factor[0]).min() ** 2 < 1e4 * RANK_TOLERANCE:
                raise linalg.LinAlgError
            solve: Solve = partial(linalg.cho_solve, factor, check_finite=False)
        except linalg.LinAlgError:
            values, vectors = np.linalg.eigh(matrix)
            kept = values > RANK_TOLERANCE * values[-1]
            pseudo_inverse = (vectors[:, kept] / values[kept]) @ vectors[:, kept].T
            solve = partial(np.matmul, pseudo_inverse)
        return lambda gradient: scale * solve(scale * gradient)


def equilibrated(loss_hessian: Floats, penalty: Penalty, outputs: int) -> tuple[Floats, Floats]:
    """Return S·H·S for the penalised Hessian H, and S = diag(H)^(-1/2), so that units do not decide its rank.

    loss_hessian: (regressors · outputs, regressors · outputs).
    """
    matrix = loss_hessian.copy()
    regressors = len(matrix) // outputs
    diagonal = np.einsum("ii->i", matrix)
    diagonal += penalty.curvature(regressors).repeat(outputs)
    if outputs > 1:
        # Softmax ignores a number added to a regressor's weights in every class. Curving that direction
        # changes no step, since no gradient points along it, and makes the matrix invertible.
        blocks = matrix.reshape(regressors, outputs, regressors, outputs)
        typical = diagonal.reshape(regressors, outputs).mean(axis=1)
        blocks[range(regressors), :, range(regressors), :] += typical[:, None, None] / outputs
    scale = divide_or_zero(np.ones(1), np.sqrt(np.maximum(diagonal, 0)))
    matrix *= np.outer(scale, scale)
    diagonal[:] = 1
    return matrix, scale


def inner(left: Floats, right: Floats) -> Floats:
    """Return the dot product of two (fits, ...) arrays within each fit."""
    products: Floats = np.vecdot(left.reshape(len(left), -1), right.reshape(len(left), -1))
    return products
