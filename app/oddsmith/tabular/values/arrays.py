"""The rules of `cells` over whole Arrow arrays: Arrow reads the plain cells, Python each distinct other."""

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from oddsmith.errors import InvalidInputError, quoted
from oddsmith.tabular.schema import PADDING, Column, DecimalMark
from oddsmith.tabular.values.cells import CellError, level_key, marker_numbers, read_date, read_number
from oddsmith.tabular.values.dates import date_label
from oddsmith.tabular.values.numbers import LONGEST_NUMBER, PLAIN_NUMBERS, number_label
from oddsmith.tabular.values.vectors import VECTORS, vector_texts

LEVELS = pa.dictionary(pa.int32(), pa.string())
TIMESTAMPS = pa.timestamp("us")
ARROW_TYPES = {
    "number": pa.float64(),
    "category": LEVELS,
    "text": pa.string(),
    "date": TIMESTAMPS,
    "vector": VECTORS,
}
PLAIN_TYPES = ARROW_TYPES | {"category": pa.string()}
_LONG_LEVEL = 64

ISO_DATE = r"^[1-9]\d{3}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?$"


def map_distinct(
    cells: pa.Array, read: Callable[[Any], object], kind: pa.DataType, name: str, first_row: int
) -> pa.Array:
    """`read` of every cell, called once for each distinct one. `first_row` counts from 0."""
    encoded = cells.dictionary_encode()
    return expanded(_map_dictionary(encoded, read, kind, name, first_row), encoded.indices)


def map_levels(cells: pa.Array, read: Callable[[Any], str | None], name: str, first_row: int) -> pa.Array:
    """The same, dictionary-encoded."""
    encoded = cells.dictionary_encode()
    levels = _map_dictionary(encoded, read, pa.string(), name, first_row)
    return encoded if levels.equals(encoded.dictionary) else levels.dictionary_encode().take(encoded.indices)


def expanded(values: pa.Array, indices: pa.Array) -> pa.Array:
    """Return `values.take(indices)`, in no more memory than the result needs.

    Arrow reserves the values' mean length for every index, so one long level among a few would take
    gigabytes. Nulls after them bring that mean down.
    """
    spare = len(indices) - len(values)
    if spare > 0 and pa.types.is_string(values.type) and values.nbytes > _LONG_LEVEL * len(values):
        values = pa.concat_arrays([values, pa.nulls(spare, values.type)])
    return values.take(indices)


def decoded(cells: pa.Array) -> pa.Array:
    """Return the same cells without a dictionary."""
    return expanded(cells.dictionary, cells.indices) if pa.types.is_dictionary(cells.type) else cells


def level_counts(cells: pa.DictionaryArray) -> NDArray[np.intp]:
    """How many cells have each entry of the dictionary."""
    return np.bincount(cells.indices.drop_null().to_numpy(), minlength=len(cells.dictionary))


def compacted(cells: pa.DictionaryArray) -> pa.DictionaryArray:
    """With just the levels that are in use in its dictionary, in order of appearance."""
    used = cells.indices.dictionary_encode()
    return pa.DictionaryArray.from_arrays(used.indices, cells.dictionary.take(used.dictionary), safe=False)


def _map_dictionary(
    encoded: pa.DictionaryArray, read: Callable[[Any], object], kind: pa.DataType, name: str, first_row: int
) -> pa.Array:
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
    return pa.array(values, kind)


def null_where(mask: pa.Array, cells: pa.Array) -> pa.Array:
    return pc.if_else(mask, pa.scalar(None, cells.type), cells) if mask.true_count else cells


def nan_as_null(numbers: pa.Array) -> pa.Array:
    return null_where(pc.is_nan(numbers), numbers)


