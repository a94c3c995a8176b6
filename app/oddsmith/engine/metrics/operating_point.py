"""The best threshold under constraints, for two classes."""

import math
from collections.abc import Mapping

import numpy as np

from oddsmith.engine.arrays import Floats, tiles
from oddsmith.engine.decisions import Threshold
from oddsmith.engine.metrics.catalogue import LabelMetric
from oddsmith.engine.metrics.confusion import Marginals
from oddsmith.engine.metrics.experiment import Experiment
from oddsmith.engine.metrics.ranking import SortedScores, run_starts


def best_threshold(
    experiment: Experiment, goal: LabelMetric, limits: Mapping[LabelMetric, float]
) -> Threshold | None:
    """The rule with the highest `goal` of those that are as good as all the `limits`, if any does.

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
    """Each distinct score, ascending, and then one that no row reaches."""
    merged = np.sort(np.concatenate([each.scores for each in by_label]))
    distinct = merged[run_starts(merged)]
    beyond = math.nextafter(distinct[-1], math.inf)
    return np.append(distinct, beyond) if np.isfinite(beyond) else distinct


def _scaled_youden(marginals: Marginals, positive: int) -> Floats:
    """J + 1 times the positives and the negatives: a whole number, so that ties are exact."""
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
    """A cut on the posterior where that picks the very same rows, and otherwise on the log-odds."""
    if experiment.outcomes.log_posteriors is None:
        return Threshold(2, positive, cut)
    posteriors = experiment.posteriors(positive)
    reached = scores >= cut
    threshold = float(posteriors.min(where=reached, initial=1))
    if np.array_equal(posteriors >= threshold, reached):
        return Threshold(2, positive, threshold)
    return Threshold(2, positive, min(cut, float(np.finfo(float).max)), on_log_odds=True)
