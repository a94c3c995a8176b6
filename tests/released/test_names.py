"""Every released name still works: routes, parameters, fields, values, flags, settings and Python methods.

Each `openapi.json` is what a release served, and the `names.txt` beside it has that release's other names.
Those of format 2 are in this folder, and later ones in their format's. Replies may gain fields, and lists of
values may gain values.
"""

import json
from pathlib import Path

import jsonschema_rs
import pytest

from tests.classifier.tables import LR, NB, mixed, records
from tests.released.names import public_names
from tests.released.record import COSTS, RECIPES
from tests.service import strict_json

RELEASED = json.loads(Path(__file__).with_name("openapi.json").read_text(encoding="utf-8"))
DOCUMENTS = sorted(Path(__file__).parent.glob("**/openapi.json"))
every_release = pytest.mark.parametrize("document", DOCUMENTS, ids=lambda path: path.parent.name)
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


def allowing_additions(node):
    """Return a schema that lets a reply have more fields and other values, but not lack a field."""
    if isinstance(node, list):
        return [allowing_additions(item) for item in node]
    if not isinstance(node, dict):
        return node
    return {
        "anyOf" if key == "oneOf" else key: allowing_additions(value)
        for key, value in node.items()
        if key != "enum" and (key, value) != ("additionalProperties", False)
    }


OPERATIONS = operations(RELEASED)
OPEN_COMPONENTS = allowing_additions(RELEASED["components"])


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
    call("select_from_dataset", {"where": {"y": {"eq": "c0"}}, "name": "released-some"}, ref=DATASET)
    call("append_to_dataset", FRAME[:3].to_csv(index=False).encode(), ref="released-some")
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
        call("list_effects", ref=name)


def use_models(call):
    use_model(call, "released-bayes", MULTICLASS | RECIPES["bayes"])
    use_model(call, "released-softmax", MULTICLASS | RECIPES["softmax"])
    use_model(call, "released-logit", BINARY | {"algorithm": LR, "l2": 0})
    use_model(call, "released-auto", BINARY)
    call("update_model", {"learn": ROWS}, ref="released-bayes")
    call("retrain_model", {"add": ROWS, "promote": False}, ref="released-logit")
    call("list_encoders")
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
    for operation_id in ("get_evaluation", "get_confusion_matrix", "list_confusions", "list_evaluated_rows"):
        call(operation_id, **found)
    curves = ["get_roc", "get_precision_recall"]
    if evaluation["kind"] != "predictions":
        curves.append("get_calibration")
    for operation_id in curves:
        call(operation_id, **found)
        call(operation_id, format="svg", **found)
    if evaluation["positive_class"] is not None:
        call("get_confusion_matrix", threshold=0.4, **found)
        call("get_gains", **found)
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


def use_traffic(call):
    model = {"name": "released-logit"}
    call("start_recording", {"id_column": "at"}, **model)
    call("predict", {"rows": [row | {"at": at} for at, row in enumerate(records(FRAME))]}, ref=model["name"])
    call("add_outcomes", {"rows": [{"id": 0, "label": "True"}]}, **model)
    call("get_recording", **model)
    call("make_traffic_dataset", {}, **model)
    call("stop_recording", **model)
    check = call("check_drift", {"model": model["name"], "dataset": DATASET})
    call("list_drift_checks", model=model["name"])
    for operation_id in ("get_drift_check", "get_drift_report", "delete_drift_check"):
        call(operation_id, id=check["id"])


def use_jobs(call, api):
    job = call("upload_dataset", b"x\n1\n", name="released-later", wait=0, status=202)
    api.ended(job["id"])
    call("get_job", job_id=job["id"])
    call("list_jobs", limit=10)
    call("delete_dataset", ref="released-later@1")
    job = call("cross_validate", MULTICLASS, wait=0, status=202)
    call("cancel_job", job_id=job["id"])


def test_every_released_route_takes_a_released_request_and_gives_the_released_fields(api):
    call = ReleasedClient(api.http)
    use_datasets(call)
    use_models(call)
    use_inference_protocol(call)
    use_evaluations(call)
    use_traffic(call)
    use_jobs(call, api)
    call("check_health")
    call("get_metrics")
    assert call.succeeded == OPERATIONS.keys()


def names_under(schema, document, path, within=()):
    """Yield the path of each field, type and value that a schema has, whatever its parts are called."""
    if reference := schema.get("$ref"):
        if reference not in within:
            named = document["components"]["schemas"][reference.rpartition("/")[2]]
            yield from names_under(named, document, path, (*within, reference))
        return
    values = schema.get("enum", [schema["const"]] if "const" in schema else [])
    yield from (f"{path} = {value!r}" for value in values)
    if "type" in schema and not values:
        yield f"{path}: {schema['type']}"
    parts = [(path, each) for key in ("anyOf", "oneOf", "allOf") for each in schema.get(key, [])]
    parts += [(f"{path}[]", each) for each in [schema.get("items"), *schema.get("prefixItems", [])]]
    parts.append((f"{path}.*", schema.get("additionalProperties")))
    for name, field in schema.get("properties", {}).items():
        yield f"{path}.{name}"
        parts.append((f"{path}.{name}", field))
    for inner, part in parts:
        if isinstance(part, dict):
            yield from names_under(part, document, inner, within)


def http_names(document):
    """Return each route's parameters, the fields and values that it takes, and the fields that it gives."""
    names = set()
    for operation in operations(document).values():
        route = f"{operation['method']} {operation['path']}"
        for parameter in operation.get("parameters", []):
            path = f"{route} {parameter['in']} {parameter['name']}"
            names |= {path, *names_under(parameter["schema"], document, path)}
        bodies = {"request": operation.get("requestBody", {})} | operation["responses"]
        for role, body in bodies.items():
            for media_type, content in body.get("content", {}).items():
                path = f"{route} {role} {media_type} "
                found = names_under(content.get("schema", {}), document, path)
                # A reply may narrow its types, and is held to them where the routes are called.
                names |= {path, *(each for each in found if role == "request" or ": " not in each)}
    return names


def required_in_requests(document):
    """Return the parameters, bodies and top-level fields that a request must have."""
    required = set()
    for operation in operations(document).values():
        route, body = (operation["method"], operation["path"]), operation.get("requestBody", {})
        required |= {
            (*route, each["name"]) for each in operation.get("parameters", []) if each.get("required")
        }
        if body.get("required"):
            required.add((*route, "a body"))
        reference = body.get("content", {}).get("application/json", {}).get("schema", {}).get("$ref", "")
        schema = document["components"]["schemas"].get(reference.rpartition("/")[2], {})
        required |= {(*route, name) for name in schema.get("required", [])}
    return required


@every_release
def test_every_released_parameter_field_and_value_is_still_offered(api, document):
    lost = http_names(json.loads(document.read_bytes())) - http_names(api.get("/openapi.json"))
    # The release described `encoder` as any boolean, but refused true.
    assert sorted(each for each in lost if not each.endswith(".encoder: boolean")) == []


@every_release
def test_no_released_route_requires_more(api, document):
    released = json.loads(document.read_bytes())
    routes = {(each["method"], each["path"]) for each in operations(released).values()}
    added = required_in_requests(api.get("/openapi.json")) - required_in_requests(released)
    assert [each for each in added if each[:2] in routes] == []


@every_release
def test_every_released_flag_setting_and_python_name_is_still_there(document):
    released = document.with_name("names.txt").read_text().splitlines()
    assert sorted(set(released) - public_names()) == []
