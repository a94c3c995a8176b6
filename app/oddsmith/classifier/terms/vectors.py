"""The vector term reads a column whose cells are vectors, such as a user's own embeddings.

A vector's dimensions mean nothing apart, so they share one scale and one penalty, and are explained as one.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Literal, Self, cast

import numpy as np
from pydantic import Field

from oddsmith.classifier.readers.vectors import VectorReader
from oddsmith.classifier.terms.base import (
    AnyFeature,
    CellCheck,
    CoefficientName,
    Contributor,
    Feature,
    Features,
    Term,
)
from oddsmith.classifier.terms.family import Family, LearnerTraits
from oddsmith.classifier.terms.gaussian import GaussianDistribution, GaussianFamily
from oddsmith.classifier.terms.generative import ParameterSet
from oddsmith.classifier.terms.numbers import NumberFeature
from oddsmith.classifier.terms.shapes import Shape, WordShape
from oddsmith.engine.arrays import Bools, Floats, Ints, by_tiles, sum_in_order
from oddsmith.engine.data import Inputs
from oddsmith.engine.effects import Coefficients, VectorEffect
from oddsmith.engine.logistic.blocks import VectorBlock
from oddsmith.engine.partitions import Examples
from oddsmith.engine.statistics.base import ArrayReader, Arrays
from oddsmith.engine.statistics.moments import Moments
from oddsmith.tabular.schema import Column

_DRAWS = 1000
# A vector is warned of if it is this many times further from the training mean than a typical one.
_FAR = 10


@dataclass(frozen=True)
class VectorDistribution(GaussianDistribution):
    """Each dimension has a normal distribution, and an explanation shows their sum."""

    def by_column(self, data: Floats) -> Floats:
        return by_tiles(self._from_centre, data, self.mean.shape[1])[None]

    def score_by_column(self, data: Floats) -> Floats:
        return self.score(data)[None]

    def _from_centre(self, data: Floats) -> Floats:
        return sum_in_order(super().by_column(data))


@dataclass(frozen=True)
class Vector(NumberFeature):
    """A vector feature treats the dimensions of one column as numbers that share a scale."""

    spread: Floats | None = field(default=None, kw_only=True)
    """`spread` is a (directions, dimensions) root of the training covariance, along the weights."""

    @property
    def total_variance(self) -> float:
        """A regression scales the vector to this total variance, which gives each dimension 1 on average."""
        return self.reader.width

    def distribution(self, by_class: Moments, overall: Moments, alpha: float) -> VectorDistribution:
        return VectorDistribution.of(by_class, overall, cast(VectorTerm, self.term).variance_floor)

    def block(self) -> VectorBlock:
        """Return the design columns (x - mean) / s, where s² = Σ variances / `total_variance`."""
        moments = self.statistics
        deviation = np.where(moments.varies, moments.deviation, 0)
        scale = np.full_like(deviation, math.hypot(*deviation.flat) / math.sqrt(self.total_variance) or 1)
        none = np.zeros(deviation.shape, np.intp)
        return VectorBlock(moments.mean, scale, deviation, none.astype(bool), not moments.missing.any(), none)

    def starting_weights(self, earlier: Self) -> Floats:
        if earlier.reader.width != self.reader.width:
            return np.zeros((self.reader.width, cast(VectorEffect, earlier.effect).slopes.shape[1]))
        return cast(Coefficients, earlier.effect.coefficients()).weights * self.block().scale

    def measured(self, examples: Examples) -> Self:
        """Return a copy with `spread` measured on the training rows. Naive Bayes needs none.

        The scores depend on a vector only through z = Qᵀ(x - mean), where Q is a basis of the weights. With
        cov(z) = V·Λ·Vᵀ, the rows of √Λ·Vᵀ·Qᵀ stand for the training rows.
        """
        if not isinstance(self.effect, VectorEffect):
            return self
        basis, _ = np.linalg.qr(self.effect.slopes)
        products = sum(examples.map(partial(self._products, basis), examples.labels, examples.weights))
        variances, axes = np.linalg.eigh(products / (self.statistics.count[0].sum() or 1))
        return replace(self, spread=(basis @ axes * np.sqrt(np.maximum(variances, 0))).T)

    def _products(self, basis: Floats, inputs: Inputs, labels: Ints, weights: Floats | None) -> Floats:
        projected = basis.T @ np.nan_to_num(self.transform(inputs) - self.statistics.mean)
        products: Floats = (projected * (labels >= 0) * (1 if weights is None else weights)) @ projected.T
        return products

    def coefficient_names(self, *, drop_first: bool = False) -> tuple[Ints, list[CoefficientName]]:
        (name,), places = self.term.columns, range(self.reader.width)
        return np.array(places), [CoefficientName(name, None, dimension=place) for place in places]

    def contributions(self, inputs: Inputs, row: Mapping[str, Any]) -> dict[Contributor, Floats]:
        found = super().contributions(inputs, row)
        return {each._replace(is_vector=True): scores for each, scores in found.items()}

    def column_of(self, index: int) -> str:
        return self.term.columns[0]

    def coefficients(self, *, drop_first: bool) -> tuple[list[CoefficientName], Coefficients] | None:
        # A missing vector has its own term, so the weights for missing numbers do not apply.
        return Feature.coefficients(self, drop_first=drop_first)

    def parameters(self, class_counts: Floats, most_words: int) -> Iterator[ParameterSet]:
        effect = cast(VectorDistribution, self.effect)
        for label, (means, stds) in enumerate(zip(effect.mean.T[0], effect.deviation.T[0], strict=True)):
            yield self.term.columns[0], label, {"means": means.tolist(), "stds": stds.tolist()}

    def shapes(self) -> Iterator[Shape]:
        missing, present = float(self.statistics.missing[0].sum()), float(self.statistics.count[0].sum())
        scores = self._scores_of_spread() * math.sqrt(present / (missing + present))
        yield WordShape.unpictured(self.term.columns[0], scores, missing, present)

    def _scores_of_spread(self) -> Floats:
        """Return (directions, classes) scores whose squares add up to the variance of the vector's effect.

        Naive Bayes has no `spread`, so it scores rows that are drawn from the model itself.
        """
        if isinstance(effect := self.effect, VectorEffect):
            spread = np.empty((0, self.reader.width)) if self.spread is None else self.spread
            return spread @ effect.coefficients().weights
        random, counts = np.random.default_rng(0), self.statistics.count[0]
        draws = random.multinomial(_DRAWS, counts / counts.sum()) if counts.any() else [1]
        drawn = [cast(VectorDistribution, effect).sample(*each, random) for each in enumerate(draws)]
        scores = effect.score(np.hstack(drawn)).T
        centred: Floats = (scores - scores.mean(axis=0)) / math.sqrt(len(scores))
        return centred

    def varies(self, *, missing_is_evidence: bool) -> bool:
        return bool(self.statistics.pooled().varies.any())

    def constant_columns(self) -> dict[str, bool]:
        overall = self.statistics.pooled()
        return {} if overall.varies.any() else {self.term.columns[0]: bool(overall.has_missing.any())}

    def cell_checks(self) -> list[CellCheck]:
        overall = self.statistics.pooled()
        find = partial(_is_far, overall.mean, _FAR * math.hypot(*overall.deviation.flat) or math.inf)
        return [CellCheck(self.reader, "out_of_range", "is far outside the training vectors", find)]

    def save(self) -> Arrays:
        return super().save() | ({} if self.spread is None else {"spread": self.spread})

    def load(self, read: ArrayReader, groups: int) -> Self:
        """Read the statistics. A regression (`groups` is 1) also has a `spread` to read."""
        spread = read("spread", (None, self.reader.width), "value") if groups == 1 else None
        return replace(self, statistics=Moments.read(read, self.reader.width, groups), spread=spread)


def _is_far(centre: Floats, radius: float, vectors: Floats) -> Bools:
    is_far: Bools = np.linalg.norm(vectors - centre, axis=0, keepdims=True) > radius
    return is_far


class VectorTerm(Term):
    kind: Literal["vector"] = "vector"
    columns: tuple[str]
    variance_floor: float = Field(ge=0)

    def accepts(self, column: Column) -> bool:
        return column.dimensions is not None

    def needs_missing_indicator(self, *, is_generative: bool) -> bool:
        return True

    def feature(self, columns: tuple[Column, ...]) -> Vector:
        return Vector(self, VectorReader(columns))


class VectorFamily(GaussianFamily):
    """A column of vectors gets this subclass when its family is "gaussian"."""

    allows_spline: ClassVar[bool] = False

    @property
    def allows_interaction(self) -> bool:
        return False

    def for_column(self, column: Column) -> Family:
        if column.dimensions:
            return self
        # A retraining may meet numbers in a column that held vectors.
        return GaussianFamily(variance_floor=self.variance_floor).for_column(column)

    def terms(self, columns: tuple[str, ...], learner: LearnerTraits) -> list[Term]:
        return [VectorTerm(columns=(name,), variance_floor=self.variance_floor) for name in columns]


def vector_features(features: Iterable[AnyFeature]) -> list[Vector]:
    return [feature for feature in features if isinstance(feature, Vector)]


def with_vectors_measured(features: Features, examples: Examples) -> Features:
    """Give each fitted vector feature the `spread` of its training rows, which its shape needs."""
    return tuple(each.measured(examples) if isinstance(each, Vector) else each for each in features)
