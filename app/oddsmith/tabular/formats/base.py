"""What every format's reader gives."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from oddsmith.errors import DataWarning, InvalidInputError
from oddsmith.tabular.options import Limits, with_fix
from oddsmith.tabular.schema import ColumnTypeName

RowBlock = list[pa.Array]
"""Some rows, as one array of strings, floats or lists of floats for each column. Never empty."""

ReadAs = dict[str, str | int | bool | None]

_DeclaredType = ColumnTypeName | Literal["string"]
"""A "string" is a category or text."""

BLOCK_BYTES = 4 * 2**20
_BLOCK_CELLS = 200_000
_FEWEST_ROWS = 250

_FORMATS = "Upload CSV, JSON, JSON Lines, Parquet, xlsx, xls, ods, ARFF or LIBSVM: plain, gzipped or zipped."

_STEP = 2**18


@dataclass
class RawTable:
    """A table being read. Every field may still grow until `blocks` is exhausted."""

    names: list[str]
    """As written; "" for a column with no name."""
    read_as: ReadAs
    blocks: Iterator[RowBlock] = field(default_factory=lambda: iter(()))
    warnings: list[DataWarning] = field(default_factory=list)
    declared: dict[int, _DeclaredType] = field(default_factory=dict)
    """The types that the format states, by column."""
    categories: set[int] = field(default_factory=set)
    """Columns that the file asks to have read as categories, as the option `types` would."""
    decimal_point_columns: set[int] = field(default_factory=set)
    """Columns in which the reader wrote numbers as strings itself, and so with a decimal point."""
    fractions: set[int] = field(default_factory=set)
    """Columns that a spreadsheet shows as percentages."""
    is_grid: bool = False
    """People lay the file out by hand, so it may end in totals and notes."""
    is_sparse: bool = False
    """A numbered column that the file does not have is all zeros."""
    margin: int = 0
    """How many empty columns stand to the left of the first."""
    case_sensitive: set[int] = field(default_factory=set)
    """Columns with declared levels that differ only in letter case."""
    keeps_na: bool = False
    """The format has one mark for a missing cell, so an "NA" among its levels or texts is meant."""
    weights: int | None = None
    """The column that holds the rows' weights."""
    row_keys: list[frozenset[str | int]] = field(default_factory=list)
    """The keys that each row of a JSON file has. They are kept only for rows that replace others."""
    indexes: set[str] = field(default_factory=set)
    """The names of the columns that the file declares to be a data frame's index."""
    day_first: dict[int, bool] = field(default_factory=dict)
    """The order of day and month in the date columns that declare one."""
    left_out: set[int] = field(default_factory=set)
    """Columns that turned out to be of no use, such as binary data."""

    def warn_once(self, code: str, message: str, **fix: str) -> None:
        if all(warning.code != code for warning in self.warnings):
            self.warnings.append(with_fix(code, message, **fix) if fix else DataWarning(code, message))


def block_rows(width: int) -> int:
    """Each block costs some Python for each column, so wide tables need more cells in one."""
    return max(_BLOCK_CELLS // max(width, 1), _FEWEST_ROWS)


def to_block(rows: Sequence[Sequence[str | None]]) -> RowBlock:
    return [pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)]


def in_blocks(rows: Iterable[Sequence[str | None]], width: int) -> Iterator[RowBlock]:
    held: list[Sequence[str | None]] = []
    size, most = 0, block_rows(width)
    for row in rows:
        held.append(row)
        size += sum(map(len, filter(None, row)))
        if len(held) == most or size > 4 * BLOCK_BYTES:
            yield to_block(held)
            held, size = [], 0
    if held:
        yield to_block(held)


def malformed(format_name: str, line: int, complaint: str) -> InvalidInputError:
    return InvalidInputError(
        "malformed_file", f"The {format_name} cannot be read at line {line}: {complaint}."
    )


def unknown_format(what: str) -> InvalidInputError:
    return InvalidInputError("unknown_format", f"The file is {what}. {_FORMATS}")


def not_text() -> InvalidInputError:
    detail = (
        f"The file is neither text nor in a format that can be read. {_FORMATS} "
        "If it is text, upload with encoding= and its name."
    )
    return InvalidInputError("unknown_format", detail)


class _Lines(NamedTuple):
    data: bytes
    """Ends with a line end, which is added if the file has none."""
    last: bool
    """Nothing follows in the file."""


def lines_at(file: IO[bytes], start: int, size: int, line: int, limits: Limits) -> _Lines:
    """The whole lines in about `size` bytes from `start`: at least one, unless the file ends there."""
    while True:
        file.seek(start)
        data = file.read(size)
        if len(data) < size:
            return _Lines(data + b"\n" if data and not data.endswith((b"\n", b"\r")) else data, last=True)
        # A CR at the very end may be half of a CRLF.
        end = data.rfind(b"\n") + 1
        end = max(end, data.rfind(b"\r", end, -1) + 1)
        if end:
            return _Lines(data[:end], last=False)
        limits.check_row(size, line)
        size = min(2 * size, limits.max_row_bytes + 1)


def each_line(file: IO[bytes], limits: Limits) -> Iterator[tuple[int, bytes]]:
    """Each line from the file's position on, with its line end, and its number from 1."""
    start, number, last = file.tell(), 1, False
    while not last:
        data, last = lines_at(file, start, _STEP, number, limits)
        start += len(data)
        for line in data.splitlines(keepends=True):
            yield number, line
            number += 1


def count_lines(data: bytes) -> int:
    codes = np.frombuffer(data, np.uint8)
    feeds = codes == ord("\n")
    count = np.count_nonzero(feeds)
    if b"\r" in data:
        returns = codes == ord("\r")
        count += np.count_nonzero(returns) - np.count_nonzero(returns[:-1] & feeds[1:])
    return int(count)
