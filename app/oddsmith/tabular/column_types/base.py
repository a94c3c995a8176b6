"""Define what a column type must give, and the defaults that most types share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar, NoReturn

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from oddsmith.errors import InvalidInputError, quoted
from oddsmith.tabular.column_types.summary import ColumnSummary
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.arrays import invalid_cell, map_distinct, to_strings
from oddsmith.tabular.values.cells import CellError, as_cell


class ColumnType(ABC):
    """A ColumnType holds all that depends on a column's type. It has no state.

    A subclass must give `plural`, `arrow_type`, `read_cell` and `to_strings`. The other defaults suit a cell
    of several values, such as a vector. In every method, `first_row` is the offset of the first cell in its
    table, from 0, so that an error can name its row.
    """

    plural: ClassVar[str]
    """`plural` is what messages call the cells, as in "holds vectors"."""
    arrow_type: ClassVar[pa.DataType]
    """A dataset stores the cells as `arrow_type`, which no other column type may share."""
    summary: ClassVar[type[ColumnSummary]] = ColumnSummary
    """The summary builds the column's profile. The default one counts missing and distinct cells."""
    example: ClassVar[object] = None
    """`example` is a cell that every column of the type can read. Predictors warm up on it."""

    is_scalar: ClassVar[bool] = False
    """A cell is one value, so the column can be a target, a key or a group, and be tested in a filter."""
    is_numeric: ClassVar[bool] = False
    """A model can take a cell as one number. A date counts its seconds since 1970."""
    is_string: ClassVar[bool] = False
    """A cell is stored as the string that it was written as."""
    is_long: ClassVar[bool] = True
    """A cell may be too long to serve as a level, or as the label of a segment."""
    holds_floats: ClassVar[bool] = False
    """A cell is a float or a fixed number of floats, so a tensor of numbers can carry the column."""

    @property
    def plain_type(self) -> pa.DataType:
        """Return `arrow_type` without its dictionary encoding, if it has one."""
        return self.arrow_type

    # Reading

    def with_rules(self, column: Column, examples: Sequence[Any], earlier: Column | None) -> Column:
        """Fill in the reading rules of a column that was asked to have this type, such as a vector's length.

        `examples` are its first few cells, and `earlier` is the column that it is appended to. Numbers,
        dates, categories and texts get their rules from `type_inference/` instead.
        """
        return column

    @abstractmethod
    def read_cell(self, column: Column, cell: Any) -> Any:
        """Read a string or a JSON value by the column's rules. Return None if it is missing.

        Raise `CellError` if the cell cannot be read.
        """

    def read_json(self, column: Column, cells: Sequence[Any]) -> pa.Array:
        """Read some JSON values that a model has already accepted, as an array of `plain_type`."""
        return pa.array([self.read_cell(column, cell) for cell in cells], self.plain_type)

    def read_array(self, column: Column, cells: pa.Array, first_row: int) -> pa.Array:
        """Read a block of a file's cells, which are usually strings, as an array of `arrow_type`."""
        values: list[Any] = []
        try:
            values.extend(self.read_cell(column, cell) for cell in cells.to_pylist())
        except CellError as error:
            raise invalid_cell(first_row + len(values), column.name, error) from None
        return pa.array(values, self.arrow_type)

    # Reading a stored column by the rules of another

    def reconcile(self, cells: pa.Array, stored: Column, wanted: Column) -> pa.Array:
        """Adjust the cells of `stored`, a column of this type, to the conventions of `wanted`.

        For example, rescale percentages. Refuse the column if its upload made a choice that cannot be undone,
        such as another order of day and month. `tabular/conform.py` calls this before `conform`.
        """
        return cells

    def conform(
        self, cells: pa.Array, stored: Column, wanted: Column, first_row: int, known: Sequence[str] = ()
    ) -> pa.Array:
        """Convert the cells of `stored`, a column of any type, to this type by the rules of `wanted`.

        `known` holds the levels of `wanted`, if it has any.
        """
        return cells if stored.type == wanted.type else self.read_array(wanted, cells, first_row)

    # Storing, comparing and exporting

    def to_chunk(self, cells: pa.Array) -> pa.Array:
        """Return an array of `arrow_type` or `plain_type` in the form that a dataset's chunk stores."""
        return cells

    def load(self, cells: pa.Array) -> NDArray[np.integer] | None:
        """Return how many bytes each cell counts for in a chunk, or None if all cells are of one size."""
        return None

    def keys(self, column: Column, cells: pa.Array) -> pa.Array:
        """Return a key for each cell, equal for the cells that mean the same.

        A type that is not scalar must give strings, bytes or 64-bit hashes. Stored row hashes depend on them.
        """
        return self.to_strings(cells)

    @abstractmethod
    def to_strings(self, cells: pa.Array) -> pa.Array:
        """Spell each cell as a string that `read_cell` reads back. CSV exports hold these strings."""

    def to_json(self, cells: pa.Array) -> list[Any]:
        """Return each cell as the value that a JSON reply holds."""
        return list(cells.to_pylist())


class ScalarType(ColumnType):
    """A ScalarType is a column type in which a cell is one value: a number, a date, a level or a text."""

    is_scalar = True
    is_long = False

    def read_json(self, column: Column, cells: Sequence[Any]) -> pa.Array:
        with suppress(pa.ArrowException):
            return self._read_uniform_json(column, cells)
        return super().read_json(column, [None if cell == {} else as_cell(cell) for cell in cells])

    def _read_uniform_json(self, column: Column, cells: Sequence[Any]) -> pa.Array:
        """Read cells that all have the usual JSON type, which is quicker. Arrow raises if they do not."""
        strings = pa.array(cells, pa.string())
        return map_distinct(strings, partial(self.read_cell, column), self.plain_type, column.name, 0)

    def keys(self, column: Column, cells: pa.Array) -> pa.Array:
        return cells

    def to_strings(self, cells: pa.Array) -> pa.Array:
        return to_strings(cells)

    def to_json(self, cells: pa.Array) -> list[Any]:
        return super().to_json(to_strings(cells))


def reads_alike(stored: Column, wanted: Column) -> bool:
    """Say whether two columns agree on their type, on letter case and on which cells are missing."""
    return (
        stored.type == wanted.type
        and stored.case_sensitive == wanted.case_sensitive
        and set(wanted.missing_markers) <= set(stored.missing_markers)
        and (stored.na_is_missing, set(stored.not_missing)) == (wanted.na_is_missing, set(wanted.not_missing))
    )


def refuse_reading(stored: Column, cause: str, remedy: str) -> NoReturn:
    """Raise an error that says how a column was read differently, and how to upload it again."""
    detail = f"Column {quoted(stored.name)} of the new data {cause}. Upload it again with {remedy}."
    raise InvalidInputError("column_read_differently", detail)
