"""This module detects a table of counts, where a row's weight is its number of observations.

The folds share such a row's weight, as they would its observations. Holding the row out whole would remove
all of one class's cases with those features, and leave the other classes' behind. A sampling weight is one
observation however large it is, so sharing it out would reward overfitting.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from oddsmith.classifier.table import Table
from oddsmith.classifier.task.hashing import hash_table
from oddsmith.classifier.task.task import DividedCounts, Task
from oddsmith.engine import resampling
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.tabular.schema import Column

# Counts are not broken down by a number or a text that has more distinct values than this.
_MOST_VALUES = 50
_LEAST_OBSERVATION = 1e-3


def observation_weight(
    table: Table,
    labels: Ints,
    weights: Floats,
    features: Sequence[Column],
    ignored: Collection[str],
    table_rows: Ints | None = None,
) -> float | None:
    """Return the weight of one observation if the rows are the cells of a table of counts, and else None.

    In such a table no combination of values and class occurs twice. Also, either most of the weight is in
    combinations that occur under several classes, or the weights are whole and most combinations occur.
    `ignored` names the target and the column of weights. If the labels and weights are those of a sample,
    `table_rows` has its rows' numbers in the table.
    """
    rows, unit = np.flatnonzero(labels >= 0), _one_observation(weights)
    if weights[rows].max(initial=0) < 2 * unit:
        return None
    weights, classes, margins = weights[rows], int(labels.max()) + 1, _margins(table, features, ignored)
    hashes = hash_table(table, margins, {column.name: column for column in margins})
    distinct, patterns = np.unique(
        hashes[rows if table_rows is None else table_rows[rows]], return_inverse=True
    )
    cells = np.unique(patterns * classes + labels[rows])
    if len(cells) < len(rows):
        return None
    is_shared = np.bincount(cells // classes)[patterns] > 1
    fills_grid = not (weights % 1).any() and math.prod(map(_values, margins)) <= 2 * len(distinct)
    return unit if fills_grid or weights @ is_shared >= weights.sum() / 2 else None


def observation_weight_of(task: Task) -> float | None:
    # A half-life has scaled the weights, so they no longer count observations.
    if task.weight is None or task.weights is None or task.recipe.half_life:
        return None
    ignored = {task.target.name, task.weight.name}
    return observation_weight(task.table, task.labels, task.weights, task.feature_columns, ignored, task.rows)


def is_table_of_counts(task: Task) -> bool:
    return observation_weight_of(task) is not None


def _margins(table: Table, features: Sequence[Column], ignored: Collection[str]) -> list[Column]:
    """List the columns that the counts may be broken down by: the features, and others with few values."""
    rows, taken = sum(table.partition_sizes), {*ignored, *(column.name for column in features)}
    others = (column for column in table.columns if column.name not in taken)
    return [*features, *(column for column in others if _values(column) <= rows / 2)]


def _values(column: Column) -> float:
    distinct = max(column.profile.distinct, 1) if column.profile else 1
    return float(distinct) if column.type == "category" or distinct <= _MOST_VALUES else math.inf


def _one_observation(weights: Floats) -> float:
    """Return the weight of one observation: the least positive weight, clipped to 0.001 to 1."""
    return float(max(weights.min(initial=1, where=weights > 0), _LEAST_OBSERVATION))


def with_counts_divided(task: Task, folds: int) -> Task:
    """Divide the rows' weights among folds, if the task is a table of counts.

    A task with groups or an order stays as it is, since both keep a row's observations together.
    """
    if task.groups is not None or task.recipe.ordered or (unit := observation_weight_of(task)) is None:
        return task
    assert task.weights is not None
    rows, fold_ids, counts = resampling.divide_counts(task.labels, task.weights / unit, folds)
    divided = task.take(rows)
    labels = np.where(fold_ids < 0, -1, divided.labels).astype(task.labels.dtype)
    return replace(
        divided, labels=labels, weights=counts * unit, divided_counts=DividedCounts(fold_ids, unit)
    )
