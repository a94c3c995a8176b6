"""This module finds the predictions whose outcomes are in for some classes, but not yet for others.

A chargeback is reported within days, while a payment counts as sound only months later. The newest labelled
rows are then nearly all fraud, and a model that learned them would pass a test on them, and be far worse.
"""

from itertools import pairwise

import numpy as np
from scipy import special

from oddsmith.engine.arrays import Bools, Floats, Ints

_MOST_CUTS_TRIED = 10_000
_MOST_HALVINGS = 8
# A cut must gain this much log-likelihood, which the best of all the cuts seldom does by chance.
_LEAST_GAIN = 10
_SIGNIFICANCE = 0.001
# A change in the classes' shares is real if it is this many times what the missing outcomes could cause.
_MARGIN = 3


def settled_rows(labels: Ints) -> Bools:
    """Mark the rows whose outcomes are settled, among those from the first labelled row to the last.

    The rows are cut into stretches wherever the share that is labelled changes. Those that are labelled about
    as fully as any are settled. Any other is compared with the nearest such stretch on each side. It is
    unsettled if its classes have other shares than there, and its missing outcomes may be the reason.

    labels: (rows,), oldest first, with -1 for no outcome. At least one row has an outcome.
    """
    is_labelled, is_settled = labels >= 0, np.zeros(len(labels), bool)
    first, last = np.flatnonzero(is_labelled)[[0, -1]].tolist()
    stretches = list(pairwise([first, *_change_points(is_labelled, first, last + 1), last + 1]))
    counts = np.array([np.bincount(labels[a:b] + 1, minlength=labels.max() + 2) for a, b in stretches])
    unlabelled, by_class = counts[:, 0], counts[:, 1:]
    labelling = np.column_stack([by_class.sum(axis=1), unlabelled])
    # The fullest stretch has the highest lower bound on its share, so that a short one cannot win by luck.
    fullest = labelling[special.betaincinv(labelling[:, 0] + 0.5, unlabelled + 0.5, _SIGNIFICANCE).argmax()]
    shares = labelling[:, 0] / labelling.sum(axis=1)
    is_as_full = [not _differ(each, fullest) for each in labelling] | (shares >= fullest[0] / fullest.sum())
    full = np.flatnonzero(is_as_full)
    for at, (start, stop) in enumerate(stretches):
        nearest = [*full[full <= at][-1:], *full[full >= at][:1]]
        is_settled[start:stop] = by_class[at].any() and not all(
            _may_lack_a_class(by_class[at], by_class[other], 1 - shares[at]) for other in nearest
        )
    return is_settled


def _may_lack_a_class(counts: Ints, usual: Ints, unlabelled: float) -> bool:
    """Say whether the share of rows that is `unlabelled` may be why the classes' counts are not as usual.

    Those rows can move the classes' shares by a total variation, ½ Σ |p - q|, of at most their own share.
    """
    distance = np.abs(counts / counts.sum() - usual / usual.sum()).sum() / 2
    return _differ(counts, usual) and bool(distance <= _MARGIN * unlabelled)


def _change_points(flags: Bools, start: int, stop: int, halvings: int = _MOST_HALVINGS) -> list[int]:
    """Find where the share of true flags changes, by binary segmentation (Scott and Knott, 1974).

    Each cut maximises the binomial log-likelihood of its two sides, each at its own share.
    """
    rows = stop - start
    if rows < 2 or not halvings:
        return []
    cuts, so_far = np.arange(1, rows, rows // _MOST_CUTS_TRIED + 1), np.cumsum(flags[start:stop])
    before = np.array([so_far[cuts - 1], cuts - so_far[cuts - 1]])
    gains = _gain(before, np.array([[so_far[-1]], [rows - so_far[-1]]]) - before)
    if gains.max() < _LEAST_GAIN:
        return []
    cut = start + int(cuts[gains.argmax()])
    return [
        *_change_points(flags, start, cut, halvings - 1),
        cut,
        *_change_points(flags, cut, stop, halvings - 1),
    ]


def _differ(first: Ints, second: Ints) -> bool:
    """Say whether two sets of counts are in different shares, by the G-test."""
    freedom = np.count_nonzero(first + second) - 1
    return bool(freedom > 0 and special.chdtrc(freedom, max(2 * _gain(first, second), 0)) < _SIGNIFICANCE)


def _gain(first: Ints, second: Ints) -> Floats:
    """Return the log-likelihood that two sets of counts gain from having shares of their own.

    A set's log-likelihood is Σ n log(n / N), over the first axis of its counts n, whose sum is N.
    """
    one, other, both = (
        special.xlogy(each, each / np.maximum(each.sum(axis=0), 1)).sum(axis=0)
        for each in (first, second, first + second)
    )
    gain: Floats = one + other - both
    return gain
