"""What a reader is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, chain
from operator import itemgetter
from typing import Any, ClassVar, Self, TypeAlias, TypeVar

import pyarrow as pa

from oddsmith.classifier.table import Table
from oddsmith.embedding.source import EncoderSource
from oddsmith.engine.arrays import Bools, Ints
from oddsmith.engine.partitions import Partitions
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.arrays import invalid_cell
from oddsmith.tabular.values.cells import CellError

Value = TypeVar("Value")

# Rows whose keys are the model's own column names.
Rows: TypeAlias = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Reader(ABC):
    """Reads some columns. A column of levels or words has a vocabulary, which gives each its code."""

    columns: tuple[Column, ...]

    has_vocabularies: ClassVar[bool] = False

    @cached_property
    def key(self) -> str:
        """Its name among a model's inputs. Features whose readers have one key share one reading."""
        return repr((type(self).__name__, self.settings, [column.name for column in self.columns]))

    @property
    def settings(self) -> tuple[object, ...]:
        """What decides how it reads, apart from its columns and vocabularies."""
        return ()

    def cells(self, rows: Rows) -> Iterable[Any]:
        """Every cell of the first row, then of the second, and so on. An absent one is a KeyError."""
        by_row = map(self._cells_of_row, rows)
        return by_row if len(self.columns) == 1 else chain.from_iterable(by_row)

    @cached_property
    def _cells_of_row(self) -> Callable[[Mapping[str, Any]], Any]:
        return itemgetter(*(column.name for column in self.columns))

    @abstractmethod
    def from_arrays(self, stored: Sequence[Column], arrays: Sequence[pa.Array], first_row: int) -> Any:
        """From one partition of a dataset, whose own columns are `stored`."""

    @abstractmethod
    def from_rows(self, rows: Rows, first_row: int = 0) -> Any:
        """From rows of a request, which errors count from `first_row`."""

    def check_rows(self, rows: Rows, first_row: int = 0) -> None:
        """Raises what `from_rows` would, perhaps with less work."""
        self.from_rows(rows, first_row)

    def using(self, encoders: EncoderSource) -> Self:
        """Ready to read, if that takes a sentence encoder."""
        return self

    def from_training_rows(self, rows: Rows) -> Any:
        """As `from_rows`, but it refuses what cannot be learned from."""
        return self.from_rows(rows)

    def other_spellings(self, data: Any) -> Iterable[Any]:
        """What the same rows may have been read as, had they come in another kind of file."""
        return ()

    @abstractmethod
    def is_missing(self, data: Any) -> Bools:
        """(columns, rows)"""

    @abstractmethod
    def to_cells(self, data: Any) -> list[list[Any]]:
        """For each column, cells that would be read as this data."""

    def fit(self, table: Table, *, resident: bool) -> tuple[Self, Partitions[Any]]:
        """The reader with the vocabularies of this table, and what it reads there."""
        data = read_partitions(table, self.columns, partial(self.from_arrays, self.columns))
        return self, data.keep(resident=True) if resident else data

    @property
    def width(self) -> int:
        """The number of columns, levels, words or dimensions that it tells apart."""
        return len(self.columns)

    @property
    def vocabularies(self) -> list[list[str]]:
        return []

    def with_vocabularies(self, vocabularies: Sequence[Sequence[str]]) -> Self:
        return self

    def take(self, codes: Sequence[Ints]) -> Self:
        """With only these entries of each vocabulary."""
        return self

    def extended(self, rows: Rows) -> tuple[Self, list[Ints]]:
        """With these rows' new levels or words; and each entry's old code, or -1."""
        return self, []


def read_partitions(
    table: Table, columns: Sequence[Column], read: Callable[[Sequence[pa.Array], int], Value]
) -> Partitions[Value]:
    """`read(arrays, first_row)` of each partition."""
    first_rows = [0, *accumulate(table.partition_sizes)][:-1]
    return table.read([column.name for column in columns]).map(partial(_on_arrays, read), first_rows)


def _on_arrays(
    read: Callable[[Sequence[pa.Array], int], Value], batch: pa.RecordBatch, first_row: int
) -> Value:
    return read(batch.columns, first_row)


def read_cells(
    read: Callable[[Column, object], Value], columns: Sequence[Column], rows: Rows, first_row: int = 0
) -> list[Value]:
    """Every cell of the first column, then of the second, and so on."""
    values: list[Value] = []
    try:
        for column in columns:
            name = column.name
            for row in rows:
                values.append(read(column, row.get(name)))
    except CellError as error:
        column_index, row_index = divmod(len(values), len(rows))
        raise invalid_cell(first_row + row_index, columns[column_index].name, str(error)) from None
    return values
