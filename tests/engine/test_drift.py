import numpy as np
from pytest import approx
from scipy import special, stats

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


def mean_of(values, weights=None):
    values = np.atleast_2d(values)
    return drift.SampleMean.of(drift.power_sums(values, np.zeros(values.shape[1], int), 1, weights))


def as_variants(*means):
    return drift.SampleMean(*np.stack(means, axis=1))


def test_weights_that_count_observations_equal_repeated_rows():
    values, counts = np.array([1.0, 4, 6]), np.array([3, 1, 2])
    weights = np.array([counts, counts], float)
    assert np.ravel(mean_of(values, weights)) == approx([6, 19 / 6, np.repeat(values, counts).var()])
    sums = drift.count_in_bins(np.zeros(3, int), np.array([0, 1, -1]), (1, 2), weights)
    assert drift.effective_counts(sums)[0] == approx([3, 1])


def test_a_row_of_weight_ten_is_still_one_row():
    weights = np.array([10.0, 10, 1]) ** [[1], [2]]
    sums = drift.count_in_bins(np.zeros(3, int), np.array([0, 0, 1]), (1, 2), weights)
    assert drift.effective_counts(sums)[0] == approx([2, 0.1])


def test_means_are_compared_by_the_larger_spread_about_the_reference():
    reference, own = mean_of([-1.0, 1] * 50), mean_of([-1.0, 3] * 10)
    found = drift.compare_means(as_variants(reference), own)
    assert np.ravel(found) == approx([1, 2 * stats.norm.sf(1 / np.sqrt(5 * (1 / 100 + 1 / 20)))])
    assert drift.compare_means(as_variants(reference, mean_of([2.0, 3])), own).amount == 0


def test_one_wild_row_is_no_shift():
    found = drift.compare_means(as_variants(mean_of([-1.0, 1] * 500)), mean_of([0.0] * 99 + [1e6]))
    assert found.p_value > 0.3


def test_shares_are_compared_by_scipys_g_test_and_in_odds():
    table = [[50, 4950], [400, 19_600]]
    expected = stats.chi2_contingency(table, correction=False, lambda_="log-likelihood").pvalue
    found = drift.compare_shares(np.array([0.01]), 5000, np.array(0.02), 20_000)
    assert found == approx((special.logit(0.02) - special.logit(0.01), expected))


def test_posteriors_of_0_and_1_are_compared_as_outcomes_are():
    before, after = mean_of([1.0] * 10 + [0] * 90), mean_of([1.0] * 30 + [0] * 70)
    expected = stats.chi2_contingency([[10, 90], [30, 70]], correction=False, lambda_="log-likelihood").pvalue
    assert drift.compare_mean_posteriors(as_variants(before), after).p_value.item() == approx(expected)


def test_the_psi_of_normal_vectors_is_the_squared_distance_between_their_means():
    before, after = np.random.default_rng(0).normal(size=(2, 8, 20_000))
    after[:2] += 0.5
    assert drift.compare_mean_vectors(mean_of(before), mean_of(after), 8).psi == approx([0.5], abs=0.05)
