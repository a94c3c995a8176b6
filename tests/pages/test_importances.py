"""A feature's importance is checked against the explanations that the API gives for the training rows."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest

from tests.pages.reading import visit

ROWS = 1500


def table(classes):
    random = np.random.default_rng(0)
    label = random.integers(classes, size=ROWS)
    return pd.DataFrame(
        {
            "label": [f"class {each}" for each in label],
            "tiny": random.normal(label, 1 + label / 4) * 1e-6,
            "vast": random.normal(-label / 3, 1) * 1e6,
            "flag": (random.random(ROWS) < 0.2 + label / 5).astype(int),
            "colour": np.where(random.random(ROWS) < 0.5 - label / 5, "red", random.choice(["a", "b"], ROWS)),
        }
    )


def shown(api, model):
    page = visit(api, f"/ui/models/{model}")
    names, sizes, leads = (page.column("Strongest features", place) for place in (0, 2, 3))
    return dict(zip(names, map(float, sizes), strict=True)), dict(zip(names, leads, strict=True))


@pytest.mark.parametrize("algorithm", ["naive_bayes", "logistic_regression"])
def test_importance_is_the_deviation_of_what_a_feature_adds(api, algorithm):
    rows = table(2)
    recipe = {"target": "label", "algorithm": algorithm, "positive_class": "class 1"}
    model = api.post("/models", dataset=api.upload(rows)["id"], **recipe)["id"]
    explained = api.post(f"/models/{model}/predict", rows=rows.to_dict("records"), explain=4)["predictions"]
    terms = pd.DataFrame(term for each in explained for term in each["explanation"]["contributions"])
    added = {name: np.r_[own, np.zeros(ROWS - len(own))] for name, own in terms.groupby("feature").log_odds}

    sizes, leads = shown(api, model)
    assert sizes == pytest.approx({name: own.std() for name, own in added.items()}, abs=0.02)
    assert list(sizes.values()) == sorted(sizes.values(), reverse=True)
    assert leads["tiny"] == "a higher value points to class 1"
    assert leads["vast"] == "a higher value points to class 0"
    assert leads["colour"] == "“red” points to class 0"


def test_with_more_classes_it_is_taken_over_their_pairs(api):
    rows = table(3)
    dataset = api.upload(rows)["id"]
    model = api.post("/models", dataset=dataset, target="label", algorithm="logistic_regression")["id"]
    weights = [
        w["weight"] for w in api.get(f"/models/{model}/coefficients")["items"] if w["feature"] == "tiny"
    ]
    squares = [((a - b) * rows.tiny).var(ddof=0) for a, b in itertools.combinations(weights, 2)]
    assert shown(api, model)[0]["tiny"] == pytest.approx(math.sqrt(np.mean(squares)), abs=0.006)


@pytest.mark.parametrize(
    "recipe",
    [
        {"algorithm": "naive_bayes", "missing": "level", "alpha": 0},
        {
            "algorithm": "naive_bayes",
            "number_family": "poisson",
            "families": {"text": "bernoulli"},
            "alpha": 0,
        },
        {"algorithm": "naive_bayes", "number_family": "multinomial"},
        {"algorithm": "logistic_regression", "number_family": "binned", "l2": 0},
        {
            "algorithm": "logistic_regression",
            "families": {"text": {"family": "multinomial", "weighting": "tfidf"}},
        },
    ],
)
def test_every_family_is_ranked_though_cells_are_missing_and_weights_infinite(api, recipe):
    rows = {
        "label": ["yes", "no"] * 20,
        "gappy": [None, 1, 4, 2, 5] * 8,
        "count": [3, 0, 1, 0] * 10,
        "same": [7] * 40,
        "text": [f"{['good', 'bad'][row % 2]} news today, number {row}" for row in range(40)],
    }
    model = api.post("/models", dataset=api.upload(rows)["id"], target="label", **recipe)["id"]
    page = visit(api, f"/ui/models/{model}")
    assert {"count", "text"} <= set(page.column("Strongest features"))
    assert "nan" not in page.column("Strongest features", 2)
    assert "no bad " in page.text
    assert "yes good " in page.text


def test_telling_words_are_those_of_the_api(api):
    (text,) = api.get("/models/spam-demo/distributions", words=10)["features"]
    for label, parameters in text["classes"].items():
        words = "".join(f"{each['word']} {each['log_ratio']:.2f}" for each in parameters["words"])
        assert f"{label} {words}" in visit(api, "/ui/models/spam-demo").text


def test_a_model_with_nothing_to_go_on_says_so(api):
    dataset = api.upload({"label": ["a", "b"] * 5, "same": [7] * 10})["id"]
    model = api.post("/models", dataset=dataset, target="label", algorithm="naive_bayes")["id"]
    assert "No feature tells the classes apart" in visit(api, f"/ui/models/{model}").text
