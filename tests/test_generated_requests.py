"""schemathesis makes requests from the API's description: none gets a 5xx, or a reply off its schema.

FUZZ_EXAMPLES sets how many requests each operation gets.
"""

import os
import time
from functools import cache

import numpy as np
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from oddsmith.service.server import create_app
from oddsmith.service.settings import Settings
from tests.conftest import empty_store
from tests.service import serve

pytestmark = pytest.mark.slow

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 12))
# A plain job on these rows takes a tenth of this, and a longer one is cancelled.
JOB_SECONDS = 0.5
ALGORITHMS = ("naive_bayes", "logistic_regression")
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]
DOCUMENT = create_app(Settings(), local_only=True).openapi()
SCHEMA = schemathesis.openapi.from_dict(DOCUMENT)
OPERATIONS = {each.ok().definition.raw["operationId"]: each.ok() for each in SCHEMA.get_all_operations()}
MOSTLY = st.sampled_from([True, True, True, True, True, False])


def table(count=40):
    random = np.random.default_rng(0)
    return [
        {
            "size": None if row == 7 else round(random.normal(row % 2), 2),
            "count": int(random.poisson(2)),
            "colour": str(random.choice(["red", "green", "blue"])),
            "text": " ".join(random.choice(["free", "prize", "lunch", "soon", "call", "home"], 6)),
            "guess": round(random.random(), 2),
            "y": ["no", "yes"][row % 2],
        }
        for row in range(count)
    ]


@pytest.fixture(scope="module")
def service(backend, tmp_path_factory):
    store = empty_store(backend, tmp_path_factory.mktemp("store"))
    with store as url, serve(url, "--job-workers", "1") as api:
        yield api


@pytest.fixture(scope="module")
def real(service):
    """For each field that names something, values that exist. Random ones would all end in a 404."""
    rows = table()
    dataset = service.upload(rows, types="text:text")["id"]
    recipes = [
        {"dataset": dataset, "target": target, "algorithm": algorithm}
        for target in ("y", "colour")
        for algorithm in ALGORITHMS
    ]
    models = [service.post("/models", name="served", promote=False, **recipe)["id"] for recipe in recipes]
    evaluations = [service.post("/evaluations/cross-validation", **recipe)["id"] for recipe in recipes[:3]]
    evaluations.append(service.post("/evaluations/test", model=models[0], dataset=dataset)["id"])
    service.finish(service.http.put("/models/served/recording", json={}))
    service.post("/models/served/predict", rows=rows)
    return {
        "drift-check": [service.post("/drift-checks", model=models[0], dataset=dataset)["id"]],
        "dataset": [dataset],
        "model": models,
        "evaluation": evaluations,
        "job_id": [job["id"] for job in service.get("/jobs")["items"]],
        "target": ["y", "colour", "count"],
        "class": ["yes", "no", "red"],
        "column": ["count", *rows[0]],
        "rows": [rows[:1], rows],
        # Whole bodies, where chance would seldom make one that works.
        "import_model": [service.get(f"/models/{model}/export") for model in models],
        "update_model": [{"decision": {"rule": "max_posterior"}}],
        "decide": [{"decision": {"rule": "max_posterior"}}],
        "sample_model": [{"count": 3}],
        "upload_dataset": [b"x,y\n1,a\n2.5,b\n"],
        "append_to_dataset": [b"size,y\n1,no\n"],
        "add_outcomes": [{"rows": [{"id": 1, "label": "no"}]}],
        "evaluate_model": [{"model": models[0], "dataset": dataset}],
        "evaluate_predictions": [{"dataset": dataset, "target": "y", "score": "guess"}],
    }


def candidates(name, service, real):
    """Real values for one operation: for fields of its path, and for fields of its body."""
    collection = OPERATIONS[name].path.split("/")[1].removesuffix("s")
    refs = real.get(collection, [])
    names = ["served"]
    if name == "list_coefficients":
        refs = refs[::-1]  # a regression first
    if name == "stop_recording":
        recipe = {"dataset": real["dataset"][0], "target": "y", "algorithm": "naive_bayes"}
        names = [service.post("/models", name="spare", **recipe)["name"]]
        service.finish(service.http.put("/models/spare/recording", json={}))
    job_ids = real["job_id"]
    if "monitor" in name:
        service.finish(service.http.put("/models/served/monitor", json={}))
    if name == "get_monitor_run":
        job_ids = [service.ended(service.http.post("/models/served/monitor/run?wait=0").json()["id"])["id"]]
    if name.startswith("delete"):
        recipe = {"dataset": real["dataset"][0], "target": "y", "algorithm": "naive_bayes"}
        spare = {
            "dataset": lambda: service.upload(table(2)),
            "model": lambda: service.post("/models", **recipe),
            "evaluation": lambda: service.post("/evaluations/cross-validation", **recipe),
            "drift-check": lambda: service.post("/drift-checks", model="served", dataset=recipe["dataset"]),
        }
        refs = [spare[collection]()["id"]]
    in_path = dict.fromkeys(("ref", "id", "other"), refs)
    in_path |= {"name": names, "version": ["1", "2", "3"], "job_id": job_ids}
    columns, classes = real["column"], real["class"]
    in_body = {field: real[field] for field in ("dataset", "model", "target", "class", "column", "rows")}
    in_body |= dict.fromkeys(("weight_column", "group_column", "key", "time_column"), columns)
    in_body |= {field: [columns[:1], columns[1:4]] for field in ("features", "exclude", "columns")}
    in_body |= dict.fromkeys(("learn", "forget", "add"), real["rows"] + real["dataset"])
    in_body |= {"positive_class": classes, "score": ["guess", "size"], "predicted": ["y"], "version": [1, 2]}
    in_body |= {"reference": real["dataset"]}
    in_body |= {"inputs": [[{"name": "size", "shape": [1], "datatype": "FP64", "data": [0.5]}]]}
    return (
        in_path,
        in_body,
        {"families": columns, "priors": classes, "loss": classes, "rows": columns, "where": columns},
    )


