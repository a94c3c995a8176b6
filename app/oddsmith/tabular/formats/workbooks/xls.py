"""Open a workbook of Excel 95 to 2003 with xlrd, a sheet at a time.

Calamine would lay out all its sheets as it opens the file, before any limit can be checked, and would show
neither number formats nor errors.
"""

import datetime as dt
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO

import xlrd
from xlrd.compdoc import SIGNATURE, CompDoc, CompDocError

from oddsmith.errors import OddsmithError
from oddsmith.tabular.formats.base import damaged, unknown_format
from oddsmith.tabular.formats.workbooks.sheets import (
    SheetCell,
    SheetCells,
    SheetStats,
    Workbook,
    locked_workbook,
    significant_format,
)
from oddsmith.tabular.options import Limits

_ELAPSED = re.compile(r"\[(h+|m+|s+)\]", re.IGNORECASE)
_EMPTY = (xlrd.XL_CELL_EMPTY, xlrd.XL_CELL_BLANK)


@contextmanager
def open_xls(file: IO[bytes], limits: Limits) -> Iterator[Workbook]:
    Limits(max_bytes=limits.max_held_bytes).check_bytes(file.seek(0, io.SEEK_END), "The workbook")
    file.seek(0)
    with _refusing_damage():
        book = xlrd.open_workbook(
            file_contents=_workbook_stream(file.read()),
            logfile=io.StringIO(),
            formatting_info=True,
            on_demand=True,
            ragged_rows=True,
        )
        codes = [
            getattr(book.format_map.get(style.format_key), "format_str", "") or "" for style in book.xf_list
        ]
        sheets, hidden, laid_out = {}, set(), 0
        for name in book.sheet_names():
            sheet = book.sheet_by_name(name)
            laid_out += sheet.nrows * sheet.ncols
            limits.check_shape(laid_out, 1)
            sheets[name] = _measure(sheet, codes)
            if sheet.visibility:
                hidden.add(name)
            if book.nsheets > 1:
                book.unload_sheet(name)
    yield Workbook(sheets, hidden, partial(_load, book, codes))


class _SectorChain(dict[int, int]):
    """A _SectorChain maps each file sector to the next, and raises on a second visit, so xlrd cannot loop."""

    def __getitem__(self, sector: int) -> int:
        if sector not in self:
            raise CompDocError("a chain of sectors is broken")
        return self.pop(sector)


def _workbook_stream(content: bytes) -> bytes:
    """Extract the workbook's bytes from an OLE2 container. Refuse one that has a password."""
    document = CompDoc(content, logfile=io.StringIO())
    document.SSAT = _SectorChain(enumerate(document.SSAT))
    if any(entry.name == "EncryptedPackage" for entry in document.dirlist):
        raise locked_workbook()
    stream: bytes | None = document.get_named_stream("Workbook") or document.get_named_stream("Book")
    if not stream or stream.startswith(SIGNATURE):
        raise unknown_format("an office document in another format than xls")
    return stream


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (MemoryError, OddsmithError):
        raise
    except Exception as error:  # A damaged file can make xlrd raise any exception.
        raise (locked_workbook() if "encrypted" in str(error) else damaged("xls workbook", error)) from None


def _measure(sheet: xlrd.sheet.Sheet, codes: list[str]) -> SheetStats:
    patterns = {style: pattern for style, code in enumerate(codes) if (pattern := significant_format(code))}
    merged = [(range(top, bottom), range(left, right)) for top, bottom, left, right in sheet.merged_cells]
    stats = SheetStats(merged=merged)
    for row in range(sheet.nrows):
        for column, kind in enumerate(sheet.row_types(row)):
            if kind in _EMPTY:
                continue
            stats.cells += 1
            stats.rows, stats.columns = row + 1, max(stats.columns, column + 1)
            if kind == xlrd.XL_CELL_TEXT:
                stats.held_bytes += len(sheet.cell_value(row, column))
            elif kind == xlrd.XL_CELL_ERROR:
                stats.errors += 1
            elif kind == xlrd.XL_CELL_NUMBER and (pattern := patterns.get(sheet.cell_xf_index(row, column))):
                stats.patterns[column] = pattern
    return stats


def _load(book: xlrd.Book, codes: list[str], name: str) -> SheetCells:
    sheet = book.sheet_by_name(name)
    used = {
        row: (filled[0], filled[-1])
        for row in range(sheet.nrows)
        if (filled := [column for column, kind in enumerate(sheet.row_types(row)) if kind not in _EMPTY])
    }
    if not used:
        return SheetCells(0, 0, ())
    first, last = min(first for first, _ in used.values()), max(last for _, last in used.values())

    def cells(row: int) -> list[SheetCell]:
        found = [_value(cell, codes, book.datemode) for cell in sheet.row_slice(row, first, last + 1)]
        return found + [""] * (last + 1 - first - len(found))

    return SheetCells(min(used), first, map(cells, range(max(used) + 1)))


def _value(cell: xlrd.sheet.Cell, codes: list[str], datemode: int) -> SheetCell:
    value: SheetCell = cell.value
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return ""
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return bool(value)
    if cell.ctype != xlrd.XL_CELL_DATE:
        return value
    try:
        if _ELAPSED.search(codes[cell.xf_index]):
            return dt.timedelta(milliseconds=round(cell.value * 86_400_000))
        timestamp: dt.datetime = xlrd.xldate_as_datetime(value, datemode)
    except (OverflowError, ValueError):
        return value
    return timestamp.time() if 0 <= cell.value < 1 else timestamp
