from itertools import product

import numpy as np
from pytest import approx
from scipy import special, stats
from sklearn.metrics import roc_auc_score

from oddsmith.engine import drift

REFERENCE = np.array([50.0, 30, 20, 0])


def test_psi_is_the_symmetric_kullback_leibler_divergence():
    counts = np.array([[10.0, 20, 30, 0], [5, 3, 2, 0]])
    expected = [stats.entropy(own, REFERENCE) + stats.entropy(REFERENCE, own) for own in counts]
    assert drift.population_stability_index(REFERENCE, counts) == approx(expected)


def test_an_empty_bin_holds_half_a_row():
    (found,) = drift.population_stability_index(np.array([100.0, 0]), np.array([[8.0, 2]]))
    assert found == approx((0.8 - 1) * np.log(0.8) + (0.2 - 0.005) * np.log(0.2 / 0.005))


def test_the_g_test_is_scipys():
    expected = stats.chi2_contingency([[50, 30, 20], [10, 20, 0]], lambda_="log-likelihood").pvalue
    assert drift.g_test(REFERENCE, np.array([[10.0, 20, 0, 0]])) == approx([expected])


def test_a_mixture_of_two_variants_is_no_drift():
    variants = np.array([[900.0, 100], [100, 900]])
    found = drift.compare_histograms(variants, np.array([[500.0, 500], [1000, 0]]))
    assert (found.psi[0], found.p_value[0]) == approx((0, 1))
    assert found.p_value[1] < 1e-10


def test_expected_auc_is_the_ratio_of_expected_pairs_over_every_labelling():
    log_odds = np.array([-1.0, 0.3, 0.3, 2.0, -0.2])
    chances, wins, pairs = special.expit(log_odds), 0, 0
    for labels in map(np.array, product([0, 1], repeat=5)):
        if count := labels.sum() * (5 - labels.sum()):
            weight = count * np.prod(np.where(labels, chances, 1 - chances))
            wins, pairs = wins + weight * roc_auc_score(labels, log_odds), pairs + weight
    assert drift.expected_auc(log_odds).value == approx(wins / pairs)
    assert drift.expected_auc(np.array([0.5])) is drift.expected_auc(np.full(3, np.inf)) is None


def test_expected_accuracy_is_of_the_rows_that_were_given_a_class():
    log_posteriors = np.log([[0.9, 0.4, 0.5], [0.1, 0.6, 0.5]])
    found = drift.expected_accuracy(drift.chances_of_being_right(log_posteriors, np.array([0, 0, 2])))
    assert found == approx((0.65, np.sqrt(0.9 * 0.1 + 0.4 * 0.6) / 2))
    assert drift.expected_accuracy(np.full(3, np.nan)) is None
