import json
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from pytest import approx

from oddsmith.service.db import tables
from oddsmith.service.db.database import connect
from oddsmith.service.traffic import snapshot
from oddsmith.service.traffic.schemas import TimeWindow
from tests.datasets.asking import append
from tests.service import codes, eventually, problem
from tests.traffic.asking import POINTS, deploy, predict, row_count, tell, traffic


def test_every_answer_is_kept_however_it_was_asked_for(api, name):
    model, before = deploy(api, name, id_column="ref"), datetime.now(UTC).replace(tzinfo=None)
    reply = api.post(f"/models/{name}/predict", rows=[{"REF": 7, "x": "1.5", "kind": " p "}], top=1)
    assert (reply["warnings"], reply["predictions"][0]["id"]) == ([], 7)
    made = predict(api, model["id"], {"x": 5})[0]["id"]
    api.http.post(
        f"/models/{name}@1/predict", content=b"ref,x\n007,2\n", headers={"content-type": "text/csv"}
    )
    inputs = [
        {"name": "x", "shape": [1], "datatype": "FP64", "data": [6]},
        {"name": "ref", "shape": [1], "datatype": "INT64", "data": [8]},
    ]
    assert json.loads(api.post(f"/v2/models/{name}/infer", inputs=inputs)["parameters"]["ids"]) == ["8"]
    many = [{"ref": f"m{n}", "x": n, "kind": 3} for n in range(3000)]
    predict(api, name, {"ref": "bad", "x": "much"}, *many, on_error="row")
    assert problem(api.http.post(f"/models/{name}/predict", json={"rows": [{"x": "much"}]}))

    kept = traffic(api, name)
    assert [row["prediction_id"] for row in kept] == ["7", made, "007", "8", *(row["ref"] for row in many)]
    assert (
        before <= datetime.fromisoformat(kept[0].pop("served_at")) <= datetime.now(UTC).replace(tzinfo=None)
    )
    p_a = reply["predictions"][0]["posteriors"]["a"]
    expected = {
        "prediction_id": "7",
        "model_version": 1,
        "x": 1.5,
        "kind": "p",
        "ref": "7",
        "predicted_label": "a",
        "p_a": p_a,
        "p_b": approx(1 - p_a),
        "y": None,
    }
    assert list(kept[0].items()) == list(expected.items())
    assert (kept[-1]["x"], kept[-1]["kind"], row_count(api, name)) == (2999, "3", 3004)


def test_a_requests_own_id_column_is_answered_and_stands_in_for_the_recordings(api, name):
    deploy(api, name, id_column="ref")
    rows = [{"x": 1, "ref": "r", "own": "o1"}, {"x": 1, "own": "o2"}]
    reply = api.post(f"/models/{name}/predict", rows=rows, id_column="own")
    assert [each["id"] for each in reply["predictions"]] == ["o1", "o2"]
    assert codes(reply) == {"other_id_recorded"}
    assert [row["prediction_id"] for row in traffic(api, name)] == ["r", "o2"]


def test_outcomes_come_early_late_or_twice_and_ids_match_as_text(api, name):
    deploy(api, name, id_column="ref")
    assert tell(api, name, [(1, "a"), ("2", "a"), ("x", "a"), ("x", "B ")]) == {"received": 4}
    predict(api, name, *({"ref": ref, "x": 1} for ref in ("1", 2.0, "x", "X", 1, "01")))
    sent = api.http.post(
        f"/models/{name}/outcomes", content=b"y;ref\r\nb;2\r\n", headers={"content-type": "text/csv"}
    )
    assert sent.json() == {"received": 1}
    assert [row["y"] for row in traffic(api, name)] == ["a", "b", "b", None, "a", None]
    assert [row["prediction_id"] for row in traffic(api, name, labelled=False)] == ["X", "01"]
    assert len(traffic(api, name, labelled=True)) == 4
    assert codes(tell(api, name, [("X", "c")])) == {"unseen_label"}


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([{"id": 1, "label": 0}, {"id": 2, "label": "maybe"}], 'Row 2, column "label"'),
        ([{"id": 1, "label": 0}, {"id": " ", "label": 1}], 'Row 2, column "id"'),
        ([{"id": 1, "label": None}], "missing"),
        ([{"id": 1, "outcome": 1}], '"outcome"'),
    ],
)
def test_outcomes_that_do_not_fit_are_refused_whole(api, name, rows, words):
    deploy(api, name, POINTS | {"y": [0, 0, 1, 1] * 5})
    assert words in api.refused(f"/models/{name}/outcomes", rows=rows)
    assert api.get(f"/models/{name}/recording")["outcome_count"] == 0


