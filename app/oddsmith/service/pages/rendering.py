"""From a template to a reply: the frame, the policy, and errors told as pages."""

from dataclasses import dataclass
from typing import Annotated
from urllib.parse import urlencode

from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse
from starlette.types import Scope

from oddsmith.service.drawing.markup import environment, hash_source, inline
from oddsmith.service.evaluations.reports.markup import SHARED_STYLE
from oddsmith.service.pages import wording
from oddsmith.service.web.problems import Problem
from oddsmith.tabular.column_types.registry import type_of

TEMPLATES = environment(__package__)
TEMPLATES.filters.update(wording.FILTERS)
TEMPLATES.globals["type_of"] = type_of

# Inline and named by hash, so that a page never meets the script of another release.
STYLE = SHARED_STYLE + inline(__package__, "console.css")
SCRIPT = inline(__package__, "requests.js", "jobs.js", "prediction.js", "actions.js", "upload.js")
POLICY = (
    "default-src 'none'",
    f"style-src {hash_source(STYLE)}",
    f"script-src {hash_source(SCRIPT)}",
    "img-src data:",
    "connect-src 'self'",
    "form-action 'self'",
    "base-uri 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
)
HEADERS = {
    "Content-Security-Policy": "; ".join(POLICY),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class _Visit:
    """All that a page needs of its request. Unlike that, it can be sent to a request worker."""

    path: str
    query: dict[str, str]
    has_keys: bool


async def _visit(request: Request) -> _Visit:
    return _Visit(request.scope["path"], dict(request.query_params), request.app.state.settings.has_keys)


Visit = Annotated[_Visit, Depends(_visit)]


def render(visit: _Visit, template: str, /, **context: object) -> Response:
    def changed(**options: object) -> str:
        """A link to this page with other options."""
        return "?" + urlencode({**visit.query, **options})

    page = TEMPLATES.get_template(template).render(
        style=STYLE,
        script=SCRIPT,
        path=visit.path,
        has_keys=visit.has_keys,
        changed=changed,
        **context,
    )
    return HTMLResponse(page, headers=HEADERS)


def as_error_page(scope: Scope, problem: Problem) -> Response | None:
    """For the console, and for a browser that was sent to any other address."""
    request, path = Request(scope), scope["path"]
    # Some programs, such as Java's, also ask for HTML by default. Only browsers ask for XHTML.
    is_browsing = "application/xhtml+xml" in request.headers.get("accept", "")
    if not (is_browsing or path in ("/", "/ui") or path.startswith("/ui/")):
        return None
    return render(_Visit(path, dict(request.query_params), has_keys=False), "error.html", problem=problem)
