"""A mixed reader reads numbers, then categories, then dates, as one (columns, rows) array of floats."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from oddsmith.classifier.readers.base import Reader, Rows
from oddsmith.classifier.readers.levels import LevelReader
from oddsmith.classifier.readers.numbers import DateReader, NumberReader
from oddsmith.classifier.table import Table
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.partitions import Partitions
from oddsmith.tabular.schema import Column


@dataclass(frozen=True)
class MixedReader(Reader):
    numbers: NumberReader
    levels: LevelReader
    dates: DateReader

    has_vocabularies: ClassVar[bool] = True

    @classmethod
    def of(cls, numbers: Sequence[Column], categories: Sequence[Column], dates: Sequence[Column]) -> Self:
        readers = NumberReader(tuple(numbers)), LevelReader(tuple(categories)), DateReader(tuple(dates))
        return cls((*numbers, *categories, *dates), *readers)

    @property
    def settings(self) -> tuple[object, ...]:
        return self.number_count, self._first_date

    @cached_property
    def number_count(self) -> int:
        return len(self.numbers.columns)

    def from_arrays(self, stored: Sequence[Column], arrays: Sequence[pa.Array], first_row: int) -> Floats:
        parts = (reader.from_arrays(stored[own], arrays[own], first_row) for reader, own in self._parts)
        return np.concatenate(list(parts), dtype=np.float64)

    def from_rows(self, rows: Rows, first_row: int = 0) -> Floats:
        parts = [reader.from_rows(rows, first_row) for reader, _ in self._parts]
        return np.concatenate(parts, dtype=np.float64)

    def codes(self, data: Floats) -> Ints:
        return data[self.number_count : self._first_date].astype(np.int32)

    def undated(self, data: Floats) -> Floats:
        return np.concatenate([data[: self._first_date], self.dates.undated(data[self._first_date :])])

    def fit(self, table: Table, *, resident: bool) -> tuple[Self, Partitions[Any]]:
        """Learn the levels. The data is never kept in memory, since other readers hold the same columns."""
        levels = self.levels.fit(table, resident=False)[0] if self.levels.columns else self.levels
        return super(MixedReader, replace(self, levels=levels)).fit(table, resident=False)

    @property
    def width(self) -> int:
        return self.number_count + self.levels.width + self.dates.width

    @property
    def vocabularies(self) -> list[list[str]]:
        return (
            [[] for _ in self.numbers.columns] + self.levels.vocabularies + [[] for _ in self.dates.columns]
        )

    def with_vocabularies(self, vocabularies: Sequence[Sequence[str]]) -> Self:
        return replace(
            self, levels=self.levels.with_vocabularies(vocabularies[self.number_count : self._first_date])
        )

    @cached_property
    def _first_date(self) -> int:
        return len(self.columns) - len(self.dates.columns)

    @cached_property
    def _parts(self) -> list[tuple[Reader, slice]]:
        parts = (
            (self.numbers, slice(self.number_count)),
            (self.levels, slice(self.number_count, self._first_date)),
            (self.dates, slice(self._first_date, None)),
        )
        return [(reader, own) for reader, own in parts if reader.columns]
