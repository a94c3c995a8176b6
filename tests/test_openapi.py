"""The API's description is complete, and true of the demo."""

import re

import pytest

from oddsmith.service.server import ROUTERS, create_app
from oddsmith.service.settings import Settings
from tests.service import serve

DOCUMENT = create_app(Settings(), local_only=True).openapi()
OPERATIONS = {
    operation["operationId"]: (method, path, operation)
    for path, methods in DOCUMENT["paths"].items()
    for method, operation in methods.items()
}
EXAMPLES = [name for name, (method, _, _) in OPERATIONS.items() if method != "delete"]


def resolved(schema):
    return (
        DOCUMENT["components"]["schemas"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    )


def examples(described):
    """The examples of a parameter or a body, wherever OpenAPI lets them stand."""
    named = [example["value"] for example in described.get("examples", {}).values()]
    single = [described["example"]] if "example" in described else []
    schema = described["schema"]
    return named or single or schema.get("examples") or resolved(schema).get("examples", [])


def test_operation_ids_are_the_functions_names_and_differ():
    routes = [route for router in ROUTERS for route in router.routes if route.include_in_schema]
    assert sorted(OPERATIONS) == sorted(route.endpoint.__name__ for route in routes)


@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_has_a_summary_and_typed_replies(name):
    _, path, operation = OPERATIONS[name]
    media_type, title = ("json", "InferenceError") if path.startswith("/v2") else ("problem+json", "Problem")
    assert operation["summary"]
    assert {"422", "503"} < operation["responses"].keys()
    for status, response in operation["responses"].items():
        if status >= "400":
            assert resolved(response["content"][f"application/{media_type}"]["schema"])["title"] == title
        elif status != "204":
            assert all(content["schema"] for content in response["content"].values())


def first_id(api, path):
    """For the ids that no example can know: what the first example of the same collection made."""
    if "/monitor/runs/" in path:
        return api.http.post("/models/spam-demo/monitor/run").headers["Location"].rpartition("/")[2]
    collection = "/" + path.split("/")[1]
    for name, (method, other, _) in OPERATIONS.items():
        if method == "post" and other.startswith(collection) and not api.get(collection, limit=0)["total"]:
            try_out(api, name)
    return api.get(collection)["items"][-1]["id"]


def try_out(api, name):
    method, path, operation = OPERATIONS[name]
    query = {}
    for parameter in operation.get("parameters", []):
        given = examples(parameter)
        if parameter["in"] == "path":
            path = path.replace(f"{{{parameter['name']}}}", given[0] if given else first_id(api, path))
        elif parameter["in"] == "query" and given:
            query[parameter["name"]] = given[0]
    bodies = [
        {
            "json" if media_type == "application/json" else "content": body,
            "headers": {"content-type": media_type},
        }
        for media_type, content in operation.get("requestBody", {}).get("content", {}).items()
        for body in examples(content)
    ]
    assert bodies or "requestBody" not in operation, "the body has no example"
    return [api.http.request(method, path, params=query, **body) for body in bodies or [{}]]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with serve(f"sqlite:///{tmp_path_factory.mktemp('demo')}/oddsmith.db", "--demo") as service:
        service.finish(service.http.put("/models/spam-demo/recording", json={}))
        service.finish(service.http.put("/models/spam-demo/monitor", json={}))
        yield service


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_examples_work_on_the_demo(demo, name):
    for reply in try_out(demo, name):
        assert reply.is_success, reply.text


def test_the_docs_need_no_internet(demo):
    assets = re.findall(r'(?:src|href)="([^"]+)"', demo.http.get("/docs").text)
    assets.remove("/")  # which is the link back to the console
    assert len(assets) == 3
    assert all(asset.startswith("/docs/") and demo.http.get(asset).is_success for asset in assets)
