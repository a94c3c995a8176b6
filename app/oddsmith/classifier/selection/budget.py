"""A budget limits the work of a search. Work is counted from the data's size, so every run does the same.

The unit is about a nanosecond of one core. The rates were measured, and need be right only to a factor of two
or three.
"""

import math
from dataclasses import dataclass

from oddsmith.classifier.learners.logistic import LogisticRegression
from oddsmith.classifier.learners.pilot import sample_size
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.resolving import ModelSpec, completed
from oddsmith.classifier.task.task import Task
from oddsmith.classifier.terms.binned import BinnedTerm
from oddsmith.classifier.terms.embedding import EmbeddingTerm
from oddsmith.classifier.terms.words import WordTerm
from oddsmith.engine.logistic.pilot import MOST_EXACT_WEIGHTS
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.schema import Column, mean_row_width, row_width

MOST_ROWS = 100_000

# A search may do this much work, or so many times that of its plainest regression if that is more.
_LEAST_BUDGET = 6e9
_PLAIN_FITS = 6
# The learners before the last may together use this share of it.
_EARLY_SHARE = 0.3
# Splines and interactions have an allowance of their own, since they gain the most.
_LEAST_FOR_FLEXIBLE = 1.5e10
_FOR_RICH_TEXT = 1.5e10
_READING_AN_NGRAM = 80
# A longer vocabulary also lengthens every table of n-grams by classes.
_AN_NGRAM_AND_CLASS = 30
_BINNING_A_CELL = 150
_BINNING_A_COLUMN = 3e5
_CHARACTERS_A_WORD = 6
# This many dimensions of a dense vector cost as much as one entry of a sparse matrix.
_DIMENSIONS_AN_ENTRY = 8


@dataclass
class Allowance:
    """An allowance is the work that some trials may do between them."""

    limit: float
    spent: float = 0

    def covers(self, work: float) -> bool:
        return self.spent + work <= self.limit


class Budget:
    """A budget estimates the work of fits, and gives out the allowances. Most trials use the `shared` one.

    The flexible model is the regression that has splines, interactions and learned penalties.
    """

    def __init__(self, task: Task) -> None:
        self._task = task
        self.rows = task.labelled_count
        plain = completed(Recipe(target=task.recipe.target), task.feature_columns, "logistic_regression")
        self.total = max(_LEAST_BUDGET, _PLAIN_FITS * self.work(task.resolve(plain), self.rows))
        self.shared = Allowance(self.total)
        self.affords_flexible = False
        self._tokenised: set[tuple[object, ...]] = set()

    def start_learner(self, *, is_last: bool) -> None:
        self.shared.limit = self.total * (1 if is_last else _EARLY_SHARE)

    def plan_flexible(self, spec: ModelSpec, rows: int) -> float:
        """Return how many splits of the spline model fit the budget, and set `affords_flexible`."""
        splits = max(_LEAST_FOR_FLEXIBLE, self.total / 2) // self.work(spec, rows)
        self.affords_flexible = splits > 0
        return splits

    def for_flexible(self) -> Allowance:
        """Return the spline model's allowance: unlimited if `plan_flexible` found room, and else 0."""
        return Allowance(math.inf if self.affords_flexible else 0)

    def for_rich_text(self) -> Allowance:
        """Return a separate allowance for character n-grams or embeddings, outside the shared one."""
        return Allowance(_FOR_RICH_TEXT)

    def preparing(self, spec: ModelSpec, folds: int) -> float:
        """Estimate the one-off work before a trial: tokenising texts in a new way, and finding bins."""
        unread = (terms for key, terms in _tokenisings(spec).items() if key not in self._tokenised)
        ngrams = self.rows * sum(self._ngrams_a_row(term) for terms in unread for term in terms)
        binned = sum(len(term.columns) for term in spec.terms if isinstance(term, BinnedTerm))
        reading = ngrams * (_READING_AN_NGRAM + _AN_NGRAM_AND_CLASS * len(self._task.classes))
        return reading + binned * (min(self.rows, MOST_ROWS) * _BINNING_A_CELL + folds * _BINNING_A_COLUMN)

    def prepared(self, spec: ModelSpec) -> None:
        self._tokenised.update(_tokenisings(spec))

    def work(self, spec: ModelSpec, rows: int) -> float:
        """Estimate the work of one fit to so many rows, with the scoring of its test rows."""
        read = {name for term in spec.terms for name in term.columns} - spec.text_columns
        columns = [column for column in self._task.feature_columns if column.name in read]
        dimensions = sum(column.dimensions or 0 for column in columns)
        dimensions += sum(term.encoder.dimensions for term in spec.terms if isinstance(term, EmbeddingTerm))
        ngrams, classes = sum(map(self._ngrams_a_row, spec.word_terms)), len(self._task.classes)
        # A row of the design matrix has about this many entries that are not 0.
        entries = mean_row_width(columns) - row_width(columns) + len(columns) + ngrams
        entries += dimensions / _DIMENSIONS_AN_ENTRY
        if not isinstance(spec.learner, LogisticRegression):
            return rows * (entries * (20 + classes) + 100 * classes)
        outputs = classes if classes > 2 else 1
        products = 40 * rows * (entries + 10) * outputs
        if not (spec.selectable or spec.learner.needs_pilot(spec.terms)):
            return products
        return 3 * products + _pilot_work(columns, rows, outputs, selects_terms=bool(spec.selectable))

    def _ngrams_a_row(self, term: WordTerm) -> float:
        if (text := self._task.texts.get(term.columns[0])) is None:
            return 1
        shortest, longest = term.ngrams
        tokens = text.mean_length / (_CHARACTERS_A_WORD if term.tokens == "words" else 1)
        return tokens * (longest - shortest + 1)


def _pilot_work(columns: list[Column], rows: int, outputs: int, *, selects_terms: bool) -> float:
    """Estimate the work of a pilot's Hessians and their inverses, given the columns that are not text."""
    distinct = [each.profile.distinct if each.profile else 1 for each in columns if type_of(each).is_scalar]
    weights = sum(min(each, 10) for each in distinct) + 300 * selects_terms
    rows, exact = min(rows, sample_size(weights, weights)), min(weights, MOST_EXACT_WEIGHTS)
    a_step = 0.01 * rows * exact**2 + 0.1 * exact**3 + rows * weights * (2 + 0.5 * outputs)
    return (a_step + 5e5 * len(distinct)) * (20 if selects_terms else 6)


def _tokenisings(spec: ModelSpec) -> dict[tuple[object, ...], list[WordTerm]]:
    """Group the word terms by column. Each key has the column, and its terms' tokens and n-grams."""
    by_column: dict[str, list[WordTerm]] = {}
    for term in spec.word_terms:
        by_column.setdefault(term.columns[0], []).append(term)
    return {(name, *((each.tokens, each.ngrams) for each in own)): own for name, own in by_column.items()}
