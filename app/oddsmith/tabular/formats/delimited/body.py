"""Read the rows of a delimited file below its header, a block at a time.

Arrow's fast parser takes each block that it is sure to read correctly, which is one that is properly quoted
and even in width, and it takes several at once. Our own tokenizer takes any other.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import IO, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.errors import InvalidInputError, quoted
from oddsmith.tabular.formats.base import (
    BLOCK_BYTES,
    RawTable,
    RowBlock,
    block_rows,
    count_lines,
    lines_at,
    malformed,
    to_block,
)
from oddsmith.tabular.formats.delimited.arrow_parser import (
    parse_with_arrow,
    parse_with_types,
    well_quoted_end,
)
from oddsmith.tabular.formats.delimited.dialects import SPACES, CsvRecord, Dialect, split_records
from oddsmith.tabular.formats.layout import count_blank_rows
from oddsmith.tabular.formats.preview import filled_width, is_comment, is_note
from oddsmith.tabular.options import Limits


class _RawBlock(NamedTuple):
    """A _RawBlock holds whole records, all well quoted, and the columns that are likely plain numbers."""

    data: bytes
    lines: int
    number_types: Mapping[int, pa.DataType]


class _Parsed(NamedTuple):
    block: RowBlock
    size: int
    lines: int


def _block_size(start: int, first_size: int) -> int:
    """Return the size of the block at this offset. The first are small, as they must be parsed as text."""
    return max(first_size, min(start // 4, 2 * BLOCK_BYTES))


def wrong_width(record: CsvRecord, width: int, dialect: Dialect) -> InvalidInputError:
    complaint = (
        f"the table has {width} columns, but this row has {len(record.cells)}. Give it one cell for each "
        f"column, with quotes around any that holds {quoted(dialect.delimiter)}"
    )
    return malformed("CSV", record.line, complaint)


@dataclass(frozen=True)
class BodyReader:
    """A BodyReader parses the lines below a header into blocks, and adds its warnings to `raw`."""

    dialect: Dialect
    raw: RawTable
    header: list[str]
    written_width: int
    """`written_width` counts a line's cells, which exceed the columns if each line ends in a delimiter."""
    limits: Limits

    @property
    def _width(self) -> int:
        return len(self.raw.names)

    @cached_property
    def _named_width(self) -> int:
        return filled_width(self.raw.names) or self._width

    def blocks(self, file: IO[bytes], start: int, line: int, first_size: int) -> Iterator[RowBlock]:
        while True:
            by_arrow = self.raw.map(self._parse_with_arrow, self._raw_blocks(file, start, line, first_size))
            for parsed in takewhile(bool, by_arrow):
                yield from self._checked(parsed)
                start, line = start + parsed.size, line + parsed.lines
            size = _block_size(start, first_size)
            while True:
                data, last = lines_at(file, start, size, line, self.limits)
                parsed = self._parse_with_tokenizer(data, line, last)
                if parsed.size or last:
                    break
                self.limits.check_row(size, line)
                size = min(2 * size, self.limits.max_row_bytes + 1)
            yield from self._checked(parsed)
            if last and parsed.size == len(data):
                return
            start, line = start + parsed.size, line + parsed.lines

    def _raw_blocks(self, file: IO[bytes], start: int, line: int, first_size: int) -> Iterator[_RawBlock]:
        """Cut the file between records, until it ends or a quote is out of place."""
        while True:
            data, last = lines_at(file, start, _block_size(start, first_size), line, self.limits)
            if not (end := well_quoted_end(data, self.dialect)):
                return
            whole = data[:end]
            # The last rows may be totals or notes, which are judged by their text.
            piece = _RawBlock(whole, count_lines(whole), {} if last else self.raw.number_types)
            yield piece
            if last:
                return
            start, line = start + end, line + piece.lines

    def _parse_with_arrow(self, piece: _RawBlock) -> _Parsed | None:
        data, lines, number_types = piece
        block = parse_with_types(data, self.dialect, self.written_width, lines, number_types, self.header)
        block = block or parse_with_arrow(data, self.dialect, self.written_width, lines, {})
        if block is None or any(cells.null_count < len(cells) for cells in block[self._width :]):
            return None
        return _Parsed(block[: self._width], len(data), lines)

    def _checked(self, parsed: _Parsed) -> Iterator[RowBlock]:
        if parsed.block and (rows := len(parsed.block[0])):
            if parsed.lines > rows:
                self._look_for_swallowed_rows(parsed.block)
            yield parsed.block

    def _parse_with_tokenizer(self, data: bytes, line: int, last: bool) -> _Parsed:
        text = data.decode()
        # Short rows are padded, so a few bytes can stand for very many cells.
        most_rows = 4 * block_rows(self._width)
        rows, end, next_line = [], 0, line
        for record in split_records(text, self.dialect, line, last=last):
            end, next_line = record.end, record.next_line
            if self._is_row(record):
                rows.append(self._padded_cells(record))
            if len(rows) == most_rows:
                break
        return _Parsed(to_block(rows), len(text[:end].encode()), next_line - line)

    def _is_row(self, record: CsvRecord) -> bool:
        cells = record.cells
        if not filled_width(cells):
            count_blank_rows(self.raw, 1)
            return False
        # In a space-delimited file, a comment's "#" is a cell of its own, so it is joined to the next.
        opening = [" ".join(cells[:2])] if self.dialect.delimiter == SPACES else cells
        if len(cells) != self._width and is_comment(opening):
            message = f"Comment lines were left out, the first at line {record.line}."
            self.raw.warn_once("comments_skipped", message)
            return False
        return True

    def _padded_cells(self, record: CsvRecord) -> list[str | None]:
        cells, line, width = record.cells, record.line, self._width
        if filled_width(cells) > width:
            raise wrong_width(record, width, self.dialect)
        if record.has_stray_quotes:
            message = f"Quotes inside a quoted cell at line {line} are not doubled, and were kept as text."
            self.raw.warn_once("stray_quotes", message)
        if len(cells) < self._named_width and not is_note(cells[0]):
            message = (
                f"Some rows have too few cells, the first at line {line} ({len(cells)} of {width}). Their "
                "last columns were read as missing. Check that the file is whole and no cell was left out."
            )
            self.raw.warn_once("short_rows", message)
        return [cell or None for cell in cells[:width]] + [None] * (width - len(cells))

    def _look_for_swallowed_rows(self, block: RowBlock) -> None:
        """Warn if a quoted cell seems to contain whole rows, as happens between two stray quotes."""
        separators, delimiter = len(block) - 1, self.dialect.delimiter
        for position, cells in enumerate(block if separators else []):
            if cells.type != pa.string() or not pc.max(breaks := pc.count_substring(cells, "\n")).as_py():
                continue
            even = pc.equal(pc.count_substring(cells, delimiter), pc.multiply(breaks, separators))
            for cell in cells.filter(pc.and_(even, pc.greater(breaks, 0))).to_pylist():
                first, *middle, _ = (part.count(delimiter) for part in cell.split("\n"))
                is_prose = delimiter == "," and cell.count(", ") == cell.count(",")
                if first == separators - position and set(middle) <= {separators} and not is_prose:
                    message = (
                        f"The quoted cell {quoted(cell)} spans lines that look like whole rows. "
                        "If they are, remove or double the stray quotes around them."
                    )
                    self.raw.warn_once("rows_inside_a_cell", message)
                    return
