import numpy as np
import pytest
from pytest import approx
from sklearn import metrics

from oddsmith.engine.arrays import log_normalise
from oddsmith.engine.metrics.catalogue import ACCURACY, F1, MCC, PPV, SENSITIVITY, SPECIFICITY
from oddsmith.engine.metrics.curves import best_threshold
from tests.engine.metrics.made import experiment, labels, noisy_posteriors, values


@pytest.mark.parametrize(
    ("goal", "measure"),
    [(F1, metrics.f1_score), (MCC, metrics.matthews_corrcoef), (PPV, metrics.precision_score)],
    ids=["f1", "mcc", "ppv"],
)
def test_the_best_of_every_threshold(goal, measure):
    actual = labels(80, 2)
    logs = noisy_posteriors(actual, 2)
    calls = [logs[1] >= cut for cut in np.unique(logs[1])]
    expected = max(measure(actual, said) for said in calls if said[actual == 1].mean() >= 0.8)
    made = experiment(actual, log_posteriors=logs)
    assert values(made, best_threshold(made, goal, {SENSITIVITY: 0.8}))[goal.name] == approx(expected)


def test_the_search_spans_many_tiles():
    actual = labels(60_000, 2)
    scores = np.random.default_rng(0).normal(size=len(actual)) + actual
    fpr, tpr, thresholds = metrics.roc_curve(actual, scores, drop_intermediate=False)
    accuracies = np.round(tpr * actual.sum() - fpr * (1 - actual).sum())
    cut = best_threshold(experiment(actual, score=scores), ACCURACY, {}).cut
    assert cut in thresholds[accuracies == accuracies.max()]


def test_of_equal_thresholds_the_undominated_one_wins():
    made = experiment([0, 0, 1, 1, 1], score=[1.0, 2, 3, 4, 5])
    assert best_threshold(made, SPECIFICITY, {}).cut == best_threshold(made, SENSITIVITY, {}).cut == 3


def test_minimums_that_cannot_be_met():
    made = experiment([1, 0, 1], score=[1.0, 2, 3])
    assert best_threshold(made, F1, {SENSITIVITY: 1, SPECIFICITY: 0.5}) is None


def test_log_odds_serve_where_posteriors_round_to_one():
    made = experiment([0, 0, 1, 1], log_posteriors=log_normalise(np.array([[0.0] * 4, [50, 60, 70, 80]])))
    rule = best_threshold(made, ACCURACY, {})
    assert (rule.cut, rule.on_log_odds) == (70, True)
