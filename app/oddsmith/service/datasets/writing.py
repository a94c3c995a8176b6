"""Making a dataset within a job. It can be read as a draft, and is visible only once it is added."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import IO

import pyarrow as pa
from sqlalchemy import Connection

from oddsmith.engine.progress import Progress
from oddsmith.service.datasets.storage import PROFILER, Chunk, SavedProfiler, StoredDataset, to_stripes
from oddsmith.service.db import contents
from oddsmith.service.db.catalog import DATASETS, WriteConflictError
from oddsmith.service.db.contents import Draft
from oddsmith.service.db.database import Database
from oddsmith.service.jobs.attempt import Attempt
from oddsmith.tabular.ingest.table import TableSummary, read_table
from oddsmith.tabular.ipc import to_ipc
from oddsmith.tabular.options import Limits, ReadOptions
from oddsmith.tabular.profiler import Profiler
from oddsmith.tabular.schema import Column

# A profiler is saved only when that spares reading so many times its own size.
_WORTH_SAVING = 10
_FEWEST_BYTES_SPARED = 2**20


@dataclass(frozen=True)
class DraftChunks:
    """Where a new dataset's chunks go: in any order, and from any thread, process or machine.

    A job's drafts are discarded when it is cancelled or loses its lease, and then take no more.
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
        """If that is worth its room."""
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
    """`borrowed` are the owners of the content that it takes from other datasets."""

    content: Draft
    dataset: StoredDataset
    table: TableSummary
    borrowed: Sequence[str]
    options: Mapping[str, object] | None = None
    """Those that its upload was given."""

    def add(self, connection: Connection, name: str | None) -> None:
        """Makes it visible."""
        described = {
            field: getattr(self.table, field) for field in ("columns", "row_count", "read_as", "warnings")
        }
        if self.options:
            described["options"] = self.options
        DATASETS.add(connection, self.content, described | self.dataset.layout(), name=name)
        if self.borrowed and not contents.share(connection, self.dataset.id, self.borrowed):
            raise WriteConflictError

    def finish(self, attempt: Attempt, name: str | None) -> None:
        """Makes it visible, as the job's result."""
        with attempt.finishing(DATASETS.path(self.dataset.id)) as connection:
            self.add(connection, name)


class DatasetWriter:
    """Store its `chunks`, and then take the `draft`."""

    def __init__(self, attempt: Attempt) -> None:
        self._content = attempt.draft(DATASETS.new_id())
        self._content.begin()
        self.chunks = DraftChunks(attempt.database, self._content.owner)

    def view(
        self, columns: Sequence[Column], chunks: Sequence[Chunk], saved: SavedProfiler | None = None
    ) -> StoredDataset:
        return StoredDataset(self.chunks.database, self.chunks.id, tuple(columns), tuple(chunks), saved)

    def draft(
        self, table: TableSummary, chunks: Sequence[Chunk], saved: SavedProfiler | None = None
    ) -> DatasetDraft:
        owners = [each.owner for each in (*chunks, saved) if each and not self.chunks.holds(each.owner)]
        dataset = self.view(table.columns, chunks, saved)
        return DatasetDraft(self._content, dataset, replace(table, profiler=None), owners)


def read_file(attempt: Attempt, file: IO[bytes], options: ReadOptions, progress: Progress) -> DatasetDraft:
    writer, chunks = DatasetWriter(attempt), list[Chunk]()

    def store(batch: pa.RecordBatch) -> None:
        chunks.append(writer.chunks.store(len(chunks), batch))

    table = read_table(file, options, Limits(max_bytes=attempt.settings.max_upload_bytes), store, progress)
    saved = None if table.profiler is None else writer.chunks.save(table.profiler, len(chunks))
    return writer.draft(table, chunks, saved)
