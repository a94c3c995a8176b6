"""A model's card: what it says of every kind of model, and what it never shows."""

import json

import numpy as np
import pandas as pd
import pytest

from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.drawing.rendering import TEMPLATES
from tests.evaluations.variety import REVIEW, many, patients
from tests.pages import hostile
from tests.pages.reading import visit
from tests.service import codes, problem

pytestmark = pytest.mark.slow

REGRESSION = "logistic_regression"


def train(api, table, **recipe):
    dataset = table if isinstance(table, str) else api.upload(table)["id"]
    return api.post("/models", **{"dataset": dataset, "target": "kind", "algorithm": "naive_bayes"} | recipe)


def card(api, model):
    return visit(api, f"/models/{model['id']}/card")


def source(api, model):
    """The card's whole file, with its tooltips and attributes."""
    return api.http.get(f"/models/{model['id']}/card").raise_for_status().text


def pictures(api, model):
    return source(api, model).partition('id="evaluations"')[0].count('class="chart"')


def evaluate(api, model, table, **options):
    return api.post("/evaluations/test", model=model["id"], dataset=api.upload(table)["id"], **options)


def test_it_tells_a_models_whole_story(api):
    train(api, patients(), name="storied")
    dataset = api.upload(patients(300), name="admissions")["id"]
    recipe = {"smooth": ["a"], "interactions": [["a", "b"]], "half_life": 250, "decision": REVIEW}
    model = train(api, dataset, name="storied", algorithm=REGRESSION, promote=True, **recipe)
    later = patients(400, seed=1).assign(ward=["north", "north", "south", "south"] * 100)
    tested = evaluate(api, model, later, by=["ward"], gate={"min": {"auc": 0.999}})
    check = api.post("/drift-checks", model="storied", dataset=api.upload(later.assign(a=later.a + 3))["id"])
    page = visit(api, "/models/storied/card")
    for words in (
        "This logistic regression predicts “kind” from 2 columns",
        "It has learned 300 rows. Its dataset is admissions@1.",
        "Half-life250 rows",
        "The action of least expected loss is given.",
        "It failed that test\N{RIGHT SINGLE QUOTATION MARK}s gate.",
        "The rows have drifted.",
        check["id"],
        *(each["text"] for each in api.get("/models/storied/events")["items"]),
    ):
        assert words in page.text
    strengths = [f"{each['strength']:.2f}" for each in api.get("/models/storied/effects")["items"]]
    assert page.column("Strengths", -1) == strengths
    assert pictures(api, model) == 3
    assert page.column("Costs", 2) == ["5", "0.6", "1", "0.6"]
    assert page.column("Segments by ward") == ["north", "south"]
    assert page.column("Disparities", 1) == [f"{tested['disparities'][0]['positive_rate_ratio']:.3f}"]
    assert page.column("Versions") == ["2 live this card", "1"]
    assert f"/models/{model['id']}/card" in visit(api, "/ui/models/storied").links


def test_every_field_of_a_recipe_is_put_into_words():
    names = "pages/choices.html", "card/card.html", "card/recipe.html", "card/effects.html"
    written = "".join(TEMPLATES.loader.get_source(TEMPLATES, name)[0] for name in names)
    # A trained model has `number_family` in `families`, and its `l2` says whether the penalty is learned.
    fields = Recipe.model_fields.keys() - {"number_family", "penalty"}
    assert [
        each for each in fields if not any(f"{of}.{each}" in written for of in ("recipe", "of", "model"))
    ] == []


def test_it_has_the_cross_validations_of_its_own_recipe_alone(api):
    dataset = api.upload(patients())["id"]
    recipes = {"algorithm": "naive_bayes"}, {"algorithm": "naive_bayes", "alpha": 3}, {"algorithm": "auto"}
    body = {"dataset": dataset, "target": "kind", "resampling": {"method": "kfold", "folds": 2}}
    made = [api.post("/evaluations/cross-validation", **body, **recipe)["id"] for recipe in recipes]
    plain, tuned = (source(api, train(api, dataset, **recipe)) for recipe in recipes[::2])
    assert [each in plain for each in made] == [True, False, False]
    assert made[2] in tuned
    assert made[2] not in source(api, train(api, dataset, algorithm="auto", features=["a"]))


