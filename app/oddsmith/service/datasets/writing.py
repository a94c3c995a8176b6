"""Write a dataset within a job: from a file, or from another dataset's chunks and new rows.

The job can read its draft, and others see the dataset only once it is added to the catalog.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from operator import attrgetter
from typing import IO

import pyarrow as pa
from sqlalchemy import Connection

from oddsmith.engine.arrays import Bools
from oddsmith.engine.progress import Progress
from oddsmith.errors import DataWarning
from oddsmith.service.datasets.storage import PROFILER, Chunk, SavedProfiler, StoredDataset, to_stripes
from oddsmith.service.db import contents, tables
from oddsmith.service.db.catalog import DATASETS, WriteConflictError
from oddsmith.service.db.contents import Draft
from oddsmith.service.db.database import Database
from oddsmith.service.jobs.attempt import Attempt
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.conform import as_cells
from oddsmith.tabular.formats.base import ReadAs
from oddsmith.tabular.ingest.chunks import Chunker, as_chunk
from oddsmith.tabular.ingest.table import TableSummary, capped_warnings, read_table
from oddsmith.tabular.ipc import to_ipc
from oddsmith.tabular.options import Limits, ReadOptions
from oddsmith.tabular.profiler import Profiler
from oddsmith.tabular.schema import Column, mean_row_width, row_width
from oddsmith.tabular.values.arrays import decoded

# A profiler is saved only when that spares reading this many times its own size.
_WORTH_SAVING = 10
_FEWEST_BYTES_SPARED = 2**20

# A chunk of fewer cells costs more to visit than to write again.
_FEW_CELLS = 2**13
_ORIGIN = ("appended_to", "rows_added", "rows_replaced", "selected_from")


@dataclass(frozen=True)
class DraftChunks:
    """DraftChunks stores a new dataset's chunks, in any order and from any thread, process or machine.

    A job's drafts are discarded when it is cancelled or loses its lease, and then take no more chunks.
    """

    database: Database
    id: str

    def chunk(self, number: int, rows: int) -> Chunk:
        return Chunk(f"{self.id}/{number}", rows)

    def store(self, number: int, batch: pa.RecordBatch) -> Chunk:
        chunk = self.chunk(number, len(batch))
        self._add(chunk.owner, to_stripes(batch))
        return chunk

    def save(self, profiler: Profiler, chunks: int) -> SavedProfiler | None:
        """Store a profiler's state after this many chunks. Return None if that is not worth the space."""
        if profiler.bytes_taken < _FEWEST_BYTES_SPARED:
            return None
        state, owner = to_ipc(profiler.state()), f"{self.id}/{PROFILER}"
        if profiler.bytes_taken < _WORTH_SAVING * state.nbytes:
            return None
        self._add(owner, {PROFILER: state})
        return SavedProfiler(owner, chunks)

    def holds(self, owner: str) -> bool:
        return owner.startswith(f"{self.id}/")

    def _add(self, owner: str, sections: Mapping[str, memoryview]) -> None:
        with self.database.write(quiet=True) as connection:
            contents.add_shared(connection, self.id, owner, sections)


@dataclass(frozen=True)
class DatasetDraft:
    """A DatasetDraft is a dataset that is written but not yet visible.

    `borrowed` holds the ids of the content that it shares with other datasets.
    """

    content: Draft
    dataset: StoredDataset
    table: TableSummary
    borrowed: Sequence[str]
    options: Mapping[str, object] | None = None
    """`options` holds the reading options that the user gave with the upload."""
    file_checksum: str | None = None
    """By `file_checksum` the console tells whether a file is the one that was uploaded."""

    def add(self, connection: Connection, name: str | None) -> None:
        """Add the dataset to the catalog, which makes it visible."""
        fields = "columns", "row_count", "read_as", "warnings"
        described = {field: getattr(self.table, field) for field in fields}
        if self.options:
            described["options"] = self.options
        if self.file_checksum:
            described["file_checksum"] = self.file_checksum
        DATASETS.add(connection, self.content, described | self.dataset.layout(), name=name)
        if self.borrowed and not contents.share(connection, self.dataset.id, self.borrowed):
            raise WriteConflictError

    def finish(self, attempt: Attempt, name: str | None) -> None:
        """Add the dataset to the catalog, and end the job with it as the result."""
        with attempt.finishing(DATASETS.path(self.dataset.id)) as connection:
            self.add(connection, name)


