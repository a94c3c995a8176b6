"""Read a delimited file: detect its dialect and its header from the first lines, and then stream the rest."""

import operator
import re
from dataclasses import dataclass
from itertools import islice
from typing import IO

import pyarrow as pa

from oddsmith.errors import InvalidInputError, quoted
from oddsmith.tabular.formats.base import BLOCK_BYTES, RawTable, RowBlock, block_rows, each_line, lines_at
from oddsmith.tabular.formats.delimited.body import BodyReader
from oddsmith.tabular.formats.delimited.dialects import (
    ONE_COLUMN,
    SPACES,
    CsvRecord,
    Dialect,
    named_delimiter,
    sniff_dialect,
    split_records,
)
from oddsmith.tabular.formats.layout import data_rows, open_grid, rename, usual_width
from oddsmith.tabular.formats.preview import PREVIEW_ROWS, filled_width, is_number_or_date
from oddsmith.tabular.options import Limits, ReadOptions
from oddsmith.tabular.values.arrays import unescaped

_SAMPLE_BYTES = 2**16
_SAMPLE_CELLS = 200_000
_ENOUGH_ROWS = 30
_MOST_BLANK_ROWS = 10_000
_SEPARATOR = re.compile(r"[,;|\t~^:\x01\x1f]|  +")
_SEP_LINE = re.compile(rb'"?sep=([ -/:-@\[-`{-~\t])"?[,;\t ]*[\r\n]+', re.IGNORECASE)


@dataclass(frozen=True)
class _Head:
    """A _Head holds the first records of a file, and its dialect."""

    start: int
    text: str
    dialect: Dialect
    records: list[CsvRecord]
    is_whole_file: bool


def read_delimited(file: IO[bytes], options: ReadOptions, limits: Limits) -> RawTable:
    head = _read_head(file, options, limits)
    rows, dialect = [record.cells for record in head.records], head.dialect
    if dialect.delimiter == SPACES:
        rows = _without_comment_marks(rows)
    filled_rows = sum(filled_width(row) > 0 for row in rows)
    if head.is_whole_file and filled_rows == 1 and options.header is not False:
        detail = (
            "The file has only one line, so no rows below a header. "
            "With curl, send it with --data-binary @FILE: -d takes out the line ends."
        )
        raise InvalidInputError("no_rows", detail)
    delimiter = None if dialect.delimiter == ONE_COLUMN else dialect.delimiter
    read_as = {"format": "csv", "delimiter": delimiter, "quote": dialect.quote}
    raw, first = open_grid(rows, [record.line for record in head.records], options, dict(read_as))
    header = list(raw.names)
    if len(header) == 1:
        _warn_of_one_column(raw, rows)
    _name_row_labels(raw, rows[first:], head)
    rename(raw, rows[first:], options)
    limits.check_shape(0, len(raw.names))
    start, line = head.start, head.records[0].line
    if first:
        before = head.records[first - 1]
        start, line = start + len(head.text[: before.end].encode()), before.next_line
    row_bytes = head.records[-1].end // len(rows)
    first_size = min(2 * block_rows(len(header)) * row_bytes, 8 * BLOCK_BYTES)
    written_width = max(usual_width(rows[first:]), len(raw.names))
    body = BodyReader(dialect, raw, header, written_width, limits)
    raw.blocks = data_rows(body.blocks(file, start, line, first_size), header, raw)
    if dialect.delimiter == "," and not options.literal:
        raw.names = _unescaped([pa.array(raw.names, pa.string())], raw)[0].to_pylist()
        raw.blocks = (_unescaped(block, raw) for block in raw.blocks)
    return raw


def _unescaped(block: RowBlock, raw: RawTable) -> RowBlock:
    """Remove the apostrophes that a CSV export put before text that looks like a formula."""
    restored = [unescaped(cells) if cells.type == pa.string() else cells for cells in block]
    if any(map(operator.is_not, restored, block)):
        message = (
            "An apostrophe before =, +, - or @ only keeps a spreadsheet from running the text, and was "
            "removed. To keep it,"
        )
        raw.warn_once("apostrophes_removed", message, literal="true")
    return restored


