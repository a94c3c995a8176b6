"""Read the columns of a data frame or an array in the user's own process, as the service would read them.

`flat_columns` converts them to Arrow. For training, `read_frame` passes those through Parquet, as an upload
by the client does. For a prediction, `read_by_rules` infers nothing, so no row depends on those beside it.
"""

import io
import json
import math
from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import partial
from types import NoneType
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar
from uuid import UUID

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pyarrow import types
from scipy import sparse

from oddsmith.errors import DataWarning, InvalidInputError, quoted
from oddsmith.tabular.column_types.number import json_number
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.formats.parquet import READ_AS, block_cells, holds_entries
from oddsmith.tabular.ingest.table import TableSummary, read_in_memory
from oddsmith.tabular.names import unique_names
from oddsmith.tabular.options import Limits, ReadOptions, option_text
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.arrays import decoded, map_distinct
from oddsmith.tabular.values.cells import implied_sentinels, leaves
from oddsmith.tabular.values.entries import Entries
from oddsmith.tabular.values.numbers import number_label

FrameColumn: TypeAlias = nw.Series[Any] | NDArray[Any] | sparse.csr_array
"""A sparse matrix counts as one column, whose names are its column numbers from 0."""
Value = TypeVar("Value")

# Arrow keeps Python's objects as they are only if a column's types lie within one of these sets. A float
# beside the others may be NaN, and Arrow refuses any other.
_ALIKE = [{NoneType, float, *own} for own in ([int], [str], [bytes], [list, tuple, np.ndarray])]
_FLAT = (
    types.is_null,
    types.is_boolean,
    types.is_integer,
    types.is_floating,
    types.is_decimal,
    types.is_string,
    types.is_large_string,
    types.is_binary,
    types.is_large_binary,
    types.is_date,
    types.is_timestamp,
    types.is_duration,
)
# If this share of a column's lists of floats has one length, they are vectors and the rest are mistakes.
_SHARE_OF_ONE_LENGTH = 0.9


class FlatColumn(NamedTuple):
    """A FlatColumn holds single values, or lists or maps of numbers. `read_as` adds to their type."""

    cells: pa.Array
    read_as: Literal["category", "mixed"] | None = None


def column_name(label: Any, known: Collection[str] = ()) -> str:
    """Turn the label of a frame's column into a column name.

    The label ("a", "b") becomes `a.b`, unless a `known` column is named as that tuple prints.
    """
    if isinstance(label, tuple) and str(label) not in known:
        return ".".join(filter(None, map(str, label)))
    return "" if json_cell(label) is None else str(label)


def by_unique_name(named: Sequence[tuple[str, Value]]) -> tuple[dict[str, Value], list[DataWarning]]:
    """Key some columns by the names that a file's columns would get. Also warn if any name repeats."""
    names, warnings = unique_names([name for name, _ in named], range(len(named)))
    return {names[at]: column for at, (_, column) in enumerate(named)}, warnings


def flat_columns(columns: Mapping[str, FrameColumn], nested: Collection[str]) -> dict[str, FlatColumn]:
    """Convert columns to Arrow. The dicts of a `nested` one become columns named `outer.inner`."""
    found: list[tuple[str, FlatColumn]] = []
    for name, column in columns.items():
        try:
            found += _flattened(name, column, may_nest=name in nested)
        except (pa.ArrowException, TypeError, UnicodeError) as error:
            detail = f"Column {quoted(name)} cannot be read ({error}). Give it numbers, text, dates or lists."
            raise InvalidInputError("invalid_cell", detail) from error
    return by_unique_name(found)[0]


