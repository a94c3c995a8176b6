"""This module trains on columns in memory, and scores them, by the code that the service's jobs run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, count

import numpy as np
import pyarrow as pa

from oddsmith.classifier.chunked import on_threads
from oddsmith.classifier.inference.scoring import Scoring
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.training import train
from oddsmith.embedding.source import NamedEncoders
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.errors import DataWarning, InvalidInputError, listed, quoted
from oddsmith.tabular.frames import FlatColumn, read_by_rules, read_frame
from oddsmith.tabular.ingest.chunks import as_chunk, rows_in_chunk
from oddsmith.tabular.names import name_key
from oddsmith.tabular.options import ReadOptions
from oddsmith.tabular.profiler import Profiler
from oddsmith.tabular.schema import Column, mean_row_width, normalise
from oddsmith.tabular.values.missing import is_na_level

# A fit's caches spill to a temporary file past this size, as a job's do by default.
_MEMORY_BYTES = 2 * 2**30


@dataclass(frozen=True)
class HeldChunks:
    """HeldChunks are a table's typed chunks, in memory."""

    columns: Sequence[Column]
    batches: Sequence[pa.RecordBatch]

    @property
    def chunk_sizes(self) -> list[int]:
        return [len(batch) for batch in self.batches]

    def load(self, chunk: int, names: Sequence[str]) -> pa.RecordBatch:
        return self.batches[chunk].select(names)

    def with_column(self, column: Column, cells: pa.Array) -> "HeldChunks":
        """Add and profile a column whose cells are already typed, so that no rule of reading changes one."""
        profiler, batches = Profiler([column]), []
        for batch, end in zip(self.batches, accumulate(self.chunk_sizes), strict=True):
            added = as_chunk([column], pa.record_batch([cells[end - len(batch) : end]], [column.name]))
            profiler.add(added)
            batches.append(batch.append_column(column.name, added.column(0)))
        return HeldChunks([*self.columns, *profiler.columns()], batches)

    def free_name(self, wanted: str) -> str:
        """Return `wanted`, with a number after it if it could be taken for one of the columns."""
        taken = {name_key(column.name) for column in self.columns}
        names = (f"{wanted}_{number}" if number > 1 else wanted for number in count(1))
        return next(name for name in names if name_key(name) not in taken)


@dataclass(frozen=True)
class Target:
    """A Target has each row's index into `labels`, or -1. `is_text` says that a label "1" is no number."""

    labels: Sequence[str]
    codes: Ints
    is_text: bool

    def column(self, name: str) -> Column:
        """Describe a category in which each label is a class, even "NA", or "a" beside "A"."""
        by_key: dict[str, str] = {}
        for label in self.labels:
            key = normalise(label, keep_case=True)
            if not key or key in by_key:
                fault = (
                    f"{listed([by_key[key], label])}, which read as one"
                    if key
                    else f"the blank {quoted(label)}"
                )
                raise InvalidInputError(
                    "invalid_cell", f"The labels have {fault}. Rename or drop those rows."
                )
            by_key[key] = label
        needs_case = len(set(map(normalise, self.labels))) < len(self.labels)
        return Column(
            name,
            "category",
            case_sensitive=needs_case,
            declared_strings=self.is_text,
            na_is_missing=True,
            not_missing=tuple(filter(is_na_level, self.labels)),
        )


def train_on_columns(
    columns: Mapping[str, FlatColumn],
    target: Target,
    weights: Floats | None,
    recipe: Recipe,
    options: ReadOptions,
    threads: int,
) -> tuple[Classifier, list[DataWarning]]:
    """Read the columns as an upload, and fit the recipe. Also return the warnings of both steps.

    The target and the weights are added under names that no column has.
    """
    summary, batches = read_frame(columns, options)
    chunks = HeldChunks(summary.columns, batches)
    recipe = recipe.changed(target=chunks.free_name(recipe.target))
    labels = pa.array(target.labels).take(pa.array(target.codes, mask=target.codes < 0))
    chunks = chunks.with_column(target.column(recipe.target), labels)
    if weights is not None:
        name = chunks.free_name("sample_weight")
        chunks = chunks.with_column(Column(name, "number"), pa.array(weights))
        recipe = recipe.changed(weight_column=name)
    with on_threads(chunks, threads, _MEMORY_BYTES, NamedEncoders()) as table:
        classifier = train(table, recipe)
    return classifier, [*summary.warnings, *classifier.warnings]


@dataclass(frozen=True)
class _UnreadChunks:
    """An _UnreadChunks slices a frame into chunks, and reads each by a model's `columns` on loading it."""

    columns: Sequence[Column]
    cells: Mapping[str, FlatColumn]
    rows: int

    @property
    def _starts(self) -> range:
        return range(0, self.rows, rows_in_chunk(self.rows, mean_row_width(self.columns)))

    @property
    def chunk_sizes(self) -> list[int]:
        return list(np.diff([*self._starts, self.rows]).tolist())

    def load(self, chunk: int, names: Sequence[str]) -> pa.RecordBatch:
        starts, by_name = self._starts, {column.name: column for column in self.columns}
        start, absent = starts[chunk], FlatColumn(pa.nulls(self.rows))
        slices = (
            (by_name[name], self.cells.get(name, absent).cells.slice(start, starts.step)) for name in names
        )
        return pa.record_batch([read_by_rules(column, cells, start) for column, cells in slices], list(names))


def score_columns(
    classifier: Classifier, columns: Mapping[str, FlatColumn], rows: int, threads: int
) -> tuple[Floats, list[DataWarning]]:
    """Return the (classes, rows) log-posteriors, and the warnings. An absent column is all missing."""
    # A table needs one column, and a model may read none.
    own = list(classifier.columns.values()) or [replace(classifier.target, name="")]
    with on_threads(_UnreadChunks(own, columns, rows), threads, _MEMORY_BYTES, NamedEncoders()) as table:
        scoring = Scoring(classifier, table)
        return scoring.log_posteriors(), scoring.warnings
