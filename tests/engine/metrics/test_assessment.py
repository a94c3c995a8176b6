from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from sklearn import metrics
from statsmodels.stats.proportion import proportion_confint

from oddsmith.engine.arrays import log_normalise
from oddsmith.engine.decisions import MaxPosterior, MinConfidence, MinLoss, Threshold
from oddsmith.engine.metrics.assessment import assess, assess_labels, assess_segments
from oddsmith.engine.metrics.catalogue import BY_NAME, METRICS, RANKING_METRICS
from oddsmith.engine.metrics.experiment import Breakdown, SplitDesign
from tests.engine.metrics.made import estimates, experiment, folded, labels, noisy_posteriors, values


def wilson(hits, rows):
    return proportion_confint(hits, rows, method="wilson")


@pytest.mark.parametrize("positive", [0, 1])
def test_two_classes_agree_with_scikit_learn(positive):
    actual = labels(400, 2)
    logs = noisy_posteriors(actual, 2)
    truth, said, posterior = actual == positive, logs.argmax(axis=0) == positive, np.exp(logs[positive])
    expected = {
        "accuracy": metrics.accuracy_score(truth, said),
        "error": metrics.zero_one_loss(truth, said),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, said),
        "sensitivity": metrics.recall_score(truth, said),
        "specificity": metrics.recall_score(~truth, ~said),
        "ppv": metrics.precision_score(truth, said),
        "npv": metrics.precision_score(~truth, ~said),
        "f1": metrics.f1_score(truth, said),
        "mcc": metrics.matthews_corrcoef(truth, said),
        "kappa": metrics.cohen_kappa_score(truth, said),
        "auc": metrics.roc_auc_score(truth, posterior),
        "average_precision": metrics.average_precision_score(truth, posterior),
        "ks": stats.ks_2samp(posterior[truth], posterior[~truth]).statistic,
        "log_loss": metrics.log_loss(truth, posterior),
        "brier": metrics.brier_score_loss(truth, posterior),
        "mean_loss": metrics.zero_one_loss(truth, said),
        "coverage": 1,
    }
    assert {metric.name for metric in METRICS} - set(expected) == {
        "top_3_accuracy",
        "log_loss_of_known_labels",
    }
    assert values(experiment(actual, positive=positive, log_posteriors=logs)) == approx(expected)


def test_many_classes_are_macro_averaged():
    actual = labels(500, 4)
    logs = noisy_posteriors(actual, 4, decimals=6)
    said, posteriors = logs.argmax(axis=0), np.exp(logs).T
    (tn, fp), (fn, _) = metrics.multilabel_confusion_matrix(actual, said).transpose(1, 2, 0)
    expected = {
        "balanced_accuracy": metrics.balanced_accuracy_score(actual, said),
        "sensitivity": metrics.recall_score(actual, said, average="macro"),
        "specificity": np.mean(tn / (tn + fp)),
        "ppv": metrics.precision_score(actual, said, average="macro"),
        "npv": np.mean(tn / (tn + fn)),
        "f1": metrics.f1_score(actual, said, average="macro"),
        "mcc": metrics.matthews_corrcoef(actual, said),
        "kappa": metrics.cohen_kappa_score(actual, said),
        "auc": metrics.roc_auc_score(actual, posteriors, multi_class="ovr"),
        "average_precision": metrics.average_precision_score(actual, posteriors),
        "top_3_accuracy": metrics.top_k_accuracy_score(actual, posteriors, k=3),
        "log_loss": metrics.log_loss(actual, posteriors),
        "brier": metrics.brier_score_loss(actual, posteriors),
    }
    made = experiment(actual, 4, log_posteriors=logs)
    assert {name: values(made)[name] for name in expected} == approx(expected)
    assert [each["f1"].value for each in assess_labels(made, MaxPosterior(4)).per_class] == approx(
        metrics.f1_score(actual, said, average=None)
    )
    assert [each["auc"].value for each in assess(made, MaxPosterior(4)).per_class] == approx(
        metrics.roc_auc_score(actual, posteriors, multi_class="ovr", average=None)
    )


