"""This module divides rows into training and test sets.

`labels` holds each row's class index, or -1 for a row with no target. Such a row lies in no fold,
and the others are divided as if it were not there. `groups` holds each row's group code; a row
whose code is negative is a group of its own. `times` orders the rows, and those of one time
stay together; without it, a row's place is its time.
"""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.folds import Folds, Split

# The largest groups decide the balance, and are placed one by one; the rest fill what room is left.
_GROUPS_PLACED_SINGLY = 1000


def k_fold(
    labels: Ints, groups: Ints | None, count: int, *, repeats: int = 1, seed: int = 0, stratify: bool = True
) -> list[Folds]:
    """Make `count` folds, so that each row is tested once in each repeat.

    There must be at least `count` rows, or groups.
    """
    strata = _strata(labels, stratify)
    generators = _generators(seed, repeats)
    if groups is None:
        assignments = _assign_rows(strata, np.arange(len(strata)) % count, generators)
    else:
        assignments = _assign_groups(
            strata, number_groups(labels, groups), np.full(count, 1 / count), generators
        )
    return _repeats(labels, assignments, _each_against_rest(count))


def holdout(
    labels: Ints,
    groups: Ints | None,
    test_fraction: float,
    *,
    repeats: int = 1,
    seed: int = 0,
    stratify: bool = True,
) -> list[Folds]:
    """Draw one random test set for each repeat. There must be at least two rows, or groups."""
    strata = _strata(labels, stratify)
    generators = _generators(seed, repeats)
    if groups is None:
        counts = np.bincount(strata)
        tested = _apportion(counts, _test_size(len(strata), test_fraction))
        sizes = np.column_stack([counts - tested, tested]).ravel()
        assignments = _assign_rows(strata, np.repeat(np.tile([0, 1], len(counts)), sizes), generators)
    else:
        shares = np.array([1 - test_fraction, test_fraction])
        assignments = _assign_groups(strata, number_groups(labels, groups), shares, generators)
    return _repeats(labels, assignments, _each_after_earlier(2))


