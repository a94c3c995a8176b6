"""Cheap ways to begin a penalised fit near its optimum. None of them moves the optimum."""

from dataclasses import replace

from oddsmith.engine.arrays import Floats
from oddsmith.engine.logistic.directions import can_factor
from oddsmith.engine.logistic.objective import Objective
from oddsmith.engine.logistic.solver import minimise

_SAMPLE_ROWS = 100_000
_ROWS_A_WEIGHT = 200
_EASING = 1, 0.1, 0.01, 0.001
_ROUGHLY = 0.03
CLOSELY = 1e-3


def head_start(objective: Objective, weights: Floats) -> tuple[Floats, Floats | None]:
    """Better weights than these for one fit, and perhaps a Hessian of the loss to go on with."""
    if not can_factor(weights.size, objective.l2):
        return _eased_in(objective, weights), None
    stride = objective.rows // max(_SAMPLE_ROWS, _ROWS_A_WEIGHT * weights.size)
    if stride < 3:
        return weights, None
    sample = objective.sampled(stride)
    weights = minimise(sample, weights, None, CLOSELY).weights
    return weights, sample.loss_hessian(weights)


def _eased_in(objective: Objective, weights: Floats) -> Floats:
    """Under a faint penalty, Newton's first steps on many words overshoot."""
    for l2 in _EASING:
        if l2 > 2 * objective.l2:
            weights = minimise(replace(objective, l2=l2), weights, None, _ROUGHLY).weights
    return weights
