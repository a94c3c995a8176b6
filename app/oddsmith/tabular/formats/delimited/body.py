"""Read the rows of a delimited file below its header, a block at a time.

Arrow's fast parser takes each block that it is sure to read correctly, which is one that is properly quoted
and even in width. Our own tokenizer takes any other.
"""

from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from oddsmith.errors import InvalidInputError, quoted
from oddsmith.tabular.formats.base import (
    RawTable,
    RowBlock,
    block_rows,
    count_lines,
    lines_at,
    malformed,
    to_block,
)
from oddsmith.tabular.formats.delimited.dialects import ONE_COLUMN, SPACES, CsvRecord, Dialect, split_records
from oddsmith.tabular.formats.layout import count_blank_rows
from oddsmith.tabular.formats.preview import filled_width, is_comment, is_note
from oddsmith.tabular.options import Limits

_SPARE_CELLS = 2**20
_CACHED_BYTES = 2**19
_FEWEST_PIECE_ROWS = 500
_UNIT_SEPARATOR = "\x1f"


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
    written_width: int
    """`written_width` counts a line's cells, which exceed the columns if each line ends in a delimiter."""
    limits: Limits

    @property
    def _width(self) -> int:
        return len(self.raw.names)

    @cached_property
    def _named_width(self) -> int:
        return filled_width(self.raw.names) or self._width

    def blocks(self, file: IO[bytes], start: int, line: int, block_size: int) -> Iterator[RowBlock]:
        size = block_size
        while True:
            data, last = lines_at(file, start, size, line, self.limits)
            parsed = self._parse_with_arrow(data, last)
            block, used, lines = parsed or self._parse_with_tokenizer(data, line, last)
            if block and len(block[0]):
                if lines > len(block[0]):
                    self._look_for_swallowed_rows(block)
                yield block
            if last and used == len(data):
                return
            if not used:
                self.limits.check_row(size, line)
            start, line = start + used, line + lines
            size = block_size if used else min(2 * size, self.limits.max_row_bytes + 1)

    def _parse_with_arrow(self, data: bytes, last: bool) -> tuple[RowBlock, int, int] | None:
        """Parse the complete records in `data`. Return (block, bytes used, lines used), or else None."""
        end = well_quoted_end(data, self.dialect)
        if end is None or (last and end < len(data)):
            return None
        if not end:
            return [], 0, 0
        whole = data[:end]
        lines = count_lines(whole)
        block = parse_with_arrow(whole, self.dialect, self.written_width, lines)
        if block is None or any(cells.null_count < len(cells) for cells in block[self._width :]):
            return None
        return block[: self._width], end, lines

    def _parse_with_tokenizer(self, data: bytes, line: int, last: bool) -> tuple[RowBlock, int, int]:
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
        return to_block(rows), len(text[:end].encode()), next_line - line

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
            breaks = pc.count_substring(cells, "\n")
            if not pc.max(breaks).as_py():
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


def well_quoted_end(data: bytes, dialect: Dialect) -> int | None:
    """Return where the last whole record of these lines ends, or None if some quote is out of place."""
    if dialect.quote is None or dialect.quote.encode() not in data:
        return len(data)
    if dialect.delimiter == SPACES or dialect.padded:
        return None
    codes = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(codes == ord(dialect.quote))
    may_touch = np.zeros(256, bool)
    may_touch[list(f"\r\n{dialect.delimiter}{dialect.quote}".encode())] = True
    # Before a quote at the very start, the index wraps round to the last line end.
    before_opening, after_closing = codes[quotes[0::2] - 1], codes[quotes[1::2] + 1]
    if not (may_touch[before_opening].all() and may_touch[after_closing].all()):
        return None
    if len(quotes) % 2 == 0:
        return len(data)
    line_ends = np.flatnonzero((codes == ord("\n")) | (codes == ord("\r")))
    outside = line_ends[np.searchsorted(quotes, line_ends) % 2 == 0]
    return int(outside[-1]) + 1 if len(outside) else 0


def parse_with_arrow(data: bytes, dialect: Dialect, width: int, lines: int) -> RowBlock | None:
    """Parse well-quoted lines into a block. Return None if Arrow cannot, as when a row has another width."""
    delimiter = dialect.delimiter
    if data.startswith(BOM_UTF8):  # Arrow would drop the BOM, though here it is part of a cell.
        return None
    if delimiter == SPACES:
        if b"\v" in data or b"\f" in data:
            return None
        data = b"".join(b" ".join(line.split()) + b"\n" for line in data.splitlines())
    # Empty lines are kept so that they can be counted, unless there are many: each takes a row of cells.
    mostly_empty = lines * width > len(data) + _SPARE_CELLS
    names = [str(position) for position in range(width)]
    try:
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(
                use_threads=False, block_size=_piece_bytes(data, dialect, lines), column_names=names
            ),
            csv.ParseOptions(
                delimiter=_UNIT_SEPARATOR if delimiter == ONE_COLUMN else delimiter,
                quote_char=dialect.quote or False,
                ignore_empty_lines=mostly_empty,
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    block = [cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks() for cells in table.columns]
    return [pc.utf8_trim(cells, " ") for cells in block] if dialect.padded else block


def _piece_bytes(data: bytes, dialect: Dialect, lines: int) -> int:
    """Choose how many bytes Arrow parses at once.

    Arrow scans a piece once for each column, which is quicker if the processor's cache holds the piece.
    """
    # Arrow can lose the LF of a quoted CRLF that falls between two pieces.
    if dialect.quote and dialect.quote.encode() in data:
        return len(data) + 1
    return min(max(_CACHED_BYTES, _FEWEST_PIECE_ROWS * len(data) // max(lines, 1)), len(data) + 1)
