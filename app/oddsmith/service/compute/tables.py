"""This module opens a stored dataset as a `Table`, whose partitions are computed in parallel."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from oddsmith.classifier.chunked import ChunkedTable, Chunks, on_threads
from oddsmith.classifier.table import Table
from oddsmith.cores import usable_cores
from oddsmith.embedding.source import EncoderSource
from oddsmith.service.settings import Settings


class ChunkedDataset(Chunks, Protocol):
    """A ChunkedDataset is what `open_table` needs of a stored dataset."""

    def encoders(self, default: str | None, threads: int | None) -> EncoderSource: ...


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
    with on_threads(chunks, threads, settings.job_memory_bytes, encoders) as table:
        yield table
