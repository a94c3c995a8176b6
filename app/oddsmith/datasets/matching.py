"""One dataset's rows, under the columns, types and spellings of the dataset that they are appended to."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate

import pyarrow as pa

from oddsmith.classifier.inference.matching import column_warnings, match_columns
from oddsmith.datasets.storage import StoredDataset
from oddsmith.errors import InvalidInputError, Notice, listed, quoted
from oddsmith.tabular.conform import as_cells
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.arrays import PLAIN_TYPES, map_distinct
from oddsmith.tabular.values.level_index import LevelIndex

# In a column of more levels than this, new ones keep their own spelling. Models still match them.
_MOST_LEVELS_RESPELT = 10_000


class AppendedRows:
    def __init__(self, parent: StoredDataset, new: StoredDataset) -> None:
        self._parent, self._new = parent, new
        self.sources, match = match_columns(new, dict.fromkeys(parent.names))
        self.left_out = dict.fromkeys(match.unused)
        if not self.sources:
            raise InvalidInputError(
                "no_matching_columns",
                f"The new rows have none of the dataset's columns: {listed(parent.names)}. They have "
                f"{listed(new.names)}. If their file has no header, name its columns with columns=.",
            )
        self._first_rows = [0, *accumulate(new.chunk_sizes)]
        self._is_sparse = any(column.sparse for column in new.columns)
        self._respelt: dict[str, tuple[str, str]] = {}

    @cached_property
    def columns(self) -> list[Column]:
        """The parent's, with what the new rows add to their rules."""
        return [_continued(column, self.sources.get(column.name)) for column in self._parent.columns]

    @cached_property
    def _rules(self) -> list[Column]:
        """The parent's columns as they were, but for those that only now get a type."""
        pairs = zip(self._parent.columns, self.columns, strict=True)
        return [continued if column.has_no_type_yet else column for column, continued in pairs]

    @property
    def chunk_count(self) -> int:
        return len(self._new.chunks)

    def load(self, chunk: int, columns: Sequence[Column] | None = None) -> list[pa.Array]:
        """The cells of a chunk of the new rows, in all the parent's columns or in these."""
        columns = self._rules if columns is None else columns
        present = [self.sources[column.name].name for column in columns if column.name in self.sources]
        batch = self._new.load(chunk, present)
        arrays = dict(zip(present, batch.columns, strict=True))
        return [self._cells(column, arrays, len(batch), self._first_rows[chunk]) for column in columns]

    def warnings(self) -> Iterator[Notice]:
        """They are complete once every chunk has been loaded."""
        absent = [
            each.name
            for each in self._parent.columns
            if each.name not in self.sources and not self._is_zeros(each)
        ]
        yield from column_warnings("missing_column", absent, "absent from the new rows, and taken as missing")
        yield from column_warnings("unused_column", list(self.left_out), "not in the dataset, and left out")
        for column in self._parent.columns:
            if column.unit == "%" and column.name in self.sources and self.sources[column.name].proportions:
                message = (
                    f"Column {quoted(column.name)} is in percent, and the new cells are plain and at most 1, "
                    "so 0.07 was taken as 0.07%. If that meant 7%, delete this version and append 7."
                )
                yield Notice("unit_absent", message, column.name)
        for name, (sent, kept) in self._respelt.items():
            message = (
                f"In column {quoted(name)}, new cells took the spelling that the dataset has for their "
                f"level: {quoted(sent)} became {quoted(kept)}."
            )
            yield Notice("levels_merged", message, name)

    def _cells(self, column: Column, arrays: dict[str, pa.Array], rows: int, first_row: int) -> pa.Array:
        if (source := self.sources.get(column.name)) is None:
            return (
                pa.repeat(0.0, rows) if self._is_zeros(column) else pa.nulls(rows, PLAIN_TYPES[column.type])
            )
        cells = as_cells(arrays[source.name], source, column, first_row)
        if column.name not in self._levels:
            return cells
        return map_distinct(cells, partial(self._respell, column.name), pa.string(), column.name, first_row)

    def _is_zeros(self, column: Column) -> bool:
        """A LIBSVM file has no column for an index that is 0 in all its rows."""
        return self._is_sparse and column.type == "number" and column.name.isdecimal()

    def _respell(self, name: str, level: str) -> str:
        levels, index = self._levels[name]
        code = index.find(level)
        # 01234 may well be another code than 1234, while 1234 has most likely lost its zero on the way.
        if code is None or levels[code] == level or levels[code] == level.lstrip("0"):
            return level
        self._respelt.setdefault(name, (level, levels[code]))
        return levels[code]

    @cached_property
    def _levels(self) -> dict[str, tuple[list[str], LevelIndex]]:
        """Of the parent's categories. Its chunks are read only until they have shown every level."""
        counts = {
            column.name: column.profile.distinct
            for column in self._parent.columns
            if column.type == "category" and column.name in self.sources and column.profile
            if column.profile.distinct <= _MOST_LEVELS_RESPELT
        }
        found: dict[str, dict[str, None]] = {name: {} for name in counts}
        for chunk in range(len(self._parent.chunks)):
            names = [name for name, count in counts.items() if len(found[name]) < count]
            for name, cells in zip(names, self._parent.load(chunk, names).columns, strict=True):
                found[name].update(dict.fromkeys(cells.dictionary.to_pylist()))
        return {
            column.name: (levels, LevelIndex(levels, case_sensitive=column.case_sensitive))
            for column in self._parent.columns
            if (levels := list(found.get(column.name, ())))
        }


def _continued(column: Column, new: Column | None) -> Column:
    if new is not None and column.has_no_type_yet:
        return replace(new, name=column.name, place=column.place)
    if new is None or new.type != column.type:
        return column
    if column.order_unknown and not new.order_unknown:
        column = replace(column, order_unknown=False, day_first=new.day_first, guessed=new.guessed)
    if column.whole and not (new.whole or column.grouped):  # the first decimals show their mark
        column = replace(column, decimal=new.decimal)
    return replace(
        column,
        merged=column.merged or new.merged,
        blanks=tuple(dict.fromkeys([*column.blanks, *new.blanks])),
        numerals=tuple(sorted({*column.numerals, *new.numerals})) if column.numerals else (),
    )
