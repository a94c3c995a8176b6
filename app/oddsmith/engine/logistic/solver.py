"""The solver is Newton's method with a line search. Several fits advance together, so one pass serves all."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from oddsmith.engine.arrays import Bools, Floats, Ints, add_multiple
from oddsmith.engine.logistic.conjugate_gradients import ConjugateGradients, enough_decrease
from oddsmith.engine.logistic.directions import FactoredSteps, Hessians, can_factor, inner
from oddsmith.engine.logistic.objective import Objective
from oddsmith.engine.progress import Progress, no_progress

# A fit ends when its Newton decrement, about twice the decrease still to come, is this share of its value.
TOLERANCE = 1e-12
_MOST_STEPS = 200

_MOST_HALVINGS = 60
_ROUNDING = 1e-13
_SAMPLE_ROWS = 100_000
_ROWS_A_WEIGHT = 200
# A thinner sample misjudges rare levels, and each step that they then need costs a Hessian of all the rows.
_MOST_STRIDE = 10
_ROUGH_STRIDE = 3
_ROUGH_TOLERANCE = 0.01
_CONTINUATION_TOLERANCE = 0.03
START_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Solution:
    """A Solution holds each fit's weights, loss and last step, and any last Hessian of its loss."""

    weights: Floats
    losses: Floats
    converged: Bools
    last_steps: Floats
    hessians: Hessians | None


class _Iterate(NamedTuple):
    """An _Iterate holds the current weights, values and gradient of the fits that have not finished."""

    fits: Ints
    weights: Floats
    values: Floats
    gradient: Floats

    def only(self, which: Bools) -> "_Iterate":
        """Return a copy that has only these fits."""
        return _Iterate(self.fits[which], self.weights[which], self.values[which], self.gradient[which])


def minimise(
    objective: Objective,
    start: Floats,
    hessians: Hessians | None = None,
    tolerance: float = TOLERANCE,
    progress: Progress = no_progress,
    *,
    gram: Floats | None = None,
    most_steps: int = _MOST_STEPS,
) -> Solution:
    """Take damped Newton steps d = -H⁻¹g, until the decrement gᵀH⁻¹g is a `tolerance` share of the objective.

    See Boyd and Vandenberghe, Convex Optimization, section 9.5. `start` is (fits, regressors, outputs). It
    and `hessians`, from a nearby problem, save passes and do not move the optimum. With `gram`, the steps
    come from conjugate gradients that it preconditions, as they must if the penalty is not smooth.
    """
    is_small = gram is None and can_factor(start[0].size, objective.penalty)
    factored = FactoredSteps(objective, hessians, start.shape[2]) if is_small else None
    directions = factored or ConjugateGradients(objective, tolerance, gram)
    found, last_steps = np.empty_like(start), np.zeros_like(start)
    losses, converged = np.empty(len(start)), np.zeros(len(start), bool)
    point = _Iterate(np.arange(len(start)), start, *objective.evaluate(start))
    for steps_left in reversed(range(most_steps)):
        steps = directions(point.fits, point.weights, point.gradient, point.values)
        decrements = -inner(steps, point.gradient)
        progress(_share_done(decrements, point.values, tolerance))
        done = _is_optimal(decrements, point.gradient, point.values, tolerance)
        point, stuck = _line_search(objective, point, steps, decrements, ~done)
        if (leaving := done | stuck | (steps_left == 0)).any():
            fits = point.fits[leaving]
            # This close, a Newton step is sure to help, and needs no pass to check it.
            last = point if leaving.all() else point.only(leaving)
            moved = last.weights + steps[leaving] * done[leaving, None, None]
            found[fits] = objective.penalty.project(moved, last.weights, last.gradient)
            losses[fits] = (point.values - done * decrements / 2)[leaving]
            converged[fits], last_steps[fits] = done[leaving], steps[leaving]
            if leaving.all():
                break
            point = point.only(~leaving)
    kept = None if factored is None else factored.hessians
    return Solution(found, losses - objective.penalty.value(found), converged, last_steps, kept)


