"""Knots are the values of a column at which its spline may bend."""

import math
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from oddsmith.engine.arrays import Floats
from oddsmith.engine.statistics.base import ArrayReader, Arrays
from oddsmith.engine.statistics.histogram import Histogram

# A value is a spike if it has this share of the rows, and so many times the rows of any other.
_SPIKE_SHARE = 0.1
_SPIKE_RATIO = 3
_LEAST_STEP = 1e-305


@dataclass(frozen=True)
class Knots:
    """Knots holds one column's knots: ascending training values, from the least to the greatest.

    `jumps` are the stretches, by their first knot, between a spike and the values next to it. A spike, such
    as 0 for "none" or 999 for "never", may well mean something else than they do.
    """

    values: Floats
    jumps: tuple[int, ...] = ()

    @classmethod
    def of(cls, histogram: Histogram, wanted: int) -> Self:
        """Place about `wanted` knots at quantiles, or one at every value if there are fewer.

        A spike's rows do not count towards the quantiles.
        """
        low, high, weight = histogram.low, histogram.high, histogram.weight.copy()
        if not len(weight):
            return cls(np.zeros(1))
        spike, beside_spike = _spike(weight), np.zeros(0)
        if spike is not None:
            weight[spike] = 0
            beside_spike = np.r_[high[max(spike - 1, 0) : spike + 1], low[spike : spike + 2]]
        shares = np.cumsum(weight) / weight.sum()
        # Rounding must not decide which side of a quantile a bucket is on.
        quantiles = shares.searchsorted(np.linspace(0, 1, wanted)[1:-1] - 1e-9)
        values = np.unique(
            np.r_[low if len(low) <= wanted else low[quantiles], low[0], high[-1], beside_spike]
        )
        # The slope from one knot to the next must be finite.
        values = values[np.diff(values, prepend=-np.inf) >= _LEAST_STEP]
        if spike is None:
            return cls(values)
        first, last = values.searchsorted([low[spike], high[spike]]).tolist()
        return cls(values, tuple(at for at in (first - 1, last) if 0 <= at < len(values) - 1))

    @property
    def slots(self) -> int:
        """Return the number of slots: one for each knot, and a last one for a missing value."""
        return len(self.values) + 1


def _spike(weights: Floats) -> int | None:
    if len(weights) <= 3:
        return None
    second, first = np.partition(weights, -2)[-2:]
    is_spike = first >= max(_SPIKE_SHARE * weights.sum(), _SPIKE_RATIO * second)
    return int(weights.argmax()) if is_spike else None


@dataclass(frozen=True)
class KnotSet:
    """A KnotSet holds the knots of several columns."""

    columns: tuple[Knots, ...]

    def positions(self, numbers: Floats) -> Floats:
        """Return the positions of (columns, rows) numbers: 2.5 is halfway from knot 2 to knot 3."""
        positions: Floats = np.array(list(map(np.interp, numbers, *self._scales)))
        # NaN becomes the last slot.
        np.fmin(positions, self._last_slots, out=positions)
        return positions

    def positions_of_row(self, numbers: Iterable[float]) -> list[float]:
        """Do what `positions` does for one row, where numpy's calls would cost more than the arithmetic."""
        positions = []
        for number, knots in zip(numbers, self._lists, strict=False):
            after = bisect_right(knots, number)
            if math.isnan(number):
                positions.append(float(len(knots)))
            elif 0 < after < len(knots):
                low = knots[after - 1]
                positions.append(1 / (knots[after] - low) * (number - low) + (after - 1))
            else:
                positions.append(max(after - 1.0, 0.0))
        return positions

    def ranges(self) -> tuple[Floats, Floats]:
        """Return each column's least and greatest training value."""
        low, high = np.array([knots.values[[0, -1]] for knots in self.columns]).T
        return low, high

    def arrays(self) -> Arrays:
        return {
            "knot_counts": np.array([len(knots.values) for knots in self.columns], np.int32),
            "knots": np.concatenate([np.zeros(0), *(knots.values for knots in self.columns)]),
        }

    @classmethod
    def read(cls, read: ArrayReader, columns: int) -> Self:
        counts = read("knot_counts", (columns,), "index")
        by_column = np.split(read("knots", (int(counts.sum()),), "value"), np.cumsum(counts))[:-1]
        if not all(len(values) and (np.diff(values) >= _LEAST_STEP).all() for values in by_column):
            raise ValueError("a column's knots do not rise")
        return cls(tuple(map(Knots, by_column)))

    @cached_property
    def _scales(self) -> tuple[list[Floats], list[Floats]]:
        """Return each column's knots and their indices.

        A lone knot is given twice, or `interp` would hide a NaN.
        """
        indices = [
            np.arange(count) if (count := len(knots.values)) > 1 else np.zeros(2, int)
            for knots in self.columns
        ]
        values = [knots.values[own] for knots, own in zip(self.columns, indices, strict=True)]
        return values, [own.astype(np.float64) for own in indices]

    @cached_property
    def _lists(self) -> list[list[float]]:
        return [knots.values.tolist() for knots in self.columns]

    @cached_property
    def _last_slots(self) -> Floats:
        return np.array([knots.slots - 1 for knots in self.columns], np.float64)[:, None]
