import asyncio
from typing import Annotated, Literal

import httpx
import pytest
from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from pydantic import Field
from starlette.exceptions import HTTPException

from oddsmith.errors import InvalidInputError, OddsmithError
from oddsmith.service.web.bodies import MAX_BODY_BYTES, MAX_DEPTH, parse_json
from oddsmith.service.web.offloading import Offloader
from oddsmith.service.web.problems import answer_error
from oddsmith.service.web.routing import make_router
from oddsmith.service.web.schemas import Name, RequestSchema
from oddsmith.service.web.workers import WorkerPool
from tests.service import problem


class Folds(RequestSchema):
    method: Literal["kfold"]
    folds: int = Field(ge=2)


class Holdout(RequestSchema):
    method: Literal["holdout"]


class Order(RequestSchema):
    target: str
    name: Name | None = None
    alpha: float | Literal["auto"] = 1
    splits: list[Annotated[Folds | Holdout, Field(discriminator="method")]] = Field(default_factory=list)


@pytest.fixture(scope="module")
def send():
    router = make_router("/orders", "orders")

    @router.post("")
    def place(order: Order, urgent: bool = False) -> str:
        return order.target

    app = FastAPI(routes=router.routes)
    app.state.offloader = Offloader(WorkerPool(1, "oddsmith", "info"))
    for kind in (OddsmithError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, answer_error)
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
    return lambda method, path, **options: asyncio.run(client.request(method, path, **options))


@pytest.mark.parametrize("label", ["", "application/x-www-form-urlencoded", "text/plain; charset=latin-1"])
def test_json_is_read_whatever_its_label(send, label):
    body = '\ufeff{"target": "é\\u0000"}'.encode()
    assert send("POST", "/orders", content=body, headers={"content-type": label}).json() == "é\0"


FAULTY = {
    "empty": (b"", "empty"),
    "cut-off": (b'{\n"target": ', "line 2"),
    "not-utf8": (b"\xff\xfe\x00", "UTF-8"),
    "nan": (b'{"target": "y", "alpha": NaN}', "finite"),
    "nan-in-quotes": (b'{"target": "y", "alpha": "nan"}', '"alpha"'),
    "overflow": (b'{"target": "y", "alpha": 1e999}', "finite"),
    "half-a-character": (b'{"target": "\\ud83d"}', "surrogate"),
    "deep": (b'{"target": ' + b"[" * 500 + b"]" * 500 + b"}", "nested"),
    "list": (b"[]", "The body must be a JSON object."),
    "null": (b"null", "The body"),
    "misspelt": (b'{"taget": "y"}', 'Field "taget" is not known here'),
    "huge-key": (b'{"%s": 1}' % (b"k" * 10**6), "kkk..."),
    "in-a-union": (b'{"target": "y", "splits": [{"method": "kfold", "folds": 1}]}', '"splits[0].folds" must'),
    "absent": (b'{"target": "y", "splits": [{"method": "kfold"}]}', '"splits[0].folds" is required'),
    "huge-tag": (b'{"target": "y", "splits": [{"method": "%s"}]}' % (b"k" * 10**6), "kfold"),
    "many": (b'{"target": "y", "splits": [%s1]}' % (b"1," * 5000), '"splits[0]" must be'),
    "many-keys": (b'{%s"target": "y"}' % b"".join(b'"k%d": 1,' % n for n in range(5000)), "further faults"),
    "true-for-a-number": (b'{"target": "y", "alpha": true}', '"alpha"'),
    "bad-name": (b'{"target": "y", "name": "ds_1"}', '"ds_1" cannot be a name'),
}


@pytest.mark.parametrize("fault", FAULTY)
def test_a_faulty_body_gets_a_short_reply_that_names_the_fault(send, fault):
    body, named = FAULTY[fault]
    detail = problem(send("POST", "/orders", content=body))["detail"]
    assert named in detail
    assert len(detail) < 1000


def test_a_body_is_bounded_even_when_its_length_is_not_declared(send):
    async def pieces():
        yield b" " * MAX_BODY_BYTES
        yield b"{}"

    problem(send("POST", "/orders", content=pieces()), 413)


@pytest.mark.parametrize("others", [b"", b"{}," * 50, b"1," * 50, b"[]," * 50])
def test_depth_is_bounded_exactly_among_rows(others):
    def body(depth):
        return b'{"rows": [%b{"x": %b}]}' % (others, b"[" * (depth - 3) + b"]" * (depth - 3))

    assert parse_json(body(MAX_DEPTH)).keys() == {"rows"}
    with pytest.raises(InvalidInputError, match="nested"):
        parse_json(body(MAX_DEPTH + 1))


def test_depth_is_bounded_exactly():
    deepest = b"[" * MAX_DEPTH + b"]" * (MAX_DEPTH - 1) + b", []]"
    assert parse_json(deepest)
    with pytest.raises(InvalidInputError, match="nested"):
        parse_json(b'{"a": %s}' % deepest)


@pytest.mark.parametrize("query", ["urgnt=1", "urgent=perhaps", "urgent=1&urgent=0"])
def test_a_faulty_query_is_refused(send, query):
    assert '"urgent"' in problem(send("POST", f"/orders?{query}", json={"target": "y"}))["detail"]


def test_unknown_routes_and_methods_get_problems_too(send):
    assert problem(send("GET", "/nowhere"), 404)["code"] == "not_found"
    assert problem(send("PUT", "/orders"), 405)["code"] == "method_not_allowed"
