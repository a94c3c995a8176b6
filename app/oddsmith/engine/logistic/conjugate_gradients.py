"""This module solves Newton's equation H d = -g by products with H, where H is too large to factor."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
from scipy import linalg

from oddsmith.engine.arrays import Bools, Floats, Ints, add_multiple, divide_or_zero
from oddsmith.engine.logistic.design import Design
from oddsmith.engine.logistic.objective import HessianOperator, Objective

_MOST_PRODUCTS = 500
# Regressors that occur together make the diagonal overstate the curvature, so it counts only in part.
_DIAGONAL_SHARE = 0.05
_STIFF_SHARE = 0.2
_MOST_CORRECTIONS = 8
_DAMPING = 0.1
# A better preconditioner is worth making once the longest row's ‖x‖² is this many times the median's.
_STIFF_RATIO = 300
# A stiff problem nears its optimum slowly, and so would not repay finer solves.
_STIFF_FORCING = 0.1
_SHORTENING = 2 / 3
_NEAR = 1e-8
_ROUNDING = 1e-12
# A Hessian from single precision is positive definite only with this share added to its diagonal.
JITTER = 1e-5

_Operator: TypeAlias = Callable[[Floats], Floats]


class ConjugateGradients:
    """This class finds truncated Newton steps, and solves each more finely the nearer the optimum is.

    This is Newton-CG (Nocedal and Wright, Numerical Optimization, section 7.1), stopped by the test of Nash
    and Sofer (1990). `gram` is near the loss's Hessian in the first few regressors, for any one output, and
    preconditions those. The diagonal preconditions the rest.
    """

    def __init__(self, objective: Objective, tolerance: float, gram: Floats | None = None) -> None:
        self.objective, self.tolerance, self.gram = objective, tolerance, gram
        self._factored: tuple[Ints, Any] | None = None
        self._last_diagonal: Floats | None = None

    def __call__(self, fits: Ints, weights: Floats, gradient: Floats, values: Floats) -> Floats:
        """Return the Newton step of one fit. Problems this large are fitted one at a time."""
        (value,), penalty = values, self.objective.penalty
        hessian = self.objective.only(fits).hessian_operator(weights)
        ridge = penalty.curvature(weights.shape[1])
        diagonal, least = self._diagonal(hessian, weights), ridge[1:].min(initial=np.inf)
        if not penalty.is_smooth:
            return self._within_orthant(hessian.times, diagonal, weights, gradient, value)
        # A step needs two digits, since the gradient that corrects it has all sixteen. Single precision has
        # those to spare if the penalty is not faint, and halves what a product for several outputs moves.
        is_easy = self.gram is None and 1e-20 < least < 1e20 and diagonal.max() < 1e6 * least
        residual = np.negative(gradient, dtype=np.float32 if is_easy and weights.shape[2] > 1 else np.float64)
        if self._is_stiff:
            return self._stiff_step(hessian, diagonal, weights, residual, value)
        precondition = self._preconditioner(diagonal, ridge, np.ones(residual.shape, bool), residual.dtype)
        if self.gram is None:
            precondition = _centred(precondition, hessian.regressor_sums(), residual.dtype)
        return self._solve(hessian.times, precondition, residual, value).astype(np.float64)

    def _diagonal(self, hessian: HessianOperator, weights: Floats) -> Floats:
        """Return the diagonal of the loss's Hessian.

        With one output it costs as much as a product, so the first one is reused where it matters little.
        """
        _, regressors, outputs = weights.shape
        if self.gram is not None and len(self.gram) == regressors:
            return np.zeros((1, regressors, 1))
        if self._last_diagonal is None or outputs > 1 or not self._is_plain_ridge or self._is_stiff:
            self._last_diagonal = hessian.loss_diagonal()
        return self._last_diagonal

    @cached_property
    def _is_plain_ridge(self) -> bool:
        penalty, (basis, *_) = self.objective.penalty, self.objective.bases
        return self.gram is None and basis is None and penalty.is_smooth and not penalty.is_zero

    @cached_property
    def _is_stiff(self) -> bool:
        """Say whether some rows are far longer than most, as in raw word counts."""
        return self._is_plain_ridge and any(self.objective.design.map(_has_unequal_rows))

    def _stiff_step(
        self, hessian: HessianOperator, diagonal: Floats, weights: Floats, residual: Floats, value: float
    ) -> Floats:
        """Return a Newton step for a design whose rows have very different lengths.

        The longest make H ill-conditioned, so the preconditioner has their parts of it exactly. Their loss is
        also flat up to a steep wall, which H does not show, so the step is cut to about its best length.
        """
        ridge = self.objective.penalty.curvature(weights.shape[1])
        parts = hessian.largest_parts(_inverse(_STIFF_SHARE * diagonal, ridge))
        rest = np.maximum(diagonal - parts.diagonal(), _ROUNDING * diagonal)
        precondition = parts.preconditioner(_inverse(_STIFF_SHARE * rest, ridge).astype(residual.dtype))
        slope = -residual
        step = self._solve(hessian.times, precondition, residual, value, _STIFF_FORCING).astype(np.float64)
        # Near the optimum the whole step is best, and is what tells the solver how near it is.
        if (decrement := -float(np.vdot(slope, step))) < _NEAR * value:
            return step
        along, length = hessian.objective.along(weights, step), 1.0
        best = along(length)
        while length > _NEAR and (shorter := along(length * _SHORTENING)) < best:
            length, best = length * _SHORTENING, shorter
        # A step that was cut must not be so short that the solver takes the fit for converged.
        seems_converged = length * decrement <= enough_decrease(value, self.tolerance) < decrement
        return step if seems_converged else length * step

    def _within_orthant(
        self, times: _Operator, diagonal: Floats, weights: Floats, gradient: Floats, value: float
    ) -> Floats:
        """Return Newton's step in the free weights, holding at 0 any that it takes past 0 and solving again.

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
        """Return the function r ↦ M⁻¹r, which gives 0 in the weights that are not free."""
        share = _DIAGONAL_SHARE if self.gram is None and self.objective.penalty.is_smooth else 1
        scale = _inverse(share * diagonal, ridge).astype(precision) * free
        if self.gram is None:
            return partial(np.multiply, scale)
        regressors = np.flatnonzero(free[0, : len(self.gram)].any(axis=1))
        if self._factored is None or not np.array_equal(self._factored[0], regressors):
            matrix = self.gram[np.ix_(regressors, regressors)]
            own = np.einsum("ii->i", matrix)
            own += ridge[regressors] + JITTER * (own + JITTER * own.mean())
            self._factored = regressors, linalg.cho_factor(matrix, overwrite_a=True, check_finite=False)
        _, factor = self._factored

        def precondition(residual: Floats) -> Floats:
            scaled, is_free = np.ascontiguousarray(scale * residual), free[0, regressors]
            scaled[0, regressors] = (
                linalg.cho_solve(factor, residual[0, regressors] * is_free, check_finite=False) * is_free
            )
            return scaled

        return precondition

    def _solve(
        self, times: _Operator, precondition: _Operator, residual: Floats, value: float, forcing: float = 0
    ) -> Floats:
        """Approximate H⁻¹·residual by conjugate gradients, starting from 0. This overwrites `residual`."""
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
            if products * length * size <= (forcing or self._forcing(decrement / max(value, 1))) * decrement:
                break
            scaled = precondition(residual)
            previous, size = size, float(np.vdot(residual, scaled))
            if size <= 1e-12 * previous:
                break
            direction = add_multiple(scaled, size / previous, direction)
        return step

    def _forcing(self, distance: float) -> float:
        """Return the forcing term: smaller nearer the optimum, but no smaller than convergence needs."""
        return min(max(math.sqrt(distance), self.tolerance / (distance or 1), 0.001), 0.5)


