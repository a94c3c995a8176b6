"""Gains, handing off, and finding bad labels: what is read off an evaluation's stored predictions."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tests.evaluations.asking import ask, cross_validate, judge, predictions, refusal, values
from tests.evaluations.variety import on_test_set, patients
from tests.service import problem

NAMES = ("billing", "review", "login", "other")
TICKETS = patients(300, NAMES, seed=1).assign(
    **{"note, long": lambda table: "no. " + table.index.astype(str)}
)


@pytest.fixture(scope="module")
def routed(api):
    return on_test_set(api, patients(300, NAMES), TICKETS)


@pytest.fixture(scope="module")
def ranked(api):
    return judge(api, {"y": [1, 1, 0, 1, 0, 0, 1, 0, 0, 0], "s": [9, 8, 7, 7, 7, 5, 4, 3, 2, 1]}, score="s")


def test_gains_keep_ties_in_one_bin(api, ranked):
    bins = pd.DataFrame(ask(api, ranked, "gains", bins=5)["bins"])
    assert bins.row_count.tolist() == [2, 3, 1, 2, 2]
    assert bins.threshold.tolist() == [8, 7, 5, 3, 1]
    assert bins.lift.tolist() == approx(np.array([1, 1 / 3, 0, 1 / 2, 0]) / 0.4)
    assert bins.cumulative_gain.tolist() == [0.5, 0.75, 0.75, 1, 1]
    assert bins.cumulative_lift.tolist() == approx(bins.cumulative_gain / (bins.row_count.cumsum() / 10))
    assert len(ask(api, ranked, "gains", bins=1000)["bins"]) == 8


def test_gains_need_two_classes_and_without_positives_have_no_lift(api, routed):
    assert refusal(api, routed, "gains")["code"] == "not_two_classes"
    negatives = judge(api, {"y": ["no"] * 2, "s": [1, 2]}, score="s", positive_class="yes")
    assert [each["lift"] for each in ask(api, negatives, "gains")["bins"]] == [None, None]


@pytest.mark.parametrize(("rate", "threshold"), [(0.2, 8), (0.4, 8), (0.5, 7)])
def test_a_budget_of_alarms_is_never_passed(api, ranked, rate, threshold):
    point = ask(api, ranked, "operating-point", maximize="sensitivity", max_positive_rate=rate)
    assert point["decision"]["threshold"] == threshold


@pytest.mark.parametrize("accuracy", [0.5, 0.8, 0.9])
def test_the_hand_off_answers_the_most_rows_at_an_accuracy(api, routed, accuracy):
    items = predictions(api, routed)
    sure = np.array([max(item["posteriors"].values()) for item in items])
    right = np.array([item["label"] == item["actual"] for item in items])
    best = min(cut for cut in sure if right[sure >= cut].mean() >= accuracy)
    point = ask(api, routed, "operating-point", maximize="coverage", min_accuracy=accuracy)
    assert point["decision"] == {"rule": "min_confidence", "confidence": best, "action": "review_2"}
    assert (values(point)["coverage"], values(point)["accuracy"]) == approx(
        ((sure >= best).mean(), right[sure >= best].mean())
    )

    rows = TICKETS[["a", "b"]].to_dict("records")
    served = api.post(f"/models/{routed['model']}/predict", rows=rows, decision=point["decision"])[
        "predictions"
    ]
    assert [each["label"] != "review_2" for each in served] == (sure >= best).tolist()


def test_a_hand_off_that_cannot_be_had_says_why(api, routed, ranked):
    wrong = judge(api, {"y": [0, 1, 1], "p": [0.9, 0.8, 0.7]}, probability="p")
    assert (
        "0.666667" in refusal(api, wrong, "operating-point", maximize="coverage", min_accuracy=0.9)["detail"]
    )
    assert refusal(api, ranked, "operating-point", maximize="coverage")["code"] == "no_posteriors"
    assert "min_f1" in refusal(api, routed, "operating-point", maximize="coverage", min_f1=0.5)["detail"]
    decision = {"rule": "min_confidence", "confidence": 0.5}
    assert "also a class" in api.refused(f"/evaluations/{routed['id']}/decide", decision=decision)


def test_confusions_count_the_mistakes_and_not_what_was_handed_off(api):
    decision = {"rule": "min_confidence", "confidence": 0.6, "action": "ask"}
    evaluation = on_test_set(api, patients(300, NAMES[:3]), TICKETS, decision)
    wrong = Counter((item["actual"], item["label"]) for item in predictions(api, evaluation, wrong=True))
    found = ask(api, evaluation, "confusions")
    assert {(each["actual"], each["predicted"]): each["count"] for each in found["items"]} == wrong
    assert [each["count"] for each in found["items"]] == sorted(wrong.values(), reverse=True)
    assert ask(api, evaluation, "confusions", offset=1, limit=1) == {
        "items": found["items"][1:2],
        "total": len(wrong),
    }
    assert {item["label"] for item in predictions(api, evaluation, label="ask")} == {"ask"}


def test_mistakes_come_with_their_own_cells(api, routed):
    worst = ask(api, routed, "confusions")["items"][0]
    query = {"actual": worst["actual"].upper(), "label": worst["predicted"], "order": "worst"}
    items = predictions(api, routed, columns='A, "note, long"', **query)
    assert len(items) == worst["count"]
    expected = TICKETS.loc[[item["row"] for item in items], ["a", "note, long"]].to_dict("records")
    assert [item["cells"] for item in items] == expected
    assert [list(item["posteriors"]) for item in predictions(api, routed, top=1, **query)] == [
        [worst["predicted"]]
    ] * len(items)
    for option in ("columns", "actual", "label"):
        assert "nowhere" in refusal(api, routed, "predictions", **{option: "nowhere"})["detail"]


def test_cells_go_with_their_dataset_and_the_rest_stays(api):
    evaluation = judge(api, {"y": [0, 1], "s": [1, 2]}, score="s")
    api.http.delete(f"/datasets/{evaluation['dataset']}")
    problem(api.http.get(f"/evaluations/{evaluation['id']}/predictions?columns=s"), 409)
    assert len(predictions(api, evaluation)) == 2
    assert api.get("/evaluations", dataset=evaluation["dataset"])["items"] == [evaluation]


def test_lists_filter_by_every_version_of_a_name_or_by_one(api):
    made = []
    for _ in range(2):
        api.upload(patients(30), name="listed-rows")
        api.post("/models", name="listed", dataset="listed-rows", target="kind", algorithm="naive_bayes")
        made.insert(0, api.post("/evaluations/test", model="listed", dataset="listed-rows")["id"])
    folds = cross_validate(api, "listed-rows")["id"]

    def listed(**query):
        return [each["id"] for each in api.get("/evaluations", **query)["items"]]

    assert listed(model="listed") == made
    assert listed(model="listed@1") == listed(model="listed", dataset="listed-rows@1") == made[1:]
    assert listed(dataset="listed-rows") == [folds, *made]
    assert listed(model="never-made") == listed(model="\0") == []
