"""Labelled rows, in partitions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.data import Inputs
from oddsmith.engine.folds import Folds
from oddsmith.engine.partitions import Partitions, Result
from oddsmith.engine.statistics.grouping import Grouping


@dataclass(frozen=True)
class Examples:
    """`labels` and `weights` have an entry for every row of every partition. Label -1 leaves a row out."""

    inputs: Partitions[Inputs]
    sizes: Sequence[int]
    labels: Ints
    weights: Floats | None
    class_count: int

    def map(self, step: Callable[..., Result], *per_row: Any) -> Partitions[Result]:
        """`step(inputs, ...)` of each partition, with its slice of each array. None stays None."""
        ends = np.cumsum(self.sizes)[:-1]
        slices = ([None] * len(self.sizes) if each is None else np.split(each, ends) for each in per_row)
        return self.inputs.map(step, *slices)

    def class_counts(self, folds: Folds) -> Floats:
        """The weight of each class among each split's training rows: (splits, classes)."""
        grouping = Grouping.by_fold(folds.ids, folds.count, self.labels, self.class_count, self.weights)
        by_fold = grouping.totals().reshape(folds.count, self.class_count)
        return np.array([by_fold[list(split.train)].sum(axis=0) for split in folds.splits])
