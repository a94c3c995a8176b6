"""Numbers that are either on or off, and the family that also reads a text's words so."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal, Self, cast

import numpy as np
from pydantic import StrictFloat

from oddsmith.classifier.features.base import AnyFeature, Usage
from oddsmith.classifier.features.categorical import CategoricalFamily
from oddsmith.classifier.features.family import Family, is_numeric, unsuitable_family
from oddsmith.classifier.features.number_distribution import NumberDistribution
from oddsmith.classifier.features.numbers import NumberFeature
from oddsmith.classifier.features.presence import Presence
from oddsmith.classifier.features.shapes import NumberShape, Shape
from oddsmith.classifier.features.word_family import WordFamily
from oddsmith.classifier.options import optional
from oddsmith.classifier.readers.numbers import NumberReader
from oddsmith.engine.arrays import Bools, Floats, log_or_minus_infinity, smoothed_share, times_log
from oddsmith.engine.effects import Coefficients, LinearEffect
from oddsmith.engine.statistics.moments import Moments
from oddsmith.float32 import float32_forms
from oddsmith.tabular.schema import Column


@dataclass(frozen=True)
class BernoulliDistribution(NumberDistribution):
    """log p(x) = x · log_on + (1 - x) · log_off. Both are 0 for a column that says nothing."""

    log_on: Floats
    log_off: Floats

    @classmethod
    def of(cls, by_class: Moments, overall: Moments, alpha: float, informative: Bools) -> Self:
        """p(on | class) = (rows on + alpha) / (rows + 2 alpha), in the columns that are `informative`."""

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
    """On when above the threshold."""

    threshold: float

    kind: ClassVar[str] = "bernoulli"
    is_measurement: ClassVar[bool] = False
    ignores_constants: ClassVar[bool] = False

    def encode(self, data: Floats) -> Floats:
        return np.where(np.isnan(data), np.nan, data > max(float32_forms(self.threshold)))

    def decode(self, encoded: Floats, random: np.random.Generator) -> Floats:
        return self._decoded(encoded)

    def _decoded(self, encoded: Floats) -> Floats:
        """The whole numbers on either side of the threshold."""
        off = float(math.floor(self.threshold))
        return np.where(encoded == 1, max(off + 1, math.nextafter(off, math.inf)), off)

    def shapes(self) -> Iterator[Shape]:
        """A step at the threshold, drawn between the whole numbers on either side of it."""
        overall, effect = self.statistics.pooled(), cast(LinearEffect | BernoulliDistribution, self.effect)
        ends = self._decoded(np.array([0.0, 1.0]))
        at = np.array([ends[0], self.threshold, self.threshold, ends[1]])
        scores = effect.by_column(np.tile([0.0, 0.0, 1.0, 1.0], (len(overall.mean), 1))).transpose(0, 2, 1)
        weights = overall.count * np.hstack([1 - overall.mean, overall.mean])
        shown = slice(int(ends[0] == self.threshold), None)
        for column, name in enumerate(self.names):
            off, on = weights[column]
            rows = np.array([off, 0, 0, on] if shown.start == 0 else [off, 0, on])
            missing = float(overall.missing[column, 0])
            yield NumberShape(
                name,
                scores[column, shown],
                effect.if_missing[column],
                missing,
                at[shown],
                ends,
                weights[column],
                rows,
            )

    def distribution(self, by_class: Moments, overall: Moments, alpha: float) -> BernoulliDistribution:
        return BernoulliDistribution.of(by_class, overall, alpha, overall.count > 0)


class BernoulliFamily(WordFamily):
    """A number as on or off; a text as the presence or absence of each word."""

    family: Literal["bernoulli"] = "bernoulli"
    threshold: StrictFloat | None = optional("Numbers: on when above this. Default 0.5.")

    def for_column(self, column: Column) -> Family:
        if is_numeric(column):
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
            # Yes and no are on and off, and two levels are the very same distribution.
            return CategoricalFamily()
        return super().for_column(column).model_copy(update={"weighting": "binary"})

    def features(self, columns: tuple[Column, ...], usage: Usage) -> list[AnyFeature]:
        if self.threshold is None:
            return self.text_features(Presence, columns)
        return [Bernoulli(NumberReader(columns), self.threshold)]
