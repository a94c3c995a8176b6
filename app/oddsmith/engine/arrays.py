"""This module has the engine's array types, and the few array operations that all of it uses.

Dense data is laid out (columns, rows) and scores are (classes, rows). Rows are the long axis, so
sums over columns or classes run along whole contiguous rows of memory.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.signedinteger[Any]]
Bools: TypeAlias = NDArray[np.bool_]

CACHE_CELLS = 1 << 17
_FEWEST_ROWS = 16
_SHORT_RUN = 256


def divide_or_zero(numerator: Floats, denominator: Floats) -> Floats:
    shape = np.broadcast_shapes(np.shape(numerator), np.shape(denominator))
    quotient: Floats = np.divide(numerator, denominator, out=np.zeros(shape), where=denominator != 0)
    return quotient


def smoothed_share(count: Floats, total: Floats, alpha: float, outcomes: Floats | int) -> Floats:
    """Return a share under additive (Lidstone) smoothing: (count + alpha) / (total + alpha · outcomes).

    With a total of 0 it gives its limit, equal shares, even if alpha is 0. The arguments broadcast.
    """
    smoothing = np.where(total > 0, alpha, 1)
    return divide_or_zero(count + smoothing, total + smoothing * outcomes)


def log_or_minus_infinity(values: Floats) -> Floats:
    logs: Floats = np.log(values, out=np.full(np.shape(values), -np.inf), where=values > 0)
    return logs


def log_frequencies(weights: Floats) -> Floats:
    """Return log(wₖ / Σw), with the sum taken over the first axis."""
    return log_or_minus_infinity(divide_or_zero(weights, weights.sum(axis=0)))


def times_log(values: Floats, logs: Floats) -> Floats:
    """Return `values * logs`, taking 0 · log 0 to be 0."""
    return np.where(values == 0, 0, values * logs)


def log_normalise(scores: Floats) -> Floats:
    """Return the log-softmax of (classes, rows) scores: sₖ - log Σⱼ exp(sⱼ).

    Each row needs one finite score.
    """
    # Shifted first, so that a winner's log-probability of -1e-40 is not lost beside a score of -1000.
    shifted: Floats = scores - np.maximum.reduce(scores)
    shifted -= np.logaddexp.reduce(shifted)
    return shifted


def sum_in_order(terms: Floats) -> Floats:
    """Sum over the first axis, always adding from first to last, whatever the other axes' lengths.

    BLAS and numpy's pairwise sum both choose their order by shape and position, which gives equal
    rows different last bits, and so breaks the ties of a ROC curve.
    """
    if len(terms) and terms.size == len(terms):
        alone: Floats = np.add.accumulate(terms)[-1]
        return alone
    total: Floats = np.add.reduce(np.ascontiguousarray(terms))
    return total


def largest(values: Floats, count: int, ties: Floats | None = None) -> Ints:
    """Return the indices of the `count` largest values, largest first.

    Among equal values, larger `ties` go first.
    """
    bound = np.partition(values, -count)[-count] if 0 < count < len(values) else -np.inf
    near = np.flatnonzero(values >= bound)
    order = np.lexsort((-(values if ties is None else ties)[near], -values[near]))
    return near[order[:count]]


def last_positions(codes: Ints, count: int) -> Ints:
    """Return the last index in `codes` of each value from 0 to `count` - 1, or -1 if it is absent."""
    positions = np.full(count, -1, np.int64)
    np.maximum.at(positions, codes, np.arange(len(codes)))
    return positions


def count_copies(values: Ints, ascending: Ints) -> Ints:
    """Return how often each of the `values` occurs in a sorted array."""
    return ascending.searchsorted(values, "right") - ascending.searchsorted(values)


def is_surplus(values: Ints, others: Ints) -> Bools:
    """Mark the `values` that are left once each of `others` has cancelled a copy. Both must be sorted."""
    return np.arange(len(values)) - values.searchsorted(values) >= count_copies(values, others)


def order_with_ties_shuffled(values: Floats) -> Ints:
    """Return the indices that sort the values, with equal ones in a random but repeatable order."""
    shuffled = np.random.default_rng(0).permutation(len(values))
    return shuffled[np.argsort(values[shuffled], kind="stable")]


def finite_or_none(value: float) -> float | None:
    """Return the value, or None if it is infinite or NaN, which JSON cannot hold."""
    return float(value) if math.isfinite(value) else None


def add_multiple(total: Floats, factor: float, other: Floats) -> Floats:
    """Add `factor * other` to a contiguous array in place, without the temporary that numpy would make."""
    blas.get_blas_funcs("axpy", (total,))(other.ravel(), total.ravel(), a=factor)
    return total


def by_tiles(score: Callable[[NDArray[Any]], Floats], data: NDArray[Any], classes: int) -> Floats:
    """Apply `score` to (columns, rows) data a few rows at a time, and return the (classes, rows) scores."""
    if data.shape[1] <= _FEWEST_ROWS:
        return score(data)
    with np.errstate():  # leaving this block restores the buffer's size
        # numpy would copy a tile's short rows into its buffer, and that takes as long as the arithmetic.
        np.setbufsize(_SHORT_RUN)
        return np.concatenate([score(data[:, tile]) for tile in tiles(data.shape[1], len(data) * classes)], 1)


def tiles(rows: int, cells_per_row: int) -> Iterator[slice]:
    """Yield slices of the rows (tiles) whose working arrays fit the processor's cache."""
    step = max(CACHE_CELLS // max(cells_per_row, 1), _FEWEST_ROWS)
    return (slice(start, start + step) for start in range(0, rows, step))
