"""CSV and its relatives."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import IO

import pyarrow.compute as pc

from oddsmith.errors import InvalidInputError, quoted
from oddsmith.tabular.formats.dialect import find_dialect, named_delimiter
from oddsmith.tabular.formats.grid import data_rows, open_grid, rename, usual_width
from oddsmith.tabular.formats.lines import count_lines, each_line, lines_at
from oddsmith.tabular.formats.records import ONE_COLUMN, SPACES, Dialect, Record, split_records
from oddsmith.tabular.formats.regular import parse_regular, regular_end
from oddsmith.tabular.formats.sample import SAMPLE_ROWS, extent, is_comment, is_note, is_value
from oddsmith.tabular.formats.source import BLOCK_BYTES, Block, Source, block_rows, malformed, to_block
from oddsmith.tabular.options import Limits, ReadOptions

_SAMPLE_BYTES = 2**16
_SAMPLE_CELLS = 200_000
_SEP_LINE = re.compile(rb'"?sep=([ -/:-@\[-`{-~\t])"?[,;\t ]*[\r\n]+', re.IGNORECASE)


@dataclass(frozen=True)
class _Head:
    """The first records of a file, and how it is written."""

    start: int
    text: str
    dialect: Dialect
    records: list[Record]
    is_whole_file: bool


def read_delimited(file: IO[bytes], options: ReadOptions, limits: Limits) -> Source:
    head = _read_head(file, options, limits)
    rows, dialect = [record.cells for record in head.records], head.dialect
    if dialect.delimiter == SPACES:
        rows = _without_comment_marks(rows)
    if head.is_whole_file and sum(map(bool, map(extent, rows))) == 1 and options.header is not False:
        detail = (
            "The file has only one line, so no rows below a header. "
            "With curl, send it with --data-binary @FILE: -d takes out the line ends."
        )
        raise InvalidInputError("no_rows", detail)
    delimiter = None if dialect.delimiter == ONE_COLUMN else dialect.delimiter
    read_as = {"format": "csv", "delimiter": delimiter, "quote": dialect.quote}
    source, first = open_grid(rows, [record.line for record in head.records], options, dict(read_as))
    header = list(source.names)
    _name_row_labels(source, rows[first:], head)
    rename(source, rows[first:], options)
    limits.check_shape(0, len(source.names))
    start, line = head.start, head.records[0].line
    if first:
        before = head.records[first - 1]
        start, line = start + len(head.text[: before.end].encode()), before.next_line
    row_bytes = head.records[-1].end // len(rows)
    size = min(max(BLOCK_BYTES, block_rows(len(header)) * row_bytes), 8 * BLOCK_BYTES)
    body = _Body(dialect, source, max(usual_width(rows[first:]), len(source.names)), limits)
    source.blocks = data_rows(body.blocks(file, start, line, size), header, source)
    return source


def skip_opening(file: IO[bytes], options: ReadOptions, limits: Limits) -> tuple[int, int, str | None]:
    """The place and line number after skipped and blank lines, and the delimiter if anything states it."""
    delimiter = named_delimiter(options.delimiter) if options.delimiter else None
    delimiter = delimiter or ("\t" if options.format == "tsv" else None)
    start, line = file.tell(), 1
    for number, written in each_line(file, limits):
        if number == 1 and (hint := _SEP_LINE.fullmatch(written)) and hint[1] != b'"':
            delimiter = delimiter or hint[1].decode()
        elif number > (options.skip_rows or 0) and written.strip():
            break
        start, line = start + len(written), number + 1
    return start, line, delimiter


def _read_head(file: IO[bytes], options: ReadOptions, limits: Limits) -> _Head:
    start, line, delimiter = skip_opening(file, options, limits)
    size = _SAMPLE_BYTES
    while True:
        data, last = lines_at(file, start, size, line, limits)
        _check_width(data, limits)
        text = data.decode()
        dialect = find_dialect(text, delimiter, last=last)
        records = _first_records(text, dialect, line, last)
        if last or len(records) >= 60 or (len(records) >= 3 and size >= BLOCK_BYTES):
            return _Head(start, text, dialect, records, last and len(records) < SAMPLE_ROWS)
        if size > limits.max_row_bytes:
            limits.check_row(0 if records else size, line)
            return _Head(start, text, dialect, records, is_whole_file=False)
        size = min(max(4 * size, 2 * len(data)), limits.max_row_bytes + 1)


def _check_width(data: bytes, limits: Limits) -> None:
    """Refuses a first line of millions of cells before they are made."""
    first = re.split(rb"[\r\n]", data, maxsplit=1)[0]
    if b'"' not in first:
        limits.check_shape(0, max(first.count(sign) for sign in b",;\t|") + 1)


def _first_records(text: str, dialect: Dialect, line: int, last: bool) -> list[Record]:
    records: list[Record] = []
    cells = 0
    for record in islice(split_records(text, dialect, line, last=last), SAMPLE_ROWS):
        records.append(record)
        cells += len(record.cells)
        if cells > _SAMPLE_CELLS and len(records) >= 60:
            break
    return records


def _without_comment_marks(rows: list[list[str]]) -> list[list[str]]:
    """Between spaces, "#" is a cell of its own. Makes each comment one cell, and numpy's header names."""
    marked = next((at for at, row in enumerate(rows) if not row[0].startswith("#")), 0)
    tidied = [[" ".join(row)] for row in rows[:marked]] + rows[marked:]
    if marked:
        last, first_data = rows[marked - 1], rows[marked]
        names = last[1:] if last[0] == "#" else last
        if len(names) == len(first_data) and any(map(is_value, first_data)):
            tidied[marked - 1] = names
    return tidied


