"""Curves, pairs and reasons, through every route that takes a model."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import oddsmith

RANDOM = np.random.default_rng(0)
ROWS = pd.DataFrame({"age": RANDOM.integers(20, 70, 900), "job": RANDOM.choice(["a", "b", "c"], 900)})
ROWS["y"] = np.where(
    RANDOM.logistic(size=900) < ((ROWS.age - 45) / 12) ** 2 * (ROWS.job == "a") - 1, "bad", "good"
)
SOME = ROWS[["age", "job"]][:20].to_dict("records")


@pytest.fixture(scope="module")
def model(api):
    recipe = {"smooth": ["Age"], "interactions": [["age", "job"]], "penalty": "learned"}
    return api.post(
        "/models", dataset=api.upload(ROWS)["id"], target="y", algorithm="logistic_regression", **recipe
    )


def test_its_recipe_is_spelt_as_the_dataset_is_and_has_no_l2(api, model):
    assert (model["recipe"]["smooth"], model["recipe"]["l2"]) == (["age"], None)
    assert [each["family"] for each in model["features"]] == ["gaussian", "categorical"]
    assert api.post("/models", dataset=model["dataset"], **model["recipe"])["fit"] == model["fit"]


def test_effects_are_filtered_by_column_and_class(api, model):
    path = f"/models/{model['id']}/effects"
    items = api.get(path)["items"]
    assert [each["strength"] for each in items] == sorted((each["strength"] for each in items), reverse=True)
    assert sorted(each["features"] for each in api.get(path, feature="job")["items"]) == [
        ["age", "job"],
        ["job"],
    ]
    other = api.get(path, **{"class": "good"})["items"][0]
    assert (items[0]["class"], other["class"]) == ("bad", "good")
    assert other["points"][0]["log_odds"] == approx(-items[0]["points"][0]["log_odds"])
    assert sum(point["rows"] for point in other["points"]) == approx(900)


def test_coefficients_at_a_corner_add_up_to_its_log_odds(api, model):
    items = api.get(f"/models/{model['id']}/coefficients", limit=1000)["items"]
    own = [each for each in items if each.get("at") in ([20], [20, "a"]) or each["level"] in (None, "a")]
    assert [each.get("with") for each in own] == [None, None, "job", None]
    (prediction,) = api.post(f"/models/{model['id']}/predict", rows=[{"age": 20, "job": "a"}], explain=9)[
        "predictions"
    ]
    why = prediction["explanation"]
    assert sum(each["weight"] for each in own) == approx(why["log_odds"])
    assert [(each["value"], each["with_value"]) for each in why["contributions"] if "with" in each] == [
        (20, "a")
    ]


def test_a_bin_has_its_bounds(api, model):
    binned = api.post(
        "/models", dataset=model["dataset"], target="y", algorithm="naive_bayes", number_family="binned"
    )
    bins = [
        each for each in api.get(f"/models/{binned['id']}/coefficients")["items"] if each["feature"] == "age"
    ]
    assert [20, *(each["upper"] for each in bins)] == [*(each["lower"] for each in bins), 69]


def test_it_scores_exports_and_imports_alike(api, model, tmp_path):
    path = f"/models/{model['id']}"
    expected = api.post(f"{path}/predict", rows=SOME, reasons=3)["predictions"]
    scored = api.post(f"{path}/score", dataset=model["dataset"], reasons=3)
    for row, prediction in zip(
        api.get(f"/datasets/{scored['id']}/rows", limit=20)["items"], expected, strict=True
    ):
        reasons = [each["feature"] for each in prediction.pop("reasons")]
        assert [row[f"reason_{rank}"] for rank in (1, 2, 3)] == reasons + [None] * (3 - len(reasons))
        assert row["p_bad"] == prediction["posteriors"]["bad"]
    exported = api.http.get(f"{path}/export").content
    (tmp_path / "model.json").write_bytes(exported)
    assert json.loads(exported)["format_version"] == 3
    assert oddsmith.load(tmp_path / "model.json").predict(SOME) == expected
    copy = api.http.post("/models/import", content=exported).json()
    assert api.get(f"/models/{copy['id']}/effects") == api.get(f"{path}/effects")
