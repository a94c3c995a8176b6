"""Clusters of vectors."""

import numpy as np

from oddsmith.engine.arrays import Floats, Ints

_STEPS = 10


def k_means(points: Floats, count: int) -> Floats:
    """(count, dimensions) centres for (rows, dimensions) points, which must be in a random order.

    Lloyd's algorithm (1982), from the first points: each centre moves to the mean of those nearest to it.
    """
    centres = points[:count].copy()
    for _ in range(_STEPS):
        members = nearest(centres, points)[0] == np.arange(len(centres))[:, None]
        sizes = members.sum(axis=1, keepdims=True)
        np.divide(members @ points, sizes, out=centres, where=sizes > 0)
    return centres


def nearest(centres: Floats, points: Floats) -> tuple[Ints, Floats]:
    """Each point's nearest centre, and ‖x - c‖² = ‖x‖² - 2 x·c + ‖c‖², from the centres' own mean."""
    origin = centres.mean(axis=0)
    centres, points = centres - origin, points - origin
    squares = np.vecdot(centres, centres) - 2 * points @ centres.T
    return squares.argmin(axis=1), squares.min(axis=1) + np.vecdot(points, points)
