"""A monitor's settings, and what its runs find, do and leave behind."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from tests.classifier.tables import records
from tests.service import eventually, problem
from tests.telemetry.exposition import samples

slow = pytest.mark.slow


def test_its_settings_are_checked_and_it_ends_with_its_recording_or_name(api, life):
    path = f"{life.path}/monitor"
    problem(api.http.put(path, json={}), 404)
    life.deploy(life.applicants(60))
    problem(api.http.get(path), 404)
    problem(api.http.post(f"{path}/run"), 409)
    monitor = life.put("monitor")
    assert [monitor[key] for key in ("every_seconds", "window_days", "retrain")] == [86400, 30, "never"]
    assert monitor["gate"]["require"] == "better"
    due = datetime.fromisoformat(monitor["next_run_at"]) - datetime.now(UTC)
    assert timedelta(hours=23) < due <= timedelta(days=1)
    gates = {"min": {"auc": 0}}, {"max": {"error": 7}}, {"against": f"{life.name}@1"}
    for body in (
        {"every_seconds": 0.5},
        {"window_days": 0},
        {"retrain": True},
        *({"gate": each} for each in gates),
    ):
        problem(api.http.put(path, json=body))
    assert api.get(path) == monitor
    assert life.put("monitor", retrain="always", gate=monitor["gate"]) == monitor | {"retrain": "always"}

    assert api.http.delete(f"{life.path}/recording").status_code == 204
    problem(api.http.put(path, json={}), 409)
    life.put("recording")
    problem(api.http.delete(path), 404)
    life.put("monitor")
    api.http.delete(life.path, params={"all_versions": True})
    life.train()
    life.put("recording")
    problem(api.http.get(path), 404)
    assert life.types() == ["promoted"]


def test_it_leaves_a_sound_model_alone_and_follows_a_change(api, life):
    life.deploy(life.applicants(1000))
    life.put("monitor", retrain="on_alarm")
    assert life.run().keys() == {"no_traffic"}
    life.live_through(life.applicants(200))
    healthy = life.run()["healthy"]
    assert api.get(f"/drift-checks/{healthy['drift_check']}")["periods"][0]["labelled_rows"] == 200

    life.live_through(life.applicants(1800, slope=-2))
    events = life.run()
    assert list(events) == ["promoted", "alarm"]
    assert events["alarm"]["text"].startswith(f"{life.name}@1 did worse than expected on 2,000 predictions")
    assert api.get(f"/evaluations/{events['promoted']['evaluation']}")["row_count"] == 400
    assert life.log_loss(life.applicants(3000, slope=-2)) < 0.5  # the best possible is 0.45
    text = api.http.get("/metrics").text
    results = samples(text, "oddsmith_monitor_last_result")
    assert {key[1] for key in results if key[0] == life.name} == {"alarm", "promoted"}
    ended = datetime.fromisoformat(api.get(f"{life.path}/monitor")["last_run_at"]).timestamp()
    assert samples(text, "oddsmith_monitor_last_run_timestamp_seconds")[life.name,] == pytest.approx(
        ended, abs=1e-3
    )

    # The new version is judged neither on the old world's traffic nor against the old world's rows.
    life.live_through(life.applicants(500, slope=-2))
    assert life.run().keys() == {"healthy"}
    kept = [
        each.get("drift_check") is not None for each in life.events() if each["type"] in ("healthy", "alarm")
    ]
    assert kept == [False, True, True]
    assert not any(label in each["text"] for each in life.events() for label in ("sour", "sweet"))


@slow
def test_once_it_has_followed_a_drift_it_stops_raising_the_alarm(life):
    life.deploy(life.applicants(4000))
    life.put("monitor", retrain="on_alarm")
    life.live_through(life.applicants(4000, intercept=-3, shift=1))
    events = life.run()
    assert 'drifted too in "x"' in events["alarm"]["text"]
    assert "promoted" in events
    life.live_through(life.applicants(2000, intercept=-3, shift=1))
    assert life.run().keys() == {"healthy"}
    life.live_through(life.applicants(4000, shift=1))
    assert "worse than expected" in life.run()["alarm"]["text"]


@pytest.mark.parametrize("retrain", ["never", "always"])
def test_without_outcomes_a_model_is_not_called_healthy(life, retrain):
    life.deploy(life.applicants(200))
    life.put("monitor", retrain=retrain)
    rows = life.applicants(200)
    life.predict(rows)
    (text,) = (each["text"] for each in life.api.post(f"{life.path}/monitor/run")["items"])
    assert "None has a usable outcome" in text
    assert "window_days" in text
    life.tell(rows.ref.str.lower(), rows.y)
    assert "200 outcomes matched no prediction" in life.run()["failed"]["text"]
    assert life.api.get(f"{life.path}/monitor")["last_result"] == ["failed"]


@slow
def test_a_few_outcomes_do_not_make_a_model_healthy(life):
    life.deploy(life.applicants(200))
    life.put("monitor")
    life.live_through(life.applicants(2))
    assert "only 2 outcomes" in life.run()["failed"]["text"]


@slow
def test_outcomes_of_one_class_are_judged_where_the_others_have_settled(life):
    life.deploy(life.applicants(2000, intercept=-3))
    life.put("monitor", retrain="always")
    settled, recent = life.applicants(1500, intercept=-3), life.applicants(3000, intercept=-3)
    for rows in (settled, recent):
        life.predict(rows)
        life.tell(rows.ref[rows.y == "sour"], rows.y[rows.y == "sour"])
    assert "lean to some classes" in life.run()["failed"]["text"]
    assert life.versions("models") == [1]
    life.tell(settled.ref, settled.y)
    retrained, checked = life.run().values()
    assert (checked["type"], retrained["version"]) == ("healthy", 2)
    assert "On 300 test rows" in retrained["text"]
    assert "seem to be still missing" in retrained["text"]
    life.live_through(life.applicants(3000, slope=-2))  # the outcomes that never came block no later ones
    assert life.run().keys() == {"alarm", "promoted"}


def test_a_run_that_cannot_be_done_says_why(api, life):
    life.deploy(life.applicants(200), {"decision": {"rule": "threshold", "threshold": 0.4}})
    life.put("monitor", retrain="always")
    life.live_through(life.applicants(200).assign(y="sweet"))
    assert "more rows of each class" in life.run()["failed"]["text"]
    life.live_through(life.applicants(200).assign(y=["sour", "sweet", "sweet", "secret"] * 50))
    assert "decision rule" in life.run()["failed"]["text"]
    api.http.delete(f"/datasets/{life.name}", params={"all_versions": True})
    assert "dataset that has been deleted" in life.run()["failed"]["text"]
    assert life.versions("models") == [1]
    assert not any("secret" in each["text"] for each in life.events())


def test_a_columns_name_cannot_be_markup_in_a_chat(life):
    def renamed(rows):
        return rows.rename(columns={"x": "<!channel>"})

    life.deploy(renamed(life.applicants(300)), {"features": ["<!channel>", "other"]})
    life.put("monitor")
    life.live_through(renamed(life.applicants(300, shift=1)))
    assert "have drifted in 1 column," in life.run()["alarm"]["text"]


@slow
def test_it_clears_away_its_own_failures_and_nothing_that_a_person_used(api, life):
    def fail():
        life.live_through(life.applicants(100))
        return life.run()["gate_failed"]

    life.deploy(life.applicants(300))
    life.put("monitor", retrain="always", gate={"min": {"auc": 0.99999}, "max": {"log_loss": 0.01}})
    first, _, third = fail(), fail(), fail()
    assert (life.versions("models"), life.versions("datasets")) == ([1, 4], [1, 4])
    assert (
        api.get("/evaluations", model=life.name)["total"]
        == api.get("/drift-checks", model=life.name)["total"]
        == 1
    )
    problem(api.http.get(f"/evaluations/{first['evaluation']}"), 404)
    assert [each.get("evaluation") for each in life.events() if "gate" in each["type"]] == [
        None,
        None,
        third["evaluation"],
    ]

    life.log_loss(life.applicants(50), f"{life.name}@4")  # version 4 is tested,
    fail()
    for version in (5, 1):  # 5 is tried live,
        life.put("live", version=version)
    fail()
    api.post(f"{life.path}@6/predict", rows=records(life.applicants(1)))  # 6 answers a request,
    fail()
    api.post("/evaluations/cross-validation", dataset=life.name, target="y", algorithm="naive_bayes")
    fail()  # and only the dataset of 7 is used.
    api.post(f"{life.path}@8/score", dataset=f"{life.name}@1")  # Version 8 scores a dataset,
    fail()
    api.post(f"/datasets/{life.name}/select", where={"x": {"ge": 0}})  # rows are selected from that of 9,
    last = fail()
    api.http.delete(f"{life.path}@10")  # and a person deletes 10.
    fail()
    problem(api.http.get(f"/evaluations/{last['evaluation']}"), 404)
    assert life.versions("models") == [1, 4, 5, 6, 8, 11]
    assert life.versions("datasets") == [1, 4, 5, 6, 7, 8, 9, 11]
    assert life.rows().ref.is_unique
    assert len(life.rows()) == 1300


@slow
def test_an_unnamed_dataset_keeps_rows_that_have_left_the_recording(api, life):
    def fail():
        version = life.run()["gate_failed"]["version"]
        return api.get(f"{life.path}@{version}")["dataset"]

    life.train(dataset=api.upload(life.applicants(300))["id"])
    life.put("recording", id_column="ref")
    life.put("monitor", retrain="always", gate={"max": {"log_loss": 0.01}})
    first, replaced = life.live_through(life.applicants(100)), fail()
    life.put("recording", id_column="ref", keep_days=1e-9)
    eventually(lambda: not api.get(f"{life.path}/recording")["row_count"])
    life.put("recording", id_column="ref")
    life.live_through(life.applicants(100))
    grown = fail()
    problem(api.http.get(f"/datasets/{replaced}"), 404)
    api.http.delete(f"{life.path}@3")  # so that the next retraining starts from the first dataset again
    fail()
    rows = life.rows(grown)
    assert (len(rows), rows.ref[300:400].tolist()) == (500, first.ref.tolist())


@slow
def test_a_gate_that_does_not_promote_leaves_the_choice_to_a_person(life):
    life.deploy(life.applicants(300))
    life.put("monitor", retrain="on_alarm", gate={"promote": False})
    life.live_through(life.applicants(1000, slope=-2))
    assert f"PUT {life.path}/live" in life.run()["held_back"]["text"]
    assert life.live == 1


@slow
def test_texts_that_recur_in_the_traffic_do_not_stop_a_promotion(life):
    random = np.random.default_rng(0)

    def tickets(rows, teams):
        topics = random.integers(2, size=rows)
        details = [f"order {number} " * 2 for number in random.zipf(1.3, rows)]
        text = [
            f"please help me with my {('refund', 'parcel')[at]} of {more}"
            for at, more in zip(topics, details, strict=True)
        ]
        return life.applicants(rows).assign(text=text, y=np.array(teams)[topics])

    life.deploy(
        tickets(500, ["billing", "post"]), {"features": ["text"], "families": {"text": "multinomial"}}
    )
    life.put("monitor", retrain="on_alarm")
    life.live_through(tickets(1500, ["post", "billing"]))
    assert life.run().keys() == {"alarm", "promoted"}
