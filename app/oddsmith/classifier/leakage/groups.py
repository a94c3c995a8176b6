"""Columns that repeat like a patient's or a customer's id, and cross the splits."""

from collections.abc import Container, Iterable

import numpy as np

from oddsmith.classifier.leakage.split_sample import SplitSample
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.task.identifiers import LIKELY_INDEX_NAME
from oddsmith.classifier.task.subjects import is_subject_id
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.dependence import LEAST_DEPENDENT_SHARE, are_rarer, crossing
from oddsmith.errors import DataWarning, quoted
from oddsmith.tabular.schema import Column
from oddsmith.tabular.type_inference.name_hints import is_id_name, is_measurement, is_subject_name

_FEWEST_GROUPS = 10
_FEWEST_UNNAMED_GROUPS = 20
_FEWEST_CROSSING = 5


def group_candidates(columns: Iterable[Column], recipe: Recipe, texts: Container[str]) -> list[Column]:
    """Features or not, and the likeliest first."""
    taken = recipe.target, recipe.weight_column, recipe.time_column
    found = [
        column
        for column in columns
        if column.name not in taken
        and (column.name == recipe.group_column or not LIKELY_INDEX_NAME.fullmatch(column.name))
        and column.type != "vector"
        and (column.type != "number" or column.whole)
        and (
            _is_named(column, recipe)
            or is_id_name(column.name)
            or (_holds_codes(column) and column.name not in texts)
        )
    ]
    return sorted(found, key=lambda column: (not _is_named(column, recipe), not is_id_name(column.name)))


def possible_group(sample: SplitSample, candidates: Iterable[Column], recipe: Recipe) -> list[DataWarning]:
    """Only the likeliest column, since what is constant within its groups would be found too."""
    for column in candidates:
        if column.name in sample.keys and _is_crossing_group(sample, column, recipe):
            message = (
                f"Column {quoted(column.name)} repeats like a patient's or customer's id, and some of its "
                "values are in both training and test rows. If the model is for new ones, the results are "
                'too good: keep each on one side, as "group_column" does.'
            )
            return [DataWarning("possible_group", message, column.name)]
    return []


def _is_named(column: Column, recipe: Recipe) -> bool:
    return column.name == recipe.group_column or is_subject_name(column.name)


def _holds_codes(column: Column) -> bool:
    profile = column.profile
    if profile is None or profile.distinct < _FEWEST_UNNAMED_GROUPS:
        return False
    if profile.top_levels:
        return all(any(map(str.isdigit, each.level)) for each in profile.top_levels)
    return column.whole and not is_measurement(column) and (profile.minimum or 0) >= 0


def _is_crossing_group(sample: SplitSample, column: Column, recipe: Recipe) -> bool:
    is_present = ~np.isnan(sample.keys[column.name])
    keys, labels = sample.keys[column.name][is_present], sample.labels[is_present]
    _, kinds, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    # A few values under "device" or "student" are a category. Under "patient_id" they are still ids.
    is_certain = column.name == recipe.group_column or is_subject_id(column.name)
    if len(sizes) < _FEWEST_GROUPS and not is_certain:
        return False
    if not _is_named(column, recipe) and (
        sizes.max() > len(keys) / 5 or not _shares_labels(column, keys, labels)
    ):
        return False
    crosses = crossing(kinds, sample.folds.take(is_present))
    return int(crosses.sum()) >= max(_FEWEST_CROSSING, LEAST_DEPENDENT_SHARE * sample.folds.test_size())


def _shares_labels(column: Column, keys: Floats, labels: Ints) -> bool:
    """Whether rows of one value agree in label more than chance explains.

    A measurement's rows do so too, but then its neighbouring values agree as well, and an id's do not.
    """
    shuffled = np.random.default_rng(0).permutation(len(keys))
    order = shuffled[np.argsort(keys[shuffled], kind="stable")]
    differs, is_tie = labels[order][1:] != labels[order][:-1], keys[order][1:] == keys[order][:-1]
    if is_id_name(column.name):
        return are_rarer(differs[is_tie], 1 - np.square(np.bincount(labels) / len(labels)).sum(), share=0.8)
    between = differs[~is_tie]
    # The values may be few, so their rate is taken at the low end of what they allow.
    rate = between.mean() - 2 * between.std() / np.sqrt(len(between))
    return rate > 0 and are_rarer(differs[is_tie], rate, share=0.5)
