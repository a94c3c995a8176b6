"""Two ways to solve Newton's equation H d = -g: by factoring H if it is small, else by products with it."""

import math
from collections.abc import Callable
from functools import partial
from typing import Protocol, TypeAlias

import numpy as np
from scipy import linalg

from oddsmith.engine.arrays import Floats, Ints, add_multiple, divide_or_zero
from oddsmith.engine.logistic.objective import Objective

MOST_FACTORED_WEIGHTS = 600
# Unpenalised fits need the whole Hessian to be diagnosed, and are too ill-conditioned for products.
MOST_FACTORED_WEIGHTS_UNPENALISED = 2500
RANK_TOLERANCE = 1e-12

# A Hessian is stale once a step leaves more than this share of the Newton decrement.
_SLOW_PROGRESS = 0.02
_MOST_PRODUCTS = 500
_DIAGONAL_SHARE = 0.05

Solve: TypeAlias = Callable[[Floats], Floats]


class Directions(Protocol):
    def __call__(self, fits: Ints, weights: Floats, gradient: Floats, values: Floats) -> Floats:
        """A Newton step for each of these fits."""


def can_factor(weight_count: int, l2: float) -> bool:
    return weight_count <= (MOST_FACTORED_WEIGHTS if l2 else MOST_FACTORED_WEIGHTS_UNPENALISED)


class Factored:
    """A Hessian costs many gradients, so one is kept for as long as its steps close in quickly."""

    def __init__(self, objective: Objective, hessians: Floats | None, outputs: int) -> None:
        fits = len(objective.bases)
        self.objective = objective
        self.outputs = outputs
        self.hessians: list[Floats | None] = [None] * fits if hessians is None else list(hessians)
        self.solvers = [None if each is None else self._factor(each) for each in self.hessians]
        self.decrements = np.full(fits, np.inf)

    def __call__(self, fits: Ints, weights: Floats, gradient: Floats, values: Floats) -> Floats:
        steps, decrements = self._steps(fits, gradient)
        stale = ~(decrements < _SLOW_PROGRESS * self.decrements[fits]) | (self.objective.l2 == 0)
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
        matrix, scale = equilibrated(loss_hessian, self.objective.l2, self.outputs)
        try:
            # Collinear columns can pass Cholesky by rounding alone, and then get arbitrary weights.
            factor = linalg.cho_factor(matrix, check_finite=False)
            if np.diag(factor[0]).min() ** 2 < 1e4 * RANK_TOLERANCE:
                raise linalg.LinAlgError
            solve: Solve = partial(linalg.cho_solve, factor, check_finite=False)
        except linalg.LinAlgError:
            sizes, axes = np.linalg.eigh(matrix)
            real = sizes > RANK_TOLERANCE * sizes[-1]
            solve = partial(np.matmul, axes[:, real] / sizes[real] @ axes[:, real].T)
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
        """Problems this large are fitted one at a time."""
        (value,), l2 = values, self.objective.l2
        times, diagonal = self.objective.only(fits).hessian_operator(weights)
        # A step needs two digits, since the gradient that corrects it has all sixteen. Single precision
        # halves the memory that a product moves, and has those two to spare if the penalty is not faint.
        kind = np.float32 if 1e-20 < l2 < 1e20 and diagonal.max() < 1e6 * l2 else np.float64
        # Terms that occur together make the diagonal overstate the curvature, so it counts only in part.
        # One scale for all of a term's classes keeps the steps summing to 0 over them, as the optimum does.
        diagonal *= _DIAGONAL_SHARE
        diagonal[:, 1:] += l2
        scale = np.repeat(divide_or_zero(np.ones(1), diagonal).astype(kind), gradient.shape[2], axis=2)
        step, residual = np.zeros(gradient.shape, kind), np.negative(gradient, dtype=kind)
        direction = scale * residual
        size, decrement = float(np.vdot(residual, direction)), 0.0
        for turn in range(1, _MOST_PRODUCTS + 1):
            bent = times(direction)
            if (curvature := float(np.vdot(direction, bent))) <= 0:
                break
            length = size / curvature
            add_multiple(step, length, direction)
            add_multiple(residual, -length, bent)
            decrement += length * size
            # Nash's test: stop when a product adds little to the decrease that the step promises.
            if turn * length * size <= self._patience(decrement / max(value, 1)) * decrement:
                break
            scaled = np.multiply(scale, residual, out=bent)
            previous, size = size, float(np.vdot(residual, scaled))
            direction = add_multiple(scaled, size / previous, direction)
        return step.astype(np.float64)

    def _patience(self, distance: float) -> float:
        """Ever finer nearer the optimum, but no finer than it takes to arrive."""
        return min(max(math.sqrt(distance), self.tolerance / (distance or 1), 0.001), 0.5)


def inner(left: Floats, right: Floats) -> Floats:
    """Each fit's dot product."""
    products: Floats = np.vecdot(left.reshape(len(left), -1), right.reshape(len(left), -1))
    return products
