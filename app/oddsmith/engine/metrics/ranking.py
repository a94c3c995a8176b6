"""How well scores rank one class above others: AUC, its DeLong variance, average precision, KS."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.engine.metrics.confusion import Ratio, indicators
from oddsmith.engine.metrics.division import Division


class Steps(NamedTuple):
    """Counts at each distinct score of a positive row, from the lowest: (steps,), or (steps, resamples).

    Each statistic is a scalar, or (resamples,). It is NaN unless both sides have rows.
    """

    positives: Floats  # that have this score
    reached: Floats  # positives that score at least this
    below: Floats  # negatives that score less
    tied: Floats  # negatives that score the same
    negatives: Floats  # in all, with no axis of steps

    def auc(self) -> Floats:
        """The area under the ROC curve, as the Mann-Whitney statistic (Hanley and McNeil, 1982).

        AUC = (pairs in which the positive scores higher + ½ tied pairs) / (positives · negatives).
        """
        return self._per_pair(self._over_positives(self.below) + self._over_positives(self.tied) / 2)

    def average_precision(self) -> Floats:
        """Σ (Rᵢ - Rᵢ₋₁) Pᵢ, for recall R and precision P at each distinct score, not interpolated."""
        called = self.reached - self.below
        called += self.negatives
        precisions = np.divide(self.reached, np.maximum(called, 1, out=called), out=called)
        return np.minimum(self._per_pair(self._over_positives(precisions) * self.negatives), 1)

    def ks(self) -> Floats:
        """The Kolmogorov-Smirnov statistic: the widest gap between the two sides' distribution functions.

        That is the largest |TPR - FPR|. It peaks just as a step's positives come in, or just before.
        """
        gaps = self.reached * self.negatives  # TPR - FPR + 1, times the pairs, so that it is a whole number
        gaps += self.below * self.reached[0]
        highest = gaps.max(axis=0)
        gaps -= self.positives * self.negatives
        gaps += self.tied * self.reached[0]
        pairs = self.reached[0] * self.negatives
        return self._per_pair(np.maximum(highest - pairs, pairs - gaps.min(axis=0)))

    def _over_positives(self, values: Floats) -> Floats:
        total: Floats = np.einsum("i...,i...->...", self.positives, values)
        return total

    def _per_pair(self, total: Floats) -> Floats:
        return Ratio(total, self.reached[0] * self.negatives).value()


@dataclass(frozen=True)
class Ranking:
    """The scores of the positive rows and of the negative rows, each ascending.

    All that follows from them is linear.
    """

    positives: Floats
    negatives: Floats

    @classmethod
    def of(cls, scores: Floats, is_positive: Bools) -> Self:
        return cls(sorted_where(scores, is_positive), sorted_where(scores, ~is_positive))

    @classmethod
    def merged(cls, rankings: Sequence[Self]) -> Self:
        """numpy's stable sort merges runs that are already in order."""
        sides = zip(*((each.positives, each.negatives) for each in rankings), strict=True)
        return cls(*(np.sort(np.concatenate(side), kind="stable") for side in sides))

    @property
    def pairs(self) -> int:
        return len(self.positives) * len(self.negatives)

    def measure(self, statistic: Callable[[Steps], Floats]) -> float:
        return float(statistic(self._steps)) if self.pairs else math.nan

    @cached_property
    def auc(self) -> float:
        return self.measure(Steps.auc)

    def auc_variance(self) -> float:
        """The variance of the AUC, by DeLong, DeLong and Clarke-Pearson (1988).

        A row's placement is the share of the other side that it is ranked rightly against, a tie counting
        half. On each side the placements have the mean AUC, and a sample variance s². With m positives and
        n negatives, the variance is s₊²/m + s₋²/n.
        """
        positives, negatives = len(self.positives), len(self.negatives)
        if min(positives, negatives) < 2:
            return math.nan
        of_positives, *of_negatives = (
            float(rows @ np.square(gaps, out=gaps)) for gaps, rows in self._placements()
        )
        return of_positives / (positives * (positives - 1)) + sum(of_negatives) / (
            negatives * (negatives - 1)
        )

    def auc_influences(self) -> Floats:
        """Each row's (placement - AUC) / the rows on its side: the negatives', then the positives'.

        Unlike variances, influences add up over classes and subtract over models.
        """
        if not self.pairs:
            return np.zeros(len(self.positives) + len(self.negatives))
        of_positives, (before, between), (on, tied) = self._placements()
        after = np.arange(1, len(before))
        of_negatives = np.insert(before, after, on), np.insert(between, after, tied)
        sides = of_negatives, of_positives
        return np.concatenate([np.repeat(gaps / rows.sum(), rows.astype(np.intp)) for gaps, rows in sides])

    def _placements(self) -> Iterator[tuple[Floats, Floats]]:
        """Each distinct placement less the AUC, and how many rows have it.

        They are the positives'; those of the negatives before each step, or above them all; and those on one.
        """
        steps, positives = self._steps, len(self.positives)
        yield (steps.below + steps.tied / 2) / len(self.negatives) - self.auc, steps.positives
        between = np.append(steps.below, steps.negatives)
        between[1:] -= steps.below + steps.tied
        yield np.append(steps.reached, 0) / positives - self.auc, between
        yield (steps.reached - steps.positives / 2) / positives - self.auc, steps.tied

    def average_precision(self) -> float:
        return self.measure(Steps.average_precision)

    @cached_property
    def _steps(self) -> Steps:
        starts = np.flatnonzero(run_starts(self.positives))
        scores = self.positives[starts]
        below = np.searchsorted(self.negatives, scores)
        # Ties are few or else the steps are, so the second search is always short.
        ties = np.flatnonzero(self.negatives.take(below, mode="clip") == scores)
        tied = np.zeros(len(scores))
        tied[ties] = np.searchsorted(self.negatives, scores[ties], side="right") - below[ties]
        reached = np.subtract(len(self.positives), starts, dtype=np.float64)
        positives = reached - np.append(reached[1:], 0)
        return Steps(positives, reached, below.astype(float), tied, np.array(float(len(self.negatives))))


