"""A vector reader gives a (dimensions, rows) array: a column's own vectors, or its texts' embeddings.

Embeddings have two more rows, of flags. A missing value is NaN in every dimension.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from oddsmith.classifier.readers.base import Reader, Rows, read_cells, read_partitions
from oddsmith.classifier.table import Table
from oddsmith.embedding.source import NO_ENCODERS, EncoderId, EncoderSource
from oddsmith.engine.arrays import Bools, Floats
from oddsmith.engine.partitions import Partitions
from oddsmith.engine.progress import Progress, no_progress, stages
from oddsmith.float32 import in_each_form
from oddsmith.tabular.column_types.vector import read_vector, stacked
from oddsmith.tabular.conform import as_cells, as_text
from oddsmith.tabular.schema import Column, row_width
from oddsmith.tabular.values.cells import read_text


@dataclass(frozen=True)
class VectorReader(Reader):
    @property
    def width(self) -> int:
        return row_width(self.columns)

    def from_arrays(self, stored: Sequence[Column], arrays: Sequence[pa.Array], first_row: int) -> Floats:
        vectors = as_cells(arrays[0], stored[0], self.columns[0], first_row)
        return np.ascontiguousarray(stacked(vectors, self.width).T)

    def from_rows(self, rows: Rows, first_row: int = 0) -> Floats:
        data = np.full((len(rows), self.width), np.nan)
        for row, vector in zip(data, read_cells(read_vector, self.columns, rows, first_row), strict=True):
            if vector is not None:
                row[:] = vector
        return data.T

    def other_spellings(self, data: Floats) -> Iterable[Floats]:
        return in_each_form(data)

    def to_cells(self, data: Floats) -> list[list[Any]]:
        return [[None if np.isnan(vector[0]) else vector.tolist() for vector in data.T]]


@dataclass(frozen=True)
class EmbeddingReader(Reader):
    """This reader gives float32 embeddings, and two rows of flags: text truncated, and no token known.

    The reader inside a model has no `source`, so that the model can be stored and inspected with no encoder
    at hand.
    """

    encoder: EncoderId
    source: EncoderSource = field(default=NO_ENCODERS, compare=False)

    @property
    def settings(self) -> tuple[object, ...]:
        return (self.encoder.sha256,)

    @property
    def width(self) -> int:
        return self.encoder.dimensions

    def using(self, encoders: EncoderSource) -> Self:
        return replace(self, source=encoders)

    def fit(self, table: Table, *, resident: bool) -> tuple[Self, Partitions[Any]]:
        """Encode the table's texts and keep the vectors. Rereading the encoder's cache is slow."""
        _, data = Reader.fit(self.using(table.encoders), table, resident=False)
        return self, data.keep(resident=resident)

    def from_arrays(
        self,
        stored: Sequence[Column],
        arrays: Sequence[pa.Array],
        first_row: int,
        progress: Progress = no_progress,
    ) -> Floats:
        texts = as_text(arrays[0], stored[0], self.columns[0], first_row).to_pylist()
        return self._embedded(texts, first_row, progress)

    def from_rows(self, rows: Rows, first_row: int = 0) -> Floats:
        return self._embedded(read_cells(read_text, self.columns, rows, first_row), first_row, no_progress)

    def check_rows(self, rows: Rows, first_row: int = 0) -> None:
        read_cells(read_text, self.columns, rows, first_row)

    def is_cut(self, data: Floats) -> Bools:
        return data[-2:-1] > 0

    def has_no_known_token(self, data: Floats) -> Bools:
        """Mark the texts that are missing, or of which the encoder knows no token."""
        marked: Bools = data[-1:] != 0
        return marked

    def _embedded(self, texts: Sequence[str | None], first_row: int, progress: Progress) -> Floats:
        codes = {text: code for code, text in enumerate(filter(None, dict.fromkeys(texts)))}
        table: NDArray[Any] = np.full((len(codes) + 1, self.width + 2), np.nan, np.float32)
        if codes:
            embeddings = self.source.encode(self.encoder, list(codes), first_row, progress)
            table[:-1, :-2], table[:-1, -2], table[:-1, -1] = embeddings
        return np.ascontiguousarray(table.take([codes.get(text or "", -1) for text in texts], axis=0).T)


def encode_ahead(table: Table, stored: Mapping[EmbeddingReader, Column], progress: Progress) -> None:
    """Encode a table's texts into the encoder's cache, reporting progress.

    Encoding is most of a job's time, so it is a step of its own. `stored` has each reader's table column.
    """
    rows = sum(table.partition_sizes)
    for (reader, column), step in zip(stored.items(), stages(progress, len(stored)), strict=True):
        tracker = _Tracker(step, rows)
        encode = partial(_encode, reader.using(table.encoders), column, tracker)
        for first_row, size in read_partitions(table, [column], encode):
            tracker.report(first_row, size, 1)


class _Tracker:
    """A tracker sums the progress of partitions that run at once. A pickled copy reports nothing."""

    def __init__(self, progress: Progress, rows: int) -> None:
        self._progress, self._rows = progress, rows
        self._done: dict[int, float] = {}

    def report(self, first_row: int, size: int, share: float) -> None:
        self._done[first_row] = size * share
        self._progress(sum(self._done.copy().values()) / self._rows)

    def __reduce__(self) -> tuple[Callable[..., "_Tracker"], tuple[Progress, int]]:
        return _Tracker, (no_progress, self._rows)


def _encode(
    reader: EmbeddingReader, stored: Column, tracker: _Tracker, arrays: Sequence[pa.Array], first_row: int
) -> tuple[int, int]:
    reader.from_arrays([stored], arrays, first_row, partial(tracker.report, first_row, len(arrays[0])))
    return first_row, len(arrays[0])
