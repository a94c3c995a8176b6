"""A client generated from the released OpenAPI document can still send its requests and read the replies.

`openapi.json` is what the last release served at `/openapi.json`. Replace it only at a release.
"""

import json
from pathlib import Path

import jsonschema_rs
import pytest

from tests.classifier.tables import LR, NB, mixed, records
from tests.released.record import COSTS, RECIPES
from tests.service import strict_json

RELEASED = json.loads(Path(__file__).with_name("openapi.json").read_text(encoding="utf-8"))
FRAME = mixed(rows=60).assign(pair=lambda frame: frame.y == "c0", fold=lambda frame: frame.index % 3)
ROWS = records(FRAME[:3])
DATASET = "released-rows"
MULTICLASS = {"dataset": DATASET, "target": "y", "exclude": ["pair", "fold"]}
BINARY = {"dataset": DATASET, "target": "pair", "features": ["size", "kind"]}


def operations(document):
    return {
        operation["operationId"]: operation | {"method": method, "path": path}
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    }


def allowing_added_fields(node):
    if isinstance(node, list):
        return [allowing_added_fields(item) for item in node]
    if not isinstance(node, dict):
        return node
    kept = {key: value for key, value in node.items() if (key, value) != ("additionalProperties", False)}
    return {key: allowing_added_fields(value) for key, value in kept.items()}


OPERATIONS = operations(RELEASED)
OPEN_COMPONENTS = allowing_added_fields(RELEASED["components"])


def validate(value, schema, components):
    jsonschema_rs.Draft202012Validator(schema | {"components": components}).validate(value)


class ReleasedClient:
    """Calls an operation by its id, and holds the request and the reply to the released document."""

    def __init__(self, http):
        self.http = http
        self.succeeded = set()

    def __call__(self, operation_id, body=None, *, status=None, **parameters):
        operation = OPERATIONS[operation_id]
        places = {each["name"]: each["in"] for each in operation.get("parameters", [])}
        query = {name: value for name, value in parameters.items() if places[name] == "query"}
        if "wait" in places:
            query.setdefault("wait", 100)  # so that a busy machine gives the resource, and not its job
        if isinstance(body, dict):
            schema = operation["requestBody"]["content"]["application/json"]["schema"]
            validate(body, schema, RELEASED["components"])
            body = json.dumps(body)

        path = operation["path"].format(**parameters)
        reply = self.http.request(operation["method"], path, params=query, content=body)
        assert reply.status_code in ([status] if status else [200, 201, 204]), reply.text
        if reply.is_success:
            self.succeeded.add(operation_id)
        return self._read(reply, operation["responses"][str(reply.status_code)])

    def _read(self, reply, promised):
        if "content" not in promised:
            assert not reply.content
            return None
        media_type = reply.headers["content-type"].partition(";")[0]
        assert media_type in promised["content"]
        if not media_type.endswith("json"):
            return reply.content
        value = strict_json(reply)
        validate(value, promised["content"][media_type]["schema"], OPEN_COMPONENTS)
        return value


def use_datasets(call):
    call("upload_dataset", FRAME.to_csv(index=False).encode(), name=DATASET, types="text:text")
    call("list_datasets", name=DATASET)
    call("get_dataset", ref=DATASET)
    call("get_dataset_rows", ref=DATASET)
    for file_format in ("csv", "parquet"):
        call("get_dataset_rows", ref=DATASET, format=file_format)
    call("get_dataset", ref="released-nothing", status=404)
    call("upload_dataset", b"", status=422)


def use_model(call, name, recipe):
    model = call("train_model", recipe | {"name": name})
    call("list_models", name=name)
    call("get_model", ref=name)
    call("promote_model", {"version": 1}, name=name)
    call("predict", {"rows": [*ROWS, {"size": 1e6, "kind": "unseen"}], "explain": 3}, ref=name)
    call("predict", {"rows": [{"size": "large"}]}, ref=name, status=422)
    if model["algorithm"] == NB:
        call("get_distributions", ref=name)
        call("sample_model", {"count": 3, "seed": 0}, ref=name)
    else:
        call("list_coefficients", ref=name)


def use_models(call):
    use_model(call, "released-bayes", MULTICLASS | RECIPES["bayes"])
    use_model(call, "released-softmax", MULTICLASS | RECIPES["softmax"])
    use_model(call, "released-logit", BINARY | {"algorithm": LR, "l2": 0})
    use_model(call, "released-auto", BINARY)
    call("update_model", {"learn": ROWS}, ref="released-bayes")
    call("score_dataset", {"dataset": DATASET}, ref="released-logit")
    call("import_model", call("export_model", ref="released-bayes"), name="released-copy")
    call("delete_model", ref="released-copy@1")


