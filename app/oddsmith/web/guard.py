"""Keeps other sites' pages out. Since plain `curl -d` is accepted, a browser's form would be too."""

from contextlib import suppress
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.types import ASGIApp, Receive, Scope, Send

from oddsmith.errors import quoted
from oddsmith.web.errors import problem_response
from oddsmith.web.problems import Problem

READING_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host.lower().removesuffix(".") == "localhost"


@lru_cache(maxsize=64)
def _names_this_machine(host: bytes) -> bool:
    with suppress(ValueError):
        return is_loopback(urlsplit(f"//{host.decode('latin-1')}").hostname or "")
    return False


class SameSiteGuard:
    """Refuses a write with a foreign Origin and, if `local_only`, any request with a foreign Host.

    The second stops a site that points its own name at 127.0.0.1, and so is its own origin.
    """

    def __init__(self, app: ASGIApp, *, local_only: bool) -> None:
        self._app = app
        self._local_only = local_only

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        problem = self._objection(scope) if scope["type"] == "http" else None
        await (self._app if problem is None else problem_response(problem))(scope, receive, send)

    def _objection(self, scope: Scope) -> Problem | None:
        headers = dict(scope["headers"])
        host, origin = headers.get(b"host"), headers.get(b"origin")
        if self._local_only and host is not None and not _names_this_machine(host):
            shown = quoted(host.decode("latin-1"))
            return Problem.of(403, "foreign_host", f"The Host {shown} is not this machine. Use localhost.")
        if origin is None or scope["method"] in READING_METHODS:
            return None
        if host and origin.lower().partition(b"://")[2] == host.lower():
            return None
        shown = quoted(origin.decode("latin-1"))
        return Problem.of(
            403, "foreign_origin", f"A page from the Origin {shown} may not write here. Call from a server."
        )
