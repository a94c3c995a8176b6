"""`find_periods` assigns each checked row to a day, a week or a month, by a column of dates."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddsmith.classifier.readers.numbers import read_numbers
from oddsmith.classifier.table import Table, find_column
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.errors import DataWarning, InvalidInputError, TooLargeError, listed, quoted
from oddsmith.service.db.recordings import SECONDS_A_DAY
from oddsmith.service.drift.schemas import PeriodLength
from oddsmith.tabular.column_types.date import require_date_order
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.cells import date_at

MAX_PERIODS = 1000
MAX_PERIODS_TIMES_WIDTH = 200_000

# Day 0, the first of January 1970, was a Thursday.
_DAYS_SINCE_MONDAY = 3


class Periods(NamedTuple):
    """Periods holds each period's start, and in `codes` each row's period, or -1 if it has no time."""

    codes: Ints
    starts: list[str | None]
    warnings: list[DataWarning]


def find_periods(table: Table, column: Column | None, length: PeriodLength | None, width: int) -> Periods:
    """Assign each row to a period, or refuse too many periods.

    `width` is the model's number of features or classes. A wider model is allowed fewer periods.
    """
    codes = np.zeros(sum(table.partition_sizes), np.int32)
    if column is None:
        return Periods(codes, [None], [])
    seconds = read_numbers(table, column)
    is_dated = ~np.isnan(seconds)
    if not is_dated.any():
        raise InvalidInputError(
            "no_rows", f'Column {quoted(column.name)} is empty. Name another "time_column".'
        )
    if length is None:
        return Periods(codes, [date_at(math.floor(seconds[is_dated].min()))], [])
    days, places = np.unique(_first_days(seconds[is_dated], length), return_inverse=True)
    if len(days) > (most := min(MAX_PERIODS, MAX_PERIODS_TIMES_WIDTH // width)):
        raise TooLargeError(
            "too_many_periods",
            f"The rows lie in {len(days):,} {length}s, and a check of this model may have {most:,} periods. "
            'Use a longer "period", or fewer rows.',
        )
    codes[is_dated], codes[~is_dated] = places, -1
    message = (
        f"Rows with no time in {quoted(column.name)} were left out: {np.count_nonzero(~is_dated):,} of "
        f"{len(seconds):,}, the first being row {is_dated.argmin() + 1}."
    )
    warnings = [] if is_dated.all() else [DataWarning("missing_time", message, column.name)]
    return Periods(codes, list(map(str, days)), warnings)


def _first_days(seconds: Floats, length: PeriodLength) -> NDArray[np.datetime64]:
    """Return the first day of the period in which each time lies."""
    days = (seconds // SECONDS_A_DAY).astype(np.int64)
    if length == "week":
        days -= (days + _DAYS_SINCE_MONDAY) % 7
    dates = days.astype("datetime64[D]")
    return dates.astype("datetime64[M]").astype(dates.dtype) if length == "month" else dates


def time_column_of(
    table: Table, name: str | None, length: PeriodLength | None, usual: str | None
) -> Column | None:
    """Return the column of dates that is named, or else the `usual` one, if the table has it.

    Failing both, a check by periods takes the table's only column of dates.
    """
    dates = {column.name: column for column in table.columns if column.type == "date"}
    if name is not None:
        column = find_column(table, name, "time_column")
        require_date_order(column)
        if column.type != "date":
            raise InvalidInputError(
                "invalid_request",
                f'"time_column" names {quoted(name)}, a {column.type} column. Name one of dates, or upload '
                f"it again with types={quoted(f'{name}:date')}.",
            )
        return column
    require_date_order(*(each for each in table.columns if each.name == usual or (length and not dates)))
    if usual in dates or length is None:
        return dates.get(usual or "")
    if len(dates) != 1:
        found = f"Its dates are in {listed(dates)}." if dates else "The dataset has none."
        raise InvalidInputError(
            "invalid_request", f'"period" needs a "time_column", a column of dates. {found}'
        )
    return next(iter(dates.values()))
