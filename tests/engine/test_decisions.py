import numpy as np
from pytest import approx
from scipy import special

from oddsmith.engine.arrays import log_normalise, log_or_minus_infinity
from oddsmith.engine.decisions import MaxLikelihood, MaxPosterior, MinLoss, Threshold, log_odds


def logs(*rows):
    return log_or_minus_infinity(np.transpose(rows).astype(float))


def test_ties_go_to_the_first_action():
    posteriors = logs([0.2, 0.4, 0.4])
    assert MaxPosterior(3).choose(posteriors).tolist() == [1]
    assert MinLoss(3, loss=1 - np.eye(3)).choose(posteriors).tolist() == [1]


def test_likelihood_takes_each_rows_own_priors_out():
    priors = logs([0.9, 0.1], [0.5, 0.5], [1, 0])
    assert MaxLikelihood(2).choose(logs([0.8, 0.2], [0.8, 0.2], [1, 0]), priors).tolist() == [1, 0, 0]


def test_equal_likelihoods_tie_despite_rounding():
    priors = np.log(np.random.default_rng(0).dirichlet([1, 1, 1], 200).T)
    assert not MaxLikelihood(3).choose(log_normalise(priors - 7.3), priors).any()


def test_a_threshold_is_met_by_equality():
    posteriors = logs([0.75, 0.25], [0.76, 0.24], [1, 0])
    assert Threshold(2, 1, 0.25).choose(posteriors).tolist() == [1, 0, 0]
    assert Threshold(2, 0, 1).choose(posteriors).tolist() == [1, 1, 0]
    assert Threshold(2, 1, 0).choose(posteriors).tolist() == [1, 1, 1]


def test_expected_loss_is_the_same_alone_and_in_a_batch():
    random = np.random.default_rng(0)
    posteriors, loss = random.dirichlet(np.ones(12), 1000), random.uniform(0, 5, (12, 13))
    rule, log_posteriors = MinLoss(13, loss=loss), np.log(posteriors).T.copy()
    expected = rule.expected_loss(log_posteriors)
    assert approx(posteriors @ loss) == expected.T
    assert rule.choose(log_posteriors).tolist() == (posteriors @ loss).argmin(axis=1).tolist()
    assert rule.expected_loss(log_posteriors[:, -1:]).tolist() == expected[:, -1:].tolist()


def test_log_odds_against_the_rest_keep_their_digits():
    scores = np.random.default_rng(0).normal(size=(4, 300)) * np.geomspace(0.01, 2000, 300)
    expected = scores[2] - special.logsumexp(scores[[0, 1, 3]], axis=0)
    assert log_odds(log_normalise(scores), 2) == approx(expected, rel=1e-10)
    assert log_odds(logs([1, 0, 0], [0, 1, 0]), 0).tolist() == [np.inf, -np.inf]
