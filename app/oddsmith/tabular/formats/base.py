"""Define `RawTable`, which every format's reader returns, and the helpers that the readers share."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Any, Literal

import numpy as np
import pyarrow as pa

from oddsmith.errors import DataWarning, InvalidInputError, quoted
from oddsmith.tabular.options import Limits, with_fix
from oddsmith.tabular.schema import ColumnTypeName

RowBlock = list[pa.Array]
"""A block holds some rows, as an array of strings, floats, or lists or maps of floats for each column."""

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
"""A Mapper works as the built-in `map` does, but may take a few items ahead and work on other threads."""

ReadAs = dict[str, str | int | bool | None]
"""ReadAs says what was detected about a file, such as its format. Replies show it as `read_as`."""

_DeclaredType = ColumnTypeName | Literal["string"]
"""The type "string" leaves open whether a column is a category or a text."""

BLOCK_BYTES = 4 * 2**20
_BLOCK_CELLS = 200_000
_FEWEST_ROWS = 250

_FORMATS = "Upload CSV, JSON, JSON Lines, Parquet, xlsx, xls, ods, ARFF or LIBSVM: plain, gzipped or zipped."

_STEP = 2**18


@dataclass
class RawTable:
    """A RawTable streams a file's untyped cells, with what its format says about the columns.

    The fields refer to columns by their positions. Each may still grow until `blocks` is exhausted.
    """

    names: list[str]
    """The names are as the file wrote them, with "" for a column that has none."""
    read_as: ReadAs
    blocks: Iterator[RowBlock] = field(default_factory=lambda: iter(()))
    warnings: list[DataWarning] = field(default_factory=list)
    declared: dict[int, _DeclaredType] = field(default_factory=dict)
    """`declared` holds the type of each column for which the file states one."""
    categories: set[int] = field(default_factory=set)
    """`categories` holds the columns that the file's metadata asks to have read as categories."""
    decimal_point_columns: set[int] = field(default_factory=set)
    """These columns' decimal mark is known to be ".", since the format stores numbers as numbers."""
    fractions: set[int] = field(default_factory=set)
    """`fractions` holds the columns that a spreadsheet shows as percentages."""
    is_grid: bool = False
    """The file is a CSV or a sheet, which may be laid out by hand and end in totals and notes."""
    is_sparse: bool = False
    """A sparse format leaves zeros out, so a numbered column that the file lacks is all zeros."""
    gathered: int | None = None
    """`gathered` is the position of the sparse column that holds many of an ARFF file's attributes."""
    margin: int = 0
    """The margin is the number of empty columns to the left of the first one."""
    case_sensitive: set[int] = field(default_factory=set)
    """A case-sensitive column has declared levels that differ only in letter case."""
    keeps_na: bool = False
    """The format has its own mark for a missing value, so an "NA" among levels or texts is a real value."""
    weights: int | None = None
    """`weights` is the position of the column that holds the rows' weights."""
    row_keys: list[frozenset[str | int]] = field(default_factory=list)
    """`row_keys` holds the keys of each JSON row. It is filled only for an append with `key`."""
    indexes: set[str] = field(default_factory=set)
    """`indexes` names the columns that the file declares to be a data frame's index."""
    day_first: dict[int, bool] = field(default_factory=dict)
    """`day_first` holds the order of day and month of each date column that declares one."""
    left_out: set[int] = field(default_factory=set)
    """`left_out` holds the columns that turned out to be of no use, such as binary data."""

    # Whoever takes the blocks may set these two, so that the reader can make them sooner.
    map: Mapper = map
    number_types: Mapping[int, pa.DataType] = field(default_factory=dict)
    """These columns have held only plain numbers, of these types. A block may give them as floats."""

    def warn_once(self, code: str, message: str, **fix: str) -> None:
        if all(warning.code != code for warning in self.warnings):
            self.warnings.append(with_fix(code, message, **fix) if fix else DataWarning(code, message))


def block_rows(width: int) -> int:
    """Return how many rows a block should have.

    Each block costs some Python for each column, so even a wide table's blocks get a few hundred rows.
    """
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


def damaged(what: str, cause: BaseException) -> InvalidInputError:
    detail = f"The {what} is cut off or damaged ({quoted(cause, 120)}). Send it with curl --data-binary."
    return InvalidInputError("malformed_file", detail)


def unknown_format(what: str) -> InvalidInputError:
    return InvalidInputError("unknown_format", f"The file is {what}. {_FORMATS}")


def not_text() -> InvalidInputError:
    detail = (
        f"The file is neither text nor in a format that can be read. {_FORMATS} "
        "If it is text, upload with encoding= and its name."
    )
    return InvalidInputError("unknown_format", detail)


def lines_at(file: IO[bytes], start: int, size: int, line: int, limits: Limits) -> tuple[bytes, bool]:
    """Read the whole lines in about `size` bytes from `start`: at least one, unless the file ends there.

    Return them, with a final line end if the file lacks one, and whether they are the file's last.
    """
    while True:
        file.seek(start)
        data = file.read(size)
        if len(data) < size:
            return data + b"\n" if data and not data.endswith((b"\n", b"\r")) else data, True
        # A CR at the very end may be half of a CRLF.
        end = data.rfind(b"\n") + 1
        end = max(end, data.rfind(b"\r", end, -1) + 1)
        if end:
            return data[:end], False
        limits.check_row(size, line)
        size = min(2 * size, limits.max_row_bytes + 1)


def each_line(file: IO[bytes], limits: Limits) -> Iterator[tuple[int, bytes]]:
    """Yield each line from the file's position on, with its number from 1. A line keeps its line end."""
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
