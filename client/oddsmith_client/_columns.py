"""This module reads a frame's columns as Arrow arrays or plain cells, for both uploads and predictions.

A column stays in Arrow only if the service reads its type from Parquet as it reads its cells from JSON. Any
other column goes through `plain`, so a cell means the same in training and in a prediction.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date
from itertools import islice
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from oddsmith_client._cells import are_vectors, is_missing, plain

Cells: TypeAlias = pa.Array | list[Any]

# Parquet has no type for numbers that are levels, or for mixed cells, so a field's metadata says it.
_READ_AS = "oddsmith:read_as"
_SCALARS = (
    types.is_null,
    types.is_boolean,
    types.is_integer,
    types.is_floating,
    types.is_decimal,
    types.is_string,
    types.is_large_string,
    types.is_binary,
    types.is_large_binary,
    types.is_temporal,
)
_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_CELLS_SAMPLED = 1000
# A few short lists may have one length by chance. As text they can be appended to a column of any type.
_FEWEST_NUMBERS_IN_ARROW = 10_000
# Arrow would change the cells of some other types, and of a mixture: a date beside a time drops the time.
_UNIFORM = [{kind} for kind in (str, bytes, bool, int, float, date)]


def cells_of(column: Any, *, keeps_structs: bool = False) -> tuple[Cells, bool]:
    """Return the cells of a column of pandas, polars or Arrow, and whether it is categorical."""
    array = _to_arrow(column)
    is_categorical = str(getattr(column, "dtype", "")) == "category"
    if array is None:
        return column.to_list(), is_categorical
    if types.is_run_end_encoded(array.type):
        array = pc.run_end_decode(array)
    if types.is_dictionary(array.type):
        is_categorical = True
        if _is_text(array.type.value_type):
            return array, True
        array = array.dictionary_decode()
    kind = array.type
    if types.is_string_view(kind):
        array = array.cast(pa.large_string())
    elif types.is_duration(kind):
        array = pc.divide(array.cast(pa.int64()).cast(pa.float64(), safe=False), _PER_SECOND[kind.unit])
    elif types.is_timestamp(kind) and kind.unit == "ns":
        array = array.cast(pa.timestamp("us", kind.tz), safe=False)
    elif types.is_time64(kind):
        array = array.cast(pa.time64("us"), safe=False)
    kind = array.type
    is_spelt_otherwise = (
        types.is_time(kind) or types.is_interval(kind) or (is_categorical and types.is_temporal(kind))
    )
    is_nested = _holds_numbers(kind) or _maps_to_numbers(kind) or (keeps_structs and types.is_struct(kind))
    if is_nested or (any(test(kind) for test in _SCALARS) and not is_spelt_otherwise):
        return array, is_categorical
    return as_list(array), is_categorical


def is_sparse(column: Any) -> bool:
    return type(getattr(column, "dtype", None)).__name__ == "SparseDtype"


def as_list(cells: Cells) -> list[Any]:
    """Return the cells as Python values. A float32 goes through text, so 0.1 stays 0.1, as in an upload."""
    if isinstance(cells, list):
        return cells
    if cells.type == pa.float32():
        cells = cells.cast(pa.string()).cast(pa.float64())
    elif _holds_numbers(cells.type) and cells.type.value_type == pa.float32():
        cells = cells.cast(pa.large_list(pa.string())).cast(pa.large_list(pa.float64()))
    elif _maps_to_numbers(cells.type):
        if cells.type.item_type == pa.float32():
            keys = cells.type.key_type
            cells = cells.cast(pa.map_(keys, pa.string())).cast(pa.map_(keys, pa.float64()))
        return list(cells.to_pylist(maps_as_pydicts="strict"))
    elif types.is_struct(cells.type):
        names = [field.name for field in cells.type]
        fields = [as_list(cells_of(pa.chunked_array([each]))[0]) for each in cells.flatten()]
        return [
            dict(zip(names, row, strict=True)) for _, *row in zip(range(len(cells)), *fields, strict=True)
        ]
    return list(cells.to_pylist())


def parquet_columns(name: str, column: Any, *, stays_whole: bool) -> Iterator[tuple[pa.Field, pa.Array, str]]:
    """Yield the field and array of each column that this one becomes, and any type that must be asked for.

    If the column `stays_whole`, its dicts are the cells of a sparse column, and become no columns.
    """
    cells, is_categorical = cells_of(column, keeps_structs=stays_whole)
    if not isinstance(cells, list) and (types.is_map(cells.type) or types.is_struct(cells.type)):
        yield pa.field(name, cells.type), cells, "sparse"
        return
    if stays_whole and isinstance(cells, list):
        cells = [_spelt(cell) if isinstance(cell, dict) else cell for cell in plain(cells)]
    for leaf_name, leaf in _leaves(name, cells):
        is_vector = is_mixed = False
        if isinstance(leaf, list) or _holds_numbers(leaf.type):
            sample = _first_filled(leaf)
            is_vector = not is_categorical and are_vectors(sample)
            is_large = is_vector and len(leaf) * len(sample[0]) >= _FEWEST_NUMBERS_IN_ARROW
            array = _as_vectors(leaf) if is_large else None
            leaf, is_mixed = _typed(as_list(leaf)) if array is None else (array, False)
        metadata = (
            {_READ_AS: "category" if is_categorical else "mixed"} if is_categorical or is_mixed else None
        )
        yield pa.field(leaf_name, leaf.type, metadata=metadata), leaf, "vector" if is_vector else ""


def _to_arrow(column: Any) -> pa.Array | None:
    """Convert a column to Arrow. Return None if Arrow has no type for it, or would change its cells."""
    if isinstance(column, pa.ChunkedArray):
        return column.combine_chunks() if column.num_chunks != 1 else column.chunk(0)
    with suppress(pa.ArrowException, TypeError, OverflowError):
        if hasattr(type(column), "to_arrow"):  # polars
            return None if str(column.dtype) in ("Object", "Int128", "UInt128") else column.to_arrow()
        column = column.sparse.to_dense() if is_sparse(column) else column
        values = column.cat.categories if column.dtype == "category" else column
        if values.dtype == object and set(map(type, values.dropna())) not in _UNIFORM:
            return None
        array = pa.array(column, from_pandas=True)
        array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
        # Arrow holds the periods and intervals of pandas as bare numbers.
        return None if "pandas." in str(array.type) else array
    return None


def _is_text(kind: pa.DataType) -> bool:
    return bool(types.is_string(kind) or types.is_large_string(kind))


def _holds_numbers(kind: pa.DataType) -> bool:
    is_list = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    return bool(is_list and (types.is_floating(kind.value_type) or types.is_integer(kind.value_type)))


def _maps_to_numbers(kind: pa.DataType) -> bool:
    return bool(
        types.is_map(kind) and (types.is_floating(kind.item_type) or types.is_integer(kind.item_type))
    )


def holds_objects(column: Any) -> bool:
    """Say whether a column has dicts, which an upload would split into columns."""
    kind = str(column.type if isinstance(column, pa.ChunkedArray) else column.dtype).lower()
    return kind.startswith("struct") or (
        kind == "object" and any(isinstance(each, Mapping) for each in column)
    )


def _leaves(name: str, cells: Cells) -> Iterator[tuple[str, Cells]]:
    """Split a column of dicts into columns named `outer.inner`, as the service does with JSON."""
    if not isinstance(cells, list) or not any(isinstance(cell, Mapping) for cell in cells):
        yield name, cells
        return
    cells = plain(cells)
    others = [None if isinstance(cell, dict) else cell for cell in cells]
    if any(cell is not None for cell in others):
        yield name, others
    objects = [cell if isinstance(cell, dict) else {} for cell in cells]
    for key in dict.fromkeys(key for each in objects for key in each):
        yield from _leaves(f"{name}.{key}", [each.get(key) for each in objects])


def _first_filled(cells: Cells) -> list[Any]:
    if isinstance(cells, list):
        return list(islice((cell for cell in cells if not is_missing(cell)), _CELLS_SAMPLED))
    return list(cells.drop_null()[:_CELLS_SAMPLED].to_pylist())


def _as_vectors(cells: Cells) -> pa.Array | None:
    if not isinstance(cells, list):
        return cells
    with suppress(pa.ArrowException, TypeError, OverflowError):
        array = pa.array([None if is_missing(cell) else cell for cell in cells])
        return array if _holds_numbers(array.type) else None
    return None


def _typed(cells: list[Any]) -> tuple[pa.Array, bool]:
    """Return an array, and whether the cells are of mixed types. Such cells, and lists, become text."""
    cells = plain(cells)
    kinds = set(map(type, cells)) - {type(None)}
    if kinds <= {int, float} or kinds in ({bool}, {str}):
        with suppress(pa.ArrowInvalid, OverflowError):  # a whole number may be too long
            return pa.array(cells), False
    spelt = [cell if cell is None or isinstance(cell, str) else _spelt(cell) for cell in cells]
    return pa.array(spelt, pa.large_string()), not kinds <= {str, list}


def _spelt(cell: Any) -> str:
    is_whole = isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53
    return json.dumps(int(cell) if is_whole else cell, ensure_ascii=False)
