"""The family `kernel`, beyond the laws of every family."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

from oddsmith.classifier.inspection.generative import distributions
from oddsmith.classifier.updating import update
from oddsmith.engine.statistics.histogram import MOST_BUCKETS
from oddsmith.errors import InvalidInputError
from tests.classifier.engines import assert_same_answers
from tests.classifier.tables import LR, NB, cross_validate, held_out, posteriors, records, train

KERNEL = {"families": {"x": "kernel"}}


def skewed(rows, classes=2):
    random = np.random.default_rng(0)
    y = random.integers(classes, size=rows)
    return pd.DataFrame({"x": random.lognormal(y / 2), "y": y})


def nrd0(values):
    return 0.9 * min(values.std(), stats.iqr(values) / 1.34) * len(values) ** -0.2


@pytest.mark.parametrize("rows", [100, 3 * MOST_BUCKETS])
def test_densities_are_scipys_with_the_bandwidth_of_r(rows):
    frame, at = skewed(rows), np.linspace(0.2, 2.5, 30)
    model = train(frame, NB, **KERNEL)
    (found,), (feature,) = distributions(model, 0)["features"], model.features
    for label, values in frame.groupby("y").x:
        assert found["classes"][str(label)]["bandwidth"] == approx(nrd0(values), rel=2e-3)
        expected = stats.gaussian_kde(values, nrd0(values) / values.std())(at)
        assert np.exp(feature.effect.score(at[None])[label]) == approx(expected, rel=0.02)


def test_whole_numbers_get_their_frequencies_however_unequal_the_classes():
    counts = np.array([[3000, 20], [1000, 20], [1000, 10]])
    frame = pd.DataFrame([(x, y, w) for (x, y), w in np.ndenumerate(counts)], columns=["x", "y", "w"])
    found = posteriors(train(frame, NB, weight_column="w", **KERNEL), {"x": [0, 1, 2]})
    assert found == approx(counts / counts.sum(axis=1, keepdims=True), rel=0.03)


def test_far_values_are_learned_and_forgotten_as_a_refit_has_them():
    frame, far = skewed(200), pd.DataFrame({"x": [1e6, 1e6 + 3, -1e250], "y": [0, 1, 1]})
    both, model = pd.concat([frame, far]), train(frame, NB, **KERNEL)
    learned = update(model, records(far), [])
    assert posteriors(learned, both) == approx(posteriors(train(both, NB, **KERNEL), both))
    assert posteriors(learned, far[:2]) == approx(np.eye(2), abs=1e-6)
    assert posteriors(update(learned, [], records(far)), both) == approx(posteriors(model, both))
    with pytest.raises(InvalidInputError, match=r'not learned these values of column "x"'):
        update(model, [], [{"x": 1.234, "y": 0}])


def test_forgetting_agrees_with_a_refit_once_values_share_buckets():
    frame = skewed(3 * MOST_BUCKETS)
    forgotten = update(train(frame, NB, **KERNEL), [], records(frame[:500]))
    expected = posteriors(train(frame[500:], NB, **KERNEL), frame[:50])
    assert posteriors(forgotten, frame[:50]) == approx(expected, abs=1e-3)


def test_a_value_far_from_all_others_is_weak_evidence():
    found = posteriors(train(skewed(200), NB, **KERNEL), {"x": [-1e308, -50, 1e3, 1e308]})
    assert found.min() > 0.1


def test_far_from_both_classes_the_wider_is_favoured_by_the_ratio_of_the_bandwidths():
    narrow = np.random.default_rng(0).normal(size=200)
    model = train(pd.DataFrame({"x": [*narrow, *100 * narrow], "y": [0] * 200 + [1] * 200}), NB, **KERNEL)
    found = posteriors(model, {"x": [-1e9, 1e4, 1e6]})
    # The logarithm of the tail is interpolated, which can be out by half a nat.
    assert np.log(found[:, 1] / found[:, 0]) == approx(np.log(100), abs=0.5)


@pytest.mark.parametrize(
    "values",
    [[0, 0, 0, 0, 1, 2, 3, 9], [None] * 4 + [1, 2, 3, 9], [5, *[None] * 3, 0, 0, 4, 8], [0] * 7 + [1]],
)
def test_leave_one_out_equals_refits_where_a_class_has_few_values(values):
    frame = pd.DataFrame({"x": values, "y": [0] * 4 + [1] * 4, "fold": range(8)})
    found, refitted = (
        held_out(cross_validate(frame, NB, method, features=["x"], **KERNEL))
        for method in ({"method": "leave_one_out"}, {"method": "column", "column": "fold"})
    )
    assert found == approx(refitted)


def test_many_knots_in_three_classes_fit_in_a_query():
    frame = skewed(600, classes=3).assign(a=lambda it: it.x**2, b=lambda it: it.x**-2)
    assert_same_answers(train(frame, NB, number_family="kernel"), frame[:20].drop(columns="y"), "sqlite")


def test_only_naive_bayes_has_it():
    assert train(skewed(60), "auto", **KERNEL).algorithm == NB
    for algorithm, more in ((LR, {}), ("auto", {"l1": 1})):
        with pytest.raises(InvalidInputError, match='"kernel" of column "x" needs Naive Bayes'):
            train(skewed(60), algorithm, number_family="kernel", **more)
