"""The `vector` type, from a file to a prediction."""

import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pytest import approx
from tritonclient import http as triton

from tests.service import codes, problem

VECTORS = (np.random.default_rng(0).normal(size=(40, 4)) + np.arange(40)[:, None] % 2 * 3).round(3)
ROWS = [{"v": None if at == 5 else each, "y": "ab"[at % 2]} for at, each in enumerate(VECTORS.tolist())]
TYPES = {"types": "v:vector"}


def parquet(rows, kind):
    """With other nested columns before the vectors."""
    columns = {
        "tags": [[{"a": 1, "b": "x"}]] * len(rows),
        "v": pa.array([row["v"] for row in rows], kind),
        "y": [row["y"] for row in rows],
    }
    pq.write_table(pa.table(columns), file := io.BytesIO(), row_group_size=7)
    return file.getvalue()


def csv(spell):
    return pd.DataFrame([row | {"v": row["v"] and spell(row["v"])} for row in ROWS])


FILES = {
    "json": ROWS,
    "parquet": parquet(ROWS, pa.list_(pa.float64())),
    "single precision": parquet(ROWS, pa.large_list(pa.float32())),
    "fixed size": parquet(ROWS, pa.list_(pa.float32(), 4)),
    "csv": csv(json.dumps),
    "csv of numpy arrays": csv(np.array),
    "csv from postgres": csv(lambda vector: "{" + ",".join(map(str, vector)) + "}"),
}


def rows_of(api, dataset):
    return api.get(f"/datasets/{dataset['id']}/rows")["items"]


@pytest.fixture(scope="module")
def model(api):
    dataset = api.upload(ROWS, name="vectors", **TYPES)
    return api.post(
        "/models", name="vectors", dataset=dataset["id"], target="y", algorithm="logistic_regression"
    )


@pytest.mark.parametrize("form", FILES)
def test_every_form_gives_the_same_vectors(api, form):
    dataset = api.upload(FILES[form], **TYPES)
    assert dataset["columns"][0] == {
        "name": "v",
        "type": "vector",
        "missing": 1,
        "distinct": 39,
        "dimensions": 4,
    }
    assert rows_of(api, dataset) == ROWS
    assert codes(dataset) <= {"columns_left_out"}


@pytest.mark.parametrize("form", ["json", "parquet", "csv", "csv of numpy arrays"])
def test_vectors_that_are_not_declared_draw_a_warning(api, form):
    (warning,) = (each for each in api.upload(FILES[form])["warnings"] if each["code"] == "looks_like_vector")
    assert 'types="v:vector"' in warning["message"]


def test_other_lists_draw_none(api):
    assert "looks_like_vector" not in codes(
        api.upload({"tags": [["a", "b"]] * 9, "ids": [list(range(at)) for at in range(9)]})
    )


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_an_export_reads_back_the_same(api, model, form):
    file = api.http.get("/datasets/vectors@1/rows", params={"format": form}).content
    assert rows_of(api, api.upload(file, **TYPES)) == ROWS


@pytest.mark.parametrize(
    ("cell", "fault"),
    [
        ([1, 2, 3], "has 3 numbers, and those of this column have 4"),
        ([], "has 0 numbers"),
        ([1, None, 3, 4], "Number 2 of the vector is NaN"),
        ("[1, 2, NaN, 4]", "Number 3 of the vector is NaN"),
        ([1, 2, 3, 1e200], "Number 4 of the vector is beyond"),
        ("[1. 2. ... 3. 4.]", "printed with"),
        ([[1, 2], [3, 4]], "not a vector"),
        ([1, 2, 3, True], "not a vector"),
        (7, "not a vector"),
    ],
)
def test_a_bad_vector_is_refused_with_its_place(api, model, cell, fault):
    rows = [{"v": cell, "y": "a"}, *ROWS]
    replies = [
        api.http.post("/datasets", params=TYPES, json=rows),
        api.http.post("/datasets/vectors/append", json=rows),
        api.http.post("/models/vectors/predict", json={"rows": rows}),
    ]
    for detail in (problem(reply)["detail"] for reply in replies):
        assert detail.startswith('Row 1, column "v"') and fault in detail


