"""From a template to a reply: the frame, the policy, and errors told as pages."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute
from markupsafe import Markup

from oddsmith.db.database import UNAVAILABLE
from oddsmith.drawing.markup import environment, hash_source
from oddsmith.errors import OddsmithError
from oddsmith.evaluations.reports.markup import asset
from oddsmith.pages import wording
from oddsmith.web.problems import DATABASE_UNAVAILABLE, Problem

TEMPLATES = environment(__package__)
TEMPLATES.filters.update(wording.FILTERS)


def _inline(*names: str) -> Markup:
    assert TEMPLATES.loader is not None
    return Markup("\n".join(TEMPLATES.loader.get_source(TEMPLATES, name)[0] for name in names))


# Inline and named by hash, so that a page never meets the script of another release.
STYLE = asset("base.css") + _inline("console.css")
SCRIPT = _inline("requests.js", "jobs.js", "prediction.js", "actions.js")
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


def render(visit: _Visit, template: str, status: int = 200, /, **context: object) -> Response:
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
    return HTMLResponse(page, status, HEADERS)


class PageRoute(APIRoute):
    """A person reads its errors, so they are pages too."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_for_people(request: Request) -> Response:
            try:
                return await handle(request)
            except OddsmithError as error:
                problem = Problem.of_error(error)
            except RequestValidationError as error:
                faults = (f'The option "{fault["loc"][-1]}": {fault["msg"]}.' for fault in error.errors())
                problem = Problem.of(422, "invalid_request", " ".join(faults))
            except UNAVAILABLE:
                problem = DATABASE_UNAVAILABLE
            return render(await _visit(request), "error.html", problem.status, problem=problem)

        return handle_for_people
