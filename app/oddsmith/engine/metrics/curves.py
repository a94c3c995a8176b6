"""This module sweeps a threshold over the scores, to draw curves or to choose an operating point.

The curves are ROC, precision-recall, gains, reliability (calibration) and accuracy against coverage.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from oddsmith.engine.arrays import Bools, Floats, Ints, tiles
from oddsmith.engine.decisions import Threshold
from oddsmith.engine.metrics.catalogue import ACCURACY, LabelMetric
from oddsmith.engine.metrics.confusion import Marginals, Ratio
from oddsmith.engine.metrics.experiment import Breakdown, Experiment
from oddsmith.engine.metrics.ranking import Ranking, SortedScores, run_starts

_RELIABILITY_BINS = 10


@dataclass(frozen=True)
class ThresholdCounts:
    """ThresholdCounts holds the true and false positives at each cut, from the highest.

    A row is called positive if it scores at least the cut. `cuts` are on the ranking's scale, and
    `thresholds` are the same cuts as a threshold rule takes them. `tp` and `fp` count rows, but the rates
    of a curve come from `tp_weight` and `fp_weight`.
    """

    ranking: Ranking
    cuts: Floats
    thresholds: Floats
    tp: Ints
    fp: Ints
    tp_weight: Floats
    fp_weight: Floats


@dataclass(frozen=True)
class ReliabilityCurve:
    """A ReliabilityCurve has each posterior bin's rows, weight, mean posterior and share of the class."""

    rows: Ints
    weights: Floats
    predicted: Floats
    observed: Floats

    @property
    def expected_calibration_error(self) -> float:
        """Return ECE = Σ weight · |predicted - observed| / Σ weight, over the bins (Guo et al., 2017)."""
        return float(np.nansum(self.weights * np.abs(self.predicted - self.observed)) / self.weights.sum())


@dataclass(frozen=True)
class CoverageCurve:
    """A CoverageCurve has the share of rows answered and their accuracy, at each falling confidence."""

    confidences: Floats
    coverage: Floats
    accuracy: Floats

    def most_covering(self, min_accuracy: float) -> int | None:
        """Return the point that answers the most rows with at least this accuracy, or None if none does."""
        meeting = np.flatnonzero(ACCURACY.is_at_least_as_good(self.accuracy, min_accuracy))
        return int(meeting[-1]) if len(meeting) else None


def counts_at_thresholds(experiment: Experiment, class_index: int, max_points: int) -> ThresholdCounts:
    """Count one class against the rest, as scikit-learn's `roc_curve` and `precision_recall_curve` do.

    There is a cut at each distinct score, or at no more than `max_points` of them, the lowest among them.
    """
    return _counts_at(experiment, class_index, partial(_cuts, max_points=max_points))


def counts_at_quantiles(experiment: Experiment, class_index: int, bins: int) -> ThresholdCounts:
    """Count the rows above thresholds that cut the weight into `bins` equal shares, or fewer with ties."""
    return _counts_at(experiment, class_index, partial(_quantile_cuts, bins=bins))


def _counts_at(experiment: Experiment, class_index: int, cut: Callable[[Ranking], Floats]) -> ThresholdCounts:
    is_positive = experiment.outcomes.actual == class_index
    ranking = Ranking.of(experiment.scores(class_index), is_positive, experiment.weights)
    sides = ranking.positives, ranking.negatives
    # A row of no weight moves no curve, so its score is no cut.
    cuts = cut(Ranking(*(side.with_weight() for side in sides)))[::-1] if experiment.can_rank else np.empty(0)
    tp, fp = (side.count_at_least(cuts) for side in sides)
    thresholds = cuts
    if experiment.outcomes.log_posteriors is not None:
        # The least posterior that passes is read as stored, since the log-odds give it only to a rounding.
        thresholds = np.sort(experiment.posteriors(class_index))[-(tp + fp)]
    return ThresholdCounts(ranking, cuts, thresholds, tp, fp, *(side.weight_at_least(cuts) for side in sides))


def coverage_curve(experiment: Experiment) -> CoverageCurve:
    likeliest, confidences = experiment.likeliest()
    right = SortedScores.of(confidences, experiment.weights, likeliest == experiment.outcomes.actual)
    rows = SortedScores.sorting(confidences, experiment.weights).with_weight()
    cuts = rows.scores[run_starts(rows.scores)][::-1]
    answered = rows.weight_at_least(cuts)
    return CoverageCurve(cuts, answered / rows.total, right.weight_at_least(cuts) / answered)


def reliability_curve(
    posteriors: Floats, is_of_class: Bools, weights: Floats | None = None
) -> ReliabilityCurve:
    """Group the posteriors into equal bins, each closed at its top, like scikit-learn's `calibration_curve`.

    The arguments are (rows,).
    """
    edges = np.arange(1, _RELIABILITY_BINS) / _RELIABILITY_BINS
    bins = Breakdown(np.searchsorted(edges, posteriors), _RELIABILITY_BINS)
    totals = bins.sums(weights)
    predicted, observed = (
        Ratio(bins.weighted_sums(each, weights), totals).value()
        for each in (posteriors, is_of_class.astype(float))
    )
    return ReliabilityCurve(bins.sizes, totals, predicted, observed)


