"""Hands Arrow's fast parser the CSV that it is sure to read rightly: properly quoted, and even in width."""

from codecs import BOM_UTF8

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from oddsmith.tabular.formats.delimited.tokenizer import ONE_COLUMN, SPACES, Dialect
from oddsmith.tabular.formats.source import RowBlock

_SPARE_CELLS = 2**20
_CACHED_BYTES = 2**19
_FEWEST_PIECE_ROWS = 500
_UNIT_SEPARATOR = "\x1f"


def well_quoted_end(data: bytes, dialect: Dialect) -> int | None:
    """Where the last whole record of these lines ends, or None if some quote is out of place."""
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
    """None if some row has another width."""
    delimiter = dialect.delimiter
    if data.startswith(BOM_UTF8):  # Arrow would drop it, though here it is part of a cell.
        return None
    if delimiter == SPACES:
        if b"\v" in data or b"\f" in data:
            return None
        data = b"".join(b" ".join(line.split()) + b"\n" for line in data.splitlines())
    # Each empty line becomes a row of cells, so they are only kept, to be counted, while they are few.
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
    """Arrow goes through a piece once for each column, which is quicker if the processor's cache holds it."""
    if dialect.quote and dialect.quote.encode() in data:  # it can lose the LF of a quoted CRLF between two
        return len(data) + 1
    return min(max(_CACHED_BYTES, _FEWEST_PIECE_ROWS * len(data) // max(lines, 1)), len(data) + 1)
