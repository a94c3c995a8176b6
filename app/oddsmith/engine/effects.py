"""A model is additive: a class's score is an intercept plus the effect of each feature.

The effects here are weighted sums, as in all of logistic regression and most of Naive Bayes. None of their
products goes through BLAS, so that equal rows get equal scores wherever they stand. A weight may be minus
infinity, which rules its class out only in the rows that have its level or word.
"""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np

from oddsmith.engine.arrays import Floats, Ints, by_tiles, sum_in_order, tiles
from oddsmith.engine.data import Bag

Encoded_contra = TypeVar("Encoded_contra", contravariant=True)

# Scores below minus this have too few digits left for their differences, and `margins` must give those.
FAR = 1e8


@dataclass(frozen=True)
class Coefficients:
    """A row with nothing missing scores `offset + x @ weights`, with x in the data's own units.

    `weights` is (width, classes). A missing number scores as the training mean does, plus the (columns,
    classes) `if_missing`.
    """

    weights: Floats
    offset: Floats
    if_missing: Floats | None = None


class AdditiveEffect(Protocol[Encoded_contra]):
    """An effect is what one feature adds to each class's score."""

    @abstractmethod
    def score(self, data: Encoded_contra) -> Floats:
        """Return the (classes, rows) scores."""

    @property
    def is_zero(self) -> bool:
        """An effect that is known to score 0 for every row can be skipped."""
        return False

    def margins(self, data: Encoded_contra, these: Ints, those: Ints) -> Floats:
        """Return the scores of `these` classes less the scores of `those`. All three are (pairs, rows)."""
        scores = self.score(data)
        return np.take_along_axis(scores, these, axis=0) - np.take_along_axis(scores, those, axis=0)

    @abstractmethod
    def by_column(self, data: Encoded_contra) -> Floats:
        """Return each column's evidence as (columns, classes, rows), for explanations and reasons.

        A number's evidence counts from its mean. Under Naive Bayes a missing value gives none.
        """

    def score_by_column(self, data: Encoded_contra) -> Floats:
        """Split `score` into (columns, classes, rows) parts, up to a constant for each class.

        This differs from `by_column` only where skipping a missing value shifts the score.
        """
        return self.by_column(data)

    @abstractmethod
    def coefficients(self) -> Coefficients | None:
        """Return the weights in the data's own units, or None if the scores are not linear in the data."""


def total_score(
    intercept: Floats, effects: Sequence[AdditiveEffect[Any]], data: Iterable[Any], rows: int
) -> Floats:
    """Add up the (classes, rows) scores, from a (classes,) intercept and each effect's own data."""
    scores = intercept.repeat(rows).reshape(len(intercept), rows)
    for effect, own in zip(effects, data, strict=True):
        scores += effect.score(own)
    return scores


@np.errstate(over="ignore", invalid="ignore")
def margins_to_best(
    intercept: Floats, effects: Sequence[AdditiveEffect[Any]], data: Sequence[Any], rows: int
) -> Floats:
    """Return each class's total score less the best class's, for rows whose scores are too large to subtract.

    A margin is exact only for its own two classes, so the best class is found by a knockout tournament.
    """

    def margins(these: Ints, those: Ints) -> Floats:
        parts = (effect.margins(own, these, those) for effect, own in zip(effects, data, strict=True))
        return sum(parts, intercept[these] - intercept[those])

    classes = best = np.arange(len(intercept))[:, None].repeat(rows, axis=1)
    while pairs := len(best) // 2:
        holders, challengers, byes = np.split(best, [pairs, 2 * pairs])
        winners = np.where(margins(challengers, holders) > 0, challengers, holders)
        best = np.concatenate([winners, byes])
    found = margins(classes, best.repeat(len(classes), axis=0))
    # Only a class that is ruled out has no margin over the best.
    return np.where(np.isnan(found), -np.inf, found)