def test_a_bad_vector_in_parquet_is_refused_too(api):
    for cell, fault in (([1.0], "has 1 numbers"), ([1.0, 2, np.nan, 4], "NaN")):
        file = parquet([*ROWS, {"v": cell, "y": "a"}], pa.list_(pa.float32()))
        detail = problem(api.http.post("/datasets", params=TYPES, content=file))["detail"]
        assert detail.startswith("Row 41") and fault in detail


def test_a_parquet_column_of_nested_lists_is_no_vector(api):
    file = parquet([{"v": [[1.0, 2.0]], "y": "a"}], pa.list_(pa.list_(pa.float32())))
    assert "flat lists" in problem(api.http.post("/datasets", params=TYPES, content=file))["detail"]


def test_a_dataset_of_vectors_grows_and_is_selected_from(api):
    api.upload(ROWS[:10], name="growing-vectors", **TYPES)
    api.finish(
        api.http.post(
            "/datasets/growing-vectors/append", content=parquet(ROWS[10:20], pa.list_(pa.float32()))
        )
    )
    grown = api.finish(
        api.http.post("/datasets/growing-vectors/append", params={"dataset": api.upload(ROWS[20:])["id"]})
    )
    assert rows_of(api, grown) == ROWS
    assert rows_of(api, api.post("/datasets/growing-vectors/select", where={"v": {"missing": True}})) == [
        ROWS[5]
    ]
    assert "holds vectors" in api.refused("/datasets/growing-vectors/select", where={"v": {"gt": 1}})
    assert api.http.get(f"/ui/datasets/{grown['id']}").is_success


def test_every_way_of_asking_gives_the_same_posteriors(api, model):
    found = api.post("/models/vectors/predict", rows=[{"v": each} for each in VECTORS[:5].tolist()])[
        "predictions"
    ]
    expected = np.array([list(each["posteriors"].values()) for each in found])
    as_csv = api.http.post(
        "/models/vectors/predict",
        content=csv(json.dumps)[:5].to_csv(index=False),
        headers={"Content-Type": "text/csv"},
    )
    assert as_csv.json()["predictions"] == found
    scored = api.post("/models/vectors/score", dataset=api.upload(ROWS[:5])["id"])
    assert [row["p_a"] for row in rows_of(api, scored)] == expected[:, 0].tolist()
    assert api.get("/v2/models/vectors")["inputs"] == [{"name": "v", "datatype": "FP64", "shape": [-1, 4]}]
    with triton.InferenceServerClient(api.http.base_url.netloc.decode()) as client:
        for name, is_binary in (("v", True), ("v", False), ("input-0", True)):
            tensor = triton.InferInput(name, [5, 4], "FP32").set_data_from_numpy(
                VECTORS[:5].astype("f4"), is_binary
            )
            assert client.infer("vectors", [tensor]).as_numpy("predict_proba") == approx(expected, abs=1e-6)
    short = {"name": "v", "shape": [1, 3], "datatype": "FP32", "data": [1, 2, 3]}
    assert "[rows, 4]" in api.http.post("/v2/models/vectors/infer", json={"inputs": [short]}).json()["error"]
    assert api.http.get(f"/ui/models/{model['id']}").is_success


def test_recorded_vectors_become_a_dataset_and_are_checked_for_drift(api):
    dataset = api.upload([row | {"size": at % 3} for at, row in enumerate(ROWS)], **TYPES)["id"]
    api.post("/models", name="recorded-vectors", dataset=dataset, target="y", algorithm="naive_bayes")
    api.finish(api.http.put("/models/recorded-vectors/recording", json={}))
    for count in (2, 80):
        vectors = {
            "name": "v",
            "shape": [count, 4],
            "datatype": "FP64",
            "data": (np.resize(VECTORS, (count, 4)) + 50).tolist(),
        }
        sizes = {"name": "size", "shape": [count], "datatype": "INT32", "data": [1] * count}
        api.post("/v2/models/recorded-vectors/infer", inputs=[sizes, vectors])
    recorded = [row["v"] for row in rows_of(api, api.post("/models/recorded-vectors/traffic"))]
    assert recorded == (VECTORS[np.r_[:2, :40, :40]] + 50).tolist()
    (period,) = api.post("/drift-checks", model="recorded-vectors")["periods"]
    assert [each["drifted"] for each in period["features"] if each["name"] == "v"] == [True]
