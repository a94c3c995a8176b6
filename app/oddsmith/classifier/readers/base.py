"""A reader turns the cells of some columns into arrays, from a dataset or from the rows of a request."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, chain
from operator import itemgetter
from typing import Any, ClassVar, Self, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa

from oddsmith.classifier.table import Table
from oddsmith.embedding.source import EncoderSource
from oddsmith.engine.arrays import Bools, Ints
from oddsmith.engine.partitions import Partitions
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.arrays import invalid_cell
from oddsmith.tabular.values.cells import CellError

Value = TypeVar("Value")

# The keys of these rows are spelt as the model's columns are.
Rows: TypeAlias = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Reader(ABC):
    """A reader reads some columns. It gives levels and words their codes from a vocabulary."""

    columns: tuple[Column, ...]

    has_vocabularies: ClassVar[bool] = False

    @cached_property
    def key(self) -> str:
        """Return the key of this reader's array in `Inputs`. Readers with equal keys share one array."""
        return repr((type(self).__name__, self.settings, [column.name for column in self.columns]))

    @property
    def settings(self) -> tuple[object, ...]:
        """`settings` holds the reader's options, such as its n-grams, which are part of its `key`."""
        return ()

    def cells(self, rows: Rows) -> Iterable[Any]:
        """Yield every cell of the first row, then of the second, and so on. An absent cell is a KeyError."""
        by_row = map(self._cells_of_row, rows)
        return by_row if len(self.columns) == 1 else chain.from_iterable(by_row)

    @cached_property
    def _cells_of_row(self) -> Callable[[Mapping[str, Any]], Any]:
        return itemgetter(*(column.name for column in self.columns))

    @abstractmethod
    def from_arrays(self, stored: Sequence[Column], arrays: Sequence[pa.Array], first_row: int) -> Any:
        """Read one partition of a dataset. `stored` describes the dataset's own columns."""

    @abstractmethod
    def from_rows(self, rows: Rows, first_row: int = 0) -> Any:
        """Read the rows of a request. An error counts them from `first_row`."""

    def check_rows(self, rows: Rows, first_row: int = 0) -> None:
        """Raise the error that `from_rows` would raise, perhaps with less work."""
        self.from_rows(rows, first_row)

    def using(self, encoders: EncoderSource) -> Self:
        """Return the reader with a source of sentence encoders, if it needs one."""
        return self

    def from_training_rows(self, rows: Rows) -> Any:
        """Read rows for an update, and refuse a cell that can be scored but not learned from."""
        return self.from_rows(rows)

    def other_spellings(self, data: Any) -> Iterable[Any]:
        """Yield other arrays that the same rows might have been read as, such as from a float32 file."""
        return ()

    def is_missing(self, data: Any) -> Bools:
        """Mark the missing values as (columns, rows), for a `MissingTerm`. By default they are NaN."""
        marked: Bools = np.isnan(data[: len(self.columns)])
        return marked

    def undated(self, data: Any) -> Any:
        """Return the data as it would be if every date that is read by its cycles were missing."""
        return data

    def to_cells(self, data: Any) -> list[list[Any]]:
        """Turn data back into a list of cells for each column. Only samples of Naive Bayes need this."""
        raise NotImplementedError

    def fit(self, table: Table, *, resident: bool) -> tuple[Self, Partitions[Any]]:
        """Learn the vocabularies from a table. Return the reader that has them, and the table's data."""
        data = read_partitions(table, self.columns, partial(self.from_arrays, self.columns))
        return self, data.keep(resident=True) if resident else data

    @property
    def width(self) -> int:
        """The width counts the columns, levels, words or dimensions that the reader tells apart."""
        return len(self.columns)

    @property
    def vocabularies(self) -> list[list[str]]:
        return []

    def with_vocabularies(self, vocabularies: Sequence[Sequence[str]]) -> Self:
        return self

    def take(self, codes: Sequence[Ints]) -> Self:
        """Keep only the entries with these codes in each vocabulary."""
        return self

    def extended(self, rows: Rows) -> tuple[Self, list[Ints]]:
        """Add the rows' new levels or words. Also return each entry's former code, or -1 if it is new."""
        return self, []


def read_partitions(
    table: Table, columns: Sequence[Column], read: Callable[[Sequence[pa.Array], int], Value]
) -> Partitions[Value]:
    """Call `read(arrays, first_row)` on these columns of each partition."""
    first_rows = [0, *accumulate(table.partition_sizes)][:-1]
    return table.read([column.name for column in columns]).map(partial(_on_arrays, read), first_rows)


def _on_arrays(
    read: Callable[[Sequence[pa.Array], int], Value], batch: pa.RecordBatch, first_row: int
) -> Value:
    return read(batch.columns, first_row)


class MatchedPartition:
    """A MatchedPartition holds one partition's cells, under the names that a model has for its columns."""

    def __init__(self, sources: Mapping[str, Column], arrays: Sequence[pa.Array], first_row: int) -> None:
        self.sources, self.row_count, self.first_row = sources, len(arrays[0]), first_row
        self._arrays = dict(zip(sources, arrays, strict=False))

    def cells(self, name: str) -> tuple[pa.Array, Column]:
        """Return a column's cells, and the table's own column. One that the table lacks is all missing."""
        if name in self.sources:
            return self._arrays[name], self.sources[name]
        return pa.nulls(self.row_count, pa.float64()), Column(name, "number")


def read_matched(table: Table, sources: Mapping[str, Column]) -> Partitions[MatchedPartition]:
    """Read the table's own column for each name in `sources`. With none, any column gives the row count."""
    columns = list(sources.values()) or table.columns[:1]
    return read_partitions(table, columns, partial(MatchedPartition, sources))


def read_cells(
    read: Callable[[Column, object], Value], columns: Sequence[Column], rows: Rows, first_row: int = 0
) -> list[Value]:
    """Read every cell of the first column, then of the second, and so on."""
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
