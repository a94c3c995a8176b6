"""Label spreading guesses the classes of unlabelled rows from those of their nearest neighbours.

See Zhou, Bousquet, Lal, Weston and Schölkopf, Learning with Local and Global Consistency, 2004.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse

from oddsmith.engine.arrays import Bools, Floats, Ints

NEIGHBOURS = 10
# Each row lists spare neighbours, which move up when a split leaves nearer ones out.
_LISTED = 30
_ROWS_AT_A_TIME = 500
_STEPS = 10
_FROM_NEIGHBOURS = 0.8
_SHARPNESS = 4

_Nearest = tuple[Ints, Floats]
_Map = Callable[[Callable[[int], _Nearest], Sequence[int]], Iterable[_Nearest]]


@dataclass(frozen=True)
class Neighbours:
    """Neighbours lists each row's nearest rows and their cosines, nearest first, as (rows, listed) arrays."""

    vectors: Floats
    rows: Ints
    cosines: Floats

    @classmethod
    def of(cls, vectors: Floats, map_blocks: _Map = map) -> Self:
        """Compare all pairs of two or more (rows, dimensions) vectors, each of length 1 or 0."""
        blocks = map_blocks(partial(_nearest, vectors), range(0, len(vectors), _ROWS_AT_A_TIME))
        return cls(vectors, *map(np.concatenate, zip(*blocks, strict=True)))

    def graph(self, kept: Bools) -> sparse.csr_array:
        """Return the (kept, kept) matrix G = D^-½ · W · D^-½ of the marked rows.

        W joins two rows with the weight cos³ if either is among the other's 10 nearest, and D has W's sums.
        """
        rows, cosines, size = self.rows[kept], self.cosines[kept], np.count_nonzero(kept)
        if kept[rows].sum(axis=1).min() < min(NEIGHBOURS, size - 1):  # The spare neighbours have run out.
            return self.of(self.vectors[kept]).graph(np.ones(size, bool))
        is_edge = kept[rows] & (kept[rows].cumsum(axis=1) <= NEIGHBOURS) & (cosines > 0)
        ends = is_edge.nonzero()[0], (kept.cumsum() - 1)[rows[is_edge]]
        weights = sparse.csr_array((cosines[is_edge] ** 3, ends), (size, size))
        weights = weights.maximum(weights.T)
        sums = weights.sum(axis=1)
        scale = sparse.diags_array(np.where(sums > 0, sums, 1) ** -0.5)
        return sparse.csr_array(scale @ weights @ scale)


def _nearest(vectors: Floats, start: int) -> _Nearest:
    cosines = vectors[start : start + _ROWS_AT_A_TIME] @ vectors.T
    np.fill_diagonal(cosines[:, start:], -np.inf)
    listed = min(_LISTED, len(vectors) - 1)
    rows = np.argpartition(cosines, -listed, axis=1)[:, -listed:]
    rows = np.take_along_axis(rows, np.take_along_axis(-cosines, rows, 1).argsort(kind="stable"), 1)
    return rows, np.take_along_axis(cosines, rows, 1)


def spread(graph: sparse.csr_array, seeds: Floats) -> Floats:
    """Return F after ten steps of F ← 0.8 G·F + 0.2 P, from the (rows, classes) seeds P."""
    mass = seeds
    for _ in range(_STEPS):
        mass = _FROM_NEIGHBOURS * (graph @ mass) + (1 - _FROM_NEIGHBOURS) * seeds
    return mass


def sharpened(mass: Floats, priors: Floats) -> Floats:
    """Turn (rows, classes) spread labels F into probabilities q ∝ π (F / π)⁴, for (classes,) priors π.

    Spreading blurs the labels, and the power undoes that. It is applied to the evidence F / π alone, since
    F⁴ would give a common class the rows of a rare one.
    """
    evidence = mass / np.where(priors > 0, priors, np.inf)
    shares: Floats = (evidence / evidence.max(axis=1, keepdims=True)) ** _SHARPNESS * priors
    shares /= shares.sum(axis=1, keepdims=True)
    return shares
