"""Parse delimited lines with Arrow, where their bytes prove that it reads them as our own rules would."""

from codecs import BOM_UTF8
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from oddsmith.tabular.formats.base import RowBlock
from oddsmith.tabular.formats.delimited.dialects import ONE_COLUMN, SPACES, Dialect
from oddsmith.tabular.schema import PADDING
from oddsmith.tabular.values.numbers import parse_number
from oddsmith.tabular.values.plain_numbers import MAY_BE_CODE, count_leading_zeros

_SPARE_CELLS = 2**20
_CACHED_BYTES = 2**19
_SCANNED_BYTES = 2**18
_FEWEST_PIECE_ROWS = 500
_UNIT_SEPARATOR = "\x1f"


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


def parse_with_types(
    data: bytes,
    dialect: Dialect,
    width: int,
    lines: int,
    types: Mapping[int, pa.DataType],
    header: Sequence[str],
) -> RowBlock | None:
    """Parse well-quoted lines into a block that has floats for the columns in `types`.

    Return None unless those cells are all empty or plain numbers. Arrow would also take "inf", the code "007"
    and an id that is too long for a float, so each of those is looked for.
    """
    block = parse_with_arrow(data, dialect, width, lines, types) if types else None
    if block is None:
        return None
    in_strings = sum(count_leading_zeros(cells) for at, cells in enumerate(block) if at not in types)
    if _count_zero_starts(data, dialect) > in_strings:
        return None
    for position in types:
        block[position] = cells = block[position].cast(pa.float64(), safe=False)
        numbers = (cells.drop_null() if cells.null_count else cells).to_numpy()
        if not -MAY_BE_CODE < numbers.min(initial=0) <= numbers.max(initial=0) < MAY_BE_CODE:
            return None
    return None if _may_repeat(header, {at: block[at] for at in types}) else block


def _count_zero_starts(data: bytes, dialect: Dialect) -> int:
    """Count the cells that start like "07" or "0x7", even after blanks. The count may be too high."""
    codes = np.frombuffer(data, np.uint8)
    is_border = np.zeros(256, bool)
    is_border[list(f" \t\r\n{dialect.delimiter}{dialect.quote or ''}".encode())] = True
    is_follower = np.zeros(256, bool)
    is_follower[list(b"0123456789xX")] = True
    # Comparisons find the candidates, several times faster than the tables could.
    found = [np.flatnonzero(codes[:1] == ord("0"))]
    for start in range(0, len(codes) - 2, _SCANNED_BYTES):
        piece = codes[start : start + _SCANNED_BYTES + 2]
        before, after = piece[:-2], piece[2:]
        may_open = before <= ord(",")  # Blanks, line ends and quotes all come before the comma.
        if dialect.delimiter > ",":
            may_open |= before == ord(dialect.delimiter)
        may_open &= piece[1:-1] == ord("0")
        may_open &= after >= ord("0")
        found.append(np.flatnonzero(may_open) + start + 1)
    # Before the first byte, an index wraps round to the last line end.
    zeros = np.concatenate(found)
    zeros = zeros[is_border[codes[zeros - 1]] & is_follower[codes[zeros + 1]]]
    # One space inside a cell, as in "2024-01-31 09:00", is no border.
    is_inside = (codes[zeros - 1] == ord(" ")) & ~is_border[codes[zeros - 2]] & (dialect.delimiter != SPACES)
    return len(zeros) - int(np.count_nonzero(is_inside))


def _may_repeat(header: Sequence[str], numbers: Mapping[int, pa.Array]) -> bool:
    """Say whether some row has the header's numbers, as "0,1,2" would. Only its text can then tell."""
    rows = pa.scalar(True)
    for position, cells in numbers.items():
        if position < len(header) and header[position]:
            name = parse_number(header[position].strip(PADDING))
            if name is None:
                return False
            rows = pc.and_(rows, pc.equal(cells, name.preferring(".")))
    return isinstance(rows, pa.Array) and bool(rows.true_count)


def parse_with_arrow(
    data: bytes, dialect: Dialect, width: int, lines: int, types: Mapping[int, pa.DataType]
) -> RowBlock | None:
    """Parse well-quoted lines into a block, of strings but for the columns in `types`.

    Return None if Arrow cannot, as when a row has another width.
    """
    delimiter = dialect.delimiter
    if data.startswith(BOM_UTF8):  # Arrow would drop the BOM, though here it is part of a cell.
        return None
    if delimiter == SPACES:
        if b"\v" in data or b"\f" in data:
            return None
        data = b"".join(b" ".join(line.split()) + b"\n" for line in data.splitlines())
    # Empty lines are kept so that they can be counted, unless there are many: each takes a row of cells.
    mostly_empty = lines * width > len(data) + _SPARE_CELLS
    is_quoted = dialect.quote is not None and dialect.quote.encode() in data
    # Arrow can lose the LF of a quoted CRLF that falls between two pieces.
    piece_bytes = len(data) + 1 if is_quoted else _piece_bytes(len(data), lines)
    names = [str(position) for position in range(width)]
    try:
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(use_threads=False, block_size=piece_bytes, column_names=names),
            csv.ParseOptions(
                delimiter=_UNIT_SEPARATOR if delimiter == ONE_COLUMN else delimiter,
                quote_char=is_quoted and dialect.quote,
                ignore_empty_lines=mostly_empty,
            ),
            csv.ConvertOptions(
                column_types={name: types.get(at, pa.string()) for at, name in enumerate(names)},
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    block = [cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks() for cells in table.columns]
    if dialect.padded:
        return [cells if at in types else pc.utf8_trim(cells, " ") for at, cells in enumerate(block)]
    return block


def _piece_bytes(size: int, lines: int) -> int:
    """Choose how many bytes Arrow parses at once.

    Arrow scans a piece once for each column, which is quicker if the processor's cache holds the piece.
    """
    return min(max(_CACHED_BYTES, _FEWEST_PIECE_ROWS * size // max(lines, 1)), size + 1)
