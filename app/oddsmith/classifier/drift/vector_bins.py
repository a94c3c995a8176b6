"""Bins for (rows, dimensions) vectors: of their topic, and of how unlike any known row they are."""

from dataclasses import dataclass

import numpy as np

from oddsmith.classifier.drift.bins import Binning, NumberBins, ReferenceCounts
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.clustering import k_means, nearest

_MOST_CLUSTERS = 12
_ROWS_A_CLUSTER = 25
_MOST_NEIGHBOURS = 2000
_FAR_QUANTILES = 0.5, 0.8, 0.95
# Two rows are often each other's nearest, and then have one distance between them.
_DESIGN_EFFECT = 2


@dataclass(frozen=True)
class _TopicBins:
    centres: Floats

    @property
    def count(self) -> int:
        return len(self.centres) + 1

    def codes(self, values: Floats) -> Ints:
        return np.where(np.isnan(values[:, 0]), len(self.centres), nearest(self.centres, values)[0])


def of_topics(sample: Floats) -> ReferenceCounts:
    """Of the nearest centre. A centre leans to its own rows, so half of the sample stands for new ones."""
    first, second = np.array_split(np.random.default_rng(0).permutation(sample), 2)
    fitted = _present(first)
    bins = _TopicBins(k_means(fitted, int(np.clip(len(fitted) // _ROWS_A_CLUSTER, 1, _MOST_CLUSTERS))))
    return ReferenceCounts.of(bins, [bins.codes(second if len(second) else first), bins.codes(sample)])


@dataclass(frozen=True)
class _NoveltyBins:
    neighbours: Floats
    distances: Binning

    @property
    def count(self) -> int:
        return self.distances.count

    def codes(self, values: Floats) -> Ints:
        return self.distances.codes(nearest(self.neighbours, values)[1])


def of_novelty(sample: Floats) -> ReferenceCounts:
    """Of the distance to the nearest of some of the sample's rows. Those are each set against the others."""
    sample = np.random.default_rng(0).permutation(sample)
    neighbours = _present(sample)[:_MOST_NEIGHBOURS]
    as_they_are = nearest(neighbours, sample)[1]
    as_new = as_they_are.copy()
    if len(neighbours) > 1:
        own = np.flatnonzero(~np.isnan(as_new))[: len(neighbours)]
        as_new[own] = nearest(neighbours, neighbours, leave_own_out=True)[1]
    # Copies have a bin, and the rest are fine only where a new topic would fall.
    distances = NumberBins(np.union1d(0, np.quantile(np.nan_to_num(as_new), _FAR_QUANTILES)))
    _, reference = ReferenceCounts.of(distances, map(distances.codes, [as_new, as_they_are]))
    return ReferenceCounts(_NoveltyBins(neighbours, distances), reference / _DESIGN_EFFECT)


def _present(vectors: Floats) -> Floats:
    """If all are missing, the origin stands in."""
    present: Floats = vectors[~np.isnan(vectors[:, 0])]
    return present if len(present) else np.zeros((1, vectors.shape[1]))
