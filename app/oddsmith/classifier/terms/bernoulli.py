"""The Bernoulli family reads a text as the presence or absence of each word, and a number as on or off."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal, Self, cast

import numpy as np
from pydantic import StrictFloat
from scipy import sparse

from oddsmith.classifier.options import optional
from oddsmith.classifier.readers.numbers import NumberReader
from oddsmith.classifier.terms.base import Term
from oddsmith.classifier.terms.categorical import CategoricalFamily
from oddsmith.classifier.terms.family import Family, LearnerTraits, unsuitable_family
from oddsmith.classifier.terms.numbers import NumberDistribution, NumberFeature, NumberTerm
from oddsmith.classifier.terms.pieces import BinAxis, Piece, TablePiece
from oddsmith.classifier.terms.shapes import NumberShape, Shape
from oddsmith.classifier.terms.words import WordFamily, WordFeature, WordTerm
from oddsmith.engine.arrays import Bools, Floats, Ints, log_or_minus_infinity, smoothed_share, times_log
from oddsmith.engine.data import Bag
from oddsmith.engine.effects import Coefficients, LinearEffect, WordEffect
from oddsmith.engine.statistics.moments import Moments
from oddsmith.float32 import float32_forms
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.schema import Column


@dataclass(frozen=True)
class PresenceDistribution(WordEffect):
    """This distribution's table has what each word adds to `empty`, the score of a text with no words.

    Without smoothing, a word that was in every text of a class is `required` of that class. Its absence has
    probability 0, which a sum of finite scores cannot express.
    """

    empty: Floats
    required: Bools
    probabilities: Floats
    known: Bools

    @cached_property
    def _any_required(self) -> bool:
        return bool(self.required.any())

    def score(self, data: Bag) -> Floats:
        scores = super().score(data) + self.empty[:, None]
        if self._any_required:
            scores[(data.counts @ self.required < self.required.sum(axis=0)).T] = -np.inf
        return np.where(np.isnan(data.lengths), 0, scores)

    def score_by_column(self, data: Bag) -> Floats:
        return self.score(data)[None]

    def coefficients(self) -> Coefficients:
        offset = np.where(self.required.any(axis=0), -np.inf, self.empty)
        return Coefficients(np.where(self.required, np.inf, self.table), offset)

    def sample(self, label: int, count: int, random: np.random.Generator) -> Bag:
        probabilities = self.probabilities[:, label]
        texts = [np.flatnonzero(random.random(len(probabilities)) < probabilities) for _ in range(count)]
        bounds = np.cumsum([0, *map(len, texts)])
        counts = sparse.csr_array(
            (np.ones(bounds[-1]), np.concatenate(texts), bounds), (count, len(probabilities))
        )
        return Bag(counts, np.diff(bounds).astype(np.float64))


@dataclass(frozen=True)
class Presence(WordFeature):
    def estimate(self, alpha: float) -> PresenceDistribution:
        """Estimate p = p(word is present | class) = (rows with it + alpha) / (rows + 2 alpha).

        A text scores Σ log(1 - p) over all words, plus log p - log(1 - p) for each word that it has (McCallum
        and Nigam, 1998).
        """
        known, rows = self.known(), self.statistics.lengths.count[0]
        shares = smoothed_share(self.statistics.words.dense(), rows, alpha, 2)
        probabilities = np.minimum(shares, 1) * known[:, None]
        required = probabilities == 1
        log_absent = np.log1p(-np.where(required, 0, probabilities))
        table = np.where(known[:, None], log_or_minus_infinity(probabilities) - log_absent, 0)
        return PresenceDistribution(table, log_absent.sum(axis=0), required, probabilities, known)

    def probabilities(self) -> Floats:
        return cast(PresenceDistribution, self.effect).probabilities

    def leave_one_out(self, alpha: float, encoded: Bag, labels: Ints, weights: Floats) -> Floats:
        # Taking a row out changes the score of every word that it lacks, which is as much work as a refit.
        return np.full((self.statistics.lengths.count.shape[1], len(labels)), np.nan)


class PresenceTerm(WordTerm):
    kind: Literal["presence"] = "presence"
    weighting: Literal["binary"]

    def feature(self, columns: tuple[Column, ...]) -> Presence:
        return Presence(self, self.reader(columns))


@dataclass(frozen=True)
class BernoulliDistribution(NumberDistribution):
    """The log-density is x · log_on + (1 - x) · log_off. Both are 0 in a column that gives no evidence."""

    log_on: Floats
    log_off: Floats

    @classmethod
    def of(cls, by_class: Moments, overall: Moments, alpha: float, informative: Bools) -> Self:
        """Estimate p(on | class) = (rows on + alpha) / (rows + 2 alpha) in the `informative` columns."""

        def log_probability(share: Floats) -> Floats:
            smoothed = smoothed_share(share * by_class.count, by_class.count, alpha, 2)
            return np.where(informative, log_or_minus_infinity(smoothed), 0)

        return cls(overall.mean, log_probability(by_class.mean), log_probability(1 - by_class.mean))

    def log_densities(self, numbers: Floats) -> Floats:
        if np.isfinite(self.log_on).all() and np.isfinite(self.log_off).all():
            return self.log_off + numbers * (self.log_on - self.log_off)
        return times_log(numbers, self.log_on) + times_log(1 - numbers, self.log_off)

    def parameters(self) -> dict[str, Floats]:
        return {"probability": np.exp(self.log_on)}

    def coefficients(self) -> Coefficients:
        return Coefficients((self.log_on - self.log_off)[:, :, 0], self.log_off[:, :, 0].sum(axis=0))

    def sample(self, label: int, count: int, random: np.random.Generator) -> Floats:
        on = np.exp(self.log_on[:, label])
        return (random.random((len(on), count)) < on).astype(np.float64)


@dataclass(frozen=True)
class Bernoulli(NumberFeature):
    term: "BernoulliTerm"

    is_measurement: ClassVar[bool] = False
    ignores_constants: ClassVar[bool] = False

    def encode(self, data: Floats) -> Floats:
        return np.where(np.isnan(data), np.nan, data > self._edge)

    @cached_property
    def _edge(self) -> float:
        return max(float32_forms(self.term.threshold))

    def pieces(self) -> list[Piece]:
        by_column = zip(self.reader.columns, self.scores_at(0, 1, math.nan), strict=True)
        return [
            TablePiece((BinAxis(column, np.array([self._edge])),), scores) for column, scores in by_column
        ]

    def decode(self, encoded: Floats, random: np.random.Generator) -> Floats:
        return self._off_and_on[encoded.astype(np.intp)]

    @property
    def _off_and_on(self) -> Floats:
        """Return the values that stand for off and on: the whole numbers around the threshold."""
        off = float(math.floor(self.term.threshold))
        return np.array([off, max(off + 1, math.nextafter(off, math.inf))])

    def shapes(self) -> Iterator[Shape]:
        """Yield a step at the threshold, between the whole numbers on either side of it."""
        overall, effect = self.statistics.pooled(), cast(LinearEffect | BernoulliDistribution, self.effect)
        ends = self._off_and_on
        at = np.array([ends[0], self.term.threshold, self.term.threshold, ends[1]])
        scores = effect.by_column(np.tile([0.0, 0.0, 1.0, 1.0], (len(overall.mean), 1))).transpose(0, 2, 1)
        weights = overall.count * np.hstack([1 - overall.mean, overall.mean])
        shown = slice(int(ends[0] == self.term.threshold), None)
        for column, name in enumerate(self.term.columns):
            own, (off, on) = scores[column, shown], weights[column]
            rows = np.array([off, 0, 0, on] if shown.start == 0 else [off, 0, on])
            if_missing, missing = effect.if_missing[column], float(overall.missing[column, 0])
            yield NumberShape(name, own, if_missing, missing, at[shown], ends, weights[column], rows)

    def distribution(self, by_class: Moments, overall: Moments, alpha: float) -> BernoulliDistribution:
        return BernoulliDistribution.of(by_class, overall, alpha, overall.count > 0)


class BernoulliTerm(NumberTerm):
    kind: Literal["bernoulli"] = "bernoulli"
    threshold: float
    """A number is on if it is above the threshold."""

    def feature(self, columns: tuple[Column, ...]) -> Bernoulli:
        return Bernoulli(self, NumberReader(columns))


class BernoulliFamily(WordFamily):
    """A number is on or off, and each word of a text is present or absent."""

    family: Literal["bernoulli"] = "bernoulli"
    threshold: StrictFloat | None = optional("A number is on when it is above this. Default 0.5.")

    def for_column(self, column: Column) -> Family:
        if type_of(column).is_numeric:
            super().for_column(column)
            return self if self.threshold is not None else self.model_copy(update={"threshold": 0.5})
        if self.threshold is not None:
            raise unsuitable_family(
                column, 'does not hold numbers, and "threshold" is an option for numbers. Remove it.'
            )
        if self.weighting == "tfidf":
            raise unsuitable_family(
                column, 'cannot be both "bernoulli" and "tfidf". Use the family "multinomial".'
            )
        has_two_levels = column.type == "category" and column.profile and column.profile.distinct <= 2
        if has_two_levels and self == BernoulliFamily():
            # A categorical distribution over two levels, such as yes and no, is the Bernoulli one.
            return CategoricalFamily()
        return super().for_column(column).model_copy(update={"weighting": "binary"})

    def terms(self, columns: tuple[str, ...], learner: LearnerTraits) -> list[Term]:
        if self.threshold is None:
            return self.word_terms(PresenceTerm, columns)
        return [BernoulliTerm(columns=columns, threshold=self.threshold)]
