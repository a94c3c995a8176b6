"""This module decides who may make a request: it checks API keys, the Origin header and the Host header.

A JSON body is accepted under any Content-Type, for the sake of plain `curl -d`. So another site's form could
post one too, with any key that the browser remembers. The check of the Origin stops such cross-site request
forgery (CSRF).
"""

import re
from base64 import b64decode
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import urlsplit

from oddsmith.errors import quoted
from oddsmith.service.settings import Settings
from oddsmith.service.web.problems import Problem

SAFE_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})
_DEFAULT_PORTS = {b"http": b":80", b"https": b":443"}
# The first paths need no key, and the second take a predict-only key. Every other path needs a full key,
# whether or not a route has it.
OPEN_PATHS = re.compile(r"/health|/v2/health/(live|ready)|/openapi\.json|/docs|/docs/assets/[\w.-]+")
PREDICTING_PATHS = re.compile(r"/models/[^/]+/predict|/v2|/v2/.*")
_HOW = 'Send "Authorization: Bearer KEY", or Basic with any user name and the key as password.'
_MISSING = Problem.of(401, "missing_key", f"This server needs a key. {_HOW}")
_UNKNOWN = Problem.of(401, "unknown_key", f"The Authorization header holds no key of this server. {_HOW}")
_PREDICT_ONLY = Problem.of(
    403, "predict_only_key", "This key may use only /models/{ref}/predict and /v2. Send a full key."
)


class AccessPolicy:
    """An AccessPolicy applies a server's checks to each request, before routing.

    A server that is `local_only` and has no keys also refuses a foreign Host. That stops DNS rebinding, in
    which a site points its own name at 127.0.0.1 and so passes as the same origin. Keys stop that too, so a
    server with keys leaves a reverse proxy free to pass on the public name.
    """

    def __init__(self, settings: Settings, *, local_only: bool) -> None:
        self._has_keys = settings.has_keys
        self._full_keys = [key.get_secret_value().encode() for key in settings.api_keys]
        self._predict_keys = [key.get_secret_value().encode() for key in settings.predict_keys]
        self._checks_host = local_only and not settings.has_keys

    def refusal(self, method: str, path: str, headers: Mapping[bytes, bytes]) -> Problem | None:
        """Return the problem to refuse this request with, or None if it may go on."""
        host = headers.get(b"host", b"localhost")
        if self._checks_host and not _names_this_machine(host):
            shown = quoted(host.decode("latin-1"))
            advice = "Use localhost, or set ODDSMITH_API_KEYS to serve under other names."
            return Problem.of(403, "foreign_host", f"The Host {shown} is not this machine. {advice}")
        if b"origin" in headers and method not in SAFE_METHODS and not _is_same_origin(headers):
            shown = quoted(headers[b"origin"].decode("latin-1"))
            advice = "Call from a server, or have your proxy pass on the Host header."
            return Problem.of(403, "foreign_origin", f"A page from {shown} may not write here. {advice}")
        return self._key_refusal(path, headers.get(b"authorization")) if self._has_keys else None

    def has_full_key(self, headers: Mapping[bytes, bytes]) -> bool:
        """Say whether a request may do anything, as any may on a server without keys."""
        return not self._has_keys or _is_among(_key_in(headers.get(b"authorization", b"")), self._full_keys)

    def _key_refusal(self, path: str, authorization: bytes | None) -> Problem | None:
        key = _key_in(authorization or b"")
        if _is_among(key, self._full_keys):
            return None
        may_predict = _is_among(key, self._predict_keys)
        if (may_predict and PREDICTING_PATHS.fullmatch(path)) or OPEN_PATHS.fullmatch(path):
            return None
        if may_predict:
            return _PREDICT_ONLY
        return _MISSING if authorization is None else _UNKNOWN


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host.lower().removesuffix(".") == "localhost"


@lru_cache(maxsize=64)
def _names_this_machine(host: bytes) -> bool:
    with suppress(ValueError):
        return is_loopback(urlsplit(f"//{host.decode('latin-1')}").hostname or "")
    return False


def _is_same_origin(headers: Mapping[bytes, bytes]) -> bool:
    # The browser sets this header and no page can, so it holds even where a proxy has rewritten the Host.
    if site := headers.get(b"sec-fetch-site"):
        return site == b"same-origin"
    # The scheme is not compared, since a proxy may have taken https off.
    scheme, _, authority = headers[b"origin"].lower().partition(b"://")
    host = headers.get(b"host", b"").lower()
    return scheme in _DEFAULT_PORTS and host in (authority, authority + _DEFAULT_PORTS[scheme])


def _key_in(authorization: bytes) -> bytes:
    """Extract the key from an Authorization header. A malformed one gives b"", which matches no key."""
    scheme, _, credentials = authorization.partition(b" ")
    scheme = scheme.lower()
    if scheme == b"bearer":
        return credentials.strip()
    if scheme == b"basic":
        with suppress(ValueError):
            return b64decode(credentials.strip(), validate=True).partition(b":")[2]
    return b""


def _is_among(given: bytes, keys: list[bytes]) -> bool:
    """Compare a key with all of `keys` in constant time, so that the timing reveals nothing of them."""
    found = False
    for key in keys:
        # The time of this call depends only on the length of `given`, which the sender knows already.
        found |= compare_digest(key, given)
    return found