def forward(labels: Ints, groups: Ints | None, count: int, times: Floats | None = None) -> list[Folds]:
    """Cut the later rows into `count` equal blocks, each tested after training on all the rows before it."""
    rows = int(np.count_nonzero(labels >= 0))
    return _in_order(labels, groups, times, rows - rows // (count + 1) * np.arange(count, 0, -1))


def ordered_holdout(
    labels: Ints, groups: Ints | None, test_fraction: float, times: Floats | None = None
) -> list[Folds]:
    """Make one split, whose test set is the last rows."""
    rows = int(np.count_nonzero(labels >= 0))
    return _in_order(labels, groups, times, np.array([rows - _test_size(rows, test_fraction)]))


def predefined(labels: Ints, ids: Ints, *, ordered: bool = False) -> list[Folds]:
    """Make the splits of given folds.

    `ids` has each labelled row's fold, numbered from 0 with no number skipped.
    """
    count = int(ids.max()) + 1
    splits = _each_after_earlier(count) if ordered else _each_against_rest(count)
    return _repeats(labels, [ids], splits, ordered=ordered)


def each_alone(labels: Ints, units: Ints, tested: Ints) -> Folds:
    """Make a split that tests each of a few units alone. All the other rows share the last fold.

    `units` numbers the unit of each labelled row, from 0.
    """
    folds = np.full(units.max() + 1, len(tested), np.int8)
    folds[tested] = range(len(tested))
    ids = np.full(len(labels), -1, np.int8)
    ids[labels >= 0] = folds[units]
    return Folds(ids, len(tested) + 1, _each_against_rest(len(tested) + 1)[:-1])


def divide_counts(labels: Ints, counts: Floats, folds: int) -> tuple[Ints, Ints, Floats]:
    """Share each row's count among the folds, by making a copy of the row for each fold.

    Return each copy's row, its fold (-1 for none) and its share of the count, in the order of the rows.

    Each of a row's n observations falls in a fold at random, so its shares are Multinomial(n, 1 / folds).
    A row that counts for less than two stays whole.
    """
    used = np.where(counts > 0, labels, -1)
    is_divided = (used >= 0) & (counts >= 2)
    rows = np.repeat(np.arange(len(labels)), np.where(is_divided, folds, 1))
    ids, shares = k_fold(used, None, folds)[0].ids[rows], counts[rows]
    whole = counts[is_divided].astype(np.int64)
    drawn = np.random.default_rng(0).multinomial(whole, np.full(folds, 1 / folds))
    ids[is_divided[rows]] = np.tile(np.arange(folds), len(whole))
    shares[is_divided[rows]] = (drawn * (counts[is_divided] / whole)[:, None]).ravel()
    return rows, np.where(shares > 0, ids, -1), shares


def subsample_training(
    folds: Folds, split: Split, labels: Ints, size: int, seed: int, times: Floats | None = None
) -> Folds:
    """Shrink a split to `size` of its training rows, as fold 0. Its test rows all stay, as fold 1.

    Ordered rows keep the latest. Others keep the classes' shares, and a larger size only adds rows.
    """
    training = np.flatnonzero(np.isin(folds.ids, split.train))
    if times is not None:
        training = training[np.argsort(times[training], kind="stable")]
    queue = training[::-1] if folds.ordered else training[_interleave(labels[training], seed)]
    ids = np.full(len(labels), -1, np.int8)
    ids[queue[:size]] = 0
    if split.test is None:
        return Folds(ids, 1, (Split((0,), None),), folds.ordered)
    ids[folds.ids == split.test] = 1
    return Folds.train_test(ids, ordered=folds.ordered)


def balanced_sample(labels: Ints, size: int) -> Ints:
    """Choose about `size` ascending rows at most.

    Each class gives as many as any other, or else all that it has.
    """
    counts = np.bincount(labels + 1)[1:]
    if counts.sum() <= size:
        return np.flatnonzero(labels >= 0)
    ascending = np.sort(counts)
    # Each quota would fill the sample if all the smaller classes gave all their rows.
    quotas = (size - (np.cumsum(ascending) - ascending)) // np.arange(len(counts), 0, -1)
    quota, random = max(quotas[np.argmax(quotas < ascending)], 1), np.random.default_rng(0)
    by_class = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels + 1))[:-1])[1:]
    chosen = [random.choice(rows, min(quota, len(rows)), replace=False) for rows in by_class]
    return np.sort(np.concatenate(chosen))


def count_units(labels: Ints, groups: Ints | None, times: Floats | None = None) -> int:
    """Count the things that can go in different folds: the labelled rows, their groups, or their times."""
    if times is not None:
        return len(_boundaries(in_time_order(labels, times), groups, times)) + 1
    if groups is None:
        return int(np.count_nonzero(labels >= 0))
    return int(number_groups(labels, groups).max(initial=-1)) + 1


def in_time_order(labels: Ints, times: Floats | None) -> Ints:
    """Return the labelled rows, earliest first."""
    rows = np.flatnonzero(labels >= 0)
    return rows if times is None else rows[np.argsort(times[rows], kind="stable")]


def number_groups(labels: Ints, groups: Ints) -> Ints:
    """Return the group of each labelled row, numbered from 0 in order of first appearance."""
    codes = groups[labels >= 0].astype(np.intp)
    positions = np.arange(len(codes))
    codes = np.where(codes < 0, codes.max(initial=0) + 1 + positions, codes)
    first_rows = np.full(codes.max(initial=0) + 1, len(codes))
    np.minimum.at(first_rows, codes, positions)
    leaders = first_rows[codes]
    numbers: Ints = np.cumsum(leaders == positions)[leaders] - 1
    return numbers


def _each_against_rest(count: int) -> tuple[Split, ...]:
    return tuple(Split((*range(test), *range(test + 1, count)), test) for test in range(count))


