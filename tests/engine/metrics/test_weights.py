"""Weighted metrics, against scikit-learn's `sample_weight` and against rows that are repeated."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from sklearn import metrics

from oddsmith.engine.decisions import MaxPosterior, Threshold
from oddsmith.engine.metrics.assessment import assess, assess_segments
from oddsmith.engine.metrics.bootstrap import with_bootstrap
from oddsmith.engine.metrics.comparison import ComparedSystem, compare
from oddsmith.engine.metrics.experiment import Breakdown, SplitDesign
from tests.engine.metrics.made import estimates, experiment, folded, labels, noisy_posteriors, values

ROWS = 240
WEIGHTS = np.random.default_rng(5).lognormal(size=ROWS) * (np.arange(ROWS) % 11 > 0)
COUNTS = np.random.default_rng(6).integers(0, 6, ROWS)
DESIGNS = {
    "one test set": {},
    "folds": folded(ROWS, 4),
    "leave-one-out": {"design": SplitDesign.LEAVE_ONE_OUT, **folded(ROWS, ROWS)},
    "groups": {"groups": np.arange(ROWS) // 3},
}


def kish(weights):
    return weights.sum() ** 2 / (weights @ weights)


def differences(actual, classes, first, second, **outcomes):
    made = (experiment(actual, classes, log_posteriors=each, **outcomes) for each in (first, second))
    return compare(*(ComparedSystem(each, MaxPosterior(classes)) for each in made))


def numbers(found):
    return {name: [own.value, *(own.interval or ())[:2]] for name, own in found.items()}


def assert_alike(found, expected):
    assert found.keys() == expected.keys()
    for name, own in numbers(expected).items():
        assert numbers(found)[name] == approx(own), name


@pytest.mark.parametrize("scale", [1e-200, 1, 1e13])
@pytest.mark.parametrize("classes", [2, 5])
def test_every_metric_is_scikit_learns_at_any_scale(classes, scale):
    actual = labels(ROWS, classes)
    logs = noisy_posteriors(actual, classes)
    made = experiment(actual, classes, log_posteriors=logs, weights=WEIGHTS * scale)
    said, given = logs.argmax(axis=0), {"sample_weight": WEIGHTS}
    averaged = given | {"average": "binary" if classes == 2 else "macro"}
    sides = [(actual == each, made.scores(each)) for each in made.curve_classes]
    expected = {
        "accuracy": metrics.accuracy_score(actual, said, **given),
        "balanced_accuracy": metrics.balanced_accuracy_score(actual, said, **given),
        "sensitivity": metrics.recall_score(actual, said, **averaged),
        "ppv": metrics.precision_score(actual, said, **averaged),
        "f1": metrics.f1_score(actual, said, **averaged),
        "mcc": metrics.matthews_corrcoef(actual, said, **given),
        "kappa": metrics.cohen_kappa_score(actual, said, **given),
        "mean_loss": metrics.zero_one_loss(actual, said, **given),
        "auc": np.mean([metrics.roc_auc_score(*each, **given) for each in sides]),
        "average_precision": np.mean([metrics.average_precision_score(*each, **given) for each in sides]),
        "log_loss": metrics.log_loss(actual, np.exp(logs.T), **given),
        "brier": metrics.brier_score_loss(actual, np.exp(logs.T), **given),
    }
    if classes == 2:
        fpr, tpr, _ = metrics.roc_curve(*sides[0], **given)
        expected["ks"] = np.abs(tpr - fpr).max()
    assert {name: values(made)[name] for name in expected} == approx(expected, rel=1e-9)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("classes", [2, 4])
def test_equal_weights_change_no_value_interval_or_test(classes, design):
    actual, fields = labels(ROWS, classes), DESIGNS[design]
    first, second = (noisy_posteriors(actual, classes, seed) for seed in (0, 1))
    weighted = fields | {"weights": np.full(ROWS, 0.3)}
    assert_alike(
        *(estimates(experiment(actual, classes, log_posteriors=first, **each)) for each in (weighted, fields))
    )
    found, expected = (differences(actual, classes, first, second, **each) for each in (weighted, fields))
    assert [each.p_value for each in found.values()] == approx([each.p_value for each in expected.values()])


@pytest.mark.parametrize("classes", [2, 4])
def test_counts_give_the_intervals_and_tests_of_a_row_for_each_observation(classes):
    actual, rows = labels(ROWS, classes), np.repeat(np.arange(ROWS), COUNTS)
    first, second = (noisy_posteriors(actual, classes, seed) for seed in (0, 1))
    counted = {"weights": COUNTS / 7, "observations": COUNTS * 1.0}
    parts, rule = np.arange(ROWS) % 3, MaxPosterior(classes)
    table = experiment(actual, classes, log_posteriors=first, **counted)
    expanded = experiment(actual[rows], classes, log_posteriors=first[:, rows])
    for found, expected in zip(
        assess_segments(table, rule, [Breakdown(parts, 3)]),
        assess_segments(expanded, rule, [Breakdown(parts[rows], 3)]),
        strict=True,
    ):
        assert_alike(found.metrics, expected.metrics)
    found = differences(actual, classes, first, second, **counted)
    for name, own in differences(actual[rows], classes, first[:, rows], second[:, rows]).items():
        assert (found[name].p_value, *found[name].interval) == approx((own.p_value, *own.interval))
    drawn = [with_bootstrap(assess(each, rule), each, rule, 2000).metrics["f1"] for each in (table, expanded)]
    assert drawn[0].interval[:2] == approx(drawn[1].interval[:2], abs=0.01)


@pytest.mark.parametrize("repeats", [1, 3])
def test_a_proportion_takes_the_effective_size_of_its_own_rows_once(repeats):
    actual = labels(ROWS, 2)
    logs = np.tile(noisy_posteriors(actual, 2), repeats)
    fields = folded(ROWS, 4, repeats) | {"weights": np.tile(WEIGHTS, repeats)}
    found = estimates(experiment(np.tile(actual, repeats), log_posteriors=logs, **fields))
    for name, weights in (("accuracy", WEIGHTS), ("sensitivity", WEIGHTS[actual == 1])):
        share = found[name].value
        # The ends of Wilson's interval are the proportions that a z-test just rejects.
        for end in found[name].interval[:2]:
            assert abs(share - end) / np.sqrt(end * (1 - end) / kish(weights)) == approx(1.959964)


def test_delongs_variance_takes_each_sides_effective_size():
    is_positive = labels(ROWS, 2) == 1
    scores = np.round(np.random.default_rng(1).normal(size=ROWS) + is_positive, 1)
    gaps = np.subtract.outer(scores[is_positive], scores[~is_positive])
    wins, sides = (gaps > 0) + (gaps == 0) / 2, (WEIGHTS[is_positive], WEIGHTS[~is_positive])
    placements = np.average(wins, 1, sides[1]), np.average(wins, 0, sides[0])
    variance = sum(np.cov(own, aweights=w) / kish(w) for own, w in zip(placements, sides, strict=True))
    low, high, _ = estimates(experiment(is_positive * 1, score=scores, weights=WEIGHTS))["auc"].interval
    assert (high - low) / 2 == approx(1.959964 * variance**0.5)


def test_the_paired_t_takes_the_effective_size():
    actual = labels(ROWS, 2)
    first, second = (noisy_posteriors(actual, 2, seed) for seed in (0, 1))
    gaps = (second - first)[actual, np.arange(ROWS)]
    statistic = np.average(gaps, weights=WEIGHTS) / np.sqrt(np.cov(gaps, aweights=WEIGHTS) / kish(WEIGHTS))
    found = differences(actual, 2, first, second, weights=WEIGHTS)["log_loss"]
    assert found.p_value == approx(2 * stats.t.sf(abs(statistic), kish(WEIGHTS) - 1))


def test_mcnemars_test_is_not_swayed_by_the_weight_of_rows_on_which_both_agree():
    said = np.repeat([[1, 0, 1], [0, 1, 1]], [9, 2, 30], axis=1)
    weights = np.repeat([1.0, 1, 500], [9, 2, 30])
    pair = (experiment(np.ones(41, int), predicted=each, weights=weights) for each in said)
    found = compare(*(ComparedSystem(each, MaxPosterior(2)) for each in pair))["accuracy"]
    assert (found.value, found.p_value) == approx((7 / weights.sum(), stats.binomtest(2, 11).pvalue))


def test_a_row_of_no_weight_spoils_nothing():
    logs = np.array([[0, -2.0, -0.1, -3], [-np.inf, -0.1, -2, -0.05]])
    found = values(experiment([1, 1, 0, 1], log_posteriors=logs, weights=[0.0, 1, 2, 1]))
    assert (found["log_loss"], found["accuracy"], found["auc"]) == approx((0.35 / 4, 1, 1))


def test_what_has_no_rows_stays_undefined_despite_rounding():
    actual = labels(ROWS, 2)
    made = experiment(actual, log_posteriors=noisy_posteriors(actual, 2), weights=WEIGHTS)
    found = values(made, Threshold(2, 1, 0))
    assert (found["npv"], found["mcc"], found["specificity"], found["sensitivity"]) == (None, None, 0, 1)


def test_the_bootstrap_draws_rows_with_their_weights():
    actual, rule = labels(ROWS, 2), MaxPosterior(2)
    logs = noisy_posteriors(actual, 2)
    made, losses = experiment(actual, log_posteriors=logs, weights=WEIGHTS), -logs[actual, np.arange(ROWS)]
    expected = stats.bootstrap(
        (losses, WEIGHTS), lambda own, w, axis: np.average(own, axis, w), paired=True, rng=0
    ).confidence_interval
    found = with_bootstrap(assess(made, rule), made, rule, 4000).metrics["log_loss"]
    assert found.interval[:2] == approx(tuple(expected), abs=0.02)


def test_groups_of_copies_are_tested_as_the_rows_that_they_copy():
    actual, rows = labels(80, 2), np.repeat(np.arange(80), 3)
    first, second = (noisy_posteriors(actual, 2, seed) for seed in (0, 1))
    found = differences(actual[rows], 2, first[:, rows], second[:, rows], groups=rows)
    alone = differences(actual, 2, first, second)
    assert found["log_loss"].p_value == approx(alone["log_loss"].p_value)
    assert found["auc"].statistic == approx(alone["auc"].statistic, rel=0.02)
