"""Ordered splits need the rows' times. This module reads them, or finds what orders the rows."""

from collections.abc import Container
from functools import partial

import numpy as np

from oddsmith.classifier.readers.numbers import NumberReader, read_numbers
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.table import Table, find_column
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.partitions import by_partition
from oddsmith.errors import InvalidInputError, quoted
from oddsmith.tabular.column_types.date import require_date_order
from oddsmith.tabular.name_hints import is_birth_name, is_time_name
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.arrays import invalid_cell

_SAMPLE_ROWS = 10_000
# A log is seldom in perfect order. 2% of its rows may be out of place by over 2% of its length.
_STRAYING = 0.02
# A time that is written as a number, such as 202401, 20240131 or seconds since 1970, is at least this.
_EARLIEST = 190001


def read_times(table: Table, recipe: Recipe, labels: Ints) -> Floats | None:
    """Read the recipe's time column, if it has one, with dates as seconds.

    A labelled row must have a time, unless the column is a feature too and so may be missing in traffic. Such
    a row counts as late as any row above it.
    """
    if not (name := recipe.time_column):
        return None
    column = find_column(table, name, "time_column")
    require_date_order(column)
    if column.type not in ("date", "number"):
        raise InvalidInputError(
            "invalid_recipe",
            f'"time_column" names {quoted(name)}, a {column.type} column. Name one of dates or numbers, or '
            f"upload it again with types={quoted(f'{name}:date')}.",
        )
    times = read_numbers(table, column)
    if name in (recipe.families or {}):
        return np.where(
            np.isnan(times), np.fmax.accumulate(np.fmax(times, np.nanmin(times, initial=0))), times
        )
    if (undated := np.isnan(times) & (labels >= 0)).any():
        reason = (
            f"The time is missing, in {undated.sum():,} rows in all. Give every row one, or leave those out."
        )
        raise invalid_cell(int(undated.argmax()), column.name, reason)
    return times


def find_time_column(table: Table, labels: Ints, taken: Container[str], *, is_split: bool) -> str | None:
    """Return the name of the date column to sort by, or None to keep the file's order.

    If any date column rises, the file's order stands. A lone date column that falls, as in a file with its
    newest row first, is returned unless it is `taken`. Otherwise the order is unclear, and the table is
    refused if it `is_split`.
    """
    dates = list(filter(_holds_times, table.columns))
    if is_split and not dates:
        require_date_order(*(column for column in table.columns if not is_birth_name(column.name)))
    rows = np.flatnonzero(labels >= 0)
    if not (dates and len(rows)):
        return None
    own_rows = by_partition(rows[:: len(rows) // _SAMPLE_ROWS + 1], table.partition_sizes)
    _, seconds = NumberReader(tuple(dates)).fit(table, resident=False)
    sample = np.concatenate(list(seconds.map(partial(np.take, axis=1), own_rows)), axis=1)
    shares = [_share_astray(each) for each in sample]
    if min(shares) <= _STRAYING:
        return None
    column = dates[int(np.argmin(shares))]
    falls = len(dates) == 1 and _share_astray(-sample[0]) <= _STRAYING
    if falls and column.name not in taken and not np.isnan(read_numbers(table, column)[rows]).any():
        return column.name
    if not is_split:
        return None
    raise InvalidInputError(
        "not_in_time_order",
        f"The splits follow the order of the rows, but the dates in column {quoted(column.name)} do not rise "
        'from row to row. Set "time_column" to the column that orders the rows, or to false if the order of '
        "the file is the order of time.",
    )


def _holds_times(column: Column) -> bool:
    if column.profile is None or column.profile.distinct <= 1 or is_birth_name(column.name):
        return False
    least = column.profile.minimum or 0
    is_year = column.name.lower() == "year" and least >= _EARLIEST // 100
    return column.type == "date" or is_year or (is_time_name(column.name) and least >= _EARLIEST)


def _share_astray(seconds: Floats) -> float:
    """Return the share of the rows that lie far from their place in the order of time."""
    order = np.argsort(seconds[~np.isnan(seconds)], kind="stable")
    moves = np.abs(order - np.arange(len(order)))
    return np.count_nonzero(moves > _STRAYING * len(order)) / max(len(order), 1)
