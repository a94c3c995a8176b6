"""A model's working life, over HTTP."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import special

import oddsmith
from tests.classifier.tables import LR, NB, mixed, records
from tests.service import codes, problem

# Means 2 and 6, variances 1: the log-odds of b are 4x - 16.
LINE = {"x": [1, 3, 5, 7], "y": list("aabb")}
FRAME = mixed(rows=90)


@pytest.fixture(scope="module")
def train(api):
    datasets = {"line": api.upload(LINE)["id"], "mixed": api.upload(FRAME, types="text:text")["id"]}
    return lambda table="mixed", **recipe: api.post(
        "/models", **{"dataset": datasets[table], "target": "y", "algorithm": NB} | recipe
    )


def predictions(api, ref, rows=FRAME[:20]):
    return api.post(f"/models/{ref}/predict", rows=records(rows))["predictions"]


def test_the_reply_states_every_choice(api, train):
    model = train("line", name="stated")
    assert model == api.get("/models/stated") == api.get("/models", name="stated")["items"][0]
    assert model["recipe"] == {
        "target": "y",
        "algorithm": NB,
        "features": ["x"],
        "families": {"x": {"family": "gaussian", "variance_floor": 0.001}},
        "positive_class": "b",
        "alpha": 1,
        "missing": "skip",
        "ordered": False,
        "calibration": "none",
        "decision": None,
    }
    assert (model["version"], model["live"], model["updatable"], model["parent"]) == (1, True, True, None)


@pytest.mark.parametrize("algorithm", [NB, LR, "auto"])
def test_posting_the_recipe_gives_the_same_model(api, train, algorithm):
    model = train(algorithm=algorithm, features=["size", "kind", "text"], calibration="sigmoid")
    again = api.post("/models", dataset=model["dataset"], **model["recipe"])
    assert predictions(api, again["id"]) == predictions(api, model["id"])


@pytest.mark.parametrize(
    ("recipe", "named"),
    [
        ({"l2": 2}, '"l2"'),
        ({"alpha": -1}, '"alpha"'),
        ({"alpha": True}, '"alpha"'),
        ({"target": "nothing"}, '"nothing"'),
        ({"features": ["y"]}, '"y"'),
        ({"features": []}, '"features"'),
        ({"families": {"size": "normal"}}, "families.size"),
        ({"families": {"size": {"family": "binned", "bin": 3}}}, "families.size.bin"),
        ({"families": {"kind": "gaussian"}}, '"kind"'),
        ({"families": {"size": {"family": "multinomial", "ngrams": [1, 2]}}}, '"ngrams"'),
        ({"priors": {"c0": 0.5, "c1": 0.5}}, '"c2"'),
        ({"priors": {"c0": 0.5, "c1": 0.5, "c2": 0.5}}, "add up"),
        ({"positive_class": "c0"}, "two classes"),
        ({"weight_column": "size"}, 'column "size"'),
        ({"decision": {"rule": "threshold", "threshold": 0.3}}, "two classes"),
        ({"algorithm": LR, "fit_to_loss": True}, '"fit_to_loss"'),
    ],
)
def test_a_bad_recipe_is_named_and_leaves_nothing(api, train, recipe, named):
    body = {"dataset": train()["dataset"], "target": "y", "algorithm": NB, "name": "refused"}
    assert named in api.refused("/models", **body | recipe)
    assert api.get("/models", name="refused")["total"] == 0


def test_a_next_version_inherits_the_rule_until_it_is_reset(api, train):
    rule = {"rule": "threshold", "threshold": 0.2}
    train("line", name="heir", decision=rule, positive_class="a")
    heir = train("line", name="heir", algorithm=LR)
    assert (heir["recipe"]["decision"], heir["positive_class"]) == (rule, "a")
    assert "live version" in api.refused(
        "/models", name="heir", dataset=train()["dataset"], target="y", algorithm=NB
    )
    assert train(name="heir", decision=None)["positive_class"] is None


def test_predictions_never_fail_or_mix_during_a_switch(api, train):
    first, second = train("line", name="switch"), train("line", name="switch", algorithm=LR, promote=False)
    expected = {model["id"]: predictions(api, model["id"], {"x": [3, 6]}) for model in (first, second)}

    def predict(_=None):
        reply = api.post("/models/switch/predict", rows=[{"x": 3}, {"x": 6}])
        assert reply["predictions"] == expected[reply["model"]]
        return reply["model"]

    with ThreadPoolExecutor(3) as pool:
        traffic = pool.map(predict, range(150))
        for model in (second, first) * 3:
            api.finish(api.http.put("/models/switch/live", json={"version": model["version"]}))
            assert predict() == model["id"]
        assert set(traffic) <= expected.keys()
    problem(api.http.put("/models/switch/live", json={"version": 9}), 404)
    problem(api.http.delete("/models/switch@1"), 409)
    assert api.http.delete("/models/switch?all_versions=true").status_code == 204
    api.refused("/models/switch/predict", status=404, rows=[{"x": 3}])


def test_updates_queue_and_only_a_live_parent_is_replaced(api, train):
    first = train(name="taught")
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda row: api.post("/models/taught/update", learn=[row]), records(FRAME[:6])))
    assert api.get("/models/taught")["row_count"] == 96
    branch = api.post("/models/taught@1/update", forget=records(FRAME[:1]))
    assert (branch["parent"], branch["live"], branch["version"], branch["row_count"]) == (
        first["id"],
        False,
        8,
        89,
    )


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({}, '"learn"'),
        ({"learn": [{"size": 1}]}, 'Row 1, column "y"'),
        ({"learn": [{"size": "big", "y": "c0"}]}, 'In "learn": Row 1, column "size"'),
        ({"forget": [{"text": "no_progress", "y": "c0"}]}, '"forget"'),
        ({"forget": [{"kind": "k1", "y": "c9"}]}, '"c9"'),
    ],
)
def test_a_bad_update_changes_nothing(api, train, body, named):
    model, before = train(), api.get("/models", limit=0)["total"]
    assert named in api.refused(f"/models/{model['id']}/update", **body)
    assert api.get("/models", limit=0)["total"] == before


def test_a_regression_can_change_its_rule_but_not_learn(api, train):
    path = f"/models/{train('line', algorithm=LR)['id']}/update"
    assert "Naive Bayes" in api.refused(path, learn=[{"x": 1, "y": "a"}])
    eager = api.post(path, decision={"rule": "threshold", "threshold": 0.01})
    assert predictions(api, eager["id"], {"x": [1]})[0]["label"] == "b"


def test_a_new_class_ends_what_was_fitted_to_the_old_ones(api, train):
    model = train("line", calibration="sigmoid", priors={"a": 0.9, "b": 0.1})
    updated = api.post(f"/models/{model['id']}/update", learn=[{"x": 9, "y": "c"}])
    assert codes(updated) == {"new_class", "calibration_lapsed", "priors_lapsed"}
    assert (updated["classes"], updated["positive_class"]) == (["a", "b", "c"], None)


def test_distributions_are_the_classes_own(api, train):
    found = api.get(f"/models/{train(families={'visits': 'poisson'})['id']}/distributions", words=1)
    of_c1 = {feature["name"]: feature["classes"]["c1"] for feature in found["features"]}
    own = FRAME[FRAME.y == "c1"]
    assert found["priors"] == approx(dict.fromkeys(["c0", "c1", "c2"], 1 / 3))
    assert of_c1["size"] == approx({"mean": own["size"].mean(), "std": own["size"].std(ddof=0)})
    assert of_c1["visits"] == approx({"rate": own.visits.mean()})
    assert of_c1["flag"] == approx({"probability": (own.flag.sum() + 1) / (own.flag.count() + 2)})
    assert of_c1["kind"]["levels"]["k2"] == approx(
        ((own.kind == "k2").sum() + 1) / (own.kind.count() + FRAME.kind.nunique())
    )
    assert [word["word"] for word in of_c1["text"]["words"]] == ["w2"]


def test_naive_bayes_coefficients_give_its_posteriors(api, train):
    assert '"size"' in problem(api.http.get(f"/models/{train()['id']}/coefficients"))["detail"]
    model = train(
        features=["visits", "flag", "kind", "text"], families={"visits": "poisson"}, priors="uniform"
    )
    values = {(None, None): 1, ("visits", None): 3, ("flag", None): 1, ("kind", "k2"): 1, ("text", "w2"): 2}
    scores = dict.fromkeys(model["classes"], 0)
    for item in api.get(f"/models/{model['id']}/coefficients", limit=10_000)["items"]:
        scores[item["class"]] += item["weight"] * values.get((item["feature"], item["level"]), 0)
    (found,) = predictions(api, model["id"], [{"visits": 3, "flag": 1, "kind": "k2", "text": "w2 w2"}])
    assert sum(scores.values()) == approx(0)
    assert list(found["posteriors"].values()) == approx(special.softmax(list(scores.values())))


def test_samples_follow_their_seed_and_class(api, train):
    path = f"/models/{train('line')['id']}/sample"
    first, again = (api.post(path, count=2000, seed=1, **{"class": "b"})["rows"] for _ in range(2))
    assert first == again
    assert {row["y"] for row in first} == {"b"}
    assert np.mean([row["x"] for row in first]) == approx(6, abs=0.1)
    assert '"z"' in api.refused(path, count=1, **{"class": "z"})


@pytest.mark.parametrize("algorithm", [NB, LR])
def test_an_export_predicts_the_same_imported_or_loaded(api, train, algorithm, tmp_path):
    model = train(algorithm=algorithm, calibration="temperature")
    reformatted = json.dumps(api.get(f"/models/{model['id']}/export"), indent=2, sort_keys=True).replace(
        "1.0,", "1,"
    )
    (tmp_path / "model.json").write_text(reformatted)
    copy = api.finish(api.http.post("/models/import", content=reformatted))
    expected = predictions(api, model["id"])
    assert (
        predictions(api, copy["id"])
        == oddsmith.load(tmp_path / "model.json").predict(records(FRAME[:20]))
        == expected
    )
    assert api.post("/evaluations/test", model=copy["id"], dataset=model["dataset"])["row_count"] == 90


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda text: text[:500], "cut off"),
        (lambda text: text.replace('"row_count":4', '"row_count":5'), "sha256"),
        (lambda text: text.replace('"format_version":', '"format_version":99'), "newer"),
        (lambda text: "[]", '"format"'),
    ],
)
def test_a_damaged_export_is_refused(api, train, change, named):
    text = api.http.get(f"/models/{train('line')['id']}/export").text
    assert named in problem(api.http.post("/models/import", content=change(text)))["detail"]


def test_a_threshold_is_not_handed_on_to_another_positive_class(api, train):
    model = train("line", positive_class="b", decision={"rule": "threshold", "threshold": 0.1})
    change = {"learn": [{"x": 5, "y": "c"}] * 3, "forget": [{"x": 5, "y": "b"}, {"x": 7, "y": "b"}]}
    assert '"decision"' in api.refused(f"/models/{model['id']}/update", **change)
    assert api.post(f"/models/{model['id']}/update", **change, decision=None)["classes"] == ["a", "c"]


def test_an_update_reads_weights_as_training_did(api):
    dataset = api.upload(b"x;w;y\n1;1,5;a\n3;0,5;a\n5;1;b\n7;1;b\n")["id"]
    model = api.post("/models", dataset=dataset, target="y", algorithm=NB, weight_column="w")
    taught = api.post(f"/models/{model['id']}/update", learn=[{"x": 2, "w": "1,500", "y": "a"}])
    assert api.get(f"/models/{taught['id']}/distributions")["priors"]["a"] == approx(3.5 / 5.5)


def test_cells_that_training_left_ambiguous_are_refused_and_samples_are_not(api):
    table = {"day": [f"2024-01-0{day}" for day in "1278"], "share": [0.1, 0.2, 0.7, 0.9], "y": list("aabb")}
    recipe = {"target": "y", "algorithm": NB, "features": ["day", "share"]}
    path = f"/models/{api.post('/models', dataset=api.upload(table)['id'], **recipe)['id']}"
    assert "month first" in api.refused(f"{path}/predict", rows=[{"day": "08/01/2024"}])
    assert "percentage" in api.refused(f"{path}/predict", rows=[{"share": "1%"}])
    rows = [*api.post(f"{path}/sample", count=3, seed=0)["rows"], {"day": "25/01/2024"}]
    assert len(api.post(f"{path}/predict", rows=rows)["predictions"]) == 4


def test_a_loaded_model_takes_the_cells_of_a_data_frame(api, tmp_path):
    table = {"day": [f"2024-01-0{day}" for day in "1278"], "x": [1, 3, 5, 7], "y": list("aabb")}
    model = api.post(
        "/models", dataset=api.upload(table)["id"], target="y", algorithm=NB, features=["day", "x"]
    )
    (tmp_path / "model.json").write_bytes(api.http.get(f"/models/{model['id']}/export").content)
    predict = oddsmith.load(tmp_path / "model.json").predict
    typed = [
        (pd.Timestamp("2024-01-04"), pd.NA),
        (pd.NaT, np.int8(4)),
        (np.datetime64("2024-01-05", "ns"), 2),
    ]
    plain = [("2024-01-04", None), (None, 4), ("2024-01-05", 2)]
    assert predict({"day": day, "x": x} for day, x in typed) == predict(
        {"day": day, "x": x} for day, x in plain
    )


def test_changes_that_callers_would_not_expect_are_told(api, train):
    train("line", name="surprising")
    stray = [{"x": 4, "y": "bb"}]
    assert codes(api.post("/models/surprising/update", learn=stray)) == {"new_class"}
    forgetful = api.post("/models/surprising/update", forget=stray)
    assert codes(forgetful) == {"positive_class_changed", "classes_dropped"}
    assert "target_changed" in codes(train(name="surprising", target="kind"))


def test_nested_rows_mean_what_they_did_in_the_upload(api):
    rows = [{"user": {"age": x}, "y": y} for x, y in zip(*LINE.values(), strict=True)]
    path = f"/models/{api.post('/models', dataset=api.upload(rows)['id'], target='y', algorithm=NB)['id']}"
    reply = api.post(f"{path}/predict", rows=[{"user": {"age": 5}}, {"user.age": 5}])
    assert [each["posteriors"]["b"] for each in reply["predictions"]] == approx([special.expit(4)] * 2)
    assert codes(reply) == codes(api.post(f"{path}/update", learn=rows)) == set()


def test_thousands_points_are_not_taken_for_decimals_among_whole_numbers(api, train):
    model, body = train("line")["id"], b"x;y\n1.000;a\n5.900;b\n"
    sent = api.http.post(f"/models/{model}/predict", content=body, headers={"Content-Type": "text/csv"})
    assert "ambiguous" in problem(sent)["detail"]
    with_commas = api.upload(body.replace(b";", b","))["id"]
    assert "thousands" in api.refused("/evaluations/test", model=model, dataset=with_commas)
    assert api.post("/evaluations/test", model=model, dataset=api.upload(body, decimal=".")["id"])
