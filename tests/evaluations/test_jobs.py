import numpy as np
import pytest
from pytest import approx
from scipy import stats
from sklearn import metrics
from sklearn.naive_bayes import GaussianNB

from tests.evaluations.asking import ask, cross_validate, posteriors, predictions, values
from tests.service import codes, problem

LINE = {"x": [1, 3, 5, 7], "y": list("aabb")}


def train(api, table, **recipe):
    return api.post("/models", dataset=api.upload(table)["id"], target="y", algorithm="naive_bayes", **recipe)


def evaluate(api, model, table, **options):
    return api.post("/evaluations/test", model=model["id"], dataset=api.upload(table)["id"], **options)


def test_each_split_agrees_with_scikit_learn(api, tumours, folds):
    fold = np.array([item["fold"] for item in predictions(api, folds)])
    x, y = tumours.drop(columns="kind"), tumours.kind
    for split in folds["splits"]:
        test = fold == split["fold"]
        expected = GaussianNB(var_smoothing=0).fit(x[~test], y[~test]).predict_proba(x[test])[:, 1]
        assert (split["train_rows"], split["test_rows"]) == ((~test).sum(), test.sum())
        assert split["metrics"]["auc"] == approx(metrics.roc_auc_score(y[test], expected))
        assert split["metrics"]["log_loss"] == approx(metrics.log_loss(y[test], expected))
    assert values(folds)["auc"] == approx(np.mean([split["metrics"]["auc"] for split in folds["splits"]]))
    assert {name: each["support"] for name, each in folds["per_class"].items()} == dict(y.value_counts())


@pytest.mark.parametrize(
    ("options", "rows", "splits", "methods"),
    [
        ({"resampling": {"method": "holdout"}}, 171, 1, ("wilson", "delong")),
        ({"resampling": {"method": "subsampling", "repeats": 3}}, 513, 3, ("wilson", "corrected_t")),
        ({"resampling": {"method": "kfold", "folds": 3, "repeats": 2}}, 1138, 6, ("wilson", "corrected_t")),
        ({"resampling": {"method": "leave_one_out"}}, 569, 0, ("wilson", None)),
        ({"ordered": True}, 470, 5, (None, None)),
        ({"group_column": "mean texture"}, 569, 10, ("corrected_t", "corrected_t")),
    ],
    ids=["holdout", "subsampling", "repeated", "leave-one-out", "ordered", "grouped"],
)
def test_each_way_of_splitting(api, dataset, options, rows, splits, methods):
    evaluation = cross_validate(api, dataset, **options)
    assert evaluation["row_count"] == np.sum(evaluation["confusion_matrix"]["counts"]) == rows
    assert len(evaluation.get("splits", [])) == splits
    assert tuple(evaluation["metrics"][name]["method"] for name in ("accuracy", "auc")) == methods
    places = [(item["repeat"], item["row"]) for item in predictions(api, evaluation)]
    assert places == sorted(set(places))


def test_a_learning_curve_ends_at_the_evaluation_itself(api, dataset):
    evaluation = cross_validate(api, dataset, resampling={"method": "holdout"}, train_sizes=[398, 10])
    few, every = evaluation["learning_curve"]
    assert (few["train_rows"], every["train_rows"]) == (10, 398)
    assert values(every) == approx(values(evaluation))
    assert values(few)["log_loss"] > values(every)["log_loss"]


@pytest.mark.parametrize("method", ["kfold", "leave_one_out"])
def test_max_likelihood_is_uniform_priors(api, dataset, method):
    resampling = {"method": method}
    by_rule = cross_validate(api, dataset, resampling=resampling, decision={"rule": "max_likelihood"})
    by_priors = cross_validate(api, dataset, resampling=resampling, priors="uniform")
    assert by_rule["confusion_matrix"] == by_priors["confusion_matrix"]


def test_a_class_absent_from_a_training_fold(api):
    table = {"x": [1, 2, 3, 4, 11, 12, 13, 14, 30], "y": list("aaaabbbbc"), "k": [0, 1] * 4 + [0]}
    evaluation = cross_validate(
        api, api.upload(table)["id"], "y", resampling={"method": "column", "column": "k"}
    )
    assert evaluation["confusion_matrix"]["counts"][2] == [0, 1, 0]
    assert "infinite" in evaluation["metrics"]["log_loss"]["undefined"]
    assert [split["metrics"]["log_loss"] is None for split in evaluation["splits"]] == [True, False]
    assert ask(api, evaluation, "roc")["curves"][2]["points"][-1]["threshold"] == 0


def test_a_test_file_may_spell_labels_its_own_way(api):
    table = {"x": [1, 7, 1, 2, 7], "y": ["A", " B", "c", None, "B"]}
    evaluation = evaluate(api, train(api, LINE), table)
    assert evaluation["confusion_matrix"]["actual"] == ["a", "b", "c"]
    assert evaluation["confusion_matrix"]["counts"] == [[1, 0], [0, 2], [1, 0]]
    assert codes(evaluation) == {"unseen_label", "missing_target"}
    assert [item["row"] for item in predictions(api, evaluation)] == [0, 1, 2, 4]


def test_a_test_uses_the_models_rule_unless_given_another(api):
    model = train(api, LINE, decision={"rule": "threshold", "threshold": 0.99})
    assert evaluate(api, model, LINE)["confusion_matrix"]["counts"] == [[2, 0], [1, 1]]
    assert values(evaluate(api, model, LINE, decision={"rule": "max_posterior"}))["accuracy"] == 1


