"""Directions and nearest neighbours of vectors."""

from typing import NamedTuple, Self

import numpy as np

from oddsmith.engine.arrays import Floats, divide_or_zero

_POINTS_AT_A_TIME = 1024
_RESOLUTION = 1e-6
_RIDGE = 0.5


class Whitening(NamedTuple):
    """Shrinks each principal axis of some points by √(r / (λ + r)), where λ is their variance along it.

    A direction in which they hardly vary then counts as much as one in which they do. The ridge r is half
    the mean variance. `axes` is (axes, dimensions), and `cuts` is the share that each axis loses.
    """

    origin: Floats
    axes: Floats
    cuts: Floats

    @classmethod
    def fit(cls, points: Floats) -> Self:
        origin = points.mean(axis=0)
        _, lengths, axes = np.linalg.svd(points - origin, full_matrices=False)
        ridge = _RIDGE * np.square(lengths).sum() / points.shape[1]
        return cls(origin, axes, 1 - np.sqrt(divide_or_zero(ridge, lengths**2 + ridge)) if ridge else lengths)

    def directions(self, points: Floats) -> Floats:
        """Whiten (rows, dimensions) points and scale them to length 1. A point of NaNs becomes 0."""
        centred = np.nan_to_num(points - self.origin)
        white = centred - (centred @ self.axes.T * self.cuts) @ self.axes
        return divide_or_zero(white, np.linalg.norm(white, axis=1, keepdims=True))


def effective_dimensions(points: Floats) -> float:
    """Return (tr Σ)² / tr Σ² for the points' covariance Σ: how many equal axes would vary alike.

    tr Σ² is the mean of (xᵢ·xⱼ)² over pairs of different centred points.
    """
    centred, rows = points - points.mean(axis=0), len(points)
    products = centred @ centred.T
    own = products.diagonal()
    pairs = (np.square(products).sum() - own @ own) / max(rows * (rows - 1), 1)
    return max(float(own.mean() ** 2 / pairs), 1) if pairs > 0 else 1


def squares_to_nearest(centres: Floats, points: Floats, *, leave_own_out: bool = False) -> Floats:
    """Return ‖x - c‖² = ‖x‖² - 2 x·c + ‖c‖² for each point's nearest centre, or NaN for a point of NaNs.

    With `leave_own_out` the points are the centres themselves, and each is set against the others.
    """
    origin = centres.mean(axis=0)
    centres = centres - origin
    lengths = np.vecdot(centres, centres)
    squares = np.empty(len(points))
    for start in range(0, len(points), _POINTS_AT_A_TIME):
        run = slice(start, start + _POINTS_AT_A_TIME)
        some = points[run] - origin
        found = lengths - 2 * some @ centres.T
        if leave_own_out:
            np.fill_diagonal(found[:, start:], np.inf)
        squares[run] = found.min(axis=1) + np.vecdot(some, some)
    # Equal distances must tie, and those of copies be 0, whatever the products' rounding.
    unit = _RESOLUTION * lengths.mean() or 1
    rounded: Floats = np.round(squares / unit) * unit
    return rounded
