"""This module keeps fine histograms of bounded size, which give a column's quantiles and its density.

A histogram holds each distinct value until there are too many, and from then on ignores the
fewest trailing bits that bring it back under the limit. That choice depends on the set of values
alone, so merged histograms equal the histogram of the merged rows, which sampling cannot promise.
"""

from dataclasses import dataclass, replace
from itertools import chain, count
from typing import Literal, Self

import numpy as np

from oddsmith.engine.arrays import Floats, Ints, divide_or_zero
from oddsmith.engine.statistics.base import (
    ArrayReader,
    Arrays,
    NeverLearnedError,
    ValueRange,
    subtract_counts,
)
from oddsmith.engine.statistics.grouping import Grouping

MOST_BUCKETS = 4096
_BY_BUCKET: dict[str, ValueRange] = {"low": "value", "high": "value", "mean": "value", "weight": "count"}


@dataclass(frozen=True)
class Histogram:
    """A Histogram holds each bucket's least, greatest and mean value and its weight, in ascending order."""

    low: Floats
    high: Floats
    mean: Floats
    weight: Floats
    missing: float = 0
    """`missing` is the weight of the rows that had no value."""
    ignored_bits: int = 0

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> Self:
        is_missing = np.isnan(values)
        # Adding zero turns -0.0 into 0.0, whose bits differ.
        own = values[~is_missing] + 0.0
        return cls(own, own, own, weights[~is_missing], float(weights[is_missing].sum()))._gathered(
            "quicksort"
        )

    def merge(self, other: Self) -> Self:
        low, high, mean, weight = (
            np.append(getattr(self, name), getattr(other, name)) for name in _BY_BUCKET
        )
        both = type(self)(
            low, high, mean, weight, self.missing + other.missing, max(self.ignored_bits, other.ignored_bits)
        )
        return both._gathered("stable")  # this sort merges two sorted runs in linear time

    def buckets_of(self, values: Floats) -> Ints:
        """Return the last bucket that starts at or below each value, or -1."""
        return self.low.searchsorted(values, "right") - 1

    def remove(self, other: Self) -> Self | None:
        """Undo `merge`, or return None if these values were never merged in. Ignored bits stay ignored."""
        buckets, size = self.buckets_of(other.low), len(self.low)
        if (buckets < 0).any() or (other.high > self.high[buckets]).any():
            return None
        weight = subtract_counts(self.weight, np.bincount(buckets, other.weight, size).astype(np.float64))
        missing = float(subtract_counts(np.array(self.missing), np.array(other.missing)))
        if min(weight.min(initial=0), missing) < 0:
            return None
        shifts = (self.mean[buckets] - other.mean) * divide_or_zero(other.weight, weight[buckets])
        mean = (self.mean + np.bincount(buckets, shifts, size)).clip(self.low, self.high)
        return replace(self, mean=mean, weight=weight, missing=missing)._take(np.flatnonzero(weight))

    def _take(self, buckets: Ints) -> Self:
        return replace(self, **{name: getattr(self, name)[buckets] for name in _BY_BUCKET})

    def _gathered(self, sort: Literal["quicksort", "stable"]) -> Self:
        """Sort the buckets, and join those that are equal in all but the ignored bits."""
        if not len(self.low):
            return replace(self, ignored_bits=0)
        ordered, ignored_bits = self._take(np.argsort(self.low, kind=sort)), self.ignored_bits
        bits = ordered.low.view(np.uint64)
        changes = bits[1:] ^ bits[:-1]
        if len(changes) >= MOST_BUCKETS:
            ignored_bits = max(
                ignored_bits, int(np.partition(changes, -MOST_BUCKETS)[-MOST_BUCKETS]).bit_length()
            )
        starts = np.flatnonzero(np.concatenate([[True], changes >> np.uint64(ignored_bits) != 0]))
        if len(starts) == len(bits):
            return replace(ordered, ignored_bits=ignored_bits)
        low, high = ordered.low[starts], np.maximum.reduceat(ordered.high, starts)
        mean, weight = low, np.add.reduceat(ordered.weight, starts)
        if ignored_bits:  # Shares of the weight times distances from `low` neither overflow nor lose digits.
            sizes = np.diff(starts, append=len(bits))
            parts = (ordered.mean - low.repeat(sizes)) * (ordered.weight / weight.repeat(sizes))
            mean = np.minimum(low + np.add.reduceat(parts, starts), high)
        return type(self)(low, high, mean, weight, self.missing, ignored_bits)


@dataclass(frozen=True)
class Histograms:
    """Histograms holds one histogram for each column within each group of rows."""

    groups: tuple[tuple[Histogram, ...], ...]

    @classmethod
    def of(cls, numbers: Floats, grouping: Grouping) -> Self:
        ends = grouping.bounds[1:-1]
        members = zip(np.split(grouping.order, ends), np.split(grouping.ordered_weights, ends), strict=True)
        return cls(
            tuple(
                tuple(Histogram.of(column[rows], weights) for column in numbers) for rows, weights in members
            )
        )

    def merge(self, other: Self) -> Self:
        pairs = zip(self.groups, other.groups, strict=True)
        return type(self)(tuple(tuple(a.merge(b) for a, b in zip(*pair, strict=True)) for pair in pairs))

    def remove(self, other: Self) -> Self:
        def rest(column: int, whole: Histogram, part: Histogram) -> Histogram:
            if (found := whole.remove(part)) is None:
                raise NeverLearnedError(column)
            return found

        return type(self)(
            tuple(tuple(map(rest, count(), *pair)) for pair in zip(self.groups, other.groups, strict=True))
        )

    def take(self, groups: Ints) -> Self:
        padded = *self.groups, (Histogram.of(np.zeros(0), np.zeros(0)),) * len(self.groups[0])
        return type(self)(tuple(padded[group] for group in groups))

    def arrays(self) -> Arrays:
        flat = list(chain.from_iterable(self.groups))
        return {name: np.concatenate([getattr(each, name) for each in flat]) for name in _BY_BUCKET} | {
            "sizes": np.array([len(each.low) for each in flat]),
            "missing": np.array([each.missing for each in flat], np.float64),
            "ignored_bits": np.array([each.ignored_bits for each in flat]),
        }

    @classmethod
    def read(cls, read: ArrayReader, columns: int, groups: int) -> Self:
        sizes, bits = (read(name, (groups * columns,), "index") for name in ("sizes", "ignored_bits"))
        low, high, mean, weight = (
            np.split(read(name, (int(sizes.sum()),), kind), np.cumsum(sizes)[:-1])
            for name, kind in _BY_BUCKET.items()
        )
        missing = read("missing", sizes.shape, "count").tolist()
        flat = list(map(Histogram, low, high, mean, weight, missing, bits.tolist()))
        for each in flat:
            is_sound = (each.low <= each.mean) & (each.mean <= each.high) & (each.weight > 0)
            is_bounded = len(each.low) <= MOST_BUCKETS and each.ignored_bits < 64
            if not (is_bounded and is_sound.all() and (each.high[:-1] < each.low[1:]).all()):
                raise ValueError("a histogram's buckets are impossible")
        return cls(tuple(tuple(flat[start : start + columns]) for start in range(0, len(flat), columns)))
