"""Convert a stored column to the type and reading rules of a model's column, or of another dataset's.

Each file is typed on its own, so its column (`stored`) may have another type than the `wanted` one, or may
have read as missing an "NA" that the wanted one keeps. The stored type's `reconcile` first restores what it
can and refuses the rest, and the wanted type's `conform` then converts the cells. `first_row` is the chunk's
offset in its dataset.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from oddsmith.tabular.column_types.base import reads_alike
from oddsmith.tabular.column_types.registry import COLUMN_TYPES, require_single_values, type_of
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.arrays import decoded


def as_cells(
    array: pa.Array, stored: Column, wanted: Column, first_row: int, known: Sequence[str] = ()
) -> pa.Array:
    """Return the cells as the wanted column's own type, but with levels as plain strings."""
    return decoded(_conformed(wanted.type, array, stored, wanted, first_row, known))


def as_numbers(array: pa.Array, stored: Column, wanted: Column, first_row: int) -> NDArray[np.float64]:
    """Return the cells as floats, with NaN where one is missing. The result may be a read-only view.

    A date becomes its seconds since 1970.
    """
    if wanted.type == "date" and reads_alike(stored, wanted):
        dates = _conformed("date", array, stored, wanted, first_row)
        cells = pc.divide(dates.cast(pa.int64()).cast(pa.float64(), safe=False), 1e6)
    else:
        cells = _conformed("number", array, stored, wanted, first_row)
    numbers: NDArray[np.float64] = cells.to_numpy(zero_copy_only=False)
    return numbers


def as_levels(
    array: pa.Array, stored: Column, wanted: Column, first_row: int, known: Sequence[str] = ()
) -> pa.DictionaryArray:
    """Return the cells as levels, whatever the wanted type. Two with the same `level_key` are one level.

    `known` lists the wanted column's levels. The cells are refused if their upload lost one beyond repair.
    """
    return _conformed("category", array, stored, wanted, first_row, known)


def as_text(array: pa.Array, stored: Column, wanted: Column, first_row: int) -> pa.StringArray:
    """Return the cells as free text, whatever the wanted type."""
    return _conformed("text", array, stored, wanted, first_row)


def _conformed(
    into: str, array: pa.Array, stored: Column, wanted: Column, first_row: int, known: Sequence[str] = ()
) -> pa.Array:
    if (kind := COLUMN_TYPES[into]).is_scalar:
        require_single_values(stored)
    return kind.conform(type_of(stored).reconcile(array, stored, wanted), stored, wanted, first_row, known)
