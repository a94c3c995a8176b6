"""A cell and a column's name mean the same by every way to a model, with no option given."""

import pandas as pd
import pytest
from pytest import approx

import oddsmith
from tests.service import codes, problem

ROWS = 120
TABLE = pd.DataFrame(
    {
        "monthly_income": ["unknown" if n % 20 == 0 else 1000 + 37 * n for n in range(ROWS)],
        "age": [-999 if n % 15 == 0 else 20 + n % 50 for n in range(ROWS)],
        "visits": [n % 9 for n in range(ROWS)],
        "colour": [("red", "blue", "NA")[n % 3] for n in range(ROWS)],
        "member": [("yes", "no")[n % 4 == 0] for n in range(ROWS)],
        "rate": [f"{5 + n % 41}%" for n in range(ROWS)],
        "y": [("a", "b")[n % 3 == 2 or n > 90] for n in range(ROWS)],
    }
)
ROW = {"monthly_income": 2000, "age": 30, "visits": 2, "colour": "red", "member": "yes", "rate": 20}


@pytest.fixture(scope="module")
def model(api):
    return api.post("/models", dataset=api.upload(TABLE)["id"], target="y", algorithm="logistic_regression")


@pytest.fixture(scope="module")
def ways(api, model, tmp_path_factory):
    """Each takes a row, and gives its posterior of "a" or raises an error that holds the refusal."""
    path = tmp_path_factory.mktemp("export") / "model.json"
    path.write_bytes(api.http.get(f"/models/{model['id']}/export").content)
    loaded, predict = oddsmith.load(path), f"/models/{model['id']}/predict"

    def as_csv(row):
        file = pd.DataFrame([row]).to_csv(index=False)
        reply = api.http.post(predict, content=file, headers={"Content-Type": "text/csv"})
        return api.finish(reply)["predictions"][0]["posteriors"]["a"]

    def scored(row):
        dataset = api.post(f"/models/{model['id']}/score", dataset=api.upload([row])["id"])
        return api.get(f"/datasets/{dataset['id']}/rows")["items"][0]["p_a"]

    def tested(row):
        dataset = api.upload([row | {"y": "a"}])["id"]
        evaluation = api.post("/evaluations/test", model=model["id"], dataset=dataset)
        return api.get(f"/evaluations/{evaluation['id']}/predictions")["items"][0]["posteriors"]["a"]

    def as_tensors(row):
        cells = {name: "" if cell is None else str(cell) for name, cell in row.items()}
        inputs = [
            {"name": name, "shape": [1], "datatype": "BYTES", "data": [cell]} for name, cell in cells.items()
        ]
        outputs = api.post(f"/v2/models/{model['id']}/infer", inputs=inputs)["outputs"]
        return next(each for each in outputs if each["datatype"] == "FP64")["data"][0]

    return [
        lambda row: api.post(predict, rows=[row])["predictions"][0]["posteriors"]["a"],
        lambda row: api.post(predict, rows=[row] * 5)["predictions"][4]["posteriors"]["a"],
        lambda row: loaded.predict([row])[0]["posteriors"]["a"],
        as_csv,
        scored,
        tested,
        as_tensors,
    ]


@pytest.mark.parametrize(
    ("column", "sent", "meant"),
    [
        ("monthly_income", "unknown", None),
        ("monthly_income", "Unknown", None),
        ("monthly_income", "TBD", None),
        ("age", -999, None),
        ("visits", -999, None),
        ("colour", "NA", None),
        ("colour", "\\N", None),
        ("colour", "blue.", "blue"),
        ("member", "f", "no"),
        ("member", "N", "no"),
        ("member", 0, "no"),
        ("member", False, "no"),
        ("rate", "45%", 45),
    ],
)
def test_a_cell_means_the_same_by_every_way(ways, column, sent, meant):
    expected = ways[0](ROW | {column: meant})
    assert expected != approx(ways[0](ROW))
    assert [way(ROW | {column: sent}) for way in ways] == approx([expected] * len(ways))


def renamed(key):
    return {key if name == "monthly_income" else name: cell for name, cell in ROW.items()}


@pytest.mark.parametrize("key", ["monthlyIncome", "Monthly Income", "MONTHLY-INCOME", "monthly.income"])
def test_a_column_is_found_in_another_spelling_by_every_way(ways, key):
    assert [way(renamed(key)) for way in ways] == approx([ways[0](ROW)] * len(ways))


