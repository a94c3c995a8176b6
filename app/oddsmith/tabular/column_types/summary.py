"""Summarise a column's chunks in bounded memory. Each column type extends the summary."""

from collections.abc import Callable
from dataclasses import replace
from hashlib import blake2b
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from oddsmith.tabular.schema import Column, Profile

# A sketch sorts its new hashes once they are this many times as many as it keeps.
_WAITING = 3


class ColumnSummary:
    """A ColumnSummary counts a column's missing and distinct cells. Each chunk gets one, and they merge.

    `keys` is the column type's method of that name, and `capacity` is the number of hashes to keep.
    """

    saved: ClassVar[tuple[str, ...]] = "count", "missing"
    """`saved` names the attributes that a dataset stores, so that an append can resume the summary."""

    def __init__(self, column: Column, keys: Callable[[Column, pa.Array], pa.Array], capacity: int) -> None:
        self.column, self._keys = column, keys
        self.count = self.missing = 0
        self.distinct = DistinctSketch(capacity)

    @property
    def values(self) -> int:
        """Count the values so far, as the limit on a table's cells counts them."""
        return (self.count + self.missing) * (self.column.dimensions or 1)

    def describe(self, cells: pa.Array) -> None:
        """Fill this new summary from one chunk's cells."""
        self.missing, self.count = cells.null_count, len(cells) - cells.null_count
        if self.count:
            self._describe_present(cells.drop_null() if cells.null_count else cells)

    def _describe_present(self, cells: pa.Array) -> None:
        self.distinct.add_strings(self._keys(self.column, cells), len(cells))

    def merge(self, later: Self) -> None:
        """Add the summary of the cells that follow these."""
        if later.count:
            self._merge_present(later)
            self.distinct.merge(later.distinct)
        self.count, self.missing = self.count + later.count, self.missing + later.missing

    def _merge_present(self, later: Self) -> None:
        """Merge what a subclass keeps. `later` has some cells, which `count` does not include yet."""

    def totals(self) -> dict[str, Any]:
        """Return the summary's state as JSON values, without the sketch's hashes."""
        return {name: getattr(self, name) for name in self.saved} | {"repeats": self.distinct.repeats}

    def restore(self, totals: dict[str, Any], hashes: NDArray[np.uint64]) -> None:
        vars(self).update({name: totals[name] for name in self.saved})
        self.distinct.smallest, self.distinct.repeats = hashes, totals["repeats"]

    def profile(self) -> Profile:
        return Profile(self.missing, self.distinct.estimate(self.count))

    def profiled_column(self) -> Column:
        """Return the column with its profile, and with the reading rules that follow from the profile."""
        # The rules for numbers are cleared, since an append may have given a column of numbers another type.
        column = replace(self.column, takes_booleans=False, proportions=False, whole=False, span=None)
        return replace(column, profile=self.profile())


class DistinctSketch:
    """A DistinctSketch counts distinct values by keeping their k smallest hashes (the KMV sketch).

    The count is exact below k. Past it, with the k-th smallest hash at the share u of the hashes' range,
    the estimate is (k - 1) / u.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self.smallest: NDArray[np.uint64] = np.empty(0, np.uint64)
        self._waiting: list[NDArray[np.uint64]] = []
        self.repeats = False

    def _add_hashes(self, hashes: NDArray[np.uint64], cells: int) -> None:
        """Add the hashes of some values. `cells` counts the values before any duplicates were dropped."""
        self.repeats |= len(hashes) < cells
        self._waiting.append(hashes)

    def merge(self, other: Self) -> None:
        self.repeats |= other.repeats
        is_full = len(self.smallest) == self._capacity
        for hashes in filter(len, (other.smallest, *other._waiting)):
            self._waiting.append(hashes.compress(hashes <= self.smallest[-1]) if is_full else hashes)
        if sum(map(len, self._waiting)) > _WAITING * self._capacity:
            self._sort()

    def hashes(self) -> NDArray[np.uint64]:
        """Return the k smallest hashes, in ascending order."""
        self._sort()
        return self.smallest

    def _sort(self) -> None:
        if not self._waiting:
            return
        merged = np.concatenate([self.smallest, *self._waiting])
        merged[len(self.smallest) :].sort()
        merged.sort(kind="stable")  # A stable sort only has to merge the two sorted runs.
        first = np.ones(len(merged), bool)
        first[1:] = merged[1:] != merged[:-1]
        self.repeats |= not first.all()
        self.smallest, self._waiting = merged.compress(first)[: self._capacity].copy(), []

    def add_bits(self, bits: NDArray[np.uint64], cells: int) -> None:
        """Add 64-bit values, which are hashed by shifts and by SplitMix64's multipliers."""
        hashes, high = bits.copy(), np.empty_like(bits)
        for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            hashes ^= np.right_shift(hashes, np.uint64(32), out=high)
            hashes *= np.uint64(factor)
        self._add_hashes(hashes, cells)

    def add_strings(self, strings: pa.Array, cells: int) -> None:
        digests = [blake2b(text, digest_size=8).digest() for text in strings.cast(pa.binary()).to_pylist()]
        self._add_hashes(np.frombuffer(b"".join(digests), np.uint64), cells)

    def estimate(self, cells: int) -> int:
        """Estimate the number of distinct values. It equals `cells`, their total, only if none repeated."""
        self._sort()
        if not self.repeats:
            return cells
        if len(self.smallest) < self._capacity:
            return len(self.smallest)
        estimate = (self._capacity - 1) * 2**64 / int(self.smallest[-1])
        return min(round(estimate), cells - 1)
