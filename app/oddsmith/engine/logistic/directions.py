"""Two ways to solve Newton's equation H d = -g: by factoring H if it is small, else by products with it."""

from collections.abc import Callable
from functools import partial
from typing import Protocol, TypeAlias

import numpy as np
from scipy import linalg

from oddsmith.engine.arrays import Floats, Ints, divide_or_zero
from oddsmith.engine.logistic.objective import Objective

MOST_FACTORED_WEIGHTS = 600
# Unpenalised fits need the whole Hessian to be diagnosed, and are too ill-conditioned for products.
MOST_FACTORED_WEIGHTS_UNPENALISED = 2500
RANK_TOLERANCE = 1e-12

_SAMPLE_ROWS = 50_000
_MOST_PRODUCTS = 500

Solve: TypeAlias = Callable[[Floats], Floats]


class Directions(Protocol):
    def __call__(self, fits: Ints, weights: Floats, gradient: Floats, values: Floats) -> Floats:
        """A Newton step for each of these fits."""


def can_factor(weight_count: int, l2: float) -> bool:
    return weight_count <= (MOST_FACTORED_WEIGHTS if l2 else MOST_FACTORED_WEIGHTS_UNPENALISED)


class Factored:
    """A Hessian costs many gradients, so one is kept for as long as its steps close in quickly.

    Far from the optimum it comes from a sample of the rows. Gradients always come from all of
    them, so the optimum itself is exact.
    """

    def __init__(self, objective: Objective, hessians: Floats | None, outputs: int) -> None:
        fits = len(objective.bases)
        self.objective = objective
        self.outputs = outputs
        self.hessians: list[Floats | None] = [None] * fits if hessians is None else list(hessians)
        self.solvers = [None if each is None else self._factor(each) for each in self.hessians]
        self.decrements = np.full(fits, np.inf)

    def __call__(self, fits: Ints, weights: Floats, gradient: Floats, values: Floats) -> Floats:
        steps, decrements = self._steps(fits, gradient)
        stale = ~(decrements < 0.01 * self.decrements[fits]) | (self.objective.l2 == 0)
        may_sample = (self.objective.l2 > 0) & ~(decrements < 1e-4 * values)
        stride = max(self.objective.rows // max(_SAMPLE_ROWS, 100 * gradient[0].size), 1)
        for chosen, every in ((stale & may_sample, stride), (stale & ~may_sample, 1)):
            if chosen.any():
                fresh = self.objective.only(fits[chosen]).loss_hessian(weights[chosen], every)
                for fit, hessian in zip(fits[chosen], fresh, strict=True):
                    self.hessians[fit], self.solvers[fit] = hessian, self._factor(hessian)
                steps[chosen], decrements[chosen] = self._steps(fits[chosen], gradient[chosen])
        self.decrements[fits] = decrements
        return steps

    def _steps(self, fits: Ints, gradient: Floats) -> tuple[Floats, Floats]:
        steps = np.full(gradient.shape, np.nan)
        for step, fit, slope in zip(steps, fits, gradient, strict=True):
            if (solve := self.solvers[fit]) is not None:
                step[:] = -solve(slope.ravel()).reshape(slope.shape)
        return steps, -inner(steps, gradient)

    def _factor(self, loss_hessian: Floats) -> Solve:
        matrix, scale = equilibrated(loss_hessian, self.objective.l2, self.outputs)
        try:
            # Collinear columns can pass Cholesky by rounding alone, and then get arbitrary weights.
            factor = linalg.cho_factor(matrix, check_finite=False)
            if np.diag(factor[0]).min() ** 2 < 1e4 * RANK_TOLERANCE:
                raise linalg.LinAlgError
            solve: Solve = partial(linalg.cho_solve, factor, check_finite=False)
        except linalg.LinAlgError:
            solve = partial(np.matmul, linalg.pinvh(matrix, rtol=RANK_TOLERANCE, check_finite=False))
        return lambda gradient: scale * solve(scale * gradient)


def equilibrated(loss_hessian: Floats, l2: float, outputs: int) -> tuple[Floats, Floats]:
    """The penalised Hessian with a unit diagonal, so that units do not decide its rank, and the scales."""
    matrix = loss_hessian.copy()
    terms = len(matrix) // outputs
    diagonal = np.einsum("ii->i", matrix)
    diagonal[outputs:] += l2
    if outputs > 1:
        # Softmax ignores a number added to a term's weights in every class. Curving that direction
        # changes no step, since no gradient points along it, and makes the matrix invertible.
        blocks = matrix.reshape(terms, outputs, terms, outputs)
        blocks[range(terms), :, range(terms), :] += (
            diagonal.reshape(terms, outputs).mean(axis=1)[:, None, None] / outputs
        )
    scale = divide_or_zero(np.ones(1), np.sqrt(np.maximum(diagonal, 0)))
    matrix *= np.outer(scale, scale)
    diagonal[:] = 1
    return matrix, scale


class ConjugateGradients:
    """Solves each step only as finely as its distance from the optimum repays."""

    def __init__(self, objective: Objective, tolerance: float) -> None:
        self.objective = objective
        self.tolerance = tolerance

    def __call__(self, fits: Ints, weights: Floats, gradient: Floats, values: Floats) -> Floats:
        times, diagonal = self.objective.only(fits).hessian_operator(weights)
        # One scale for all of a term's classes keeps the steps summing to 0 over them, as the optimum does.
        scale = divide_or_zero(np.ones(1), diagonal.mean(axis=2, keepdims=True))
        step, residual = np.zeros_like(gradient), -gradient
        direction = scale * residual
        size, decrement = inner(residual, direction), np.zeros(len(fits))
        for turn in range(1, _MOST_PRODUCTS + 1):
            bent = times(direction)
            # Without a penalty, rounding can leave a direction with no curvature, and the solve ends there.
            length = divide_or_zero(size, np.maximum(inner(direction, bent), 0))
            step += length[:, None, None] * direction
            bent *= length[:, None, None]
            residual -= bent
            # Nash's test: stop when a product adds little to the decrease that the step promises.
            decrement += length * size
            nearness = np.sqrt(divide_or_zero(decrement, values))
            enough = np.where(nearness**2 < self.tolerance, 0.5, np.clip(nearness, 0.01, 0.3))
            if (turn * length * size <= enough * decrement).all():
                break
            scaled = np.multiply(scale, residual, out=bent)
            previous, size = size, inner(residual, scaled)
            direction *= divide_or_zero(size, previous)[:, None, None]
            direction += scaled
        return step


def inner(left: Floats, right: Floats) -> Floats:
    """Each fit's dot product."""
    products: Floats = np.vecdot(left.reshape(len(left), -1), right.reshape(len(left), -1))
    return products