def _line_search(
    objective: Objective, point: _Iterate, steps: Floats, decrements: Floats, moving: Bools
) -> tuple[_Iterate, Bools]:
    """Halve each moving fit's step t until f(w + t·d) ≤ f(w) - 10⁻⁴ · t · decrement (Armijo, 1966).

    Return the new iterate, and a mask of the fits for which no step was short enough.
    """
    for halvings in range(_MOST_HALVINGS):
        if not moving.any():
            break
        which = slice(None) if moving.all() else moving
        length, fits = 0.5**halvings, point.fits[which]
        weights = add_multiple(point.weights[which].copy(), length, steps[which])
        weights = objective.penalty.project(weights, point.weights[which], point.gradient[which])
        trial = _Iterate(fits, weights, *objective.only(fits).evaluate(weights))
        sufficient = point.values * (1 + _ROUNDING) - 1e-4 * length * decrements
        better = trial.values <= sufficient[which]
        if len(fits) == len(moving) and better.all():
            return trial, ~better
        accepted = np.flatnonzero(moving)[better]
        point, moving = point.only(np.ones_like(moving)), moving.copy()
        for own, new in zip(point, trial, strict=True):
            own[accepted] = new[better]
        moving[accepted] = False
    return point, moving


def _is_optimal(decrements: Floats, gradient: Floats, values: Floats, tolerance: float) -> Bools:
    """Say whether gᵀH⁻¹g ≤ tolerance · f and max |g| ≤ 100 √tolerance · f, for each fit's value f."""
    # A decrement from a stale or truncated solve can be too small; the gradient cannot.
    steepest = np.maximum(gradient.max(axis=(1, 2)), -gradient.min(axis=(1, 2)))
    is_flat = steepest <= 100 * np.sqrt(tolerance) * np.maximum(values, 1)
    optimal: Bools = (decrements <= enough_decrease(values, tolerance)) & is_flat
    return optimal


def _share_done(decrements: Floats, values: Floats, tolerance: float) -> float:
    """Estimate the progress, as the share of the needed digits that the fits have reached."""
    distance = np.clip(decrements.max() / max(values.max(), 1), tolerance, 1)
    return float(np.log(distance) / np.log(tolerance))


def starting_point(
    objective: Objective, weights: Floats, earlier: Floats | None = None
) -> tuple[Floats, Hessians | None]:
    """Return cheap starting weights near one fit's optimum, and perhaps a Hessian of the loss to reuse.

    A tall problem starts from the optimum of a sample of its rows. A wide one follows a path of stronger
    penalties, since under a faint one Newton's first steps on many words overshoot. The optimum of an
    `earlier` fit serves in place of either, unless the rows have changed so much that it is the worse start.
    """
    is_wide = not can_factor(weights.size, objective.penalty)
    stride = min(objective.rows // max(_SAMPLE_ROWS, _ROWS_A_WEIGHT * weights.size), _MOST_STRIDE)
    is_tall = not is_wide and stride >= 3
    sample = objective.sampled(stride) if is_tall else objective

    def is_better(other: Floats) -> bool:
        return bool(sample.evaluate(other)[0] < sample.evaluate(weights)[0])

    if earlier is not None and is_better(earlier):
        weights = earlier
    elif is_wide:
        for penalty in objective.penalty.continuation():
            weights = minimise(
                replace(objective, penalty=penalty), weights, None, _CONTINUATION_TOLERANCE
            ).weights
    elif is_tall:
        # The first steps need even fewer rows, unless those are unlike the rest, as in a sorted table.
        rough = minimise(sample.sampled(_ROUGH_STRIDE), weights, None, _ROUGH_TOLERANCE).weights
        weights = minimise(sample, rough if is_better(rough) else weights, None, START_TOLERANCE).weights
    return weights, list(sample.loss_hessian(weights)) if is_tall else None