def test_a_class_never_predicted_counts_as_zero_and_an_absent_one_not_at_all():
    made = experiment([0, 0, 1, 1, 2], 4, predicted=[0, 3, 1, 1, 1])
    assert values(made)["ppv"] == approx((1 + 2 / 3 + 0) / 3)
    assert values(made)["sensitivity"] == approx((1 / 2 + 1 + 0) / 3)
    assert assess_labels(made, MaxPosterior(4)).per_class[2]["ppv"].value is None


def test_what_does_not_exist_says_why():
    found = estimates(experiment([0, 0, 0], log_posteriors=np.log([[0.9] * 3, [0.1] * 3])))
    missing = {name for name, estimate in found.items() if estimate.value is None}
    assert missing == {
        "balanced_accuracy",
        "sensitivity",
        "ppv",
        "f1",
        "mcc",
        "kappa",
        "auc",
        "average_precision",
        "ks",
    }
    assert all(found[name].undefined and found[name].interval is None for name in missing)


def test_an_unseen_label_is_an_error_with_no_finite_log_loss():
    made = experiment([0, 1, 2], log_posteriors=np.log([[0.9, 0.2, 0.7], [0.1, 0.8, 0.3]]))
    found = values(made)
    assert (found["accuracy"], found["mean_loss"], found["auc"]) == approx((2 / 3, 1 / 3, 1))
    assert found["mcc"] == approx(metrics.matthews_corrcoef([0, 1, 2], [0, 1, 0]))
    assert found["log_loss"] is None
    assert found["log_loss_of_known_labels"] == approx(metrics.log_loss([0, 1], [0.1, 0.8]))
    # The unseen label and the extra action have the same index, and are not the same thing.
    assert values(made, MinConfidence(3, 0.75))["mean_loss"] == approx(1 / 3)
    loss = np.array([[0, 1.0], [2, 0]])
    assert values(made, MinLoss(2, loss=loss))["mean_loss"] is None
    assert values(made, MinLoss(2, loss=loss, default_loss=6))["mean_loss"] == approx(2)


def test_saturated_posteriors_still_rank():
    scores = np.array([[0.0] * 4, [800, 900, 1000, 1100], [-5.0] * 4])
    found = assess(experiment([0, 0, 1, 1], 3, log_posteriors=log_normalise(scores)), MaxPosterior(3))
    assert [each["auc"].value for each in found.per_class] == [1, 1, None]
    assert found.metrics["log_loss"].value == approx((800 + 900) / 4)


def test_a_class_absent_from_training_ranks_last():
    logs = np.array([[0, 0, np.log(0.3), np.log(0.6)], [-np.inf, -np.inf, np.log(0.7), np.log(0.4)]])
    found = values(experiment([0, 1, 1, 0], log_posteriors=logs))
    assert found["auc"] == approx(metrics.roc_auc_score([0, 1, 1, 0], np.exp(logs[1])))
    assert found["brier"] == approx((1 + 0.3**2 + 0.4**2) / 4)
    assert found["log_loss"] is None


def test_label_metrics_leave_out_the_extra_actions():
    rule = MinLoss(3, loss=np.array([[0, 1, 0.25], [5, 0, 0.25]]))
    found = values(experiment([0, 0, 1, 1, 1], predicted=[0, 2, 1, 0, 2]), rule)
    assert (found["coverage"], found["accuracy"], found["sensitivity"]) == approx((3 / 5, 2 / 3, 1 / 2))
    assert found["mean_loss"] == approx(5.5 / 5)
    nothing = estimates(experiment([0, 1], predicted=[2, 2]), rule)
    assert (nothing["coverage"].value, nothing["mean_loss"].value) == (0, 0.25)
    assert nothing["sensitivity"].undefined == "No row was given a class."


def test_an_outside_score_gives_labels_only_at_a_threshold():
    made = experiment([0, 0, 1, 1], score=[-7.0, 250, 40, 1e9])
    assert {name for name, value in values(made).items() if value is not None} == {
        "auc",
        "average_precision",
        "ks",
    }
    assert values(made, Threshold(2, 1, 40))["accuracy"] == 3 / 4