def _each_after_earlier(count: int) -> tuple[Split, ...]:
    return tuple(Split(tuple(range(test)), test) for test in range(1, count))


def _repeats(
    labels: Ints, assignments: Iterable[Ints], splits: tuple[Split, ...], *, ordered: bool = False
) -> list[Folds]:
    """Make the Folds of all the rows, for each assignment of the labelled rows to folds."""
    count = len(splits[-1].train) + 1
    repeats = []
    for assignment in assignments:
        ids = np.full(len(labels), -1, np.min_scalar_type(-count - 1))
        ids[labels >= 0] = assignment
        repeats.append(Folds(ids, count, splits, ordered))
    return repeats


def _generators(seed: int, repeats: int) -> list[np.random.Generator]:
    return np.random.default_rng(seed).spawn(repeats)


def _strata(labels: Ints, stratify: bool) -> Ints:
    # numpy sorts narrow integers in linear time.
    used = labels[labels >= 0].astype(np.min_scalar_type(-int(labels.max()) - 1))
    return used if stratify else np.zeros_like(used)


def _test_size(rows: int, fraction: float) -> int:
    # Rounded first, or 0.07 of 100 rows would be 8.
    return min(max(math.ceil(round(rows * fraction, 6)), 1), rows - 1)


def _apportion(counts: Ints, total: int) -> Ints:
    """Share `total` test rows among classes by largest remainder, sparing a class's last row if possible."""
    shares, remainders = np.divmod(counts * total, counts.sum())
    claims = np.lexsort((-remainders, shares + 1 >= counts, counts == 0))
    shares[claims[: total - shares.sum()]] += 1
    return shares


def _assign_rows(strata: Ints, ids: Ints, generators: Iterable[np.random.Generator]) -> Iterator[Ints]:
    """Yield a random fold for each row, by shuffling `ids` within each stratum.

    `ids` lists the folds of the first stratum's rows, then those of the second, and so on.
    """
    by_stratum = np.argsort(strata, kind="stable")
    ids = ids.astype(np.min_scalar_type(-int(ids.max()) - 1))
    parts = np.split(ids, np.cumsum(np.bincount(strata))[:-1])
    for generator in generators:
        for part in parts:
            generator.shuffle(part)
        assignment = np.empty_like(ids)
        assignment[by_stratum] = ids
        yield assignment


def _assign_groups(
    strata: Ints, groups: Ints, shares: Floats, generators: Iterable[np.random.Generator]
) -> Iterator[Ints]:
    return (_balance_groups(strata, groups, shares, generator) for generator in generators)


def _balance_groups(strata: Ints, groups: Ints, shares: Floats, generator: np.random.Generator) -> Ints:
    """Return each row's fold, keeping groups whole and giving each fold its share of every stratum."""
    sizes, totals = np.bincount(groups), np.bincount(strata)
    # Largest first balances best, and the jitter lets repeats differ.
    queue = np.argsort(-sizes * generator.uniform(0.5, 1.5, len(sizes)))
    large, small = np.split(queue, [max(_GROUPS_PLACED_SINGLY, len(shares))])
    turns = np.empty_like(queue)
    turns[queue] = np.arange(len(queue))
    places = turns[groups]
    is_large = places < len(large)
    contents = np.zeros((len(large), len(totals)))
    np.add.at(contents, (places[is_large], strata[is_large]), 1)

    folds = np.empty(len(sizes), np.int32)
    folds[large], held = _place_singly(contents, totals, shares)
    room = np.maximum(np.outer(shares, totals) - held, 0)
    kinds = np.empty(len(sizes), strata.dtype)
    kinds[groups] = strata
    small = generator.permutation(small)
    for stratum in np.unique(kinds[small]):
        waiting = small[kinds[small] == stratum]
        folds[waiting] = _fill_in_proportion(sizes[waiting], room[:, stratum])
    return folds[groups]


