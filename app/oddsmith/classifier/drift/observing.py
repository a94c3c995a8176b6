"""This module reads what a drift check watches: each row's cells, scores and log-odds by column."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
import pyarrow as pa

from oddsmith.classifier.inference.alignment import aligned
from oddsmith.classifier.inference.matching import match_columns
from oddsmith.classifier.inference.scoring import Scoring
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.readers.base import MatchedPartition, read_matched
from oddsmith.classifier.table import Table
from oddsmith.classifier.task.hashing import cell_keys
from oddsmith.classifier.terms.sets import readers_of
from oddsmith.classifier.terms.vectors import vector_features
from oddsmith.engine.arrays import Floats, tiles
from oddsmith.engine.cycles import CycleName
from oddsmith.engine.data import Inputs, take_rows
from oddsmith.engine.partitions import Result
from oddsmith.engine.progress import Progress
from oddsmith.errors import DataWarning
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.conform import as_cells, as_text

VariableKind: TypeAlias = Literal[
    "number", "level", "hour", "text", "topic", "novelty", "best class", "margin"
]


class DriftVariable(NamedTuple):
    """A DriftVariable names one quantity whose distribution a drift check compares with the reference.

    It belongs to a column, or to the whole model's scores if `column` is None.
    """

    column: str | None
    kind: VariableKind


Observations: TypeAlias = dict[DriftVariable, Any]
"""Observations give each variable an array, which has an entry for each row."""


class Observer:
    """An Observer reads and scores a table. Its `warnings` are complete once `apply` has been iterated."""

    def __init__(self, classifier: Classifier, table: Table, progress: Progress) -> None:
        self._classifier, self._table = classifier, aligned(table, classifier, needs_target=False)
        self._scoring = Scoring(classifier, self._table, progress)

    def apply(self, use: Callable[..., Result], *beside: list[Any]) -> Iterator[Result]:
        """Yield `use(log_posteriors, inputs, cells, *beside)` for each partition.

        `cells` are `Observations`.
        """
        sources, _ = match_columns(self._table, self._classifier.used_columns)
        cells = read_matched(self._table, sources).map(partial(_observe_cells, self._classifier))
        return self._scoring.apply(use, cells, *beside)

    @property
    def warnings(self) -> list[DataWarning]:
        return self._scoring.warnings


def text_columns(classifier: Classifier) -> list[str]:
    return [name for name in classifier.used_columns if name in classifier.spec.text_columns]


def scored_columns(classifier: Classifier) -> list[str]:
    """Return the text and vector columns. They have too many values to count, so their scores are watched."""
    return [
        name
        for name in classifier.used_columns
        if name in classifier.spec.text_columns or not type_of(classifier.columns[name]).is_scalar
    ]


def cycles_by_column(classifier: Classifier) -> dict[str, tuple[CycleName, ...]]:
    """Map each date that the model reads by its cycles to those cycles."""
    return {
        name: family.cycles for name, family in (classifier.recipe.families or {}).items() if family.cycles
    }


def undated(classifier: Classifier, inputs: Inputs) -> Inputs:
    """Blank the dates that the model reads by their cycles.

    A weekend or a December moves the scores just as the model expects, so the scores are compared without it.
    """
    return {key: reader.undated(inputs[key]) for key, reader in readers_of(classifier.features).items()}


def undated_posteriors(classifier: Classifier, posteriors: Floats, inputs: Inputs) -> Floats:
    """Return the (classes, rows) posteriors of the `undated` rows, given those of the rows as they are."""
    if not cycles_by_column(classifier):
        return posteriors
    log_posteriors, _ = classifier.log_posteriors(undated(classifier, inputs), posteriors.shape[1])
    return np.exp(log_posteriors)


def observe_all(classifier: Classifier, inputs: Inputs, cells: Observations, rows: int) -> Observations:
    """Observe every variable of a partition's rows."""
    scores = observe_scores(classifier, scored_columns(classifier), inputs, rows)
    return cells | _observe_vectors(classifier, inputs) | scores


def _observe_vectors(classifier: Classifier, inputs: Inputs) -> Observations:
    """Return each vector column's (rows, dimensions) array, under both kinds: "topic" and "novelty"."""
    features = (
        each
        for each in vector_features(classifier.features)
        if each.term.columns[0] in classifier.used_columns
    )
    vectors = {each.term.columns[0]: each.transform(inputs).T for each in features}
    kinds: tuple[VariableKind, ...] = "topic", "novelty"
    return {DriftVariable(name, kind): own for name, own in vectors.items() for kind in kinds}


