"""Define what every kind of workbook gives: its sheets' sizes, their number formats and their cells.

A number format can say what a stored number means: 501 may be the postcode 00501, and 0.45 may be 45%.
"""

import datetime as dt
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from oddsmith.errors import InvalidInputError, TooLargeError, quoted
from oddsmith.tabular.formats.base import damaged
from oddsmith.tabular.options import Limits

SheetCell = str | float | dt.date | dt.time | dt.timedelta

PERCENT = "%"

_PADDED = re.compile(r"0[0 -]{0,28}0")
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')


@dataclass
class SheetStats:
    """SheetStats holds what is known of a sheet before its cells are loaded."""

    cells: int = 0
    rows: int = 0
    columns: int = 0
    held_bytes: int = 0
    """`held_bytes` is the unpacked size, with a shared or repeated string counted each time it is used."""
    errors: int = 0
    uncalculated: int = 0
    merged: list[tuple[range, range]] = field(default_factory=list)
    """`merged` lists the rows and the columns of each merged cell, from 0."""
    patterns: dict[int, str] = field(default_factory=dict)
    """`patterns` maps a column, from 0, to its number format, if that is a percentage or zero-padded."""

    def check(self, name: str, limits: Limits) -> None:
        limits.check_shape(self.rows, self.columns)
        limits.check_bytes(self.held_bytes, "Unpacked, the sheet")
        if self.rows * self.columns > limits.max_sheet_cells or self.held_bytes > limits.max_held_bytes:
            detail = (
                f"The sheet {quoted(name)} spans {self.rows:,} rows and {self.columns:,} columns. The limits "
                f"are {limits.max_sheet_cells:,} cells and {limits.max_held_bytes:,} bytes unpacked. "
                "Clear any stray cell far from the table, or save it as CSV."
            )
            raise TooLargeError("too_many_cells", detail)


@dataclass(frozen=True)
class SheetCells:
    first_row: int
    first_column: int
    """`first_row` and `first_column` are those of the first used cell, from 0."""
    rows: Iterable[Sequence[SheetCell]]
    """The rows start at the sheet's top, and their cells at `first_column`. An empty cell is ""."""


@dataclass(frozen=True)
class Workbook:
    sheets: dict[str, SheetStats]
    hidden: set[str]
    load: Callable[[str], SheetCells]


def locked_workbook() -> InvalidInputError:
    return InvalidInputError("unknown_format", "The workbook has a password. Save it without one.")


@contextmanager
def open_with_calamine(kind: str, file: IO[bytes], sheets: dict[str, SheetStats]) -> Iterator[Workbook]:
    def load(name: str) -> SheetCells:
        sheet = book.get_sheet_by_name(name)
        return SheetCells(0, 0, ()) if sheet.start is None else SheetCells(*sheet.start, sheet.iter_rows())

    file.seek(0)
    try:
        with CalamineWorkbook.from_filelike(file) as book:
            hidden = {
                sheet.name for sheet in book.sheets_metadata if sheet.visible != SheetVisibleEnum.Visible
            }
            yield Workbook(sheets, hidden, load)
    except CalamineError as error:
        raise damaged(f"{kind} workbook", error) from None


def significant_format(code: str) -> str | None:
    """Return "%" for an Excel percentage format, the pattern for one like 000-00-0000, and else None."""
    if PERCENT in _LITERAL.sub("", code):
        return PERCENT
    bare = re.sub(r'[\\"]', "", code)
    return bare if _PADDED.fullmatch(bare) else None
