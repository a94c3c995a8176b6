"""This module measures how well scores rank one class: AUC, its DeLong variance, average precision and KS."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.engine.metrics.confusion import Ratio, indicators
from oddsmith.engine.metrics.experiment import Breakdown
from oddsmith.engine.metrics.weights import FEWEST_FOR_A_VARIANCE


class RankingSteps(NamedTuple):
    """RankingSteps holds the rows' weights at each distinct score of a positive row, from the lowest.

    Each array is (steps,) or (steps, resamples), and holds whole numbers, such as counts of rows. Each
    statistic is a scalar or (resamples,), and is NaN unless both sides have weight.
    """

    positives: Floats  # positives that score exactly this
    reached: Floats  # positives that score at least this
    below: Floats  # negatives that score less
    tied: Floats  # negatives that score the same
    negatives: Floats  # all the negatives, with no axis of steps

    def auc(self) -> Floats:
        """Return the area under the ROC curve, as the Mann-Whitney statistic (Hanley and McNeil, 1982).

        AUC = (pairs in which the positive scores higher + ½ tied pairs) / (positives · negatives).
        """
        wins = self._over_positives(self.below) + self._over_positives(self.tied) / 2
        return np.minimum(self._per_pair(wins), 1)

    def average_precision(self) -> Floats:
        """Return Σ (Rᵢ - Rᵢ₋₁) Pᵢ, for recall R and precision P at each distinct score, not interpolated."""
        called = self.reached - self.below
        called += self.negatives
        precisions = np.divide(self.reached, np.maximum(called, 1, out=called), out=called)
        return np.minimum(self._per_pair(self._over_positives(precisions) * self.negatives), 1)

    def ks(self) -> Floats:
        """Return the Kolmogorov-Smirnov statistic: the widest gap between the sides' distribution functions.

        That is the largest |TPR - FPR|. It peaks just as a step's positives come in, or just before.
        """
        gaps = self.reached * self.negatives  # TPR - FPR + 1, times the pairs, so that it is a whole number
        gaps += self.below * self.reached[0]
        highest = gaps.max(axis=0)
        gaps -= self.positives * self.negatives
        gaps += self.tied * self.reached[0]
        pairs = self.reached[0] * self.negatives
        return self._per_pair(np.maximum(highest - pairs, pairs - gaps.min(axis=0)))

    def runs(self) -> tuple[Floats, Floats, Floats]:
        """Return the weight of each run of rows that rank alike, from steps that have no axis of resamples.

        The runs are each step's positives; the negatives before each step, or above them all; and those
        that tie with one.
        """
        between = np.append(self.below, self.negatives)
        between[1:] -= self.below + self.tied
        return self.positives, between, self.tied

    def _over_positives(self, values: Floats) -> Floats:
        total: Floats = np.einsum("i...,i...->...", self.positives, values)
        return total

    def _per_pair(self, total: Floats) -> Floats:
        return Ratio(total, self.reached[0] * self.negatives).value()


@dataclass(frozen=True)
class SortedScores:
    """SortedScores holds some rows' scores in ascending order, and any weights in the same order."""

    scores: Floats
    weights: Floats | None = None

    @classmethod
    def of(cls, scores: Floats, weights: Floats | None, wanted: Bools) -> Self:
        own_weights = None if weights is None else np.compress(wanted, weights)
        return cls.sorting(np.compress(wanted, scores), own_weights)

    @classmethod
    def sorting(cls, scores: Floats, weights: Floats | None, *, in_runs: bool = False) -> Self:
        """Sort the scores, in place where it can. numpy's stable sort is quick if they are `in_runs`."""
        if weights is None:
            scores.sort(stable=in_runs)
            return cls(scores)
        order = np.argsort(scores, stable=in_runs)
        return cls(scores[order], weights[order])

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        weights = [each.weights for each in parts if each.weights is not None]
        scores = np.concatenate([each.scores for each in parts])
        return cls.sorting(scores, np.concatenate(weights) if weights else None, in_runs=True)

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def total(self) -> float:
        """Return the rows' weight, which is their number if they have none."""
        return float(len(self) if self.weights is None else self._cumulative[-1])

    def weight_before(self, places: Ints) -> Floats:
        return places.astype(float) if self.weights is None else self._cumulative[places]

    def weight_at_least(self, cuts: Floats) -> Floats:
        return self.total - self.weight_before(np.searchsorted(self.scores, cuts))

    def count_at_least(self, cuts: Floats) -> Ints:
        return len(self) - np.searchsorted(self.scores, cuts)

    def at_weights(self, passed: Floats) -> Floats:
        """Return the score that is reached once each of these weights, all below `total`, has been passed."""
        if self.weights is None:
            return self.scores.take(passed.astype(np.intp))
        return self.scores.take(np.searchsorted(self._cumulative, passed, side="right") - 1)

    def with_weight(self) -> Self:
        """Return the rows whose weight is above 0."""
        if self.weights is None or self.weights.all():
            return self
        return type(self)(self.scores[self.weights > 0], self.weights[self.weights > 0])

    @cached_property
    def _cumulative(self) -> Floats:
        assert self.weights is not None
        return np.concatenate([[0], np.cumsum(self.weights)])


