"""Cheap ways to begin a penalised fit near its optimum. None of them moves the optimum."""

from dataclasses import replace

from oddsmith.engine.arrays import Floats
from oddsmith.engine.logistic.directions import Hessians, can_factor
from oddsmith.engine.logistic.objective import Objective
from oddsmith.engine.logistic.solver import minimise

_SAMPLE_ROWS = 100_000
_ROWS_A_WEIGHT = 200
# A thinner sample misjudges rare levels, and each step that they then need costs a Hessian of all the rows.
_MOST_STRIDE = 10
_CONTINUATION_TOLERANCE = 0.03
START_TOLERANCE = 1e-3


def starting_point(
    objective: Objective, weights: Floats, earlier: Floats | None = None
) -> tuple[Floats, Hessians | None]:
    """Better weights than these for one fit, and perhaps a Hessian of the loss to go on with.

    A tall problem starts from the optimum of a sample of its rows. A wide one follows a path of stronger
    penalties, since under a faint one Newton's first steps on many words overshoot. The optimum of an
    `earlier` fit serves in place of either, unless the rows have changed so much that it is the worse start.
    """
    is_wide = not can_factor(weights.size, objective.penalty)
    stride = min(objective.rows // max(_SAMPLE_ROWS, _ROWS_A_WEIGHT * weights.size), _MOST_STRIDE)
    is_tall = not is_wide and stride >= 3
    sample = objective.sampled(stride) if is_tall else objective
    if earlier is not None and sample.evaluate(earlier)[0] < sample.evaluate(weights)[0]:
        weights = earlier
    elif is_wide:
        for penalty in objective.penalty.continuation():
            weights = minimise(
                replace(objective, penalty=penalty), weights, None, _CONTINUATION_TOLERANCE
            ).weights
    elif is_tall:
        weights = minimise(sample, weights, None, START_TOLERANCE).weights
    return weights, list(sample.loss_hessian(weights)) if is_tall else None