def _place_singly(contents: Floats, totals: Ints, shares: Floats) -> tuple[Ints, Floats]:
    """Choose each group's fold greedily. Return the folds, and the (folds, strata) rows that they then hold.

    With h rows of a stratum held, of t in all, Pearson's χ² grows by Σ ((h + c)² - h²) / (share · t) when a
    group with c of them joins. The least growth wins, and the last groups go to any fold still empty.

    contents: (groups, strata). totals: (strata,). shares: (folds,).
    """
    held = np.zeros((len(shares), len(totals)))
    folds = np.empty(len(contents), np.int32)
    for turn, content in enumerate(contents):
        filled = held.sum(axis=1) / shares
        cost = ((2 * held + content) * (content / np.maximum(totals, 1))).sum(axis=1) / shares
        if np.count_nonzero(filled == 0) >= len(contents) - turn:
            cost[filled > 0] = np.inf
        folds[turn] = np.lexsort((filled, cost))[0]
        held[folds[turn]] += content
    return folds, held


def _fill_in_proportion(sizes: Ints, room: Floats) -> Ints:
    """Assign groups of these sizes to folds, in turn, filling each fold in proportion to its room."""
    middles = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    folds: Ints = np.searchsorted(np.cumsum(room)[:-1] / room.sum(), middles)
    return folds


def _in_order(labels: Ints, groups: Ints | None, times: Floats | None, cuts: Ints) -> list[Folds]:
    """Cut the rows into successive blocks at about `cuts`.

    A group that spans blocks keeps its rows in one, and its other rows are left out.
    """
    rows = in_time_order(labels, times)
    if groups is not None or times is not None:
        cuts = _nearest_distinct(_boundaries(rows, groups, times), cuts)
    blocks = np.repeat(np.arange(len(cuts) + 1, dtype=np.int32), np.diff(cuts, prepend=0, append=len(rows)))
    if groups is not None:
        members = number_groups(labels[rows], groups[rows])
        blocks[blocks != blocks[_anchor_rows(members)][members]] = -1
    by_row = np.empty(len(labels), np.int32)
    by_row[rows] = blocks
    return _repeats(labels, [by_row[labels >= 0]], _each_after_earlier(len(cuts) + 1), ordered=True)


def _boundaries(rows: Ints, groups: Ints | None, times: Floats | None) -> Ints:
    """Return the places among these successive rows where both the group and the time change."""
    changes = np.ones(len(rows) - 1, bool)
    if groups is not None:
        changes &= (np.diff(groups[rows]) != 0) | (groups[rows[1:]] < 0)
    if times is not None:
        changes &= np.diff(times[rows]) > 0
    return np.flatnonzero(changes) + 1


def _nearest_distinct(allowed: Ints, wanted: Ints) -> Ints:
    """Move each wanted position to the nearest allowed one, so that no two end up at the same."""
    nearest = np.searchsorted((allowed[:-1] + allowed[1:]) / 2, wanted)
    turns = np.arange(len(wanted))
    spare = np.minimum(np.maximum.accumulate(nearest - turns), len(allowed) - len(wanted))
    chosen: Ints = allowed[spare + turns]
    return chosen


def _anchor_rows(groups: Ints) -> Ints:
    """Choose one row of each group, to decide its block: early in the first groups, and late in the last.

    Where every group runs through the whole period, this still leaves each block some groups.
    """
    sizes = np.bincount(groups)
    depths = (sizes * (np.arange(len(sizes)) + 0.5) / len(sizes)).astype(np.intp)
    anchors: Ints = np.argsort(groups, kind="stable")[np.cumsum(sizes) - sizes + depths]
    return anchors


def _interleave(labels: Ints, seed: int) -> Ints:
    """Return a random order that starts with a row of each class, and then keeps their proportions."""
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    turns = [np.r_[0, np.arange(1.5, count)] / count for count in np.bincount(labels) if count]
    return by_class[np.argsort(np.concatenate(turns), kind="stable")]
