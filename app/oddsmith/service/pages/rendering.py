"""The console's pages and error pages are rendered here, under one content security policy."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import urlencode

from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse
from starlette.types import Scope

from oddsmith.drawing.rendering import read_scripts, render
from oddsmith.service.pages.particulars import in_words, value_in_words
from oddsmith.service.web.documents import hash_source, is_browsing, security_headers
from oddsmith.service.web.problems import Problem
from oddsmith.tabular.column_types.registry import type_of

# The style and the script are inline, so that a page never loads the script of another release.
_STYLE = render("pages/console.css")
_SCRIPT = read_scripts(
    *(
        f"pages/{name}.js"
        for name in ("requests", "messages", "jobs", "prediction", "actions", "forms", "upload")
    )
)
_POLICY = (
    "default-src 'none'",
    f"style-src {hash_source(_STYLE)}",
    f"script-src {hash_source(_SCRIPT)}",
    "img-src data:",
    "connect-src 'self'",
    "form-action 'self'",
    "base-uri 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
)
_LIKE_A_FIELD, _MOST_OWN_WORDS = re.compile(r"[a-z_]{1,20}"), 1000
_HEADERS = security_headers("; ".join(_POLICY)) | {"Cache-Control": "no-store"}


@dataclass(frozen=True)
class _Visit:
    """A visit holds what a page needs of its request. Unlike a Request, it can go to a worker process."""

    path: str
    query: dict[str, str]
    has_keys: bool


async def _visit(request: Request) -> _Visit:
    return _Visit(request.scope["path"], dict(request.query_params), request.app.state.settings.has_keys)


Visit = Annotated[_Visit, Depends(_visit)]


def render_page(
    visit: _Visit, template: str, /, own_words: Iterable[str] = (), **context: object
) -> Response:
    """Render a page. `own_words` are the user's columns and classes, which `messages.js` must not reword."""

    def changed(**options: object) -> str:
        """Return a link to this page, with these query parameters changed."""
        return "?" + urlencode({**visit.query, **options})

    page = render(
        f"pages/{template}",
        style=_STYLE,
        script=_SCRIPT,
        path=visit.path,
        has_keys=visit.has_keys,
        changed=changed,
        type_of=type_of,
        in_words=in_words,
        value_in_words=value_in_words,
        own_words=[word for word in own_words if _LIKE_A_FIELD.fullmatch(word)][:_MOST_OWN_WORDS],
        **context,
    )
    return HTMLResponse(page, headers=_HEADERS)


def as_error_page(scope: Scope, problem: Problem) -> Response | None:
    """Return an error as an HTML page for the console or a browser, and None for any other client."""
    request, path = Request(scope), scope["path"]
    if not (is_browsing(request) or path in ("/", "/ui") or path.startswith("/ui/")):
        return None
    return render_page(
        _Visit(path, dict(request.query_params), has_keys=False), "error.html", problem=problem
    )