def use_inference_protocol(call):
    model = {"name": "released-logit"}
    version = model | {"version": "1"}
    request = {"inputs": [{"name": "size", "shape": [2], "datatype": "FP64", "data": [0.5, 1.5]}]}
    call("infer", request, **model)
    call("infer_with_version", request, **version)
    call("get_model_metadata", **model)
    call("get_version_metadata", **version)
    call("check_model_ready", **model)
    call("check_version_ready", **version)
    call("infer", request, name="released-nothing", status=404)
    for operation_id in ("get_server_metadata", "check_server_live", "check_server_ready"):
        call(operation_id)


def use_evaluation(call, evaluation):
    found = {"id": evaluation["id"]}
    for operation_id in ("get_evaluation", "get_confusion_matrix", "list_evaluated_rows"):
        call(operation_id, **found)
    curves = ["get_roc", "get_precision_recall"]
    if evaluation["kind"] != "predictions":
        curves.append("get_calibration")
    for operation_id in curves:
        call(operation_id, **found)
        call(operation_id, format="svg", **found)
    if evaluation["positive_class"] is not None:
        call("get_confusion_matrix", threshold=0.4, **found)
        point = call("get_operating_point", min_sensitivity=0.5, **found)
        call("decide", {"decision": point["decision"]}, **found)


def use_evaluations(call):
    folds = {"resampling": {"method": "kfold", "folds": 3}}
    outside = {"dataset": DATASET, "target": "pair", "score": "size", "predicted": "flag"}
    bayes = call("cross_validate", BINARY | folds | {"algorithm": NB, "train_sizes": [20]})
    logit = call("cross_validate", BINARY | folds | {"algorithm": LR})
    one_out = {"algorithm": NB, "resampling": {"method": "leave_one_out"}, "decision": COSTS}
    others = [
        call("cross_validate", MULTICLASS | one_out),
        call("evaluate_model", {"model": "released-softmax", "dataset": DATASET}),
        call("evaluate_predictions", outside),
    ]
    for evaluation in (bayes, logit, *others):
        use_evaluation(call, evaluation)
    call("list_evaluations", limit=5)
    call("get_report", id=bayes["id"])
    call("compare_evaluations", id=bayes["id"], other=logit["id"])
    call("delete_evaluation", id=logit["id"])


def use_jobs(call, api):
    job = call("upload_dataset", b"x\n1\n", name="released-later", wait=0, status=202)
    api.ended(job["id"])
    call("get_job", job_id=job["id"])
    call("list_jobs", limit=10)
    call("delete_dataset", ref="released-later@1")
    job = call("cross_validate", MULTICLASS, wait=0, status=202)
    call("cancel_job", job_id=job["id"])


def test_the_replies_of_every_released_operation_fit_the_released_document(api):
    call = ReleasedClient(api.http)
    use_datasets(call)
    use_models(call)
    use_inference_protocol(call)
    use_evaluations(call)
    use_jobs(call, api)
    call("check_health")
    call("get_metrics")
    assert call.succeeded == OPERATIONS.keys()


@pytest.fixture(scope="module")
def document(api):
    return api.get("/openapi.json")


def parameters_of(operation, *, only_required=False):
    listed = operation.get("parameters", [])
    return {(each["in"], each["name"]) for each in listed if each.get("required") or not only_required}


def test_every_released_operation_takes_what_it_took(document):
    offered = operations(document)
    for name, then in OPERATIONS.items():
        now = offered[name]
        assert (now["method"], now["path"]) == (then["method"], then["path"]), name
        assert parameters_of(now) >= parameters_of(then), name
        assert parameters_of(now, only_required=True) <= parameters_of(then, only_required=True), name
        body_now, body_then = now.get("requestBody", {}), then.get("requestBody", {})
        assert body_now.get("content", {}).keys() >= body_then.get("content", {}).keys(), name
        assert body_then.get("required") or not body_now.get("required"), name


def schemas_under(node, found):
    """Adds to `found` the name of each released schema that `node` refers to, however indirectly."""
    if isinstance(node, dict):
        name = node.get("$ref", "").rpartition("/")[2]
        if name and name not in found:
            found.add(name)
            schemas_under(RELEASED["components"]["schemas"][name], found)
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            schemas_under(child, found)
    return found


def test_every_released_schema_keeps_its_name_fields_and_choices(document):
    in_requests = schemas_under([each.get("requestBody") for each in OPERATIONS.values()], set())
    for name, then in RELEASED["components"]["schemas"].items():
        now = document["components"]["schemas"][name]
        assert now.get("properties", {}).keys() >= then.get("properties", {}).keys(), name
        assert set(now.get("enum", ())) >= set(then.get("enum", ())), name
        if name in in_requests:
            assert set(now.get("required", ())) <= set(then.get("required", ())), name