@pytest.mark.parametrize(("hits", "rows"), [(0, 9), (3, 11), (7, 7)])
def test_proportions_get_wilsons_interval(hits, rows):
    accuracy = estimates(experiment([1] * rows, predicted=[1] * hits + [0] * (rows - hits)))["accuracy"]
    assert accuracy.interval[:2] == approx(wilson(hits, rows))
    assert accuracy.interval.low <= accuracy.value <= accuracy.interval.high


def test_a_row_counts_once_however_often_it_is_tested():
    splits = {"split": [0, 0, 0, 1, 1, 1], "repeat": [0, 1], "fold": [0, 0], "train_rows": [5, 5]}
    made = experiment([1, 1, 0, 1, 0, 0], rows=[0, 1, 2, 0, 3, 4], predicted=[1, 0, 0, 1, 0, 0], **splits)
    found = estimates(made)
    assert found["accuracy"].interval[:2] == approx(wilson(5 / 6 * 5, 5))
    assert found["sensitivity"].interval[:2] == approx(wilson(2 / 3 * 2, 2))


def test_several_splits_get_the_corrected_t_interval():
    actual, splits = np.tile(labels(203, 2), 3), folded(203, 5, 3)
    logs = noisy_posteriors(actual, 2)
    found = estimates(experiment(actual, log_posteriors=logs, **splits))
    parts = [splits["split"] == split for split in range(15)]
    for name, measure in (("auc", metrics.roc_auc_score), ("log_loss", metrics.log_loss)):
        by_split = np.array([measure(actual[part], np.exp(logs[1, part])) for part in parts])
        value = by_split.mean() if name == "auc" else measure(actual, np.exp(logs[1]))
        expected = stats.t.interval(0.95, 14, value, np.sqrt(1 / 15 + 1 / 4) * by_split.std(ddof=1))
        assert (found[name].value, *found[name].interval) == approx((value, *expected, "corrected_t"))
        assert (found[name].mean, found[name].std) == approx((by_split.mean(), by_split.std(ddof=1)))


def test_ks_pools_the_splits():
    actual = labels(200, 2)
    logs = noisy_posteriors(actual, 2)
    found = estimates(experiment(actual, log_posteriors=logs, **folded(200, 5)))["ks"]
    assert found.value == approx(stats.ks_2samp(logs[1, actual == 1], logs[1, actual == 0]).statistic)
    assert found.value < found.mean


def test_top_3_breaks_ties_as_a_reply_does_and_has_wilsons_interval():
    found = estimates(experiment([0, 2, 3, 4], 4, log_posteriors=np.log(np.full((4, 4), 0.25))))
    assert (found["top_3_accuracy"].value, *found["top_3_accuracy"].interval[:2]) == approx(
        (0.5, *wilson(2, 4))
    )


