"""Open an OpenDocument workbook, and measure it from its XML before calamine loads all its sheets.

One element may stand for any number of equal rows or cells, so a small file can be a very large table.
"""

import re
from contextlib import AbstractContextManager
from typing import IO
from xml.parsers import expat

from oddsmith.errors import TooLargeError
from oddsmith.tabular.formats.archives import UNPACKED, open_zip
from oddsmith.tabular.formats.base import damaged
from oddsmith.tabular.formats.workbooks.sheets import (
    PERCENT,
    SheetStats,
    Workbook,
    locked_workbook,
    open_with_calamine,
    significant_format,
)
from oddsmith.tabular.options import Limits

_CELLS = ("table:table-cell", "table:covered-table-cell")
_VALUE = re.compile(r"office:(\w+-)?value(-type)?")
_LONGEST_SHOWN = 40
_MANIFEST_BYTES = 2**20


def open_ods(file: IO[bytes], limits: Limits) -> AbstractContextManager[Workbook]:
    scanner, parser = _SheetScanner(limits), expat.ParserCreate("utf-8")
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = scanner.start, scanner.end
    parser.CharacterDataHandler = scanner.text
    try:
        with open_zip(file) as archive:
            size = sum(part.file_size for part in archive.infolist())
            limits.check_bytes(size, UNPACKED)
            Limits(max_bytes=limits.max_held_bytes).check_bytes(size, "Unpacked, the workbook")
            with archive.open("META-INF/manifest.xml") as manifest:
                if b"encryption-data" in manifest.read(_MANIFEST_BYTES):
                    raise locked_workbook()
            with archive.open("content.xml") as content:
                while piece := content.read(2**20):
                    parser.Parse(piece)
                parser.Parse(b"", True)
    except (KeyError, expat.ExpatError) as error:
        raise damaged("ods workbook", error) from None
    return open_with_calamine("ods", file, scanner.sheets)


class _SheetScanner:
    """A _SheetScanner handles the XML's elements, and refuses the workbook as soon as it is past a limit."""

    def __init__(self, limits: Limits) -> None:
        self.sheets: dict[str, SheetStats] = {}
        self._limits = limits
        self._name, self._stats = "", SheetStats()
        self._earlier_cells = self._earlier_bytes = 0
        self._row = self._column = 0
        self._height = self._width = 1
        self._cell: dict[str, str] = {}
        self._shown = ""

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag in _CELLS:
            self._cell, self._shown = attributes, ""
            self._width = _count(attributes, "table:number-columns-repeated")
        elif tag == "text:s":
            self._hold(_count(attributes, "text:c"))
        elif tag == "table:table-row":
            self._column, self._height = 0, _count(attributes, "table:number-rows-repeated")
        elif tag == "table:table":
            self._earlier_cells += self._stats.rows * self._stats.columns
            self._earlier_bytes += self._stats.held_bytes
            self._name, self._stats, self._row = attributes.get("table:name", ""), SheetStats(), 0
            self.sheets[self._name] = self._stats

    def text(self, text: str) -> None:
        self._hold(len(text))
        self._shown = text[:_LONGEST_SHOWN]

    def end(self, tag: str) -> None:
        if tag in _CELLS:
            self._end_cell(self._cell)
            self._column += self._width
            self._width = 1
        elif tag == "table:table-row":
            self._check()
            self._row += self._height
            self._height = 1

    def _end_cell(self, cell: dict[str, str]) -> None:
        stats, copies = self._stats, self._height * self._width
        has_value = "office:value-type" in cell or any(map(_VALUE.fullmatch, cell))
        if not (has_value or "table:formula" in cell):
            return
        rows, columns = (_span(cell.get(f"table:number-{kind}-spanned", "")) for kind in ("rows", "columns"))
        if rows * columns > 1:
            stats.merged.append(
                (range(self._row, self._row + rows), range(self._column, self._column + columns))
            )
        stats.cells += copies
        stats.rows, stats.columns = self._row + self._height, max(stats.columns, self._column + self._width)
        self._hold(len(cell.get("office:string-value", "")) + len(cell.get("table:formula", "")))
        if not has_value:
            stats.uncalculated += copies
        elif cell.get("calcext:value-type") == "error":
            stats.errors += copies
        elif pattern := self._pattern(cell):
            self._check()
            stats.patterns |= dict.fromkeys(range(self._column, self._column + self._width), pattern)

    def _pattern(self, cell: dict[str, str]) -> str | None:
        if cell.get("office:value-type") == "percentage":
            return PERCENT
        has_leading_zero = "office:value" in cell and self._shown[:1] == "0" and PERCENT not in self._shown
        return significant_format(re.sub("[0-9]", "0", self._shown)) if has_leading_zero else None

    def _hold(self, size: int) -> None:
        self._stats.held_bytes += size * self._height * self._width

    def _check(self) -> None:
        stats, limits = self._stats, self._limits
        stats.check(self._name, limits)
        if (
            self._earlier_cells + stats.rows * stats.columns > limits.max_sheet_cells
            or self._earlier_bytes + stats.held_bytes > limits.max_held_bytes
        ):
            detail = (
                f"The sheets of an ods workbook are read together, and may have {limits.max_sheet_cells:,} "
                f"cells and {limits.max_held_bytes:,} bytes in all. Save the one that you need by itself."
            )
            raise TooLargeError("too_many_cells", detail)


def _span(written: str) -> int:
    """Return how many rows or columns a cell spans. It is at least 1, though pandas may write 0."""
    return max(int(written), 1) if re.fullmatch(r"[0-9]{1,18}", written) else 1


def _count(attributes: dict[str, str], name: str) -> int:
    written = attributes.get(name)
    if written is None:
        return 1
    if not re.fullmatch(r"0*[1-9][0-9]{0,17}", written):
        raise expat.ExpatError(f"{name} is not a count")
    return int(written)
