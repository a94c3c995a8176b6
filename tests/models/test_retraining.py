from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.datasets.asking import append
from tests.service import codes, problem

NB, LR = "naive_bayes", "logistic_regression"
POINTS = {"id": range(20), "x": [1, 2, 5, 6] * 5, "y": list("aabb") * 5}
NEW_CLASS = [{"x": 20 + n, "y": "c"} for n in range(5)]


@pytest.fixture
def name(request, api):
    name = f"re-{abs(hash(request.node.name))}"
    api.upload(POINTS, name=name)
    return name


def train(api, name, algorithm=NB, **recipe):
    return api.post(
        "/models", name=name, dataset=name, target="y", algorithm=algorithm, features=["x"], **recipe
    )


@pytest.mark.parametrize("algorithm", [NB, LR, "auto"])
def test_a_retraining_that_learns_nothing_new_says_so(api, name, algorithm):
    train(api, name, algorithm)
    assert "nothing_new" in codes(api.post(f"/models/{name}/retrain"))
    assert "nothing_new" not in codes(api.post(f"/models/{name}/retrain", half_life=5))
    assert "nothing_new" not in codes(api.post(f"/models/{name}/retrain", add=[{"x": 1, "y": "a"}]))


@pytest.mark.parametrize("algorithm", [NB, LR])
def test_a_new_class_is_one_call_and_lasts(api, name, algorithm):
    first = train(api, name, algorithm)
    second = api.post(f"/models/{name}/retrain", add=NEW_CLASS)
    assert (second["parent"], second["live"], second["classes"]) == (first["id"], True, ["a", "b", "c"])
    assert "new_class" in codes(second)
    newest = append(api, name, b"x,y,extra\n1.5,a,9\n")
    assert api.http.delete(f"/datasets/{name}@2").status_code == 204
    third = api.post(f"/models/{name}/retrain")
    assert (third["dataset"], third["row_count"], third["recipe"]) == (newest["id"], 26, second["recipe"])
    assert api.post(f"/models/{name}/predict", rows=[{"x": 22}])["predictions"][0]["label"] == "c"


def test_a_correction_takes_the_place_of_its_row(api, name):
    train(api, name)
    assert api.post(f"/models/{name}/retrain", add=[{"id": 0, "x": 1, "y": "b"}], key="id")["row_count"] == 20
    assert api.get(f"/datasets/{name}/rows", offset=19)["items"] == [{"id": 0, "x": 1, "y": "b"}]


def test_a_correction_keeps_the_cells_and_the_weight_that_it_leaves_out(api, name):
    api.upload(POINTS | {"w": [3] * 20}, name=name)
    train(api, name, weight_column="w")
    corrections = [{"id": 0, "y": "b"}, {"id": 1, "x": 9}, {"id": 20, "x": 4, "y": "a"}]
    api.post(f"/models/{name}/retrain", add=corrections, key="id")
    assert api.get(f"/datasets/{name}/rows", offset=18)["items"] == [
        {"id": 0, "x": 1, "y": "b", "w": 3},
        {"id": 1, "x": 9, "y": "a", "w": 3},
        {"id": 20, "x": 4, "y": "a", "w": 1},
    ]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"add": [{"x": 1, "y": "a"}, {"x": "much", "y": "a"}]}, 'In "add": Row 2, column "x"'),
        ({"add": [{"x": 1}]}, "The target is missing"),
        ({"add": [{"z": 1, "y": "a"}]}, "none of the model's features"),
        ({"add": NEW_CLASS}, 'give "decision" anew'),
        ({"dataset": "messages"}, '"y"'),
        ({"key": "id"}, '"add"'),
    ],
)
def test_a_retraining_that_fails_leaves_no_dataset_and_no_model(api, name, body, words):
    train(api, name, decision={"rule": "threshold", "threshold": 0.3})
    assert words in api.refused(f"/models/{name}/retrain", **body)
    assert api.get(f"/datasets/{name}")["version"] == api.get(f"/models/{name}")["version"] == 1


def test_what_was_set_for_other_classes_lapses_or_is_given_anew(api, name):
    train(
        api,
        name,
        priors={"a": 0.9, "b": 0.1},
        positive_class="a",
        decision={"rule": "threshold", "threshold": 0.3},
    )
    same = api.post(f"/models/{name}/retrain")
    assert (same["positive_class"], same["recipe"]["priors"]) == ("a", {"a": 0.9, "b": 0.1})
    assert "decision_inherited" in codes(same)
    wider = api.post(f"/models/{name}/retrain", add=NEW_CLASS, decision=None)
    assert (wider["positive_class"], wider["recipe"]["decision"]) == (None, None)
    assert "priors_lapsed" in codes(wider)


def test_only_a_live_parents_child_goes_live_unless_that_is_said(api, name):
    train(api, name)
    assert not api.post(f"/models/{name}/retrain", promote=False)["live"]
    assert not api.post(f"/models/{name}@2/retrain")["live"]
    assert api.post(f"/models/{name}@2/retrain", promote=True)["live"]


def test_rows_that_only_an_update_learned_are_warned_of(api, name):
    train(api, name)
    api.post(f"/models/{name}/update", learn=[{"x": 3, "y": "b"}])
    assert "updates_dropped" in codes(api.post(f"/models/{name}/retrain", promote=False))
    assert "updates_dropped" not in codes(api.post(f"/models/{name}/retrain", add=[{"x": 3, "y": "b"}]))


def test_an_unnamed_model_gives_an_unnamed_one_and_added_rows_weigh_1(api):
    dataset = api.upload(POINTS | {"w": [2] * 20})["id"]
    model = api.post("/models", dataset=dataset, target="y", algorithm=NB, features=["x"], weight_column="w")
    for _ in range(2):
        model = api.post(f"/models/{model['id']}/retrain", add=[{"x": 1, "y": "a"}])
    assert (model["name"], model["row_count"]) == (None, 22)
    assert api.get(f"/models/{model['id']}/distributions")["priors"]["a"] == pytest.approx(22 / 42)


def test_a_model_whose_dataset_is_gone_needs_one_named(api, name):
    exported = api.get(f"/models/{train(api, name)['id']}/export")
    imported = api.finish(api.http.post("/models/import", json=exported))["id"]
    assert api.post(f"/models/{imported}/retrain", dataset=name)["row_count"] == 20
    assert api.http.delete(f"/datasets/{name}?all_versions=true").is_success
    for ref in (imported, name):
        assert problem(api.http.post(f"/models/{ref}/retrain", json={}), 409)["code"] == "no_dataset"


def test_corrections_and_appends_at_once_are_all_kept(api, name):
    train(api, name)

    def correct(n):
        row = {"x": n, "y": "a"}
        return api.post(f"/models/{name}/retrain", add=[row]) if n % 2 else append(api, name, [row])

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(correct, range(12)))
    assert (api.get(f"/models/{name}")["version"], api.get(f"/datasets/{name}")["row_count"]) == (7, 32)


def test_a_correction_goes_live_whatever_updates_and_retrainings_run_beside_it(api, name):
    train(api, name)
    orders = [("retrain", {"add": NEW_CLASS}), ("update", {"decision": None}), ("retrain", {})]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda order: api.post(f"/models/{name}/{order[0]}", **order[1]), orders))
    live = api.get(f"/models/{name}")
    assert (live["version"], live["classes"]) == (4, ["a", "b", "c"])