@dataclass(frozen=True)
class LevelEffect(AdditiveEffect[Ints]):
    """A level effect looks up each cell's indicator in an (indicators, classes) table of scores."""

    table: Floats

    def score(self, data: Ints) -> Floats:
        return by_tiles(self._score_at_once, data, self.table.shape[1])

    def _score_at_once(self, data: Ints) -> Floats:
        return sum_in_order(self.table.take(data, axis=0)).T

    def by_column(self, data: Ints) -> Floats:
        return self.table.take(data, axis=0).transpose(0, 2, 1)

    def coefficients(self) -> Coefficients:
        return Coefficients(self.table, np.zeros(self.table.shape[1]))


@dataclass(frozen=True)
class WordEffect(AdditiveEffect[Bag]):
    """A word effect multiplies word counts by a (words, classes) table of scores."""

    table: Floats

    def score(self, data: Bag) -> Floats:
        scores: Floats = (data.counts @ self.table).T
        return scores

    def by_column(self, data: Bag) -> Floats:
        return WordEffect.score(self, data)[None]

    def coefficients(self) -> Coefficients:
        return Coefficients(self.table, np.zeros(self.table.shape[1]))


# This is far beyond any real value, and small enough that its products with weights stay finite.
_FARTHEST = 1e150


@dataclass(frozen=True)
class LinearEffect(AdditiveEffect[Floats]):
    """The score is Σⱼ slopeⱼ · (xⱼ - centreⱼ) / scaleⱼ, in which a missing xⱼ scores `if_missing` instead.

    `centre` and `scale` are (columns, 1). `slopes` and `if_missing` are (columns, classes).
    """

    centre: Floats
    scale: Floats
    slopes: Floats
    if_missing: Floats

    def score(self, data: Floats) -> Floats:
        return by_tiles(self._score_at_once, data, self._by_row[0].shape[1])

    @property
    def is_zero(self) -> bool:
        return not (self.slopes.any() or self.if_missing.any())

    def _score_at_once(self, data: Floats) -> Floats:
        scores = np.zeros((self.slopes.shape[1], data.shape[1]))
        scores[self._scored] = sum_in_order(self._products(data))
        return scores

    def by_column(self, data: Floats) -> Floats:
        scores = np.zeros((*self.slopes.shape, data.shape[1]))
        scores[:, self._scored] = self._products(data)
        return scores

    def coefficients(self) -> Coefficients:
        weights = self.slopes / self.scale
        offset = -(weights * self.centre).sum(axis=0)
        return Coefficients(weights, offset, self.if_missing)

    @cached_property
    def _scored(self) -> slice:
        """`_scored` picks the classes to score. Of two, the first is the reference and has weights of 0."""
        return slice(0 if self.slopes[:, 0].any() or self.if_missing[:, 0].any() else 1, None)

    @cached_property
    def _by_row(self) -> tuple[Floats, Floats]:
        return self.slopes[:, self._scored, None], self.if_missing[:, self._scored, None]

    @np.errstate(over="ignore", invalid="ignore")
    def _products(self, numbers: Floats) -> Floats:
        slopes, if_missing = self._by_row
        standard = numbers - self.centre
        standard /= self.scale
        # One product finds out whether any number is missing or absurd.
        if np.vdot(standard, standard) < _FARTHEST**2:
            return slopes * standard[:, None]
        standard = standard.clip(-_FARTHEST, _FARTHEST)[:, None]
        return np.where(np.isnan(standard), if_missing, slopes * standard)


@dataclass(frozen=True)
class VectorEffect(LinearEffect):
    """The dimensions of a vector are explained together, as one column. A missing vector scores 0."""

    def score(self, data: Floats) -> Floats:
        scores = np.empty((data.shape[1], self.slopes.shape[1]))
        for tile in tiles(data.shape[1], len(data)):
            centred = np.subtract(data[:, tile].T, self.centre.T, order="C")
            centred[np.isnan(centred[:, 0])] = 0
            # Unlike BLAS, this adds up a row's products in one order wherever the row stands.
            np.einsum("rd,dk->rk", centred, self._weights, out=scores[tile])
        return scores.T

    def by_column(self, data: Floats) -> Floats:
        return self.score(data)[None]

    @cached_property
    def _weights(self) -> Floats:
        return np.ascontiguousarray(self.slopes / self.scale)
