"""Reads a file into typed chunks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import IO

import pyarrow as pa

from oddsmith.errors import Notice
from oddsmith.tabular.options import Limits, ReadOptions
from oddsmith.tabular.schema import Column

__all__ = ["Limits", "ReadOptions", "TableSummary", "read_rows", "read_table"]


@dataclass(frozen=True)
class TableSummary:
    columns: list[Column]
    row_count: int
    read_as: dict[str, str | int | bool | list[str] | None]
    warnings: list[Notice]


def read_table(
    source: IO[bytes],
    options: ReadOptions,
    limits: Limits,
    store: Callable[[pa.RecordBatch], None],
    progress: Callable[[float], None],
) -> TableSummary:
    """Hands `store` the table's chunks in order. Both callbacks run in the caller's thread."""
    raise NotImplementedError


def read_rows(body: bytes, columns: Sequence[Column], max_rows: int) -> list[dict[str, str | None]]:
    """The rows of a CSV body, their cells left as text for the model's `columns` to read."""
    raise NotImplementedError
