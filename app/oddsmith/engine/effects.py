"""A model is additive: a class's score is an intercept plus the effect of each feature.

The effects here are weighted sums of terms, as in all of logistic regression and most of Naive Bayes.
None of these products goes through BLAS, so that equal rows get equal scores wherever they stand.
A weight may be minus infinity, which rules its class out only where its term is present.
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
    """Scores as `offset + terms @ weights`, in the data's own units, for a row with nothing missing.

    `weights` is (terms, classes). `if_missing` is (columns, classes): what a missing number scores
    beyond the training mean, which stands in for it.
    """

    weights: Floats
    offset: Floats
    if_missing: Floats | None = None


class AdditiveEffect(Protocol[Encoded_contra]):
    """What one feature adds to each class's score."""

    @abstractmethod
    def score(self, data: Encoded_contra) -> Floats:
        """(classes, rows)"""

    @property
    def is_zero(self) -> bool:
        """Whether it is known to score 0 for every row."""
        return False

    def margins(self, data: Encoded_contra, these: Ints, those: Ints) -> Floats:
        """The scores of `these` classes less those of `those`. All three are (pairs, rows)."""
        scores = self.score(data)
        return np.take_along_axis(scores, these, axis=0) - np.take_along_axis(scores, those, axis=0)

    @abstractmethod
    def by_column(self, data: Encoded_contra) -> Floats:
        """(columns, classes, rows): for any number of rows, `contributions` summed within each column."""

    def score_by_column(self, data: Encoded_contra) -> Floats:
        """(columns, classes, rows): parts that add up to `score`, but for a constant for each class."""
        return self.by_column(data)

    @abstractmethod
    def contributions(self, row: Encoded_contra) -> tuple[Ints, Floats]:
        """The terms of a single row, and their (terms, classes) scores. Numbers count from their mean."""

    @abstractmethod
    def coefficients(self) -> Coefficients | None:
        """None if the scores are not linear in the data."""


def total_score(
    intercept: Floats, effects: Sequence[AdditiveEffect[Any]], data: Iterable[Any], rows: int
) -> Floats:
    """(classes, rows), from a (classes,) intercept and each effect's own data."""
    scores = intercept.repeat(rows).reshape(len(intercept), rows)
    for effect, own in zip(effects, data, strict=True):
        scores += effect.score(own)
    return scores


@np.errstate(over="ignore", invalid="ignore")
def margins_to_best(
    intercept: Floats, effects: Sequence[AdditiveEffect[Any]], data: Sequence[Any], rows: int
) -> Floats:
    """Each class's total score less the best one's, for rows so extreme that only margins tell them apart.

    A margin is exact only for its own pair, so the best class is found by a knockout tournament.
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
    """An (indicators, classes) table. The data has the index of one indicator for each column of a row."""

    table: Floats

    def score(self, data: Ints) -> Floats:
        return by_tiles(self._score_at_once, data, self.table.shape[1])

    def _score_at_once(self, data: Ints) -> Floats:
        return sum_in_order(self.table.take(data, axis=0)).T

    def by_column(self, data: Ints) -> Floats:
        return self.table.take(data, axis=0).transpose(0, 2, 1)

    def contributions(self, row: Ints) -> tuple[Ints, Floats]:
        return row[:, 0], self.table[row[:, 0]]

    def coefficients(self) -> Coefficients:
        return Coefficients(self.table, np.zeros(self.table.shape[1]))


@dataclass(frozen=True)
class WordEffect(AdditiveEffect[Bag]):
    """A (words, classes) table."""

    table: Floats

    def score(self, data: Bag) -> Floats:
        scores: Floats = (data.counts @ self.table).T
        return scores

    def by_column(self, data: Bag) -> Floats:
        scores: Floats = (data.counts @ self.table).T
        return scores[None]

    def contributions(self, row: Bag) -> tuple[Ints, Floats]:
        return row.counts.indices, row.counts.data[:, None] * self.table[row.counts.indices]

    def coefficients(self) -> Coefficients:
        return Coefficients(self.table, np.zeros(self.table.shape[1]))


# Far beyond any real value, and small enough that its products with weights stay finite.
_FARTHEST = 1e150


@dataclass(frozen=True)
class LinearEffect(AdditiveEffect[Floats]):
    """Σⱼ slopeⱼ · (xⱼ - centreⱼ) / scaleⱼ, in which a missing xⱼ scores `if_missing` instead.

    centre, scale: (columns, 1). slopes, if_missing: (columns, classes).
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
        scores[self._scored] = sum_in_order(self._terms(data))
        return scores

    def by_column(self, data: Floats) -> Floats:
        terms = np.zeros((*self.slopes.shape, data.shape[1]))
        terms[:, self._scored] = self._terms(data)
        return terms

    def contributions(self, row: Floats) -> tuple[Ints, Floats]:
        return np.arange(len(row)), self.by_column(row)[:, :, 0]

    def coefficients(self) -> Coefficients:
        weights = self.slopes / self.scale
        offset = -(weights * self.centre).sum(axis=0)
        return Coefficients(weights, offset, self.if_missing)

    @cached_property
    def _scored(self) -> slice:
        """The classes worth the work. Of two, the first is the reference, and its weights are all 0."""
        return slice(0 if self.slopes[:, 0].any() or self.if_missing[:, 0].any() else 1, None)

    @cached_property
    def _by_row(self) -> tuple[Floats, Floats]:
        return self.slopes[:, self._scored, None], self.if_missing[:, self._scored, None]

    @np.errstate(over="ignore", invalid="ignore")
    def _terms(self, numbers: Floats) -> Floats:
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
    """The dimensions of one column, which are explained together. A missing vector scores 0."""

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

    def contributions(self, row: Floats) -> tuple[Ints, Floats]:
        return np.zeros(1, np.intp), self.score(row).T

    @cached_property
    def _weights(self) -> Floats:
        return np.ascontiguousarray(self.slopes / self.scale)
