"""`weight_column` in evaluations, as a user meets it."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import special
from sklearn import metrics

from oddsmith.classifier.validation import shared_counts
from tests.classifier import tables
from tests.evaluations.asking import ask, cross_validate, decide, judge, posteriors, predictions, values
from tests.service import codes, problem

LR = "logistic_regression"
COUNTS = pd.DataFrame(
    {"level": list("aabbccdd"), "y": ["no", "yes"] * 4, "n": [90, 10, 40, 60, 5, 45, 30, 1]}
)
OBSERVATIONS = COUNTS.loc[COUNTS.index.repeat(COUNTS.n)].drop(columns="n")


def survey(seed=0, rows=300):
    random = np.random.default_rng(seed)
    x = random.normal(size=rows).round(4)
    is_yes = random.random(rows) < special.expit(2 * x)
    weights = (np.where(is_yes, 1, 5) * random.uniform(0.5, 2, rows)).round(3) * (np.arange(rows) % 29 > 0)
    return pd.DataFrame(
        {
            "x": x,
            "region": np.resize(["north", "south"], rows),
            "y": np.where(is_yes, "yes", "no"),
            "w": weights,
        }
    )


@pytest.fixture(scope="module")
def sample(api):
    return api.upload(survey())["id"]


@pytest.fixture(scope="module")
def model(api, sample):
    return api.post("/models", dataset=sample, target="y", algorithm=LR, weight_column="w")["id"]


@pytest.fixture(scope="module")
def scored(api):
    table = survey().assign(p=lambda rows: special.expit(2 * rows.x - 1).round(2))
    return table, judge(api, table, probability="p", weight_column="w", by=["region"])


def evaluate(api, model, table, **options):
    return api.post("/evaluations/test", model=model, dataset=api.upload(table)["id"], **options)


def expected_of(items):
    is_yes, chances = np.array([each["actual"] == "yes" for each in items]), posteriors(items, "yes")
    weights = [each.get("weight", 1) for each in items]
    return {
        "accuracy": metrics.accuracy_score(is_yes, chances > 0.5, sample_weight=weights),
        "log_loss": metrics.log_loss(is_yes, chances, sample_weight=weights),
    }


@pytest.mark.parametrize(
    "resampling",
    [{"method": each} for each in ("kfold", "holdout", "subsampling", "leave_one_out", "forward")]
    + [{"method": "column", "column": "region"}],
    ids=lambda each: each["method"],
)
def test_every_method_weights_its_metrics_unless_told_not_to(api, sample, resampling):
    options = {"weight_column": "w", "resampling": resampling}
    weighted, plain = (cross_validate(api, sample, "y", **options, weighted=each) for each in (True, False))
    items = predictions(api, weighted)
    assert [each["weight"] for each in items] == survey().w[[each["row"] for each in items]].tolist()
    for evaluation in (weighted, plain):
        expected = expected_of(predictions(api, evaluation))
        assert {name: values(evaluation)[name] for name in expected} == approx(expected)
    assert weighted["confusion_matrix"]["counts"] == plain["confusion_matrix"]["counts"]
    assert (weighted["weighted"], weighted["weight_column"], plain["weighted"]) == (True, "w", False)
    assert codes(weighted) - codes(plain) == {"weighted_metrics"}


def test_a_learning_curve_on_all_the_rows_ends_at_the_weighted_metrics(api, sample):
    evaluation = cross_validate(api, sample, "y", weight_column="w", train_sizes=[270])
    assert values(evaluation["learning_curve"][0]) == approx(values(evaluation))


def test_curves_follow_the_weights_and_count_rows(api, scored):
    table, evaluation = scored
    sides, given = (table.y == "yes", table.p), {"sample_weight": table.w}
    (roc,) = ask(api, evaluation, "roc")["curves"]
    fpr, tpr, cuts = metrics.roc_curve(*sides, **given, drop_intermediate=False)
    assert np.array([(each["fpr"], each["tpr"]) for each in roc["points"]]) == approx(np.c_[fpr, tpr])
    assert [each["tp"] + each["fp"] for each in roc["points"]] == [(table.p >= cut).sum() for cut in cuts]
    assert roc["pooled_auc"] == approx(metrics.roc_auc_score(*sides, **given))
    (curve,) = ask(api, evaluation, "precision-recall")["curves"]
    precisions = metrics.precision_recall_curve(*sides, **given)[0][-2::-1]
    assert [each["precision"] for each in curve["points"]] == approx(precisions)
    (calibration,) = ask(api, evaluation, "calibration")["curves"]
    bins = table.assign(said=table.w * table.p, true=table.w * sides[0]).groupby(
        np.searchsorted(np.arange(1, 10) / 10, table.p)
    )
    totals = bins[["w", "said", "true"]].sum()
    assert [each["observed"] for each in calibration["bins"]] == approx((totals.true / totals.w).tolist())
    assert calibration["ece"] == approx((totals.said - totals.true).abs().sum() / table.w.sum())


def test_gains_cut_equal_shares_of_the_weight(api, scored):
    table, _ = scored
    evaluation = judge(api, table, score="x", weight_column="w")
    bins, found = ask(api, evaluation, "gains", bins=4)["bins"], table.w * (table.y == "yes")
    assert [each["weight"] / table.w.sum() for each in bins] == approx(
        [0.25] * 4, abs=table.w.max() / table.w.sum()
    )
    for each in bins:
        above = table.x >= each["threshold"]
        gain = found[above].sum() / found.sum()
        assert each["cumulative_gain"] == approx(gain)
        assert each["cumulative_lift"] == approx(gain / (table.w[above].sum() / table.w.sum()))


def test_thresholds_are_chosen_and_priced_by_weight(api, scored):
    table, evaluation = scored
    is_yes, given = table.y == "yes", {"sample_weight": table.w}
    best = max(metrics.f1_score(is_yes, table.p >= cut, **given) for cut in table.p.unique())
    assert values(ask(api, evaluation, "operating-point", maximize="f1"))["f1"] == approx(best)
    matrix = decide(api, evaluation, rule="threshold", threshold=0.3)["confusion_matrix"]
    assert matrix["counts"] == metrics.confusion_matrix(is_yes, table.p >= 0.3).tolist()
    assert np.array(matrix["weights"]) == approx(metrics.confusion_matrix(is_yes, table.p >= 0.3, **given))
    point = ask(api, evaluation, "operating-point", maximize="coverage", min_accuracy=0.95)
    answered = np.maximum(table.p, 1 - table.p) >= point["decision"]["confidence"]
    assert values(point)["coverage"] == approx(np.average(answered, weights=table.w))
    assert values(point)["accuracy"] >= 0.95


def test_segments_and_the_effective_size(scored):
    table, evaluation = scored
    assert evaluation["effective_rows"] == approx(table.w.sum() ** 2 / (table.w**2).sum())
    for segment, (_, own) in zip(evaluation["segments"], table.groupby("region"), strict=True):
        assert values(segment)["auc"] == approx(metrics.roc_auc_score(own.y, own.p, sample_weight=own.w))
        assert segment["positive_rate"] == approx(np.average(own.p > 0.5, weights=own.w))
        assert segment["row_count"] == len(own)


def test_a_test_set_is_weighted_if_it_has_the_models_column(api, model):
    rows = survey(1)
    weighted = evaluate(api, model, rows.rename(columns={"w": "W"}))
    assert weighted["weight_column"] == "W"
    assert values(weighted)["log_loss"] == approx(expected_of(predictions(api, weighted))["log_loss"])
    plain = evaluate(api, model, rows, weighted=False)
    assert values(plain) != values(weighted)
    for table in (rows.drop(columns="w"), rows.assign(w=None)):
        evaluation = evaluate(api, model, table)
        assert (evaluation["weighted"], values(evaluation)) == (False, values(plain))


@pytest.mark.parametrize(
    ("weights", "words"),
    [([1, None, 2], "Row 2"), ([1, 2, -1], "Row 3"), ([0, 0, 0], "weight 0"), (list("abc"), "not numbers")],
)
def test_unusable_weights_are_refused_with_the_option_that_ignores_them(api, model, weights, words):
    dataset = api.upload(survey(1, 3).assign(w=weights))["id"]
    detail = api.refused("/evaluations/test", model=model, dataset=dataset)
    assert words in detail
    assert '"weighted": false' in detail
    assert api.post("/evaluations/test", model=model, dataset=dataset, weighted=False)["row_count"] == 3


def test_a_gate_measures_both_models_by_the_weights_of_the_one_under_test(api, model, sample):
    rival = api.post("/models", dataset=sample, target="y", algorithm=LR, exclude=["w"])["id"]
    gate = {"against": rival, "require": "better"}
    assert evaluate(api, model, survey(1, 2000), gate=gate)["gate"]["passed"]
    assert not evaluate(api, model, survey(1, 2000), gate=gate, weighted=False)["gate"]["passed"]


def test_evaluations_that_are_weighted_differently_are_not_compared(api):
    table = survey().assign(double=lambda rows: 2 * rows.w, other=lambda rows: rows.w + 1)
    dataset = api.upload(table)["id"]
    first, doubled, other, plain = (
        cross_validate(api, dataset, "y", features=["x"], weight_column=name)
        for name in ("w", "double", "other", None)
    )
    assert ask(api, first, f"compare/{doubled['id']}")["differences"]["auc"]["value"] == approx(0, abs=1e-3)
    for each in (other, plain):
        assert (
            '"weighted": false'
            in problem(api.http.get(f"/evaluations/{first['id']}/compare/{each['id']}"))["detail"]
        )


@pytest.mark.parametrize(
    "options",
    [
        {"train_sizes": [40]},
        {"resampling": {"method": "kfold", "folds": 3, "repeats": 2, "seed": 4}},
        {"resampling": {"method": "holdout"}},
        {"resampling": {"method": "subsampling", "repeats": 4}},
        {"resampling": {"method": "leave_one_out"}},
    ],
    ids=["learning curve", "repeats", "holdout", "subsampling", "leave-one-out"],
)
def test_a_table_of_counts_is_cross_validated_as_a_row_for_each_observation(api, options):
    counted = cross_validate(api, api.upload(COUNTS)["id"], "y", weight_column="n", **options)
    expanded = cross_validate(api, api.upload(OBSERVATIONS)["id"], "y", duplicates="independent", **options)
    pairs = zip(
        [counted, *counted.get("learning_curve", ())],
        [expanded, *expanded.get("learning_curve", ())],
        strict=True,
    )
    for found, expected in pairs:
        assert values(found) == approx(values(expected))
        for name, metric in expected["metrics"].items():
            assert found["metrics"][name]["interval"] == approx(metric["interval"]), name
    assert counted["confusion_matrix"]["weights"] == expanded["confusion_matrix"]["counts"]
    sizes = [
        [(each["train_rows"], each["test_rows"]) for each in own.get("splits", ())]
        for own in (counted, expanded)
    ]
    assert sizes[0] == sizes[1]


def test_auto_learns_from_a_table_of_counts_in_every_split(api):
    evaluation = cross_validate(
        api,
        api.upload(COUNTS)["id"],
        "y",
        "auto",
        weight_column="n",
        resampling={"method": "kfold", "folds": 3},
    )
    assert values(evaluation)["accuracy"] == approx((90 + 60 + 45 + 30) / 281)
    assert evaluation["effective_rows"] == approx(281)


def test_counts_too_large_to_deal_out_singly_are_all_tested():
    table = COUNTS.assign(n=COUNTS.n * shared_counts.MOST_PIECES)
    found = tables.cross_validate(table, "naive_bayes", weight_column="n").outcomes
    assert np.bincount(found.rows, found.observations) == approx(table.n.to_numpy())
    shares = (table.n / table.groupby("level").n.transform("sum")).to_numpy()
    assert np.exp(found.log_posteriors[found.actual, range(len(found))]) == approx(
        shares[found.rows], abs=0.01
    )
    with pytest.raises(ValueError, match="train_sizes"):
        tables.cross_validate(table, "naive_bayes", train_sizes=[50], weight_column="n")


def test_a_test_set_of_counts_has_the_intervals_of_its_observations(api):
    model = api.post(
        "/models",
        dataset=api.upload(OBSERVATIONS.assign(n=1))["id"],
        target="y",
        algorithm=LR,
        weight_column="n",
    )
    counted, expanded = (evaluate(api, model["id"], each)["metrics"] for each in (COUNTS, OBSERVATIONS))
    for name in ("accuracy", "sensitivity", "auc"):
        assert counted[name]["interval"] == approx(expanded[name]["interval"])


def test_a_confusion_matrix_may_be_judged_as_a_table(api):
    table = {"y": [1, 1, 0, 0], "said": [1, 0, 1, 0], "n": [140, 20, 10, 180]}
    evaluation = judge(api, table, predicted="said", weight_column="n")
    assert (values(evaluation)["ppv"], evaluation["effective_rows"]) == approx((140 / 150, 350))
