"""This module groups the exact copies of a row, so that a random split keeps them on one side.

Copies are defined on the dataset and not on a recipe's features, so that two recipes get the same splits.
"""

import math
import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.classifier.table import Table, cells_of_batch
from oddsmith.classifier.task.hashing import cell_keys, hash_keys
from oddsmith.classifier.task.roles import default_features
from oddsmith.classifier.task.task import Task
from oddsmith.classifier.task.text_columns import text_profiles
from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.engine.dependence import LEAST_DEPENDENT_SHARE, connected_groups, copied_rows, lies_within
from oddsmith.engine.partitions import by_partition
from oddsmith.errors import DataWarning
from oddsmith.tabular.name_hints import is_id_name
from oddsmith.tabular.schema import Column

# Few rows are alike by chance in columns that have this many combinations of values for each row.
_COMBINATIONS_A_ROW = 1000
_NEARLY_ALL = 0.95
# Where 25 pairs are expected, a sample has fewer than 8 about once in 40,000 times.
_EXPECTED_PAIRS, _FEWEST_PAIRS = 25, 8
_MANY_CONFLICTS = 200
_LARGEST_SHARE = 0.2
_MOST_WORDS = 3


def with_duplicates_together(task: Task) -> Task:
    """Make each row and its copies one group, if the recipe asks or chance does not explain the copies."""
    recipe = task.recipe
    if recipe.duplicates == "independent" or recipe.ordered:
        return task
    columns = [
        column
        for column in default_features(task.table)
        if column.name not in (recipe.target, recipe.group_column, recipe.weight_column)
        # A table may be too small for its row ids to be left out of the features.
        if not (column.profile and column.profile.identifier and is_id_name(column.name))
    ]
    is_asked = recipe.duplicates == "together"
    searched = replace(task, compared_columns=frozenset(column.name for column in columns))
    if not columns or not (is_asked or _may_have_copies(task, columns)):
        return searched
    rows = np.flatnonzero(task.labels >= 0)
    varied = _most_varied(columns, len(task.labels))
    hashes = _hash_rows(task.table, varied, rows)
    # Only rows that are alike in the most varied columns need to be compared in the others.
    suspects = np.flatnonzero(_are_repeated(hashes))
    if len(varied) < len(columns) and len(suspects):
        hashes[suspects] = _hash_rows(task.table, columns, rows[suspects])
    if not is_asked:
        copies = np.count_nonzero(copied_rows(hashes, task.labels[rows]) >= 0)
        if copies < LEAST_DEPENDENT_SHARE * len(rows):
            return searched
    # Rows that differ only in their label stay together too, or each would be tested on its contradiction.
    _, kinds, sizes = np.unique(hashes[suspects], return_inverse=True, return_counts=True)
    if not is_asked and _fill_a_grid(task.table, columns, len(sizes) + len(rows) - len(suspects)):
        return task
    duplicates = np.full(len(task.labels), -1)
    duplicates[rows[suspects]] = np.where(sizes[kinds] > 1, kinds, -1)
    groups = duplicates
    if task.groups is not None:
        groups = connected_groups(task.groups, duplicates)
        if not is_asked and (lies_within(duplicates, task.groups) or _chains_groups(task.groups, groups)):
            return task
    message = (
        f"{np.count_nonzero(duplicates >= 0):,} of {len(rows):,} rows have an exact copy, so random splits "
        'keep each row with its copies. If they are separate cases that happen to be alike, set "duplicates" '
        'to "independent".'
    )
    return replace(
        searched,
        recipe=recipe.changed(duplicates="together"),
        groups=groups,
        duplicates=duplicates,
        warnings=task.warnings if is_asked else [*task.warnings, DataWarning("duplicates_found", message)],
    )


