"""This module finds the newest predictions whose outcomes are in for some classes, but not yet for others.

A chargeback is reported within days, while a payment counts as sound only months later. The newest labelled
rows are then nearly all fraud, and a model that learned them would pass a test on them, and be far worse.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from oddsmith.engine.arrays import Bools, Floats, Ints

_MOST_CUTS = 10_000
# By chance alone, the best of all the cuts gains this much log-likelihood less than once in 500 times.
_LEAST_GAIN = 10
_SIGNIFICANCE = 0.001


def settled_rows(labels: Ints) -> int:
    """Return how many of the oldest rows have settled outcomes. The last of those rows has a label.

    The rows are cut where the share that is labelled falls most clearly, by binary segmentation (Scott and
    Knott, 1974). If the classes' shares differ across the cut too, the later rows are unsettled, and the
    earlier ones are cut again. Otherwise only the labelling has changed, and the search goes on after it.

    labels: (rows,), oldest first, with -1 for no outcome.
    """
    start, stop = 0, _labelled_length(labels)
    while (cut := _fall_in_labelling(labels[start:stop] >= 0)) is not None:
        if _differ_in_classes(labels[start : start + cut], labels[start + cut : stop]):
            stop = _labelled_length(labels[: start + cut])
        else:
            start += cut
    return stop


def _labelled_length(labels: Ints) -> int:
    return int(np.flatnonzero(labels >= 0).max(initial=-1)) + 1


def _fall_in_labelling(is_labelled: Bools) -> int | None:
    """Return the cut after which a smaller share of the rows is labelled, or None if there is no clear one.

    The cut maximises the binomial log-likelihood of its two sides, each at its own share.
    """
    rows, total = len(is_labelled), np.count_nonzero(is_labelled)
    if rows < 2:
        return None
    cuts = np.arange(1, rows, rows // _MOST_CUTS + 1)
    before = np.cumsum(is_labelled)[cuts - 1]
    sides = _log_likelihood([before, cuts - before]) + _log_likelihood(
        [total - before, rows - cuts - (total - before)]
    )
    gains = np.where(before * rows > total * cuts, sides - _log_likelihood([total, rows - total]), 0)
    return int(cuts[gains.argmax()]) if gains.max() > _LEAST_GAIN else None


def _differ_in_classes(first: Ints, second: Ints) -> bool:
    """Say whether two sets of rows have their labels in different shares, by the G-test."""
    classes = int(max(first.max(), second.max())) + 1
    one, other = (np.bincount(each[each >= 0], minlength=classes) for each in (first, second))
    gain = _log_likelihood(one) + _log_likelihood(other) - _log_likelihood(one + other)
    freedom = np.count_nonzero(one + other) - 1
    return bool(freedom and special.chdtrc(freedom, max(2 * gain, 0)) < _SIGNIFICANCE)


def _log_likelihood(counts: ArrayLike) -> Floats:
    """Return Σ n log(n / N) over the first axis of some counts n, whose sum is N."""
    counts = np.asarray(counts)
    total: Floats = special.xlogy(counts, counts / counts.sum(axis=0)).sum(axis=0)
    return total
