"""A retraining on traffic, and one behind a gate."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from tests.classifier.tables import NB, records
from tests.service import codes

slow = pytest.mark.slow


@pytest.mark.parametrize("ids", ["text", "numbers", "not in the dataset", "made by the service"])
def test_each_id_joins_once_and_a_corrected_outcome_replaces_its_label(life, ids):
    def spelt(rows):
        return rows.assign(ref=rows.ref.str[1:].astype(int)) if ids == "numbers" else rows

    past, now = spelt(life.applicants(100)), spelt(life.applicants(60))
    id_column = None if ids == "made by the service" else "ref"
    life.deploy(past.drop(columns="ref") if ids == "not in the dataset" else past, id_column=id_column)
    served = life.predict(now)
    life.tell(served[20:], now.y[20:])
    assert [life.retrain(traffic={})["row_count"] for _ in range(2)] == [140, 140]
    assert life.versions("datasets") == [1, 2]

    (no_id,) = life.predict(life.applicants(1).drop(columns="ref"))
    life.tell([*served[:20], served[30], no_id], [*now.y[:20], "bitter", "sweet"])
    model = life.retrain(traffic={})
    rows = life.rows()
    assert (model["row_count"], [each["name"] for each in model["features"]]) == (161, ["x", "other"])
    assert rows.x[:160].tolist() == [*past.x, *now.x]
    assert rows.y[100:].tolist() == [*now.y[:30], "bitter", *now.y[31:], "sweet"]


def test_a_row_that_the_dataset_has_is_replaced_but_a_subjects_rows_are_not(api, life):
    past = life.applicants(100).assign(note="kept")
    past.loc[:4, "ref"] = "repeated"
    life.deploy(past)
    life.live_through(pd.concat([past[4:14], life.applicants(20)]).drop(columns="note"))
    first, second = life.retrain(traffic={}), life.retrain(traffic={})
    assert (first["row_count"], second["row_count"]) == (121, 121)
    assert (
        "the ids of 9 of" in {each["code"]: each["message"] for each in first["warnings"]}["ids_in_dataset"]
    )
    assert "ids_in_dataset" not in codes(second)
    assert life.rows().note.count() == 100
    appended = api.finish(
        api.http.post(f"/datasets/{life.name}/append", content=past[50:52].to_csv(index=False))
    )
    assert not codes(appended)


@slow
def test_retrainings_at_once_learn_each_row_once(life):
    life.deploy(life.applicants(100))
    life.live_through(life.applicants(100))
    extra = records(life.applicants(3))
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda row: life.retrain(traffic={}, add=[row]), extra))
    assert life.rows().ref.is_unique
    assert life.api.get(life.path)["row_count"] == 203


def test_a_gate_tests_on_the_newest_fifth_which_the_next_retraining_learns(api, life):
    past = life.applicants(200)
    life.deploy(past, {"l2": 0})
    now = life.live_through(life.applicants(500, slope=-2))
    model = life.retrain(traffic={}, half_life=None, gate={"require": "better"})
    assert (model["live"], model["row_count"], model["gate"]["row_count"]) == (True, 600, 100)

    learned, held_out, columns = pd.concat([past, now[:400]]), now[400:], ["x", "other"]
    peer = LogisticRegression(C=np.inf, tol=1e-10).fit(learned[columns], learned.y)
    path = f"/evaluations/{model['gate']['evaluation']}"
    tested = api.get(path)
    assert tested["metrics"]["log_loss"]["value"] == approx(
        log_loss(held_out.y, peer.predict_proba(held_out[columns]))
    )
    assert (tested["gate"]["promoted"], codes(tested)) == (True, set())
    listed = api.get(f"{path}/predictions", columns="ref")["items"]
    assert [each["cells"]["ref"] for each in listed] == held_out.ref.tolist()
    assert "the newest rows of" in api.http.get(f"{path}/report").text
    for rows, is_learned in ((held_out, False), (now[:400], True)):
        again = api.post("/evaluations/test", model=life.name, dataset=api.upload(rows)["id"])
        assert ("trained_on_this_data" in codes(again)) == is_learned

    assert life.retrain(traffic={}, gate={"promote": False})["gate"]["row_count"] == 20
    assert (life.live, life.retrain()["row_count"]) == (2, 700)


def test_a_failed_gate_keeps_the_live_version_and_loses_no_row(api, life):
    life.deploy(life.applicants(200))
    model = life.retrain(add=records(life.applicants(100)), gate={"min": {"auc": 0.9999}})
    assert (model["live"], model["held_back"], model["gate"]["passed"]) == (False, ["gate_failed"], False)
    assert (life.live, model["row_count"], len(life.rows())) == (1, 280, 300)
    assert life.events()[-1]["evaluation"] == model["gate"]["evaluation"]
    # The live version has still learned none of the 100, wherever they stand in another dataset.
    shuffled = api.upload(life.rows().sample(frac=1, random_state=0))
    assert life.retrain(dataset=shuffled["id"], gate={})["gate"]["row_count"] == 20


def test_a_gate_counts_rows_that_are_alike_and_goes_by_the_time_column(api, life):
    def coarse(rows, year):
        dates = pd.date_range(f"{year}-01-01", periods=len(rows)).strftime("%Y-%m-%d")
        return rows.assign(x=np.sign(rows.x), other=np.sign(rows.other), at=dates)

    life.deploy(coarse(life.applicants(200), 2020), {"time_column": "at"})
    now = coarse(life.applicants(100, slope=-2), 2024)
    gate = life.retrain(add=records(now[::-1]), gate={})["gate"]
    listed = api.get(f"/evaluations/{gate['evaluation']}/predictions", columns="ref")["items"]
    assert {each["cells"]["ref"] for each in listed} == set(now.ref[80:])


@slow
def test_older_traffic_that_comes_second_still_stands_first(api, life):
    life.deploy(life.applicants(60), {"half_life": 500})
    now = life.live_through(life.applicants(40))
    traffic = life.rows(api.post(f"{life.path}/traffic")["id"])
    assert life.retrain(traffic={"from": traffic.served_at[20]})["row_count"] == 80  # a part of one request
    assert life.retrain(traffic={})["recipe"]["half_life"] == 500  # too few rows to choose another
    assert life.rows().ref[60:].tolist() == now.ref.tolist()


@slow
@pytest.mark.parametrize(("count", "classes"), [(4, 2), (40, 3)])
def test_behind_a_gate_a_new_label_needs_five_outcomes(life, count, classes):
    life.deploy(life.applicants(300))
    now = life.applicants(1000, slope=-2)
    now.loc[np.linspace(0, 999, count, dtype=int), "y"] = "pending"
    life.live_through(now)
    model = life.retrain(traffic={}, gate={"require": "better"})
    assert (model["live"], len(model["classes"])) == (True, classes)
    assert ("4 in all" if classes == 2 else "predicts a class that") in life.events()[-1]["text"]


@slow
def test_outcomes_under_the_wrong_ids_promote_nothing(life):
    life.deploy(life.applicants(1000))
    now = life.applicants(1500)
    life.tell(life.predict(now), now.y[::-1])
    model = life.retrain(traffic={}, gate={"require": "better"})
    assert (model["gate"]["passed"], model["held_back"], life.live) == (True, ["no_skill_shown"], 1)


@slow
def test_a_burst_of_a_few_classes_promotes_nothing(life):
    def topics(rows, count):
        topic = np.arange(rows) % count
        made = life.applicants(rows)
        return made.assign(x=made.x + topic, y=[f"topic {each}" for each in topic])

    life.deploy(topics(1000, 10), {"algorithm": NB})
    life.live_through(topics(500, 2))
    model = life.retrain(traffic={}, gate={"require": "better"})
    assert (model["gate"]["passed"], model["held_back"], life.live) == (True, ["few_classes_tested"], 1)


def test_a_retraining_that_is_refused_changes_nothing(api, life):
    life.deploy(life.applicants(100))
    path = f"{life.path}/retrain"
    assert "no recorded predictions" in api.refused(path, traffic={})
    assert "nothing new to learn" in api.refused(path, gate={})
    life.live_through(life.applicants(100).assign(y="sweet"))
    assert "commonest class" in api.refused(path, traffic={}, gate={})
    for gate, fault in (
        ({"min": {"auc": 0}}, "every model meets"),
        ({"min": {"accuracy": 95}}, "not a percentage"),
        ({"metric": "luck"}, "no metric"),
        ({"against": "spam-demo"}, "one target"),
    ):
        assert fault in api.refused(path, traffic={}, gate=gate)
    assert "could stop nothing" in api.refused(path, traffic={}, gate={}, promote=True)
    assert (life.versions("datasets"), life.versions("models")) == ([1], [1])


@slow
def test_the_newest_rows_wait_while_only_one_classes_outcomes_are_in(life):
    life.deploy(life.applicants(1000, intercept=-3))
    life.live_through(life.applicants(1000, intercept=-3))
    recent = life.applicants(3000, intercept=-3)
    life.predict(recent)
    life.tell(recent.ref[recent.y == "sour"], recent.y[recent.y == "sour"])
    model = life.retrain(traffic={})
    assert model["row_count"] == approx(2000, abs=5)
    assert "unsettled_outcomes" in codes(model)
    life.tell(recent.ref, recent.y)
    assert life.retrain(traffic={})["row_count"] == 5000


@slow
@pytest.mark.parametrize(("sweet", "sour", "is_learned"), [(0, 1, False), (0.2, 1, False), (0.3, 0.3, True)])
def test_outcomes_that_depend_on_the_class_are_not_learned(api, life, sweet, sour, is_learned):
    life.deploy(life.applicants(2000, intercept=-2))
    now = life.applicants(3000, intercept=-2)
    life.predict(now)
    known = now[np.random.default_rng(0).random(3000) < np.where(now.y == "sour", sour, sweet)]
    life.tell(known.ref, known.y)
    reply = api.http.post(f"{life.path}/retrain", json={"traffic": {}}).json()
    assert reply.get("row_count", reply.get("code")) == (
        2000 + len(known) if is_learned else "partial_outcomes"
    )


def test_under_a_half_life_only_an_updates_rows_can_be_forgotten(api, life):
    past = life.applicants(100)
    life.deploy(past, {"algorithm": NB, "half_life": 30})
    assert "half_life" in api.refused(f"{life.path}/update", forget=records(past[:1]))
    for field in ("learn", "forget"):
        model = api.post(f"{life.path}/update", **{field: records(past[:1].assign(x=0.5))})
    assert (model["version"], life.retrain()["recipe"]["half_life"]) == (3, 30)
