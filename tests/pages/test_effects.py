"""A model's page shows the effects that the API lists, and how the model was made."""

import re
from html import unescape

import numpy as np
import pandas as pd
import pytest

from oddsmith.classifier.model import Skipped
from oddsmith.drawing.rendering import TEMPLATES
from oddsmith.service.models.schemas import Model
from tests.pages.reading import Page, visit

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


def shown(api, model, **query):
    """Each figure's heading and strength."""
    reply = api.http.get(f"/ui/models/{model}", params=query)
    found = re.findall(r"<h3>(.*)</h3>\s*<p[^>]*>\s*Strength (\S+)", reply.text)
    assert len(found) == sum(attributes.get("role") == "img" for _, attributes in Page(reply).elements)
    return [(unescape(re.sub("</?bdi>", "", heading)), strength) for heading, strength in found]


def listed(api, model, **query):
    effects = api.get(f"/models/{model}/effects", **query)["items"]
    return [
        (" \N{MULTIPLICATION SIGN} ".join(each["features"]), f"{each['strength']:.2f}") for each in effects
    ]


@pytest.fixture(scope="module")
def paired(api):
    return api.post(
        "/models",
        dataset=api.upload(table(2))["id"],
        target="label",
        algorithm="logistic_regression",
        smooth=["tiny", "vast"],
        interactions=[["tiny", "colour"], ["tiny", "vast"], ["vast", "colour"]],
        penalty="learned",
    )["id"]


def test_effects_come_strongest_first_and_a_few_to_a_page(api, paired):
    effects = listed(api, paired)
    assert len(effects) == 7
    assert shown(api, paired) == effects[:6]
    assert shown(api, paired, effects=2) == effects[6:]
    assert shown(api, paired, effects=3) == []
    assert "?effects=2#effects" in visit(api, f"/ui/models/{paired}").links


def test_each_effect_links_to_its_own_picture(api, paired):
    links = [link for link in visit(api, f"/ui/models/{paired}").links if "format=svg" in link]
    for link, (heading, _) in zip(links, shown(api, paired), strict=True):
        assert f"<title>{heading}: effect" in api.http.get(link).text


def test_with_more_classes_the_reader_chooses_one(api):
    dataset = api.upload(table(3))["id"]
    model = api.post("/models", dataset=dataset, target="label", algorithm="logistic_regression")["id"]
    for place, label in ((0, "class 0"), (1, "class 1"), (99, "class 2")):
        assert shown(api, model, **{"class": place}) == listed(api, model, **{"class": label})
        assert f"Effects on the class {label}" in visit(api, f"/ui/models/{model}", **{"class": place}).text


def test_the_recipe_names_curves_pairs_and_a_learned_penalty(api, paired):
    text = visit(api, f"/ui/models/{paired}").text
    assert "Regularisationlearned penalty" in text
    assert "Splinestiny; vast" in text
    assert "Interactionstiny \N{MULTIPLICATION SIGN} colour;" in text
    assert '"l2"' not in text


def test_a_tuned_model_lists_its_candidates(api):
    model = api.post("/models", dataset=api.upload(table(2)[:200])["id"], target="label")
    page = visit(api, f"/ui/models/{model['id']}")
    assert page.column("Candidates", 1) == [each["features"] for each in model["candidates"]]
    assert ["chosen" in cell for cell in page.column("Candidates")] == [
        c["chosen"] for c in model["candidates"]
    ]


def test_what_tuning_skipped_is_shown_with_its_reason(api, paired):
    skipped = Skipped("logistic_regression", "numbers in bins", "It would take too long.")
    model = Model.model_validate(api.get(f"/models/{paired}") | {"skipped": [skipped]})
    parts = TEMPLATES.get_template("pages/parts.html").module
    html = TEMPLATES.get_template("pages/recipe.html").render(model=model, parts=parts)
    assert "<td>numbers in bins</td><td>It would take too long.</td>" in html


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
    strengths = dict(shown(api, model))
    assert {"count", "text"} <= strengths.keys()
    assert "nan" not in strengths.values()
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
