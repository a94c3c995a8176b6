"""Read Parquet files, and keep the column types that they declare."""

from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from oddsmith.errors import DataWarning, InvalidInputError, listed, quoted
from oddsmith.tabular.column_types.vector import vector_warning
from oddsmith.tabular.formats.archives import UNPACKED
from oddsmith.tabular.formats.base import BLOCK_BYTES, RawTable, RowBlock, block_rows, damaged
from oddsmith.tabular.options import Limits, ReadOptions, option_text, with_fix
from oddsmith.tabular.values.arrays import decoded, nan_as_null
from oddsmith.tabular.values.entries import Entries
from oddsmith.tabular.values.numbers import LARGEST_EXACT

_DELTAS = frozenset({"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"})
# In these encodings a few bytes can stand for a long string, any number of times.
_REPEATING = frozenset({"DELTA_BYTE_ARRAY", "PLAIN_DICTIONARY", "RLE_DICTIONARY"})
_FEWEST_BATCH_ROWS = 64
# A block has this many times the usual cells, since no cell becomes a Python object.
_BLOCK_SCALE = 5
_BINARY_KINDS = (
    pa.types.is_binary,
    pa.types.is_large_binary,
    pa.types.is_fixed_size_binary,
    pa.types.is_binary_view,
)
_NUMBER_KINDS = pa.types.is_floating, pa.types.is_decimal, pa.types.is_integer
# Parquet has no type for numbers that are levels, or for mixed cells, so a field's metadata may say it.
READ_AS = b"oddsmith:read_as"
_CONTROL = r"[\x01-\x08\x0e-\x19]"


