"""What a check watches in (rows, dimensions) vectors: their topics, and how unlike any known row they are."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from oddsmith.classifier.drift.bins import BinnedSample, Binning, NumberBins
from oddsmith.classifier.drift.labelling import weights_of
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.drift import power_sums
from oddsmith.engine.vector_geometry import Whitening, effective_dimensions, squares_to_nearest

_MOST_NEIGHBOURS = 2000
_FAR_QUANTILES = 0.5, 0.8, 0.95
# Two rows are often each other's nearest, and then have one distance between them.
_DESIGN_EFFECT = 2


class TopicSpace(NamedTuple):
    """Holds a whitening under which a new topic pulls the mean of the vectors far from where it was.

    It is fitted to a third of the sample. The `others` stand for new rows, and `dimensions` is their
    effective number of dimensions.
    """

    whitening: Whitening
    others: Ints
    dimensions: float

    @classmethod
    def of(cls, sample: Floats) -> Self:
        order = np.random.default_rng(0).permutation(len(sample))
        fitted, others = np.split(order, [min(len(sample) // 3, _MOST_NEIGHBOURS)])
        whitening = Whitening.fit(_present(sample[fitted]))
        some = whitening.directions(sample[others[:_MOST_NEIGHBOURS]])
        return cls(whitening, others, effective_dimensions(some))

    def sums(self, vectors: Floats, groups: Ints, count: int, weights: Floats | None) -> Floats:
        """Return the `power_sums` of the vectors' directions."""
        sums = np.zeros((2, 3, vectors.shape[1], count))
        for start in range(0, len(vectors), _MOST_NEIGHBOURS):
            run = slice(start, start + _MOST_NEIGHBOURS)
            directions = self.whitening.directions(vectors[run])
            sums += power_sums(directions.T, groups[run], count, weights_of(weights, run))
        return sums


@dataclass(frozen=True)
class _NoveltyBins:
    neighbours: Floats
    distances: Binning

    @property
    def count(self) -> int:
        return self.distances.count

    def codes(self, values: Floats) -> Ints:
        return self.distances.codes(squares_to_nearest(self.neighbours, values))


def of_novelty(sample: Floats) -> BinnedSample:
    """Bin each vector's distance to the nearest of some sampled rows. None is its own neighbour."""
    order = np.random.default_rng(0).permutation(len(sample))
    own = order[~np.isnan(sample[order, 0])][:_MOST_NEIGHBOURS]
    neighbours = _present(sample[own])
    as_they_are = squares_to_nearest(neighbours, sample)
    as_new = as_they_are.copy()
    if len(neighbours) > 1:
        as_new[own] = squares_to_nearest(neighbours, neighbours, leave_own_out=True)
    # Copies have a bin, and the rest are fine only where a new topic would fall.
    distances = NumberBins(np.union1d(0, np.quantile(np.nan_to_num(as_new), _FAR_QUANTILES)))
    variants = [distances.codes(as_new), distances.codes(as_they_are)]
    return BinnedSample(_NoveltyBins(neighbours, distances), variants, _DESIGN_EFFECT)


def _present(vectors: Floats) -> Floats:
    """Return the vectors that are not missing, or the origin if all are."""
    present: Floats = vectors[~np.isnan(vectors[:, 0])]
    return present if len(present) else np.zeros((1, vectors.shape[1]))
