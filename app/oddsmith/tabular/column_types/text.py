"""Define the text column type, which stores each cell as free text, just as it was written."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from oddsmith.tabular.column_types.base import ScalarType, reads_alike
from oddsmith.tabular.column_types.category import CategoryType, conformed_strings
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.arrays import (
    byte_lengths,
    decoded,
    is_blank,
    map_distinct,
    null_where,
    without_spellings,
)
from oddsmith.tabular.values.cells import read_text


class TextType(ScalarType):
    plural = "texts"
    arrow_type = pa.string()
    example = CategoryType.example
    is_string = is_long = True

    def read_cell(self, column: Column, cell: Any) -> str | None:
        return read_text(column, cell)

    def read_array(self, column: Column, cells: pa.Array, first_row: int) -> pa.Array:
        cells = decoded(cells)
        if not column.missing_markers:
            return without_spellings(null_where(is_blank(cells), cells), list(filter(None, column.blanks)))
        return map_distinct(cells, partial(read_text, column), pa.string(), column.name, first_row)

    def conform(
        self, cells: pa.Array, stored: Column, wanted: Column, first_row: int, known: Sequence[str] = ()
    ) -> pa.Array:
        if stored.type == "text" and reads_alike(stored, wanted):
            return cells
        return conformed_strings(read_text, pa.string(), cells, stored, wanted, first_row)

    def load(self, cells: pa.Array) -> NDArray[np.integer]:
        return 2 * byte_lengths(cells)  # A text counts double, for the work of tokenising it.
