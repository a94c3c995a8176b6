"""Putting a dataset together from other datasets' chunks and from loose rows."""

import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from operator import attrgetter

import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.engine.arrays import Bools
from oddsmith.errors import DataWarning
from oddsmith.service.datasets.storage import Chunk, SavedProfiler, StoredDataset
from oddsmith.service.datasets.writing import DatasetDraft, DatasetWriter
from oddsmith.service.jobs.attempt import Attempt
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.conform import as_cells
from oddsmith.tabular.formats.source import ReadAs
from oddsmith.tabular.ingest.table import TEXT_IN_CHUNK, TableSummary, capped, rechunk, rows_in_chunk
from oddsmith.tabular.options import Limits
from oddsmith.tabular.schema import Column, row_width
from oddsmith.tabular.values.arrays import decoded

# A chunk of fewer cells costs more to visit than to write again.
_FEW_CELLS = 2**13
_ORIGIN = ("appended_to", "rows_added", "rows_replaced", "selected_from")


class DatasetBuilder:
    """Takes rows in order. `rows` is about how many there will be, and `source` is what `take` reads.

    Small chunks would slow every later fit, so new rows swallow the small chunks before them that are less
    than twice their number. As in a log-structured merge tree, a row is then rewritten only O(log n) times.
    """

    def __init__(
        self, attempt: Attempt, columns: Sequence[Column], rows: int, source: StoredDataset | None = None
    ) -> None:
        self._writer = DatasetWriter(attempt)
        self._columns, self._source = columns, source
        self._names = [column.name for column in columns]
        layouts = (
            [(each.name, each.type) for each in own] for own in (columns, source.columns if source else ())
        )
        self._may_share = operator.eq(*layouts)
        self._width = row_width(columns)
        self._usual_rows = rows_in_chunk(rows, self._width)
        self._chunks: list[Chunk] = []
        self._borrowed: dict[Chunk, int] = {}
        self._loose: list[pa.RecordBatch] = []
        self._loose_rows = self._loose_text = self.row_count = 0

    def take(self, chunk: int, rows: Bools | None = None) -> None:
        """Some rows of one of the source's chunks, or all. A whole chunk is shared, and not copied."""
        assert self._source is not None
        stored, is_whole = self._source.chunks[chunk], rows is None or bool(rows.all())
        if is_whole and not stored.prefix and self._may_share:
            self._store_loose()
            self._chunks.append(stored)
            self._borrowed[stored] = chunk
            self.row_count += stored.rows
        elif rows is None or rows.any():
            batch = self._source.load(chunk, self._names)
            self.add(self._widened(batch if is_whole else batch.filter(rows)))

    def _widened(self, batch: pa.RecordBatch) -> list[pa.Array]:
        """Give the source's cells the types that an append has changed."""
        assert self._source is not None
        stored = {column.name: column for column in self._source.columns}
        return [
            cells
            if stored[column.name].type == column.type
            else as_cells(cells, stored[column.name], column, 0)
            for column, cells in zip(self._columns, batch.columns, strict=True)
        ]

    def add(self, cells: Sequence[pa.Array]) -> None:
        """An array for each column."""
        batch = self._plain(cells)
        self.row_count += len(batch)
        Limits().check_shape(self.row_count, len(cells))
        Limits().check_cells(self.row_count * self._width)
        self._hold(len(self._loose), batch)
        if self._loose_rows >= self._usual_rows or self._loose_text >= TEXT_IN_CHUNK:
            self._store_loose()

    def draft(self, read_as: ReadAs, warnings: Sequence[DataWarning]) -> DatasetDraft:
        self._store_loose()
        # A saved profiler is of use only while its chunks stay, so it stops short of the small ones.
        small = sum(1 for _ in takewhile(attrgetter("is_small"), reversed(self._chunks)))
        settled, saved = len(self._chunks) - small, self._saved_profiler()
        profiler = self._writer.view(self._columns, self._chunks[:settled], saved).profiler()
        saved = self._writer.chunks.save(profiler, settled) or saved
        for batch in self._writer.view(self._columns, self._chunks[settled:]).batches():
            profiler.add(batch)
        profiled = zip(profiler.columns(), self._columns, strict=True)
        columns = [_with_hints(column, before, self.row_count) for column, before in profiled]
        table = TableSummary(columns, self.row_count, read_as, capped(list(warnings)))
        return self._writer.draft(table, self._chunks, saved)

    def _plain(self, cells: Sequence[pa.Array]) -> pa.RecordBatch:
        """Without dictionaries, which would keep the levels of rows that are left out."""
        kinds = (type_of(column).plain_type for column in self._columns)
        arrays = [
            pa.nulls(len(each), kind) if each.null_count == len(each) else decoded(each).cast(kind)
            for each, kind in zip(cells, kinds, strict=True)
        ]
        return pa.RecordBatch.from_arrays(arrays, self._names)

    def _hold(self, place: int, batch: pa.RecordBatch) -> None:
        self._loose.insert(place, batch)
        self._loose_rows += len(batch)
        self._loose_text += self._text_in(batch)

    def _text_in(self, batch: pa.RecordBatch) -> int:
        texts = (
            cells for column, cells in zip(self._columns, batch.columns, strict=True) if column.type == "text"
        )
        return sum(pc.sum(pc.binary_length(cells), min_count=0).as_py() for cells in texts)

    def _store_loose(self) -> None:
        if not self._loose_rows:
            return
        while self._source is not None and self._chunks and self._swallows(self._chunks[-1]):
            small = self._source.load(self._borrowed[self._chunks.pop()], self._names)
            self._hold(0, self._plain(small.columns))
        fullness = max(self._loose_rows / self._usual_rows, self._loose_text / TEXT_IN_CHUNK)
        for batch in rechunk(self._loose, self._loose_rows, min(max(int(fullness), 1), self._loose_rows)):
            arrays = [
                type_of(column).to_chunk(cells)
                for column, cells in zip(self._columns, batch.columns, strict=True)
            ]
            chunk = self._writer.chunks.store(len(self._chunks), pa.record_batch(arrays, self._names))
            self._chunks.append(chunk._replace(is_small=fullness < 1))
        self._loose, self._loose_rows, self._loose_text = [], 0, 0

    def _swallows(self, chunk: Chunk) -> bool:
        is_comparable = chunk.rows < 2 * self._loose_rows or chunk.rows * self._width < _FEW_CELLS
        return chunk.is_small and chunk in self._borrowed and is_comparable

    def _saved_profiler(self) -> SavedProfiler | None:
        """The source's, if the chunks that it has taken are the first here too."""
        if self._source is None or (saved := self._source.saved_profiler) is None:
            return None
        return saved if tuple(self._chunks[: saved.chunks]) == self._source.chunks[: saved.chunks] else None


def derived(read_as: ReadAs, **origin: str | int) -> ReadAs:
    """How the first file was read, and how this dataset came from the one before it."""
    return {key: value for key, value in read_as.items() if key not in _ORIGIN} | origin


def _with_hints(column: Column, before: Column, rows: int) -> Column:
    """With what the earlier profile knew from its file, or from rows that are now left out."""
    new, old = column.profile, before.profile
    if new is None or old is None:
        return column
    is_still_an_id = old.identifier and new.distinct == rows - new.missing
    is_measured = old.mostly_numbers and not old.identifier
    has_placeholder = column.type != "number" or float(old.placeholder or math.nan) in (
        new.minimum,
        new.maximum,
    )
    profile = replace(
        new,
        identifier=is_still_an_id or (new.identifier and not is_measured),
        mostly_numbers=old.mostly_numbers,
        placeholder=old.placeholder if has_placeholder else None,
        declared_index=old.declared_index,
        added=old.added,
        row_weights=old.row_weights,
    )
    return replace(column, profile=profile)
