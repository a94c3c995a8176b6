"""Transform Arrow arrays of cells: map a Python function over them, blank some, or escape them for CSV."""

from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from oddsmith.errors import InvalidInputError, quoted
from oddsmith.tabular.schema import PADDING
from oddsmith.tabular.values.cells import CellError
from oddsmith.tabular.values.dates import date_label
from oddsmith.tabular.values.numbers import number_label

LEVELS = pa.dictionary(pa.int32(), pa.string())
TIMESTAMPS = pa.timestamp("us")
_LONG_LEVEL = 64

ISO_DATE = r"^[1-9]\d{3}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?$"

# A spreadsheet runs such text as a formula. Leading apostrophes match too, so that escaping is reversible.
_FORMULA = r"^'*([\t\r\n]|[\s\p{Z}]*[=+\-@\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}])"
_SIGNED_NUMBER = r"^[+-]\d+(\.\d+)?$"


def map_distinct(
    cells: pa.Array, read: Callable[[Any], object], kind: pa.DataType, name: str, first_row: int
) -> pa.Array:
    """Apply `read` to every cell, calling it once for each distinct one, and return an array of `kind`.

    A `CellError` is reported with the column's `name` and the cell's row. `first_row` counts from 0.
    """
    encoded = cells.dictionary_encode()
    return expanded(_map_dictionary(encoded, read, kind, name, first_row), encoded.indices)


def map_levels(cells: pa.Array, read: Callable[[Any], str | None], name: str, first_row: int) -> pa.Array:
    """Apply `read` as `map_distinct` does, but return the strings dictionary-encoded."""
    encoded = cells.dictionary_encode()
    levels = _map_dictionary(encoded, read, pa.string(), name, first_row)
    return encoded if levels.equals(encoded.dictionary) else levels.dictionary_encode().take(encoded.indices)


def expanded(values: pa.Array, indices: pa.Array) -> pa.Array:
    """Return `values.take(indices)`, in no more memory than the result needs.

    Arrow reserves the values' mean length for every index, so one long level among a few would take
    gigabytes. Appending nulls to the values brings that mean down.
    """
    spare = len(indices) - len(values)
    if spare > 0 and pa.types.is_string(values.type) and values.nbytes > _LONG_LEVEL * len(values):
        values = pa.concat_arrays([values, pa.nulls(spare, values.type)])
    return values.take(indices)


def decoded(cells: pa.Array) -> pa.Array:
    """Undo an array's dictionary encoding, if it has one."""
    return expanded(cells.dictionary, cells.indices) if pa.types.is_dictionary(cells.type) else cells


def level_counts(cells: pa.DictionaryArray) -> NDArray[np.intp]:
    """Count the cells that hold each entry of the dictionary."""
    return np.bincount(cells.indices.drop_null().to_numpy(), minlength=len(cells.dictionary))


def byte_lengths(strings: pa.Array) -> NDArray[np.int32]:
    """Return the size of each string, which may be dictionary-encoded. A missing one has 0."""
    if pa.types.is_dictionary(strings.type):
        sizes = pc.binary_length(strings.dictionary).take(strings.indices)
    else:
        sizes = pc.binary_length(strings)
    lengths: NDArray[np.int32] = sizes.fill_null(0).to_numpy()
    return lengths


def compacted(cells: pa.DictionaryArray) -> pa.DictionaryArray:
    """Return the same cells with only the levels in use in their dictionary, in order of appearance."""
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
                raise invalid_cell(first_row + row, name, error) from None
            values.append(None)
    return pa.array(values, kind)


def invalid_cell(row: int, name: str, reason: object) -> InvalidInputError:
    """Return the error for a cell that cannot be read. `row` counts from 0, and the message from 1."""
    return InvalidInputError("invalid_cell", f"Row {row + 1}, column {quoted(name)}: {reason}")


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
    """Return an array of single values as strings. Each number and date gets its one canonical spelling."""
    if pa.types.is_floating(cells.type):
        return map_distinct(cells, number_label, pa.string(), "", 0)
    if pa.types.is_timestamp(cells.type):
        return map_distinct(cells, date_label, pa.string(), "", 0)
    return decoded(cells).cast(pa.string())


def without_spellings(cells: pa.Array, spellings: Collection[str]) -> pa.Array:
    """Set to null each cell that, once trimmed, is one of `spellings`."""
    if not spellings:
        return cells
    return null_where(pc.is_in(trimmed(cells), pa.array(spellings, pa.string())), cells)


def iso_dates(cells: pa.Array) -> pa.Array | None:
    """Return the strings as timestamps if all are in ISO form with no offset, and else None."""
    if not pc.match_substring_regex(cells, ISO_DATE).false_count:
        with suppress(pa.ArrowInvalid):
            return cells.cast(TIMESTAMPS)
    return None


def escaped(texts: pa.Array) -> pa.Array:
    """Put an apostrophe before each text that a spreadsheet would run as a formula."""
    return pc.if_else(_would_run(texts), pc.binary_join_element_wise("'", texts, ""), texts)


def unescaped(texts: pa.Array) -> pa.Array:
    """Undo `escaped`. If that changes nothing, the result is the very array that was given."""
    # Most columns hold no apostrophe at all, which their bytes show at once.
    if not (np.frombuffer(texts.buffers()[2] or b"", np.uint8) == ord("'")).any():
        return texts
    if not (has_one := pc.starts_with(texts, "'")).true_count:
        return texts
    rest = pc.utf8_slice_codeunits(texts, 1)
    was_escaped = pc.and_(has_one, _would_run(rest))
    return pc.if_else(was_escaped, rest, texts) if was_escaped.true_count else texts


def _would_run(texts: pa.Array) -> pa.Array:
    return pc.and_not(
        pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _SIGNED_NUMBER)
    )
