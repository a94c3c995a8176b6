"""Which ids match, who is told of those that do not, and how traffic keeps them."""

import json

import pyarrow as pa
import pytest

from oddsmith.service.traffic.ids import join_keys
from tests.datasets.asking import append, cells, rows
from tests.service import codes, problem
from tests.traffic.asking import CSV, POINTS, deploy, message, predict, tell, traffic

UUID = "3f2504e0-4f89-41d3-9a0c-0305e82c3301"


def test_only_spellings_of_one_number_or_one_uuid_match():
    groups = [
        ["17", "17.0", "17.000"],
        ["-17", "-17.0"],
        ["0", "0.0"],
        ["9007199254740993", "9007199254740993.0"],
        [UUID, UUID.upper(), UUID.title()],
        [UUID.replace("-", ""), UUID.replace("-", "").upper()],
        *(
            [each]
            for each in ("017", "017.0", "170", "17.", "17.01", "17.5", "17.50", "1.17.0", "v17.0", "v17")
        ),
        *([each] for each in ("9007199254740992", "1e3", "1000", "ab", "AB", UUID + "a", UUID + "A")),
    ]
    ids, found = [each for group in groups for each in group], {}
    for each, key in zip(ids, join_keys(pa.array(ids)).to_pylist(), strict=True):
        found.setdefault(key, []).append(each)
    assert list(found.values()) == groups


def test_ids_match_in_either_direction_and_the_latest_spelling_wins(api, name):
    deploy(api, name, id_column="ref")
    ids = [17, "18.0", UUID, "007", 2**53, 2**53 + 1, 2**70 + 1]
    predict(api, name, *({"ref": each, "x": 1} for each in ids))
    tell(api, name, [(17, "b"), (18, "b"), (7, "b")])
    lines = f"id,label\n17.0,a\n{UUID.upper()},a\n{2**53 + 1}.0,b\n{2**70 + 1},a\n"
    api.finish(api.http.post(f"/models/{name}/outcomes", content=lines, headers=CSV))
    assert [(row["prediction_id"], row["y"]) for row in traffic(api, name)] == list(
        zip(map(str, ids), ["a", "b", "a", None, None, "b", "a"], strict=True)
    )


def test_unmatched_outcomes_are_counted_and_a_check_keeps_only_the_form_of_one(api, name):
    deploy(api, name, id_column="ref")
    predict(api, name, *({"ref": n, "x": n} for n in range(4)))
    tell(api, name, [("Ord-71", "a"), ("Ord-72", "a"), ("Ord-71", "b")])
    refusal = api.refused(f"/models/{name}/traffic", labelled=True)
    assert "2 outcomes match no" in refusal and "Ord-7" not in refusal
    tell(api, name, [(1, "a"), (1, "b")])
    for body in ({}, {"labelled": True}, {"labelled": False}):
        told = message(api.post(f"/models/{name}/traffic", **body), "unmatched_outcomes")
        assert told.startswith("2 outcomes match no") and '"Ord-71"' in told
    check = api.post("/drift-checks", model=name)
    told = message(check, "unmatched_outcomes")
    assert told.startswith("2 outcomes match no") and '"Aaa-99"' in told and "Ord-7" not in json.dumps(check)


def test_an_outcome_of_another_window_or_version_is_not_unmatched(api, name):
    deploy(api, name, id_column="ref")
    tell(api, name, [("long ago", "a")])
    for ref in range(3):
        predict(api, name, {"ref": ref, "x": 1})
    deploy(api, name, {"z": POINTS["x"], "y": POINTS["y"]}, id_column="ref")
    predict(api, name, {"ref": 3, "z": 1})
    tell(api, name, [(ref, "a") for ref in range(4)])
    times = [row["served_at"] for row in traffic(api, name)]
    assert codes(api.post(f"/models/{name}/traffic", **{"from": times[1], "before": times[2]})) == set()
    assert message(api.post("/drift-checks", model=name), "unmatched_outcomes").startswith(
        "1 outcome matches"
    )


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({"id": 1, "ref": 2, "label": "a"}, 'both "id" and "ref"'),
        ({"id": 1, "label": "a", "y": "b"}, 'both "label" and "y"'),
        ({"id": 2.0**60, "label": "a"}, "lost digits"),
    ],
)
def test_outcomes_that_could_be_joined_wrongly_are_refused(api, name, row, words):
    deploy(api, name, id_column="ref")
    detail = api.refused(f"/models/{name}/outcomes", rows=[{"id": 0, "label": "a"}, row])
    assert words in detail and detail.startswith("Row 2")


