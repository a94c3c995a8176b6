import numpy as np
import pytest
from pytest import approx
from scipy import stats
from sklearn import metrics

from oddsmith.engine.metrics.experiment import Breakdown
from oddsmith.engine.metrics.ranking import Ranker, Ranking, RankingSteps, SortedScores, WeightedRanking
from tests.engine.metrics.made import delong_placements, estimates, experiment, labels, noisy_posteriors

# Hanley and McNeil (1982), table I: normal and abnormal scans by rating, from 1 to 5.
NORMAL, ABNORMAL = [33, 6, 6, 11, 2], [3, 2, 2, 11, 33]


def test_hanley_and_mcneils_ratings():
    ranking = Ranking(*(SortedScores(np.repeat(np.arange(5.0), counts)) for counts in (ABNORMAL, NORMAL)))
    assert (ranking.auc, ranking.auc_variance() ** 0.5) == approx((0.893, 0.032), abs=1.5e-3)


@pytest.mark.parametrize("decimals", [0, 1, 9])
@pytest.mark.parametrize("shift", [-3, 0, 1])
def test_against_the_definition_over_all_pairs(decimals, shift):
    is_positive = labels(150, 2) == 1
    scores = np.round(np.random.default_rng(1).normal(size=150) + shift * is_positive, decimals)
    ranking = Ranking.of(scores, is_positive)
    variance = sum(side.var(ddof=1) / len(side) for side in delong_placements(scores, is_positive))
    assert ranking.auc == approx(metrics.roc_auc_score(is_positive, scores))
    assert ranking.average_precision() == approx(metrics.average_precision_score(is_positive, scores))
    assert ranking.auc_variance() == approx(variance)
    sides = scores[is_positive], scores[~is_positive]
    assert ranking.measure(RankingSteps.ks) == approx(stats.ks_2samp(*sides).statistic)
    _, influences = Ranker.of(scores, is_positive, in_order=True).rank(
        Breakdown.whole(150), with_influences=True
    )
    for side, placements in zip(
        (is_positive, ~is_positive), delong_placements(scores, is_positive), strict=True
    ):
        assert influences[side] == approx((placements - ranking.auc) / side.sum())


@pytest.mark.parametrize("decimals", [0, 9])
def test_weights_count_as_repeated_rows(decimals):
    random, is_positive = np.random.default_rng(1), labels(80, 2) == 1
    scores, weights = np.round(random.normal(size=80) + is_positive, decimals), random.poisson(1, (80, 5))
    steps = WeightedRanking.of(scores, is_positive).steps(weights.astype(float))
    for at, own in enumerate(weights.T):
        truth, repeated = np.repeat(is_positive, own), np.repeat(scores, own)
        assert steps.auc()[at] == approx(metrics.roc_auc_score(truth, repeated))
        assert steps.average_precision()[at] == approx(metrics.average_precision_score(truth, repeated))
        assert steps.ks()[at] == approx(stats.ks_2samp(repeated[truth], repeated[~truth]).statistic)


def test_delong_at_a_million_rows_against_midranks():
    is_positive = labels(1_000_000, 2) == 1
    scores = np.round(np.random.default_rng(2).normal(size=len(is_positive)) + is_positive, 4)
    ranks, variance = stats.rankdata(scores), 0
    for side in (is_positive, ~is_positive):
        placements = (ranks[side] - stats.rankdata(scores[side])) / (~side).sum()
        variance += placements.var(ddof=1) / side.sum()
    assert Ranking.of(scores, is_positive).auc_variance() == approx(variance, rel=1e-9)


def test_the_macro_aucs_variance_is_close_to_the_jackknifes():
    actual = labels(90, 3)
    logs = noisy_posteriors(actual, 3, decimals=6)

    def auc_without(row):
        rest, scores = np.delete(actual, row), np.delete(logs, row, axis=1)
        return np.mean([delong_placements(scores[of], rest == of)[0].mean() for of in range(3)])

    left_out = np.array([auc_without(row) for row in range(90)])
    variance = sum(left_out[actual == of].var() * ((actual == of).sum() - 1) for of in range(3))
    interval = estimates(experiment(actual, 3, log_posteriors=logs))["auc"].interval
    assert (interval.high - interval.low) / 2 == approx(1.96 * variance**0.5, rel=0.02)


def test_one_positive_has_an_auc_and_no_variance():
    auc = estimates(experiment([0, 0, 1, 0], score=[1.0, 2, 3, 4]))["auc"]
    assert (auc.value, auc.interval) == (approx(2 / 3), None)