def trimmed(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim(cells, PADDING)


def is_blank(cells: pa.Array) -> pa.Array:
    has_text = pc.binary_length(trimmed(cells)).cast(pa.bool_())
    return pc.or_kleene(cells.is_null(), pc.invert(has_text))


def to_strings(cells: pa.Array) -> pa.Array:
    """Any stored array as strings, numbers and dates in their one canonical spelling."""
    if pa.types.is_floating(cells.type):
        return map_distinct(cells, number_label, pa.string(), "", 0)
    if pa.types.is_timestamp(cells.type):
        return map_distinct(cells, date_label, pa.string(), "", 0)
    return vector_texts(cells) if pa.types.is_list(cells.type) else decoded(cells).cast(pa.string())


def comparable_keys(cells: pa.Array, column: Column) -> pa.Array:
    """Equal for the stored cells that mean the same: a level's `level_key`, and any other cell itself."""
    if column.type == "number":
        return pc.add(cells, 0.0)  # Arrow tells -0.0 from 0.0
    if column.type != "category":
        return cells
    if pa.types.is_dictionary(cells.type):
        return expanded(comparable_keys(cells.dictionary, column), cells.indices)
    # In ASCII it is only a matter of case, which Arrow can see to.
    others = null_where(pc.string_is_ascii(cells), cells)
    keys = map_distinct(others, partial(level_key, column), pa.string(), column.name, 0)
    return pc.coalesce(keys, cells if column.case_sensitive else pc.ascii_lower(cells))


def to_numbers(cells: pa.Array, column: Column, first_row: int) -> pa.Array:
    """Strings or floats as float64, null where missing."""
    read = partial(read_number, column)
    if column.small_percents == 0:  # a plain 0.45 must be refused
        return nan_as_null(map_distinct(cells, read, pa.float64(), column.name, first_row))
    if not pa.types.is_floating(cells.type):
        plain = _cast_plain(cells, column.decimal)
        parsed = map_distinct(null_where(plain.is_valid(), cells), read, pa.float64(), column.name, first_row)
        cells = pc.coalesce(plain, nan_as_null(parsed))
    return without_numbers(cells, marker_numbers(column.missing_markers, column.decimal))


def without_numbers(cells: pa.Array, numbers: Collection[float]) -> pa.Array:
    """Make these numbers null."""
    if not numbers:
        return cells
    # Not pc.is_in, which tells 0.0 from -0.0.
    return null_where(pa.array(np.isin(cells.to_numpy(zero_copy_only=False), list(numbers))), cells)


def without_spellings(cells: pa.Array, spellings: Collection[str]) -> pa.Array:
    """Make these strings null, whatever spaces stand around them."""
    return (
        null_where(pc.is_in(trimmed(cells), pa.array(spellings, pa.string())), cells) if spellings else cells
    )


def _cast_plain(cells: pa.Array, decimal: DecimalMark) -> pa.Array:
    """`parse_plain` of every string."""
    is_plain = pc.match_substring_regex(cells, f"^{PLAIN_NUMBERS[decimal].pattern}$")
    is_short = pc.less_equal(pc.binary_length(cells), LONGEST_NUMBER)
    plain = null_where(pc.invert(pc.and_(is_plain, is_short)), cells)
    if decimal == ",":
        plain = pc.replace_substring(plain, ",", ".")
    numbers = plain.cast(pa.float64())
    return null_where(pc.is_inf(numbers), numbers)


def to_dates(cells: pa.Array, column: Column, first_row: int) -> pa.Array:
    """Strings as timestamps, null where missing."""
    cells = without_spellings(cells, [*column.missing_markers, *filter(None, column.blanks)])
    if (timestamps := iso_dates(cells)) is not None:
        return timestamps
    return map_distinct(cells, partial(read_date, column), TIMESTAMPS, column.name, first_row)


def iso_dates(cells: pa.Array) -> pa.Array | None:
    """The strings as timestamps, if all are in ISO form with no offset."""
    if not pc.match_substring_regex(cells, ISO_DATE).false_count:
        with suppress(pa.ArrowInvalid):
            return cells.cast(TIMESTAMPS)
    return None
