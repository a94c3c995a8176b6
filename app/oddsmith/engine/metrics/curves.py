"""The points of ROC, precision-recall and reliability curves."""

from dataclasses import dataclass

import numpy as np

from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.metrics.confusion import Ratio
from oddsmith.engine.metrics.experiment import Experiment
from oddsmith.engine.metrics.ranking import Ranking, count_at_least, run_starts

RELIABILITY_BINS = 10


@dataclass(frozen=True)
class Sweep:
    """The counts at each cut, from the highest. A row is called positive if it scores at least the cut.

    `cuts` are on the ranking's scale, and `thresholds` are the same cuts as a threshold rule takes them.
    """

    ranking: Ranking
    cuts: Floats
    thresholds: Floats
    tp: Ints
    fp: Ints


@dataclass(frozen=True)
class Reliability:
    """By bin of the posterior: the rows, their mean posterior, and the share that are of the class."""

    rows: Ints
    predicted: Floats
    observed: Floats

    @property
    def expected_error(self) -> float:
        return float(np.nansum(self.rows * np.abs(self.predicted - self.observed)) / self.rows.sum())


def sweep(experiment: Experiment, of: int, most: int) -> Sweep:
    """A cut at each distinct score, or at no more than `most` of them, the lowest among them."""
    ranking = Ranking.of(experiment.scores(of), experiment.outcomes.actual == of)
    cuts = _cuts(ranking, most)[::-1] if ranking.pairs else np.empty(0)
    tp, fp = count_at_least(ranking.positives, cuts), count_at_least(ranking.negatives, cuts)
    log_posteriors = experiment.outcomes.log_posteriors
    if log_posteriors is None:
        return Sweep(ranking, cuts, cuts, tp, fp)
    # The last posterior let in, as stored: one worked out from the log-odds could miss it by a bit.
    return Sweep(ranking, cuts, np.exp(np.sort(log_posteriors[of])[-(tp + fp)]), tp, fp)


def reliability(log_posteriors: Floats, actual: Ints, of: int) -> Reliability:
    """Bins of equal width, each closed at its top."""
    posteriors = np.exp(log_posteriors[of])
    bins = np.searchsorted(np.arange(1, RELIABILITY_BINS) / RELIABILITY_BINS, posteriors)
    rows = np.bincount(bins, minlength=RELIABILITY_BINS)
    predicted, observed = (
        Ratio(np.bincount(bins, terms, RELIABILITY_BINS).astype(float), rows.astype(float)).value()
        for terms in (posteriors, actual == of)
    )
    return Reliability(rows, predicted, observed)


def _cuts(ranking: Ranking, most: int) -> Floats:
    sides = (ranking.positives, ranking.negatives)
    starts = [run_starts(side) for side in sides]
    if all(np.count_nonzero(each) <= most for each in starts):
        distinct: Floats = np.union1d(*(side[each] for side, each in zip(sides, starts, strict=True)))
        if len(distinct) <= most:
            return distinct
    # Even steps along each axis, so that a rare class is drawn as finely as a common one.
    rare, common = sorted(sides, key=len)
    of_rare = np.unique(_evenly(rare, (most - 1) // 2))
    of_common = _evenly(common, most - 1 - len(of_rare))
    return np.unique(np.concatenate([of_rare, of_common, [min(rare[0], common[0])]]))


def _evenly(ascending: Floats, count: int) -> Floats:
    chosen: Floats = ascending[np.linspace(len(ascending) - 1, 0, count).round().astype(np.intp)]
    return chosen
