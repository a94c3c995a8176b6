"""This module keeps fine histograms of bounded size, which give a column's quantiles and most common values.

A histogram holds each distinct value until there are too many, and from then on ignores the
fewest trailing bits that bring it back under the limit. That choice depends on the set of values
alone, so merged histograms equal the histogram of the merged rows, which sampling cannot promise.
"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.statistics.grouping import Grouping

MOST_BUCKETS = 4096


@dataclass(frozen=True)
class Histogram:
    """A Histogram holds each bucket's least value, greatest value and weight, in ascending order."""

    low: Floats
    high: Floats
    weight: Floats
    ignored_bits: int = 0

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> Self:
        present = ~np.isnan(values)
        # Adding zero turns -0.0 into 0.0, whose bits differ.
        return cls._gathered(values[present] + 0.0, values[present] + 0.0, weights[present], 0, "quicksort")

    def merge(self, other: Self) -> Self:
        return self._gathered(
            np.concatenate([self.low, other.low]),
            np.concatenate([self.high, other.high]),
            np.concatenate([self.weight, other.weight]),
            max(self.ignored_bits, other.ignored_bits),
            "stable",  # this sort merges two sorted runs in linear time
        )

    @classmethod
    def _gathered(
        cls,
        low: Floats,
        high: Floats,
        weight: Floats,
        ignored_bits: int,
        sort: Literal["quicksort", "stable"],
    ) -> Self:
        if not len(low):
            return cls(low, high, weight)
        order = np.argsort(low, kind=sort)
        bits = low[order].view(np.uint64)
        changes = bits[1:] ^ bits[:-1]
        if len(changes) >= MOST_BUCKETS:
            ignored_bits = max(
                ignored_bits, int(np.partition(changes, -MOST_BUCKETS)[-MOST_BUCKETS]).bit_length()
            )
        starts = np.flatnonzero(np.concatenate([[True], changes >> np.uint64(ignored_bits) != 0]))
        if len(starts) == len(order):
            return cls(low[order], high[order], weight[order], ignored_bits)
        highs, weights = np.maximum.reduceat(high[order], starts), np.add.reduceat(weight[order], starts)
        return cls(low[order[starts]], highs, weights, ignored_bits)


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

    def take(self, groups: Ints) -> Self:
        return type(self)(tuple(self.groups[group] for group in groups))
