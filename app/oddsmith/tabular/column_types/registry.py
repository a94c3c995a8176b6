"""Find the `ColumnType` object of a column, of a type's name or of an array."""

from pkgutil import resolve_name
from typing import get_args

import pyarrow as pa
from pydantic.alias_generators import to_pascal

from oddsmith.errors import InvalidInputError, quoted
from oddsmith.tabular.column_types.base import ColumnType
from oddsmith.tabular.schema import Column, ColumnTypeName

COLUMN_TYPES: dict[str, ColumnType] = {
    name: resolve_name(f"{__package__}.{name}:{to_pascal(name)}Type")() for name in get_args(ColumnTypeName)
}
"""Each type is found by its name: "number" is the class `NumberType` in this folder's `number.py`."""

_BY_ARROW_TYPE = {kind.arrow_type: kind for kind in COLUMN_TYPES.values()}


def type_of(column: Column) -> ColumnType:
    return COLUMN_TYPES[column.type]


def type_of_cells(cells: pa.Array) -> ColumnType:
    """Return the type whose cells are stored like these. Any other array is treated as text."""
    return _BY_ARROW_TYPE.get(cells.type, COLUMN_TYPES["text"])


def require_single_values(column: Column) -> None:
    """Refuse a column, such as one of vectors, in which a cell holds several values."""
    if not (kind := type_of(column)).is_scalar:
        raise InvalidInputError(
            "unsuitable_column",
            f"Column {quoted(column.name)} holds {kind.plural}, and here each cell must be one value. Name "
            "another column, or upload this one with another type.",
        )