DESIGNS = {
    "one test set": {},
    "repeated folds": folded(120, 4, 2),
    "groups": {"groups": np.arange(240) % 30, **folded(240, 3)},
    "leave-one-out": {"design": SplitDesign.LEAVE_ONE_OUT, **folded(240, 240)},
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize(("classes", "unseen"), [(2, 0), (2, 1), (4, 0), (4, 1)])
@pytest.mark.parametrize("columns", [1, 5])
def test_a_segment_is_assessed_as_if_it_were_alone(design, classes, unseen, columns):
    actual, random = labels(240, classes + unseen), np.random.default_rng(0)
    logs = noisy_posteriors(actual, classes)
    made, rule = (
        experiment(actual, classes, log_posteriors=logs, **DESIGNS[design]),
        MinConfidence(classes + 1, 0.55),
    )
    # Both tests of a repeated row lie in one segment, and one segment has a single row.
    codes = [np.tile(np.r_[0, random.integers(1, 3, 119)], 2) for _ in range(columns)]
    _, *found = assess_segments(made, rule, [Breakdown(each, 3) for each in codes])
    pooled = {metric.name for metric in RANKING_METRICS} if made.splits else set()
    for part, places in zip(
        found, (np.flatnonzero(each == at) for each in codes for at in range(3)), strict=True
    ):
        # The corrected t goes by the ratio of test rows to training rows, which a segment keeps.
        outcomes = replace(
            made.outcomes.take(places), train_rows=made.outcomes.train_rows * len(places) / 240
        )
        for name, alone in estimates(replace(made, outcomes=outcomes), rule).items():
            own = part.metrics[name]
            if name in pooled:
                one_split = replace(outcomes, split=None, fold=np.zeros(1, int))
                assert own.value == approx(values(replace(made, outcomes=one_split), rule)[name])
                continue
            assert (own.value, own.std, own.undefined) == approx((alone.value, alone.std, alone.undefined))
            assert tuple(own.interval or ()) == approx(tuple(alone.interval or ())), name


def test_segments_rank_within_splits_only_if_each_has_every_class_in_each():
    actual, splits = labels(400, 2), folded(400, 4)
    logs, half = noisy_posteriors(actual, 2), np.arange(400) // 200
    lopsided = np.where(np.arange(400) < 3, 2, half)
    made = experiment(actual, log_posteriors=logs, **splits)
    _, _, full, _, sparse, _ = assess_segments(
        made, MaxPosterior(2), [Breakdown(half, 2), Breakdown(lopsided, 3)]
    )
    parts = [(half == 1) & (splits["split"] == split) for split in range(4)]
    by_split = [metrics.roc_auc_score(actual[part], logs[1, part]) for part in parts]
    assert (full.metrics["auc"].value, full.metrics["auc"].interval.method) == (
        approx(np.mean(by_split)),
        "corrected_t",
    )
    alone = estimates(experiment(actual[200:], log_posteriors=logs[:, 200:]))["auc"]
    assert (sparse.metrics["auc"].value, *sparse.metrics["auc"].interval) == approx(
        (alone.value, *alone.interval)
    )


def test_groups_and_time_rule_out_intervals_that_need_independent_rows():
    actual = labels(200, 2)
    logs, groups = noisy_posteriors(actual, 2), np.arange(200) % 20

    def methods(**fields):
        found = estimates(experiment(actual, log_posteriors=logs, **fields))
        return {estimate.interval.method for estimate in found.values() if estimate.interval}

    assert methods() == {"wilson", "delong"}
    assert methods(**folded(200, 5)) == {"wilson", "corrected_t"}
    assert methods(groups=groups, **folded(200, 5)) == {"corrected_t"}
    assert methods(groups=groups) == methods(design=SplitDesign.FORWARD, **folded(200, 5)) == set()


def test_no_spread_gives_no_interval():
    logs = np.log([[0.9, 0.1] * 6, [0.1, 0.9] * 6])
    assert estimates(experiment([0, 1] * 6, log_posteriors=logs))["auc"].interval is None
    assert estimates(experiment([0, 1] * 6, log_posteriors=logs, **folded(12, 3)))["brier"].interval is None


def test_leave_one_out_pools_its_ranking():
    actual = labels(60, 2)
    logs = noisy_posteriors(actual, 2)
    found = estimates(
        experiment(actual, log_posteriors=logs, design=SplitDesign.LEAVE_ONE_OUT, **folded(60, 60))
    )
    assert (found["auc"].value, found["auc"].interval) == (
        approx(metrics.roc_auc_score(actual, logs[1])),
        None,
    )
    losses = -logs[actual, np.arange(60)]
    expected = stats.t.interval(0.95, 59, losses.mean(), np.sqrt(1 / 60 + 1 / 59) * losses.std(ddof=1))
    assert found["log_loss"].interval[:2] == approx(expected)


@pytest.mark.filterwarnings("error")
def test_tiny_awkward_cases_give_values_within_their_intervals():
    random = np.random.default_rng(0)
    for _ in range(150):
        classes, rows = random.integers(2, 5), random.integers(3, 9)
        scores = random.choice([0, 1, 900, -np.inf], (classes, rows))
        scores[random.integers(classes, size=rows), np.arange(rows)] = 0
        splits = folded(rows, random.integers(2, 4)) if random.random() < 0.5 else {}
        actual = random.integers(classes + 1, size=rows)
        found = estimates(experiment(actual, classes, log_posteriors=log_normalise(scores), **splits))
        for name, estimate in found.items():
            metric = BY_NAME[name]
            assert (estimate.value is None) == bool(estimate.undefined)
            if estimate.interval:
                assert metric.bounds[0] <= estimate.interval.low <= estimate.value
                assert estimate.value <= estimate.interval.high <= metric.bounds[1]
