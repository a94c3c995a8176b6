"""Labelled rows, in partitions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.data import Inputs, concatenate_rows, take_rows
from oddsmith.engine.folds import Folds
from oddsmith.engine.partitions import InMemory, Partitions, Result, by_partition
from oddsmith.engine.statistics.grouping import Grouping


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
