"""This module keeps the mean and spread of number columns."""

from dataclasses import dataclass, fields
from functools import reduce
from typing import Self

import numpy as np

from oddsmith.engine.arrays import CACHE_CELLS, Bools, Floats, Ints, divide_or_zero
from oddsmith.engine.statistics.base import (
    ArrayReader,
    Arrays,
    NeverLearnedError,
    PrecisionLossError,
    subtract_counts,
)
from oddsmith.engine.statistics.grouping import Grouping

_EMPTY = {"count": 0, "missing": 0, "mean": 0, "deviation": 0, "low": np.inf, "high": -np.inf}

# A difference of squares keeps half the digits: below this share of the deviation, too few are left.
_LEAST_DEVIATION_LEFT = 1e-5
# A column whose largest value is within this factor of 1 can be squared as it is.
_SAFE_SIZE = 2.0**32


@dataclass(frozen=True)
class Moments:
    """Moments holds the weights of present and missing values, and the mean, deviation (over n) and range.

    Each is (columns, groups). Deviations are kept in place of sums of squares, which cancel to
    nothing on timestamps and overflow or vanish on extreme units.
    """

    count: Floats
    missing: Floats
    mean: Floats
    deviation: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, numbers: Floats, grouping: Grouping) -> Self:
        found = [np.full((len(numbers), grouping.count), float(empty)) for empty in _EMPTY.values()]
        occupied = np.flatnonzero(grouping.sizes)
        step = max(4 * CACHE_CELLS // max(len(grouping.order), 1), 1)
        for start in range(0, len(numbers) if len(occupied) else 0, step):
            values = grouping.sorted(numbers[start : start + step])
            for whole, part in zip(found, _of_sorted(values, grouping, occupied), strict=True):
                whole[start : start + step, occupied] = part
        return cls(*found)

    @property
    def varies(self) -> Bools:
        return self.low < self.high

    @property
    def has_missing(self) -> Bools:
        """Say whether some values are missing and some are present."""
        return (self.missing > 0) & (self.count > 0)

    def merge(self, other: Self) -> Self:
        """Merge by the update of Chan, Golub and LeVeque (1979), in deviations rather than sums of squares.

        With shares a + b = 1 of the weight and δ = m₂ - m₁, m = m₁ + bδ and s² = a s₁² + b s₂² + ab δ².
        """
        count = self.count + other.count
        own, share = divide_or_zero(self.count, count), divide_or_zero(other.count, count)
        delta = other.mean - self.mean
        within = np.hypot(self.deviation * np.sqrt(own), other.deviation * np.sqrt(share))
        return type(self)(
            count,
            self.missing + other.missing,
            self.mean + delta * share,
            np.hypot(within, delta * np.sqrt(own * share)),
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
        )

    def remove(self, other: Self) -> Self:
        """Undo `merge`. The range cannot be undone, and stays as it is unless no spread is left."""
        rest, variance_share = self._subtract(other)
        # Rounding errors in the whole grow by the ratio of the weights, and within them nothing is refused.
        growth = np.maximum(divide_or_zero(self.count, rest.count), 1)
        mean_noise = growth * (1e-13 * self.deviation + 8 * np.spacing(np.abs(self.mean)))
        share_noise = growth * 4 * mean_noise / np.maximum(self.deviation, mean_noise)
        slack = 1e-6 * self.deviation + mean_noise
        mean_is_off = (rest.mean < self.low - slack) | (rest.mean > self.high + slack)
        impossible = (
            (np.minimum(rest.count, rest.missing) < 0)
            | (other.low < self.low - slack)
            | (other.high > self.high + slack)
            | (variance_share < -1e-6 - share_noise)
            | np.where(rest.count == 0, np.abs(other.mean - self.mean) > slack, mean_is_off)
        )
        if impossible.any():
            raise NeverLearnedError(int(np.argmax(impossible.any(axis=1))))
        rest = rest._snapped((variance_share <= share_noise) & (other.count > 0), mean_noise)
        self._require_precision(other, rest)
        return rest

    def _require_precision(self, removed: Self, rest: Self) -> None:
        """Raise if the remaining spread is so small beside the whole's that it may be rounding error."""
        is_changed = (removed.count > 0) & (rest.count > 0)
        noise = _LEAST_DEVIATION_LEFT * (self.deviation * is_changed).max(axis=1, keepdims=True)
        overall = rest.pooled()
        # A constant is believed if it is a value that was seen, or if it stands well clear of the noise.
        is_end = ((overall.mean == self.low) | (overall.mean == self.high)).any(axis=1, keepdims=True)
        is_constant = ~overall.varies & (is_end | (np.abs(overall.mean) > noise) | (overall.count <= 1))
        is_lost = (overall.deviation < noise) & ~is_constant
        if is_lost.any():
            raise PrecisionLossError(int(is_lost.argmax()))

    def remove_loosely(self, other: Self) -> Self:
        """Remove rows as `remove` does, but check only that there are enough, not that they were learned."""
        rest = self._subtract(other)[0]
        if (np.minimum(rest.count, rest.missing) < 0).any():
            raise NeverLearnedError(-1)
        return rest

    def without_each(self, numbers: Floats, labels: Ints, weights: Floats) -> Self:
        """Return (columns, classes, rows) moments, in which each row is taken out of its own class."""
        own = (np.arange(self.count.shape[1])[:, None] == labels) * weights
        absent = np.isnan(numbers)[:, None]
        values = np.where(absent, 0, numbers[:, None])
        row = type(self)(own * ~absent, own * absent, values, np.zeros(1), values, values)
        return self.for_rows()._subtract(row)[0]

    def for_rows(self) -> Self:
        """Add a last axis of length 1, so that the moments broadcast over rows."""
        return type(self)(*(array[:, :, None] for array in self.arrays().values()))

    def pooled(self) -> Self:
        """Merge all the groups into one."""
        parts = self.arrays().values()
        groups = (type(self)(*(array[:, [group]] for array in parts)) for group in range(self.count.shape[1]))
        return reduce(type(self).merge, groups)

    def take(self, groups: Ints) -> Self:
        return type(self)(
            *(np.where(groups < 0, _EMPTY[name], array[:, groups]) for name, array in self.arrays().items())
        )

    def arrays(self) -> Arrays:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def read(cls, read: ArrayReader, columns: int, groups: int) -> Self:
        shape = columns, groups
        return cls(
            read("count", shape, "count"),
            read("missing", shape, "count"),
            read("mean", shape, "value"),
            read("deviation", shape, "spread"),
            read("low", shape, "bound"),
            read("high", shape, "bound"),
        )

    def _subtract(self, other: Self) -> tuple[Self, Floats]:
        """Solve `merge` for its first part. Return the rest, and its variance as a share of this variance.

        With r = n₂ / n₁ and δ = m - m₂, m₁ = m + rδ and s₁² / s² = 1 + r (1 - (s₂ / s)² - (1 + r)(δ / s)²).
        """
        count, missing = (
            subtract_counts(self.count, other.count),
            subtract_counts(self.missing, other.missing),
        )
        ratio, delta = (
            divide_or_zero(other.count, count),
            np.where(other.count > 0, self.mean - other.mean, 0),
        )
        with np.errstate(over="ignore", invalid="ignore"):
            spread = divide_or_zero(other.deviation, self.deviation)
            offset = divide_or_zero(delta, self.deviation)
            share = np.where(count > 0, 1 + ratio * (1 - spread**2 - offset**2 * (1 + ratio)), 0)
        rest = type(self)(
            count,
            missing,
            np.where(count > 0, self.mean + delta * ratio, 0),
            self.deviation * np.sqrt(np.maximum(share, 0)),
            np.where(count > 0, self.low, np.inf),
            np.where(count > 0, self.high, -np.inf),
        )
        return rest, share

    def _snapped(self, constant: Bools, slack: Floats) -> Self:
        """Make the marked entries exactly constant.

        One that is within `slack` of an end of some group's range takes that value.
        """
        value = self.mean
        for group in range(self.count.shape[1]):
            for end in (self.low[:, [group]], self.high[:, [group]]):
                value = np.where(constant & (np.abs(self.mean - end) <= slack), end, value)
        constant = constant & (self.count > 0)
        low, high = np.where(constant, value, self.low), np.where(constant, value, self.high)
        return type(self)(self.count, self.missing, value, np.where(constant, 0, self.deviation), low, high)


def _of_sorted(values: Floats, grouping: Grouping, occupied: Ints) -> tuple[Floats, ...]:
    """Return the moments of a few columns whose rows are in group order."""
    starts, sizes = grouping.bounds[occupied], grouping.sizes[occupied]
    weights = grouping.weights if grouping.weights is None else grouping.ordered_weights

    # The columns are laid end to end, since `reduceat` lets other threads run only on a flat array.
    flat_starts = (values.shape[1] * np.arange(len(values))[:, None] + starts).ravel()

    def by_group(combine: np.ufunc, terms: Floats) -> Floats:
        found: Floats = combine.reduceat(terms.ravel(), flat_starts)
        return found.reshape(len(values), -1)

    low, high = by_group(np.minimum, values), by_group(np.maximum, values)
    count, missing = np.add.reduceat(grouping.ordered_weights, starts) * np.ones_like(low), np.zeros_like(low)
    if np.isnan(low).any():
        absent = np.isnan(values)
        low = by_group(np.minimum, np.where(absent, np.inf, values))
        high = by_group(np.maximum, np.where(absent, -np.inf, values))
        values = np.where(absent, 0, values)
        weights = ~absent * grouping.ordered_weights
        count = by_group(np.add, weights)
        missing = by_group(np.add, absent * grouping.ordered_weights)

    def average(terms: Floats) -> Floats:
        return divide_or_zero(by_group(np.add, terms if weights is None else terms * weights), count)

    # A power of two near the largest value scales exactly, and keeps the squares in range.
    largest = np.where(count > 0, np.maximum(-low, high), 0).max(axis=1, keepdims=True)
    unit = np.ldexp(1.0, np.clip(np.frexp(largest)[1], -1000, 1000))
    unit[(unit > 1 / _SAFE_SIZE) & (unit < _SAFE_SIZE)] = 1
    if (unit != 1).any():
        values = values * (1 / unit)
    mean = np.where(count > 0, np.clip(average(values) * unit, low, high), 0)
    squares = np.repeat(mean / unit, sizes, axis=1)
    np.square(np.subtract(values, squares, out=squares), out=squares)
    return count, missing, mean, np.sqrt(average(squares)) * unit, low, high
