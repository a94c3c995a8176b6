import re
from base64 import b64encode

import pytest
from pydantic import ValidationError

from oddsmith.service.server import create_app
from oddsmith.service.settings import Settings
from oddsmith.service.web.access import AccessPolicy
from tests.service import problem, serve

FULL, SPARE, LIMITED = "full-key", "spare:key", "limited-key"
ROWS = {"rows": [{"text": "You have won a prize"}]}

OPEN = {"/health", "/v2/health/live", "/v2/health/ready", "/docs", "/openapi.json", "/docs/assets"}
ROUTES = [
    (method, route.path)
    for route in create_app(Settings(), local_only=True).routes
    for method in sorted(getattr(route, "methods", None) or ["GET"])
]


def bearer(key):
    return {"authorization": f"Bearer {key}"}


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('locked')}/oddsmith.db"
    keys = {"api_keys": f"{FULL}, {SPARE},", "predict_keys": LIMITED}
    with serve(url, "--demo", "--job-workers", "1", **keys) as api:
        yield api.http


@pytest.mark.parametrize(("method", "template"), ROUTES)
def test_a_route_is_closed_unless_listed_here(locked, method, template):
    # Naming everything "predict" shows that a path cannot pass for a prediction's by its ending.
    path = re.sub(r"{.*?}", "predict", template).replace("/docs/assets", "/docs/assets/swagger-ui.css")
    statuses = [
        locked.request(method, path, headers=headers).status_code
        for headers in ({}, bearer("wrong"), bearer(LIMITED), bearer(FULL))
    ]
    refusals = [status if status in (401, 403) else None for status in statuses]
    if template in OPEN:
        assert statuses == [200] * 4
    elif template == "/models/{ref}/predict" or template.startswith("/v2"):
        assert refusals == [401, 401, None, None]
    else:
        assert refusals == [401, 401, 403, None]


@pytest.mark.parametrize("path", ["/nothing", "/health/", "/health%0A", "/docs/assets/..%2F..%2Fmodels"])
def test_a_path_without_a_route_is_closed_too(locked, path):
    assert problem(locked.get(path), 401)["code"] == "missing_key"


def test_a_key_is_a_bearer_token_or_a_password(locked):
    assert locked.get("/models", headers={"authorization": f"bEARER  {SPARE}"}).status_code == 200
    assert locked.get("/models", auth=("anyone", SPARE)).status_code == 200
    assert locked.post("/models/spam-demo/predict", json=ROWS, auth=("", LIMITED)).status_code == 200
    assert problem(locked.get("/models", auth=("", LIMITED)), 403)["code"] == "predict_only_key"


@pytest.mark.parametrize(
    "header",
    [
        b"",
        b"Bearer",
        b"full-key",
        b"Token full-key",
        b"Bearer full-ke",
        b"Bearer full-key2",
        b"Bearer FULL-KEY",
        b"Bearer \xff\xfe",
        b"Basic full-key",
        b"Basic " + b64encode(b"full-key:"),
        b"Basic " + b64encode(b":\xff"),
    ],
)
def test_what_is_nearly_a_key_is_refused_and_not_repeated(locked, header):
    reply = locked.get("/models", headers={"authorization": header})
    assert problem(reply, 401)["code"] == "unknown_key"
    assert "full-ke" not in reply.text


@pytest.mark.parametrize(("path", "field"), [("/models", "detail"), ("/v2/models/spam-demo", "error")])
def test_a_refusal_makes_a_browser_ask(locked, path, field):
    reply = locked.get(path)
    assert [each.split()[0] for each in reply.headers.get_list("www-authenticate")] == ["Basic", "Bearer"]
    assert "Bearer KEY" in reply.json()[field]


def test_keys_allow_a_proxys_host_but_no_foreign_page(locked):
    proxied = bearer(FULL) | {"host": "models.example"}
    problem(locked.delete("/datasets/no", headers=proxied | {"origin": "https://models.example"}), 404)
    problem(locked.delete("/datasets/no", headers=proxied | {"origin": "https://site.example"}), 403)


def test_the_docs_offer_to_authorize(locked):
    document = locked.get("/openapi.json").json()
    assert document["security"] == [{name: []} for name in document["components"]["securitySchemes"]]
    for path, operations in document["paths"].items():
        for operation in operations.values():
            assert (operation.get("security") == []) == (path in OPEN) != ("401" in operation["responses"])


def test_predict_keys_alone_close_the_rest():
    policy = AccessPolicy(Settings(predict_keys=LIMITED), local_only=True)
    assert policy.refusal("GET", "/datasets", {}).status == 401


@pytest.mark.parametrize("keys", [",", " ", "secret one", "secr\u00e9t"])
def test_faulty_keys_stop_the_start_and_are_not_shown(monkeypatch, keys):
    monkeypatch.setenv("ODDSMITH_API_KEYS", keys)
    with pytest.raises(ValidationError, match="commas between") as refusal:
        Settings()
    assert "secr" not in str(refusal.value)


def test_settings_do_not_show_their_keys():
    assert FULL not in repr(Settings(api_keys=FULL, predict_keys=FULL))


def test_only_a_full_key_may_keep_rows_out_of_a_recording(locked):
    path = "/models/spam-demo/predict"
    for request in ({"json": ROWS | {"record": False}}, {"json": ROWS, "params": {"record": "false"}}):
        assert (
            problem(locked.post(path, headers=bearer(LIMITED), **request), 403)["code"] == "predict_only_key"
        )
        assert locked.post(path, headers=bearer(FULL), **request).is_success
    assert locked.post(path, headers=bearer(LIMITED), json=ROWS | {"record": True}).is_success
