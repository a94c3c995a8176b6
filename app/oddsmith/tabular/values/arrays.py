"""The rules of `cells` over whole Arrow arrays: Arrow reads the plain cells, Python each distinct other."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.errors import InvalidInputError, quoted
from oddsmith.tabular.schema import PADDING, Column
from oddsmith.tabular.values.cells import CellError, marker_numbers, read_date, read_number
from oddsmith.tabular.values.dates import date_label
from oddsmith.tabular.values.numbers import number_label

LEVELS = pa.dictionary(pa.int32(), pa.string())
MOMENTS = pa.timestamp("us")
ARROW_TYPES = {"number": pa.float64(), "category": LEVELS, "text": pa.string(), "date": MOMENTS}

ISO_DATE = r"^[1-9]\d{3}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?$"
_PLAIN_NUMBER = {mark: rf"^-?\d{{1,30}}([{mark}]\d{{1,30}})?([eE][+-]?\d\d?)?$" for mark in ".,"}


def map_distinct(
    cells: pa.Array, read: Callable[[Any], object], kind: pa.DataType, name: str, first_row: int
) -> pa.Array:
    """`read` of every cell, called once for each distinct one. `first_row` counts from 0."""
    encoded = cells if pa.types.is_dictionary(cells.type) else cells.dictionary_encode()
    values: list[object] = []
    for code, cell in enumerate(encoded.dictionary.to_pylist()):
        try:
            values.append(read(cell))
        except CellError as error:
            # A slice keeps its parent's dictionary, with entries that none of its rows use.
            if (row := pc.index(encoded.indices, code).as_py()) >= 0:
                where = f"Row {first_row + row + 1}, column {quoted(name)}"
                raise InvalidInputError("invalid_cell", f"{where}: {error}") from None
            values.append(None)
    return pa.array(values, kind).take(encoded.indices)


def null_where(mask: pa.Array, cells: pa.Array) -> pa.Array:
    return pc.if_else(mask, pa.scalar(None, cells.type), cells) if mask.true_count else cells


def nan_as_null(numbers: pa.Array) -> pa.Array:
    return null_where(pc.is_nan(numbers), numbers)


def trimmed(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim(cells, PADDING)


def is_blank(cells: pa.Array) -> pa.Array:
    return pc.or_kleene(cells.is_null(), pc.invert(pc.binary_length(trimmed(cells)).cast(pa.bool_())))


def spelled(cells: pa.Array) -> pa.Array:
    """Any stored array as strings, numbers and dates in their one canonical spelling."""
    if pa.types.is_floating(cells.type):
        return map_distinct(cells, number_label, pa.string(), "", 0)
    if pa.types.is_timestamp(cells.type):
        return map_distinct(cells, date_label, pa.string(), "", 0)
    return cells.cast(pa.string())


def to_numbers(cells: pa.Array, column: Column, first_row: int) -> pa.Array:
    """Strings or floats as float64, null where missing."""
    if not pa.types.is_floating(cells.type):
        plain = pc.match_substring_regex(cells, _PLAIN_NUMBER[column.decimal])
        easy = null_where(pc.invert(plain), cells)
        if column.decimal == ",":
            easy = pc.replace_substring(easy, ",", ".")
        read = partial(read_number, column)
        rest = map_distinct(null_where(plain, cells), read, pa.float64(), column.name, first_row)
        cells = pc.coalesce(easy.cast(pa.float64()), nan_as_null(rest))
    if markers := marker_numbers(column.missing_markers, column.decimal):
        # Not pc.is_in, which tells 0.0 from -0.0.
        cells = null_where(pa.array(np.isin(cells.to_numpy(zero_copy_only=False), list(markers))), cells)
    return cells


def to_dates(cells: pa.Array, column: Column, first_row: int) -> pa.Array:
    """Strings as timestamps, null where missing."""
    if not column.missing_markers and (moments := iso_dates(cells)) is not None:
        return moments
    return map_distinct(cells, partial(read_date, column), MOMENTS, column.name, first_row)


def iso_dates(cells: pa.Array) -> pa.Array | None:
    """The strings as timestamps, if all are in ISO form with no offset."""
    if not pc.match_substring_regex(cells, ISO_DATE).false_count:
        with suppress(pa.ArrowInvalid):
            return cells.cast(MOMENTS)
    return None
