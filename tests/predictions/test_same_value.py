"""What is sent to the service means what it meant in the upload."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tests.service import codes

NB = "naive_bayes"


def trained(api, table, target="y", **recipe):
    return api.post("/models", dataset=api.upload(table)["id"], target=target, algorithm=NB, **recipe)


def predictions(api, model, *rows, **options):
    return api.post(f"/models/{model['id']}/predict", rows=rows, **options)["predictions"]


@pytest.mark.parametrize("number", [2**53 + 1, 2**64 + 1, -(2**63) - 1, 10**30 + 1])
def test_a_whole_number_keeps_its_digits(api, number):
    model = trained(api, {"x": [number, number + 1] * 10, "y": list("ab") * 10})
    (prediction,) = predictions(api, model, {"x": number}, explain=1)
    assert prediction["posteriors"]["a"] == approx(11 / 12)
    fewer = api.post(f"/models/{model['id']}/update", forget=[{"x": number, "y": "a"}])
    assert fewer["row_count"] == 19


def test_a_long_cost_is_still_a_number(api):
    model = trained(api, {"x": list("pq"), "y": list("ab")})
    decision = {"rule": "min_loss", "loss": {"b": {"a": 10**25}}, "default_loss": 1}
    assert predictions(api, model, {"x": "p"}, decision=decision)[0]["label"] == "b"


@pytest.mark.parametrize(
    "family", ["categorical", "binned", {"family": "bernoulli", "threshold": 0.1}, "gaussian"], ids=str
)
@pytest.mark.parametrize("kind", ["parquet", "csv", "widened"])
def test_a_float32_is_the_same_in_each_of_its_decimals(api, family, kind):
    # The two common values get bins of their own, whose edges touch them.
    x = np.float32([0.1, 0.7] * 10 + [0.05, 0.3, 0.4, 0.5, 0.6, 0.8, 0.9, 1.1, 1.2, 1.3])
    frame = pd.DataFrame({"x": x, "y": list("ab") * 10 + list("bbababbaba")})
    files = {"parquet": frame.to_parquet(), "csv": frame, "widened": frame.astype({"x": float})}
    model, cells = trained(api, files[kind], families={"x": family}), frame[["x"]][:2]
    short = [each["posteriors"]["a"] for each in predictions(api, model, {"x": 0.1}, {"x": 0.7})]
    assert short[0] > 0.5 > short[1]
    for rows in (cells.to_dict("records"), json.loads(cells.to_json(orient="records"))):
        assert [each["posteriors"]["a"] for each in predictions(api, model, *rows)] == approx(short)
    tensor = {"name": "x", "shape": [2], "datatype": "FP32", "data": cells.x.tolist()}
    assert api.post(f"/v2/models/{model['id']}/infer", inputs=[tensor])["outputs"][1]["data"][::2] == approx(
        short
    )
    forget = frame[:2].to_dict("records")
    assert api.post(f"/models/{model['id']}/update", forget=forget)["row_count"] == 28


@pytest.mark.parametrize("nothing", [None, {}])
@pytest.mark.parametrize("uploaded_too", [False, True])
def test_nested_rows_are_sent_as_they_were_uploaded(api, nothing, uploaded_too):
    rows = [{"place": {"town": "pq"[n % 2]}, "tags": ["rs"[n % 2], "t"], "y": "ab"[n % 2]} for n in range(20)]
    model = trained(api, rows + [{"place": nothing, "y": "a"}, {"place": nothing, "y": "b"}] * uploaded_too)
    town, tags = predictions(
        api, model, {"place": {"town": "q"}, "tags": None}, {"place": nothing, "tags": ["s", "t"]}, explain=1
    )
    assert (town["posteriors"]["b"], tags["posteriors"]["b"]) == approx((11 / 12, 11 / 12))
    assert codes(town) == codes(tags) == set()
    assert tags["explanation"]["contributions"][0]["value"] == '["s", "t"]'


def test_a_target_after_an_empty_column_is_found_by_its_place(api):
    model = trained(api, b"0.5,1,a\n1.5,3,a\n0.5,5,b\n1.5,7,b\n", "column_3")
    tested = api.post("/evaluations/test", model=model["id"], dataset=api.upload(b",2,a\n,6,b\n,7,b\n")["id"])
    assert (tested["metrics"]["accuracy"]["value"], codes(tested)) == (1, {"missing_feature"})
