"""The rows' times; or, with no time column, whether their places follow their dates."""

import numpy as np

from oddsmith.classifier.readers.base import cell_error
from oddsmith.classifier.readers.numbers import NumberReader, read_numbers
from oddsmith.classifier.table import Table
from oddsmith.classifier.task.targets import find_column
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.partitions import by_partition
from oddsmith.errors import InvalidInputError, Notice, quoted
from oddsmith.tabular.schema import Column
from oddsmith.tabular.type_inference.name_hints import is_time_name

_SAMPLE_ROWS = 10_000
# A log is seldom in perfect order. This share of its rows may lie over this share of it from their place.
_STRAYING = 0.02
# A time that is written as a number, such as 202401, 20240131 or seconds since 1970, is at least this.
_EARLIEST = 190001


def read_times(table: Table, name: str, labels: Ints) -> Floats:
    """A date as seconds. Only a row with no label may lack one."""
    column = find_column(table, name, "time_column")
    if column.type not in ("date", "number"):
        raise InvalidInputError(
            "invalid_recipe",
            f'"time_column" names {quoted(name)}, a {column.type} column. Name one of dates or numbers, or '
            f"upload it again with types={quoted(f'{name}:date')}.",
        )
    times = read_numbers(table, column)
    if (undated := np.isnan(times) & (labels >= 0)).any():
        reason = (
            f"The time is missing, in {undated.sum():,} rows in all. Give every row one, or leave those out."
        )
        raise cell_error(int(undated.argmax()), column, reason)
    return times


def not_in_time_order(table: Table, labels: Ints) -> list[Notice]:
    """One date column that rises is enough, since the others may be birthdays."""
    dates = list(filter(_holds_times, table.columns))
    if not dates:
        return []
    rows = np.flatnonzero(labels >= 0)
    own_rows = by_partition(rows[:: len(rows) // _SAMPLE_ROWS + 1], table.partition_sizes)
    _, seconds = NumberReader(tuple(dates)).fit(table, resident=False)
    shares = [_share_astray(each) for each in np.concatenate(list(seconds.map(_take, own_rows)), axis=1)]
    if min(shares) <= _STRAYING:
        return []
    name = dates[int(np.argmin(shares))].name
    message = (
        f"The dates in column {quoted(name)} do not rise from row to row, so splits train on later rows than "
        'they test. Name it as "time_column", which orders the rows wherever they stand in the file.'
    )
    return [Notice("not_in_time_order", message, name)]


def _holds_times(column: Column) -> bool:
    if column.profile is None or column.profile.distinct <= 1:
        return False
    return column.type == "date" or (is_time_name(column.name) and (column.profile.minimum or 0) >= _EARLIEST)


def _take(seconds: Floats, rows: Ints) -> Floats:
    return seconds[:, rows]


def _share_astray(seconds: Floats) -> float:
    order = np.argsort(seconds[~np.isnan(seconds)], kind="stable")
    moves = np.abs(order - np.arange(len(order)))
    return np.count_nonzero(moves > _STRAYING * len(order)) / max(len(order), 1)