@dataclass(frozen=True)
class Ranking:
    """A Ranking holds the positive and the negative rows' sorted scores, so statistics take linear time."""

    positives: SortedScores
    negatives: SortedScores

    @classmethod
    def of(cls, scores: Floats, is_positive: Bools, weights: Floats | None = None) -> Self:
        """Sort the scores of each side. The `weights` must be whole numbers."""
        return cls(*(SortedScores.of(scores, weights, side) for side in (is_positive, ~is_positive)))

    @classmethod
    def merged(cls, rankings: Sequence[Self]) -> Self:
        sides = zip(*((each.positives, each.negatives) for each in rankings), strict=True)
        return cls(*map(SortedScores.merged, sides))

    @property
    def pairs(self) -> float:
        return self.positives.total * self.negatives.total

    def measure(self, statistic: Callable[[RankingSteps], Floats]) -> float:
        return float(statistic(self._steps)) if self.pairs else math.nan

    @cached_property
    def auc(self) -> float:
        return self.measure(RankingSteps.auc)

    def auc_variance(self, sizes: Sequence[float] | None = None) -> float:
        """Return the variance of the AUC, by DeLong, DeLong and Clarke-Pearson (1988).

        A row's placement is the share of the other side that it is ranked rightly against, a tie counting
        half. On each side the placements have the mean AUC, and a sample variance s². With m positives and
        n negatives, the variance is s₊²/m + s₋²/n. Weighted rows give their effective `sizes`, n and m.
        """
        negatives, positives = sizes or (len(self.negatives), len(self.positives))
        if min(positives, negatives) < FEWEST_FOR_A_VARIANCE:
            return math.nan
        of_positives, *of_negatives = (
            float(weights @ np.square(gaps, out=gaps))
            for gaps, weights in zip(self._placements(), self._steps.runs(), strict=True)
        )
        from_positives = of_positives / (self.positives.total * (positives - 1))
        return from_positives + sum(of_negatives) / (self.negatives.total * (negatives - 1))

    def auc_influences(self) -> Floats:
        """Return each row's influence on the AUC, (placement - AUC) / its side's weight, negatives first.

        Unlike variances, influences add up over classes and subtract over models.
        """
        if not self.pairs:
            return np.zeros(len(self.positives) + len(self.negatives))
        of_positives, before, on = self._placements()
        unweighted = Ranking(SortedScores(self.positives.scores), SortedScores(self.negatives.scores))
        positives, between, tied = (self if self.positives.weights is None else unweighted)._steps.runs()
        after = np.arange(1, len(before))
        sides = (
            (np.insert(before, after, on) / self.negatives.total, np.insert(between, after, tied)),
            (of_positives / self.positives.total, positives),
        )
        return np.concatenate([np.repeat(gaps, rows.astype(np.intp)) for gaps, rows in sides])

    def _placements(self) -> Iterator[Floats]:
        """Yield the placement less the AUC of each of `RankingSteps.runs`."""
        steps, positives = self._steps, self.positives.total
        yield (steps.below + steps.tied / 2) / self.negatives.total - self.auc
        yield np.append(steps.reached, 0) / positives - self.auc
        yield (steps.reached - steps.positives / 2) / positives - self.auc

    def average_precision(self) -> float:
        return self.measure(RankingSteps.average_precision)

    @cached_property
    def _steps(self) -> RankingSteps:
        ours, theirs = self.positives, self.negatives
        starts = np.flatnonzero(run_starts(ours.scores))
        scores = ours.scores[starts]
        places = np.searchsorted(theirs.scores, scores)
        below, tied = theirs.weight_before(places), np.zeros(len(scores))
        # Where many scores tie there are few steps, so this second search is always short.
        ties = np.flatnonzero(theirs.scores.take(places, mode="clip") == scores)
        tied[ties] = theirs.weight_before(np.searchsorted(theirs.scores, scores[ties], "right")) - below[ties]
        reached = ours.total - ours.weight_before(starts)
        return RankingSteps(reached - np.append(reached[1:], 0), reached, below, tied, np.array(theirs.total))