def grounded(value, draw, values, keys, field=None):
    """The generated value, with most of its names swapped for real ones."""
    if field in values and draw(MOSTLY):
        return draw(st.sampled_from(values[field]))
    if isinstance(value, list):
        return [grounded(item, draw, {}, keys, field) for item in value]
    if not isinstance(value, dict):
        return value
    if field in keys:
        return {
            draw(st.sampled_from(keys[field])): grounded(item, draw, {}, keys, field == "loss" and field)
            for item in value.values()
        }
    return {key: grounded(item, draw, values, keys, key) for key, item in value.items()}


def hasten(case, draw):
    """A generated job may be very long, and `auto` is so even on a few rows."""
    if "202" in case.operation.definition.raw["responses"]:
        case.query = (case.query or {}) | {"wait": draw(st.sampled_from([JOB_SECONDS, 0]))}
    if case.path in ("/models", "/evaluations/cross-validation") and isinstance(case.body, dict):
        case.body = {"algorithm": draw(st.sampled_from(ALGORITHMS))} | case.body


def settle(service, job):
    """Ends the job, so that it does not keep the worker from the next."""
    deadline = time.monotonic() + JOB_SECONDS
    while job["status"] in ("queued", "running") and time.monotonic() < deadline:
        time.sleep(0.01)
        job = service.get(f"/jobs/{job['id']}")
    error = service.post(f"/jobs/{job['id']}/cancel")["error"]
    assert error is None or error["status"] < 500


def plain_case(name, service, real):
    """Return a request that must succeed: it has only what is required, and names only what exists."""
    operation, (in_path, in_body, _) = OPERATIONS[name], candidates(name, service, real)
    parts = {"path_parameters": {each.name: in_path[each.name][0] for each in operation.path_parameters}}
    if content := operation.definition.raw.get("requestBody", {}).get("content"):
        media_type = "application/json" if "application/json" in content else "application/octet-stream"
        if name in real:
            body = real[name][0]
        else:
            schema = DOCUMENT["components"]["schemas"][
                content[media_type]["schema"]["$ref"].rpartition("/")[2]
            ]
            body = {field: in_body[field][0] for field in schema.get("required", [])}
            if "algorithm" in schema["properties"]:  # `auto` would take seconds
                body["algorithm"] = ALGORITHMS[0]
        parts |= {"media_type": media_type, "body": body}
    return operation.Case(**parts)


def send(service, case):
    """Send a request, check its reply against the API's description, and return the reply."""
    reply = case.call_and_validate(base_url=str(service.http.base_url), checks=CHECKS, timeout=120)
    if reply.status_code == 202:
        settle(service, reply.json())
    return reply


@pytest.fixture(scope="module")
def fuzz(service, real):
    """Give a function that tries an operation, only once, and returns the generated requests' statuses."""

    @cache
    def fuzz(name):
        reply = send(service, plain_case(name, service, real))
        assert reply.status_code < 300, reply.text
        in_path, in_body, keys = candidates(name, service, real)
        cases = st.one_of([OPERATIONS[name].as_strategy(generation_mode=mode) for mode in GenerationMode])
        statuses = []

        @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        @given(cases, st.data())
        def send_generated(case, data):
            case.path_parameters = grounded(case.path_parameters, data.draw, in_path, {})
            case.body = grounded(case.body, data.draw, in_body, keys)
            case.body = data.draw(st.one_of(*map(st.just, real.get(name, [])), st.just(case.body)))
            hasten(case, data.draw)
            statuses.append(send(service, case).status_code)

        send_generated()
        return statuses

    return fuzz


@pytest.mark.parametrize("name", OPERATIONS)
def test_no_request_gets_a_server_error_or_an_undescribed_reply(fuzz, name):
    assert fuzz(name)


def test_generated_requests_get_past_the_refusals_of_most_operations(fuzz):
    """Chance decides whether one operation's few requests do, but not whether most operations' do."""
    refused = [name for name in OPERATIONS if min(fuzz(name)) >= 300]
    assert len(refused) < len(OPERATIONS) / 5, refused