def enough_decrease(values: Floats | float, tolerance: float) -> Floats:
    """Return the Newton decrement below which a fit counts as converged."""
    # The floor lets separable data stop, and the cap keeps rare levels exact among millions of rows.
    enough: Floats = tolerance * np.clip(values, 1, 1e4)
    return enough


def _inverse(diagonal: Floats, ridge: Floats) -> Floats:
    """Return the inverse of H's diagonal, as (1, regressors, 1).

    Using one scale for all classes keeps steps summing to 0 over the classes, as the optimum does.
    """
    return divide_or_zero(np.ones(1), diagonal + ridge[:, None])


def _has_unequal_rows(design: Design) -> bool:
    lengths = design.squared().times(np.ones((1, design.sparse.shape[1], 1)))[0, 0]
    # Dense products are so quick that more of them cost less than a better preconditioner would.
    return design.sparse.nnz > design.dense.size and bool(lengths.max() > _STIFF_RATIO * np.median(lengths))


def _centred(precondition: _Operator, sums: Floats, precision: np.dtype[Any]) -> _Operator:
    """Make a preconditioner act as if the columns were centred on their means m, and keep the design sparse.

    Texts have much in common, so that H's largest eigenvalue lies along m, and its least sets m against the
    intercept. Centring is the change of basis T = I - e₀mᵀ, and removes both: this is r ↦ T·M⁻¹·Tᵀ·r.

    sums: Xᵀ·(the rows' curvatures), as (1, regressors, 1).
    """
    means = divide_or_zero(sums[0, :, 0], sums[0, 0]).astype(precision)
    means[0] = 0

    def centred(residual: Floats) -> Floats:
        scaled = precondition(residual - means[:, None] * residual[:, :1])
        scaled[:, 0] -= means @ scaled
        return scaled

    return centred
