"""Define the date column type, which stores each cell as a timestamp in microseconds, with no zone."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.errors import InvalidInputError, quoted
from oddsmith.tabular.column_types.base import ScalarType, reads_alike, refuse_reading
from oddsmith.tabular.column_types.summary import ColumnSummary
from oddsmith.tabular.schema import Column, Profile
from oddsmith.tabular.values.arrays import (
    TIMESTAMPS,
    decoded,
    iso_dates,
    map_distinct,
    to_strings,
    without_spellings,
)
from oddsmith.tabular.values.cells import read_date
from oddsmith.tabular.values.dates import date_label


class _DateSummary(ColumnSummary):
    saved = *ColumnSummary.saved, "earliest", "latest"
    earliest, latest = 2**63, -(2**63)  # Both count microseconds since 1970.

    def _describe_present(self, cells: pa.Array) -> None:
        self.distinct.add_bits(cells.to_numpy().view(np.uint64), len(cells))
        self.earliest, self.latest = pc.min(cells).value, pc.max(cells).value

    def _merge_present(self, later: Self) -> None:
        self.earliest, self.latest = min(self.earliest, later.earliest), max(self.latest, later.latest)

    def profile(self) -> Profile:
        if not self.count:
            return super().profile()
        earliest, latest = map(date_label, pa.array([self.earliest, self.latest], TIMESTAMPS).to_pylist())
        return replace(super().profile(), earliest=earliest, latest=latest)


class DateType(ScalarType):
    plural = "dates"
    arrow_type = TIMESTAMPS
    summary = _DateSummary
    example = "2000-01-01"
    is_numeric = True

    def read_cell(self, column: Column, cell: Any) -> datetime | None:
        return read_date(column, cell)

    def read_array(self, column: Column, cells: pa.Array, first_row: int) -> pa.Array:
        cells = without_spellings(decoded(cells), [*column.missing_markers, *filter(None, column.blanks)])
        if (timestamps := iso_dates(cells)) is not None:
            return timestamps
        return map_distinct(cells, partial(read_date, column), TIMESTAMPS, column.name, first_row)

    def reconcile(self, cells: pa.Array, stored: Column, wanted: Column) -> pa.Array:
        if wanted.type != "date":
            return cells
        if stored.moved_dates and (stored.in_past > wanted.in_past or stored.local_days > wanted.local_days):
            cause = "had its zoned midnights or two-digit years read otherwise than before"
            refuse_reading(stored, cause, "literal=true")
        if stored.guessed and not wanted.order_unknown and stored.day_first != wanted.day_first:
            cause = "was guessed to have day and month in another order than the earlier data"
            refuse_reading(stored, cause, "date_order=dmy or date_order=mdy to say which it has")
        return cells

    def conform(
        self, cells: pa.Array, stored: Column, wanted: Column, first_row: int, known: Sequence[str] = ()
    ) -> pa.Array:
        if reads_alike(stored, wanted):
            return cells
        cells = to_strings(cells) if stored.type == "date" else cells
        return map_distinct(cells, partial(read_date, wanted), TIMESTAMPS, stored.name, first_row)


def require_date_order(*columns: Column) -> None:
    """Refuse to use a column whose dates may have either the day or the month first."""
    for column in columns:
        if column.undecided_dates:
            raise unknown_date_order(column.name, next(iter(column.top_levels), None))


def unknown_date_order(name: str, example: str | None = None) -> InvalidInputError:
    dates = quoted(example) if example else "a date"
    detail = (
        f"In column {quoted(name)}, nothing shows whether {dates} has the day or the month first. "
        "Upload the file with date_order=dmy or date_order=mdy."
    )
    return InvalidInputError("ambiguous_dates", detail)
