"""A `Table` is what a classifier needs of a stored dataset. The functions here find and sample its cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa

from oddsmith.embedding.source import EncoderSource
from oddsmith.engine.arrays import Bools, Ints
from oddsmith.engine.partitions import Partitions, by_partition, split_by_partition
from oddsmith.errors import InvalidInputError, listed, quoted
from oddsmith.tabular.names import find_name
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.arrays import decoded

_MOST_PARTITIONS = 4
_FEW_LEVELS = 100


class HasColumns(Protocol):
    @property
    def columns(self) -> Sequence[Column]: ...


class Table(HasColumns, Protocol):
    @property
    def partition_sizes(self) -> Sequence[int]: ...

    @property
    def encoders(self) -> EncoderSource:
        """The table's texts get their embeddings from this source."""

    def read(self, names: Sequence[str]) -> Partitions[pa.RecordBatch]:
        """Read these columns, in this order, one partition at a time."""


@dataclass(frozen=True)
class TableView:
    """A TableView shows a table with other columns, other cells or other partitions."""

    table: Table
    columns: Sequence[Column]
    partition_sizes: Sequence[int]
    reading: Callable[[Sequence[str]], Partitions[pa.RecordBatch]]

    @property
    def encoders(self) -> EncoderSource:
        return self.table.encoders

    def read(self, names: Sequence[str]) -> Partitions[pa.RecordBatch]:
        return self.reading(names)


def blank_outside(table: Table, kept: Bools) -> Table:
    """View a table with every cell missing, except in the marked rows."""
    marks = split_by_partition(kept, table.partition_sizes)
    return TableView(
        table, table.columns, table.partition_sizes, lambda names: table.read(names).map(_blanked, marks)
    )


def _blanked(batch: pa.RecordBatch, kept: Bools) -> pa.RecordBatch:
    return batch.take(pa.array(np.arange(len(kept)), mask=~kept))


def find_column(table: HasColumns, name: str, field: str) -> Column:
    columns = {column.name: column for column in table.columns}
    found = find_name(name, columns)
    if found is None:
        raise InvalidInputError(
            "unknown_column",
            f'"{field}" names {quoted(name)}, which is not a column of the dataset. '
            f"Its columns are {listed(columns, 20)}.",
        )
    return columns[found]


def sample_rows(table: Table, most: int, among: Bools | None = None) -> Ints:
    """Draw ascending rows at random from a few partitions, for a check that must not read the whole table."""
    starts = np.cumsum([0, *table.partition_sizes])
    among = np.ones(starts[-1], bool) if among is None else among
    occupied = np.flatnonzero(np.logical_or.reduceat(among, starts[:-1]))
    spread = np.unique(occupied[np.linspace(0, len(occupied) - 1, _MOST_PARTITIONS).round().astype(int)])
    rows = np.concatenate([starts[at] + np.flatnonzero(among[starts[at] : starts[at + 1]]) for at in spread])
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def cells_in_rows(table: Table, names: Sequence[str], rows: Ints) -> dict[str, pa.Array]:
    """Return each column's cells in these ascending rows."""
    if not names:
        return {}
    own_rows = by_partition(rows, table.partition_sizes)
    used = [at for at, own in enumerate(own_rows) if len(own)]
    parts = table.read(names).select(used).map(cells_of_batch, [own_rows[at] for at in used])
    return {name: pa.concat_arrays(own) for name, own in zip(names, zip(*parts, strict=True), strict=True)}


def cells_of_batch(batch: pa.RecordBatch, rows: Ints) -> list[pa.Array]:
    """Take each column's cells in these rows. A category of many levels keeps only those that occur."""
    return [_without_unused_levels(array) for array in batch.take(rows).columns]


def _without_unused_levels(array: pa.Array) -> pa.Array:
    has_many = pa.types.is_dictionary(array.type) and len(array.dictionary) > _FEW_LEVELS
    return decoded(array).dictionary_encode() if has_many else array
