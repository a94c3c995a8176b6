from functools import partial

import numpy as np
import pytest
from pytest import approx
from sklearn.model_selection import TimeSeriesSplit

from oddsmith.engine.resampling import forward, holdout, k_fold, ordered_holdout, subsample_training

LABELS = np.repeat([0, 1, 2], [61, 30, 9])
METHODS = {
    "k_fold": partial(k_fold, count=4, repeats=2),
    "holdout": partial(holdout, test_fraction=0.3, repeats=2),
    "forward": partial(forward, count=3),
    "ordered_holdout": partial(ordered_holdout, test_fraction=0.3),
}
GROUPS = {
    "runs": np.arange(100) // 7,
    "interleaved": np.arange(100) % 12,
    "one giant": np.maximum(np.arange(100) - 90, 0),
    "some missing": np.where(np.arange(100) % 3, np.arange(100) // 10, -1),
}


def counts(one, labels):
    """(cells, classes)."""
    return np.array(
        [np.bincount(labels[one.ids == cell], minlength=labels.max() + 1) for cell in range(one.count)]
    )


def sides(one, split):
    return np.flatnonzero(np.isin(one.ids, split.train)), np.flatnonzero(one.ids == split.test)


@pytest.mark.parametrize("folds", [2, 7, 100])
def test_folds_differ_by_at_most_a_row_in_each_class_and_in_all(folds):
    found = counts(k_fold(LABELS, None, folds)[0], LABELS)
    assert found.sum() == 100
    assert np.ptp(found, axis=0).max() <= 1
    assert np.ptp(found.sum(axis=1)) <= 1


@pytest.mark.parametrize("groups", [None, GROUPS["runs"]], ids=["rows", "groups"])
def test_the_seed_and_the_repeat_decide_the_shuffle(groups):
    first, second = k_fold(LABELS, groups, 3, repeats=2)
    assert np.array_equal(k_fold(LABELS, groups, 3)[0].ids, first.ids)
    assert not np.array_equal(first.ids, second.ids)
    assert not np.array_equal(k_fold(LABELS, groups, 3, seed=1)[0].ids, first.ids)


@pytest.mark.parametrize(("fraction", "expected"), [(0.3, [18, 9, 3]), (0.07, [4, 2, 1]), (1e-9, [1, 0, 0])])
def test_a_holdout_takes_its_share_of_each_class(fraction, expected):
    assert counts(holdout(LABELS, None, fraction)[0], LABELS)[1].tolist() == expected


def test_a_holdout_leaves_a_lone_row_for_training():
    labels = np.repeat([0, 1], [9, 1])
    assert counts(holdout(labels, None, 0.6)[0], labels)[0].tolist() == [3, 1]


def test_forward_splits_are_scikit_learns():
    (one,) = forward(LABELS, None, 6)
    for split, expected in zip(one.splits, TimeSeriesSplit(6).split(LABELS), strict=True):
        assert [side.tolist() for side in sides(one, split)] == [side.tolist() for side in expected]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", GROUPS)
def test_groups_are_never_parted_and_time_is_never_reversed(method, kind):
    groups = GROUPS[kind]
    for one in METHODS[method](LABELS, groups):
        assert one.ids.min() == 0 or (one.ordered and kind in ("interleaved", "some missing"))
        for split in one.splits:
            train, test = sides(one, split)
            assert len(train) and len(test)
            assert set(groups[train]) & set(groups[test]) <= {-1}
            assert not one.ordered or train.max() < test.min()


@pytest.mark.parametrize("group_count", [200, 5000])
def test_grouped_splits_are_stratified(group_count):
    random = np.random.default_rng(0)
    groups = random.integers(group_count, size=20_000)
    labels = (random.random(group_count) < 0.2).astype(int)[groups]
    assert counts(k_fold(labels, groups, 5)[0], labels) / np.bincount(labels) == approx(0.2, abs=0.02)
    assert counts(holdout(labels, groups, 0.3)[0], labels)[1] / np.bincount(labels) == approx(0.3, abs=0.02)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("groups", [None, GROUPS["runs"]], ids=["rows", "groups"])
def test_rows_without_a_target_change_nothing(method, groups):
    places = [0, 0, 40, 100]
    padded = None if groups is None else np.insert(50 - groups, places, [3, 45, 77, -1])
    found = METHODS[method](np.insert(LABELS, places, -1), padded)
    for one, expected in zip(found, METHODS[method](LABELS, groups), strict=True):
        assert one.ids.tolist() == np.insert(expected.ids, places, -1).tolist()


def test_thinning_is_stratified_and_nested():
    (whole,) = k_fold(LABELS, None, 5)
    train, test = sides(whole, whole.splits[1])
    kept = set()
    for size in (3, 20, 50, 80):
        one = subsample_training(whole, whole.splits[1], LABELS, size, seed=0)
        chosen, tested = sides(one, one.splits[0])
        assert (len(chosen), tested.tolist()) == (size, test.tolist())
        assert kept <= set(chosen) <= set(train)
        assert np.bincount(LABELS[chosen]) == approx(np.bincount(LABELS) * size / 100, abs=1)
        kept = set(chosen)


def test_thinning_ordered_rows_keeps_the_latest():
    (whole,) = ordered_holdout(LABELS, None, 0.3)
    one = subsample_training(whole, whole.splits[0], LABELS, 5, seed=0)
    assert sides(one, one.splits[0])[0].tolist() == [65, 66, 67, 68, 69]
