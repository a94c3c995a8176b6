"""This module finds whether an unpenalised optimum exists and is unique, and gives its standard errors.

A penalty makes the optimum exist and be unique whatever the data, so there is nothing to ask.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from oddsmith.engine.arrays import Bools, Floats, divide_or_zero
from oddsmith.engine.logistic.directions import RANK_TOLERANCE, equilibrated, inner
from oddsmith.engine.logistic.objective import Objective
from oddsmith.engine.logistic.penalty import Penalty
from oddsmith.engine.logistic.solver import Solution

# Along a separating direction, every row that it moves is all but certain, and the loss is flat.
_FLAT = 1e-7


@dataclass(frozen=True)
class Diagnosis:
    """A Diagnosis says whether a fit converged, and whether its data is separated or collinear.

    `covariance` is that of the flattened (regressors, outputs) weights. It is given only where Wald's theory
    holds.
    """

    converged: bool
    separated: bool = False
    collinear: bool = False
    covariance: Floats | None = None


def diagnose(objective: Objective, solution: Solution) -> list[Diagnosis]:
    if not objective.penalty.is_zero:
        return [Diagnosis(bool(converged)) for converged in solution.converged]
    origin = np.zeros_like(solution.weights)
    used = objective.used(origin.shape[1])
    if solution.hessians is None:
        return _from_last_steps(objective, solution, used)
    at_origin, at_end = objective.loss_hessian(origin), objective.loss_hessian(solution.weights)
    return [
        _from_hessians(at_origin[fit], at_end[fit], origin.shape[2], int((~used[fit]).sum()), bool(converged))
        for fit, converged in enumerate(solution.converged)
    ]


def _from_last_steps(objective: Objective, solution: Solution, used: Bools) -> list[Diagnosis]:
    """Diagnose fits that have no whole Hessian. A separated fit's last step d has a dᵀHd of nearly 0."""

    def curvatures(weights: Floats) -> Floats:
        times = objective.hessian_operator(weights).times
        return inner(solution.last_steps, times(solution.last_steps))

    is_flat = curvatures(solution.weights) < _FLAT * curvatures(np.zeros_like(solution.weights))
    is_wide = used.sum(axis=1) > objective.rows
    return list(map(Diagnosis, solution.converged.tolist(), is_flat.tolist(), is_wide.tolist()))


def _from_hessians(
    at_origin: Floats, at_end: Floats, outputs: int, unused: int, converged: bool
) -> Diagnosis:
    """Diagnose a fit from its Hessians: H₀ at weights of 0, and H at the optimum.

    Each is square, with a side of regressors · outputs.

    At the origin every row counts alike, so H₀ has the design's own rank, and shows collinearity. With
    WᵀH₀W = I, an eigenvalue of WᵀHW near 0 is a direction along which the classes are separated (Albert
    and Anderson, 1984). Without either fault, the weights' covariance is H⁻¹.
    """
    regressors = len(at_origin) // outputs
    # Softmax fixes a regressor's weights only up to a constant, so they are taken to sum to 0.
    contrasts = np.kron(np.eye(regressors), linalg.null_space(np.ones((1, outputs))) if outputs > 1 else 1)
    at_origin, at_end = contrasts.T @ at_origin @ contrasts, contrasts.T @ at_end @ contrasts
    matrix, scale = equilibrated(at_origin, Penalty(0), 1)
    values, vectors = linalg.eigh(matrix * np.outer(scale > 0, scale > 0))
    kept = values > RANK_TOLERANCE * values.max()
    whitening = scale[:, None] * vectors[:, kept] / np.sqrt(values[kept])
    curvatures, directions = linalg.eigh(whitening.T @ at_end @ whitening)
    separated = bool(curvatures.min() < _FLAT)
    collinear = int((~kept).sum()) > unused * max(outputs - 1, 1)
    if separated or collinear or not converged:
        return Diagnosis(converged, separated, collinear)
    root = contrasts @ whitening @ (directions / np.sqrt(curvatures))
    return Diagnosis(converged, covariance=root @ root.T)


def wald_errors(covariance: Floats, origin: Floats) -> Floats:
    """Return the (regressors, outputs) standard errors, from the covariance V of the weights (Wald, 1943).

    They are the roots of V's diagonal. The intercept's is √(xᵀVx) for the (regressors,) row x = `origin`,
    whose score is the intercept in the data's own units.
    """
    regressors = len(origin)
    outputs = len(covariance) // regressors
    by_output = np.einsum("toso->ots", covariance.reshape(regressors, outputs, regressors, outputs))
    variances = np.einsum("ott->to", by_output).copy()
    variances[0] = by_output @ origin @ origin
    errors: Floats = np.sqrt(np.maximum(variances, 0))
    return errors


def wald_p_values(weights: Floats, errors: Floats) -> Floats:
    """Return the two-sided p-values, 2 Φ(-|weight / error|)."""
    p_values: Floats = 2 * special.ndtr(-np.abs(divide_or_zero(weights, errors)))
    return p_values
