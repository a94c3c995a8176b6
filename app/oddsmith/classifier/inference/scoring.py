"""Scoring applies a classifier to a stored dataset, whose cells are read by the classifier's own rules."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from oddsmith.classifier.inference.alignment import aligned
from oddsmith.classifier.inference.cell_warnings import ZERO_LIKELIHOOD, cell_checks
from oddsmith.classifier.inference.matching import (
    Misspellings,
    absent_features,
    match_columns,
    refuse_split_columns,
)
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.readers.base import MatchedPartition, Reader, read_matched
from oddsmith.classifier.readers.vectors import EmbeddingReader, encode_ahead
from oddsmith.classifier.table import Table
from oddsmith.classifier.terms.base import CellCheck
from oddsmith.classifier.terms.sets import readers_of
from oddsmith.engine.arrays import Floats
from oddsmith.engine.data import Inputs
from oddsmith.engine.partitions import Partitions, Result
from oddsmith.engine.progress import Progress, no_progress, stage
from oddsmith.errors import DataWarning, listed, quoted
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.cells import is_marker
from oddsmith.tabular.values.numbers import parse_number

# This counts the rows that deserve each warning, by its code, column and fault.
_WarningCounts: TypeAlias = Counter[tuple[str, str | None, str]]

_MOST_WARNINGS = 30
_SHARE_SPENT_ENCODING = 0.9


class Scoring:
    """A scoring is one pass over a table. Its `warnings` are complete once `apply` has been iterated."""

    def __init__(self, classifier: Classifier, table: Table, progress: Progress = no_progress) -> None:
        table = aligned(table, classifier, needs_target=False)
        self._classifier, self._table, self._progress = classifier, table, progress
        sources, match = match_columns(table, classifier.columns)
        self._of_columns = [
            *absent_features(classifier, match, "The dataset", Misspellings(classifier.used_columns)),
            *_lost_words(sources, classifier),
        ]
        refuse_split_columns(table.columns, sum(table.partition_sizes), match)
        self._counts: _WarningCounts = Counter()
        self._present = {None, *sources}
        readers = {key: each.using(table.encoders) for key, each in readers_of(classifier.features).items()}
        self._to_encode = {
            each: sources[each.columns[0].name]
            for each in readers.values()
            if isinstance(each, EmbeddingReader) and each.columns[0].name in sources
        }
        self._inputs = read_matched(table, sources).map(partial(_read, readers))

    def apply(self, use: Callable[..., Result], *beside: Partitions[Any] | list[Any]) -> Iterator[Result]:
        """Yield `use(log_posteriors, inputs, *beside)` for each partition, computed on its worker."""
        step = partial(_score, self._classifier, cell_checks(self._classifier), use)
        sizes, encoded = self._table.partition_sizes, _SHARE_SPENT_ENCODING * bool(self._to_encode)
        encode_ahead(self._table, self._to_encode, stage(self._progress, 0, encoded))
        progress = stage(self._progress, encoded, 1)
        for done, (result, counts) in enumerate(self._inputs.map(step, list(sizes), *beside), 1):
            self._counts.update({key: count for key, count in counts.items() if key[1] in self._present})
            progress(done / len(sizes))
            yield result

    def log_posteriors(self) -> Floats:
        """Return the (classes, rows) log-posteriors of the whole table."""
        return np.concatenate(list(self.apply(_log_posteriors)), axis=1)

    @property
    def warnings(self) -> list[DataWarning]:
        total, warnings = sum(self._table.partition_sizes), list(self._of_columns)
        for (code, name, fault), count in (+self._counts).most_common(_MOST_WARNINGS):
            subject = "" if name is None else f"column {quoted(name)} "
            warnings.append(DataWarning(code, f"In {count:,} of {total:,} rows, {subject}{fault}.", name))
        return warnings


def _lost_words(sources: Mapping[str, Column], classifier: Classifier) -> list[DataWarning]:
    """Warn of words in a number or date column that the upload read as missing, but training never saw."""
    warnings = []
    for name, stored in sources.items():
        if type_of(stored).is_numeric and name in classifier.used_columns:
            strays = (text for text in stored.blanks if text in stored.missing_markers)
            wanted = classifier.columns[name]
            new = [text for text in strays if not (is_marker(wanted, text) or parse_number(text))]
            if new and wanted.type == stored.type:
                message = (
                    f"In column {quoted(name)}, {listed(new)} was read as missing, which training never had."
                )
                warnings.append(DataWarning(f"mostly_{stored.type}s", message, name))
    return warnings[:_MOST_WARNINGS]


def _read(readers: Mapping[str, Reader], partition: MatchedPartition) -> Inputs:
    inputs = {}
    for key, reader in readers.items():
        found = [partition.cells(column.name) for column in reader.columns]
        arrays, stored = [array for array, _ in found], [column for _, column in found]
        inputs[key] = reader.from_arrays(stored, arrays, partition.first_row)
    return inputs


def _score(
    classifier: Classifier,
    checks: Sequence[CellCheck],
    use: Callable[..., Result],
    inputs: Inputs,
    rows: int,
    *beside: Any,
) -> tuple[Result, _WarningCounts]:
    log_posteriors, impossible = classifier.log_posteriors(inputs, rows)
    counts: _WarningCounts = Counter()
    counts[ZERO_LIKELIHOOD.code, None, "no class can produce the row"] = int(impossible.sum())
    for check in checks:
        by_column = np.count_nonzero(check.marked(inputs), axis=1).tolist()
        for column, count in zip(check.reader.columns, by_column, strict=True):
            counts[check.code, column.name, check.fault] = count
    return use(log_posteriors, inputs, *beside), counts


def _log_posteriors(log_posteriors: Floats, inputs: Inputs) -> Floats:
    return log_posteriors