def skip_opening(file: IO[bytes], options: ReadOptions, limits: Limits) -> tuple[int, int, str | None]:
    """Return the offset and the line number after any skipped and blank lines, and the delimiter.

    The delimiter is None unless an option or a first line of "sep=" states it.
    """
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
        dialect = sniff_dialect(text, delimiter, last=last)
        records = _first_records(text, dialect, line, last)
        if last or len(records) >= _ENOUGH_ROWS or (len(records) >= 3 and size >= BLOCK_BYTES):
            return _Head(start, text, dialect, records, last and len(records) < _ENOUGH_ROWS)
        if size > limits.max_row_bytes:
            limits.check_row(0 if records else size, line)
            return _Head(start, text, dialect, records, is_whole_file=False)
        size = min(max(4 * size, 2 * len(data)), limits.max_row_bytes + 1)


def _check_width(data: bytes, limits: Limits) -> None:
    """Refuse a file whose first line has too many delimiters, before that line is split into cells."""
    first = re.split(rb"[\r\n]", data[:BLOCK_BYTES], maxsplit=1)[0]
    unquoted = b"".join(first.split(b'"')[::2])
    limits.check_shape(0, max(unquoted.count(sign) for sign in b",;\t|") + 1)


def _first_records(text: str, dialect: Dialect, line: int, last: bool) -> list[CsvRecord]:
    records: list[CsvRecord] = []
    filled = cells = 0
    for record in islice(split_records(text, dialect, line, last=last), _MOST_BLANK_ROWS + PREVIEW_ROWS):
        records.append(record)
        filled += any(record.cells)
        cells += len(record.cells)
        if filled == PREVIEW_ROWS or (cells > _SAMPLE_CELLS and len(records) >= _ENOUGH_ROWS):
            break
    return records


def _without_comment_marks(rows: list[list[str]]) -> list[list[str]]:
    """Join each opening comment of a space-delimited file into one cell, and take "#" off numpy's header."""
    marked = next((at for at, row in enumerate(rows) if not row[0].startswith("#")), 0)
    cleaned = [[" ".join(row)] for row in rows[:marked]] + rows[marked:]
    if marked:
        last, first_data = rows[marked - 1], rows[marked]
        names = last[1:] if last[0] == "#" else last
        if len(names) == len(first_data) and any(map(is_number_or_date, first_data)):
            cleaned[marked - 1] = names
    return cleaned


def _warn_of_one_column(raw: RawTable, rows: list[list[str]]) -> None:
    """Warn if a file read as one column seems to have a delimiter, such as one ":" in every row."""
    cells = [row[0].strip() for row in rows if filled_width(row)]
    found = _SEPARATOR.search(cells[0])
    if not found or is_number_or_date(cells[0]):
        return
    finding = f"Lines such as {quoted(cells[0])} were read as one cell."
    if found[0].startswith(" "):
        if all("  " in cell for cell in cells):
            remedy = "If they are columns lined up with spaces, save the file with commas or tabs."
            raw.warn_once("one_column", f"{finding} {remedy}")
    elif len({cell.count(found[0]) for cell in cells}) == 1:
        remedy = "To split them, take off any quotes around whole lines, and"
        raw.warn_once("one_column", f"{finding} {remedy}", delimiter=found[0])


def _name_row_labels(raw: RawTable, rows: list[list[str]], head: _Head) -> None:
    """Add a first column if the header is one name short, as when R writes a label before each row."""
    rows = [row for row in rows if filled_width(row)]
    width = len(raw.names) + 1
    like_r = head.dialect.delimiter in (SPACES, "\t") or head.text.startswith('"')
    if not (raw.read_as["header"] and like_r and len(rows) > 1):
        return
    if all(filled_width(row) == width for row in rows) and len({row[0] for row in rows}) == len(rows):
        raw.names.insert(0, "")
        message = "The header is one name short, so each row's first cell became the column column_1."
        raw.warn_once("row_labels", message)