@pytest.mark.parametrize(
    ("row", "named"),
    [
        (renamed("montly_income"), "looks like a slip"),
        (renamed("income_monthly"), "looks like a slip"),
        (ROW | {"rate": 0.45}, "45% or 0.45%|0.45% or 45%"),
    ],
)
def test_what_could_mean_two_things_is_refused_by_every_way(ways, row, named):
    for way in ways:
        with pytest.raises((AssertionError, ValueError), match=named):
            way(row)


@pytest.mark.parametrize(("trained", "sent"), [("pay_2", "pay_3"), ("weight", "height"), ("age", "note")])
def test_another_column_is_no_slip(api, trained, sent):
    table = {trained: [1, 2, 5, 6], "x": [1, 2, 3, 4], "y": list("aabb")}
    model = api.post("/models", dataset=api.upload(table)["id"], target="y", algorithm="naive_bayes")
    reply = api.post(f"/models/{model['id']}/predict", rows=[{sent: 1, "x": 1}])
    assert (codes(reply), codes(reply["predictions"][0])) == ({"unused_column"}, {"missing_feature"})


def train(api, labels, **options):
    dataset = api.upload({"x": list(range(len(labels))), "y": labels}, **options)["id"]
    return api.http.post("/models", json={"dataset": dataset, "target": "y", "algorithm": "naive_bayes"})


@pytest.mark.parametrize("odd", ["NA", "?", "NULL", "yes.", "Y"])
def test_a_blank_or_another_spelling_is_no_class(api, odd):
    assert api.finish(train(api, ["no", "yes"] * 5 + [odd]))["classes"] == ["no", "yes"]


def test_na_is_a_class_on_request(api):
    assert api.finish(train(api, ["no", "yes", "NA"] * 3, not_missing="NA"))["classes"] == ["NA", "no", "yes"]


@pytest.mark.parametrize(
    ("yes", "no"),
    [
        ("Y", "N"),
        ("t", "f"),
        ("pos", "neg"),
        ("churn", "No Churn"),
        ("spam", "not_spam"),
        ("tested_positive", "tested_negative"),
        ("readmitted", "NO"),
        ("P", "N"),
    ],
)
def test_the_affirmative_is_positive_even_if_it_is_common(api, yes, no):
    assert api.finish(train(api, [yes] * 6 + [no] * 3))["positive_class"] == yes


@pytest.mark.parametrize(
    "labels",
    [[["a"], ["a", "b"]], ["['a', 'b']", "['b']"], [[1], [1, 2, 3]], ["a", ["a", "b"]], ["{a}", "{a,b}"]],
)
def test_a_target_of_lists_is_refused(api, labels):
    assert "a row has one label" in problem(train(api, labels * 4))["detail"]


def test_intervals_are_labels(api):
    assert len(api.finish(train(api, ["[0, 10]", "(10, 20]", "[deleted]"] * 4))["classes"]) == 3


def test_training_points_out_a_doubtful_blank_that_it_learns_from(api):
    assert "possible_missing" in codes(api.finish(train(api, ["FR", "DE", "NA"] * 3)))


def test_dates_of_no_known_order_are_no_feature_and_are_refused_wherever_they_are_used(api):
    days = [f"{day:02}/{month:02}/2025" for day in range(2, 12) for month in range(2, 8)]
    dataset = api.upload({"day": days, "x": [1, 2, 3] * 20, "y": ["a", "b"] * 30})["id"]
    recipe = {"dataset": dataset, "target": "y", "algorithm": "naive_bayes"}
    model = api.post("/models", **recipe)
    assert ([each["name"] for each in model["features"]], "date_column" in codes(model)) == (["x"], True)
    for use in ({"features": ["day"]}, {"time_column": "day"}, {"ordered": True}, {"by": ["day"]}):
        assert "date_order" in api.refused("/evaluations/cross-validation", **recipe, **use)
    for use in ({"time_column": "day"}, {"period": "month"}):
        assert "date_order" in api.refused("/drift-checks", model=model["id"], dataset=dataset, **use)


