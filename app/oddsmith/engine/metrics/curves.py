"""The points of ROC, precision-recall, gains, reliability (calibration) and accuracy-coverage curves."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.engine.metrics.catalogue import ACCURACY
from oddsmith.engine.metrics.confusion import Ratio
from oddsmith.engine.metrics.division import Division
from oddsmith.engine.metrics.experiment import Experiment
from oddsmith.engine.metrics.ranking import Ranking, SortedScores, run_starts

RELIABILITY_BINS = 10


@dataclass(frozen=True)
class ThresholdCounts:
    """The counts at each cut, from the highest. A row is called positive if it scores at least the cut.

    `cuts` are on the ranking's scale, and `thresholds` are the same cuts as a threshold rule takes them.
    `tp` and `fp` count rows. The rates of a curve come from their weights.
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
    """By bin of the posterior: the rows, their weight, their mean posterior, and the share of the class."""

    rows: Ints
    weights: Floats
    predicted: Floats
    observed: Floats

    @property
    def expected_calibration_error(self) -> float:
        """ECE = Σ weight · |predicted - observed| / Σ weight, over the bins (Guo et al., 2017)."""
        return float(np.nansum(self.weights * np.abs(self.predicted - self.observed)) / self.weights.sum())


@dataclass(frozen=True)
class CoverageCurve:
    """The accuracy of the rows answered, and their share, at each distinct confidence from the highest."""

    confidences: Floats
    coverage: Floats
    accuracy: Floats

    def most_covering(self, min_accuracy: float) -> int | None:
        """The point that answers the most rows at this accuracy, which need not fall steadily."""
        meeting = np.flatnonzero(ACCURACY.is_at_least_as_good(self.accuracy, min_accuracy))
        return int(meeting[-1]) if len(meeting) else None


def counts_at_thresholds(experiment: Experiment, class_index: int, max_points: int) -> ThresholdCounts:
    """One class against the rest: what scikit-learn's `roc_curve` and `precision_recall_curve` are made of.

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
        # The last posterior let in, as stored: one worked out from the log-odds could miss it by a bit.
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
    """Bins of equal width, each closed at its top, as in scikit-learn's `calibration_curve`.

    The arguments are (rows,).
    """
    edges = np.arange(1, RELIABILITY_BINS) / RELIABILITY_BINS
    bins = Division(np.searchsorted(edges, posteriors), RELIABILITY_BINS)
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
