"""Newton's method with a line search. Several fits advance in step, so that one pass serves them all."""

from dataclasses import dataclass

import numpy as np

from oddsmith.engine.arrays import Bools, Floats
from oddsmith.engine.logistic.directions import ConjugateGradients, Directions, Factored, can_factor, inner
from oddsmith.engine.logistic.objective import Objective
from oddsmith.engine.progress import Progress, unheard

# The Newton decrement, about twice the distance to the least value, as a share of that value.
TOLERANCE = 1e-12
MOST_STEPS = 200

_MOST_HALVINGS = 60
_ROUNDING = 1e-13


@dataclass(frozen=True)
class Solution:
    """Each fit's weights and loss, with its last step and the last Hessian of its loss, if one was made."""

    weights: Floats
    losses: Floats
    converged: Bools
    last_steps: Floats
    hessians: Floats | None


def minimise(
    objective: Objective,
    start: Floats,
    hessians: Floats | None = None,
    tolerance: float = TOLERANCE,
    progress: Progress = unheard,
) -> Solution:
    """`start` and `hessians` from a nearby problem save passes, and do not move the optimum."""
    weights, last_steps = start.copy(), np.zeros_like(start)
    factored = (
        Factored(objective, hessians, start.shape[2]) if can_factor(start[0].size, objective.l2) else None
    )
    directions: Directions = factored or ConjugateGradients(objective, tolerance)
    values, gradient = objective.evaluate(weights)
    converged, active = np.zeros(len(start), bool), np.arange(len(start))
    for _ in range(MOST_STEPS):
        steps = last_steps[active] = directions(active, weights[active], gradient[active], values[active])
        decrements = -inner(steps, gradient[active])
        done = _is_optimal(decrements, gradient[active], values[active], tolerance)
        progress(_share_done(decrements, values[active], tolerance))
        # This close, a Newton step is sure to help, and needs no pass to check it.
        weights[active[done]] += steps[done]
        values[active[done]] -= decrements[done] / 2
        converged[active[done]] = True

        pending, steps, decrements = active[~done], steps[~done], decrements[~done]
        active = pending
        for halvings in range(_MOST_HALVINGS):
            if not len(pending):
                break
            trial = weights[pending] + steps / 2**halvings
            found, slopes = objective.only(pending).evaluate(trial)
            better = found <= values[pending] * (1 + _ROUNDING) - 1e-4 * decrements / 2**halvings
            moved = pending[better]
            weights[moved], values[moved], gradient[moved] = trial[better], found[better], slopes[better]
            pending, steps, decrements = pending[~better], steps[~better], decrements[~better]
        active = np.setdiff1d(active, pending)
        if not len(active):
            break
    kept = None if factored is None else np.array(factored.hessians)
    return Solution(weights, values - objective.penalty(weights), converged, last_steps, kept)


def _is_optimal(decrements: Floats, gradient: Floats, values: Floats, tolerance: float) -> Bools:
    # The floor lets separable data stop, and the cap keeps rare levels exact among millions of rows.
    scale = np.clip(values, 1, 1e4)
    # A decrement from a stale or truncated solve can be too small; the gradient cannot.
    is_flat = np.abs(gradient).max(axis=(1, 2)) <= 100 * np.sqrt(tolerance) * np.maximum(values, 1)
    optimal: Bools = (decrements <= tolerance * scale) & is_flat
    return optimal


def _share_done(decrements: Floats, values: Floats, tolerance: float) -> float:
    """The digits won so far, out of those needed."""
    distance = np.clip(decrements.max() / max(values.max(), 1), tolerance, 1)
    return float(np.log(distance) / np.log(tolerance))
