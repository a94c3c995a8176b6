import asyncio
import gzip
import json
import struct
import zlib

import httpx
import pytest

from oddsmith.service.inference_protocol.inference import JSON_LENGTH
from oddsmith.service.server import create_app
from oddsmith.service.settings import Settings
from oddsmith.service.web.bodies import MAX_BODY_BYTES

INFER = "/v2/models/v2-cars/infer"


def tensor(name="weight", shape=(2,), datatype="FP64", data=(2500, 3500), **more):
    return {"name": name, "shape": shape, "datatype": datatype, "data": data, **more}


def error(reply, status=422):
    assert (reply.status_code, reply.headers["content-type"]) == (status, "application/json"), reply.text
    assert reply.json().keys() == {"error"}
    return reply.json()["error"]


def test_flat_and_nested_data_mean_the_same(cars, expected):
    wanted = expected("v2-numbers", weight=[2500, None], litres=[1.1, 2.3])
    for inputs in (
        [tensor("x", [2, 2], data=[2500, 1.1, None, 2.3])],
        [tensor("x", [2, 2], data=[[2500, 1.1], [None, 2.3]])],
        [
            tensor("litres", [2, 1], "BYTES", [["1.1"], ["2.3"]]),
            tensor("Weight", [2, 1], "INT32", [2500, None]),
        ],
    ):
        labels, posteriors = cars.post("/v2/models/v2-numbers/infer", inputs=inputs)["outputs"]
        assert labels["data"] == wanted["predict"]
        assert (posteriors["shape"], posteriors["data"]) == (
            [2, 2],
            [p for row in wanted["predict_proba"] for p in row],
        )


def test_no_rows_get_empty_outputs(cars):
    outputs = cars.post(INFER, inputs=[tensor(shape=[0], data=[])])["outputs"]
    assert [(each["shape"], each["data"]) for each in outputs] == [([0], []), ([0, 2], [])]


def test_warnings_are_gathered_and_bounded(cars):
    inputs = [
        tensor("maker", [200], "BYTES", [f"m{at}" for at in range(200)]),
        tensor("age", [200], data=[1] * 200),
    ]
    warnings = json.loads(
        cars.post(INFER, inputs=inputs, parameters={"explain": 3})["parameters"]["warnings"]
    )
    assert [each["code"] for each in warnings] == [
        *("unused_parameter", "unused_column", "missing_feature"),
        *["unseen_level"] * 97,
        "more_warnings",
    ]
    assert warnings[2]["rows"] == list(range(200))


FAULTY = {
    "too-few": ([tensor(shape=[3])], "takes 3 elements, but its data has 2"),
    "ragged": ([tensor(shape=[2, 1], data=[[1, 2], []])], "row 1 is not a list of 1"),
    "too-deep": ([tensor(data=[[1], [2]])], "element 1"),
    "unequal": ([tensor(), tensor("maker", [1], "BYTES", ["asia"])], "same number of rows"),
    "twice": ([tensor(), tensor()], "twice"),
    "wide-among-several": ([tensor(shape=[1, 2]), tensor("maker", [1], "BYTES", ["asia"])], "[rows, 1]"),
    "matrix-with-a-category": ([tensor("x", [1, 2])], "not all numbers"),
    "no-feature": ([tensor("x", datatype="BYTES", data=["a", "b"])], '"weight", "maker"'),
    "negative": ([tensor(shape=[-1])], "at least 0"),
    "three-axes": ([tensor(shape=[2, 1, 1])], "shape"),
    "datatype": ([tensor(datatype="FLOAT")], "FP64"),
    "out-of-range": ([tensor(datatype="INT8")], "INT8, which cannot hold its element 1"),
    "fraction": ([tensor(datatype="INT64", data=[1, 1.5])], "element 2"),
    "true-for-a-number": ([tensor(data=[1, True])], "element 2"),
    "bad-cell": ([tensor(datatype="BYTES", data=["1", "heavy"])], 'Row 2, column "weight"'),
    "no-data": ([tensor(data=None)], '"data"'),
    "base64": ([tensor(parameters={"content_type": "base64"})], "content_type"),
    "misspelt": ([tensor(paramters={})], 'Did you mean "parameters"?'),
    "none": ([], '"inputs"'),
}


@pytest.mark.parametrize("fault", FAULTY)
def test_a_faulty_tensor_is_named(cars, fault):
    inputs, named = FAULTY[fault]
    assert named in error(cars.http.post(INFER, json={"inputs": inputs}))