def read_parquet(file: IO[bytes], options: ReadOptions, limits: Limits) -> RawTable:
    with _refusing_damage():
        described = _open(file)
        metadata, schema = described.metadata, described.schema_arrow
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        rows, size = sum(group.num_rows for group in groups), sum(group.total_byte_size for group in groups)
        limits.check_shape(rows, metadata.num_columns)
        limits.check_bytes(max(size, rows * metadata.num_columns), UNPACKED)
        raw, wanted = _describe(schema, options)
        strings = [index for index in wanted if metadata.schema.column(index).physical_type == "BYTE_ARRAY"]
        # An entry of a map is one cell, so its name is not counted.
        counted = [
            index for index in wanted if not metadata.schema.column(index).path.endswith("key_value.key")
        ]
        values = sum(group.column(index).num_values for group in groups for index in counted)
        limits.check_cells(values)
        dictionaries, safe_rows = _plan_strings(groups, strings, limits)
        reader = _open(file, metadata=metadata, read_dictionary=dictionaries)
    rows_by_size = 4 * BLOCK_BYTES * rows // max(size, 1)
    batch_rows = max(min(block_rows(values // max(_BLOCK_SCALE * rows, 1)), rows_by_size), 1)
    if raw.names:
        batches = reader.reader.iter_batches(
            min(batch_rows, safe_rows or batch_rows),
            range(len(groups)),
            column_indices=wanted,
            use_threads=False,
        )
        raw.blocks = _blocks(_joined(batches, batch_rows) if safe_rows else batches, raw, limits)
    return raw


def _describe(schema: pa.Schema, options: ReadOptions) -> tuple[RawTable, list[int]]:
    """Return the names and declared types of the columns that can be read, and their indices in the file."""
    raw = RawTable([], {"format": "parquet"}, indexes=_pandas_indexes(schema))
    wanted, left_out, index = list[int](), {}, 0
    for name, kind, read_as in _leaves(schema, "", options):
        asked = options.asked_type(name) if pa.types.is_nested(kind) else None
        wants_vectors = asked == "vector"
        if asked == "sparse":
            if not holds_entries(kind):
                detail = f"Column {quoted(name)} is a {quoted(kind)}. Save it as a map of names to numbers."
                raise InvalidInputError("invalid_cell", detail)
            raw.declared[len(raw.names)] = "sparse"
            raw.names.append(name)
            wanted += range(index, index + _leaf_count(kind))
        elif not pa.types.is_nested(kind) or (wants_vectors and _is_list_of_numbers(kind)):
            _declare(raw, len(raw.names), kind, read_as)
            raw.names.append(name)
            wanted.append(index)
        elif wants_vectors:
            detail = f"Column {quoted(name)} is a {quoted(kind)}. For vectors, save flat lists of numbers."
            raise InvalidInputError("invalid_cell", detail)
        else:
            left_out[name] = kind
        index += _leaf_count(kind)
    if left_out:
        message = f"Columns of lists were left out: {listed(left_out)}."
        raw.warnings.append(DataWarning("columns_left_out", message))
    raw.warnings += (
        vector_warning(name, "holds lists of numbers, and was left out")
        for name, kind in left_out.items()
        if _is_list_of_numbers(kind)
    )
    for name in (name for name, kind in left_out.items() if holds_entries(kind)):
        lead = f"Column {quoted(name)} maps names to numbers, and was left out. To keep it,"
        raw.warnings.append(with_fix("looks_sparse", lead, name, types=option_text([f"{name}:sparse"])))
    return raw, wanted


def holds_entries(kind: pa.DataType) -> bool:
    """Say whether a type can hold sparse cells: a map of numbers, or a struct, as pandas saves dicts."""
    if pa.types.is_struct(kind):
        return all(_is_number(field.type) or pa.types.is_null(field.type) for field in kind)
    if not (pa.types.is_map(kind) and _is_number(kind.item_type)):
        return False
    keys = getattr(kind.key_type, "value_type", kind.key_type)
    return keys in (pa.string(), pa.large_string()) or bool(pa.types.is_integer(keys))


def _is_number(kind: pa.DataType) -> bool:
    return any(is_kind(kind) for is_kind in _NUMBER_KINDS)


def _is_list_of_numbers(kind: pa.DataType) -> bool:
    items = kind.field(0).type if kind.num_fields == 1 else pa.null()
    return bool(pa.types.is_floating(items) or pa.types.is_integer(items))


def _leaf_count(kind: pa.DataType) -> int:
    kind = getattr(kind, "storage_type", kind)
    return sum(_leaf_count(kind.field(at).type) for at in range(kind.num_fields)) or 1


def _open(file: IO[bytes], **options: object) -> pq.ParquetFile:
    # In nanoseconds, the INT96 times of Spark and Hive would wrap around outside the years 1677 to 2262.
    return pq.ParquetFile(
        file,
        coerce_int96_timestamp_unit="us",
        page_checksum_verification=True,
        buffer_size=2**16,
        pre_buffer=False,
        **options,
    )


def _pandas_indexes(schema: pa.Schema) -> set[str]:
    with suppress(ValueError, KeyError, TypeError):  # Any writer may have put anything in the metadata.
        return {name for name in schema.pandas_metadata["index_columns"] if isinstance(name, str)}
    return set()


def _plan_strings(
    groups: list[pq.RowGroupMetaData], strings: list[int], limits: Limits
) -> tuple[list[int], int | None]:
    """Return the string columns to read as dictionaries, and any limit on the rows to read at once.

    As a dictionary, a long string repeated a million times is measured before it is copied. Arrow cannot read
    a delta encoding that way, and then the only bound is that no string is longer than its column chunk.
    """
    chunks = {index: [group.column(index) for group in groups] for index in strings}
    encodings = {index: {name for chunk in own for name in chunk.encodings} for index, own in chunks.items()}
    if not any(used & _DELTAS and used & _REPEATING for used in encodings.values()):
        return [index for index in strings if not encodings[index] & _DELTAS], None
    longest_row = sum(max(chunk.total_uncompressed_size for chunk in own) for own in chunks.values())
    return [], max(limits.max_held_bytes // max(longest_row, 1), _FEWEST_BATCH_ROWS)


def _joined(batches: Iterator[pa.RecordBatch], rows: int) -> Iterator[pa.RecordBatch]:
    held: list[pa.RecordBatch] = []
    count = size = 0
    for batch in batches:
        held.append(batch)
        count, size = count + len(batch), size + batch.get_total_buffer_size()
        if count >= rows or size > BLOCK_BYTES:
            yield pa.concat_batches(held) if len(held) > 1 else batch
            held, count, size = [], 0, 0
    if held:
        yield pa.concat_batches(held)


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if isinstance(error, MemoryError):
            raise
        if isinstance(error, pa.ArrowNotImplementedError) or "Not yet implemented" in str(error):
            detail = f"Arrow cannot read this Parquet ({quoted(error, 120)}). Write it in another encoding."
            raise InvalidInputError("unknown_format", detail) from None
        raise damaged("Parquet file", error) from None


def _leaves(
    fields: pa.Schema | pa.StructType, prefix: str, options: ReadOptions
) -> Iterator[tuple[str, pa.DataType, bytes | None]]:
    for field in fields:
        if pa.types.is_struct(field.type) and options.asked_type(prefix + field.name) != "sparse":
            yield from _leaves(field.type, f"{prefix}{field.name}.", options)
        else:
            read_as = (field.metadata or {}).get(READ_AS)
            yield prefix + field.name, getattr(field.type, "storage_type", field.type), read_as


def _declare(raw: RawTable, position: int, kind: pa.DataType, read_as: bytes | None) -> None:
    if read_as == b"category":
        raw.categories.add(position)
    if read_as == b"mixed" or _is_number(kind):
        # The type is left to inference, which keeps whole numbers that are too long for a float as codes.
        raw.decimal_point_columns.add(position)
    elif pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        raw.declared[position] = "date"
    elif not (pa.types.is_duration(kind) or pa.types.is_boolean(kind)):
        raw.declared[position] = "category" if pa.types.is_dictionary(kind) else "string"
    if pa.types.is_floating(kind):
        raw.declared[position] = "number"


def _blocks(batches: Iterator[pa.RecordBatch], raw: RawTable, limits: Limits) -> Iterator[RowBlock]:
    unpacked, sparse = 0, {raw.names[at] for at, kind in raw.declared.items() if kind == "sparse"}
    with _refusing_damage():
        for batch in batches:
            arrays = list(_flattened(batch.columns, batch.schema.names, sparse))
            size = sum(map(_unpacked_size, arrays))
            unpacked += size
            limits.check_bytes(unpacked, UNPACKED)
            step = max(len(batch) * 8 * BLOCK_BYTES // max(size, 1), 1)
            for start in range(0, len(batch), step):
                yield [_column(array.slice(start, step), at, raw) for at, array in enumerate(arrays)]
    binary = [raw.names[position] for position in sorted(raw.left_out)]
    if len(binary) == len(raw.names):
        detail = (
            f"The Parquet file has only binary data, in {listed(binary)}. Upload one with text or numbers."
        )
        raise InvalidInputError("no_rows", detail)
    if binary:
        message = f"Columns of binary data, which is not text, were left out: {listed(binary)}."
        raw.warnings.append(DataWarning("columns_left_out", message))


def _column(array: pa.Array, position: int, raw: RawTable) -> pa.Array:
    """Convert one column of a block. Leave out a binary column, unless it is text from an older writer."""
    kind = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
    if not any(is_kind(getattr(kind, "storage_type", kind)) for is_kind in _BINARY_KINDS):
        return block_cells(array)
    if position not in raw.left_out:
        with suppress(pa.ArrowInvalid):
            cells = block_cells(array)
            controls = pc.match_substring_regex(cells, _CONTROL)
            if controls.true_count <= controls.false_count:
                return cells
    raw.left_out.add(position)
    return pa.nulls(len(array), pa.string())


def _flattened(
    arrays: Iterable[pa.Array], names: Iterable[str], sparse: Container[str]
) -> Iterator[pa.Array]:
    for array, name in zip(arrays, names, strict=True):
        if pa.types.is_struct(array.type) and name not in sparse:
            yield from _flattened(array.flatten(), (f"{name}.{each.name}" for each in array.type), sparse)
        else:
            yield array


def _unpacked_size(array: pa.Array) -> int:
    if pa.types.is_map(array.type):
        return _unpacked_size(array.keys) + _unpacked_size(array.items)
    if pa.types.is_dictionary(array.type) and array.dictionary.type in (pa.string(), pa.binary()):
        return int(pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0)
    return int(array.nbytes)


def block_cells(array: pa.Array) -> pa.Array:
    """Convert an array of a flat type, of lists of numbers or of entries to the cells of a `RowBlock`."""
    if isinstance(array, pa.UuidArray):
        return pa.array([cell and str(cell) for cell in array.to_pylist()], pa.string())
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    array = decoded(array)
    kind = array.type
    if holds_entries(kind):
        return _entries(array)._replace(is_missing=array.is_null().to_numpy(zero_copy_only=False)).to_array()
    if pa.types.is_nested(kind):
        numbers = _doubles(array.flatten())
        ends = np.cumsum([0, *pc.list_value_length(array).fill_null(0).to_numpy()], dtype=np.int32)
        return pa.ListArray.from_arrays(ends, numbers, mask=array.is_null())
    if pa.types.is_floating(kind):
        # By way of its shortest spelling, a float32 0.1 stays 0.1 and not 0.10000000149.
        doubles = array if kind == pa.float64() else array.cast(pa.string()).cast(pa.float64())
        return nan_as_null(doubles)
    if pa.types.is_duration(kind):
        per_second = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit]
        return pc.divide(array.cast(pa.int64()).cast(pa.float64(), safe=False), per_second)
    if pa.types.is_integer(kind):
        numbers = array.cast(pa.float64(), safe=False)
        if (pc.max(pc.abs(numbers)).as_py() or 0) < LARGEST_EXACT:
            return numbers
    if pa.types.is_timestamp(kind):
        array = array.cast(pa.timestamp("us", kind.tz), safe=False)
        array = array if _holds_local_days(array) else array.cast(pa.timestamp("us"))
    strings = array.cast(pa.string())
    strings.validate(full=True)
    return strings


def _doubles(numbers: pa.Array) -> pa.Array:
    is_float = pa.types.is_floating(numbers.type)
    return block_cells(numbers) if is_float else numbers.cast(pa.float64(), safe=False)


def _entries(array: pa.Array) -> Entries:
    """Return the entries of a map or of a struct. A struct's field is null in the rows that lack its name."""
    if pa.types.is_struct(array.type):
        columns = [
            pc.if_else(each.is_null(), 0.0, _doubles(each)).to_numpy(zero_copy_only=False)
            for each in array.flatten()
        ]
        return Entries.of_columns([field.name for field in array.type], columns, len(array))
    bounds = array.offsets.to_numpy()
    names, numbers = (each[bounds[0] : bounds[-1]] for each in (array.keys, array.items))
    names = decoded(names).cast(pa.string())
    names.validate(full=True)
    return Entries(names, _doubles(numbers).to_numpy(zero_copy_only=False), bounds - bounds[0])


def _holds_local_days(times: pa.Array) -> bool:
    """Say whether all the times are midnight in their own zone, and that zone is not UTC.

    The caller then keeps their offset, so that type inference can read them as dates.
    """
    if times.type.tz is None:
        return False
    with suppress(pa.ArrowInvalid):  # This machine may not know the zone.
        local = pc.local_timestamp(times)
        is_shifted = not local.equals(times.cast(local.type))
        return is_shifted and bool(local.equals(pc.floor_temporal(local, unit="day")))
    return False
