"""The engine reaches its rows by mapping over partitions, and merging the results in partition order.

Since the partitions are fixed when a dataset is stored, no result depends on how many threads or
machines did the work.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.data import Inputs, concatenate_rows, take_rows
from oddsmith.engine.folds import Folds
from oddsmith.engine.statistics.grouping import Grouping

Part_co = TypeVar("Part_co", covariant=True)
Item = TypeVar("Item")
Result = TypeVar("Result")


class Partitions(Protocol[Part_co]):
    """Partitions has one value for each partition of a table, which is computed only when it is iterated."""

    def map(
        self, step: Callable[..., Result], *beside: "Partitions[Any] | list[Any]"
    ) -> "Partitions[Result]":
        """Apply `step(part, *others)` to each partition, where `others` has its item of each of `beside`."""

    def keep(self, *, resident: bool = False) -> "Partitions[Part_co]":
        """Return the same values, computed only once. `resident` ones are read often, so deserve memory."""

    def for_two_readings(self) -> "Partitions[Part_co]":
        """Return the same values, which may be cached from their first reading until their second."""

    def select(self, positions: Sequence[int]) -> "Partitions[Part_co]":
        """Return only the partitions at these positions."""

    def map_items(self, work: Callable[[Item], Result], items: Sequence[Item], size: int) -> Iterator[Result]:
        """Yield `work(item)` for each item in order.

        Each call reads only these partitions, and holds about `size` bytes.

        A single partition would keep only one core busy, so the items may then run side by side.
        """
        return map(work, items)

    def __iter__(self) -> Iterator[Part_co]:
        """Compute the values in parallel, and yield them in order."""


@dataclass(frozen=True)
class InMemory(Partitions[Part_co]):
    """InMemory holds the partitions of a small sample, and works on them in the calling thread."""

    parts: Sequence[Part_co]

    def map(self, step: Callable[..., Result], *beside: Partitions[Any] | list[Any]) -> Partitions[Result]:
        return InMemory(list(map(step, self.parts, *beside)))

    def keep(self, *, resident: bool = False) -> Self:
        return self

    def for_two_readings(self) -> Self:
        return self

    def select(self, positions: Sequence[int]) -> Partitions[Part_co]:
        return InMemory([self.parts[position] for position in positions])

    def __iter__(self) -> Iterator[Part_co]:
        return iter(self.parts)


def by_partition(rows: Ints, sizes: Sequence[int]) -> list[Ints]:
    """Split a table's ascending row numbers by partition, counting each partition's from its own start."""
    ends = np.cumsum(sizes)
    parts = np.split(rows, np.searchsorted(rows, ends[:-1]))
    return [part - start for part, start in zip(parts, ends - sizes, strict=True)]


def split_by_partition(per_row: Any, sizes: Sequence[int]) -> list[Any]:
    """Cut an array whose last axis is a table's rows into a slice for each partition. None stays None."""
    return [None] * len(sizes) if per_row is None else np.split(per_row, np.cumsum(sizes)[:-1], axis=-1)


def gather_rows(inputs: Partitions[Inputs], sizes: Sequence[int], rows: Ints) -> Inputs:
    """Collect these ascending rows from partitions of these sizes, in this process."""
    own_rows = by_partition(rows, sizes)
    used = [position for position, own in enumerate(own_rows) if len(own)]
    return concatenate_rows(
        list(inputs.select(used).map(take_rows, [own_rows[position] for position in used]))
    )


@dataclass(frozen=True)
class Examples:
    """Examples holds labelled rows: their inputs in partitions, and their labels, weights and groups.

    Each array has an entry for every row of every partition. Label -1 leaves a row out.
    """

    inputs: Partitions[Inputs]
    sizes: Sequence[int]
    labels: Ints
    weights: Floats | None
    class_count: int
    groups: Ints | None = None

    @property
    def in_memory(self) -> Inputs:
        """`in_memory` holds the inputs of examples that have only one partition."""
        (inputs,) = self.inputs
        return inputs

    def map(self, step: Callable[..., Result], *per_row: Any) -> Partitions[Result]:
        """Apply `step(inputs, ...)` to each partition, with its slice of each array. None stays None."""
        return self.inputs.map(step, *(split_by_partition(each, self.sizes) for each in per_row))

    def for_two_readings(self) -> Self:
        """Return the same examples, whose inputs are read only once if they fit in memory."""
        return replace(self, inputs=self.inputs.for_two_readings())

    def gather(self, rows: Ints) -> "Examples":
        """Collect these ascending rows into one partition, in this process."""
        inputs = InMemory([gather_rows(self.inputs, self.sizes, rows)])
        weights = None if self.weights is None else self.weights[rows]
        groups = None if self.groups is None else self.groups[rows]
        return Examples(inputs, [len(rows)], self.labels[rows], weights, self.class_count, groups)

    def class_counts(self, folds: Folds) -> Floats:
        """Return the weight of each class among each split's training rows, as (splits, classes)."""
        grouping = Grouping.by_fold(folds.ids, folds.count, self.labels, self.class_count, self.weights)
        by_fold = grouping.totals().reshape(folds.count, self.class_count)
        return np.array([by_fold[list(split.train)].sum(axis=0) for split in folds.splits])
