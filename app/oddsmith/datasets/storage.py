"""How a dataset lies in the store: chunks of rows, each cut into stripes of consecutive columns.

A stripe is one section of the dataset's content, in Arrow's uncompressed IPC format. So reading a few
columns fetches little else, and what is fetched is used as it comes, with no decoding.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from pydantic import TypeAdapter

from oddsmith.db.catalog import DATASETS
from oddsmith.db.contents import add_sections, read_sections
from oddsmith.db.database import Database
from oddsmith.engine.partitions import by_partition
from oddsmith.jobs.attempt import Attempt
from oddsmith.tabular.export import JsonCell, to_rows
from oddsmith.tabular.ingest.table import TableSummary
from oddsmith.tabular.schema import Column

MOST_STRIPES = 16

_COLUMNS = TypeAdapter(tuple[Column, ...])


@dataclass(frozen=True)
class StoredDataset:
    """A handle that any thread may use, and that can be pickled for another process or machine."""

    database: Database
    id: str
    columns: tuple[Column, ...]
    chunk_sizes: tuple[int, ...]
    stripe_width: int

    @property
    def row_count(self) -> int:
        return sum(self.chunk_sizes)

    def load(self, chunk: int, names: Sequence[str]) -> pa.RecordBatch:
        """These columns of one chunk, in this order. Their names must be exact."""
        if not names:  # a batch of no columns still has a number of rows
            return pa.record_batch({"": pa.nulls(self.chunk_sizes[chunk])}).select([])
        places = [self._places[name] for name in names]
        wanted = list({stripe for stripe, _ in places})
        stored = read_sections(self.database, self.id, [_section(chunk, stripe) for stripe in wanted])
        stripes = {stripe: _decode(content).columns for stripe, content in zip(wanted, stored, strict=True)}
        arrays = [stripes[stripe][index] for stripe, index in places]
        return pa.RecordBatch.from_arrays(arrays, names=list(names))

    def batches(self, start: int = 0, stop: int | None = None) -> Iterator[pa.RecordBatch]:
        """Every column of the rows from `start` up to `stop`, a chunk at a time."""
        stop = self.row_count if stop is None else stop
        first = 0
        for chunk, size in enumerate(self.chunk_sizes):
            low, high = max(start - first, 0), min(stop - first, size)
            if low < high:
                yield self.load(chunk, list(self._places)).slice(low, high - low)
            first += size

    def rows_at(self, rows: Sequence[int], names: Sequence[str]) -> dict[int, dict[str, JsonCell]]:
        """These cells of some ascending rows. Only the chunks that hold them are read."""
        found: list[dict[str, JsonCell]] = []
        for chunk, own in enumerate(by_partition(np.array(rows, np.int64), self.chunk_sizes)):
            if len(own):
                found += to_rows(self.load(chunk, names).take(own)) if names else [{}] * len(own)
        return dict(zip(rows, found, strict=True))

    @cached_property
    def _places(self) -> dict[str, tuple[int, int]]:
        return {column.name: divmod(index, self.stripe_width) for index, column in enumerate(self.columns)}


def open_dataset(database: Database, ref: str) -> StoredDataset:
    with database.read() as connection:
        entry = DATASETS.find(connection, ref)
    summary = entry.summary
    columns = _COLUMNS.validate_python(summary["columns"])
    if summary["read_as"].get("format") == "libsvm" and not columns[0].sparse:  # stored before that field
        columns = tuple(replace(column, sparse=True) for column in columns)
    return StoredDataset(database, entry.id, columns, tuple(summary["chunk_sizes"]), summary["stripe_width"])


@dataclass(frozen=True)
class DraftChunks:
    """Where a new dataset's chunks go: in any order, and from any thread, process or machine.

    A job's drafts are discarded when it is cancelled or loses its lease, and then take no more.
    """

    database: Database
    id: str

    def store(self, chunk: int, batch: pa.RecordBatch) -> None:
        columns, width = range(batch.num_columns), _stripe_width(batch.num_columns)
        stripes = {
            _section(chunk, stripe): _encode(batch.select(columns[first : first + width]))
            for stripe, first in enumerate(columns[::width])
        }
        with self.database.write(quiet=True) as connection:
            add_sections(connection, self.id, stripes)


class DatasetWriter:
    """Makes a dataset as a job's result: store its `chunks`, then `finish`."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._content = attempt.draft(DATASETS.new_id())
        self._content.begin()
        self.chunks = DraftChunks(attempt.database, self._content.owner)

    def finish(self, table: TableSummary, chunk_sizes: Sequence[int], name: str | None) -> None:
        """Makes the dataset visible and ends the job."""
        layout = {"chunk_sizes": chunk_sizes, "stripe_width": _stripe_width(len(table.columns))}
        with self._attempt.finishing(DATASETS.path(self._content.owner)) as connection:
            DATASETS.add(connection, self._content, vars(table) | layout, name=name)


def _stripe_width(columns: int) -> int:
    return math.ceil(columns / MOST_STRIPES)


def _section(chunk: int, stripe: int) -> str:
    return f"{chunk}/{stripe}"


def _encode(batch: pa.RecordBatch) -> memoryview:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return memoryview(sink.getvalue())


def _decode(stripe: bytes) -> pa.RecordBatch:
    return pa.ipc.open_stream(pa.py_buffer(stripe)).read_next_batch()
