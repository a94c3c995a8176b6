"""Labelled rows in partitions, and the statistics of each split's share of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Generic

import numpy as np

from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.engine.data import Inputs
from oddsmith.engine.families.base import Family
from oddsmith.engine.partitions import Partitions, Result
from oddsmith.engine.resampling import Round, Split
from oddsmith.engine.statistics.base import Mergeable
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
        """`step(inputs, ...)` of each partition, with its stretch of each array. None stays None."""
        ends = np.cumsum(self.sizes)[:-1]
        stretches = ([None] * len(self.sizes) if each is None else np.split(each, ends) for each in per_row)
        return self.inputs.map(step, *stretches)

    def class_weights(self, plan: Round) -> Floats:
        """The weight of each class among each split's training rows: (splits, classes)."""
        grouping = group_rows(plan.cells, self.labels, self.weights, plan.cell_count, self.class_count)
        by_cell = grouping.totals().reshape(plan.cell_count, self.class_count)
        return np.array([by_cell[list(split.train)].sum(axis=0) for split in plan.splits])


@dataclass(frozen=True)
class Summary:
    """The families as one split's training rows settled them, and those rows' statistics."""

    families: tuple[Family[Any, Any], ...]
    statistics: tuple[Any, ...]


def whole(labels: Ints) -> Round:
    """The round that trains on every labelled row and tests on none."""
    return Round(np.minimum(labels, 0).astype(np.int8), 1, (Split((0,), None),))


def membership(plan: Round) -> Bools:
    """Whether each split trains on each cell: (splits, cells + 1), so that cell -1 reads False."""
    trains = np.zeros((len(plan.splits), plan.cell_count + 1), bool)
    for row, split in zip(trains, plan.splits, strict=True):
        row[list(split.train)] = True
    return trains


def tested_cells(plan: Round) -> list[int]:
    return [split.test for split in plan.splits if split.test is not None]


def narrowed(plan: Round, splits: Sequence[Split]) -> Round:
    """Some of a round's splits, with the cells that they cannot tell apart made one."""
    if len(splits) == len(plan.splits):
        return plan
    roles = membership(Round(plan.cells, plan.cell_count, tuple(splits))).astype(np.int8)
    for row, split in zip(roles, splits, strict=True):
        if split.test is not None:
            row[split.test] = 2
    # Cell -1 has no role in any split, so it sorts first, and takes every other idle cell with it.
    kinds, merged = np.unique(roles, axis=1, return_inverse=True)
    return Round(
        (merged - 1).astype(np.int16)[plan.cells],
        kinds.shape[1] - 1,
        tuple(
            Split(tuple(np.flatnonzero(row == 1).tolist()), int(np.argmax(row)) if 2 in row else None)
            for row in kinds[:, 1:]
        ),
        plan.ordered,
    )


def group_rows(cells: Ints, labels: Ints, weights: Floats | None, cell_count: int, classes: int) -> Grouping:
    """A group for each class in each cell. With one class, a group for each cell."""
    index = cells.astype(np.int32) * classes + (labels if classes > 1 else 0)
    return Grouping.of(np.where(cells < 0, -1, index), cell_count * classes, weights)


def summarise(
    examples: Examples, families: Sequence[Family[Any, Any]], plan: Round, *, by_class: bool
) -> list[Summary]:
    """Each split's statistics, from one pass that summarises every cell, and not a pass for each split."""
    classes = examples.class_count if by_class else 1
    settled = _settle(examples, families, plan)
    step = partial(_summarise_partition, settled, membership(plan), classes)
    totals = _merged(examples.map(step, plan.cells, examples.labels, examples.weights))
    by_family = [
        found if family.adapts else _unions(found[0], plan, classes)
        for family, found in zip(families, totals, strict=True)
    ]
    return [Summary(own, tuple(each[split] for each in by_family)) for split, own in enumerate(settled)]


def _settle(
    examples: Examples, families: Sequence[Family[Any, Any]], plan: Round
) -> list[tuple[Family[Any, Any], ...]]:
    if not any(family.adapts for family in families):
        return [tuple(families)] * len(plan.splits)
    step = partial(_survey_partition, families, plan.cell_count)
    surveys = _merged(examples.map(step, plan.cells, examples.weights))
    by_family = [
        [family.settled(survey) for survey in _unions(found[0], plan, 1)]
        if family.adapts
        else [family] * len(plan.splits)
        for family, found in zip(families, surveys, strict=True)
    ]
    return list(zip(*by_family, strict=True))


def _survey_partition(
    families: Sequence[Family[Any, Any]], cell_count: int, inputs: Inputs, cells: Ints, weights: Floats | None
) -> list[list[Any]]:
    grouping = Grouping.of(cells, cell_count, weights)
    return [
        [family.survey(data, grouping)] if family.adapts else []
        for family, data in zip(families, inputs, strict=True)
    ]


def _summarise_partition(
    settled: Sequence[tuple[Family[Any, Any], ...]],
    trains: Bools,
    classes: int,
    inputs: Inputs,
    cells: Ints,
    labels: Ints,
    weights: Floats | None,
) -> list[list[Any]]:
    """For each family, its statistics by cell; or by split, if each split encodes the rows its own way."""
    by_cell = group_rows(cells, labels, weights, trains.shape[1] - 1, classes)
    found: list[list[Any]] = [[] for _ in inputs]
    for split, families in enumerate(settled):
        if any(family.adapts for family in families):
            training = group_rows(np.where(trains[split][cells], 0, -1), labels, weights, 1, classes)
        for family, data, own in zip(families, inputs, found, strict=True):
            if family.adapts or split == 0:
                own.append(family.summarise(family.encode(data), training if family.adapts else by_cell))
    return found


def _merged(partitions: Partitions[list[list[Any]]]) -> list[list[Any]]:
    def merge(totals: list[list[Any]], more: list[list[Any]]) -> list[list[Any]]:
        return [[a.merge(b) for a, b in zip(*pair, strict=True)] for pair in zip(totals, more, strict=True)]

    return reduce(merge, partitions)


def _unions(by_cell: Mergeable, plan: Round, classes: int) -> list[Mergeable]:
    """Each split's training cells, merged. Taking a cell out of the total would be quicker, but inexact."""
    runs = _Runs(by_cell, classes, plan.cell_count)
    return [runs.union(split.train) for split in plan.splits]


class _Runs(Generic[Mergeable]):
    """Merges of cells, which reuse the runs from either end: k folds take 3k merges, not k²."""

    def __init__(self, by_cell: Mergeable, classes: int, cell_count: int) -> None:
        self.cells = [by_cell.take(np.arange(classes) + cell * classes) for cell in range(cell_count)]
        self.from_first = self.cells[:1]
        self.from_last = self.cells[-1:]

    def union(self, cells: Sequence[int]) -> Mergeable:
        rest, last = sorted(cells), len(self.cells) - 1
        head = sum(cell == position for position, cell in enumerate(rest))
        tail = sum(cell == last - position for position, cell in enumerate(reversed(rest[head:])))
        while len(self.from_first) < head:
            self.from_first.append(self.from_first[-1].merge(self.cells[len(self.from_first)]))
        while len(self.from_last) < tail:
            self.from_last.append(self.from_last[-1].merge(self.cells[last - len(self.from_last)]))
        parts = [
            *self.from_first[:head][-1:],
            *(self.cells[cell] for cell in rest[head : len(rest) - tail]),
            *self.from_last[:tail][-1:],
        ]
        return reduce(lambda total, part: total.merge(part), parts)
