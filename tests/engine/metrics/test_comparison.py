import numpy as np
import pytest
from pytest import approx
from scipy import stats
from statsmodels.regression.linear_model import OLS
from statsmodels.stats.contingency_tables import mcnemar

from oddsmith.engine.decisions import MaxPosterior, MinLoss
from oddsmith.engine.metrics.comparison import (
    NOT_EXCHANGEABLE,
    OTHER_COVERAGE,
    ComparedSystem,
    compare,
    mcnemar_test,
)
from oddsmith.engine.metrics.experiment import SplitDesign
from tests.engine.metrics.made import delong_placements, experiment, folded, labels, noisy_posteriors

ACTUAL = labels(200, 2)
GOOD, POOR = noisy_posteriors(ACTUAL, 2, seed=1, skill=1.5), noisy_posteriors(ACTUAL, 2, seed=2)
LOSSES = [-logs[ACTUAL, np.arange(200)] for logs in (GOOD, POOR)]


def differences(first=GOOD, second=POOR, rule=None, **fields):
    pair = (experiment(ACTUAL, log_posteriors=logs, **fields) for logs in (first, second))
    return compare(*(ComparedSystem(each, rule or MaxPosterior(2)) for each in pair))


def test_delong_against_the_covariance_of_all_pairs():
    sides = zip(*(delong_placements(logs[1], ACTUAL == 1) for logs in (GOOD, POOR)), strict=True)
    gaps = [own - other for own, other in sides]
    statistic = gaps[0].mean() / np.sqrt(sum(gap.var(ddof=1) / len(gap) for gap in gaps))
    found = differences()["auc"]
    assert (found.value, found.statistic, found.method) == approx((gaps[0].mean(), statistic, "delong"))
    assert found.p_value == approx(2 * stats.norm.sf(abs(statistic)))


def test_mcnemar_agrees_with_statsmodels():
    expected = mcnemar(
        stats.contingency.crosstab(*(logs.argmax(axis=0) == ACTUAL for logs in (GOOD, POOR))).count
    )
    found = differences()["accuracy"]
    assert (found.statistic, found.p_value, found.method) == approx(
        (expected.statistic, expected.pvalue, "mcnemar")
    )


def test_mcnemars_interval_is_walds_with_a_half_added_to_each_cell():
    wins, losses = 7.5 / 23, 1.5 / 23
    expected = stats.norm.interval(0.95, wins - losses, np.sqrt((wins + losses - (wins - losses) ** 2) / 23))
    assert mcnemar_test(7, 1, 21).interval == approx(expected)


def test_the_paired_t_agrees_with_scipy():
    expected, found = stats.ttest_rel(*LOSSES), differences()["log_loss"]
    assert (found.statistic, found.p_value, found.method) == approx(
        (expected.statistic, expected.pvalue, "paired_t")
    )
    assert found.interval == approx(tuple(expected.confidence_interval()))


@pytest.mark.parametrize(
    ("folds", "design"), [(8, SplitDesign.EXCHANGEABLE), (200, SplitDesign.LEAVE_ONE_OUT)]
)
def test_the_corrected_t(folds, design):
    gaps = np.subtract(*LOSSES).reshape(-1, folds).mean(axis=0)
    statistic = gaps.mean() / np.sqrt((1 / folds + 1 / (folds - 1)) * gaps.var(ddof=1))
    found = differences(design=design, **folded(200, folds))["log_loss"]
    assert (found.statistic, found.p_value) == approx((statistic, 2 * stats.t.sf(abs(statistic), folds - 1)))


@pytest.mark.parametrize("fields", [{}, folded(200, 5)], ids=["one test set", "folds"])
def test_a_model_does_not_differ_from_itself(fields):
    assert [(each.value, each.p_value) for each in differences(GOOD, GOOD, **fields).values()] == [(0, 1)] * 4


def test_only_the_gap_is_given_for_splits_that_run_forward():
    found = differences(design=SplitDesign.FORWARD, **folded(200, 5))
    assert found["log_loss"].value == approx(np.subtract(*LOSSES).mean())
    assert {(each.p_value, each.untested) for each in found.values()} == {(None, NOT_EXCHANGEABLE)}


def test_rows_in_groups_get_the_cluster_robust_t():
    groups = np.sqrt(np.arange(200)).astype(int)
    fit = OLS(np.subtract(*LOSSES), np.ones(200)).fit(
        cov_type="cluster", cov_kwds={"groups": groups}, use_t=True
    )
    found = differences(groups=groups)["log_loss"]
    assert (found.p_value, *found.interval) == approx((fit.pvalues[0], *fit.conf_int()[0]))


@pytest.mark.parametrize(
    "fields", [{}, folded(200, 5), {"design": SplitDesign.LEAVE_ONE_OUT, **folded(200, 200)}], ids=range(3)
)
def test_accuracies_over_different_rows_are_not_paired(fields):
    found = differences(rule=MinLoss(3, loss=np.array([[0, 1, 0.3], [1, 0, 0.3]])), **fields)
    assert (found["accuracy"].p_value, found["accuracy"].untested) == (None, OTHER_COVERAGE)
    assert found["mean_loss"].p_value is not None
