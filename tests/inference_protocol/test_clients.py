"""Triton's and KServe's own clients get what /predict gives."""

import json

import numpy as np
import pytest
from tritonclient import http as triton
from tritonclient.utils import triton_to_np_dtype

from tests.clients.environment import run_script

NUMBERS = [f"{kind}{bits}" for kind in ("INT", "UINT") for bits in (8, 16, 32, 64)] + [
    "FP16",
    "BF16",
    "FP32",
    "FP64",
]


@pytest.fixture
def client(cars):
    with triton.InferenceServerClient(cars.http.base_url.netloc.decode()) as client:
        yield client


def tensor(name, datatype, values, *, binary=True):
    array = np.array(values, triton_to_np_dtype(datatype))
    return triton.InferInput(name, list(array.shape), datatype).set_data_from_numpy(array, binary_data=binary)


def outputs(result):
    labels = [label.decode() if isinstance(label, bytes) else label for label in result.as_numpy("predict")]
    return {"predict": labels, "predict_proba": result.as_numpy("predict_proba").tolist()}


def test_triton_sees_health_and_metadata(client):
    assert client.is_server_live() and client.is_server_ready()
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    assert [client.is_model_ready("v2-cars", version) for version in ("", "2", "3")] == [True, True, False]
    metadata = client.get_model_metadata("v2-cars", "2")
    assert metadata["versions"] == ["1", "2"]
    assert [list(each.values()) for each in metadata["inputs"] + metadata["outputs"]] == [
        ["weight", "FP64", [-1]],
        ["maker", "BYTES", [-1]],
        ["predict", "BYTES", [-1]],
        ["predict_proba", "FP64", [-1, 2]],
    ]
    assert json.loads(metadata["parameters"]["classes"]) == ["bad", "gööd"]


@pytest.mark.parametrize("coding", [None, "gzip", "deflate"])
@pytest.mark.parametrize("binary", [True, False])
def test_triton_infers_in_every_form(client, expected, binary, coding):
    makers = ["größe", 'a "NaN" \\', ""] * 20
    inputs = [
        tensor("weight", "FP64", [2500, np.nan, 3500] * 20, binary=binary),
        tensor("maker", "BYTES", [[maker] for maker in makers], binary=binary),
    ]
    result = client.infer(
        "v2-cars", inputs, request_compression_algorithm=coding, response_compression_algorithm=coding
    )
    assert outputs(result) == expected("v2-cars", weight=[2500, None, 3500] * 20, maker=makers)
    [warning] = json.loads(result.get_response()["parameters"]["warnings"])
    assert (warning["code"], warning["rows"]) == ("unseen_level", list(range(1, 60, 3)))
    assert "NaN" in warning["message"]


@pytest.mark.parametrize(
    ("datatype", "binary"),
    [(each, binary) for each in NUMBERS for binary in (True, False) if binary or each != "BF16"],
)
def test_every_numeric_datatype_means_its_number(client, expected, datatype, binary):
    weights = [3, 200 if datatype.startswith("U") else -100]
    result = client.infer("v2-cars", [tensor("weight", datatype, weights, binary=binary)])
    assert outputs(result) == expected("v2-cars", weight=weights)


@pytest.mark.parametrize("binary", [True, False])
def test_booleans_are_true_and_false(client, binary):
    result = client.infer("v2-cars", [tensor("maker", "BOOL", [True], binary=binary)])
    assert "true" in result.get_response()["parameters"]["warnings"].lower()


@pytest.mark.parametrize("binary", [True, False])
def test_one_fp32_matrix_stands_for_all_features_and_finds_their_levels(client, expected, binary):
    result = client.infer(
        "v2-numbers", [tensor("input-0", "FP32", [[2500, 1.1], [3500, 2.3]], binary=binary)]
    )
    assert outputs(result) == expected("v2-numbers", weight=[2500, 3500], litres=[1.1, 2.3])
    assert "warnings" not in result.get_response()["parameters"]


def test_triton_picks_a_version_and_outputs(client, expected):
    inputs = [tensor("maker", "BYTES", ["asia"])]
    wanted = [
        triton.InferRequestedOutput("predict_proba"),
        triton.InferRequestedOutput("predict", binary_data=False),
    ]
    result = client.infer("v2-cars", inputs, model_version="2", outputs=wanted, request_id="mine")
    assert outputs(result) == expected("v2-cars@2", maker=["asia"]) != expected("v2-cars", maker=["asia"])
    reply = result.get_response()
    assert (reply["model_name"], reply["model_version"], reply["id"]) == ("v2-cars", "2", "mine")
    assert [(each["name"], "data" in each) for each in reply["outputs"]] == [
        ("predict_proba", False),
        ("predict", True),
    ]
    assert client.infer("v2-cars", inputs, outputs=wanted[:1]).as_numpy("predict") is None
    with pytest.raises(triton.InferenceServerException, match="classification"):
        client.infer("v2-cars", inputs, outputs=[triton.InferRequestedOutput("predict_proba", class_count=1)])


@pytest.mark.slow
def test_kserve(cars, expected):
    heard = run_script("kserve_rest.py", cars, "v2-cars")
    wanted = expected("v2-cars", weight=[2500, None], maker=["asia", "größe"]) | {"id": "mine"}
    assert heard["json"] == heard["binary"] == wanted
    assert (heard["live"], heard["ready"], heard["models"]) == (True, True, [True, False])
    assert '"nowhere"' in heard["error"]
