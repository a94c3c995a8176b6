"""This module measures how much a cycle, such as the hour of the day, adds to a model on later rows.

The rows are cut into blocks of whole turns of the cycle, and each block is scored with effects that were
learned from the blocks before it. So a month is judged only on later years. Within each year a steady trend
also makes December differ from January, so the effects must gain three times: as things are, with the trend
taken out of the later rows, and with it taken out of all the rows. Where the cycle does nothing, effects that
were fixed beforehand gain g nats with a chance of at most exp(-g).
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.interpolate import make_interp_spline

from oddsmith.engine.arrays import Floats, Ints, divide_or_zero, log_normalise
from oddsmith.engine.cycles import Cycle
from oddsmith.engine.statistics.grouping import Grouping

_MOST_BLOCKS = 16
# An effect is shrunk by so many rows of each class, and counts each neighbour's rows by this share. These
# suit a sharp effect, a smooth one and a faint one.
_SHRINKAGES = (5, 0), (5, 1), (50, 0.5)
_TREND_STEPS = 6


@dataclass(frozen=True)
class ScoredTimes:
    """ScoredTimes holds some rows' ascending times, labels, weights and (classes, rows) log-posteriors."""

    times: Floats
    labels: Ints
    weights: Floats
    log_posteriors: Floats

    def gain(self, cycle: Cycle) -> float:
        """Return the log-likelihood that the cycle's effects add on later rows, over its `_dispersion`."""
        turns = (self.times - self.times[0]) // cycle.seconds
        _, blocks = np.unique(turns.searchsorted(turns) * _MOST_BLOCKS // len(turns), return_inverse=True)
        if not blocks[-1]:
            return 0
        codes, steady = cycle.codes(self.times), self._with_trend(blocks, cycle.seconds)
        counts, steady_counts = self._counts(blocks, cycle), steady._counts(blocks, cycle)

        def on_later_rows(learned: Floats, tested: Self, added: float, shared: float) -> float:
            effects = _effects(learned.cumsum(axis=1) - learned, added, shared)[blocks, codes].T
            return tested._plus(effects)._fit - tested._fit

        trials = (counts, self), (counts, steady), (steady_counts, steady)
        best = max(min(on_later_rows(*trial, *shrinkage) for trial in trials) for shrinkage in _SHRINKAGES)
        return best / _dispersion(steady_counts)

    def effects(self, cycle: Cycle) -> Floats:
        """Return the (classes, rows) effects of the cycle, as all the rows show them."""
        counts = self._counts(np.zeros(len(self.times), np.intp), cycle)
        effects: Floats = _effects(counts, *_SHRINKAGES[0])[0, cycle.codes(self.times)]
        return effects.T

    @property
    def _fit(self) -> float:
        return float(self.log_posteriors[self.labels, np.arange(len(self.labels))] @ self.weights)

    def _plus(self, effects: Floats) -> Self:
        return replace(self, log_posteriors=log_normalise(self.log_posteriors + effects))

    def _outcomes(self) -> Floats:
        """Return each row's observed and expected share of each class, as (2, classes, rows)."""
        is_label = np.arange(len(self.log_posteriors))[:, None] == self.labels
        return np.array([is_label, np.exp(self.log_posteriors)])

    def _counts(self, blocks: Ints, cycle: Cycle) -> Floats:
        """Return the observed and expected weights, as (2, blocks, levels, classes)."""
        shape = int(blocks[-1]) + 1, len(cycle.labels)
        summing = Grouping.of(
            blocks * shape[1] + cycle.codes(self.times), shape[0] * shape[1], self.weights
        ).summing()
        return np.array([summing @ each.T for each in self._outcomes()]).reshape(2, *shape, -1)

    def _with_trend(self, blocks: Ints, turn: float) -> Self:
        """Add a broken line through the blocks' levels, which whole turns keep free of the cycle.

        The last block may end in mid-turn, so its level is measured on whole turns back from the last row.
        """
        starts = np.flatnonzero(np.diff(blocks, prepend=-1))
        stops, last = np.append(starts[1:], len(blocks)), self.times[-1]
        since = last - ((last - self.times[starts[-1]]) // turn + 1) * turn
        starts[-1] = max(self.times.searchsorted(since, "right"), starts[-2])
        steady = self
        for _ in range(_TREND_STEPS):
            outcomes = steady._outcomes()
            sums = np.array([outcomes[..., own] @ self.weights[own] for own in map(slice, starts, stops)])
            line = make_interp_spline((starts + stops) / 2, np.log((sums[:, 0] + 1) / (sums[:, 1] + 1)), k=1)
            steady = steady._plus(line(np.arange(len(blocks))).T)
        return steady


def _rescaled(observed: Floats, expected: Floats, axis: int) -> Floats:
    """Scale the expected counts so that they add up to the observed ones along an axis."""
    return expected * divide_or_zero(*(each.sum(axis, keepdims=True) for each in (observed, expected)))


def _effects(counts: Floats, added: float, shared: float) -> Floats:
    """Return log((observed + added) / (expected + added)), from (2, blocks, levels, classes) counts."""
    counts = np.array([counts[0], _rescaled(counts[0], counts[1], axis=1)])
    observed, expected = counts + shared * (np.roll(counts, 1, axis=2) + np.roll(counts, -1, axis=2)) + added
    effects: Floats = np.log(observed / expected)
    return effects


def _dispersion(counts: Floats) -> float:
    """Return how many times more the levels' effects vary from block to block than chance explains.

    That is Pearson's χ² over its degrees of freedom, but at least 1. It is large where the rows of one day or
    one month share some accident, and so are worth fewer independent rows.
    """
    observed, expected = counts
    expected = _rescaled(observed, _rescaled(observed, expected, axis=0), axis=1)
    is_filled = observed.any(axis=2)
    freedom = is_filled.sum() - is_filled.any(axis=0).sum() - is_filled.any(axis=1).sum() + 1
    squares = divide_or_zero((observed - expected) ** 2, expected).sum()
    return max(float(squares / (max(freedom, 1) * (observed.shape[2] - 1))), 1)
