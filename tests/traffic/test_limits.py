"""Ids, labels and cells that are too long to record."""

import hashlib
import json
import time

import pyarrow as pa
import pytest
import sqlalchemy as sa

from oddsmith.service.db.database import connect
from oddsmith.service.traffic.batches import OUTCOMES, StoredBatch, add_batches, list_batches, read_batches
from oddsmith.service.traffic.recordings import find_setting
from tests.service import codes, problem
from tests.traffic.asking import CSV, POINTS, deploy, message, predict, row_count, tell, traffic

NOTES = POINTS | {
    "note": [f"the {word} words of a longer note, number {n}" for n, word in enumerate("ab" * 10)]
}


def cut(text, limit):
    return f"{text[: limit - 65]}#{hashlib.sha256(text.encode()).hexdigest()}"


@pytest.mark.parametrize("column", ["id", "label"])
@pytest.mark.parametrize("as_csv", [False, True])
def test_an_outcome_with_a_long_id_or_label_is_refused_by_its_row(api, name, column, as_csv):
    deploy(api, name)
    rows = [{"id": "1", "label": "a"} | {column: "é" * length} for length in (1000, 1001)]
    lines = "id,label\n" + "".join(f"{row['id']},{row['label']}\n" for row in rows)
    body = {"content": lines, "headers": CSV} if as_csv else {"json": {"rows": rows}}
    detail = problem(api.http.post(f"/models/{name}/outcomes", **body))["detail"]
    assert detail.startswith(f'Row 2, column "{column}"') and "1,000" in detail
    assert api.get(f"/models/{name}/recording")["outcome_count"] == 0


def test_a_predictions_long_id_is_shortened_to_one_that_outcomes_can_use(api, name):
    deploy(api, name, id_column="ref")
    ids = ["é" * 1000, "é" * 1000 + "1", "é" * 1000 + "2"]
    short = [ids[0], cut(ids[1], 1000), cut(ids[2], 1000)]
    reply = api.post(f"/models/{name}/predict", rows=[{"ref": each, "x": 1, "kind": "p"} for each in ids])
    assert [each["id"] for each in reply["predictions"]] == short and "row 2" in message(reply, "id_cut")
    reply = api.post(f"/models/{name}/predict", rows=[{"ref": ids[1], "x": 1}], id_column="ref")
    assert (reply["predictions"][0]["id"], codes(reply)) == (ids[1], {"id_cut"})
    inputs = [{"name": key, "shape": [1], "datatype": "BYTES", "data": [ids[2]]} for key in ("ref", "kind")]
    said = api.post(f"/v2/models/{name}/infer", inputs=inputs)["parameters"]
    assert json.loads(said["ids"]) == short[2:] and "id_cut" in said["warnings"]
    tell(api, name, zip(short, "aab", strict=True))
    assert [row["y"] for row in traffic(api, name)] == list("aabab")


@pytest.mark.parametrize("beside", [0, 60])
def test_a_long_cell_is_scored_whole_and_recorded_in_part_with_warnings(api, name, beside):
    dataset = api.upload(NOTES | {"shop": list("stuv") * 5}, types="note:text")["id"]
    api.post("/models", name=name, dataset=dataset, target="y", algorithm="naive_bayes", group_column="shop")
    limits = {"kind": 10_000, "note": 1_000_000, "shop": 10_000}
    fitting = {"x": 1} | {column: "é" * limit for column, limit in limits.items()}
    long = {"x": 1} | {column: fitting[column] + " b" for column in limits}
    unrecorded = predict(api, name, long)[0]["posteriors"]
    api.finish(api.http.put(f"/models/{name}/recording", json={}))
    others = [{"x": 2}] * beside
    assert codes(api.post(f"/models/{name}/predict", rows=[fitting, *others])) == set()
    reply = api.post(f"/models/{name}/predict", rows=[long, *others])
    assert reply["predictions"][0]["posteriors"] == unrecorded
    assert [(each["code"], each["column"]) for each in reply["warnings"]] == [
        ("cell_cut", key) for key in limits
    ]
    kept = [row for row in traffic(api, name) if row["x"] == 1]
    for column, limit in limits.items():
        assert [row[column] for row in kept] == [fitting[column], cut(long[column], limit)]
    for made in (api.post(f"/models/{name}/traffic"), api.post("/drift-checks", model=name)):
        assert '3 in "kind", "note", "shop"' in message(made, "cell_cut")


def test_what_an_earlier_release_recorded_past_the_limits_still_joins(api, name):
    deploy(api, name, id_column="ref")
    predict(api, name, *({"ref": n, "x": 1, "kind": "p"} for n in range(3)))
    assert row_count(api, name) == 3
    database, ids = connect(api.database_url), ["i" * 2**20 + str(n) for n in range(3)]
    with database.read() as connection:
        recording = find_setting(connection, name).id
    ((_, rows),) = read_batches(database, list_batches(database, sa.column("recording_id") == recording))
    rows = rows.set_column(1, "id", pa.array(ids)).set_column(5, "", pa.array(["k" * 2**20, None, "p"]))
    outcomes = pa.record_batch({"at": [time.time()] * 2, "id": ids[1:], "label": ["b", "l" * 2**20]})
    with database.write() as connection:
        add_batches(
            connection, [StoredBatch.of(recording, 1, rows), StoredBatch.of(recording, OUTCOMES, outcomes)]
        )
    found = {row["ref"]: (row["kind"], row["y"]) for row in traffic(api, name)}
    assert [found[cut(each, 1000)] for each in ids] == [
        (cut("k" * 2**20, 10_000), None),
        (None, "b"),
        ("p", cut("l" * 2**20, 1000)),
    ]
    assert api.post("/drift-checks", model=name)["periods"][0]["labelled_rows"] == 2


@pytest.mark.parametrize(
    ("body", "headers", "code"),
    [
        (b'{"rows": [%b1]}' % (b"1," * 100_000), {}, "too_many_rows"),
        (b"id,label\n" + b"1\n" * 100_001, CSV, "too_many_rows"),
        (json.dumps({"rows": [dict.fromkeys(range(50_001))]}).encode(), {}, "too_many_columns"),
    ],
)
def test_outcomes_are_counted_before_they_are_read(api, name, body, headers, code):
    deploy(api, name)
    assert (
        problem(api.http.post(f"/models/{name}/outcomes", content=body, headers=headers), 413)["code"] == code
    )


def test_a_list_is_given_back_as_an_id_only_if_it_is_short(api, name):
    deploy(api, name)
    assert predict(api, name, {"x": 1, "key": [1, 2]}, id_column="key")[0]["id"] == [1, 2]
    rows = [{"x": 1, "key": 1}, {"x": 1, "key": [[1] * 1000]}]
    assert api.refused(f"/models/{name}/predict", rows=rows, id_column="key").startswith(
        'Row 2, column "key"'
    )
