"""Read the rows of a prediction request that is sent as CSV.

The model knows its columns' names, so the header is looked up and not guessed. No row is taken for units or
totals, since each row that is sent must get its prediction.
"""

import io
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import pyarrow as pa

from oddsmith.errors import DataWarning, InvalidInputError, TooLargeError, listed, quoted
from oddsmith.tabular.formats.archives import GZIP_MAGIC, ZIP_MAGICS
from oddsmith.tabular.formats.delimited.body import wrong_width
from oddsmith.tabular.formats.delimited.dialects import (
    DELIMITERS,
    ONE_COLUMN,
    CsvRecord,
    Dialect,
    sniff_dialect,
    split_records,
    trial_records,
)
from oddsmith.tabular.formats.delimited.reader import skip_opening
from oddsmith.tabular.formats.preview import filled_width, is_comment
from oddsmith.tabular.ingest.upload import open_upload
from oddsmith.tabular.names import match_names, unique_names
from oddsmith.tabular.options import Limits, ReadOptions
from oddsmith.tabular.schema import PADDING, Column
from oddsmith.tabular.values.arrays import invalid_cell, unescaped
from oddsmith.tabular.values.numbers import parse_number

_Rows = list[dict[str, str | None]]

_OPTIONS = ReadOptions(format="csv")
_HEADER_LINES = 20
# Blank lines and comments are not rows, but they are limited too, since millions would take a minute.
_LINES_A_ROW = 4
_MOST_FILLED_IN = 1_000_000
_LIMITS = Limits(max_bytes=2**28)


class RequestRows(NamedTuple):
    """RequestRows holds the rows of a CSV body, its warnings, and the error of each row that has one.

    A row of the wrong width keeps only its first cell, which is surely in its place.
    """

    rows: _Rows
    warnings: list[DataWarning]
    errors: dict[int, InvalidInputError]


def read_rows(body: bytes, columns: Sequence[Column], max_rows: int, advice: str) -> RequestRows:
    """Read a CSV body as rows of strings for a model with these `columns`.

    `advice` ends the message that refuses more than `max_rows` rows.
    """
    if body.startswith((GZIP_MAGIC, *ZIP_MAGICS)):
        # A small body is read on the event loop, and could unpack to a size that would block it.
        raise InvalidInputError(
            "compressed_body", "The CSV is gzipped or zipped. Send it unpacked, or with a Content-Encoding."
        )
    with open_upload(io.BytesIO(body), _OPTIONS, _LIMITS) as upload:
        upload.file.seek(upload.start)
        start, line, delimiter = skip_opening(upload.file, _OPTIONS, _LIMITS)
        upload.file.seek(start)
        text = upload.file.read().decode().rstrip("\r\n") + "\n"
    dialect, header = _find_header(text, line, delimiter, columns)
    records = split_records(text[header.end :], dialect, header.next_line, last=True)
    found = list(islice(records, _LINES_A_ROW * max_rows + 1))
    has_too_many_lines = len(found) > _LINES_A_ROW * max_rows
    if len(header.cells) > 1:
        found = [record for record in found if not _is_blank_or_comment(record.cells)]
    if len(found) > max_rows or has_too_many_lines:
        raise TooLargeError("too_many_rows", f"The body has more than {max_rows:,} rows. {advice}")
    # Spreadsheets leave rows of bare delimiters below a table. Higher up, one is a row of missing cells.
    while len(found) > 1 and not filled_width(found[-1].cells):
        found.pop()
    if not found:
        detail = (
            "The CSV has no rows below its header. With curl, use --data-binary: -d takes out the line ends."
        )
        raise InvalidInputError("no_rows", detail)
    width, needed = len(header.cells), filled_width(header.cells)
    _LIMITS.check_shape(len(found), width)
    errors = {
        at: wrong_width(record, width, dialect)
        for at, record in enumerate(found)
        if filled_width(record.cells) > width or len(record.cells) < needed
    }
    lines = [record.cells[:1] if at in errors else record.cells for at, record in enumerate(found)]
    names = header.cells
    if dialect.delimiter in (",", ONE_COLUMN) and "'" in text:
        names, *lines = _unescaped([names, *lines])
    used = _used_positions(names, lines)
    # Short rows below a wide header would be padded to far more cells than were sent.
    if len(lines) * len(used) > len(text) + _MOST_FILLED_IN:
        raise wrong_width(min(found, key=lambda record: len(record.cells)), width, dialect)
    rows = _as_dicts(lines, unique_names(names, used)[0], columns)
    return RequestRows(rows, upload.warnings, dict(_ambiguous_numbers(rows, columns, dialect)) | errors)


