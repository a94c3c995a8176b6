"""A level reader reads category columns as one (columns, rows) array of codes, like `OrdinalEncoder`."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, cycle, repeat
from operator import getitem
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from oddsmith.classifier.readers.base import Reader, Rows, read_cells, read_partitions
from oddsmith.classifier.table import Table
from oddsmith.engine.arrays import Bools, Ints
from oddsmith.engine.data import MISSING, UNSEEN, OneHot
from oddsmith.engine.partitions import Partitions
from oddsmith.errors import TooLargeError, quoted
from oddsmith.tabular.conform import as_levels
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.cells import as_cell, is_marker, level_key, read_level, sorted_levels
from oddsmith.tabular.values.level_index import LevelIndex

MAX_LEVELS = 1_000_000


@dataclass(frozen=True)
class LevelReader(Reader):
    levels: tuple[tuple[str, ...], ...] = ()

    has_vocabularies: ClassVar[bool] = True

    @cached_property
    def one_hot(self) -> OneHot:
        return OneHot(tuple(map(len, self.levels)))

    def from_arrays(self, stored: Sequence[Column], arrays: Sequence[pa.Array], first_row: int) -> Ints:
        codes = np.empty((len(arrays), len(arrays[0])), np.int32)
        for position, levels in enumerate(self._as_levels(stored, arrays, first_row)):
            own = [self._code(position, level) for level in levels.dictionary.to_pylist()]
            indices = levels.indices.fill_null(len(own)).to_numpy()
            np.array([*own, MISSING], np.int32).take(indices, out=codes[position])
        return codes

    def from_rows(self, rows: Rows, first_row: int = 0) -> Ints:
        with suppress(KeyError, TypeError):
            by_row = np.fromiter(map(getitem, cycle(self._as_trained), self.cells(rows)), np.int32)
            return np.ascontiguousarray(by_row.reshape(-1, len(self.columns)).T)
        levels = read_cells(self._read, self.columns, rows, first_row)
        codes = [self._code(at // len(rows), level) for at, level in enumerate(levels)]
        return np.array(codes, np.int32).reshape(len(self.columns), -1)

    def is_missing(self, data: Ints) -> Bools:
        return np.equal(data, MISSING)

    def to_cells(self, data: Ints) -> list[list[Any]]:
        pairs = zip(self.levels, data.tolist(), strict=True)
        return [[levels[code] if code >= 0 else None for code in codes] for levels, codes in pairs]

    def fit(self, table: Table, *, resident: bool) -> tuple[Self, Partitions[Any]]:
        return super(LevelReader, self._including(self._levels_in(table))).fit(table, resident=resident)

    def _levels_in(self, table: Table) -> list[list[str]]:
        found: list[dict[str, None]] = [{} for _ in self.columns]
        for partition in read_partitions(table, self.columns, self._distinct):
            for column, own, levels in zip(self.columns, found, partition, strict=True):
                own.update(dict.fromkeys(levels))
                if len(own) > MAX_LEVELS:
                    raise TooLargeError(
                        "too_many_levels",
                        f"Column {quoted(column.name)} has more than {MAX_LEVELS:,} distinct "
                        "values, too many to treat as categories. Leave it out, or use a column with fewer.",
                    )
        return [list(own) for own in found]

    def _including(self, more: Iterable[Iterable[str]]) -> Self:
        """Add these levels, and sort each vocabulary. A level keeps the spelling that it had first."""
        known = self.levels or ((),) * len(self.columns)
        merged = []
        for column, old, new in zip(self.columns, known, more, strict=True):
            by_key = {level_key(column, level): level for level in reversed([*old, *new])}
            merged.append(sorted_levels(by_key.values()))
        return self.with_vocabularies(merged)

    @property
    def width(self) -> int:
        return sum(map(len, self.levels))

    @property
    def vocabularies(self) -> list[list[str]]:
        return [list(levels) for levels in self.levels]

    def with_vocabularies(self, vocabularies: Sequence[Sequence[str]]) -> Self:
        return replace(self, levels=tuple(map(tuple, vocabularies)))

    def take(self, codes: Sequence[Ints]) -> Self:
        pairs = zip(self.levels, codes, strict=True)
        return self.with_vocabularies([[levels[code] for code in own] for levels, own in pairs])

    def extended(self, rows: Rows) -> tuple[Self, list[Ints]]:
        sent = [
            dict.fromkeys(filter(None, read_cells(self._read, [column], rows))) for column in self.columns
        ]
        reader = self
        # Repeat, since a new level can unmatch a cell: 7 matches "007", but not once "07" is added too.
        while any(unseen := reader._unseen(sent)):
            reader = reader._including(unseen)
        old_codes = []
        for old, new in zip(self.levels, reader.levels, strict=True):
            codes = dict(zip(old, count()))
            old_codes.append(np.array([codes.get(level, -1) for level in new], np.intp))
        return reader, old_codes

    def _unseen(self, sent: Sequence[Iterable[str]]) -> list[list[str]]:
        return [
            [level for level in levels if self._code(position, level) == UNSEEN]
            for position, levels in enumerate(sent)
        ]

    @cached_property
    def _as_trained(self) -> list[dict[str | None, int]]:
        """Map each column's exact training spellings to codes, as a fast path that skips parsing."""
        found = []
        for column, levels in zip(self.columns, self.levels, strict=True):
            spellings = levels if column.type == "category" else ()
            blanks = (blank for blank in column.blanks if not blank or is_marker(column, blank))
            found.append(dict.fromkeys([None, *blanks], MISSING) | dict(zip(spellings, count())))
        return found

    @cached_property
    def _indexes(self) -> dict[str, LevelIndex]:
        return {
            column.name: LevelIndex(levels, case_sensitive=column.case_sensitive)
            for column, levels in zip(self.columns, self.levels, strict=True)
        }

    def _read(self, column: Column, cell: object) -> str | None:
        is_json = isinstance(cell, (list, dict)) and self._indexes[column.name].holds_json
        return read_level(column, as_cell(cell) if is_json else cell)

    def _code(self, position: int, level: str | None) -> int:
        if level is None:
            return MISSING
        code = self._indexes[self.columns[position].name].find(level)
        return UNSEEN if code is None else code

    def _as_levels(
        self, stored: Sequence[Column], arrays: Sequence[pa.Array], first_row: int
    ) -> list[pa.DictionaryArray]:
        each_column = zip(arrays, stored, self.columns, self.levels or repeat(()), strict=False)
        return [as_levels(array, own, wanted, first_row, known) for array, own, wanted, known in each_column]

    def _distinct(self, arrays: Sequence[pa.Array], first_row: int) -> list[list[str]]:
        return [levels.dictionary.to_pylist() for levels in self._as_levels(self.columns, arrays, first_row)]
