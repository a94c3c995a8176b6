"""Confusion matrices, and the ratios that are read off them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from oddsmith.engine.arrays import Floats, Ints


class Ratio(NamedTuple):
    numerator: Floats
    denominator: Floats

    def value(self) -> Floats:
        undefined = np.full(np.shape(self.numerator), np.nan)
        quotient: Floats = np.divide(*self, out=undefined, where=self.denominator != 0)
        return quotient


def confusion_matrix(
    actual: Ints, chosen: Ints, shape: tuple[int, ...], weights: Floats | None = None
) -> Floats:
    """(labels, actions) counts."""
    labels, actions = shape
    cells = actual.astype(np.intp)
    cells *= actions
    cells += chosen
    return np.bincount(cells, weights, labels * actions).astype(float).reshape(shape)


@dataclass(frozen=True)
class Margins:
    """The margins of a confusion matrix, or of many along a last axis: splits, or thresholds.

    `tp`, `support` and `called` have an entry for each label, taken against all the others, and count
    only the rows that were given a class. `rows` and `loss` take in the extra actions too.
    """

    tp: Floats
    support: Floats
    called: Floats
    rows: Floats
    loss: Floats

    @classmethod
    def of(cls, counts: Floats, classes: int, costs: Floats) -> Self:
        """From (labels, actions, ...) counts."""
        decided, diagonal = counts[:, :classes], np.arange(classes)
        support = decided.sum(axis=1)
        tp, called = np.zeros_like(support), np.zeros_like(support)
        tp[:classes], called[:classes] = decided[diagonal, diagonal], decided.sum(axis=0)
        prices = np.expand_dims(costs, tuple(range(2, counts.ndim)))
        loss = np.where(counts > 0, counts * prices, 0).sum(axis=(0, 1))
        return cls(tp, support, called, counts.sum(axis=(0, 1)), loss)

    @classmethod
    def stack(cls, all_margins: Sequence[Self]) -> Self:
        fields = zip(
            *((each.tp, each.support, each.called, each.rows, each.loss) for each in all_margins), strict=True
        )
        return cls(*(np.stack(field, axis=-1) for field in fields))

    @cached_property
    def decided(self) -> Floats:
        return _over_labels(self.support)

    @cached_property
    def correct(self) -> Floats:
        return _over_labels(self.tp)

    @property
    def fp(self) -> Floats:
        return self.called - self.tp

    @property
    def fn(self) -> Floats:
        return self.support - self.tp

    @property
    def tn(self) -> Floats:
        return self.decided - self.support - self.fp


def mean_recall(margins: Margins) -> Ratio:
    present = _over_labels(np.sign(margins.support))
    recalls = _over_labels(np.nan_to_num(Ratio(margins.tp, margins.support).value()))
    return Ratio(recalls, np.where(present > 1, present, 0))


def matthews(margins: Margins) -> Ratio:
    actual = _over_labels(margins.support * (margins.decided - margins.support))
    predicted = _over_labels(margins.called * (margins.decided - margins.called))
    return Ratio(_agreement_beyond_chance(margins), np.sqrt(actual * predicted))


def cohen(margins: Margins) -> Ratio:
    return Ratio(
        _agreement_beyond_chance(margins), _over_labels(margins.support * (margins.decided - margins.called))
    )


def _agreement_beyond_chance(margins: Margins) -> Floats:
    return margins.correct * margins.decided - _over_labels(margins.support * margins.called)


def _over_labels(values: Floats) -> Floats:
    total: Floats = values.sum(axis=0)
    return total