@dataclass(frozen=True)
class WeightedRanking:
    """Rows that are ranked once, and then counted under any weights in linear time.

    Step s has three buckets: 3s for the negatives between it and the step before, 3s + 1 for those tied with
    it, and 3s + 2 for its positives. One more holds the negatives above them all.
    """

    buckets: sparse.csc_array

    @classmethod
    def of(cls, scores: Floats, is_positive: Bools) -> Self:
        """Some row must be positive."""
        steps = np.unique(scores[is_positive])
        places = np.searchsorted(steps, scores)
        is_tied = steps.take(places, mode="clip") == scores
        return cls(indicators(3 * places + is_tied + is_positive, 3 * len(steps) + 1))

    def steps(self, weights: Floats) -> Steps:
        """weights: (rows, resamples), whole numbers."""
        counts = self.buckets @ weights
        between, tied, positives = counts[:-1:3], counts[1::3], counts[2::3]
        passed = np.cumsum(between + tied, axis=0)
        reached = np.cumsum(positives[::-1], axis=0)[::-1]
        return Steps(positives, reached, passed - tied, tied, passed[-1] + counts[-1])


@dataclass(frozen=True)
class Ranker:
    """Ranks one class within the parts of any division. With an `order`, the rows are sorted once for all.

    The other arrays are then in that order.
    """

    scores: Floats
    is_positive: Bools
    order: Ints | None

    @classmethod
    def of(cls, scores: Floats, is_positive: Bools, *, in_order: bool) -> Self:
        if not in_order:
            return cls(scores, is_positive, None)
        order = np.argsort(scores)
        return cls(scores[order], is_positive[order], order)

    def rank(self, parts: Division, *, with_influences: bool = False) -> tuple[list[Ranking], Floats | None]:
        """Each part's ranking; and given an `order`, each row's influence on the AUC of its own part."""
        if self.order is None and parts.count == 1:
            return [Ranking.of(self.scores, self.is_positive)], None
        ordered = parts if self.order is None else Division(parts.codes[self.order], parts.count)
        sides = ordered.crossed(Division(self.is_positive.view(np.int8), 2))
        scores = sides.split(self.scores)
        for side in scores if self.order is None else ():
            side.sort()
        rankings = [*map(Ranking, scores[1::2], scores[::2])]
        if not with_influences:
            return rankings, None
        assert self.order is not None
        influences = np.empty(len(self.scores))
        influences[self.order[sides.order]] = np.concatenate([each.auc_influences() for each in rankings])
        return rankings, influences


def influence_variances(influences: Floats, strata: Division, parts: Division) -> Floats:
    """For each part, the variance of a statistic with these influences, each stratum's size being fixed.

    It is Σₕ nₕ / (nₕ - 1) · Σ (influence - its stratum's mean)², over strata h of nₕ rows. For the AUC's
    influences, with the two sides as strata, that is DeLong's. NaN where a stratum has one row.
    """
    cells = parts.crossed(strata)
    means = cells.sums(influences) / np.maximum(cells.sizes, 1)
    sums_of_squares = cells.sums((influences - means[cells.codes]) ** 2)
    terms = Ratio(sums_of_squares * cells.sizes, cells.sums(None) - 1).value()
    variances: Floats = terms.reshape(parts.count, -1).sum(axis=1)
    return variances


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
