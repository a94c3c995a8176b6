"""This module tests whether test rows depend on training rows, as copies and one patient's rows do.

Rows that are alike by chance differ in label about as often as their neighbours do. Dependent ones seldom do.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse, special
from scipy.sparse.csgraph import connected_components

from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.engine.folds import Folds

# Fewer dependent rows than this share move no result by much.
LEAST_DEPENDENT_SHARE = 0.02

_FEWEST_KINDS = 20
_SIEVE = 2**20 - 1
_SIGNIFICANCE = 0.001
_MIN_SHARED = 5
_MAX_NEIGHBOURS = 20
_NEAR_BY_CHANCE = 0.01
# A copy's squared distance as a share of a neighbour's, and the share of rows that must have one so near.
# Natural text has some paraphrases and quotations, so the looser the copies, the more there must be.
_COPIES = {0.15: 0.1, 0.3: 0.3}


def crosses_splits(kinds: Ints, folds: Folds) -> Bools:
    """Mark the test rows whose split also trains on a row with the same code in `kinds`.

    The codes count from 0.
    """
    crosses, count = np.zeros(len(kinds), bool), kinds.max(initial=0) + 1
    for split, has_fold in zip(folds.splits, folds.training_mask(), strict=True):
        is_trained = np.bincount(kinds[has_fold[folds.ids]], minlength=count) > 0
        is_tested = folds.ids == split.test
        crosses[is_tested] = is_trained[kinds[is_tested]]
    return crosses


def copied_rows(hashes: Ints, labels: Ints) -> Ints:
    """Number the sets of rows that have one hash and label, from 0. A row that has no copy gets -1.

    Rows that are alike by chance often differ in label, or are of only a few kinds. Then all get -1.

    hashes, labels: (rows,).
    """
    # The label goes in the lowest bits, so that one sort brings equal hashes together, label by label.
    bits = int(labels.max(initial=0)).bit_length()
    keys = hashes << bits | labels
    ordered = np.sort(keys)
    changes = ordered[1:] ^ ordered[:-1]
    repeats = ordered[1:][changes == 0]
    repeated = repeats[np.flatnonzero(np.diff(repeats, prepend=repeats[:1] - 1))]
    conflicts = np.count_nonzero(changes >> bits == 0) - len(repeats)
    kinds = np.full(len(keys), -1, np.int32)
    if 10 * conflicts < len(repeated) and len(keys) - len(repeats) >= _FEWEST_KINDS:
        # A table of the keys' low bits spares most rows the search.
        is_suspect = np.zeros(_SIEVE + 1, bool)
        is_suspect[repeated & _SIEVE] = True
        suspects = np.flatnonzero(is_suspect[keys & _SIEVE])
        places = np.minimum(repeated.searchsorted(keys[suspects]), len(repeated) - 1)
        kinds[suspects] = np.where(repeated[places] == keys[suspects], places, -1)
    return kinds


def lies_within(inner: Ints, outer: Ints) -> bool:
    """Say whether each inner group lies within one outer group. A negative code is a group of one row.

    inner, outer: (rows,).
    """
    inner, outer = inner[inner >= 0], np.where(outer < 0, -1 - np.arange(len(outer)), outer)[inner >= 0]
    outer_of = np.empty(int(inner.max(initial=0)) + 1, outer.dtype)
    outer_of[inner] = outer
    return bool((outer_of[inner] == outer).all())


def connected_groups(first: Ints, second: Ints) -> Ints:
    """Return the finest groups that keep the groups of both whole. A negative code is a group of one row.

    They are the components of the graph in which each row is an edge between its two groups.

    first, second: (rows,).
    """
    rows = np.arange(len(first))
    starts = np.where(first < 0, int(first.max()) + 1 + rows, first)
    ends = int(starts.max()) + 1 + np.where(second < 0, int(second.max()) + 1 + rows, second)
    graph = sparse.coo_array((np.ones(len(rows), bool), (starts, ends)), shape=(int(ends.max()) + 1,) * 2)
    components: Ints = connected_components(graph, directed=False)[1]
    return components[starts]


def design_effect(columns: Any, residuals: Floats, groups: Ints) -> float:
    """Return how many grouped rows say as much about some weights as one independent row would.

    Each row's gradient is its centred columns times its residual. The effect is the squared length of their
    sums within groups, over that of the gradients themselves, and at least 1 (Kish, Survey Sampling, 1965).

    columns: (weights, rows), dense or sparse. residuals: (outputs, rows). groups: (rows,), counted from 0.
    """
    means, rows = columns.mean(axis=1), np.arange(len(groups))

    def squared_sums(units: Ints) -> float:
        total = 0.0
        for own in residuals:
            by_unit = sparse.csr_array((own, (rows, units)))
            sums, offsets = columns @ by_unit, by_unit.sum(axis=0)
            total += (sums**2).sum() - 2 * means @ (sums @ offsets) + (means @ means) * (offsets @ offsets)
        return total

    alone = squared_sums(rows)
    return max(squared_sums(groups) / alone, 1) if alone > 0 else 1


def are_rarer(events: Bools, rate: float, *, share: float) -> bool:
    """Say whether `events` happen at most `share` times as often as `rate`, and significantly less often.

    The test is one-sided: P(X ≤ count) < 0.001 for X ~ Binomial(n, rate). events: (n,).
    """
    count = np.count_nonzero(events)
    is_rare = count <= share * rate * len(events)
    return bool(is_rare and special.bdtr(count, len(events), rate) < _SIGNIFICANCE)


def shared_rows(training: Ints, test: Ints) -> int:
    """Estimate from row hashes how many test rows are also training rows.

    Return 0 if chance explains the matches.

    By the Good-Turing estimate (Good, 1953), a fresh row equals one that training has once with probability
    2 N₂ / n, where N₂ of the n training rows' values occur twice. The matches beyond that must pass four
    standard deviations, taking them and N₂ for Poisson counts.

    training: (training rows,). test: (test rows,).
    """
    values, counts = np.unique(training, return_counts=True)
    found = np.count_nonzero(np.isin(np.unique(test), values[counts == 1], assume_unique=True))
    scale = 2 * len(test) / max(len(training), 1)
    expected = scale * np.count_nonzero(counts == 2)
    noise = 4 * math.sqrt(expected * (1 + scale))
    enough = max(min(_MIN_SHARED, len(test)), noise, min(len(training), len(test)) / 100)
    return round(found - expected) if found - expected >= enough else 0


def near_copy_share(squares: Floats, test_labels: Ints, labels: Ints) -> float:
    """Return the share of test rows that have a near copy, or 0 where chance explains it.

    squares: (test rows, rows) squared distances, infinite where that row was not trained on.
    test_labels: (test rows,). labels: (rows,).

    Among independent rows in D dimensions, the nearest is within t of the way to the k-th with probability
    about (k - 1) tᴰ, and the 2k-th is 2^(1/D) times as far as the k-th. So the rows themselves give D, and
    from it a t that few would pass by chance. Rows that near count as copies only if they differ in label
    from the nearest far less often than from the other neighbours.
    """
    k = min(int(np.isfinite(squares).sum(axis=1).min()) // 5, _MAX_NEIGHBOURS)
    if k < 3:
        return 0
    rows = np.argpartition(squares, 2 * k, axis=1)[:, : 2 * k]
    nearest_first = np.take_along_axis(squares, rows, axis=1).argsort(axis=1, kind="stable")
    rows = np.take_along_axis(rows, nearest_first, axis=1)
    nearest, middle, farthest = np.take_along_axis(squares, rows[:, [0, k - 1, -1]], axis=1).T
    if not middle.any():
        return 0
    growth = np.median(farthest[middle > 0] / middle[middle > 0])  # 2^(2/D)
    by_chance = (_NEAR_BY_CHANCE / (k - 1)) ** math.log2(growth)
    differs = labels[rows[:, :k]] != test_labels[:, None]
    for near, min_share in _COPIES.items():
        is_near = nearest < middle * min(near, by_chance)
        if is_near.mean() < min_share:
            continue
        neighbours_rate = differs[is_near, 1:].mean()
        if are_rarer(differs[is_near, 0], neighbours_rate, share=1 / 3):
            return float(is_near.mean())
    return 0