def test_a_matrix_must_be_as_wide_as_the_model(cars):
    reply = cars.http.post("/v2/models/v2-numbers/infer", json={"inputs": [tensor("x")]})
    assert "[rows, 2]" in error(reply)


@pytest.mark.parametrize(
    ("datatype", "raw", "size", "named"),
    [
        ("FP64", bytes(12), 12, "takes 16 bytes"),
        ("FP64", bytes(17), 16, "17 bytes follow"),
        ("FP64", bytes(8), 16, "8 bytes follow"),
        ("FP64", struct.pack("<2d", 1, float("inf")), 16, "Row 2"),
        ("BYTES", bytes(4), 4, "not 2 elements"),
        ("BYTES", bytes(12), 12, "not 2 elements"),
        ("BYTES", bytes(4) + b"\xff" * 4, 8, "not 2 elements"),
        ("BYTES", bytes(4) + b"\1\0\0\0\xff", 9, "not UTF-8 in its element 2"),
    ],
)
def test_faulty_binary_data_is_refused(cars, datatype, raw, size, named):
    inputs = [tensor(datatype=datatype, data=None, parameters={"binary_data_size": size})]
    head = json.dumps({"inputs": inputs}).encode()
    assert named in error(cars.http.post(INFER, content=head + raw, headers={JSON_LENGTH: str(len(head))}))


SOUND = json.dumps({"inputs": [tensor()]}).encode()


@pytest.mark.parametrize(
    ("body", "headers", "named"),
    [
        (SOUND, {JSON_LENGTH: "-1"}, JSON_LENGTH),
        (SOUND, {JSON_LENGTH: "9999"}, JSON_LENGTH),
        (SOUND, {"content-encoding": "gzip"}, "gzip stream"),
        (zlib.compress(SOUND)[:-2], {"content-encoding": "deflate"}, "deflate stream"),
        (zlib.compress(SOUND) + b"more", {"content-encoding": "deflate"}, "deflate stream"),
        (b'{"inputs": NaN, "id": "\\"\\"', {}, "not valid JSON"),
        (b"[]", {}, "JSON object"),
    ],
    ids=range(7),
)
def test_a_faulty_body_is_refused(cars, body, headers, named):
    assert named in error(cars.http.post(INFER, content=body, headers=headers))


def test_rows_cells_and_unpacked_bytes_are_bounded(cars):
    assert "10,000" in error(cars.http.post(INFER, json={"inputs": [tensor(shape=[10_001])]}), 413)
    assert "cells" in error(cars.http.post(INFER, json={"inputs": [tensor(shape=[10_000, 501])]}), 413)
    packed = gzip.compress(b" " * MAX_BODY_BYTES + SOUND, 1)
    assert "decompressed" in error(
        cars.http.post(INFER, content=packed, headers={"content-encoding": "gzip"}), 413
    )


@pytest.mark.parametrize(
    ("offer", "coding"), [("br, gzip", "gzip"), ("gzip;q=0, deflate", "deflate"), ("br", None)]
)
def test_a_reply_is_compressed_only_as_the_client_accepts(cars, offer, coding):
    inputs = [tensor(shape=[50], data=[2500] * 50)]
    reply = cars.http.post(INFER, json={"inputs": inputs}, headers={"accept-encoding": offer})
    assert (reply.headers.get("content-encoding"), reply.json()["model_version"]) == (coding, "1")


def test_errors_from_outside_the_routes_take_the_protocols_form(cars):
    assert "nowhere" in error(cars.http.get("/v2/models/nowhere"), 404)
    error(cars.http.get("/v2/models/v2-cars/versions/latest"), 404)
    error(cars.http.get("/v2/repository/index"), 404)
    error(cars.http.get("/v2?verbose=1"))
    error(refused := cars.http.get(INFER), 405)
    assert refused.headers["allow"] == "POST"
    error(cars.http.post(INFER, content=SOUND, headers={"origin": "https://elsewhere.example"}), 403)
    assert cars.http.get("/v2x").headers["content-type"] == "application/problem+json"


def test_so_does_a_fault_of_our_own(tmp_path):
    app = create_app(Settings(database_url=f"sqlite:///{tmp_path}/oddsmith.db"), local_only=True)
    app.state.models = None
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app, raise_app_exceptions=False))
    assert "log" in error(asyncio.run(client.get("http://localhost/v2/models/any")), 500)