class DatasetWriter:
    """A DatasetWriter writes a new dataset. Store each chunk through `chunks`, and then call `draft`."""

    def __init__(self, attempt: Attempt) -> None:
        self._content = attempt.draft(DATASETS.new_id())
        self._content.begin()
        self.chunks = DraftChunks(attempt.database, self._content.owner)

    def view(
        self, columns: Sequence[Column], chunks: Sequence[Chunk], saved: SavedProfiler | None = None
    ) -> StoredDataset:
        """Return a dataset through which the job can read these chunks before they are visible."""
        return StoredDataset(self.chunks.database, self.chunks.id, tuple(columns), tuple(chunks), saved)

    def draft(
        self, table: TableSummary, chunks: Sequence[Chunk], saved: SavedProfiler | None = None
    ) -> DatasetDraft:
        owners = [each.owner for each in (*chunks, saved) if each and not self.chunks.holds(each.owner)]
        dataset = self.view(table.columns, chunks, saved)
        return DatasetDraft(self._content, dataset, replace(table, profiler=None), owners)


class _FileChunks:
    """_FileChunks stores a file's chunks in a draft, which `clear` replaces by a new one."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self.writer, self.chunks = DatasetWriter(attempt), dict[int, Chunk]()

    def __setitem__(self, number: int, batch: pa.RecordBatch) -> None:
        self.chunks[number] = self.writer.chunks.store(number, batch)

    def clear(self) -> None:
        if self.chunks:
            with self._attempt.step(quiet=True) as connection:
                contents.discard(connection, tables.contents.c.owner == self.writer.chunks.id)
            self.writer, self.chunks = DatasetWriter(self._attempt), {}


def read_file(attempt: Attempt, file: IO[bytes], options: ReadOptions, progress: Progress) -> DatasetDraft:
    store, settings = _FileChunks(attempt), attempt.settings
    limits = Limits(max_bytes=settings.max_upload_bytes)
    table = read_table(file, options, limits, store, progress, settings.job_threads)
    writer, chunks = store.writer, [store.chunks[number] for number in sorted(store.chunks)]
    saved = None if table.profiler is None else writer.chunks.save(table.profiler, len(chunks))
    return writer.draft(table, chunks, saved)


class DatasetBuilder:
    """A DatasetBuilder makes a dataset from chunks of `source` and from new rows, which it takes in order.

    Small chunks would slow every later fit, so new rows are merged with each small chunk before them that has
    fewer than twice as many rows. As in a log-structured merge tree, a row is then rewritten only O(log n)
    times.
    """

    def __init__(
        self, attempt: Attempt, columns: Sequence[Column], source: StoredDataset | None = None
    ) -> None:
        self._writer = DatasetWriter(attempt)
        self._columns, self._source = columns, source
        self._names = [column.name for column in columns]
        self._stored = {column.name: column for column in source.columns} if source else {}
        self._may_share = _layout(columns) == _layout(self._stored.values())
        self._width, self._mean_width = row_width(columns), mean_row_width(columns)
        self._chunks: list[Chunk] = []
        self._borrowed: dict[Chunk, int] = {}
        self._pending = Chunker(columns)
        self.row_count = 0

    def take(self, chunk: int, rows: Bools | None = None) -> None:
        """Add one of the source's chunks, or the `rows` of it. A whole chunk is shared, and not copied."""
        assert self._source is not None
        stored, is_whole = self._source.chunks[chunk], rows is None or bool(rows.all())
        if is_whole and not (stored.prefix or stored.kept) and self._may_share:
            self._store_pending()
            self._chunks.append(stored)
            self._borrowed[stored] = chunk
            self.row_count = self._pending.rows_before = self.row_count + stored.rows
        elif rows is None or rows.any():
            batch = self._source.load(chunk, self._names)
            kept = batch if is_whole else batch.filter(rows)
            self.add(list(map(self._retyped, self._columns, kept.columns)))

    def _retyped(self, column: Column, cells: pa.Array) -> pa.Array:
        """Give the source's cells their new type, if an append has changed it."""
        stored = self._stored[column.name]
        return cells if stored.type == column.type else as_cells(cells, stored, column, 0)

    def add(self, cells: Sequence[pa.Array]) -> None:
        """Add new rows, given as an array for each column."""
        batch = self._plain(cells)
        self.row_count += len(batch)
        Limits().check_shape(self.row_count, len(cells))
        Limits().check_cells(self.row_count * self._width)
        self._pending.add(batch)
        for pieces in self._pending.cut(is_end=False):
            self._store(pieces, is_small=False)

    def draft(self, read_as: ReadAs, warnings: Sequence[DataWarning]) -> DatasetDraft:
        self._store_pending()
        # The saved profiler leaves out the small chunks at the end, since a later append may rewrite them.
        small = sum(1 for _ in takewhile(attrgetter("is_small"), reversed(self._chunks)))
        settled, saved = len(self._chunks) - small, self._saved_profiler()
        profiler = self._writer.view(self._columns, self._chunks[:settled], saved).profiler()
        saved = self._writer.chunks.save(profiler, settled) or saved
        for batch in self._writer.view(self._columns, self._chunks[settled:]).batches():
            profiler.add(batch)
        profiled = zip(profiler.columns(), self._columns, strict=True)
        columns = [_with_earlier_hints(column, before, self.row_count) for column, before in profiled]
        Limits().check_cells(profiler.values)  # This counts sparse entries too.
        table = TableSummary(columns, self.row_count, read_as, capped_warnings(list(warnings)))
        return self._writer.draft(table, self._chunks, saved)

    def _plain(self, cells: Sequence[pa.Array]) -> pa.RecordBatch:
        """Make a batch with no dictionary encoding, which would keep the levels of dropped rows."""
        kinds = (type_of(column).plain_type for column in self._columns)
        arrays = [
            pa.nulls(len(each), kind) if each.null_count == len(each) else decoded(each).cast(kind)
            for each, kind in zip(cells, kinds, strict=True)
        ]
        return pa.RecordBatch.from_arrays(arrays, self._names)

    def _store_pending(self) -> None:
        if not len(self._pending):
            return
        while self._source is not None and self._chunks and self._should_merge(self._chunks[-1]):
            small = self._source.load(self._borrowed[self._chunks.pop()], self._names)
            self._pending.add(self._plain(small.columns), first=True)
        is_small = self._pending.fullness < 1
        for pieces in self._pending.cut(is_end=True):
            self._store(pieces, is_small=is_small)

    def _store(self, pieces: Sequence[pa.RecordBatch], *, is_small: bool) -> None:
        chunk = self._writer.chunks.store(len(self._chunks), as_chunk(self._columns, *pieces))
        self._chunks.append(chunk._replace(is_small=is_small))

    def _should_merge(self, chunk: Chunk) -> bool:
        is_comparable = chunk.rows < 2 * len(self._pending) or chunk.rows * self._mean_width < _FEW_CELLS
        return chunk.is_small and chunk in self._borrowed and is_comparable

    def _saved_profiler(self) -> SavedProfiler | None:
        """Return the source's saved profiler, if the new dataset starts with the chunks that it covers."""
        if self._source is None or (saved := self._source.saved_profiler) is None:
            return None
        return saved if tuple(self._chunks[: saved.chunks]) == self._source.chunks[: saved.chunks] else None


def _layout(columns: Iterable[Column]) -> list[tuple[str, str]]:
    return [(column.name, column.type) for column in columns]


def derived_read_as(read_as: ReadAs, **origin: str | int) -> ReadAs:
    """Return a derived dataset's `read_as`: its parent's, with `origin`, such as `appended_to`, renewed."""
    return {key: value for key, value in read_as.items() if key not in _ORIGIN} | origin


def _with_earlier_hints(column: Column, before: Column, rows: int) -> Column:
    """Copy the old profile's hints, such as `declared_index`, which the rows alone may not show."""
    new, old = column.profile, before.profile
    if new is None or old is None:
        return column
    is_still_an_id = old.identifier and new.distinct == rows - new.missing
    is_measured = old.mostly_numbers and not old.identifier
    ends = new.minimum, new.maximum
    has_placeholder = column.type != "number" or float(old.placeholder or math.nan) in ends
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
