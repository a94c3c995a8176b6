"""This module makes a `Table` of some chunks of rows, which may be in a database or in memory."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import pyarrow as pa

from oddsmith.embedding.source import NO_ENCODERS, EncoderSource
from oddsmith.engine.partitions import Partitions
from oddsmith.engine.threads import LocalResources, MemoryBudget, ThreadedPartitions
from oddsmith.tabular.schema import Column


class Chunks(Protocol):
    """Chunks are the typed rows of a table, wherever they are kept. Each chunk becomes one partition."""

    @property
    def columns(self) -> Sequence[Column]: ...

    @property
    def chunk_sizes(self) -> Sequence[int]: ...

    def load(self, chunk: int, names: Sequence[str]) -> pa.RecordBatch: ...


@dataclass(frozen=True)
class ChunkedTable:
    """A ChunkedTable reads a dataset's chunks as partitions, on threads or on a cluster.

    `positions` holds the chunks' numbers, and each chunk is loaded where its number is computed.
    """

    chunks: Chunks
    positions: Partitions[int]
    encoders: EncoderSource = NO_ENCODERS

    @property
    def columns(self) -> Sequence[Column]:
        return self.chunks.columns

    @property
    def partition_sizes(self) -> Sequence[int]:
        return self.chunks.chunk_sizes

    def read(self, names: Sequence[str]) -> Partitions[pa.RecordBatch]:
        return self.positions.map(partial(self.chunks.load, names=names))


@contextmanager
def on_threads(
    chunks: Chunks, threads: int, memory_bytes: int, encoders: EncoderSource
) -> Iterator[ChunkedTable]:
    """Open chunks as a table that is computed on its own threads, with this much memory for its caches."""
    with ThreadPoolExecutor(threads, thread_name_prefix="partition") as pool:
        resources = LocalResources(pool, threads, MemoryBudget(memory_bytes))
        yield ChunkedTable(chunks, ThreadedPartitions(resources, len(chunks.chunk_sizes), int), encoders)