def _quantile_cuts(ranking: Ranking, bins: int) -> Floats:
    rows = SortedScores.merged([ranking.positives, ranking.negatives])
    cuts: Floats = np.unique(rows.at_weights(np.arange(bins, dtype=float) * rows.total // bins))
    return cuts


def _cuts(ranking: Ranking, max_points: int) -> Floats:
    if not ranking.pairs:
        return np.empty(0)
    sides = (ranking.positives.scores, ranking.negatives.scores)
    starts = [run_starts(side) for side in sides]
    if all(np.count_nonzero(each) <= max_points for each in starts):
        distinct: Floats = np.union1d(*(side[each] for side, each in zip(sides, starts, strict=True)))
        if len(distinct) <= max_points:
            return distinct
    # Even steps along each axis, so that a rare class is drawn as finely as a common one.
    rare, common = sorted((ranking.positives, ranking.negatives), key=len)
    of_rare = np.unique(_evenly(rare, (max_points - 1) // 2))
    of_common = _evenly(common, max_points - 1 - len(of_rare))
    return np.unique(np.concatenate([of_rare, of_common, [min(side[0] for side in sides)]]))


def _evenly(side: SortedScores, count: int) -> Floats:
    return side.at_weights(np.linspace(side.total - 1, 0, count).round())


def best_threshold(
    experiment: Experiment, goal: LabelMetric, limits: Mapping[LabelMetric, float]
) -> Threshold | None:
    """Return the threshold rule with the highest `goal` among those that meet all the `limits`, or None.

    Every distinct score is tried as a cut, in O(n log n). Of equals, the one with the highest
    J = sensitivity + specificity - 1 wins (Youden, 1950), and then the strictest.
    """
    positive, actual = experiment.positive, experiment.outcomes.actual
    assert positive is not None
    scores = experiment.scores(positive)
    by_label = [
        SortedScores.of(scores, experiment.weights, actual == label).with_weight()
        for label in range(experiment.labels)
    ]
    cuts = _candidate_cuts(by_label)

    best: tuple[float, float, float] | None = None
    for tile in tiles(len(cuts), 2 * len(by_label)):
        marginals = _marginals_at(cuts[tile], by_label, positive)
        values = goal.value(marginals, positive)
        for metric, limit in limits.items():
            values[~metric.is_at_least_as_good(metric.value(marginals, positive), limit)] = np.nan
        if not np.isnan(values).all():
            leaders = np.flatnonzero(values == np.nanmax(values))
            youden = _scaled_youden(marginals, positive)[leaders]
            winner = leaders[youden == youden.max()][-1]
            found = (float(values[winner]), float(youden.max()), float(cuts[tile][winner]))
            best = found if best is None else max(best, found)
    return None if best is None else _as_rule(best[-1], scores, experiment, positive)


def _candidate_cuts(by_label: list[SortedScores]) -> Floats:
    """Return each distinct score, ascending, and then one that no row reaches."""
    merged = np.sort(np.concatenate([each.scores for each in by_label]))
    distinct = merged[run_starts(merged)]
    beyond = math.nextafter(distinct[-1], math.inf)
    return np.append(distinct, beyond) if np.isfinite(beyond) else distinct


def _scaled_youden(marginals: Marginals, positive: int) -> Floats:
    """Return (J + 1) · positives · negatives for Youden's J. That is a whole number, so ties are exact."""
    positives = marginals.support[positive]
    negatives = marginals.decided - positives
    scaled: Floats = marginals.tp[positive] * negatives + marginals.tn[positive] * positives
    return scaled


def _marginals_at(cuts: Floats, by_label: list[SortedScores], positive: int) -> Marginals:
    counts = np.empty((len(by_label), 2, len(cuts)))
    for label, scores in enumerate(by_label):
        counts[label, positive] = scores.weight_at_least(cuts)
        counts[label, 1 - positive] = scores.total - counts[label, positive]
    return Marginals.of(counts, 2, 1 - np.eye(len(by_label), 2))


def _as_rule(cut: float, scores: Floats, experiment: Experiment, positive: int) -> Threshold:
    """Express a cut as a rule on the posterior if that picks the same rows, and otherwise on the log-odds."""
    if experiment.outcomes.log_posteriors is None:
        return Threshold(2, positive, cut)
    posteriors = experiment.posteriors(positive)
    reached = scores >= cut
    threshold = float(posteriors.min(where=reached, initial=1))
    if np.array_equal(posteriors >= threshold, reached):
        return Threshold(2, positive, threshold)
    return Threshold(2, positive, min(cut, float(np.finfo(float).max)), on_log_odds=True)
