"""Vectors: a column of the user's own, or a sentence encoder's of a text.

A vector's dimensions mean nothing apart, so they share one scale and one penalty, and are explained as one.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar, Self, cast

import numpy as np

from oddsmith.classifier.features.base import AnyFeature, Usage
from oddsmith.classifier.features.cell_checks import CellCheck
from oddsmith.classifier.features.generative import ParameterSet
from oddsmith.classifier.features.normal import Gaussian, GaussianDistribution
from oddsmith.classifier.features.shapes import Shape, WordShape
from oddsmith.classifier.features.terms import Source, Term
from oddsmith.classifier.readers.vectors import EmbeddingReader
from oddsmith.engine.arrays import Bools, Floats, Ints, by_tiles, sum_in_order
from oddsmith.engine.data import Inputs
from oddsmith.engine.effects import Coefficients, VectorEffect
from oddsmith.engine.logistic.blocks import VectorBlock
from oddsmith.engine.partitions import Examples
from oddsmith.engine.statistics.base import ArrayReader, Arrays
from oddsmith.engine.statistics.moments import Moments
from oddsmith.errors import DataWarning, quoted

_DRAWS = 1000
_SHARE_CUT_WORTH_A_WARNING = 0.1
# A vector is odd if it is this many times further from the training mean than the typical one.
_FAR = 10


@dataclass(frozen=True)
class VectorDistribution(GaussianDistribution):
    """A normal distribution for each dimension, and one part in an explanation for them all."""

    def by_column(self, data: Floats) -> Floats:
        return by_tiles(self._from_centre, data, self.mean.shape[1])[None]

    def score_by_column(self, data: Floats) -> Floats:
        return self.score(data)[None]

    def contributions(self, row: Floats) -> tuple[Ints, Floats]:
        return np.zeros(1, np.intp), self._from_centre(row).T

    def _from_centre(self, data: Floats) -> Floats:
        return sum_in_order(super().by_column(data))


@dataclass(frozen=True)
class Vector(Gaussian):
    """`spread` is (directions, dimensions): offsets whose scores have the training rows' covariance."""

    spread: Floats | None = field(default=None, kw_only=True)

    kind: ClassVar[str] = "vector"

    @property
    def total_variance(self) -> float:
        """Of its block. This gives a dimension the variance 1 on average, as a number has."""
        return self.reader.width

    def handles_missing(self, usage: Usage) -> bool:
        return False

    def distribution(self, by_class: Moments, overall: Moments, alpha: float) -> VectorDistribution:
        return VectorDistribution(**vars(super().distribution(by_class, overall, alpha)))

    def block(self) -> VectorBlock:
        """(x - mean) / s, where s² = Σ the dimensions' variances / `total_variance`."""
        moments = self.statistics
        deviation = np.where(moments.varies, moments.deviation, 0)
        scale = np.full_like(deviation, math.hypot(*deviation.flat) / math.sqrt(self.total_variance) or 1)
        none = np.zeros(deviation.shape, np.intp)
        return VectorBlock(moments.mean, scale, deviation, none.astype(bool), not moments.missing.any(), none)

    def block_weights(self, earlier: Self) -> Floats:
        if earlier.reader.width != self.reader.width:
            return np.zeros((self.reader.width, cast(VectorEffect, earlier.effect).slopes.shape[1]))
        return cast(Coefficients, earlier.effect.coefficients()).weights * self.block().scale

    def measured(self, examples: Examples) -> Self:
        """The scores depend on a vector only through z = Qᵀ(x - mean), for a basis Q of the weights.

        With cov(z) = V·Λ·Vᵀ, the rows of √Λ·Vᵀ·Qᵀ stand for the training rows.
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

    def terms(self, *, drop_first: bool = False) -> tuple[Ints, list[Term]]:
        (name,), places = self.names, range(self.reader.width)
        return np.array(places), [Term(name, None, dimension=place) for place in places]

    def term_sources(self, indices: Ints) -> list[Source]:
        return [Source(self.names[0], is_vector=True)] * len(indices)

    def coefficients(self, *, drop_first: bool) -> tuple[list[Term], Coefficients] | None:
        found = self.effect.coefficients()
        return None if found is None else (self.terms()[1], Coefficients(found.weights, found.offset))

    def parameters(self, class_counts: Floats, most_words: int) -> Iterator[ParameterSet]:
        effect = cast(VectorDistribution, self.effect)
        for label, (means, deviations) in enumerate(
            zip(effect.mean.T[0], effect.deviation.T[0], strict=True)
        ):
            yield self.names[0], label, {"means": means.tolist(), "stds": deviations.tolist()}

    def shapes(self) -> Iterator[Shape]:
        missing, present = float(self.statistics.missing[0].sum()), float(self.statistics.count[0].sum())
        scores = self._scores_of_spread() * math.sqrt(present / (missing + present))
        yield WordShape.unpictured(self.names[0], scores, missing, present)

    def _scores_of_spread(self) -> Floats:
        """(directions, classes). Under Naive Bayes they are of rows drawn from the model itself."""
        if isinstance(effect := self.effect, VectorEffect):
            spread = np.empty((0, self.reader.width)) if self.spread is None else self.spread
            return spread @ effect.coefficients().weights
        random, counts = np.random.default_rng(0), self.statistics.count[0]
        draws = random.multinomial(_DRAWS, counts / counts.sum()) if counts.any() else [1]
        drawn = [cast(VectorDistribution, effect).sample(*each, random) for each in enumerate(draws)]
        scores = effect.score(np.hstack(drawn)).T
        centred: Floats = (scores - scores.mean(axis=0)) / math.sqrt(len(scores))
        return centred

    def varies(self, usage: Usage) -> bool:
        return bool(self.statistics.pooled().varies.any())

    def constant_columns(self) -> dict[str, bool]:
        overall = self.statistics.pooled()
        return {} if overall.varies.any() else {self.names[0]: bool(overall.has_missing.any())}

    def cell_checks(self) -> list[CellCheck]:
        overall = self.statistics.pooled()
        find = partial(_is_far, overall.mean, _FAR * math.hypot(*overall.deviation.flat) or math.inf)
        return [CellCheck(self.reader, "out_of_range", "is far outside the training vectors", find)]

    def save(self) -> Arrays:
        return super().save() | ({} if self.spread is None else {"spread": self.spread})

    def load(self, read: ArrayReader, groups: int) -> Self:
        """Only a regression, which has one group, has a `spread`."""
        spread = read("spread", (None, self.reader.width), "value") if groups == 1 else None
        return replace(self, statistics=Moments.read(read, self.reader.width, groups), spread=spread)


def _is_far(centre: Floats, radius: float, vectors: Floats) -> Bools:
    is_far: Bools = np.linalg.norm(vectors - centre, axis=0, keepdims=True) > radius
    return is_far


@dataclass(frozen=True)
class Embedding(Vector):
    """A text as a sentence encoder's vector. Only a regression uses it."""

    reader: EmbeddingReader
    is_with_tfidf: bool

    kind: ClassVar[str] = "embedding"

    @property
    def total_variance(self) -> float:
        """A row of tf-idf has the length 1, and one penalty must suit both. This ratio did best in trials."""
        return 2 if self.is_with_tfidf else super().total_variance

    def encode(self, data: Floats) -> Floats:
        return data[:-2].astype(np.float64)

    def handles_missing(self, usage: Usage) -> bool:
        """The words have an indicator already."""
        return usage.keep_words

    def constant_columns(self) -> dict[str, bool]:
        return {}

    def cell_checks(self) -> list[CellCheck]:
        fault = f"is longer than the {self.reader.encoder.max_tokens} tokens that the encoder reads"
        return [
            CellCheck(
                self.reader,
                "no_known_words",
                "has no word that the encoder knows",
                self.reader.has_no_known_token,
            ),
            CellCheck(self.reader, "text_cut", fault, self.reader.is_cut),
        ]

    def cut_warnings(self, examples: Examples) -> list[DataWarning]:
        """If many of the training texts were too long for the encoder."""
        cut, rows = (
            sum(examples.map(self._count_cut, examples.labels)),
            np.count_nonzero(examples.labels >= 0),
        )
        if cut < _SHARE_CUT_WORTH_A_WARNING * rows:
            return []
        message = (
            f"The encoder reads the first {self.reader.encoder.max_tokens} tokens of a text, and about "
            f"{round(cut / rows, 1):.0%} of those in column {quoted(self.names[0])} are longer. Put what "
            "matters first, keep the words beside the vectors, or use an encoder that reads more."
        )
        return [DataWarning("text_cut", message, self.names[0])]

    def _count_cut(self, inputs: Inputs, labels: Ints) -> int:
        return int(np.count_nonzero(self.reader.is_cut(inputs[self.reader.key]) & (labels >= 0)))


def vector_features(features: Iterable[AnyFeature]) -> list[Vector]:
    return [feature for feature in features if isinstance(feature, Vector)]


def cut_warnings(features: Iterable[AnyFeature], examples: Examples) -> list[DataWarning]:
    return [
        warning for each in features if isinstance(each, Embedding) for warning in each.cut_warnings(examples)
    ]