def test_an_arff_files_weights_count_unless_the_recipe_says_otherwise(api):
    file = b"@relation r\n@attribute x {p,q}\n@attribute y {a,b}\n@data\np,a,{8}\np,b\nq,b\n"
    recipe = {"dataset": api.upload(file)["id"], "target": "y", "algorithm": "naive_bayes", "alpha": 0}
    for more, expected in (({}, 8 / 9), ({"features": ["x"]}, 8 / 9), ({"weight_column": False}, 1 / 2)):
        first = api.post("/models", **recipe, **more)
        for model in (first, api.post(f"/models/{first['id']}/retrain")):
            (prediction,) = api.post(f"/models/{model['id']}/predict", rows=[{"x": "p"}])["predictions"]
            assert prediction["posteriors"]["a"] == approx(expected)


def test_a_class_that_looks_like_a_sentinel_must_be_named(api):
    labels = [1, 2, 3, 99] * 5
    assert "not_missing" in problem(train(api, labels))["detail"]
    assert api.finish(train(api, labels, not_missing="99"))["classes"] == ["1", "2", "3", "99"]
    assert api.finish(train(api, labels, missing_in="y:99"))["classes"] == ["1", "2", "3"]


def test_a_test_says_which_new_words_it_took_for_missing(api, model):
    dataset = api.upload(TABLE.assign(visits=["lots", *range(ROWS - 1)]))["id"]
    warnings = api.post("/evaluations/test", model=model["id"], dataset=dataset)["warnings"]
    assert [each["column"] for each in warnings if each["code"] == "mostly_numbers"] == ["visits"]


def test_a_misspelt_weight_column_is_refused_in_a_test(api):
    table = pd.DataFrame({"x": [1, 2, 5, 6], "y": list("aabb"), "sample_weight": [1, 2, 1, 3]})
    recipe = {"target": "y", "algorithm": "naive_bayes", "weight_column": "sample_weight"}
    model = api.post("/models", dataset=api.upload(table)["id"], **recipe)
    other = api.upload(table.rename(columns={"sample_weight": "sample_weights"}))["id"]
    assert "slip" in api.refused("/evaluations/test", model=model["id"], dataset=other)


def test_a_retraining_follows_a_column_that_an_append_has_widened(api):
    api.upload({"stock": [4411, 4412, 5120, 5121] * 3, "y": list("aabb") * 3}, name="widened")
    api.post("/models", name="widened", dataset="widened", target="y", algorithm="logistic_regression")
    model = api.post("/models/widened/retrain", add=[{"stock": "4411B", "y": "a"}])
    assert model["features"] == [{"name": "stock", "family": "categorical"}]


def test_a_direction_is_refused_for_a_positive_class_that_an_earlier_version_guessed(api):
    x = list(range(-150, 150))
    table = {"x": [n / 10 for n in x], "y": ["default" if n + n % 7 * 10 < -40 else "repaid" for n in x]}
    recipe = {"name": "guessed", "dataset": api.upload(table)["id"], "target": "y"}
    api.post("/models", **recipe, algorithm="logistic_regression")
    assert "positive_class" in api.refused("/models", **recipe, monotone={"x": "increasing"})
    api.post("/models", **recipe, monotone={"x": "increasing"}, positive_class="default", promote=True)
    assert "opposite_effect" in codes(api.post("/models/guessed/retrain"))


def test_a_recordings_id_in_another_spelling_is_not_unused(api):
    table = {"x": [1, 2, 5, 6], "y": list("aabb")}
    api.post("/models", name="spelt", dataset=api.upload(table)["id"], target="y", algorithm="naive_bayes")
    api.finish(api.http.put("/models/spelt/recording", json={"id_column": "ticket_id"}))
    reply = api.post("/models/spelt/predict", rows=[{"TicketId": 7, "x": 1}])
    assert (reply["predictions"][0]["id"], codes(reply)) == (7, set())


def test_a_batch_of_plain_numbers_loses_each_columns_own_sentinels(api):
    table = {"children": [0, 1, 2, 3, 99, 99], "kilos": [60, 99, 70, 110, 80, 90], "y": list("aabbab")}
    model = api.post("/models", dataset=api.upload(table)["id"], target="y", algorithm="naive_bayes")

    def posteriors(rows):
        reply = api.post(f"/models/{model['id']}/predict", rows=rows)
        return [each["posteriors"]["a"] for each in reply["predictions"]]

    sent = [{"children": 99, "kilos": 99}, {"children": 1, "kilos": -999}]
    meant = [{"children": None, "kilos": 99}, {"children": 1, "kilos": None}]
    assert posteriors(sent * 3) == approx(posteriors(meant) * 3)
