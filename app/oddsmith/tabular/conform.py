"""Reads a stored column by the rules of another: a model's, or that of the dataset it is appended to.

A file is typed on its own, so its column may have been given another type, or have lost
something that the wanted column kept. What can be restored is restored; the rest is refused.
`first_row` is the chunk's offset in its dataset, from 0. Messages count rows from 1.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from oddsmith.errors import InvalidInputError, listed, quoted
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.arrays import LEVELS, TIMESTAMPS, map_distinct, to_numbers, to_strings
from oddsmith.tabular.values.cells import is_marker, read_date, read_level, read_number, read_text, respell
from oddsmith.tabular.values.vectors import to_vectors

_VALUES = ("number", "date")


def as_numbers(array: pa.Array, stored: Column, wanted: Column, first_row: int) -> NDArray[np.float64]:
    """NaN where missing. The result may be a read-only view of `array`."""
    array = _comparable(array, stored, wanted)
    if stored.type == "number" and wanted.type != "date":
        numbers = to_numbers(array, wanted, first_row) if wanted.missing_markers else array
    elif stored.type == "date" and _reads_alike(stored, wanted):
        numbers = pc.divide(array.cast(pa.int64()).cast(pa.float64(), safe=False), 1e6)
    else:
        cells = to_strings(array) if stored.type == "date" else array
        numbers = map_distinct(cells, partial(read_number, wanted), pa.float64(), stored.name, first_row)
    values: NDArray[np.float64] = numbers.to_numpy(zero_copy_only=False)
    return values


def as_levels(array: pa.Array, stored: Column, wanted: Column, first_row: int) -> pa.DictionaryArray:
    """Levels, null where missing. Two with the same `level_key` are one level."""
    if stored.type == "category" and _reads_alike(stored, wanted):
        return array
    return _as_strings(read_level, LEVELS, array, stored, wanted, first_row)


def as_text(array: pa.Array, stored: Column, wanted: Column, first_row: int) -> pa.StringArray:
    """Free text, null where missing."""
    if stored.type == "text" and _reads_alike(stored, wanted):
        return array
    return _as_strings(read_text, pa.string(), array, stored, wanted, first_row)


def as_vectors(array: pa.Array, stored: Column, wanted: Column, first_row: int) -> pa.ListArray:
    """Null where missing. Vectors that were uploaded as text are read now."""
    is_checked = stored.type == "vector" and stored.dimensions == wanted.dimensions
    return array if is_checked else to_vectors(array, replace(wanted, name=stored.name), first_row)


def as_cells(array: pa.Array, stored: Column, wanted: Column, first_row: int) -> pa.Array:
    """Of the wanted column's own type, but with levels as plain strings."""
    if wanted.type == "number":
        return pa.array(as_numbers(array, stored, wanted, first_row), from_pandas=True)
    if wanted.type == "vector":
        return as_vectors(array, stored, wanted, first_row)
    if wanted.type != "date":
        read = as_levels if wanted.type == "category" else as_text
        return read(array, stored, wanted, first_row).cast(pa.string())
    array = _comparable(array, stored, wanted)
    if _reads_alike(stored, wanted):
        return array
    return map_distinct(to_strings(array), partial(read_date, wanted), TIMESTAMPS, stored.name, first_row)


def _reads_alike(stored: Column, wanted: Column) -> bool:
    return (
        stored.type == wanted.type
        and stored.case_sensitive == wanted.case_sensitive
        and set(wanted.missing_markers) <= set(stored.missing_markers)
    )


def _as_strings(
    read: Callable[[Column, object], str | None],
    kind: pa.DataType,
    array: pa.Array,
    stored: Column,
    wanted: Column,
    first_row: int,
) -> pa.Array:
    array = _comparable(array, stored, wanted)

    def read_date_label(label: str) -> str | None:
        return read(wanted, respell(wanted, label))

    if stored.type == "date":
        strings = map_distinct(to_strings(array), read_date_label, kind, stored.name, first_row)
    else:
        strings = map_distinct(array, partial(read, wanted), kind, stored.name, first_row)
    if array.null_count and (level := _level_read_as_missing(stored, wanted)):
        return pc.if_else(array.is_null(), level, strings.cast(pa.string())).cast(kind)
    return strings


def _level_read_as_missing(stored: Column, wanted: Column) -> str | None:
    """A spelling such as "NA" is missing among numbers, but a level in the wanted category."""
    if wanted.type in _VALUES:
        return None
    levels = [blank for blank in stored.blanks if blank and not is_marker(wanted, blank)]
    if levels and len(stored.blanks) > 1:
        cause = f"was read as {stored.type}s, so {listed(levels)} became missing, but should be a level"
        _refuse(stored, cause, "types=" + quoted(f"{stored.name}:{wanted.type}"))
    return levels[0] if levels else None


def _comparable(array: pa.Array, stored: Column, wanted: Column) -> pa.Array:
    """45% is 0.45 in a workbook, and 45 in the CSV that is saved from it."""
    _refuse_losses(stored, wanted)
    if stored.unit == "%" and wanted.fractions:
        return pc.divide(array, 100.0)
    if stored.fractions and wanted.unit == "%":
        return pc.round(pc.multiply(array, 100.0), 12)  # 0.07 x 100 is not quite 7.
    return array


def require_single_values(column: Column) -> None:
    if column.type == "vector":
        raise InvalidInputError(
            "unsuitable_column",
            f"Column {quoted(column.name)} holds vectors, and here each cell must be one value. Name another "
            "column, or upload this one with another type.",
        )


def _refuse_losses(stored: Column, wanted: Column) -> None:
    require_single_values(stored)
    if stored.merged and wanted.case_sensitive and wanted.type == "category":
        _refuse(stored, "had its letter case merged, but case should be told apart", "case_sensitive=true")
    if stored.type != wanted.type or stored.type not in _VALUES:
        return
    if stored.unit and wanted.unit and stored.unit != wanted.unit:
        cause = f"is in {quoted(stored.unit)}, but should be in {quoted(wanted.unit)}"
        _refuse(stored, cause, "its numbers converted")
    if stored.unit == "%" and wanted.proportions:
        _refuse(stored, "is in percent, but should hold plain numbers up to 1", "its numbers converted")
    if stored.guessed and stored.type == "number" and stored.decimal != wanted.decimal:
        cause = f"was guessed to have the decimal mark {quoted(stored.decimal)}, unlike the earlier data"
        _refuse(stored, cause, 'the option decimal= as "," or ".", to say which it has')
    if stored.guessed and wanted.whole and not stored.whole:
        cause = (
            "was guessed to have decimals, but the earlier data had whole numbers, so they may be thousands"
        )
        _refuse(stored, cause, 'the option decimal= as "," or ".", to say which mark it has')
    if stored.guessed and stored.type == "date" and stored.day_first != wanted.day_first:
        cause = "was guessed to have day and month in another order than the earlier data"
        _refuse(stored, cause, "date_order=dmy or date_order=mdy to say which it has")


def _refuse(stored: Column, cause: str, remedy: str) -> NoReturn:
    detail = f"Column {quoted(stored.name)} of this dataset {cause}. Upload it again with {remedy}."
    raise InvalidInputError("column_read_differently", detail)
