"""How the engine reaches its rows: map over partitions, then merge in partition order.

Since the partitions are fixed when a dataset is stored, no result depends on how many threads or
machines did the work.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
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
    """One value for each partition of a table, computed only when iterated."""

    def map(
        self, step: Callable[..., Result], *beside: "Partitions[Any] | list[Any]"
    ) -> "Partitions[Result]":
        """`step(part, *others)` of each partition, with that partition's item of each of `beside`."""

    def keep(self, *, resident: bool = False) -> "Partitions[Part_co]":
        """The same values, computed once. `resident` ones are read often, and deserve memory."""

    def for_two_readings(self) -> "Partitions[Part_co]":
        """The same values, which may be held from their first reading until their second."""

    def select(self, positions: Sequence[int]) -> "Partitions[Part_co]":
        """Only these partitions."""

    def map_items(self, work: Callable[[Item], Result], items: Sequence[Item], size: int) -> Iterator[Result]:
        """`work(item)` in order, where each reads just these partitions and holds about `size` bytes.

        A single partition would keep only one core busy, so the items may then run side by side.
        """
        return map(work, items)

    def __iter__(self) -> Iterator[Part_co]:
        """Computes the values side by side, and yields them in order."""


@dataclass(frozen=True)
class InMemory(Partitions[Part_co]):
    """Partitions of a sample, which are few enough to be worked on where they are."""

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
    """Ascending rows of a table, as each partition's own, counted from its start."""
    ends = np.cumsum(sizes)
    parts = np.split(rows, np.searchsorted(rows, ends[:-1]))
    return [part - start for part, start in zip(parts, ends - sizes, strict=True)]


@dataclass(frozen=True)
class Examples:
    """Each array has an entry for every row of every partition. Label -1 leaves a row out."""

    inputs: Partitions[Inputs]
    sizes: Sequence[int]
    labels: Ints
    weights: Floats | None
    class_count: int
    groups: Ints | None = None

    def map(self, step: Callable[..., Result], *per_row: Any) -> Partitions[Result]:
        """`step(inputs, ...)` of each partition, with its slice of each array. None stays None."""
        ends = np.cumsum(self.sizes)[:-1]
        slices = ([None] * len(self.sizes) if each is None else np.split(each, ends) for each in per_row)
        return self.inputs.map(step, *slices)

    def gather(self, rows: Ints) -> "Examples":
        """These ascending rows, as one partition in this process."""
        own_rows = by_partition(rows, self.sizes)
        used = [position for position, own in enumerate(own_rows) if len(own)]
        parts = self.inputs.select(used).map(take_rows, [own_rows[position] for position in used])
        weights = None if self.weights is None else self.weights[rows]
        groups = None if self.groups is None else self.groups[rows]
        inputs = InMemory([concatenate_rows(list(parts))])
        return Examples(inputs, [len(rows)], self.labels[rows], weights, self.class_count, groups)

    def class_counts(self, folds: Folds) -> Floats:
        """The weight of each class among each split's training rows: (splits, classes)."""
        grouping = Grouping.by_fold(folds.ids, folds.count, self.labels, self.class_count, self.weights)
        by_fold = grouping.totals().reshape(folds.count, self.class_count)
        return np.array([by_fold[list(split.train)].sum(axis=0) for split in folds.splits])
