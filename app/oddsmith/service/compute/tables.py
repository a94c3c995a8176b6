"""This module opens a stored dataset as a `Table`, whose partitions are computed in parallel."""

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
from oddsmith.service.compute.local import LocalResources, MemoryBudget, ThreadedPartitions
from oddsmith.service.settings import Settings
from oddsmith.tabular.schema import Column


class ChunkedDataset(Protocol):
    """A ChunkedDataset is what `open_table` needs of a stored dataset. Each chunk becomes one partition."""

    @property
    def columns(self) -> Sequence[Column]: ...

    @property
    def chunk_sizes(self) -> Sequence[int]: ...

    def load(self, chunk: int, names: Sequence[str]) -> pa.RecordBatch: ...

    def encoders(self, default: str | None, threads: int | None) -> EncoderSource: ...


def open_table(
    chunks: ChunkedDataset, settings: Settings, default_encoder: str | None = None
) -> AbstractContextManager[Table]:
    """Open a dataset on the Dask cluster, if there is one and the dataset is large, or else on threads."""
    encoders = chunks.encoders(default_encoder, settings.job_threads)
    if settings.dask_scheduler and sum(chunks.chunk_sizes) >= settings.dask_min_rows:
        return _on_cluster(chunks, encoders, settings.dask_scheduler)
    return _on_this_machine(chunks, encoders, settings)


@dataclass(frozen=True)
class _ChunkedTable:
    chunks: ChunkedDataset
    encoders: EncoderSource = field(default=NO_ENCODERS, kw_only=True)

    @property
    def columns(self) -> Sequence[Column]:
        return self.chunks.columns

    @property
    def partition_sizes(self) -> Sequence[int]:
        return self.chunks.chunk_sizes


@dataclass(frozen=True)
class LocalTable(_ChunkedTable):
    machine: LocalResources

    def read(self, names: Sequence[str]) -> Partitions[pa.RecordBatch]:
        return ThreadedPartitions(
            self.machine, len(self.partition_sizes), partial(self.chunks.load, names=names)
        )


@dataclass(frozen=True)
class _ClusterTable(_ChunkedTable):
    positions: Partitions[int]

    def read(self, names: Sequence[str]) -> Partitions[pa.RecordBatch]:
        return self.positions.map(partial(self.chunks.load, names=names))


@contextmanager
def _on_cluster(chunks: ChunkedDataset, encoders: EncoderSource, address: str) -> Iterator[Table]:
    # Dask is an extra, and takes a second to load.
    from oddsmith.service.compute.cluster import positions_on_cluster

    with positions_on_cluster(address, len(chunks.chunk_sizes)) as positions:
        yield _ClusterTable(chunks, positions, encoders=encoders)


@contextmanager
def _on_this_machine(chunks: ChunkedDataset, encoders: EncoderSource, settings: Settings) -> Iterator[Table]:
    threads = settings.job_threads or usable_cores()
    with ThreadPoolExecutor(threads, thread_name_prefix="partition") as pool:
        yield LocalTable(
            chunks, LocalResources(pool, threads, MemoryBudget(settings.job_memory_bytes)), encoders=encoders
        )