def _name_row_labels(source: Source, rows: list[list[str]], head: _Head) -> None:
    """R writes a label before each row, and no name for them in the header."""
    rows = [row for row in rows if extent(row)]
    width = len(source.names) + 1
    like_r = head.dialect.delimiter in (SPACES, "\t") or head.text.startswith('"')
    if not (source.read_as["header"] and like_r and len(rows) > 1):
        return
    if all(extent(row) == width for row in rows) and len({row[0] for row in rows}) == len(rows):
        source.names.insert(0, "")
        message = "The header is one name short, so each row's first cell was read as its label, column_1."
        source.warn_once("row_labels", message)


def wrong_width(record: Record, width: int, dialect: Dialect) -> InvalidInputError:
    complaint = (
        f"it has {len(record.cells)} cells, but the table has {width} columns. Give each row one cell for each "
        f"column, with quotes around any that holds {quoted(dialect.delimiter)}"
    )
    return malformed("CSV", record.line, complaint)


@dataclass(frozen=True)
class _Body:
    """The rows below the header."""

    dialect: Dialect
    source: Source
    written_width: int
    """More than the table's width when each row ends in a delimiter."""
    limits: Limits

    def blocks(self, file: IO[bytes], start: int, line: int, block_size: int) -> Iterator[Block]:
        size = block_size
        while True:
            data, last = lines_at(file, start, size, line, self.limits)
            block, used = self._parse(data, line, last)
            lines = count_lines(data[:used])
            if block:
                self._look_for_swallowed_rows(block, lines)
                yield block
            if last and used == len(data):
                return
            if not used:
                self.limits.check_row(size, line)
            start, line = start + used, line + lines
            size = block_size if used else min(2 * size, self.limits.max_row_bytes + 1)

    def _parse(self, data: bytes, line: int, last: bool) -> tuple[Block | None, int]:
        """The whole records among these lines, and the bytes that they take."""
        width = len(self.source.names)
        end = regular_end(data, self.dialect)
        if end is not None and not (last and end < len(data)):
            if not end:
                return None, 0
            block = parse_regular(data[:end], self.dialect, self.written_width)
            if block and all(cells.null_count == len(cells) for cells in block[width:]):
                return block[:width], end
        text = data.decode()
        rows, end = [], 0
        for record in split_records(text, self.dialect, line, last=last):
            if row := self._fitted(record, width):
                rows.append(row)
            end = record.end
            # Short rows are padded, so a few bytes can stand for very many cells.
            if len(rows) >= 4 * block_rows(width):
                break
        return to_block(rows), len(text[:end].encode())

    def _fitted(self, record: Record, width: int) -> list[str | None] | None:
        cells, line = record.cells, record.line
        if record.mended:
            message = f"Quotes inside a quoted cell at line {line} are not doubled, and were kept as text."
            self.source.warn_once("stray_quotes", message)
        if (
            (is_comment(cells)
            and len(cells) != width)
            or (self.dialect.delimiter == SPACES and cells[0] == "#")
        ):
            self.source.warn_once(
                "comments_skipped", f"Comment lines were left out, the first at line {line}."
            )
            return None
        if len(cells) > width and extent(cells) > width:
            raise wrong_width(record, width, self.dialect)
        if len(cells) < (extent(self.source.names) or width) and extent(cells) and not is_note(cells[0]):
            message = (
                f"Some rows have too few cells, the first at line {line} ({len(cells)} of {width}). Their "
                "last columns were read as missing. Check that the file is whole and no cell was left out."
            )
            self.source.warn_once("short_rows", message)
        return [cell or None for cell in cells[:width]] + [None] * (width - len(cells))

    def _look_for_swallowed_rows(self, block: Block, lines: int) -> None:
        """Two stray quotes some lines apart make one well-formed cell of the rows between them."""
        gaps, delimiter = len(block) - 1, self.dialect.delimiter
        if lines <= len(block[0]) or not gaps:
            return
        for position, cells in enumerate(block):
            breaks = pc.count_substring(cells, "\n")
            if not pc.max(breaks).as_py():
                continue
            even = pc.equal(pc.count_substring(cells, delimiter), pc.multiply(breaks, gaps))
            for cell in cells.filter(pc.and_(even, pc.greater(breaks, 0))).to_pylist():
                first, *middle, _ = (part.count(delimiter) for part in cell.split("\n"))
                spaced = delimiter == "," and cell.count(", ") == cell.count(",")
                if first == gaps - position and all(count == gaps for count in middle) and not spaced:
                    message = (
                        f"The quoted cell {quoted(cell)} spans lines that look like whole rows. "
                        "If they are, remove or double the stray quotes around them."
                    )
                    self.source.warn_once("rows_inside_a_cell", message)
                    return
