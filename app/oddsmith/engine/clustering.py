"""Clusters and nearest neighbours of vectors."""

import numpy as np

from oddsmith.engine.arrays import Floats, Ints

_STEPS = 10
_POINTS_AT_A_TIME = 1024
_RESOLUTION = 1e-6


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


def nearest(centres: Floats, points: Floats, *, leave_own_out: bool = False) -> tuple[Ints, Floats]:
    """Each point's nearest centre, and ‖x - c‖² = ‖x‖² - 2 x·c + ‖c‖², which is NaN for a point of NaNs.

    With `leave_own_out` the points are the centres themselves, and each is set against the others.
    """
    origin = centres.mean(axis=0)
    centres = centres - origin
    lengths = np.vecdot(centres, centres)
    places, squares = np.empty(len(points), np.intp), np.empty(len(points))
    for start in range(0, len(points), _POINTS_AT_A_TIME):
        run = slice(start, start + _POINTS_AT_A_TIME)
        some = points[run] - origin
        found = lengths - 2 * some @ centres.T
        if leave_own_out:
            np.fill_diagonal(found[:, start:], np.inf)
        places[run], squares[run] = found.argmin(axis=1), found.min(axis=1) + np.vecdot(some, some)
    # Equal distances must tie, and those of copies be 0, whatever the products' rounding.
    unit = _RESOLUTION * lengths.mean() or 1
    return places, np.round(squares / unit) * unit
