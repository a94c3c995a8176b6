"""Statistics merge to those of the rows together."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from oddsmith.engine.statistics.base import NeverLearnedError, PrecisionLossError
from oddsmith.engine.statistics.grouping import Grouping
from oddsmith.engine.statistics.histogram import MOST_BUCKETS, Histogram
from oddsmith.engine.statistics.moments import Moments


def moments(values):
    return Moments.of(np.array([values], float), Grouping.of(np.zeros(len(values), int), 1))


@given(
    st.lists(st.integers(-99, 99), min_size=1), st.lists(st.integers(-99, 99)), st.sampled_from([0, 1.7e9])
)
def test_merged_moments_are_numpys(first, second, offset):
    merged = moments(np.add(first, offset)).merge(moments(np.add(second, offset)))
    assert (merged.mean.item() - offset, merged.deviation.item()) == approx(
        (np.mean(first + second), np.std(first + second)), abs=1e-6
    )


def test_removing_the_only_other_value_leaves_a_constant():
    assert not moments([0.1, 0.1, 0.1, 7.3]).remove(moments([7.3])).varies.item()


@pytest.mark.parametrize("rows", [[9], [1, 1, 1, 1], [1, 1], [np.nan]])
def test_rows_that_cannot_be_among_them_are_not_removed(rows):
    with pytest.raises(NeverLearnedError):
        moments([1, 2, 3]).remove(moments(rows))


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_coarsened_histograms_merge_exactly(offset):
    values = np.random.default_rng(0).normal(offset, 1, 30_000)
    whole, first, second = (
        Histogram.of(each, np.ones(len(each))) for each in (values, values[:900], values[900:])
    )
    merged = first.merge(second)
    assert MOST_BUCKETS / 4 < len(whole.weight) <= MOST_BUCKETS
    assert all(
        np.array_equal(getattr(merged, name), getattr(whole, name)) for name in ("low", "high", "weight")
    )
    assert whole.high[np.searchsorted(whole.weight.cumsum(), 27_000)] == approx(
        np.quantile(values, 0.9), abs=0.02
    )


def test_an_outlier_is_removed_exactly_or_not_at_all():
    rest = moments([1, 2, 3, 9999]).remove(moments([9999]))
    assert (rest.mean.item(), rest.deviation.item()) == approx((2, np.std([1, 2, 3])))
    with pytest.raises(PrecisionLossError):
        moments([1, 2, 3, 99_999_999]).remove(moments([99_999_999]))


@given(st.lists(st.integers(-99, 99), min_size=2, max_size=9), st.sampled_from([0, 1.7e9]))
def test_rows_can_be_removed_down_to_the_last(values, offset):
    values = np.divide(values, 4) + offset
    rest = moments(values)
    for value in values[:-1]:
        rest = rest.remove(moments([value]))
    assert rest.mean.item() - offset == approx(values[-1] - offset, abs=1e-4)