def test_a_predicted_posterior_is_the_evaluated_one(api, tumours):
    table = tumours.rename(columns={"kind": "y"})
    model = train(api, table[:400])
    served = api.post(f"/models/{model['id']}/predict", rows=table[400:].to_dict("records"))["predictions"]
    assert (
        posteriors(predictions(api, evaluate(api, model, table[400:]))).tolist()
        == posteriors(served).tolist()
    )


def test_the_training_rows_are_recognised_in_another_upload(api):
    model = train(api, LINE)
    assert "trained_on_this_data" in codes(evaluate(api, model, LINE | {"note": list("wxyz")}))
    assert "trained_on_this_data" not in codes(evaluate(api, model, LINE | {"x": [1, 3, 5, 8]}))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"resampling": {"method": "kfold", "fold": 3}}, "resampling.fold"),
        ({"resampling": {"method": "kfold", "folds": 600}}, "600"),
        ({"resampling": {"method": "column", "column": "nowhere"}}, "nowhere"),
        ({"train_sizes": [5000]}, "train_sizes"),
        ({"decision": {"rule": "min_loss", "loss": {"ugly": {}}}}, "ugly"),
        ({"algorithm": "logistic_regression", "decision": {"rule": "max_likelihood"}}, "max_likelihood"),
    ],
)
def test_a_refusal_names_the_fault_and_leaves_nothing(api, dataset, options, words):
    before = api.get("/evaluations", limit=0)["total"]
    body = {"dataset": dataset, "target": "kind", "algorithm": "naive_bayes"} | options
    assert words in api.refused("/evaluations/cross-validation", **body)
    assert api.get("/evaluations", limit=0)["total"] == before


def test_an_evaluation_outlives_its_sources_until_it_is_deleted(api):
    model = train(api, LINE)
    evaluation = evaluate(api, model, LINE)
    path = f"/evaluations/{evaluation['id']}"
    for source in (f"/models/{model['id']}", f"/datasets/{evaluation['dataset']}"):
        assert api.http.delete(source).status_code == 204
    assert api.get(path) == api.get("/evaluations", limit=1)["items"][0] == evaluation
    assert ask(api, evaluation, "roc")["curves"][0]["pooled_auc"] == 1
    assert api.http.delete(path).status_code == 204
    for route in ("", "/roc", "/predictions", "/confusion-matrix"):
        problem(api.http.get(path + route), 404)


@pytest.mark.parametrize("x", [[1] * 40, list("ppqq") * 10], ids=["constant", "balanced levels"])
@pytest.mark.parametrize(
    "resampling", [{"method": "leave_one_out"}, {"method": "kfold", "folds": 40}], ids=str
)
def test_leave_one_out_gives_no_ranking_that_its_lean_has_spoilt(api, x, resampling):
    dataset = api.upload({"x": x, "y": list("ab") * 20})["id"]
    options = {"resampling": resampling, "duplicates": "independent"}
    evaluation = cross_validate(api, dataset, "y", **options)
    assert [values(evaluation)[name] for name in ("auc", "average_precision", "ks")] == [None] * 3
    assert '"kfold"' in evaluation["per_class"]["a"]["auc"]["undefined"]
    (roc,), (precision,) = (ask(api, evaluation, route)["curves"] for route in ("roc", "precision-recall"))
    assert (roc["pooled_auc"], roc["points"], precision["average_precision"]) == (None, [], None)
    assert problem(api.http.get(f"/evaluations/{evaluation['id']}/gains"))["code"] == "not_rankable"


def test_leave_one_out_keeps_a_ranking_that_folds_bear_out(api, dataset, folds):
    evaluation = cross_validate(api, dataset, resampling={"method": "leave_one_out"})
    assert values(evaluation)["auc"] == approx(values(folds)["auc"], abs=0.02)


@pytest.mark.parametrize("signal", [0, 1])
def test_a_large_tables_ranking_is_checked_on_a_sample(api, signal):
    """The levels say nothing, so the ties among them decide the AUC unless `x` breaks them."""
    y = np.arange(24_000) % 2
    x = signal * np.random.default_rng(0).normal(y).round(5)
    dataset = api.upload({"level": list("ppqq") * 6000, "x": x.tolist(), "y": y.tolist()})["id"]
    evaluation = cross_validate(api, dataset, "y", resampling={"method": "leave_one_out"})
    assert values(evaluation)["auc"] == (approx(stats.norm.cdf(0.5**0.5), abs=0.01) if signal else None)


def test_a_test_set_with_none_of_the_classes_is_refused(api):
    model, dataset = train(api, LINE), api.upload(LINE | {"y": list("ppqq")})["id"]
    detail = api.refused("/evaluations/test", model=model["id"], dataset=dataset)
    assert '"p", "q"' in detail
    assert '"a", "b"' in detail


def test_groups_of_one_row_are_independent_rows(api, tumours):
    table = tumours.assign(site=np.arange(len(tumours)) % 300).rename(columns={"kind": "y"})
    model = api.post(
        "/models", dataset=api.upload(table)["id"], target="y", algorithm="naive_bayes", group_column="site"
    )
    found = [evaluate(api, model, rows)["metrics"]["accuracy"]["method"] for rows in (table[:300], table)]
    assert found == ["wilson", None]