@dataclass(frozen=True)
class WeightedRanking:
    """A WeightedRanking ranks rows once, and can then count them under any weights in linear time.

    Step s has three buckets: 3s for the negatives between it and the step before, 3s + 1 for those tied with
    it, and 3s + 2 for its positives. One more holds the negatives above them all.
    """

    buckets: sparse.csc_array

    @classmethod
    def of(cls, scores: Floats, is_positive: Bools) -> Self:
        """Rank the rows, of which at least one must be positive."""
        steps = np.unique(scores[is_positive])
        places = np.searchsorted(steps, scores)
        is_tied = steps.take(places, mode="clip") == scores
        return cls(indicators(3 * places + is_tied + is_positive, 3 * len(steps) + 1))

    def steps(self, weights: Floats) -> RankingSteps:
        """Count the steps under (rows, resamples) weights, which must be whole numbers."""
        counts = self.buckets @ weights
        between, tied, positives = counts[:-1:3], counts[1::3], counts[2::3]
        passed = np.cumsum(between + tied, axis=0)
        reached = np.cumsum(positives[::-1], axis=0)[::-1]
        return RankingSteps(positives, reached, passed - tied, tied, passed[-1] + counts[-1])


@dataclass(frozen=True)
class Ranker:
    """A Ranker ranks one class within the parts of any breakdown.

    If it has an `order`, the rows were sorted once for all breakdowns, and its arrays are in that order.
    """

    scores: Floats
    is_positive: Bools
    weights: Floats | None
    order: Ints | None

    @classmethod
    def of(cls, scores: Floats, is_positive: Bools, weights: Floats | None = None, *, in_order: bool) -> Self:
        # Weights must follow their scores, so every sort of weighted rows would find an order anyway.
        if not in_order and weights is None:
            return cls(scores, is_positive, None, None)
        order = np.argsort(scores)
        return cls(scores[order], is_positive[order], None if weights is None else weights[order], order)

    def rank(self, parts: Breakdown, *, with_influences: bool = False) -> tuple[list[Ranking], Floats | None]:
        """Return each part's ranking, and if asked each row's influence on its part's AUC.

        The influences need an `order`.
        """
        if self.order is None and parts.count == 1:
            return [Ranking.of(self.scores, self.is_positive)], None
        ordered = parts if self.order is None else Breakdown(parts.codes[self.order], parts.count)
        sides = ordered.crossed(Breakdown(self.is_positive.view(np.int8), 2))
        weights = [None] * sides.count if self.weights is None else sides.split(self.weights)
        make = SortedScores.sorting if self.order is None else SortedScores
        found = [*map(make, sides.split(self.scores), weights)]
        rankings = [*map(Ranking, found[1::2], found[::2])]
        if not with_influences:
            return rankings, None
        assert self.order is not None
        influences = np.empty(len(self.scores))
        influences[self.order[sides.order]] = np.concatenate([each.auc_influences() for each in rankings])
        return rankings, influences


def run_starts(ascending: Floats) -> Bools:
    starts = np.ones(len(ascending), bool)
    np.not_equal(ascending[1:], ascending[:-1], out=starts[1:])
    return starts
