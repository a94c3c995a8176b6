import numpy as np
import pytest
from pytest import approx
from scipy import stats
from sklearn import metrics

from benchmarks import coverage
from oddsmith.engine.arrays import log_normalise
from oddsmith.engine.decisions import MaxPosterior
from oddsmith.engine.metrics.assessment import assess
from oddsmith.engine.metrics.bootstrap import with_bootstrap
from oddsmith.engine.metrics.intervals import percentile
from tests.engine.metrics.made import experiment, labels, noisy_posteriors


def resampled(made, resamples=2000):
    rule = MaxPosterior(made.classes)
    return with_bootstrap(assess(made, rule), made, rule, resamples)


def test_the_interval_is_efrons_formula_with_hesterbergs_widening():
    values = stats.norm.ppf(np.arange(1, 100_000) / 100_000)
    z = stats.t.ppf(0.975, 19) * np.sqrt(20 / 19)
    assert percentile(0.1, values, units=20)[:2] == approx((0.2 - z, 0.2 + z), abs=1e-3)


def test_it_agrees_with_scipys_bootstrap():
    actual = labels(500, 3)
    logs = noisy_posteriors(actual, 3, decimals=6)
    said, losses = logs.argmax(axis=0), -logs[actual, np.arange(500)]
    found = resampled(experiment(actual, 3, log_posteriors=logs))

    def f1_of_class_2(truth, given, axis):
        return 2 * ((truth == 2) & (given == 2)).sum(axis) / ((truth == 2).sum(axis) + (given == 2).sum(axis))

    assert found.per_class[2]["f1"].value == approx(metrics.f1_score(actual, said, average=None)[2])
    cases = [
        (found.metrics["log_loss"], (losses,), np.mean),
        (found.per_class[2]["f1"], (actual, said), f1_of_class_2),
    ]
    for own, samples, statistic in cases:
        expected = stats.bootstrap(
            samples, statistic, n_resamples=2000, paired=True, rng=0
        ).confidence_interval
        assert own.interval[:2] == approx(tuple(expected), abs=0.08 * (expected.high - expected.low))


def test_only_what_has_no_interval_gets_one_and_always_the_same():
    actual = labels(100, 2)
    made = experiment(actual, log_posteriors=noisy_posteriors(actual, 2))
    first, second = (
        {name: each.interval for name, each in resampled(made, 50).metrics.items()} for _ in "ab"
    )
    assert first == second
    assert [first[name].method for name in ("accuracy", "auc", "ks", "mcc")] == [
        "wilson",
        "delong",
        "bootstrap",
        "bootstrap",
    ]


def test_copies_within_groups_narrow_nothing():
    actual = labels(100, 2)
    logs = noisy_posteriors(actual, 2)
    once = resampled(experiment(actual, log_posteriors=logs, groups=np.arange(100)), 200)
    copied = experiment(
        np.repeat(actual, 5), log_posteriors=np.repeat(logs, 5, axis=1), groups=np.arange(500) // 5
    )
    for name, estimate in resampled(copied, 200).metrics.items():
        assert tuple(estimate.interval) == approx(tuple(once.metrics[name].interval)), name


@pytest.mark.filterwarnings("error")
def test_tiny_awkward_cases_give_values_within_their_intervals():
    random = np.random.default_rng(0)
    for _ in range(60):
        classes, rows = random.integers(2, 5), random.integers(1, 9)
        scores = random.choice([0, 1, 900, -np.inf], (classes, rows))
        scores[random.integers(classes, size=rows), np.arange(rows)] = 0
        made = experiment(
            random.integers(classes + 1, size=rows), classes, log_posteriors=log_normalise(scores)
        )
        for estimate in resampled(made, 40).metrics.values():
            if estimate.interval:
                assert estimate.interval.low <= estimate.value <= estimate.interval.high


def test_no_spread_gives_no_interval():
    found = resampled(
        experiment([0, 1] * 5, log_posteriors=np.log([[0.9, 0.2] * 5, [0.1, 0.8] * 5])), 100
    ).metrics
    assert (found["f1"].interval, found["auc"].interval, found["log_loss"].interval.method) == (
        None,
        None,
        "bootstrap",
    )


def test_the_simulation_of_coverage_runs_and_mostly_holds_the_truth():
    random = np.random.default_rng(0)
    findings = [
        each
        for name in ("Test set, 500 rows", "10 folds, 300 rows")
        for _ in range(3)
        for each in coverage.SETTINGS[name](random)
    ]
    assert {method for method, _, _ in findings} >= {"bootstrap", "corrected_t", "delong", "wilson"}
    assert np.mean([holds[0] for _, _, holds in findings]) > 0.8
