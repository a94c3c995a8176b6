"""This module looks for copied rows and groups that lie on both sides of a split, and warns of them."""

from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.classifier.readers.tokens import tokenise
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.selection.inner_validation import inner_folds
from oddsmith.classifier.table import Table, cells_in_rows, sample_rows
from oddsmith.classifier.task.hashing import cell_keys, hash_keys
from oddsmith.classifier.task.saved_indexes import LIKELY_INDEX_NAME
from oddsmith.classifier.task.subjects import is_subject_id
from oddsmith.classifier.task.task import Task
from oddsmith.classifier.task.text_columns import TextProfile
from oddsmith.engine.arrays import Floats, Ints, divide_or_zero, order_with_ties_shuffled
from oddsmith.engine.dependence import (
    LEAST_DEPENDENT_SHARE,
    are_rarer,
    copied_rows,
    crosses_splits,
    near_copy_share,
)
from oddsmith.engine.folds import Folds
from oddsmith.engine.resampling import k_fold
from oddsmith.errors import DataWarning, InvalidInputError, quoted
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.conform import as_text
from oddsmith.tabular.name_hints import is_id_name, is_measurement, is_subject_name
from oddsmith.tabular.schema import Column

_FOLDS = 10
_MOST_ROWS = 10_000
_FEWEST_ROWS = 1000
_MOST_CELLS = 1_000_000
_FEWEST_GROUPS = 10
_FEWEST_UNNAMED_GROUPS = 20
_FEWEST_CROSSING = 5
_ROWS_TRIED = 250
_LONGEST_TEXT = 1500

_ADVICE = 'If these are copies, the results are too good: remove them, or set "group_column".'


def shared_across_splits(task: Task, folds: Folds | None, fingerprints: Ints) -> list[DataWarning]:
    """Warn of copies, near copies and groups that cross a cross-validation's splits.

    `folds` is None for leave-one-out. Ten folds then stand in for its splits.
    """
    candidates = group_candidates(task.table.columns, task.recipe, task.texts)
    if folds is None and task.duplicates is not None:  # a row's copies were left out with it
        folds = k_fold(task.labels, task.duplicates, _FOLDS)[0]
    sample = _sample(
        task, [*task.feature_columns, *candidates], folds or k_fold(task.labels, None, _FOLDS)[0]
    )
    copies = duplicates_across_splits(fingerprints, folds, task.labels) if may_share_features(task) else []
    groups = possible_group(sample, candidates, task.recipe)
    return [*(copies or near_copies(sample.without(groups), task.feature_columns, task.texts)), *groups]


def groups_across_inner_folds(task: Task) -> list[DataWarning]:
    """Warn of a group that crosses the inner folds, which misleads tuning and makes calibration too sure."""
    candidates = group_candidates(task.table.columns, task.recipe, task.texts)
    if not (candidates and (task.recipe.compares_candidates or task.recipe.is_calibrated)):
        return []
    return [
        warning
        for folds in inner_folds(task)
        for warning in possible_group(_sample(task, candidates, folds), candidates, task.recipe)
    ]


def may_share_features(task: Task) -> bool:
    """Say whether rows with equal features may still cross the splits, after `with_duplicates_together`.

    They may if the recipe has fewer columns than that search compared, or if texts have the same words.
    """
    features = {column.name for column in task.feature_columns}
    is_settled = task.compared_columns is not None and task.compared_columns <= features
    return not is_settled or task.duplicates is not None or bool(task.texts)