def test_the_traffics_own_rows_can_be_sent_back_as_outcomes(api, name):
    deploy(api, name, {"id": POINTS["kind"], "x": POINTS["x"], "y": POINTS["y"]}, id_column="ref")
    made = predict(api, name, {"id": "p", "x": 1, "ref": "17.0"}, {"id": "p", "x": 1})[1]["id"]
    sent = [row | {"y": label} for row, label in zip(traffic(api, name), "ab", strict=True)]
    api.post(f"/models/{name}/outcomes", rows=sent)
    assert [row["y"] for row in traffic(api, name)] == ["a", "b"]
    api.post(f"/models/{name}/outcomes", rows=[{"id": made, "ref": 5, "label": "a", "y": "A"}])
    assert [row["y"] for row in traffic(api, name)] == ["a", "a"]


def recorded(api, name, column, ids, **recipe):
    api.upload({column: ids} | POINTS, name=name)
    api.post("/models", name=name, dataset=name, target="y", algorithm="naive_bayes", **recipe)
    api.finish(api.http.put(f"/models/{name}/recording", json={"id_column": column}))


@pytest.mark.parametrize(
    ("column", "old", "new", "recipe"),
    [
        ("loan", [f"L{n}" for n in range(20)], "l3", {}),
        ("loan", list(range(100, 120)), 7, {}),
        ("loan", [f"{n:03}" for n in range(20)], "077", {}),
        ("loan", [str(2**60 + n) for n in range(20)], str(2**60 + 21), {}),
        ("loan", list(range(100, 120)), 7, {"features": ["x", "loan"]}),
        ("loan", [f"L{n}" for n in range(20)], "L77", {"group_column": "loan"}),
        *((own, [f"L{n}" for n in range(20)], "L77", {}) for own in ("prediction_id", "served_at", "p_a")),
    ],
)
def test_traffic_is_appended_with_its_ids_and_replaces_rows_by_them(api, name, column, old, new, recipe):
    recorded(api, name, column, old, **{"features": ["x"]} | recipe)
    predict(api, name, {column: old[-1], "x": 8}, {column: new, "x": 9})
    tell(api, name, [(old[-1], "a"), (new, "b")])
    served = api.post(f"/models/{name}/traffic")
    for _ in range(2):
        grown = append(api, name, dataset=served["id"], key=column)
        assert cells(api, grown, column) == [*old, new]
    assert [(row["x"], row["kind"], row["y"]) for row in rows(api, grown)[-2:]] == [
        (8, "p", "a"),
        (9, None, "b"),
    ]
    assert cells(api, append(api, name, dataset=served["id"]), column)[-2:] == [old[-1], new]
    assert api.post("/drift-checks", model=name, period="day")["periods"][0]["row_count"] == 2


@pytest.mark.parametrize("new", ["007", str(2**53 + 1)])
def test_an_id_that_no_number_can_hold_is_not_changed_by_an_append(api, name, new):
    recorded(api, name, "loan", list(range(1, 21)), features=["x"])
    predict(api, name, {"loan": new, "x": 1})
    grown = append(api, name, dataset=api.post(f"/models/{name}/traffic")["id"], key="loan")
    assert cells(api, grown, "loan") == [*map(str, range(1, 21)), new]


def test_an_id_that_we_made_is_left_out_of_a_column_of_numbers(api, name):
    recorded(api, name, "loan", list(range(1, 21)), features=["x"])
    predict(api, name, {"loan": "21.0", "x": 1}, {"x": 2})
    served = api.post(f"/models/{name}/traffic")["id"]
    assert (
        "key is missing"
        in problem(api.http.post(f"/datasets/{name}/append?dataset={served}&key=loan"))["detail"]
    )
    assert cells(api, append(api, name, dataset=served), "loan")[-2:] == [21, None]


def test_ids_fill_a_feature_of_their_name_in_the_versions_that_lack_it(api, name):
    recorded(api, name, "loan", list(range(1, 21)), features=["x"])
    predict(api, name, {"loan": 21, "x": 1})
    recipe = {"target": "y", "algorithm": "naive_bayes", "features": ["x", "loan"], "promote": True}
    api.post("/models", name=name, dataset=name, **recipe)
    predict(api, name, {"loan": 22, "x": 1})
    assert [row["loan"] for row in traffic(api, name)] == [21, 22]
