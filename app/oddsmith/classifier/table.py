"""What a classifier needs of a stored dataset."""

from collections.abc import Sequence
from typing import Protocol

import pyarrow as pa

from oddsmith.embedding.source import EncoderSource
from oddsmith.engine.partitions import Partitions
from oddsmith.tabular.schema import Column


class HasColumns(Protocol):
    @property
    def columns(self) -> Sequence[Column]: ...


class Table(HasColumns, Protocol):
    @property
    def partition_sizes(self) -> Sequence[int]: ...

    @property
    def encoders(self) -> EncoderSource:
        """For its texts."""

    def read(self, names: Sequence[str]) -> Partitions[pa.RecordBatch]:
        """These columns, in this order."""