def _observe_cells(classifier: Classifier, partition: MatchedPartition) -> Observations:
    """Return one partition's cells for each used column."""
    texts, cycles, observed = set(text_columns(classifier)), cycles_by_column(classifier), Observations()
    for name in classifier.used_columns:
        column = classifier.columns[name]
        cells = *partition.cells(name), column, partition.first_row
        if name in texts:
            observed[DriftVariable(name, "text")] = as_text(*cells)
        elif column.type == "sparse":  # Its names are watched as a text's words are.
            observed[DriftVariable(name, "text")] = as_cells(*cells)
        elif name in cycles:  # Days and months pass, so only a date's presence and its hours are watched.
            times = cell_keys(*cells)
            observed[DriftVariable(name, "level")] = np.where(np.isnan(times), np.nan, 0)
            observed |= {DriftVariable(name, "hour"): times} if "hour" in cycles[name] else {}
        elif type_of(column).is_scalar:
            kind: VariableKind = "number" if type_of(column).is_numeric else "level"
            observed[DriftVariable(name, kind)] = cell_keys(*cells)
    return observed


def observe_scores(classifier: Classifier, columns: Sequence[str], inputs: Inputs, rows: int) -> Observations:
    """Return each row's uncalibrated margin, for the whole model and for each of `columns`.

    The margin is the positive class's log-odds. With more than two classes, it is the best class's score less
    the next best's, and the best class is returned too.
    """
    whole = classifier.decision_function(undated(classifier, inputs), rows)
    observed = _score_variables(classifier, None, whole)
    for name in columns:
        own = (each for each in classifier.features if each.term.columns == (name,))
        scores = np.sum([each.effect.score(each.transform(inputs)) for each in own], axis=0)
        observed |= _score_variables(classifier, name, scores)
    return observed


@np.errstate(invalid="ignore")
def _score_variables(classifier: Classifier, column: str | None, scores: Floats) -> Observations:
    """Return the variables of `observe_scores` for one column's (classes, rows) scores, or the model's."""
    if (positive := classifier.positive) is not None:
        return {DriftVariable(column, "margin"): scores[positive] - scores[1 - positive]}
    second, first = np.partition(scores, -2, axis=0)[-2:]
    best = scores.argmax(axis=0).astype(np.float64)
    return {DriftVariable(column, "best class"): best, DriftVariable(column, "margin"): first - second}


def column_log_odds(
    classifier: Classifier, columns: Iterable[str], inputs: Inputs, rows: int
) -> Iterator[tuple[slice, Floats]]:
    """Yield each column's contribution to the log-odds as (columns, outputs, rows), in slices of rows.

    With two classes there is one output, the positive class's log-odds less a constant. With more, each class
    is set against the mean of the others. An interaction is split equally between its two columns.
    """
    places = {name: place for place, name in enumerate(classifier.columns)}
    used, classes, positive = [places[name] for name in columns], len(classifier.classes), classifier.positive
    for tile in tiles(rows, classes * len(places)):
        own, scores = take_rows(inputs, tile), np.zeros((len(places), classes, len(range(rows)[tile])))
        with np.errstate(invalid="ignore"):
            for feature in classifier.features:
                scores[[places[name] for name in feature.term.columns]] += feature.effect.score_by_column(
                    feature.transform(own)
                )
            if positive is None:
                against_rest = (scores - scores.mean(axis=1, keepdims=True)) * classes / (classes - 1)
            else:
                against_rest = scores[:, [positive]] - scores[:, [1 - positive]]
        yield tile, against_rest[used]


class ScoredRows(NamedTuple):
    """ScoredRows holds some rows' observations and their (classes, rows) log-posteriors.

    `parts` is (used columns, rows): the first output of `column_log_odds`.
    """

    observed: Observations
    log_posteriors: Floats
    parts: Floats

    @classmethod
    def joined(cls, pieces: Sequence[Self]) -> Self:
        observed, log_posteriors, parts = zip(*pieces, strict=True)
        return cls(_join(observed), np.concatenate(log_posteriors, axis=1), np.concatenate(parts, axis=1))


def _join(parts: Sequence[Observations]) -> Observations:
    return {
        variable: (pa.concat_arrays if variable.kind == "text" else np.concatenate)(
            [part[variable] for part in parts]
        )
        for variable in parts[0]
    }
