"""This module serves the OpenAPI document, and Swagger UI from a package's files, which needs no internet."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from oddsmith.service.web.access import OPEN_PATHS
from oddsmith.service.web.documents import hash_source

DOCUMENT = "/openapi.json"
ASSETS = "/docs/assets"
_WAY_BACK = (
    b'<p style="margin: 1rem 20px; font: 14px sans-serif"><a href="/">&larr; Back to the console</a></p>'
)
SECURITY_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer", "description": "A key, if the server has any."},
    "basic": {"type": "http", "scheme": "basic", "description": "Any user name, and a key as password."},
}


def add_docs(app: FastAPI, *, extra_schemas: Sequence[type[BaseModel]], has_keys: bool) -> None:
    """Add /openapi.json and /docs. `extra_schemas` are the bodies that routes parse without FastAPI."""
    generate = app.openapi

    @cache
    def openapi() -> dict[str, Any]:
        document = generate()
        modes = [(model, "validation") for model in extra_schemas]
        _, found = models_json_schema(modes, ref_template="#/components/schemas/{model}")  # type: ignore[arg-type]
        document["components"]["schemas"] = found["$defs"] | document["components"]["schemas"]
        _restore_examples(app, document["paths"])
        _describe_access(document, has_keys=has_keys)
        return document

    app.openapi = openapi  # type: ignore[method-assign]
    page = get_swagger_ui_html(
        openapi_url=DOCUMENT,
        title=f"{app.title} API",
        swagger_js_url=f"{ASSETS}/swagger-ui-bundle.js",
        swagger_css_url=f"{ASSETS}/swagger-ui.css",
        swagger_favicon_url=f"{ASSETS}/favicon-32x32.png",
        swagger_ui_parameters={"validatorUrl": None, "tryItOutEnabled": True},
    ).body
    page = bytes(page).replace(b"<body>", b"<body>" + _WAY_BACK)

    headers = {"Content-Security-Policy": _content_security_policy(page)}

    async def docs(_: Request) -> HTMLResponse:
        return HTMLResponse(page, headers=headers)

    @cache
    def document_json() -> bytes:
        return orjson.dumps(openapi())

    # FastAPI's own route would take half a second to serialise the document, on the event loop.
    app.add_route(
        DOCUMENT, lambda _: Response(document_json(), media_type="application/json"), include_in_schema=False
    )
    app.add_route("/docs", docs, include_in_schema=False)
    app.mount(ASSETS, StaticFiles(packages=[("fastapi_swagger", "resources")]))


def _content_security_policy(page: bytes) -> str:
    """Build a policy that lets the page run only its own scripts, since Swagger UI shows users' text."""
    (start,) = re.findall(rb"<script>(.*?)</script>", page, re.DOTALL)
    return (
        f"default-src 'self'; script-src 'self' {hash_source(start.decode())}; "
        "style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
        "base-uri 'none'; frame-ancestors 'none'"
    )


def _describe_access(document: dict[str, Any], *, has_keys: bool) -> None:
    """Add the API keys to the document. They are checked before routing, so FastAPI knows nothing of them."""
    document["components"]["securitySchemes"] = SECURITY_SCHEMES
    document["security"] = [{name: []} for name in SECURITY_SCHEMES]
    if not has_keys:
        document["security"].append({})  # OpenAPI's way to say that a key is optional
    for path, operations in document["paths"].items():
        for operation in operations.values():
            responses = operation["responses"]
            if OPEN_PATHS.fullmatch(path):
                operation["security"] = []
            else:
                responses["401"] = responses["403"] | {"description": "The key is missing or unknown."}
            operation["responses"] = dict(sorted(responses.items()))


def _restore_examples(app: FastAPI, paths: dict[str, Any]) -> None:
    """Put back the request examples. FastAPI drops their nulls, which breaks an exported model's checksum."""
    for route in app.routes:
        if isinstance(route, APIRoute) and route.openapi_extra and "requestBody" in route.openapi_extra:
            for method in route.methods or ():
                paths[route.path_format][method.lower()]["requestBody"] = route.openapi_extra["requestBody"]