def test_it_says_when_a_test_had_another_rule(api):
    model, words = train(api, patients()), "another decision rule"
    evaluate(api, model, patients(seed=1), decision={"rule": "max_posterior"})
    assert words not in card(api, model).text
    evaluate(api, model, patients(seed=1), decision={"rule": "threshold", "threshold": 0.1})
    assert words in card(api, model).text


def test_it_says_which_rows_a_gate_held_out(api):
    train(api, api.upload(patients(), name="growing")["id"], name="regrown")
    model = api.post("/models/regrown/retrain", add=patients(100, seed=1).to_dict("records"), gate={})
    text = card(api, model).text
    assert "It has learned 280 rows" in text
    assert "Another 20 of that dataset" in text
    assert "Test on the held-out rows of growing@2" in text


def test_it_outlives_the_dataset_and_the_evaluations(api):
    model = train(api, patients())
    kept, gone = (evaluate(api, model, patients(seed=seed), by=["a"]) for seed in (1, 2))
    api.post("/drift-checks", model=model["id"], dataset=kept["dataset"])
    for path in (f"datasets/{model['dataset']}", f"datasets/{kept['dataset']}", f"evaluations/{gone['id']}"):
        api.http.delete(f"/{path}").raise_for_status()
    text = card(api, model).text
    assert (kept["id"] in text, gone["id"] in text) == (True, False)
    assert "It was trained on a deleted dataset." in text
    assert "It has no name" in text
    assert pictures(api, model) == 2


def test_an_import_and_an_update_say_what_they_are(api):
    exported = api.http.get(f"/models/{train(api, patients())['id']}/export").content
    imported = api.finish(api.http.post("/models/import", content=exported))
    text = card(api, imported).text
    assert "It was imported" in text
    assert "No evaluation is stored." in text
    assert "updates" not in text
    updated = api.post(f"/models/{imported['id']}/update", learn=[{"kind": "new", "a": 1}])
    text = card(api, updated).text
    assert "updates have made it learn or forget rows" in text
    assert "as one of 3 classes" in text


def test_a_vector_is_ranked_but_not_drawn(api):
    table = patients()
    table["v"] = [json.dumps([a, b, a - b]) for a, b in zip(table.a, table.b, strict=True)]
    model = train(api, api.upload(table, types="v:vector")["id"])
    page = card(api, model)
    assert sorted(page.column("Strengths")) == ["a", "b", "v"]
    assert "A vector has no picture: v." in page.text
    assert pictures(api, model) == 2


def test_a_model_with_no_features_has_a_card(api):
    model = train(api, {"kind": ["x", "y"] * 5, "a": [7] * 10})
    assert "every row gets the same prediction" in card(api, model).text


def test_past_its_bound_every_column_is_still_drawn_once(api):
    random, table = np.random.default_rng(0), many(20)
    for place in range(30):
        table[f"weak {place}"] = random.normal(size=len(table))
    model = train(api, table)
    effects, html = len(model["features"]) * 20, source(api, model)
    assert f"300 effects are drawn, and {effects - 300} are left out" in html
    assert all(f"<h3><bdi>{each['name']}</bdi></h3>" in html for each in model["features"])