def _is_blank_or_comment(cells: list[str]) -> bool:
    """Say whether a record in a table of several columns is an empty line or a comment."""
    return len(cells) == 1 and (not filled_width(cells) or is_comment(cells))


def _find_header(
    text: str, line: int, delimiter: str | None, columns: Sequence[Column]
) -> tuple[Dialect, CsvRecord]:
    """Find the dialect and the first line that name the most of the model's columns."""
    names = {column.name for column in columns}
    signs = [delimiter] if delimiter else [ONE_COLUMN, *(sign for sign in DELIMITERS if sign in text)]
    best: tuple[Dialect, CsvRecord] | None = None
    best_rank = (0, 0)
    for sign in signs:
        dialect = sniff_dialect(text, sign, last=True)
        for record in trial_records(text, dialect, line, _HEADER_LINES, last=True):
            named = len(set(match_names(record.cells, names).values()))
            rank = (named, -record.line)
            if named and rank > best_rank:
                best, best_rank = (dialect, record), rank
    if best is None:
        detail = (
            f"No line of the CSV names any of the columns {listed(column.name for column in columns)}. "
            "Start with a line of names."
        )
        raise InvalidInputError("no_header", detail)
    return best


def _unescaped(lines: list[list[str]]) -> list[list[str]]:
    cells = iter(unescaped(pa.array(chain.from_iterable(lines), pa.string())).to_pylist())
    return [list(islice(cells, len(line))) for line in lines]


def _used_positions(header: list[str], lines: list[list[str]]) -> list[int]:
    """List the columns that have a name or any cell."""
    unnamed = {at for at, name in enumerate(header) if not name.strip(PADDING)}
    for cells in lines if unnamed else ():
        unnamed.difference_update(at for at, cell in enumerate(cells) if cell.strip(PADDING))
    return [at for at in range(len(header)) if at not in unnamed]


def _as_dicts(lines: list[list[str]], names: dict[int, str], columns: Sequence[Column]) -> _Rows:
    """Turn each line into a row. `names` maps the position of a cell to its column's name."""
    # An empty cell of a text column stays "", so that it gets the same warning as in a JSON request.
    texts = {column.name for column in columns if column.type == "text"}
    meant = match_names(names.values(), {column.name for column in columns})
    empty = {name: "" if meant.get(name) in texts else None for name in names.values()}
    return [
        {name: (at < len(cells) and cells[at]) or empty[name] for at, name in names.items()}
        for cells in lines
    ]


def _ambiguous_numbers(
    rows: _Rows, columns: Sequence[Column], dialect: Dialect
) -> Iterator[tuple[int, InvalidInputError]]:
    """Yield an error for each cell like 1.234, if the CSV's decimal mark seems not to be the model's."""
    sent = {name: key for key, name in match_names(rows[0], {column.name for column in columns}).items()}
    cells = [
        (at, column, cell.strip(PADDING))
        for column in columns
        if column.type == "number" and (name := sent.get(column.name))
        for at, row in enumerate(rows)
        if (cell := row[name])
    ]
    if not any(_has_other_mark(column, cell, dialect) for _, column, cell in cells):
        return
    for at, column, cell in cells:
        if (number := parse_number(cell)) and number.ambiguous:
            reason = (
                f"{quoted(cell)} is ambiguous, as the model's decimal mark is {quoted(column.decimal)} and "
                "this CSV seems to use the other. Use the model's throughout."
            )
            yield at, invalid_cell(at, column.name, reason)


def _has_other_mark(column: Column, cell: str, dialect: Dialect) -> bool:
    other = "," if column.decimal == "." else "."
    # Between semicolons, 1,234 suggests a decimal comma. So does 1.234 where there were only whole numbers.
    continental = other == "," and dialect.delimiter == ";" and ("," in cell or column.whole)
    is_suspect = other in cell or (continental and "." in cell)
    number = parse_number(cell) if is_suspect else None
    return number is not None and (number.value(column.decimal) is None or (number.ambiguous and continental))