def _flattened(name: str, column: FrameColumn, *, may_nest: bool) -> Iterator[tuple[str, FlatColumn]]:
    read_as: Literal["category", "mixed"] | None = None
    if isinstance(column, sparse.csr_array):
        yield name, FlatColumn(_matrix_cells(column))
        return
    if isinstance(column, np.ndarray):
        read_as = "mixed" if column.dtype.kind in "SU" else None  # Numpy spells numbers that are beside text.
    elif column.dtype in (nw.Categorical, nw.Enum):
        read_as = "category"
    if (array := _as_arrow(column, may_nest=may_nest)) is not None and not (
        read_as and types.is_temporal(array.type)
    ):
        yield name, FlatColumn(array, read_as)
        return
    cells = [json_cell(cell) for cell in column]
    by_name = {name: cells}
    if may_nest and dict in map(type, cells):
        rows = [dict(leaves({name: cell})) if cell is not None else {} for cell in cells]
        names = dict.fromkeys(each for row in rows for each in row)
        by_name = {each: [row.get(each) for row in rows] for each in names}
    for inner, own in by_name.items():
        array, is_mixed = _from_json(own)
        yield inner, FlatColumn(array, read_as or ("mixed" if is_mixed else None))


def _matrix_cells(matrix: sparse.csr_array) -> pa.Array:
    if not matrix.has_canonical_format:  # scipy takes repeated entries to mean their sum.
        matrix = matrix.copy()
        matrix.sum_duplicates()
    numbers = matrix.data if matrix.dtype == np.float32 else matrix.data.astype(np.float64, copy=False)
    values = block_cells(pa.array(numbers)).to_numpy(zero_copy_only=False)
    return Entries(pa.array(matrix.indices).cast(pa.string()), values, matrix.indptr).to_array()


def _as_arrow(column: FrameColumn, *, may_nest: bool) -> pa.Array | None:
    """Convert a column at once. Return None if Arrow has no flat type for it, or would change its cells."""
    is_array = isinstance(column, np.ndarray)
    native: Any = column if isinstance(column, np.ndarray) else column.to_native()
    kind = str(getattr(native, "dtype", ""))
    if kind == "object":
        found = set(map(type, np.asarray(native)))
        if not any(found <= each for each in _ALIKE):
            return None
    with suppress(pa.ArrowException, TypeError, OverflowError):
        if kind not in ("Object", "Int128", "UInt128"):  # Arrow has no match for these types of polars.
            is_numpy = is_array or kind == "object"
            array = pa.array(native, from_pandas=True) if is_numpy else column.to_arrow()  # type: ignore[union-attr]
            array = decoded(array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array)
            array = array.cast(pa.large_string()) if types.is_string_view(array.type) else array
            if holds_entries(array.type) and (types.is_map(array.type) or not may_nest):
                return block_cells(array)
            if _holds_lists(array) or any(test(array.type) for test in _FLAT):
                return array
    return None


def _holds_lists(array: pa.Array) -> bool:
    """Say whether each cell is a list of numbers."""
    kind = array.type
    is_list = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    return bool(is_list and (types.is_floating(kind.value_type) or types.is_integer(kind.value_type)))


def _from_json(cells: list[Any]) -> tuple[pa.Array, bool]:
    """Return an array, and whether the cells are of mixed types. Such cells become their JSON text."""
    kinds = set(map(type, cells)) - {NoneType}
    if kinds <= {int, float} or kinds in ({bool}, {str}, {list}):
        with suppress(pa.ArrowException, TypeError, OverflowError):
            array = pa.array(cells)
            if list not in kinds or _holds_lists(array):
                return array, False
    return _as_text(cells), not kinds <= {str, list}


def _as_text(cells: Sequence[Any]) -> pa.Array:
    plain = (json_number(cell) if isinstance(cell, float) else cell for cell in cells)
    spelt = [each if isinstance(each, str | None) else json.dumps(each, ensure_ascii=False) for each in plain]
    return pa.array(spelt, pa.large_string())


def _are_vectors(lists: pa.Array) -> bool:
    counts = np.bincount(pc.list_value_length(lists).drop_null().to_numpy(), minlength=2)
    share = _SHARE_OF_ONE_LENGTH if types.is_floating(lists.type.value_type) else 1
    return bool(counts[1:].max() >= max(share * counts.sum(), 1))


