import numpy as np
import pytest
from pytest import approx
from sklearn import metrics
from sklearn.calibration import calibration_curve

from oddsmith.engine.decisions import Threshold
from oddsmith.engine.metrics.curves import counts_at_thresholds, reliability_curve
from tests.engine.metrics.made import experiment, labels, noisy_posteriors

ACTUAL = labels(300, 2)


def test_a_cut_for_each_distinct_score():
    scores = np.round(np.random.default_rng(0).normal(size=300) + ACTUAL, 1)
    fpr, tpr, thresholds = metrics.roc_curve(ACTUAL, scores, drop_intermediate=False)
    found = counts_at_thresholds(experiment(ACTUAL, score=scores), 1, len(thresholds) - 1)
    assert found.thresholds.tolist() == thresholds[1:].tolist()
    assert found.tp / found.tp[-1] == approx(tpr[1:])
    assert found.fp / found.fp[-1] == approx(fpr[1:])


@pytest.mark.parametrize("max_points", [1, 2, 3, 40, 299])
def test_thinning_keeps_the_end_and_the_counts(max_points):
    scores = np.random.default_rng(0).normal(size=300) + ACTUAL
    found = counts_at_thresholds(experiment(ACTUAL, score=scores), 1, max_points)
    assert max_points / 2 <= len(found.cuts) <= max_points
    assert found.cuts[-1] == scores.min()
    assert found.tp.tolist() == [ACTUAL[scores >= cut].sum() for cut in found.cuts]


@pytest.mark.parametrize("positive", [0, 1])
def test_a_points_threshold_and_log_odds_give_its_counts(positive):
    logs = noisy_posteriors(ACTUAL, 2, skill=3, decimals=12)
    found = counts_at_thresholds(experiment(ACTUAL, positive=positive, log_posteriors=logs), positive, 1000)
    for threshold, cut, predicted in zip(found.thresholds, found.cuts, found.tp + found.fp, strict=True):
        for rule in (Threshold(2, positive, threshold), Threshold(2, positive, cut, on_log_odds=True)):
            assert (rule.choose(logs) == positive).sum() == predicted


def test_reliability_agrees_with_scikit_learn():
    logs = noisy_posteriors(ACTUAL, 2) / [[1], [3]]
    observed, predicted = calibration_curve(ACTUAL, np.exp(logs[1]), n_bins=10)
    found = reliability_curve(np.exp(logs[1]), ACTUAL == 1)
    filled = found.rows > 0
    assert not filled.all()
    assert found.observed[filled] == approx(observed)
    assert found.predicted[filled] == approx(predicted)
    assert found.expected_calibration_error == approx(
        np.average(abs(observed - predicted), weights=found.rows[filled])
    )
