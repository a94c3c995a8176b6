from itertools import product

import numpy as np
from pytest import approx
from scipy import special
from sklearn.metrics import roc_auc_score

from oddsmith.engine.drift import auc_variance, chances_of_being_right, expected_accuracy, expected_auc


def test_expected_auc_is_the_ratio_of_expected_pairs_over_every_labelling():
    log_odds = np.array([-1.0, 0.3, 0.3, 2.0, -0.2])
    chances, wins, pairs = special.expit(log_odds), 0, 0
    for labels in map(np.array, product([0, 1], repeat=5)):
        if count := labels.sum() * (5 - labels.sum()):
            weight = count * np.prod(np.where(labels, chances, 1 - chances))
            wins, pairs = wins + weight * roc_auc_score(labels, log_odds), pairs + weight
    assert expected_auc(log_odds) == approx(wins / pairs)
    assert expected_auc(np.array([0.5])) is expected_auc(np.full(3, np.inf)) is None


def test_expected_accuracy_is_of_the_rows_that_were_given_a_class():
    posteriors = np.array([[0.9, 0.4, 0.5], [0.1, 0.6, 0.5]])
    found = expected_accuracy(chances_of_being_right(posteriors, np.array([0, 0, 2])))
    assert found == approx(0.65)
    assert expected_accuracy(np.full(3, np.nan)) is None


def test_with_the_labels_as_chances_the_auc_is_the_actual_one():
    scores, labels, weights = np.array([[1.0, 2, 2, 3, 0], [0, 1, 0, 1, 1], [1, 2, 3, 4, 5]])
    assert expected_auc(scores, weights, labels) == approx(
        roc_auc_score(labels, scores, sample_weight=weights)
    )


def test_the_aucs_variance_is_hanley_and_mcneils_with_the_rarer_class_as_positive():
    q1, q2 = 0.9 / 1.1, 2 * 0.81 / 1.9
    expected = (0.09 + 9 * (q1 - 0.81) + 989 * (q2 - 0.81)) / 9900
    assert auc_variance(0.9, 10, 990) == auc_variance(0.9, 990, 10) == approx(expected)
