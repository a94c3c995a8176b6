"""This module keeps rows' cells out of a card, which goes to people who may not see the data.

A card names columns and classes, and those levels and words that many rows share. It withholds the rest.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import cast, get_args

import numpy as np

from oddsmith.classifier.inspection.effects import PartialEffect
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.task.subjects import is_subject_id
from oddsmith.classifier.terms.registry import FamilyName
from oddsmith.classifier.terms.shapes import LevelShape, NumberShape, Shape, Surface, Value, WordShape
from oddsmith.classifier.terms.sparse import SparseValues
from oddsmith.classifier.terms.words import WordFeature
from oddsmith.engine.arrays import Bools, Floats
from oddsmith.engine.metrics.catalogue import BY_NAME
from oddsmith.engine.metrics.weights import ROUNDING
from oddsmith.errors import quoted
from oddsmith.service.datasets.storage import StoredDataset
from oddsmith.service.evaluations.requests import Gate, TestOptions
from oddsmith.service.evaluations.schemas import Evaluation, Segment
from oddsmith.service.retraining.schemas import RetrainRequest
from oddsmith.service.web.schemas import WarningReply
from oddsmith.tabular.name_hints import is_id_name, is_personal_name, is_subject_name
from oddsmith.tabular.options import advice

_FEWEST_ROWS = 5
# A model keeps only its levels' weights, and one row may weigh as much as many usual ones.
_FEWEST_WEIGHTED_ROWS = 30
# Words are counted in the newest so many training rows. Without those rows, a word must occur this often.
_MOST_ROWS_READ, _FEWEST_OCCURRENCES = 20_000, 30
# A column such as "student" holds categories if it has at most this many levels, and else names people.
_MOST_KINDS = 10
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')
# Warnings put these words of the API in quotes too.
_OUR_WORDS = (
    *(field for schema in (Recipe, TestOptions, Gate, RetrainRequest) for field in schema.model_fields),
    *get_args(FamilyName.__value__),
    *BY_NAME,
    *("tokens", "words", "characters", "independent", "increasing", "decreasing", "period"),
)


def _fewest_rows(row_count: float, most: int = _FEWEST_ROWS) -> float:
    """Return how many rows must share a value for it to be shown: `most`, or a tenth of a small table."""
    return min(max(row_count / 10, 2), most)


class Redactor:
    """A Redactor withholds cells from one model's effects, evaluations and warnings."""

    def __init__(self, classifier: Classifier, dataset: StoredDataset | None) -> None:
        """Take the model, and its training rows if they still exist."""
        self._dataset, columns = dataset, dataset.names if dataset else ()
        self._classifier, self._group_column = classifier, classifier.recipe.group_column
        names = classifier.target.name, *classifier.classes, *classifier.columns, *classifier.role_columns
        self._known = set(map(quoted, (*names, *columns, *_OUR_WORDS)))

    def _message(self, text: str, column: str | None = None) -> str:
        """Withhold all that a message quotes, except what is known to be no cell."""
        own = None if column is None else quoted(column)
        return _QUOTED.sub(lambda it: it[0] if it[0] in self._known or it[0] == own else "(withheld)", text)

    def warning(self, whole: WarningReply) -> WarningReply:
        """Return a warning without cells. The options that an upload's warning advises may have some too."""
        text = whole.message.replace(advice(whole.fix), "upload it again.") if whole.fix else whole.message
        return WarningReply(code=whole.code, message=self._message(text, whole.column))

    def evaluation(self, whole: Evaluation) -> Evaluation:
        """Return a copy without small segments, those of ids, or the labels that the model never saw."""
        shown = whole.model_copy()
        shown.warnings = [*map(self.warning, whole.warnings)]
        shown.segments = list(self._segments(whole))
        if (matrix := whole.confusion_matrix) is not None:
            unseen = (f"(label {at + 1})" for at in range(len(matrix.actual) - len(whole.classes)))
            shown.confusion_matrix = matrix.model_copy(update={"actual": [*whole.classes, *unseen]})
        if whole.gate is not None and whole.gate.not_promoted:
            reason = self._message(whole.gate.not_promoted)
            shown.gate = whole.gate.model_copy(update={"not_promoted": reason})
        return shown

    def _segments(self, evaluation: Evaluation) -> Iterator[Segment]:
        segments, repeats = evaluation.segments or (), evaluation.repeats
        for each in segments:
            is_large = each.row_count >= repeats * _fewest_rows(evaluation.row_count / repeats)
            values = sum(other.column == each.column for other in segments)
            if is_large and not self._identifies(each.column, values, is_number=each.lower is not None):
                yield each

    def _identifies(self, column: str, values: int, *, is_number: bool) -> bool:
        """Say whether a column's values stand for people or records, however often each recurs."""
        is_group = column == self._group_column
        if is_number:
            return is_group or is_id_name(column)
        may_name_people = is_group or is_subject_name(column) or is_personal_name(column)
        return is_subject_id(column) or (values > _MOST_KINDS and may_name_people)

    def shapes(self, found: Iterable[PartialEffect]) -> dict[tuple[str, ...], Shape | Surface]:
        """Map the effects' columns to shapes that name no rare level or word. Those of ids are left out."""
        shapes = {each.features: each.shape for each in found}
        own = {shape.column: shape for shape in shapes.values() if not isinstance(shape, Surface)}
        names = {name: self._stand_ins(each) for name, each in own.items() if isinstance(each, LevelShape)}
        ids = {
            name
            for name, shape in own.items()
            if 0 < len(names.get(name, ())) == len(shape.scores)
            or self._identifies(name, len(shape.scores), is_number=isinstance(shape, NumberShape))
        }
        for features, shape in shapes.items():
            if isinstance(shape, LevelShape):
                levels = [names[shape.column].get(each, each) for each in shape.levels]
                shapes[features] = replace(shape, levels=levels)
            elif isinstance(shape, WordShape) and shape.pictured:
                shapes[features] = self._without_rare_words(shape)
            elif isinstance(shape, Surface):
                first, second = (
                    axis._replace(values=[names.get(axis.column, {}).get(v, v) for v in axis.values])
                    for axis in shape.axes
                )
                shapes[features] = replace(shape, axes=(first, second))
        return {features: shape for features, shape in shapes.items() if ids.isdisjoint(features)}

    def _stand_ins(self, shape: LevelShape) -> dict[Value, str]:
        """Map each rare level to the words that stand in its place."""
        rows = cast(Floats, shape.rows)
        rare = compress(shape.levels, ~self._is_common(rows, rows.sum() + shape.missing))
        return {level: f"(rare level {place})" for place, level in enumerate(rare, 1)}

    def _without_rare_words(self, shape: WordShape) -> WordShape:
        """Give rare words a mean square of 0, which keeps them out of the picture."""
        feature = next(
            each
            for each in self._classifier.features
            if isinstance(each, WordFeature) and each.term.columns == (shape.column,)
        )
        rows, with_word = shape.present + shape.missing, feature.frequencies()
        if feature.is_stateful:  # this inverts idf = 1 + log((1 + rows) / (1 + rows that have the word))
            with_word = (1 + rows) / np.exp(feature.idf - 1) - 1
        is_shown = self._is_common(with_word, rows)
        if isinstance(feature, SparseValues):  # The sum of a name's values says nothing of its rows.
            is_shown = self._is_in_many_rows(feature, np.zeros(len(with_word)))
        elif feature.counts_repeats:
            is_shown &= self._is_in_many_rows(feature, with_word)
        squares = shape.squares.copy()
        squares[: shape.pictured] *= is_shown
        return replace(shape, squares=squares)

    def _is_in_many_rows(self, feature: WordFeature, occurrences: Floats) -> Bools:
        """Mark the words that enough rows have, for a model that cannot tell those from one row's repeats."""
        dataset, (name,) = self._dataset, feature.term.columns
        if dataset is None or name not in dataset.names:
            return occurrences >= _FEWEST_OCCURRENCES
        column, with_word = dataset.columns[dataset.names.index(name)], np.zeros(len(occurrences))
        for batch in dataset.batches(max(dataset.row_count - _MOST_ROWS_READ, 0)):
            words = feature.reader.from_arrays([column], [batch[name]], 0).counts.indices
            with_word += np.bincount(words, minlength=len(with_word))
        return with_word >= _fewest_rows(dataset.row_count)

    def _is_common(self, weights: Floats, total: float) -> Bools:
        """Mark the values that enough training rows share, given each one's weight and that of all rows."""
        is_weighted = self._classifier.weight is not None or self._classifier.recipe.fit_to_loss
        fewest = _fewest_rows(self._rows, _FEWEST_WEIGHTED_ROWS if is_weighted else _FEWEST_ROWS)
        return weights * self._rows >= fewest * total * (1 - ROUNDING)

    @cached_property
    def _rows(self) -> float:
        """Return the number of training rows. Under a half-life, only about that many have much weight."""
        return max(min(self._classifier.row_count, self._classifier.recipe.half_life or np.inf), 1)
