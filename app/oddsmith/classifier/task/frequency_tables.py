"""Tables of counts, in which a row and its weight stand for many observations.

Holding such a row out whole would take all its observations from the training rows at once, and leave
those of the other classes behind. So inner folds share its weight out, as they would its observations.
A sampling weight is one observation however large it is, and sharing that out would reward overfitting.
"""

import math
from dataclasses import replace

import numpy as np

from oddsmith.classifier.task.hashing import hash_table
from oddsmith.classifier.task.task import Copies, Task
from oddsmith.engine import resampling
from oddsmith.engine.arrays import Floats
from oddsmith.tabular.schema import Column

# A number or a text with more values than this describes individuals, and is no margin of a table.
_MOST_VALUES = 50
_LEAST_OBSERVATION = 1e-3


def is_table_of_counts(task: Task) -> bool:
    """Whether the rows are the cells of a table, and their weights say how often each was observed.

    No cell is given twice, as a survey's respondents would have it. And either a cell recurs under another
    class, or whole counts fill a grid of the margins' values.
    """
    rows = np.flatnonzero(task.labels >= 0)
    if task.weights is None or task.weights[rows].max(initial=0) < 2 * _one_observation(task.weights):
        return False
    weights, classes, margins = task.weights[rows], len(task.classes), _margins(task)
    hashes = hash_table(task.table, margins, {column.name: column for column in margins})
    distinct, patterns = np.unique(hashes[rows], return_inverse=True)
    cells = np.unique(patterns * classes + task.labels[rows])
    if len(cells) < len(rows):
        return False
    is_shared = np.bincount(cells // classes)[patterns] > 1
    fills_grid = not (weights % 1).any() and math.prod(map(_values, margins)) <= 2 * len(distinct)
    return fills_grid or bool(weights @ is_shared >= weights.sum() / 2)


def _margins(task: Task) -> list[Column]:
    """The features, and the columns left out of them that may part the cells as well."""
    rows, taken = len(task.labels), {task.target.name, task.recipe.weight_column}
    taken |= {column.name for column in task.feature_columns}
    others = (column for column in task.table.columns if column.name not in taken)
    return [*task.feature_columns, *(column for column in others if _values(column) <= rows / 2)]


def _values(column: Column) -> float:
    distinct = max(column.profile.distinct, 1) if column.profile else 1
    return float(distinct) if column.type == "category" or distinct <= _MOST_VALUES else math.inf


def _one_observation(weights: Floats) -> float:
    """Its weight. In a table of shares or of thousands, even the least cell was observed once."""
    return float(max(weights.min(initial=1, where=weights > 0), _LEAST_OBSERVATION))


def with_counts_divided(task: Task, folds: int) -> Task:
    """A table of counts with its rows' weights divided among folds. Any other task stays as it is.

    Groups and order both keep a row's observations together.
    """
    if task.groups is not None or task.recipe.ordered or not is_table_of_counts(task):
        return task
    assert task.weights is not None
    unit = _one_observation(task.weights)
    rows, fold_ids, counts = resampling.divide_counts(task.labels, task.weights / unit, folds)
    labels = np.where(fold_ids < 0, -1, task.labels[rows]).astype(task.labels.dtype)
    return replace(task, labels=labels, weights=counts * unit, rows=rows, copies=Copies(fold_ids, unit))