def _may_have_copies(task: Task, columns: Sequence[Column]) -> bool:
    """Say whether the table may have many copied rows, judging cheaply from a sample.

    A share s of n rows makes at least s n / 2 pairs, and a random m rows keep (m / n)² of those. So a sample
    of about 50 √n rows is enough. The most varied columns alone usually tell all its rows apart.
    """
    rows, varied = len(task.labels), _most_varied(columns, len(task.labels))
    size = math.ceil(math.sqrt(2 * _EXPECTED_PAIRS * rows / LEAST_DEPENDENT_SHARE))
    if 2 * size > task.labelled_count:
        return True
    sample = np.sort(np.random.default_rng(0).choice(np.flatnonzero(task.labels >= 0), size, replace=False))

    def count_repeats(among: Sequence[Column]) -> tuple[int, int]:
        """Count the sampled rows that repeat another row with the same label, and with another label."""
        hashes = _hash_rows(task.table, among, sample)
        kinds, labelled_kinds = map(_count_distinct, (hashes, hashes + task.labels[sample]))
        return size - labelled_kinds, labelled_kinds - kinds

    repeats, conflicts = count_repeats(varied)
    if repeats >= _FEWEST_PAIRS and len(varied) < len(columns):
        repeats, conflicts = count_repeats(columns)
    return repeats >= _FEWEST_PAIRS and conflicts < max(_MANY_CONFLICTS, repeats / 3)


def _most_varied(columns: Sequence[Column], rows: int) -> list[Column]:
    """Return as few columns as will probably tell the rows apart."""
    combinations, varied = 1, []
    for column in sorted(columns, key=_distinct, reverse=True):
        varied.append(column)
        combinations *= _distinct(column)
        if combinations >= _COMBINATIONS_A_ROW * rows or _distinct(column) >= _NEARLY_ALL * rows:
            break
    return varied


def _are_repeated(hashes: Ints) -> Bools:
    ordered = np.sort(hashes)
    repeated = pa.array(ordered[1:][ordered[1:] == ordered[:-1]])
    flags: Bools = pc.is_in(hashes, repeated).to_numpy(zero_copy_only=False)
    return flags


def _count_distinct(hashes: Ints) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(hashes))))


def _fill_a_grid(table: Table, columns: Sequence[Column], kinds: int) -> bool:
    """Say whether the rows cover most combinations of the columns' levels, so that repeats are natural."""
    return (
        math.prod(map(_distinct, columns)) <= 2 * kinds
        and all(column.whole or _has_short_levels(column) for column in columns)
        and not text_profiles(table, columns)
    )


def _has_short_levels(column: Column) -> bool:
    levels = column.profile.top_levels if column.profile and column.type == "category" else None
    return levels is not None and all(len(each.level.split()) <= _MOST_WORDS for each in levels)


def _chains_groups(subjects: Ints, joined: Ints) -> bool:
    """Say whether merging the subjects that share a duplicate row made one group of much of the table."""
    before, after = (np.bincount(each[each >= 0]).max(initial=1) for each in (subjects, joined))
    return bool(after > max(before, _LARGEST_SHARE * len(joined)))


def _distinct(column: Column) -> int:
    return max(column.profile.distinct + bool(column.profile.missing), 1) if column.profile else 1


def _hash_rows(table: Table, columns: Sequence[Column], rows: Ints) -> Ints:
    """Hash each of these ascending rows."""
    batches = table.read([column.name for column in columns])
    own_rows = by_partition(rows, table.partition_sizes)
    return np.concatenate(list(batches.map(partial(_hash_partition, columns), own_rows)))


def _hash_partition(columns: Sequence[Column], batch: pa.RecordBatch, rows: Ints) -> Ints:
    cells = batch.columns if len(rows) == len(batch) else cells_of_batch(batch, rows)
    return hash_keys(np.array(list(map(_keys, cells, columns))))


def _keys(cells: pa.Array, column: Column) -> Floats:
    """Return a number for each cell. Texts are only lower-cased, which is far quicker than `cell_keys`."""
    if column.type != "text":
        return cell_keys(cells, column, column)
    texts = pc.utf8_lower(cells).fill_null("").cast(pa.binary()).to_pylist()
    return np.fromiter(map(zlib.crc32, texts), np.float64, len(texts))