def test_what_needs_a_recording_says_so(api, name):
    model = api.post(
        "/models", name=name, dataset=api.upload(POINTS)["id"], target="y", algorithm="naive_bayes"
    )
    assert "id" not in predict(api, name, {"x": 1})[0]
    assert "PUT" in api.refused(f"/models/{name}/outcomes", status=409, rows=[{"id": 1, "label": "a"}])
    assert "PUT" in api.refused(f"/models/{name}/traffic", status=409)
    for method in ("GET", "DELETE"):
        assert problem(api.http.request(method, f"/models/{name}/recording"), 404)["code"] == "not_recording"
    for ref, status in ((model["id"], 422), (f"{name}@1", 422), ("nobody", 404)):
        assert problem(api.http.put(f"/models/{ref}/recording", json={}), status)
    deploy(api, name)
    assert "no recorded predictions" in api.refused(f"/models/{name}/traffic")


def test_a_window_of_time_includes_its_start_and_not_its_end(api, name):
    deploy(api, name)
    for x in range(3):
        predict(api, name, {"x": x})
    middle = traffic(api, name)[1]["served_at"]
    assert [row["x"] for row in traffic(api, name, **{"from": middle})] == [1, 2]
    assert [row["x"] for row in traffic(api, name, before=middle)] == [0]
    assert "span of time" in api.refused(f"/models/{name}/traffic", before="2020-01-01")


def test_a_window_that_has_just_ended_has_the_rows_that_were_still_in_a_buffer(api, name, monkeypatch):
    deploy(api, name)
    database, now = connect(api.database_url), datetime.now(UTC)
    monkeypatch.setattr(snapshot, "SETTLING_SECONDS", 3600)
    monkeypatch.setattr(snapshot, "sleep", lambda _: predict(api, name, {"x": 1}) and row_count(api, name))
    counts = [
        snapshot.RecordingSnapshot.take(database, name, TimeWindow(before=before)).row_count
        for before in (None, now + timedelta(days=1), now + timedelta(minutes=30))
    ]
    assert counts == [0, 0, 1]


def test_a_number_that_the_model_read_as_missing_is_recorded_so(api, name):
    deploy(api, name)
    odd, absent = predict(api, name, {"x": -999, "kind": "p"}, {"x": None, "kind": "p"})
    assert odd["posteriors"] == absent["posteriors"]
    assert [row["x"] for row in traffic(api, name)] == [None, None]


def test_versions_with_other_features_and_classes_share_one_table(api, name):
    deploy(api, name, id_column="ref")
    predict(api, name, {"ref": 1, "x": 1, "kind": "p"})
    tell(api, name, [(1, "a")])
    deploy(api, name, {"X": list("uvuv"), "served_at": [1, 2, 3, 5], "y": [0, 1, 0, 2]}, id_column="ref")
    predict(api, name, {"ref": 2, "X": "u", "served_at": 1})
    tell(api, name, [(2, 2.0)])
    assert api.http.delete(f"/models/{name}@1").is_success
    first, second = traffic(api, name)
    assert [(row["X"], row["kind"], row["served_at"], row["y"]) for row in (first, second)] == [
        ("1", "p", None, "a"),
        ("u", None, 1, "2"),
    ]
    assert (first["p_0"], second["p_a"], first["p_a"] + first["p_b"]) == (0, 0, approx(1))
    check = api.post("/drift-checks", model=name, period="day")
    assert (check["time_column"], check["periods"][0]["row_count"]) == ("served_at_2", 1)
    assert "other_features" in codes(check)


def test_traffic_is_trained_on_and_appended_like_any_dataset(api, name):
    model = deploy(api, name)
    answered = predict(api, name, *({"x": x, "kind": "p"} for x in (1, 2, 5, 6)))
    tell(api, name, [(each["id"], each["label"]) for each in answered])
    dataset = api.post(f"/models/{name}/traffic")
    for source in (dataset, append(api, dataset, dataset=dataset["id"])):
        trained = api.post("/models", dataset=source["id"], target="y", algorithm="naive_bayes")
        assert trained["recipe"]["features"] == ["x", "kind"]
    assert api.post("/models", dataset=dataset["id"], target="y", features=["p_a"], algorithm="naive_bayes")[
        "features"
    ]
    assert append(api, model["dataset"], dataset=dataset["id"])["row_count"] == 24


