"""The multinomial family takes a text, or a row of counts, to be words drawn from its class's bag."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self, cast

import numpy as np
from pydantic import model_validator
from scipy import sparse

from oddsmith.classifier.options import optional
from oddsmith.classifier.readers.numbers import NumberReader
from oddsmith.classifier.terms.base import CellCheck, CoefficientName, Term
from oddsmith.classifier.terms.family import LearnerTraits
from oddsmith.classifier.terms.generative import Cells, ParameterSet
from oddsmith.classifier.terms.numbers import NumberDistribution, NumberFeature, NumberTerm
from oddsmith.classifier.terms.shapes import Shape, WordShape
from oddsmith.classifier.terms.words import NgramRange, WordFamily, WordFeature, WordTerm
from oddsmith.engine.arrays import (
    Bools,
    Floats,
    Ints,
    log_or_minus_infinity,
    smoothed_share,
    tiles,
    times_log,
)
from oddsmith.engine.data import Bag
from oddsmith.engine.effects import Coefficients, WordEffect
from oddsmith.engine.statistics.base import subtract_counts
from oddsmith.engine.statistics.moments import Moments
from oddsmith.errors import DataWarning
from oddsmith.tabular.schema import Column

_LARGEST_SAMPLED_COUNT = 1e18
_LONGEST_SAMPLE = 10_000


@dataclass(frozen=True)
class CountDistribution(NumberDistribution):
    """The log-density is Σⱼ xⱼ · log(shareⱼ). As for text, the order of the draws is taken as given."""

    log_share: Floats
    mean_total: Floats

    def log_densities(self, numbers: Floats) -> Floats:
        return times_log(numbers, self.log_share)

    def parameters(self) -> dict[str, Floats]:
        return {"probability": np.exp(self.log_share)}

    def coefficients(self) -> Coefficients:
        return Coefficients(self.log_share[:, :, 0], np.zeros(self.log_share.shape[1]))

    def sample(self, label: int, count: int, random: np.random.Generator) -> Floats:
        shares = np.exp(self.log_share[:, label])
        expected = np.minimum(shares * self.mean_total[label], _LARGEST_SAMPLED_COUNT)
        return random.poisson(expected, (len(expected), count)).astype(np.float64)


@dataclass(frozen=True)
class CountColumns(NumberFeature):
    is_measurement: ClassVar[bool] = False
    ignores_constants: ClassVar[bool] = False

    def distribution(self, by_class: Moments, overall: Moments, alpha: float) -> CountDistribution:
        """Estimate shareⱼ = (Σ xⱼ + alpha) / (Σ x + alpha · columns), with sums over each class's rows."""
        sums = by_class.mean * by_class.count
        share = smoothed_share(sums, sums.sum(axis=0), alpha, len(sums))
        return CountDistribution(overall.mean, log_or_minus_infinity(share), by_class.mean.sum(axis=0))


class CountsTerm(NumberTerm):
    """A counts term takes its number columns together as one bag, in which each column counts one word."""

    kind: Literal["counts"] = "counts"
    non_negative: bool
    """Naive Bayes needs amounts that are not negative, and a regression takes any numbers."""

    def feature(self, columns: tuple[Column, ...]) -> CountColumns:
        return CountColumns(self, NumberReader(columns, "amounts" if self.non_negative else "any"))


@dataclass(frozen=True)
class MultinomialDistribution(WordEffect):
    """This distribution's table has the log-probability of each `known` word, and 0 for the others."""

    known: Bools
    mean_length: Floats

    def sample(self, label: int, count: int, random: np.random.Generator) -> Bag:
        """Draw independent words. A text's length is Poisson with its class's mean, and is at least 1."""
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
    def estimate(self, alpha: float) -> MultinomialDistribution:
        """Estimate p(word | class) = (count + alpha) / (total + alpha · words known).

        This is the multinomial model of McCallum and Nigam (1998).
        """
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
        """Apply the formula of `estimate`, with each row's words taken from its class's counts and total.

        A word that falls below `min_count` without the row is dropped from the vocabulary and from all
        totals.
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


class MultinomialTerm(WordTerm):
    kind: Literal["multinomial"] = "multinomial"

    def feature(self, columns: tuple[Column, ...]) -> Multinomial:
        return Multinomial(self, self.reader(columns))


@dataclass(frozen=True)
class CharacterNgrams(Multinomial):
    """Character n-grams are a second bag beside a text's words.

    They add to scores and explanations. Pictures, samples and warnings show only the words.
    """

    def coefficient_names(self, *, drop_first: bool = False) -> tuple[Ints, list[CoefficientName]]:
        indices, names = super().coefficient_names()
        return indices, [replace(name, characters=True) for name in names]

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


class CharacterNgramsTerm(WordTerm):
    is_main_effect: ClassVar[bool] = False

    kind: Literal["character_ngrams"] = "character_ngrams"
    tokens: Literal["characters"]

    def needs_missing_indicator(self, *, is_generative: bool) -> bool:
        # The term of the column's words has the indicator.
        return False

    def feature(self, columns: tuple[Column, ...]) -> CharacterNgrams:
        return CharacterNgrams(self, self.reader(columns))


class MultinomialFamily(WordFamily):
    """A text is a bag of words. The number columns that have this family form one bag together."""

    family: Literal["multinomial"] = "multinomial"
    character_ngrams: NgramRange | None = optional(
        "Runs of so many characters, such as [2, 4], form a second bag beside the words of a text."
    )

    @model_validator(mode="after")
    def _has_words_beside_characters(self) -> Self:
        if self.character_ngrams and self.tokens == "characters":
            raise ValueError('"character_ngrams" go beside words. For characters alone, give "ngrams"')
        return self

    def terms(self, columns: tuple[str, ...], learner: LearnerTraits) -> list[Term]:
        if self.tokens is None:
            return [CountsTerm(columns=columns, non_negative=learner.is_generative)]
        terms = self.word_terms(MultinomialTerm, columns)
        if lengths := self.character_ngrams:
            terms += self.word_terms(CharacterNgramsTerm, columns, tokens="characters", ngrams=lengths)
        return terms