def read_frame(
    columns: Mapping[str, FlatColumn], options: ReadOptions
) -> tuple[TableSummary, list[pa.RecordBatch]]:
    """Infer the columns' types and rules as an upload does. Return those, and the typed chunks."""
    fields, arrays, found = [], [], []
    for name, (cells, read_as) in columns.items():
        if _holds_lists(cells) and _are_vectors(cells):
            found.append(f"{name}:vector")
        elif types.is_map(cells.type):
            found.append(f"{name}:sparse")
        elif _holds_lists(cells):
            cells = _as_text(cells.to_pylist())
        fields.append(pa.field(name, cells.type, metadata=read_as and {READ_AS: read_as}))
        arrays.append(cells)
    # Only strings gain enough from a dictionary to repay its making, in a file that is read at once.
    strings = [each.name for each in fields if each.type in (pa.string(), pa.large_string())]
    file = io.BytesIO()
    table = pa.table(arrays, schema=pa.schema(fields))
    pq.write_table(table, file, use_dictionary=strings, compression="none", write_statistics=False)
    # If a column is given two types, the later one holds, so the user's come last.
    options = replace(options, format="parquet", types=f"{option_text(found)},{options.types or ''}")
    return read_in_memory(file.getvalue(), options, Limits())


def read_by_rules(column: Column, cells: pa.Array, first_row: int) -> pa.Array:
    """Read a flat column's cells as a model's `column` reads those of JSON rows, into a chunk's array."""
    kind = type_of(column)
    if kind.is_scalar and types.is_nested(cells.type):
        cells = _as_text(cells.to_pylist())
    elif types.is_timestamp(cells.type):
        # Each time keeps its offset, since it is the column that says whether a local midnight is a date.
        cells = cells.cast(pa.timestamp("us", cells.type.tz), safe=False).cast(pa.string())
    cells = block_cells(cells)
    if types.is_floating(cells.type) and pc.is_inf(cells).true_count:
        cells = cells.cast(pa.string())  # JSON has an infinity only as text.
    if column.type == "number":
        markers = (*column.missing_markers, *map(number_label, implied_sentinels(column)))
        return kind.read_array(replace(column, missing_markers=markers), cells, first_row)
    if column.type == "text" or (column.type == "date" and types.is_floating(cells.type)):
        return map_distinct(cells, partial(kind.read_cell, column), kind.arrow_type, column.name, first_row)
    return kind.read_array(column, cells, first_row)


def json_cell(cell: Any) -> Any:
    """Convert a value from numpy or pandas to what JSON would have carried."""
    if type(cell) in (str, int):
        return cell
    if isinstance(cell, Mapping):
        return {name: json_cell(inner) for name, inner in cell.items()}
    if isinstance(cell, (list, tuple)) or (isinstance(cell, np.ndarray) and cell.ndim):
        return [json_cell(inner) for inner in cell]
    if isinstance(cell, Set):
        return sorted(map(json_cell, cell), key=str)
    if isinstance(cell, Fraction):
        return float(cell)
    if isinstance(cell, Decimal):
        cell = int(cell) if cell.is_finite() and cell == cell.to_integral_value() else float(cell)
    if isinstance(cell, np.floating):  # Its shortest spelling keeps a float32 0.1 at 0.1.
        cell = float(str(cell))
    if isinstance(cell, np.generic):
        cell = (cell.astype(f"{cell.dtype.kind}8[us]") if cell.dtype.kind in "Mm" else cell).item()
    if isinstance(cell, float):
        return cell if math.isfinite(cell) else None if math.isnan(cell) else str(cell)
    if type(cell).__name__ in ("NAType", "NaTType"):  # This goes by name, since pandas may be absent.
        return None
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    is_named = isinstance(cell, UUID | Enum) and not isinstance(cell, str | int)
    if is_named or type(cell).__name__ in ("Period", "Interval"):
        return str(cell)
    return cell.isoformat() if isinstance(cell, date | time) else cell
