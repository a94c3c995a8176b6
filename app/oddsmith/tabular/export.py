"""Export a dataset's chunks as JSON rows, CSV or Parquet."""

import io
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from oddsmith.tabular.column_types.registry import type_of, type_of_cells
from oddsmith.tabular.formats.base import block_rows
from oddsmith.tabular.schema import Column, mean_row_width
from oddsmith.tabular.values.arrays import escaped, expanded
from oddsmith.tabular.values.numbers import LARGEST_EXACT

JsonCell = str | int | float | list[float] | dict[str, float] | None

# Spreadsheets in some languages split at semicolons and tabs, which would start a new, unescaped cell.
_NEEDS_QUOTES = r'[",;\t\r\n]|^ | $'


def to_rows(batch: pa.RecordBatch) -> list[dict[str, JsonCell]]:
    """Return a batch as rows for JSON, with whole numbers as ints and dates in ISO form."""
    names, columns = batch.schema.names, (type_of_cells(cells).to_json(cells) for cells in batch.columns)
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def csv_stream(columns: Sequence[Column], batches: Iterable[pa.RecordBatch]) -> Iterator[bytes]:
    """Yield a UTF-8 CSV file, with an apostrophe before text that a spreadsheet would run as a formula."""
    names = _csv_cells(pa.array([column.name for column in columns], pa.string()))
    yield (",".join(names.to_pylist()) + "\r\n").encode()
    # A row of one missing cell must not look like a blank line.
    missing = '""' if len(columns) == 1 else ""
    # Spelled out, a chunk takes several times its size, so it goes by slices.
    step = block_rows(mean_row_width(columns))
    for batch in batches:
        for start in range(0, len(batch), step):
            cells = [_csv_cells(array).fill_null(missing) for array in batch.slice(start, step).columns]
            lines = pc.binary_join_element_wise(*cells, ",").cast(pa.binary()).to_pylist()
            yield b"\r\n".join([*lines, b""])


def _csv_cells(array: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(array.type) and len(array.dictionary) <= len(array):
        return expanded(_csv_cells(array.dictionary), array.indices)
    if pa.types.is_floating(array.type):
        # Arrow would write the id 12345678901 as 1.2345678901e+10.
        whole = pc.and_(pc.equal(pc.trunc(array), array), pc.less_equal(pc.abs(array), float(LARGEST_EXACT)))
        digits = pc.if_else(whole, array, 0.0).cast(pa.int64(), safe=False).cast(pa.string())
        return pc.if_else(whole, digits, array.cast(pa.string()))
    text = escaped(type_of_cells(array).to_strings(array))
    in_quotes = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, _NEEDS_QUOTES), in_quotes, text)


def parquet_stream(columns: Sequence[Column], batches: Iterable[pa.RecordBatch]) -> Iterator[bytes]:
    """Yield a Parquet file that has a row group for each chunk."""
    schema = pa.schema([(column.name, type_of(column).arrow_type) for column in columns])
    written = io.BytesIO()

    def drain() -> bytes:
        piece = written.getvalue()
        written.seek(0)
        written.truncate()
        return piece

    with pq.ParquetWriter(written, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
            yield drain()
    yield drain()
