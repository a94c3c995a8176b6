"""Whether an unpenalised optimum exists and is unique, and if so, how sure its weights are.

A penalty makes the optimum exist and be unique whatever the data, so there is nothing to ask.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from oddsmith.engine.arrays import Floats
from oddsmith.engine.logistic.directions import RANK_TOLERANCE, equilibrated, inner
from oddsmith.engine.logistic.objective import Objective
from oddsmith.engine.logistic.solver import Solution

# Along a separating direction, every row that it moves is all but certain, and the loss is flat.
_FLAT = 1e-7


@dataclass(frozen=True)
class Diagnosis:
    """`covariance` is that of the flattened (terms, outputs) weights, where Wald's theory holds."""

    converged: bool
    separated: bool = False
    collinear: bool = False
    covariance: Floats | None = None


def diagnose(objective: Objective, solution: Solution) -> list[Diagnosis]:
    if objective.l2 > 0:
        return [Diagnosis(bool(converged)) for converged in solution.converged]
    origin = np.zeros_like(solution.weights)
    used = objective.used(origin.shape[1])
    if solution.hessians is None:
        step = solution.last_steps
        at_end, at_origin = (
            inner(step, objective.hessian_operator(at)[0](step)) for at in (solution.weights, origin)
        )
        verdicts = zip(
            solution.converged, at_end < _FLAT * at_origin, used.sum(axis=1) > objective.rows, strict=True
        )
        return [Diagnosis(bool(converged), bool(flat), bool(wide)) for converged, flat, wide in verdicts]
    pairs = zip(objective.loss_hessian(origin), objective.loss_hessian(solution.weights), strict=True)
    return [
        _from_hessians(*pair, origin.shape[2], int((~own).sum()), bool(converged))
        for pair, own, converged in zip(pairs, used, solution.converged, strict=True)
    ]


def _from_hessians(
    at_origin: Floats, at_end: Floats, outputs: int, unused: int, converged: bool
) -> Diagnosis:
    """At the origin every row counts alike, so the Hessian there has the rank of the design itself."""
    terms = len(at_origin) // outputs
    free = np.kron(np.eye(terms), linalg.null_space(np.ones((1, outputs))) if outputs > 1 else 1)
    at_origin, at_end = free.T @ at_origin @ free, free.T @ at_end @ free
    matrix, scale = equilibrated(at_origin, 0, 1)
    sizes, axes = linalg.eigh(matrix * np.outer(scale > 0, scale > 0))
    real = sizes > RANK_TOLERANCE * sizes.max()
    whitening = scale[:, None] * axes[:, real] / np.sqrt(sizes[real])
    bends, bent_axes = linalg.eigh(whitening.T @ at_end @ whitening)
    separated, collinear = bool(bends.min() < _FLAT), int((~real).sum()) > unused * max(outputs - 1, 1)
    if separated or collinear or not converged:
        return Diagnosis(converged, separated, collinear)
    root = free @ whitening @ (bent_axes / np.sqrt(bends))
    return Diagnosis(converged, covariance=root @ root.T)