def test_no_cell_of_a_row_is_shown(api):
    table = patients(200).assign(
        patient_id=[f"secret-{row // 10}" for row in range(200)],
        email=[f"secret{row}@example.org" for row in range(200)],
        town=["Leeds", "Leeds", "York", "York"] * 49 + [f"Secretville {row}" for row in range(4)],
        note=lambda rows: [f"seen at the clinic {kind}ish secret{row}" for row, kind in enumerate(rows.kind)],
        paid=lambda rows: np.where(rows.kind == "ill", rows.index.astype(str) + " x", 'quoted "none" \\'),
    )
    families = dict.fromkeys(["patient_id", "email", "town"], "categorical") | {"paid": "multinomial"}
    recipe = {"features": [*families, "a", "note"], "families": families, "interactions": [["a", "town"]]}
    model = train(api, table, algorithm=REGRESSION, **recipe)
    later = table.assign(kind=["secret label", *table.kind[1:]])
    tested = evaluate(api, model, later, by=["patient_id", "email", "town", "note"])
    assert "secret" in json.dumps(tested["warnings"])
    assert any("quoted" in each["message"] for each in model["warnings"])
    html, page = source(api, model), card(api, model)
    assert "secret" not in html.lower()
    assert 'Column "paid" differs from (withheld) only for the class "ill".' in page.text
    assert 'put it in "exclude"' in page.text
    assert page.column("Segments by town") == ["Leeds", "York"]
    assert "(rare level 4)" in html
    assert "illish" in html
    assert "A column whose values would identify rows has no picture" in page.text


@pytest.mark.parametrize(
    "family",
    [{}, {"family": "bernoulli"}, {"weighting": "tfidf"}, {"character_ngrams": [2, 3]}],
    ids=["counts", "presence", "tfidf", "characters"],
)
@pytest.mark.parametrize("weights", [None, 1e-3, 1e3])
def test_a_rare_word_or_level_is_withheld_whatever_the_weights(api, family, weights):
    table = patients(400).assign(town=["Secretville", *["Leeds", "York", "Hull"] * 133], w=weights or 1)
    table["note"] = ["secretname " * 9, *(f"felt {kind}ish today" for kind in table.kind[1:])]
    table.loc[0, "w"] *= 9
    families = {"note": {"family": "multinomial"} | family}
    html = source(api, train(api, table, families=families, weight_column=bool(weights) and "w"))
    assert "secret" not in html.lower()
    assert "Leeds" in html
    assert "illish" in html


@pytest.mark.parametrize("column", ["email", "Phone Number", "full_name"])
def test_peoples_details_are_not_drawn_though_they_recur(api, column):
    table = patients().assign(**{column: [f"secret{at % 20}" for at in range(200)]})
    assert "secret" not in source(api, train(api, table, families={column: "categorical"}))


def test_the_warnings_of_added_rows_quote_no_cell(api):
    table = patients().assign(town=["Leeds", "York"] * 100)
    model = train(api, api.upload(table, name="respelt")["id"])
    model = api.post(f"/models/{model['id']}/retrain", add=[{"kind": "ill", "a": 1, "b": 1, "town": "LEEDS"}])
    assert "levels_merged" in codes(model)
    assert "LEEDS" not in source(api, model)


def test_names_stay_text_and_nothing_is_loaded(api):
    dataset = api.upload(pd.DataFrame(hostile.ROWS))["id"]
    model = train(api, dataset, target=hostile.TARGET)
    for _ in range(2):
        api.post("/evaluations/test", model=model["id"], dataset=dataset, by=[hostile.MARKUP])
    api.post("/drift-checks", model=model["id"], dataset=dataset)
    page = card(api, model)
    assert hostile.MARKUP in page.text
    assert not {"script", "img", "iframe"} & {tag for tag, _ in page.elements}
    assert not [name for _, own in page.elements for name in own if name.startswith("on") or name == "src"]
    ids = [own["id"] for _, own in page.elements if "id" in own]
    assert len(ids) == len(set(ids))
    assert {link.removeprefix("#") for link in page.links} <= set(ids)


def test_an_unknown_model_has_no_card(api):
    assert problem(api.http.get("/models/nobody/card"), 404)["code"] == "not_found"
