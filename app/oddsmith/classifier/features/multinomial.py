"""Text as words drawn one by one from each class's bag."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self, cast

import numpy as np
from pydantic import model_validator
from scipy import sparse

from oddsmith.classifier.features.base import AnyFeature, Usage
from oddsmith.classifier.features.cell_checks import CellCheck
from oddsmith.classifier.features.counts import CountColumns
from oddsmith.classifier.features.generative import Cells, ParameterSet
from oddsmith.classifier.features.shapes import Shape, WordShape
from oddsmith.classifier.features.terms import Term
from oddsmith.classifier.features.word_family import NgramRange, WordFamily
from oddsmith.classifier.features.words import WordFeature
from oddsmith.classifier.options import optional
from oddsmith.classifier.readers.numbers import NumberReader
from oddsmith.engine.arrays import Bools, Floats, Ints, log_or_minus_infinity, smoothed_share, tiles
from oddsmith.engine.data import Bag
from oddsmith.engine.effects import WordEffect
from oddsmith.engine.statistics.base import subtract_counts
from oddsmith.errors import DataWarning
from oddsmith.tabular.schema import Column

_LONGEST_SAMPLE = 10_000


@dataclass(frozen=True)
class MultinomialDistribution(WordEffect):
    """Each `known` word's log-probability, and 0 for the others."""

    known: Bools
    mean_length: Floats

    def sample(self, label: int, count: int, random: np.random.Generator) -> Bag:
        """A text's length is Poisson, of the class's mean and at least 1, and its words are independent."""
        shares = np.exp(self.table[:, label]) * self.known
        if not shares.any():
            return Bag(sparse.csr_array((count, len(shares))), np.full(count, np.nan))
        mean_length = np.clip(self.mean_length[label], 0, _LONGEST_SAMPLE)
        lengths = np.maximum(random.poisson(mean_length, count), 1)
        words = random.choice(len(shares), lengths.sum(), p=shares / shares.sum())
        entries = np.ones(len(words)), (np.repeat(np.arange(count), lengths), words)
        return Bag(sparse.csr_array(entries, (count, len(shares))), lengths.astype(np.float64))


@dataclass(frozen=True)
class Multinomial(WordFeature):
    kind: ClassVar[str] = "multinomial"

    def estimate(self, alpha: float) -> MultinomialDistribution:
        """p(word | class) = (count + alpha) / (total + alpha · words known) (McCallum and Nigam, 1998)."""
        known, counts = self.known(), self.statistics.words.counts
        totals, size = counts @ known.astype(np.float64), int(known.sum())
        # Most words never occur in most classes, so the table starts as the share of a count of 0.
        table = np.empty((len(known), len(totals)))
        table[:] = log_or_minus_infinity(smoothed_share(np.zeros(1), totals, alpha, size))
        for label, total in enumerate(totals):
            own = slice(*counts.indptr[label : label + 2])
            shares = smoothed_share(counts.data[own], total, alpha, size)
            table[counts.indices[own], label] = log_or_minus_infinity(shares)
        table[~known] = 0
        return MultinomialDistribution(table, known, self.statistics.lengths.mean[0])

    def probabilities(self) -> Floats:
        return np.exp(cast(WordEffect, self.effect).table)

    def leave_one_out(self, alpha: float, encoded: Bag, labels: Ints, weights: Floats) -> Floats:
        """As `estimate`, with the row's words taken from the counts and the total of its own class.

        Words that are known only thanks to that row leave the vocabulary with it, and so every class's total.
        """
        known, frequencies = self.known(), self.frequencies()
        counts = self.statistics.words.dense() * known[:, None]
        totals, size = counts.sum(axis=0), known.sum()
        scores = np.empty((len(totals), len(labels)))
        for tile in tiles(len(labels), len(totals) * encoded.counts.nnz // max(len(labels), 1)):
            bag = encoded.take(tile)
            # These arrays have an entry for each distinct word of each row, and `by_row` sums those.
            rows, words, times = bag.entry_rows(), bag.counts.indices, bag.counts.data
            weight = weights[tile][rows]
            entries = np.ones(len(rows)), np.arange(len(rows)), bag.counts.indptr
            by_row = sparse.csr_array(entries, (len(bag.lengths), len(rows)))

            own_frequency = weight if self.statistics.documents else weight * times
            stays = self.is_frequent(subtract_counts(frequencies[words], own_frequency))
            own = (labels[tile][rows, None] == np.arange(len(totals))) * (weight * times)[:, None]
            count = subtract_counts(counts[words], own)
            total = subtract_counts(totals, by_row @ np.where(stays[:, None], own, counts[words]))
            vocabulary = size - by_row @ (known[words] & ~stays)
            shares = smoothed_share(count, total[rows], alpha, vocabulary[rows, None])
            log_shares = np.where(stays[:, None], log_or_minus_infinity(shares), 0)
            scores[:, tile] = (by_row @ (times[:, None] * log_shares)).T
        return scores


@dataclass(frozen=True)
class CharacterNgrams(Multinomial):
    """A second bag of a text, beside its words. Those speak for it in pictures, samples and warnings."""

    kind: ClassVar[str] = "character_ngrams"

    def handles_missing(self, usage: Usage) -> bool:
        return True

    def terms(self, *, drop_first: bool = False) -> tuple[Ints, list[Term]]:
        indices, terms = super().terms()
        return indices, [replace(term, characters=True) for term in terms]

    def shapes(self) -> Iterator[Shape]:
        return (replace(cast(WordShape, shape), pictured=0) for shape in super().shapes())

    def parameters(self, class_counts: Floats, most_words: int) -> Iterator[ParameterSet]:
        return iter(())

    def sample(self, label: int, count: int, random: np.random.Generator, earlier: Cells) -> Cells:
        return {}

    def warnings(self) -> list[DataWarning]:
        return []

    def cell_checks(self) -> list[CellCheck]:
        return []


class MultinomialFamily(WordFamily):
    """A bag of words. Number columns of this family together form one bag."""

    family: Literal["multinomial"] = "multinomial"
    character_ngrams: NgramRange | None = optional(
        "Text: also runs of so many characters, such as [2, 4], in a bag of their own beside the words."
    )

    @model_validator(mode="after")
    def _has_words_beside_characters(self) -> Self:
        if self.character_ngrams and self.tokens == "characters":
            raise ValueError('"character_ngrams" go beside words. For characters alone, give "ngrams"')
        return self

    def features(self, columns: tuple[Column, ...], usage: Usage) -> list[AnyFeature]:
        if self.character_ngrams:
            characters = self.model_copy(update={"tokens": "characters", "ngrams": self.character_ngrams})
            return self.text_features(Multinomial, columns) + characters.text_features(
                CharacterNgrams, columns
            )
        if self.tokens is not None:
            return self.text_features(Multinomial, columns)
        return [CountColumns(NumberReader(columns, "amounts" if usage.is_generative else "any"))]
