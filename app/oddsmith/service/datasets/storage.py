"""Store a dataset as chunks of rows, each cut into stripes of consecutive columns, and load them.

Versions that have the same rows share those chunks. Each stripe is stored apart, narrowed and in Arrow's IPC
format, so reading a few columns fetches little else.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from pydantic import TypeAdapter

from oddsmith.engine.arrays import Bools, Ints
from oddsmith.engine.partitions import by_partition, split_by_partition
from oddsmith.errors import NotFoundError
from oddsmith.service.db.catalog import DATASETS, Entry
from oddsmith.service.db.contents import read_sections
from oddsmith.service.db.database import Database
from oddsmith.service.encoders.cache import CachingEncoders
from oddsmith.tabular.export import JsonCell, to_rows
from oddsmith.tabular.ipc import from_ipc, narrowed, to_ipc, widened
from oddsmith.tabular.profiler import Profiler
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.arrays import decoded

_MOST_STRIPES = 16
PROFILER = "profiler"

_COLUMNS = TypeAdapter(tuple[Column, ...])


class Chunk(NamedTuple):
    """A Chunk refers to some stored rows. `owner` is the id of the content that holds them.

    A chunk that `is_small` may be merged with the rows that are appended after it. Format 1 kept all chunks
    in the dataset's own content, each under a `prefix`, and those cannot be shared. If only some of the
    stored rows count, `kept` has their numbers as the bytes of an array.
    """

    owner: str
    rows: int
    is_small: bool = False
    prefix: str = ""
    kept: bytes = b""

    def only(self, marked: Bools) -> Self:
        if marked.all():
            return self
        kept = np.frombuffer(self.kept, np.int64)[marked] if self.kept else np.flatnonzero(marked)
        return self._replace(rows=len(kept), kept=kept.astype(np.int64).tobytes())


class SavedProfiler(NamedTuple):
    """A SavedProfiler refers to a stored profiler that has seen the first `chunks`. An append resumes it."""

    owner: str
    chunks: int


@dataclass(frozen=True)
class StoredDataset:
    """A StoredDataset loads a dataset's chunks. Any thread may use it, and it can be pickled."""

    database: Database
    id: str
    columns: tuple[Column, ...]
    chunks: tuple[Chunk, ...]
    saved_profiler: SavedProfiler | None = None

    @classmethod
    def of(cls, database: Database, entry: Entry) -> Self:
        summary = entry.summary
        columns = _COLUMNS.validate_python(summary["columns"])
        if "chunks" in summary:
            saved = summary["saved_profiler"]
            chunks = tuple(Chunk(*each) for each in summary["chunks"])
            return cls(database, entry.id, columns, chunks, saved and SavedProfiler(*saved))
        if summary["read_as"].get("format") == "libsvm":
            columns = tuple(replace(column, sparse=True) for column in columns)
        chunks = tuple(
            Chunk(entry.id, rows, prefix=f"{at}/") for at, rows in enumerate(summary["chunk_sizes"])
        )
        return cls(database, entry.id, columns, chunks)

    def layout(self) -> dict[str, Any]:
        """Return the fields of the stored summary that locate the dataset's chunks and saved profiler."""
        chunks = [(chunk.owner, chunk.rows, chunk.is_small) for chunk in self.chunks]
        return {"chunks": chunks, "saved_profiler": self.saved_profiler and tuple(self.saved_profiler)}

    @cached_property
    def chunk_sizes(self) -> tuple[int, ...]:
        return tuple(chunk.rows for chunk in self.chunks)

    @property
    def row_count(self) -> int:
        return sum(self.chunk_sizes)

    @property
    def names(self) -> list[str]:
        return list(self._places)

    def only(self, marked: Bools) -> Self:
        """Return a view of the marked rows, which copies nothing. Its profiles are still those of all."""
        parts = zip(self.chunks, split_by_partition(marked, self.chunk_sizes), strict=True)
        chunks = tuple(chunk.only(own) for chunk, own in parts if own.any())
        return self if chunks == self.chunks else replace(self, chunks=chunks, saved_profiler=None)

    def cells(self, name: str) -> pa.ChunkedArray:
        """Load one whole column, with no dictionary encoding."""
        return pa.chunked_array([decoded(self.load(at, [name]).column(0)) for at in range(len(self.chunks))])

    def has_rows_of(self, other: Self) -> bool:
        """Say whether two datasets have the same rows: one has all the other's columns and cells."""
        narrow, wide = sorted((self, other), key=lambda dataset: len(dataset.columns))
        if narrow.row_count != wide.row_count or not set(narrow.names) <= set(wide.names):
            return False
        is_one = (narrow.id, narrow.chunks) == (wide.id, wide.chunks)
        return is_one or all(narrow.cells(name).equals(wide.cells(name)) for name in narrow.names)

    def load(self, chunk: int, names: Sequence[str]) -> pa.RecordBatch:
        """Load these columns of one chunk, in this order. Their names must be exact."""
        owner, rows, _, prefix, kept = self.chunks[chunk]
        if not names:  # A batch of no columns must still have its number of rows.
            return pa.record_batch({"": pa.nulls(rows)}).select([])
        places = [self._places[name] for name in names]
        wanted = list({stripe for stripe, _ in places})
        stored = self._read(owner, [f"{prefix}{stripe}" for stripe in wanted])
        stripes = {stripe: from_ipc(content) for stripe, content in zip(wanted, stored, strict=True)}
        arrays = [widened(stripes[stripe], index) for stripe, index in places]
        if kept:
            arrays = [_taken(each, np.frombuffer(kept, np.int64)) for each in arrays]
        return pa.RecordBatch.from_arrays(arrays, names=list(names))

    def batches(self, start: int = 0, stop: int | None = None) -> Iterator[pa.RecordBatch]:
        """Yield every column of the rows from `start` up to `stop`, a chunk at a time."""
        stop = self.row_count if stop is None else stop
        first = 0
        for chunk, size in enumerate(self.chunk_sizes):
            low, high = max(start - first, 0), min(stop - first, size)
            if low < high:
                yield self.load(chunk, self.names).slice(low, high - low)
            first += size

    def rows_at(self, rows: Sequence[int], names: Sequence[str]) -> dict[int, dict[str, JsonCell]]:
        """Map each of these ascending row numbers to its cells in the columns `names`, as JSON values."""
        found: list[dict[str, JsonCell]] = []
        for chunk, own in enumerate(by_partition(np.array(rows, np.int64), self.chunk_sizes)):
            if len(own):
                found += to_rows(self.load(chunk, names).take(own)) if names else [{}] * len(own)
        return dict(zip(rows, found, strict=True))

    def encoders(self, default: str | None, threads: int | None) -> CachingEncoders:
        owners = [chunk.owner for chunk in self.chunks]
        return CachingEncoders(
            default, database=self.database, threads=threads, owners=owners, sizes=self.chunk_sizes
        )

    def profiler(self) -> Profiler:
        """Return a profiler that has seen all the rows."""
        profiler, saved = Profiler(self.columns), self.saved_profiler
        if saved is not None:
            profiler = Profiler.restored(self.columns, from_ipc(*self._read(saved.owner, [PROFILER])))
        for chunk in range(saved.chunks if saved else 0, len(self.chunks)):
            profiler.add(self.load(chunk, self.names))
        return profiler

    def _read(self, owner: str, sections: Sequence[str]) -> list[bytes]:
        try:
            return read_sections(self.database, owner, sections)
        except NotFoundError:
            raise NotFoundError(
                "not_found", "The dataset has been deleted while it was being read."
            ) from None

    @cached_property
    def _places(self) -> dict[str, tuple[int, int]]:
        width = _stripe_width(len(self.columns))
        return {column.name: divmod(index, width) for index, column in enumerate(self.columns)}


def _taken(cells: pa.Array, rows: Ints) -> pa.Array:
    """Take some of a chunk's cells. A category then has only the levels of those, as a stored chunk would."""
    taken = cells.take(rows)
    return decoded(taken).dictionary_encode() if pa.types.is_dictionary(cells.type) else taken


def open_dataset(database: Database, ref: str) -> StoredDataset:
    return StoredDataset.of(database, DATASETS.get(database, ref))


def to_stripes(batch: pa.RecordBatch) -> dict[str, memoryview]:
    """Encode a chunk as its stripes, each under the name of the section that stores it."""
    columns, width = range(batch.num_columns), _stripe_width(batch.num_columns)
    return {
        str(stripe): to_ipc(narrowed(batch.select(columns[first : first + width])))
        for stripe, first in enumerate(columns[::width])
    }


def _stripe_width(columns: int) -> int:
    """Return how many columns a stripe holds. This is part of the stored format, so it must not change."""
    return math.ceil(columns / _MOST_STRIPES)