def test_a_recipes_time_weight_and_group_are_kept_so_that_its_traffic_can_be_retrained_on(api, name):
    extra = {"day": [f"{day}.01.2024" for day in range(10, 30)], "w": [2] * 20, "shop": list("st") * 10}
    roles = {"time_column": "day", "weight_column": "w", "group_column": "shop"}
    dataset = api.upload(POINTS | extra, name=name)["id"]
    api.post("/models", name=name, dataset=dataset, target="y", algorithm="naive_bayes", **roles)
    api.finish(api.http.put(f"/models/{name}/recording", json={}))
    rows = [
        {"x": 1, "kind": "p", "DAY": "02.03.2024", "w": 0.5, "shop": 7},
        {"x": 6, "kind": "p", "DAY": "soon"},
    ]
    reply = api.post(f"/models/{name}/predict", rows=rows)
    assert reply["warnings"] == []
    tell(api, name, [(each["id"], each["label"]) for each in reply["predictions"]])
    sent, bare = traffic(api, name)
    assert (sent["day"], sent["w"], sent["shop"]) == ("2024-03-02", 0.5, "7")
    assert (bare["day"], bare["w"], bare["shop"]) == (bare["served_at"], 1, None)
    append(api, name, dataset=api.post(f"/models/{name}/traffic")["id"])
    assert api.post(f"/models/{name}/retrain")["row_count"] == 22


def test_a_time_column_that_is_a_feature_too_stays_missing_and_can_be_retrained_on(api, name):
    dataset = api.upload(POINTS | {"day": [f"2024-01-{day}" for day in range(10, 30)]}, name=name)["id"]
    recipe = {"algorithm": "naive_bayes", "time_column": "day", "families": {"day": "calendar"}}
    api.post("/models", name=name, dataset=dataset, target="y", **recipe)
    api.finish(api.http.put(f"/models/{name}/recording", json={}))
    answered = predict(api, name, {"x": 1, "day": "2024-03-02T05:00+02:00"}, {"x": 6})
    tell(api, name, [(each["id"], each["label"]) for each in answered])
    sent, bare = traffic(api, name)
    assert (sent["day"], bare["day"]) == ("2024-03-02T03:00:00", None)
    assert api.post(f"/models/{name}/retrain", traffic={}, half_life=10)["row_count"] == 22


def stored_batches(api, name):
    query = sa.select(tables.recordings.c.id).where(tables.recordings.c.name == name)
    database = connect(api.database_url)
    with database.read() as connection:
        recording = connection.scalar(query)

    def count():
        with database.read() as connection:
            return connection.scalar(
                sa.select(sa.func.count()).where(tables.recorded_batches.c.recording_id == recording)
            )

    return count


@pytest.mark.parametrize("path", ["/recording", "?all_versions=true", "@1"])
def test_stopping_or_deleting_the_name_erases_all_even_the_buffer(api, name, path):
    deploy(api, name)
    count = stored_batches(api, name)
    tell(api, name, [(predict(api, name, {"x": 1})[0]["id"], "a")])
    assert row_count(api, name) == 1
    predict(api, name, {"x": 2})
    assert api.http.delete(f"/models/{name}{path}").status_code == 204
    assert count() == 0
    deploy(api, name)
    assert (row_count(api, name), count()) == (0, 0)


def test_rows_past_keep_days_are_erased_and_a_change_keeps_the_rest(api, name):
    deploy(api, name)
    count = stored_batches(api, name)
    tell(api, name, [(predict(api, name, {"x": 1})[0]["id"], "a")])
    assert api.finish(api.http.put(f"/models/{name}/recording", json={"keep_days": 1}))["row_count"] == 1
    api.finish(api.http.put(f"/models/{name}/recording", json={"keep_days": 1e-7}))
    eventually(lambda: count() == 0)
    assert api.get(f"/models/{name}/recording") == {
        "name": name,
        "id_column": None,
        "keep_days": 1e-7,
        "columns": [],
        "row_count": 0,
        "outcome_count": 0,
    }