@dataclass(frozen=True)
class SplitSample:
    """A SplitSample holds a sample of training and test rows, in which to look for what the two share.

    Every column has `keys`, as `cell_keys` gives them. Text columns also have `texts`.
    """

    keys: dict[str, Floats]
    texts: dict[str, pa.StringArray]
    labels: Ints
    folds: Folds

    @classmethod
    def of(
        cls,
        table: Table,
        columns: Sequence[tuple[Column, Column]],
        texts: Container[str],
        labels: Ints,
        folds: Folds,
    ) -> Self:
        """Sample a table. `columns` pairs each stored column with the column to read it as."""
        most = min(max(_MOST_CELLS // max(len(columns), 1), _FEWEST_ROWS), _MOST_ROWS)
        rows = sample_rows(table, most, folds.ids >= 0)
        cells = cells_in_rows(table, [stored.name for stored, _ in columns], rows)
        sample = cls({}, {}, labels[rows], folds.take(rows))
        for stored, wanted in columns:
            # A column that is no feature may hold anything in a test set.
            with suppress(InvalidInputError):
                sample.keys[wanted.name] = cell_keys(cells[stored.name], stored, wanted)
                if wanted.name in texts:
                    sample.texts[wanted.name] = as_text(cells[stored.name], stored, wanted, 0)
        return sample

    def without(self, reported: Sequence[DataWarning]) -> Self:
        """Drop the columns that these warnings name, so that one fault is not reported twice."""
        names = {warning.column for warning in reported}
        return replace(self, keys={name: keys for name, keys in self.keys.items() if name not in names})

    def tested_on(self, test: Self) -> Self:
        """Join this sample, as training rows, with `test`, as test rows. Keep only `test`'s columns."""
        fold_ids = np.repeat([0, 1], [len(self.labels), len(test.labels)])
        return type(self)(
            {name: np.concatenate([self.keys[name], keys]) for name, keys in test.keys.items()},
            {name: pa.concat_arrays([self.texts[name], texts]) for name, texts in test.texts.items()},
            np.concatenate([self.labels, test.labels]),
            Folds.train_test(fold_ids),
        )


def _sample(task: Task, columns: list[Column], folds: Folds) -> SplitSample:
    pairs = {column.name: (column, column) for column in columns}
    return SplitSample.of(task.table, list(pairs.values()), task.texts, task.labels, folds)


def duplicates_across_splits(fingerprints: Ints, folds: Folds | None, labels: Ints) -> list[DataWarning]:
    """Warn if test rows have exact copies among their training rows. `folds` is None for leave-one-out."""
    used = (labels if folds is None else folds.ids) >= 0
    kinds = copied_rows(fingerprints[used], labels[used])
    is_copied = kinds >= 0
    crossing, tested = int(np.count_nonzero(is_copied)), len(kinds)
    if crossing and folds is not None:
        crosses = crosses_splits(kinds[is_copied], folds.take(used).take(is_copied))
        crossing, tested = int(crosses.sum()), folds.test_size()
    if crossing < max(LEAST_DEPENDENT_SHARE * tested, 1):
        return []
    message = (
        f"{crossing:,} of {tested:,} test rows have a duplicate, with the same features and label, among "
        f"their training rows. {_ADVICE}"
    )
    return [DataWarning("duplicate_rows", message)]


def near_copies(
    sample: SplitSample, features: Sequence[Column], texts: Mapping[str, TextProfile]
) -> list[DataWarning]:
    """Warn if test rows have near copies in training, such as texts with one word changed."""
    folds, features = sample.folds, [column for column in features if column.name in sample.keys]
    hashes = hash_keys(np.reshape([sample.keys[column.name] for column in features], (-1, len(folds.ids))))
    _, kinds, sizes = np.unique(hashes, return_inverse=True, return_counts=True)
    # Exact copies are left to `duplicates_across_splits`, since they often occur by chance.
    tested = np.flatnonzero(np.isin(folds.ids, folds.test_folds()) & (sizes[kinds] == 1))
    if not len(tested):
        return []
    tried = np.random.default_rng(0).permutation(tested)[:_ROWS_TRIED]
    squares = _squared_distances(sample, features, texts, tried)
    trains_on_fold = folds.training_mask()[folds.testing_splits()[tried]]
    squares[~trains_on_fold[:, folds.ids]] = np.inf
    share = near_copy_share(squares, sample.labels[tried], sample.labels)
    message = f"In a sample, {share:.0%} of test rows have a near copy among their training rows. {_ADVICE}"
    return [DataWarning("duplicate_rows", message)] if share else []


def _squared_distances(
    sample: SplitSample, features: Sequence[Column], texts: Mapping[str, TextProfile], tried: Ints
) -> Floats:
    """Return the (tried, rows) squared distances. Between unrelated rows, each column adds about 2."""
    numbers = _standardised(
        [sample.keys[column.name] for column in features if type_of(column).is_numeric], sample
    )
    norms = np.square(numbers).sum(axis=0)
    squares: Floats = norms[tried, None] - 2 * numbers[:, tried].T @ numbers + norms
    mismatches = np.zeros(squares.shape, np.uint16)
    for column in features:
        if column.name in texts:
            squares += _between_texts(sample.texts[column.name], texts[column.name], tried)
        elif not type_of(column).is_numeric:
            _, codes = np.unique(sample.keys[column.name], return_inverse=True)
            mismatches += codes[tried, None] != codes
    squares += 2 * mismatches
    # Equal rows must tie, and the products above have rounding errors.
    squares[squares < 1e-10] = 0
    return squares


def _standardised(columns: Sequence[Floats], sample: SplitSample) -> Floats:
    numbers = np.ma.masked_invalid(np.reshape(columns, (len(columns), len(sample.labels))))
    numbers /= np.abs(numbers).max(axis=1, keepdims=True)
    numbers -= numbers.mean(axis=1, keepdims=True)
    centred = numbers.filled(0)
    return divide_or_zero(centred, centred.std(axis=1, keepdims=True))


def _between_texts(texts: pa.StringArray, profile: TextProfile, tried: Ints) -> Floats:
    """Return the squared distances between the texts' sets of tokens, each scaled to length 1."""
    starts = pc.utf8_slice_codeunits(texts, 0, _LONGEST_TEXT)
    tokens = (
        tokenise(starts, "characters", (2, 2)) if profile.is_unspaced else tokenise(starts, "words", (1, 1))
    )
    bag = tokens.counted(np.arange(len(tokens.strings)), len(tokens.strings))
    sizes = np.diff(bag.counts.indptr)
    units = bag.with_values(sizes[bag.entry_rows()] ** -0.5).counts
    shared = np.unique(units[tried].indices)
    products = (units[:, shared] @ units[tried][:, shared].T.toarray()).T
    squares: Floats = np.sign(sizes)[tried, None] - 2 * products + np.sign(sizes)
    return squares


def group_candidates(columns: Iterable[Column], recipe: Recipe, texts: Container[str]) -> list[Column]:
    """Return the columns that may identify groups, such as patients, the likeliest first.

    They need not be features.
    """
    taken = recipe.target, recipe.weight_column, recipe.time_column
    found = [
        column
        for column in columns
        if column.name not in taken
        and (column.name == recipe.group_column or not LIKELY_INDEX_NAME.fullmatch(column.name))
        and type_of(column).is_scalar
        and (column.type != "number" or column.whole)
        and (
            _is_named(column, recipe)
            or is_id_name(column.name)
            or (_holds_codes(column) and column.name not in texts)
        )
    ]
    return sorted(found, key=lambda column: (not _is_named(column, recipe), not is_id_name(column.name)))


def possible_group(sample: SplitSample, candidates: Iterable[Column], recipe: Recipe) -> list[DataWarning]:
    """Warn of the first candidate whose values repeat like an id's, and cross the splits.

    Only one is named, since any column that is constant within its groups would be found too.
    """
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
    crosses = crosses_splits(kinds, sample.folds.take(is_present))
    return int(crosses.sum()) >= max(_FEWEST_CROSSING, LEAST_DEPENDENT_SHARE * sample.folds.test_size())


def _shares_labels(column: Column, keys: Floats, labels: Ints) -> bool:
    """Say whether rows with the same value share a label more often than chance explains.

    Unless the column is named like an id, they must also agree more than rows with neighbouring values do.
    That tells an id from a measurement.
    """
    order = order_with_ties_shuffled(keys)
    differs, is_tie = labels[order][1:] != labels[order][:-1], keys[order][1:] == keys[order][:-1]
    if is_id_name(column.name):
        return are_rarer(differs[is_tie], 1 - np.square(np.bincount(labels) / len(labels)).sum(), share=0.8)
    between = differs[~is_tie]
    # The values may be few, so their rate is taken at the low end of what they allow.
    rate = between.mean() - 2 * between.std() / np.sqrt(len(between))
    return rate > 0 and are_rarer(differs[is_tie], rate, share=0.5)
