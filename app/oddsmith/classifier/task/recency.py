"""A recipe's `half_life` weights rows by their age, so that a model follows a change in the world."""

from dataclasses import replace

import numpy as np

from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.table import Table
from oddsmith.classifier.task.task import Task
from oddsmith.classifier.task.time_order import read_times
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.resampling import in_time_order

# Rows older than this many half-lives have a millionth of the total weight. They get none, so that a fit's
# samples are not spent on them.
MOST_HALF_LIVES = 20


def recency_weights(labels: Ints, times: Floats | None, half_life: float) -> Floats:
    """Return w = 2^(-a / half_life) for each row, where a is the number of labelled rows after it.

    A row with no label gets 0. Each class's newest row keeps some weight, so that no class is lost.

    labels, times: (rows,).
    """
    rows = in_time_order(labels, times)[::-1]
    halvings = np.arange(len(rows)) / half_life
    halvings[halvings > MOST_HALF_LIVES] = np.inf
    _, newest = np.unique(labels[rows], return_index=True)
    halvings[newest] = np.minimum(halvings[newest], MOST_HALF_LIVES)
    weights = np.zeros(len(labels))
    weights[rows] = np.exp2(-halvings)
    return weights


def recency_in_table(table: Table, recipe: Recipe, labels: Ints) -> Floats | None:
    """Return the `recency_weights` that a recipe gives to a table's rows, or None if it has no half-life."""
    if recipe.half_life is None:
        return None
    return recency_weights(labels, read_times(table, recipe, labels), recipe.half_life)


def with_recency(task: Task) -> Task:
    """Multiply the task's weights by its `recency_weights`. Call this once its training rows are settled."""
    if task.recipe.half_life is None:
        return task
    weights = recency_weights(task.labels, task.times, task.recipe.half_life)
    return replace(task, weights=weights if task.weights is None else weights * task.weights)
