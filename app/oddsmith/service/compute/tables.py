"""A stored dataset as a table whose partitions are computed side by side."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

import pyarrow as pa

from oddsmith.classifier.table import Table
from oddsmith.cores import usable_cores
from oddsmith.embedding.source import NO_ENCODERS, EncoderSource
from oddsmith.engine.partitions import Partitions
from oddsmith.service.compute.local import Machine, MemoryBudget, ThreadedPartitions
from oddsmith.service.settings import Settings
from oddsmith.tabular.schema import Column


class Chunks(Protocol):
    @property
    def columns(self) -> Sequence[Column]: ...

    @property
    def chunk_sizes(self) -> Sequence[int]: ...

    def load(self, chunk: int, names: Sequence[str]) -> pa.RecordBatch: ...

    def encoders(self, default: str | None, threads: int | None) -> EncoderSource: ...


@dataclass(frozen=True)
class _ChunkedTable:
    chunks: Chunks
    encoders: EncoderSource = field(default=NO_ENCODERS, kw_only=True)

    @property
    def columns(self) -> Sequence[Column]:
        return self.chunks.columns

    @property
    def partition_sizes(self) -> Sequence[int]:
        return self.chunks.chunk_sizes


@dataclass(frozen=True)
class LocalTable(_ChunkedTable):
    machine: Machine

    def read(self, names: Sequence[str]) -> Partitions[pa.RecordBatch]:
        return ThreadedPartitions(
            self.machine, len(self.partition_sizes), partial(self.chunks.load, names=names)
        )


@dataclass(frozen=True)
class ClusterTable(_ChunkedTable):
    positions: Partitions[int]

    def read(self, names: Sequence[str]) -> Partitions[pa.RecordBatch]:
        return self.positions.map(partial(self.chunks.load, names=names))


def open_table(
    chunks: Chunks, settings: Settings, default_encoder: str | None = None
) -> AbstractContextManager[Table]:
    encoders = chunks.encoders(default_encoder, settings.job_threads)
    if settings.dask_scheduler and sum(chunks.chunk_sizes) >= settings.dask_min_rows:
        return _on_cluster(chunks, encoders, settings.dask_scheduler)
    return _on_this_machine(chunks, encoders, settings)


@contextmanager
def _on_cluster(chunks: Chunks, encoders: EncoderSource, address: str) -> Iterator[Table]:
    # Dask is an extra, and takes a second to load.
    from oddsmith.service.compute.cluster import positions_on_cluster

    with positions_on_cluster(address, len(chunks.chunk_sizes)) as positions:
        yield ClusterTable(chunks, positions, encoders=encoders)


@contextmanager
def _on_this_machine(chunks: Chunks, encoders: EncoderSource, settings: Settings) -> Iterator[Table]:
    threads = settings.job_threads or usable_cores()
    with ThreadPoolExecutor(threads, thread_name_prefix="partition") as pool:
        yield LocalTable(
            chunks, Machine(pool, threads, MemoryBudget(settings.job_memory_bytes)), encoders=encoders
        )
