"""Solving Newton's equation H d = -g by products with H, where it is too large to hold or to factor."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from scipy import linalg

from oddsmith.engine.arrays import Bools, Floats, Ints, add_multiple, divide_or_zero
from oddsmith.engine.logistic.objective import Objective

_MOST_PRODUCTS = 500
_DIAGONAL_SHARE = 0.05
_MOST_CORRECTIONS = 8
_DAMPING = 0.1
# A Hessian from single precision is positive definite only with this share added to its diagonal.
JITTER = 1e-5

_Operator: TypeAlias = Callable[[Floats], Floats]


class ConjugateGradients:
    """Truncated Newton steps, each solved only as finely as its distance from the optimum repays.

    This is Newton-CG (Nocedal and Wright, Numerical Optimization, section 7.1), stopped by the test of Nash
    and Sofer (1990). `gram` is near the loss's Hessian in the first few terms, for any one output, and
    preconditions those. The diagonal preconditions the rest.
    """

    def __init__(self, objective: Objective, tolerance: float, gram: Floats | None = None) -> None:
        self.objective, self.tolerance, self.gram = objective, tolerance, gram
        self._factored: tuple[Ints, Any] | None = None

    def __call__(self, fits: Ints, weights: Floats, gradient: Floats, values: Floats) -> Floats:
        """Problems this large are fitted one at a time."""
        (value,), penalty = values, self.objective.penalty
        times, loss_diagonal = self.objective.only(fits).hessian_operator(weights)
        ridge = penalty.curvature(weights.shape[1])
        is_covered = self.gram is not None and len(self.gram) == len(ridge)
        diagonal = np.zeros((1, len(ridge), 1)) if is_covered else loss_diagonal()
        if not penalty.is_smooth:
            return self._within_orthant(times, diagonal, weights, gradient, value)
        # A step needs two digits, since the gradient that corrects it has all sixteen. Single precision
        # halves the memory that a product moves, and has those two to spare if the penalty is not faint.
        least = ridge[1:].min(initial=np.inf)
        is_easy = self.gram is None and 1e-20 < least < 1e20 and diagonal.max() < 1e6 * least
        residual = np.negative(gradient, dtype=np.float32 if is_easy else np.float64)
        precondition = self._preconditioner(diagonal, ridge, np.ones(residual.shape, bool), residual.dtype)
        return self._solve(times, precondition, residual, value).astype(np.float64)

    def _within_orthant(
        self, times: _Operator, diagonal: Floats, weights: Floats, gradient: Floats, value: float
    ) -> Floats:
        """Newton's step in the free weights. Any that it takes past 0 are held there, for another solve.

        These are the corrective cycles of Keskar, Nocedal, Öztoprak and Wächter (2016). The step is the one
        of least g·d + dᵀHd / 2, or if none of them descends the first, which the line search projects.
        """
        penalty = self.objective.penalty
        free, sides = penalty.orthant(weights, gradient)
        # A lasso may pull where the loss is flat, as along all the levels of a column. This fades with g.
        damping = _DAMPING * min(float(np.abs(gradient).max()), penalty.l1)
        ridge = penalty.curvature(weights.shape[1]) + damping

        def damped(direction: Floats) -> Floats:
            return add_multiple(times(direction), damping, direction)

        step = best = np.zeros_like(weights)
        slope, least = gradient, 0.0
        for cycle in range(_MOST_CORRECTIONS):
            precondition = self._preconditioner(diagonal, ridge, free, step.dtype)
            step = step + self._solve(damped, precondition, -slope, value)
            crossed = sides * (weights + step) < 0
            if cycle == 0:
                best = np.where(crossed & (weights == 0), 0, step)
            if cycle == 0 and not crossed.any():
                break
            step[crossed], free = -weights[crossed], free & ~crossed
            slope = gradient + damped(step)
            if (change := float(np.vdot(gradient + slope, step)) / 2) < least:
                best, least = step, change
            if not crossed.any():
                break
        return best

    def _preconditioner(
        self, diagonal: Floats, ridge: Floats, free: Bools, precision: np.dtype[Any]
    ) -> _Operator:
        """r ↦ M⁻¹r, which is 0 in the weights that are not free."""
        # Terms that occur together make the diagonal overstate the curvature, so it counts only in part.
        # One scale for all of a term's classes keeps the steps summing to 0 over them, as the optimum does.
        share = _DIAGONAL_SHARE if self.gram is None and self.objective.penalty.is_smooth else 1
        scale = divide_or_zero(np.ones(1), diagonal * share + ridge[:, None]).astype(precision) * free
        if self.gram is None:
            return partial(np.multiply, scale)
        terms = np.flatnonzero(free[0, : len(self.gram)].any(axis=1))
        if self._factored is None or not np.array_equal(self._factored[0], terms):
            matrix = self.gram[np.ix_(terms, terms)]
            own = np.einsum("ii->i", matrix)
            own += ridge[terms] + JITTER * (own + JITTER * own.mean())
            self._factored = terms, linalg.cho_factor(matrix, overwrite_a=True, check_finite=False)
        _, factor = self._factored

        def precondition(residual: Floats) -> Floats:
            scaled, is_free = np.ascontiguousarray(scale * residual), free[0, terms]
            scaled[0, terms] = (
                linalg.cho_solve(factor, residual[0, terms] * is_free, check_finite=False) * is_free
            )
            return scaled

        return precondition

    def _solve(self, times: _Operator, precondition: _Operator, residual: Floats, value: float) -> Floats:
        """About H⁻¹·residual, by preconditioned conjugate gradients from 0. It overwrites `residual`."""
        step, direction = np.zeros_like(residual), precondition(residual)
        size, decrement = float(np.vdot(residual, direction)), 0.0
        for products in range(1, _MOST_PRODUCTS + 1):
            product = times(direction)
            if (curvature := float(np.vdot(direction, product))) <= 0:
                break
            length = size / curvature
            add_multiple(step, length, direction)
            add_multiple(residual, -length, product)
            decrement += length * size
            # Stop when a product adds little to the decrease that the step promises.
            if products * length * size <= self._forcing(decrement / max(value, 1)) * decrement:
                break
            scaled = precondition(residual)
            previous, size = size, float(np.vdot(residual, scaled))
            if size <= 1e-12 * previous:
                break
            direction = add_multiple(scaled, size / previous, direction)
        return step

    def _forcing(self, distance: float) -> float:
        """The forcing term: ever finer nearer the optimum, but no finer than it takes to arrive."""
        return min(max(math.sqrt(distance), self.tolerance / (distance or 1), 0.001), 0.5)
