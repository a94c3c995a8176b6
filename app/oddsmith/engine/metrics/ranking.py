"""How well scores rank one class above the rest: AUC, its DeLong variance, and average precision."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from oddsmith.engine.arrays import Bools, Floats, Ints


class _Steps(NamedTuple):
    """One entry for each distinct score of a positive row, from the lowest."""

    positives: Floats  # that have this score
    reached: Floats  # positives that score at least this
    below: Floats  # negatives that score less
    tied: Floats  # negatives that score the same


@dataclass(frozen=True)
class Ranking:
    """The scores of the positive rows and of the negative rows, each ascending.

    Sorting values is several times faster than finding an order, and all that follows is linear.
    """

    positives: Floats
    negatives: Floats

    @classmethod
    def of(cls, scores: Floats, is_positive: Bools) -> Self:
        return cls(sorted_where(scores, is_positive), sorted_where(scores, ~is_positive))

    @property
    def pairs(self) -> int:
        return len(self.positives) * len(self.negatives)

    @cached_property
    def auc(self) -> float:
        """The area under the ROC curve, as the Mann-Whitney statistic (Hanley and McNeil, 1982).

        AUC = (pairs in which the positive scores higher + ½ tied pairs) / (positives · negatives).
        """
        if not self.pairs:
            return math.nan
        steps = self._steps
        return float(steps.positives @ steps.below + steps.positives @ steps.tied / 2) / self.pairs

    def auc_variance(self) -> float:
        """The variance of the AUC, by DeLong, DeLong and Clarke-Pearson (1988).

        A row's placement is the share of the other side that it is ranked rightly against, a tie counting
        half. On each side the placements have the mean AUC, and a sample variance s². With m positives and
        n negatives, the variance is s₊²/m + s₋²/n. Rows of equal placement are summed together.
        """
        positives, negatives = len(self.positives), len(self.negatives)
        if min(positives, negatives) < 2:
            return math.nan
        steps = self._steps
        of_positives = _sum_of_squares(steps.below + steps.tied / 2, steps.positives, negatives, self.auc)
        # A negative lies between two steps, or on one, or above them all.
        passed = steps.below + steps.tied
        between = steps.below.copy()
        between[1:] -= passed[:-1]
        of_negatives = (
            _sum_of_squares(steps.reached, between, positives, self.auc)
            + _sum_of_squares(steps.reached - steps.positives / 2, steps.tied, positives, self.auc)
            + (negatives - float(passed[-1])) * self.auc**2
        )
        return of_positives / (positives * (positives - 1)) + of_negatives / (negatives * (negatives - 1))

    def average_precision(self) -> float:
        """Σ (Rᵢ - Rᵢ₋₁) Pᵢ, for recall R and precision P at each distinct score, not interpolated."""
        if not self.pairs:
            return math.nan
        steps = self._steps
        precisions = steps.reached / (steps.reached + len(self.negatives) - steps.below)
        return min(float(steps.positives @ precisions) / len(self.positives), 1.0)

    @cached_property
    def _steps(self) -> _Steps:
        starts = np.flatnonzero(run_starts(self.positives))
        scores = self.positives[starts]
        below = np.searchsorted(self.negatives, scores)
        # Ties are few or else the steps are, so the second search is always short.
        ties = np.flatnonzero(self.negatives.take(below, mode="clip") == scores)
        tied = np.zeros(len(scores))
        tied[ties] = np.searchsorted(self.negatives, scores[ties], side="right") - below[ties]
        reached = np.subtract(len(self.positives), starts, dtype=np.float64)
        positives = reached - np.append(reached[1:], 0)
        return _Steps(positives, reached, below.astype(float), tied)


def auc_influences(scores: Floats, is_positive: Bools) -> Floats:
    """Each row's influence on the AUC: (its placement - AUC) / the rows on its side.

    Placements are those of `Ranking.auc_variance`. Unlike variances, influences add up over classes and
    subtract over models. The arguments and the result are (rows,).
    """
    sides = [np.flatnonzero(side) for side in (is_positive, ~is_positive)]
    positive_rows, negative_rows = (rows[np.argsort(scores[rows])] for rows in sides)
    positives, negatives = scores[positive_rows], scores[negative_rows]
    influences = np.empty(len(scores))
    for rows, placements in (
        (positive_rows, _share_below(negatives, positives)),
        (negative_rows, 1 - _share_below(positives, negatives)),
    ):
        influences[rows] = (placements - placements.mean()) / len(rows)
    return influences


def influence_variance(influences: Floats, strata: Ints) -> float:
    """The variance of a statistic with these influences, the size of each stratum being fixed.

    It is Σₕ nₕ / (nₕ - 1) · Σ (influence - its stratum's mean)², over strata h of nₕ rows. For the AUC's
    influences, with the two sides as strata, that is DeLong's. Both arguments are (rows,).
    """
    sizes = np.bincount(strata)
    if (sizes == 1).any():
        return math.nan
    means = np.bincount(strata, influences) / np.maximum(sizes, 1)
    centred = influences - means[strata]
    sums_of_squares = np.bincount(strata, centred**2)
    return float(sums_of_squares @ (sizes / np.maximum(sizes - 1, 1)))


def sorted_where(scores: Floats, wanted: Bools) -> Floats:
    chosen = np.compress(wanted, scores)
    chosen.sort()
    return chosen


def run_starts(ascending: Floats) -> Bools:
    starts = np.ones(len(ascending), bool)
    np.not_equal(ascending[1:], ascending[:-1], out=starts[1:])
    return starts


def count_at_least(ascending: Floats, cuts: Floats) -> Ints:
    return len(ascending) - np.searchsorted(ascending, cuts)


def _share_below(ascending: Floats, scores: Floats) -> Floats:
    """For each of the `scores`, the share of `ascending` that is lower. A tie counts half."""
    twice = np.searchsorted(ascending, scores) + np.searchsorted(ascending, scores, side="right")
    return twice / (2 * len(ascending))


def _sum_of_squares(beaten: Floats, weights: Floats, rivals: int, auc: float) -> float:
    """Σ weights · (placement - AUC)², for the placements `beaten` / `rivals`."""
    deviations = beaten / rivals
    deviations -= auc
    deviations *= deviations
    return float(weights @ deviations)
