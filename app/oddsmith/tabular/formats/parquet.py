"""Parquet, whose declared types hold."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from oddsmith.errors import InvalidInputError, Notice, listed, quoted
from oddsmith.tabular.arrays import nan_as_null
from oddsmith.tabular.formats.source import BLOCK_BYTES, Block, Source, block_rows
from oddsmith.tabular.numbers import LARGEST_EXACT
from oddsmith.tabular.options import Limits, ReadOptions

_UNPACKED = "Unpacked, the file"


def read_parquet(file: IO[bytes], options: ReadOptions, limits: Limits) -> Source:
    with _refusing_damage():
        described = pq.ParquetFile(file)
        metadata, schema = described.metadata, described.schema_arrow
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        rows, size = sum(group.num_rows for group in groups), sum(group.total_byte_size for group in groups)
        limits.check_shape(rows, metadata.num_columns)
        limits.check_bytes(max(size, rows * metadata.num_columns), _UNPACKED)
        fields = list(_leaves(schema, ""))
        source = Source(
            [name for name, kind in fields if not pa.types.is_nested(kind)], {"format": "parquet"}
        )
        if nested := [name for name, kind in fields if pa.types.is_nested(kind)]:
            source.warnings.append(
                Notice("columns_left_out", f"Columns of lists were left out: {listed(nested)}.")
            )
        for position, kind in enumerate(kind for _, kind in fields if not pa.types.is_nested(kind)):
            _declare(source, position, kind)
        leaves = [metadata.schema.column(index) for index in range(metadata.num_columns)]
        flat = [index for index, leaf in enumerate(leaves) if not leaf.max_repetition_level]
        # As dictionaries, so that a long string repeated a million times is measured before it is copied.
        strings = [index for index in flat if leaves[index].physical_type == "BYTE_ARRAY"]
        reader = pq.ParquetFile(
            file, metadata=metadata, read_dictionary=strings, buffer_size=2**16, pre_buffer=False
        )
    batch_rows = max(min(block_rows(len(flat)), 4 * BLOCK_BYTES * rows // max(size, 1)), 1)
    if source.names:
        batches = reader.reader.iter_batches(
            batch_rows, range(len(groups)), column_indices=flat, use_threads=False
        )
        source.blocks = _blocks(batches, source, limits)
    return source


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if isinstance(error, MemoryError):
            raise
        detail = (
            f"The Parquet file is cut off or damaged ({quoted(error, 120)}). Send it with curl --data-binary."
        )
        raise InvalidInputError("malformed_file", detail) from None


def _leaves(fields: pa.Schema | pa.StructType, prefix: str) -> Iterator[tuple[str, pa.DataType]]:
    for field in fields:
        if pa.types.is_struct(field.type):
            yield from _leaves(field.type, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, getattr(field.type, "storage_type", field.type)


def _declare(source: Source, position: int, kind: pa.DataType) -> None:
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind) or pa.types.is_integer(kind):
        # Left to the survey, which keeps whole numbers too long for a float as codes.
        source.true_numbers.add(position)
    elif pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        source.declared[position] = "date"
    elif not pa.types.is_duration(kind):
        source.declared[position] = "category" if pa.types.is_dictionary(kind) else "string"
    if pa.types.is_floating(kind):
        source.declared[position] = "number"


def _blocks(batches: Iterator[pa.RecordBatch], source: Source, limits: Limits) -> Iterator[Block]:
    unpacked = 0
    with _refusing_damage():
        for batch in batches:
            arrays = [leaf for array in batch.columns for leaf in _flattened(array)]
            size = sum(map(_unpacked_size, arrays))
            unpacked += size
            limits.check_bytes(unpacked, _UNPACKED)
            step = max(len(batch) * 8 * BLOCK_BYTES // max(size, 1), 1)
            for start in range(0, len(batch), step):
                yield [_cells(array.slice(start, step)) for array in arrays]


def _flattened(array: pa.Array) -> list[pa.Array]:
    if pa.types.is_struct(array.type):
        return [leaf for child in array.flatten() for leaf in _flattened(child)]
    return [array]


def _unpacked_size(array: pa.Array) -> int:
    if pa.types.is_dictionary(array.type) and array.dictionary.type in (pa.string(), pa.binary()):
        return int(pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0)
    return int(array.nbytes)


def _cells(array: pa.Array) -> pa.Array:
    if isinstance(array, pa.UuidArray):
        return pa.array([cell and str(cell) for cell in array.to_pylist()], pa.string())
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    kind = array.type
    if pa.types.is_floating(kind):
        # By way of its shortest spelling, a float32 0.1 stays 0.1 and not 0.10000000149.
        return nan_as_null((array if kind == pa.float64() else array.cast(pa.string())).cast(pa.float64()))
    if pa.types.is_duration(kind):
        per_second = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit]
        return pc.divide(array.cast(pa.int64()).cast(pa.float64(), safe=False), per_second)
    if pa.types.is_integer(kind):
        numbers = array.cast(pa.float64(), safe=False)
        if (pc.max(pc.abs(numbers)).as_py() or 0) < LARGEST_EXACT:
            return numbers
    if pa.types.is_timestamp(kind):
        array = array.cast(pa.timestamp("us"), safe=False)
    strings = array.cast(pa.string())
    strings.validate(full=True)
    return strings
