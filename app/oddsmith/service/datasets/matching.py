"""Read appended rows under the columns, types and spellings of the dataset that they are appended to."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate

import numpy as np
import pyarrow as pa

from oddsmith.classifier.inference.matching import (
    Misspellings,
    column_warnings,
    match_columns,
    refuse_split_columns,
)
from oddsmith.classifier.table import find_column
from oddsmith.engine.arrays import Bools
from oddsmith.errors import DataWarning, InvalidInputError, listed, quoted
from oddsmith.service.datasets.storage import StoredDataset
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.column_types.sparse import FEATURES
from oddsmith.tabular.conform import as_cells
from oddsmith.tabular.reshaping import Reshaping
from oddsmith.tabular.schema import Column
from oddsmith.tabular.type_inference.levels import holds_ids
from oddsmith.tabular.type_inference.widening import rules_after_append, widened_rules
from oddsmith.tabular.values.arrays import map_distinct
from oddsmith.tabular.values.entries import Entries
from oddsmith.tabular.values.level_index import LevelIndex

# In a column of more levels than this, new ones keep their own spelling. Models still match them.
_MOST_LEVELS_RESPELT = 10_000


@dataclass(frozen=True, kw_only=True)
class _Reshaped(StoredDataset):
    """A _Reshaped dataset has the sparse data of `source` in another shape, and may have smaller chunks."""

    source: StoredDataset
    reshaping: Reshaping

    def load(self, chunk: int, names: Sequence[str]) -> pa.RecordBatch:
        batch = self.source.load(chunk, self.reshaping.sources(names))
        return self.reshaping.apply(names, batch, sum(self.chunk_sizes[:chunk]))

    def unused_names(self) -> list[str]:
        """List the names of the entries that were spread into no column."""
        found: dict[str, None] = {}
        for chunk in range(len(self.chunks)) if self.reshaping.spread else ():
            names = Entries.of(self.source.load(chunk, [FEATURES]).column(0)).names
            found.update(dict.fromkeys(names.unique().to_pylist()))
        return [name for name in found if name not in self.reshaping.spread]


def reshaping_of(dataset: StoredDataset, wanted: Iterable[Column]) -> Reshaping | None:
    features = (dataset.load(chunk, [FEATURES]).column(0) for chunk in range(len(dataset.chunks)))
    return Reshaping.between(dataset.columns, wanted, features)


def _in_shape_of(parent: StoredDataset, new: StoredDataset) -> StoredDataset:
    reshaping = reshaping_of(new, (each for each in parent.columns if not each.is_added))
    if reshaping is None:
        return new
    chunks = tuple(
        chunk.only(np.isin(np.arange(chunk.rows), np.r_[rows]))
        for chunk in new.chunks
        for rows in reshaping.pieces(chunk.rows)
    )
    source = replace(new, chunks=chunks)
    return _Reshaped(
        new.database, new.id, tuple(reshaping.columns), chunks, source=source, reshaping=reshaping
    )


def _refuse_ungathered(parent: StoredDataset, sources: Container[str], unused: Sequence[str]) -> None:
    """Refuse new rows that have other columns in place of `features`, since their values would be lost."""
    has_features = any(each.name == FEATURES and each.type == "sparse" for each in parent.columns)
    if has_features and FEATURES not in sources and unused:
        raise InvalidInputError(
            "no_matching_columns",
            f"The dataset has the sparse column {quoted(FEATURES)}, and the new rows have {listed(unused)} "
            "instead. Upload an ARFF file with sparse=true, or send the file itself as the append's body.",
        )


class AppendedRows:
    """AppendedRows loads the chunks of `new` as if they had been uploaded with `parent`.

    `absent` marks, for a column of `new`, the rows that had no such key in their JSON.
    """

    def __init__(
        self, parent: StoredDataset, new: StoredDataset, key: str | None, absent: Mapping[str, Bools]
    ) -> None:
        new = _in_shape_of(parent, new)
        self._parent, self._new, self._absent = parent, new, absent
        self.sources, match = match_columns(new, dict.fromkeys(parent.names))
        Misspellings(parent.names).refuse(match, "The new table")
        refuse_split_columns(new.columns, new.row_count, match)
        self.left_out = dict.fromkeys(match.unused)
        if not self.sources:
            raise InvalidInputError(
                "no_matching_columns",
                f"The new rows have none of the dataset's columns: {listed(parent.names)}. They have "
                f"{listed(new.names)}. If their file has no header, name its columns with columns=.",
            )
        _refuse_ungathered(parent, self.sources, match.unused)
        self._first_rows = [0, *accumulate(new.chunk_sizes)]
        self._is_sparse = any(column.sparse for column in new.columns)
        self._respelt: dict[str, tuple[str, str]] = {}
        key = key and find_column(parent, key, "key").name
        self._rules = [self._rules_for(column, is_key=column.name == key) for column in parent.columns]
        self.key = next((column for column in self._rules if column.name == key), None)
        self.columns = [rules_after_append(column, self.sources.get(column.name)) for column in self._rules]
        """`columns` holds the parent's columns, with what the new rows add to their rules."""

    def _rules_for(self, column: Column, *, is_key: bool) -> Column:
        if (source := self.sources.get(column.name)) is not None:
            cells = (self._new.load(chunk, [source.name]).column(0) for chunk in range(self.chunk_count))
            column = widened_rules(column, source, cells)
        return replace(column, case_sensitive=True) if is_key and column.type == "category" else column

    def is_incomplete(self, column: Column) -> bool:
        """Say whether any new row lacks this column."""
        source = self.sources.get(column.name)
        return self._implied(column) is None if source is None else source.name in self._absent

    def lacking(self, name: str, chunk: int) -> Bools:
        """Mark the new rows of one chunk that lack the column `name`."""
        start, stop = self._first_rows[chunk : chunk + 2]
        if name not in self.sources:
            return np.ones(stop - start, bool)
        return self._absent[self.sources[name].name][start:stop]

    @property
    def chunk_count(self) -> int:
        return len(self._new.chunks)

    def load(self, chunk: int, columns: Sequence[Column] | None = None) -> list[pa.Array]:
        """Load one chunk of the new rows, with an array for each of the parent's columns or of `columns`."""
        columns = self._rules if columns is None else columns
        present = [self.sources[column.name].name for column in columns if column.name in self.sources]
        batch = self._new.load(chunk, present)
        arrays = dict(zip(present, batch.columns, strict=True))
        return [self._cells(column, arrays, len(batch), self._first_rows[chunk]) for column in columns]

    def warnings(self) -> Iterator[DataWarning]:
        """Yield the warnings about the append. They are complete only once every chunk has been loaded."""
        unmatched = (
            each for each in self._parent.columns if not (each.name in self.sources or each.is_added)
        )
        absent = [each.name for each in unmatched if self._implied(each) is None]
        fate = "a row that is replaced keeps its cell" if self.key else "taken as missing"
        yield from column_warnings("missing_column", absent, f"absent from the new rows, and {fate}")
        yield from column_warnings("unused_column", list(self.left_out), "not in the dataset, and left out")
        if isinstance(self._new, _Reshaped) and (unused := self._new.unused_names()):
            message = (
                f"The dataset has no column for {len(unused):,} of the new rows' names, which were left out: "
                f"{listed(unused)}. To let appends bring new names, give the first upload sparse=true."
            )
            yield DataWarning("unused_column", message)
        for before, after in zip(self._parent.columns, self.columns, strict=True):
            if before.type != after.type and before.profile and before.profile.distinct:
                message = (
                    f"The new rows showed that column {quoted(before.name)} has the type {after.type}, "
                    f"and not {before.type}, so the earlier rows now have that too."
                )
                if before.type == "number":
                    message += " To have such rows refused, give the first upload its types."
                yield DataWarning("type_changed", message, before.name)
        for name, (sent, kept) in self._respelt.items():
            message = (
                f"In column {quoted(name)}, new cells took the spelling that the dataset has for their "
                f"level: {quoted(sent)} became {quoted(kept)}."
            )
            yield DataWarning("levels_merged", message, name)

    def _cells(self, column: Column, arrays: dict[str, pa.Array], rows: int, first_row: int) -> pa.Array:
        if (source := self.sources.get(column.name)) is None:
            implied = self._implied(column)
            return pa.nulls(rows, type_of(column).plain_type) if implied is None else pa.repeat(implied, rows)
        known = self._levels[column.name][0] if column.name in self._levels else []
        cells = as_cells(arrays[source.name], source, column, first_row, known)
        if not known or column is self.key:
            return cells
        return map_distinct(cells, partial(self._respell, column.name), pa.string(), column.name, first_row)

    def _implied(self, column: Column) -> float | None:
        """Return the value of a column that the new rows lack: 1 for row weights, 0 in LIBSVM, else None."""
        if column.profile and column.profile.row_weights:
            return 1.0
        return 0.0 if self._is_sparse and column.type == "number" and column.name.isdecimal() else None

    def _respell(self, name: str, level: str) -> str:
        levels, index = self._levels[name]
        code = index.find(level)
        # A new "1234" becomes a known "01234", but a new "01234" stays apart from a known "1234".
        if code is None or levels[code] == level or levels[code] == level.lstrip("0"):
            return level
        self._respelt.setdefault(name, (level, levels[code]))
        return levels[code]

    @cached_property
    def _levels(self) -> dict[str, tuple[list[str], LevelIndex]]:
        """Map each of the parent's category columns to its levels and their `LevelIndex`."""
        counts = {
            column.name: column.profile.distinct
            for column, rules in zip(self._parent.columns, self._rules, strict=True)
            if column.type == rules.type == "category" and column.name in self.sources and column.profile
            if column.profile.distinct <= _MOST_LEVELS_RESPELT
        }
        found: dict[str, dict[str, None]] = {name: {} for name in counts}
        for chunk in range(len(self._parent.chunks)):
            names = [name for name, count in counts.items() if len(found[name]) < count]
            for name, cells in zip(names, self._parent.load(chunk, names).columns, strict=True):
                found[name].update(dict.fromkeys(cells.dictionary.to_pylist()))
        indexed = {}
        for column in self._rules:
            if levels := list(found.get(column.name, ())):
                keeps_case = column.case_sensitive or holds_ids(column)
                indexed[column.name] = levels, LevelIndex(levels, case_sensitive=keeps_case)
        return indexed
