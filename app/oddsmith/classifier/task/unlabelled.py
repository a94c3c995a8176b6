"""This module chooses the pool: the rows with no label that training may learn from."""

from dataclasses import replace

import numpy as np

from oddsmith.classifier.learners.semi_supervised import Pool
from oddsmith.classifier.readers.numbers import read_numbers
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.task.checks import missing_target
from oddsmith.classifier.task.hashing import hash_rows, hash_table
from oddsmith.classifier.task.task import Task
from oddsmith.engine.arrays import Bools, Ints
from oddsmith.errors import DataWarning, quoted
from oddsmith.tabular.schema import Column

# Every row is compared with every other, and all are held in memory. With more labelled rows than this,
# names and guessed labels have nothing to add.
MOST_LABELLED_ROWS = 20_000
MOST_POOL_ROWS = 10_000
MOST_POOL_TOKENS = 2_000_000

_ADVICE_TO_LEARN = ' To learn from their texts, train with "unlabelled": "learn".'
_TOO_MANY_LABELS = DataWarning(
    "enough_labels",
    f'With over {MOST_LABELLED_ROWS:,} labelled rows, "class_names" and "unlabelled" add nothing, so they '
    "were turned off.",
)


def with_pool(task: Task, has_label: Bools) -> Task:
    """Choose the unlabelled rows that the task may learn from."""
    if task.encoder and task.labelled_count > MOST_LABELLED_ROWS:
        warnings = [_TOO_MANY_LABELS] if task.recipe.class_names or task.recipe.unlabelled == "learn" else []
        recipe = task.recipe.changed(class_names=False, unlabelled="ignore")
        task = replace(task, recipe=recipe, warnings=[*task.warnings, *warnings])
    if has_label.all():
        return task
    task = replace(task, has_label=has_label)
    if not (task.encoder and _may_learn(task.recipe) and task.main_text):
        return task
    if not len(rows := _pool_rows(task, task.main_text, has_label)):
        return task
    order = np.arange(len(has_label), dtype=np.float64) if task.times is None else task.times
    pool = Pool(rows, np.flatnonzero(task.labels >= 0), task.subjects, order if task.recipe.ordered else None)
    return replace(task, pool=pool)


def _may_learn(recipe: Recipe) -> bool:
    return recipe.unlabelled == "learn" or (recipe.unlabelled is None and recipe.algorithm == "auto")


def _pool_rows(task: Task, text: Column, has_label: Bools) -> Ints:
    """Return the ascending rows of the pool, which has each unlabelled text once, up to the limits.

    A row of weight 0 is left out. So is a text that a labelled row has too, since a split may test on it.
    """
    hashes = hash_table(task.table, [text], {text.name: text})
    has_weight = task.weight is None or read_numbers(task.table, task.weight) != 0
    unlabelled = np.flatnonzero(~has_label & has_weight)
    # The texts are now in the order of their hashes, so the first of them are a sample of the whole table.
    distinct, firsts = np.unique(hashes[unlabelled], return_index=True)
    is_new = ~np.isin(distinct, [*hashes[has_label], *hash_rows([{}], [text])])
    most = min(MOST_POOL_ROWS, int(MOST_POOL_TOKENS / max(task.tokens_a_row, 1)))
    return np.sort(unlabelled[firsts[is_new][:most]])


def unlabelled_warnings(task: Task, recipe: Recipe) -> list[DataWarning]:
    """Warn of the task's unlabelled rows that a model of this recipe leaves out."""
    has_label = np.ones(len(task.labels), bool) if task.has_label is None else task.has_label
    if recipe.unlabelled == "learn" or (task.pool and _may_learn(recipe)):
        return _pool_warnings(task.target, int((~has_label).sum()), len(task.pool.rows) if task.pool else 0)
    advice = _ADVICE_TO_LEARN if recipe.encoder and task.pool is None else ""
    return missing_target(task.target, has_label, advice)


def _pool_warnings(target: Column, unlabelled: int, used: int) -> list[DataWarning]:
    """Warn if a model that learns from unlabelled rows left out most of them, or found none."""
    if 2 * used > unlabelled:
        return []
    message = (
        f"The model learned from {used:,} of the {unlabelled:,} rows with no value in {quoted(target.name)}. "
        f"It takes each new text once, up to {MOST_POOL_ROWS:,} texts or about {MOST_POOL_TOKENS:,} tokens."
    )
    if not unlabelled:
        message = (
            f'"unlabelled" is "learn", but every row has a value in {quoted(target.name)}. Append the '
            "unlabelled texts to the dataset, with that column empty."
        )
    return [DataWarning("unlabelled_unused", message, target.name)]
