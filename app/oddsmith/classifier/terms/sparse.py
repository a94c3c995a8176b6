"""A sparse column is a bag of words whose counts are given, so it is a kind of multinomial term."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from oddsmith.classifier.readers.sparse import SparseReader
from oddsmith.classifier.terms.base import CellCheck, Term
from oddsmith.classifier.terms.family import Family, LearnerTraits
from oddsmith.classifier.terms.multinomial import Multinomial, MultinomialFamily
from oddsmith.classifier.terms.words import BagTerm
from oddsmith.engine.arrays import Bools
from oddsmith.engine.data import Bag
from oddsmith.engine.statistics.counts import WordCounts
from oddsmith.engine.statistics.grouping import Grouping
from oddsmith.errors import DataWarning, quoted
from oddsmith.tabular.schema import Column


@dataclass(frozen=True)
class SparseValues(Multinomial):
    term: "SparseTerm"

    def summarise(self, encoded: Bag, grouping: Grouping) -> WordCounts:
        """Sum each name's counts for Naive Bayes, and for a regression their squares, which cannot cancel."""
        summed = encoded if self.term.non_negative else encoded.with_values(np.square(encoded.counts.data))
        return super().summarise(summed, grouping)

    def warnings(self) -> list[DataWarning]:
        (name,) = self.term.columns
        message = f"Column {quoted(name)} has only zeros, so there is nothing to learn from it."
        return [] if self.known().any() else [DataWarning("no_words", message, name)]

    def cell_checks(self) -> list[CellCheck]:
        find = partial(_has_only_new_names, self.known())
        return [CellCheck(self.reader, "no_known_words", "has no name that was seen in training", find)]


def _has_only_new_names(known: Bools, bag: Bag) -> Bools:
    """Mark the cells that have names, none of them known. An empty cell is an ordinary row of zeros."""
    found: Bools = bag.lengths > 0
    found[bag.entry_rows()[known[bag.counts.indices]]] = False
    return found[None]


class SparseTerm(BagTerm):
    kind: Literal["sparse"] = "sparse"
    weighting: Literal["counts"] = "counts"
    min_count: Literal[1] = 1
    non_negative: bool
    """Naive Bayes needs amounts that are not negative, and a regression takes any numbers."""

    def accepts(self, column: Column) -> bool:
        return column.type == "sparse"

    def feature(self, columns: tuple[Column, ...]) -> SparseValues:
        return SparseValues(self, SparseReader(columns, non_negative=self.non_negative))


class SparseFamily(MultinomialFamily):
    """A sparse column gets this subclass of its family, "multinomial"."""

    @property
    def allows_interaction(self) -> bool:
        return False

    def for_column(self, column: Column) -> Family:
        if column.type == "sparse":
            return self.without_text_options(column)
        # A retraining may meet another type in a column that was sparse.
        return MultinomialFamily().for_column(column)

    def terms(self, columns: tuple[str, ...], learner: LearnerTraits) -> list[Term]:
        return [SparseTerm(columns=(name,), non_negative=learner.is_generative) for name in columns]
