"""The rows of a delimited file below its header, a block at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import IO

import pyarrow.compute as pc

from oddsmith.errors import InvalidInputError, quoted
from oddsmith.tabular.formats.delimited.arrow_parser import parse_with_arrow, well_quoted_end
from oddsmith.tabular.formats.delimited.tokenizer import SPACES, CsvRecord, Dialect, split_records
from oddsmith.tabular.formats.layout.grid import count_blank_rows
from oddsmith.tabular.formats.layout.preview import filled_width, is_comment, is_note
from oddsmith.tabular.formats.lines import count_lines, lines_at
from oddsmith.tabular.formats.source import RawTable, RowBlock, block_rows, malformed, to_block
from oddsmith.tabular.options import Limits


def wrong_width(record: CsvRecord, width: int, dialect: Dialect) -> InvalidInputError:
    complaint = (
        f"the table has {width} columns, but this row has {len(record.cells)}. Give it one cell for each "
        f"column, with quotes around any that holds {quoted(dialect.delimiter)}"
    )
    return malformed("CSV", record.line, complaint)


@dataclass(frozen=True)
class BodyReader:
    dialect: Dialect
    source: RawTable
    written_width: int
    """More than the table's width when each row ends in a delimiter."""
    limits: Limits

    @property
    def _width(self) -> int:
        return len(self.source.names)

    @cached_property
    def _named_width(self) -> int:
        return filled_width(self.source.names) or self._width

    def blocks(self, file: IO[bytes], start: int, line: int, block_size: int) -> Iterator[RowBlock]:
        size = block_size
        while True:
            data, last = lines_at(file, start, size, line, self.limits)
            block, used, lines = self._parse_with_arrow(data, last) or self._parse_with_tokenizer(
                data, line, last
            )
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
        """The whole records among these lines, with the bytes and lines they take. None if any is odd."""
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
            count_blank_rows(self.source, 1)
            return False
        # Between spaces, the mark that opens a comment is a cell of its own.
        opening = [" ".join(cells[:2])] if self.dialect.delimiter == SPACES else cells
        if len(cells) != self._width and is_comment(opening):
            message = f"Comment lines were left out, the first at line {record.line}."
            self.source.warn_once("comments_skipped", message)
            return False
        return True

    def _padded_cells(self, record: CsvRecord) -> list[str | None]:
        cells, line, width = record.cells, record.line, self._width
        if filled_width(cells) > width:
            raise wrong_width(record, width, self.dialect)
        if record.has_stray_quotes:
            message = f"Quotes inside a quoted cell at line {line} are not doubled, and were kept as text."
            self.source.warn_once("stray_quotes", message)
        if len(cells) < self._named_width and not is_note(cells[0]):
            message = (
                f"Some rows have too few cells, the first at line {line} ({len(cells)} of {width}). Their "
                "last columns were read as missing. Check that the file is whole and no cell was left out."
            )
            self.source.warn_once("short_rows", message)
        return [cell or None for cell in cells[:width]] + [None] * (width - len(cells))

    def _look_for_swallowed_rows(self, block: RowBlock) -> None:
        """Two stray quotes some lines apart make one well-formed cell of the rows between them."""
        gaps, delimiter = len(block) - 1, self.dialect.delimiter
        for position, cells in enumerate(block if gaps else []):
            breaks = pc.count_substring(cells, "\n")
            if not pc.max(breaks).as_py():
                continue
            even = pc.equal(pc.count_substring(cells, delimiter), pc.multiply(breaks, gaps))
            for cell in cells.filter(pc.and_(even, pc.greater(breaks, 0))).to_pylist():
                first, *middle, _ = (part.count(delimiter) for part in cell.split("\n"))
                is_prose = delimiter == "," and cell.count(", ") == cell.count(",")
                if first == gaps - position and set(middle) <= {gaps} and not is_prose:
                    message = (
                        f"The quoted cell {quoted(cell)} spans lines that look like whole rows. "
                        "If they are, remove or double the stray quotes around them."
                    )
                    self.source.warn_once("rows_inside_a_cell", message)
                    return
