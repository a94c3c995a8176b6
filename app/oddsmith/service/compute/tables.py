"""This module opens a stored dataset as a `Table`, whose partitions are computed in parallel."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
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


@dataclass(frozen=True)
class ChunkedTable:
    """A ChunkedTable reads a dataset's chunks as partitions, on threads or on a cluster.

    `positions` holds the chunks' numbers, and each chunk is loaded where its number is computed.
    """

    chunks: ChunkedDataset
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
def open_table(
    chunks: ChunkedDataset, settings: Settings, default_encoder: str | None = None
) -> Iterator[Table]:
    """Open a dataset on the Dask cluster, if there is one and the dataset is large, or else on threads."""
    encoders, count = chunks.encoders(default_encoder, settings.job_threads), len(chunks.chunk_sizes)
    if settings.dask_scheduler and sum(chunks.chunk_sizes) >= settings.dask_min_rows:
        # Dask is an extra, and takes a second to load.
        from oddsmith.service.compute.cluster import positions_on_cluster

        with positions_on_cluster(settings.dask_scheduler, count) as positions:
            yield ChunkedTable(chunks, positions, encoders)
        return
    threads = settings.job_threads or usable_cores()
    with ThreadPoolExecutor(threads, thread_name_prefix="partition") as pool:
        resources = LocalResources(pool, threads, MemoryBudget(settings.job_memory_bytes))
        yield ChunkedTable(chunks, ThreadedPartitions(resources, count, lambda position: position), encoders)
