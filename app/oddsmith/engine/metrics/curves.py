"""The points of ROC, precision-recall and reliability (calibration) curves."""

from dataclasses import dataclass

import numpy as np

from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.metrics.confusion import Ratio
from oddsmith.engine.metrics.experiment import Experiment
from oddsmith.engine.metrics.ranking import Ranking, count_at_least, run_starts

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


def counts_at_thresholds(experiment: Experiment, class_index: int, max_points: int) -> ThresholdCounts:
    """One class against the rest: what scikit-learn's `roc_curve` and `precision_recall_curve` are made of.

    There is a cut at each distinct score, or at no more than `max_points` of them, the lowest among them.
    """
    ranking = Ranking.of(experiment.scores(class_index), experiment.outcomes.actual == class_index)
    cuts = _cuts(ranking, max_points)[::-1] if ranking.pairs else np.empty(0)
    tp = count_at_least(ranking.positives, cuts)
    fp = count_at_least(ranking.negatives, cuts)
    log_posteriors = experiment.outcomes.log_posteriors
    if log_posteriors is None:
        return ThresholdCounts(ranking, cuts, cuts, tp, fp)
    # The last posterior let in, as stored: one worked out from the log-odds could miss it by a bit.
    ascending = np.sort(log_posteriors[class_index])
    return ThresholdCounts(ranking, cuts, np.exp(ascending[-(tp + fp)]), tp, fp)


def reliability_curve(log_posteriors: Floats, actual: Ints, class_index: int) -> ReliabilityCurve:
    """Bins of equal width, each closed at its top, as in scikit-learn's `calibration_curve`.

    log_posteriors: (classes, rows). actual: (rows,).
    """
    posteriors = np.exp(log_posteriors[class_index])
    edges = np.arange(1, RELIABILITY_BINS) / RELIABILITY_BINS
    bins = np.searchsorted(edges, posteriors)
    rows = np.bincount(bins, minlength=RELIABILITY_BINS)

    def mean_by_bin(values: Floats) -> Floats:
        sums = np.bincount(bins, values, RELIABILITY_BINS)
        return Ratio(sums.astype(float), rows.astype(float)).value()

    return ReliabilityCurve(rows, mean_by_bin(posteriors), mean_by_bin(actual == class_index))


def _cuts(ranking: Ranking, max_points: int) -> Floats:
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
