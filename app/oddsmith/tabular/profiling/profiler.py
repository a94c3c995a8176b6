"""Summarises typed chunks in bounded memory."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from hashlib import blake2b
from itertools import islice
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from oddsmith.tabular.schema import Column, Profile, TopLevel
from oddsmith.tabular.type_inference.name_hints import is_id_name, is_measurement, may_be_id_name
from oddsmith.tabular.values.arrays import TIMESTAMPS, level_counts
from oddsmith.tabular.values.dates import date_label
from oddsmith.tabular.values.vectors import vector_bytes

_TOP_LEVELS = 10
_COUNTED_LEVELS = 1000
_EPOCH_SECONDS = (1e9, 2.2e9)


class Profiler:
    """Takes a table's chunks, and then gives its columns with their profiles."""

    def __init__(self, columns: Sequence[Column]) -> None:
        capacity = min(max(2**19 // max(len(columns), 1), 2**10), 2**16)
        self._summaries = [_SUMMARIES[column.type](column, capacity) for column in columns]
        self.bytes_taken = 0
        """Since it was made or restored."""

    @classmethod
    def restored(cls, columns: Sequence[Column], state: pa.RecordBatch) -> Self:
        profiler = cls(columns)
        for summary, totals, hashes in zip(
            profiler._summaries, state["totals"], state["hashes"], strict=True
        ):
            summary.restore(json.loads(totals.as_py()), hashes.values.to_numpy())
        return profiler

    def state(self) -> pa.RecordBatch:
        """A row for each column. Datasets store it, so its fields may be added to but not changed."""
        hashes = [summary.distinct.hashes() for summary in self._summaries]
        totals = [json.dumps(summary.totals()) for summary in self._summaries]
        lists = pa.ListArray.from_arrays(np.cumsum([0, *map(len, hashes)]), np.concatenate(hashes))
        return pa.record_batch({"totals": totals, "hashes": lists})

    def add(self, batch: pa.RecordBatch) -> None:
        self.bytes_taken += batch.get_total_buffer_size()
        for summary, array in zip(self._summaries, batch.columns, strict=True):
            summary.missing += array.null_count
            if array.null_count < len(array):
                summary.add(array.drop_null() if array.null_count else array)
                summary.count += len(array) - array.null_count

    def columns(self) -> list[Column]:
        columns = []
        for summary in self._summaries:
            profile = summary.profile()
            low, high = profile.minimum, profile.maximum
            column = replace(
                summary.column,
                profile=profile,
                takes_booleans=bool(profile.binary),
                proportions=_holds_proportions(summary.column, profile),
                whole=summary.holds_whole_numbers,
                span=None if low is None or high is None else (low, high),
            )
            columns.append(column)
        return columns


class _DistinctSketch:
    """Counts distinct values by keeping their k smallest hashes (the KMV sketch).

    The count is exact below k. Past it, with the k-th smallest hash at the share u of the hashes' range,
    the estimate is (k - 1) / u.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._smallest: NDArray[np.uint64] = np.empty(0, np.uint64)
        self._waiting: list[NDArray[np.uint64]] = []
        self.repeats = False

    def add_hashes(self, hashes: NDArray[np.uint64], cells: int) -> None:
        self.repeats |= len(hashes) < cells
        if len(self._smallest) == self._capacity:
            hashes = hashes.compress(hashes <= self._smallest[-1])
        self._waiting.append(hashes)
        if sum(map(len, self._waiting)) > self._capacity:
            self._merge()

    def hashes(self) -> NDArray[np.uint64]:
        """The k smallest."""
        self._merge()
        return self._smallest

    def restore(self, hashes: NDArray[np.uint64], *, repeats: bool) -> None:
        self._smallest, self.repeats = hashes, repeats

    def _merge(self) -> None:
        if not self._waiting:
            return
        merged = np.concatenate([self._smallest, *self._waiting])
        merged[len(self._smallest) :].sort()
        merged.sort(kind="stable")  # which only has to merge the two sorted runs
        first = np.ones(len(merged), bool)
        first[1:] = merged[1:] != merged[:-1]
        self.repeats |= not first.all()
        self._smallest, self._waiting = merged.compress(first)[: self._capacity].copy(), []

    def add_bits(self, bits: NDArray[np.uint64], cells: int) -> None:
        hashes, high = bits.copy(), np.empty_like(bits)
        for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            hashes ^= np.right_shift(hashes, np.uint64(32), out=high)
            hashes *= np.uint64(factor)
        self.add_hashes(hashes, cells)

    def add_strings(self, strings: pa.Array, cells: int) -> None:
        digests = [blake2b(text, digest_size=8).digest() for text in strings.cast(pa.binary()).to_pylist()]
        self.add_hashes(np.frombuffer(b"".join(digests), np.uint64), cells)

    def estimate(self, cells: int) -> int:
        """Equal to `cells` only if no two were seen to be the same."""
        self._merge()
        if not self.repeats:
            return cells
        if len(self._smallest) < self._capacity:
            return len(self._smallest)
        estimate = (self._capacity - 1) * 2**64 / int(self._smallest[-1])
        return min(round(estimate), cells - 1)


class _ColumnSummary:
    """What every type has, which is all that text has."""

    kept: ClassVar[tuple[str, ...]] = "count", "missing"

    def __init__(self, column: Column, capacity: int) -> None:
        self.column = column
        self.count = self.missing = 0
        self.distinct = _DistinctSketch(capacity)

    def add(self, array: pa.Array) -> None:
        """Takes cells of which none is missing, before `count` includes them."""
        self.distinct.add_strings(array, len(array))

    def totals(self) -> dict[str, Any]:
        """All of its state but the sketch's hashes, for JSON."""
        return {name: getattr(self, name) for name in self.kept} | {"repeats": self.distinct.repeats}

    def restore(self, totals: dict[str, Any], hashes: NDArray[np.uint64]) -> None:
        vars(self).update({name: totals[name] for name in self.kept})
        self.distinct.restore(hashes, repeats=totals["repeats"])

    def profile(self) -> Profile:
        return Profile(self.missing, self.distinct.estimate(self.count))

    @property
    def holds_whole_numbers(self) -> bool:
        return False


class _NumberSummary(_ColumnSummary):
    kept = *_ColumnSummary.kept, "minimum", "maximum", "mean", "squares", "whole", "rises"
    minimum, maximum = math.inf, -math.inf
    mean = squares = 0.0
    whole = rises = True
    _has_zero = False

    def add(self, array: pa.Array) -> None:
        values = array.to_numpy() + 0.0  # Makes -0.0 into 0.0.
        if self._has_zero and not np.count_nonzero(values):  # as in most chunks of a sparse table
            self.rises, self.distinct.repeats = False, True
            return self._merge_moments(len(values), 0.0, 0.0)
        low, high = float(values.min()), float(values.max())
        self._has_zero = self._has_zero or 0 in (low, high)
        self.rises = bool(self.rises and values[0] > self.maximum and (values[1:] > values[:-1]).all())
        self.minimum, self.maximum = min(self.minimum, low), max(self.maximum, high)
        self.whole = self.whole and np.array_equal(values, np.trunc(values))
        seen = values
        if self.whole and high - low < 8 * len(values):  # counting is then quicker than sorting
            seen = np.flatnonzero(np.bincount((values - low).astype(np.intp))) + low
        self.distinct.add_bits(seen.view(np.uint64), len(values))
        with np.errstate(over="ignore", invalid="ignore"):
            mean = float(values.mean())
            values -= mean
            return self._merge_moments(len(values), mean, float(np.square(values, out=values).sum()))

    def _merge_moments(self, count: int, mean: float, squares: float) -> None:
        """With another group's mean and sum of squared deviations."""
        share, gap = count / (self.count + count), mean - self.mean
        self.squares += squares + gap * self.count * share * gap
        self.mean += gap * share

    def profile(self) -> Profile:
        base = super().profile()
        if not self.count:
            return replace(base, binary=False)
        constant = self.minimum == self.maximum
        return replace(
            base,
            minimum=self.minimum,
            maximum=self.maximum,
            mean=self.minimum if constant else _finite(self.mean),
            std=0.0 if constant else _finite(math.sqrt(self.squares / (self.count - 1))),
            binary=self.whole and self.minimum >= 0 and self.maximum <= 1,
            identifier=self.whole and base.distinct == self.count > 1 and self._is_row_id(),
        )

    @property
    def holds_whole_numbers(self) -> bool:
        return self.count > 0 and self.whole

    def _is_row_id(self) -> bool:
        if is_id_name(self.column.name):
            return True
        if (
            may_be_id_name(self.column.name)
            and not is_measurement(self.column)
            and self._looks_like_serials()
        ):
            return True
        timestamps = _EPOCH_SECONDS[0] < self.minimum < _EPOCH_SECONDS[1]
        measured = timestamps or is_measurement(self.column)
        return not measured and self.minimum >= 0 and self.maximum - self.minimum < 1.5 * self.count

    def _looks_like_serials(self) -> bool:
        """Ids come in order or with a fixed number of digits, and are spread evenly. Measurements bunch."""
        # A uniform distribution has the standard deviation range / sqrt(12), which makes this 1.
        evenness = math.sqrt(12 * self.squares / self.count) / (self.maximum - self.minimum)
        is_fixed_width = len(f"{self.minimum:.0f}") == len(f"{self.maximum:.0f}")
        return (self.rises or is_fixed_width) and 0.85 < evenness < 1.15


class _CategorySummary(_ColumnSummary):
    kept = *_ColumnSummary.kept, "common"

    def __init__(self, column: Column, capacity: int) -> None:
        super().__init__(column, capacity)
        self.common: dict[str, int] = {}
        """The commonest levels' counts, the largest first."""

    def add(self, array: pa.Array) -> None:
        counts = level_counts(array)
        used = np.flatnonzero(counts)
        self.distinct.add_strings(array.dictionary.take(used), len(array))
        top = used[np.argsort(-counts[used], kind="stable")[:_COUNTED_LEVELS]]
        levels = array.dictionary.take(top).to_pylist()
        together = Counter(self.common)
        together.update(dict(zip(levels, counts[top].tolist(), strict=True)))
        self.common = dict(together.most_common(_COUNTED_LEVELS))

    def profile(self) -> Profile:
        base = super().profile()
        top = [TopLevel(level[:200], count) for level, count in islice(self.common.items(), _TOP_LEVELS)]
        all_distinct = self.count > 1 and base.distinct >= 0.98 * self.count
        return replace(base, top_levels=tuple(top), identifier=all_distinct)


class _DateSummary(_ColumnSummary):
    kept = *_ColumnSummary.kept, "earliest", "latest"
    earliest, latest = 2**63, -(2**63)  # microseconds since 1970

    def add(self, array: pa.Array) -> None:
        self.distinct.add_bits(array.to_numpy().view(np.uint64), len(array))
        self.earliest = min(self.earliest, pc.min(array).value)
        self.latest = max(self.latest, pc.max(array).value)

    def profile(self) -> Profile:
        if not self.count:
            return super().profile()
        earliest, latest = map(date_label, pa.array([self.earliest, self.latest], TIMESTAMPS).to_pylist())
        return replace(super().profile(), earliest=earliest, latest=latest)


class _VectorSummary(_ColumnSummary):
    def add(self, array: pa.Array) -> None:
        super().add(vector_bytes(array))


_SUMMARIES: dict[str, type[_ColumnSummary]] = {
    "number": _NumberSummary,
    "category": _CategorySummary,
    "text": _ColumnSummary,
    "date": _DateSummary,
    "vector": _VectorSummary,
}


def _holds_proportions(column: Column, profile: Profile) -> bool:
    if profile.minimum is None or profile.maximum is None or column.unit or column.fractions:
        return False
    return profile.minimum >= -1 and profile.maximum <= 1


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
