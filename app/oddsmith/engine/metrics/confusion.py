"""This module counts confusion matrices, and reads ratios off them."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.metrics.experiment import Breakdown


class Ratio(NamedTuple):
    numerator: Floats
    denominator: Floats

    def value(self) -> Floats:
        undefined = np.full(np.shape(self.numerator), np.nan)
        quotient: Floats = np.divide(*self, out=undefined, where=self.denominator != 0)
        return quotient


def mean_where_defined(values: Floats) -> Floats:
    """Return the mean over the first axis, leaving out NaNs."""
    return Ratio(np.nansum(values, axis=0), np.isfinite(values).sum(axis=0)).value()


def confusion_matrix(
    actual: Ints, chosen: Ints, shape: tuple[int, ...], weights: Floats | None = None
) -> Floats:
    """Return the (labels, actions) counts, or sums of weights. The other arrays are (predictions,)."""
    labels, actions = shape
    return Breakdown(actual, labels).crossed(Breakdown(chosen, actions)).sums(weights).reshape(shape)


def indicators(codes: Ints, count: int) -> sparse.csc_array:
    """Return a (count, rows) matrix with a 1 at each row's code.

    Its product with (rows, resamples) weights counts each code.
    """
    return sparse.csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), (count, len(codes)))


@dataclass(frozen=True)
class Marginals:
    """Marginals holds the totals of a confusion matrix, or of many along a last axis of splits or thresholds.

    `tp`, `support` and `predicted` have an entry for each label, taken against all the others, and count
    only the rows that were given a class. `rows` and `loss` take in the extra actions too.
    """

    tp: Floats
    support: Floats
    predicted: Floats
    rows: Floats
    loss: Floats

    @classmethod
    def of(cls, counts: Floats, classes: int, costs: Floats) -> Self:
        """Sum (labels, actions, ...) counts into marginals, with (labels, actions) costs for the loss."""
        decided = counts[:, :classes]
        diagonal = np.arange(classes)
        support = decided.sum(axis=1)
        tp, predicted = np.zeros_like(support), np.zeros_like(support)
        tp[:classes] = decided[diagonal, diagonal]
        predicted[:classes] = decided.sum(axis=0)
        cell_costs = np.expand_dims(costs, tuple(range(2, counts.ndim)))
        # An unknown cost is NaN, which must spoil the loss only where a row incurs it.
        loss = np.where(counts > 0, counts * cell_costs, 0).sum(axis=(0, 1))
        return cls(tp, support, predicted, counts.sum(axis=(0, 1)), loss)

    @classmethod
    def of_rows(
        cls,
        actual: Ints,
        chosen: Ints,
        classes: int,
        costs: Floats,
        count: Callable[[Breakdown], Floats],
        total: Callable[[Floats], Floats],
    ) -> Self:
        """Compute the marginals of many sets of rows, such as splits or resamples, with no matrix for each.

        `count` gives the (parts, sets) rows of a breakdown, and `total` the (sets,) sums of a value a row.
        """
        labels, actions = costs.shape
        verdicts = (chosen != actual).view(np.int8)  # right, wrong, or an extra action
        if actions > classes:
            verdicts[chosen >= classes] = 2
        by_label, by_action = Breakdown(actual, labels), Breakdown(chosen, actions)
        right, wrong, extra = count(Breakdown(verdicts, 3).crossed(by_label)).reshape(3, labels, -1)
        predicted = np.pad(count(by_action)[:classes], ((0, labels - classes), (0, 0)))
        loss = total(costs.take(by_label.crossed(by_action).codes))
        return cls(right, right + wrong, predicted, (right + wrong + extra).sum(axis=0), loss)

    def map(self, change: Callable[[Floats], Floats]) -> Self:
        return type(self)(*(change(getattr(self, field.name)) for field in fields(self)))

    @cached_property
    def decided(self) -> Floats:
        return _over_labels(self.support)

    @cached_property
    def correct(self) -> Floats:
        return _over_labels(self.tp)

    @property
    def fp(self) -> Floats:
        return self.predicted - self.tp

    @property
    def fn(self) -> Floats:
        return self.support - self.tp

    @property
    def tn(self) -> Floats:
        return self.decided - self.support - self.fp


def balanced_accuracy(marginals: Marginals) -> Ratio:
    """Return the mean of tpₖ / supportₖ over the labels that have rows. It needs two or more such labels."""
    present = _over_labels(np.sign(marginals.support))
    recalls = _over_labels(np.nan_to_num(Ratio(marginals.tp, marginals.support).value()))
    return Ratio(recalls, np.where(present > 1, present, 0))


def matthews_corrcoef(marginals: Marginals) -> Ratio:
    """Return the correlation of actual and predicted class (Matthews, 1975), for K classes (Gorodkin, 2004).

    Of n rows, r are right, aₖ are of class k and cₖ are given it:
    MCC = (r n - Σ aₖ cₖ) / √((n² - Σ aₖ²)(n² - Σ cₖ²)). Each factor is summed as Σ aₖ (n - aₖ), which
    loses no digits when one class has nearly all the rows.
    """
    actual = _over_labels(marginals.support * (marginals.decided - marginals.support))
    predicted = _over_labels(marginals.predicted * (marginals.decided - marginals.predicted))
    return Ratio(_agreement_beyond_chance(marginals), np.sqrt(actual * predicted))


def cohen_kappa(marginals: Marginals) -> Ratio:
    """Return the agreement beyond chance, as a share of the most that there could be (Cohen, 1960).

    κ = (observed - chance) / (1 - chance) = (r n - Σ aₖ cₖ) / (n² - Σ aₖ cₖ), with the letters of
    `matthews_corrcoef`.
    """
    chance_disagreement = _over_labels(marginals.support * (marginals.decided - marginals.predicted))
    return Ratio(_agreement_beyond_chance(marginals), chance_disagreement)


def _agreement_beyond_chance(marginals: Marginals) -> Floats:
    return marginals.correct * marginals.decided - _over_labels(marginals.support * marginals.predicted)


def _over_labels(values: Floats) -> Floats:
    total: Floats = values.sum(axis=0)
    return total
