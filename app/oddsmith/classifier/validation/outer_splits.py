"""The splits of a cross-validation, given the groups and copies that were asked for or found."""

from dataclasses import dataclass

import numpy as np

from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.resampling import KFold, Resampling, make_folds
from oddsmith.classifier.task.duplicates import with_duplicates_together
from oddsmith.classifier.task.subjects import read_groups
from oddsmith.classifier.task.targets import find_column
from oddsmith.classifier.task.task import Task
from oddsmith.engine.arrays import Ints
from oddsmith.engine.dependence import lies_within
from oddsmith.engine.folds import Folds
from oddsmith.engine.resampling import count_units, number_groups
from oddsmith.errors import InvalidInputError, quoted

# With fewer distinct rows than this share, an interval that counted every copy would be clearly too narrow.
_INDEPENDENT_SHARE = 2 / 3
_FEWEST_FOLDS = 3


@dataclass(frozen=True)
class OuterSplits:
    """`repeats` is None for leave-one-out by row. Posting `recipe` and `resampling` gives the same splits.

    `groups` has a code for each row of the table, if the metrics must not take the rows for independent.
    """

    task: Task
    recipe: Recipe
    resampling: Resampling
    repeats: list[Folds] | None
    groups: Ints | None


def outer_splits(task: Task, asked: Recipe, resampling: Resampling) -> OuterSplits:
    """Groups that were found unasked bind random splits alone. A fold column or the rows' order stands."""
    is_given = resampling.method in ("column", "forward") or task.recipe.ordered
    if not is_given or task.recipe.has_inner_splits:
        task = with_duplicates_together(task)
    recipe, fold_codes = task.recipe, None
    groups = task.subjects if is_given or resampling.method == "leave_one_out" else task.groups
    if resampling.method == "column":
        fold_codes = read_groups(task.table, find_column(task.table, resampling.column, "resampling.column"))
    if is_given and groups is not None and not asked.group_column:
        rows = task.labels >= 0
        if fold_codes is None or not lies_within(groups[rows], fold_codes[rows]):
            recipe, groups = recipe.changed(group_column=None), None
    elif isinstance(resampling, KFold) and "folds" not in resampling.model_fields_set and groups is not None:
        most = _most_folds(task.labels, groups, resampling.folds, is_asked=bool(asked.group_column))
        resampling = resampling.model_copy(update={"folds": most})
    try:
        repeats = make_folds(resampling, task.labels, groups, recipe.ordered, fold_codes, task.times)
    except InvalidInputError as error:
        if is_given or groups is None:
            raise
        raise InvalidInputError(error.code, error.detail + _how_to_ungroup(asked, recipe)) from None
    if groups is not None and task.subjects is None:
        rows_in_all = np.count_nonzero(task.labels >= 0)
        groups = groups if count_units(task.labels, groups) < _INDEPENDENT_SHARE * rows_in_all else None
    return OuterSplits(task, recipe, resampling, repeats, groups)


def _most_folds(labels: Ints, groups: Ints, usual: int, *, is_asked: bool) -> int:
    """Lower the usual number of folds for a few groups, so that each fold can have two classes to rank."""
    units = count_units(labels, groups)
    if units >= (usual if is_asked else 2 * usual):
        return usual
    pairs = np.unique(np.column_stack([number_groups(labels, groups), labels[labels >= 0]]), axis=0)
    with_second_class = int(np.sort(np.bincount(pairs[:, 1]))[-2])
    return max(min(max(with_second_class, _FEWEST_FOLDS), units, usual), 2)


def _how_to_ungroup(asked: Recipe, recipe: Recipe) -> str:
    advice = ""
    if recipe.group_column and not asked.group_column:
        advice = (
            f' The groups are those of {quoted(recipe.group_column)}: for none, set "group_column" to false.'
        )
    if recipe.duplicates == "together":
        advice += ' Copies of a row are one group, unless "duplicates" is "independent".'
    return advice
