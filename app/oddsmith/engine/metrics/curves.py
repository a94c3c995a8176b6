"""The points of ROC, precision-recall, gains, reliability (calibration) and accuracy-coverage curves."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.engine.metrics.catalogue import ACCURACY
from oddsmith.engine.metrics.confusion import Ratio
from oddsmith.engine.metrics.experiment import Experiment
from oddsmith.engine.metrics.ranking import Ranking, count_at_least, run_starts, sorted_where

RELIABILITY_BINS = 10


@dataclass(frozen=True)
class ThresholdCounts:
    """The counts at each cut, from the highest. A row is called positive if it scores at least the cut.

    `cuts` are on the ranking's scale, and `thresholds` are the same cuts as a threshold rule takes them.
    """

    ranking: Ranking
    cuts: Floats
    thresholds: Floats
    tp: Ints
    fp: Ints


@dataclass(frozen=True)
class ReliabilityCurve:
    """By bin of the posterior: the rows, their mean posterior, and the share that are of the class."""

    rows: Ints
    predicted: Floats
    observed: Floats

    @property
    def expected_calibration_error(self) -> float:
        """ECE = Σ rows · |predicted - observed| / Σ rows, over the bins (Guo et al., 2017)."""
        return float(np.nansum(self.rows * np.abs(self.predicted - self.observed)) / self.rows.sum())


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
    """A cut below each of so many equal shares of the rows. Ties stay together, so there may be fewer."""
    return _counts_at(experiment, class_index, partial(_quantile_cuts, bins=bins))


def _counts_at(experiment: Experiment, class_index: int, cut: Callable[[Ranking], Floats]) -> ThresholdCounts:
    ranking = Ranking.of(experiment.scores(class_index), experiment.outcomes.actual == class_index)
    cuts = cut(ranking)[::-1]
    tp = count_at_least(ranking.positives, cuts)
    fp = count_at_least(ranking.negatives, cuts)
    if experiment.outcomes.log_posteriors is None:
        return ThresholdCounts(ranking, cuts, cuts, tp, fp)
    # The last posterior let in, as stored: one worked out from the log-odds could miss it by a bit.
    return ThresholdCounts(ranking, cuts, np.sort(experiment.posteriors(class_index))[-(tp + fp)], tp, fp)


def coverage_curve(experiment: Experiment) -> CoverageCurve:
    likeliest, confidences = experiment.likeliest()
    ascending = np.sort(confidences)
    cuts = ascending[run_starts(ascending)][::-1]
    right = sorted_where(confidences, likeliest == experiment.outcomes.actual)
    answered = count_at_least(ascending, cuts)
    return CoverageCurve(cuts, answered / len(ascending), count_at_least(right, cuts) / answered)


def reliability_curve(posteriors: Floats, is_of_class: Bools) -> ReliabilityCurve:
    """Bins of equal width, each closed at its top, as in scikit-learn's `calibration_curve`.

    Both arguments are (rows,).
    """
    edges = np.arange(1, RELIABILITY_BINS) / RELIABILITY_BINS
    bins = np.searchsorted(edges, posteriors)
    rows = np.bincount(bins, minlength=RELIABILITY_BINS)

    def mean_by_bin(values: Floats | Bools) -> Floats:
        sums = np.bincount(bins, values, RELIABILITY_BINS)
        return Ratio(sums.astype(float), rows.astype(float)).value()

    return ReliabilityCurve(rows, mean_by_bin(posteriors), mean_by_bin(is_of_class))


def _quantile_cuts(ranking: Ranking, bins: int) -> Floats:
    ascending = np.sort(np.concatenate([ranking.positives, ranking.negatives]))
    cuts: Floats = np.unique(ascending[np.arange(bins) * len(ascending) // bins])
    return cuts


def _cuts(ranking: Ranking, max_points: int) -> Floats:
    if not ranking.pairs:
        return np.empty(0)
    sides = (ranking.positives, ranking.negatives)
    starts = [run_starts(side) for side in sides]
    if all(np.count_nonzero(each) <= max_points for each in starts):
        distinct: Floats = np.union1d(*(side[each] for side, each in zip(sides, starts, strict=True)))
        if len(distinct) <= max_points:
            return distinct
    # Even steps along each axis, so that a rare class is drawn as finely as a common one.
    rare, common = sorted(sides, key=len)
    of_rare = np.unique(_evenly(rare, (max_points - 1) // 2))
    of_common = _evenly(common, max_points - 1 - len(of_rare))
    return np.unique(np.concatenate([of_rare, of_common, [min(rare[0], common[0])]]))


def _evenly(ascending: Floats, count: int) -> Floats:
    positions = np.linspace(len(ascending) - 1, 0, count).round().astype(np.intp)
    chosen: Floats = ascending[positions]
    return chosen
