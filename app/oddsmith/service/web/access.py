"""The access policy: API keys, and the checks against cross-site request forgery (CSRF) and DNS rebinding.

Since plain `curl -d` is accepted a browser's form would be too, with any key that the browser remembers.
"""

import re
from base64 import b64decode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from hmac import compare_digest
from ipaddress import ip_address
from typing import Self
from urllib.parse import urlsplit

from oddsmith.errors import quoted
from oddsmith.service.settings import Settings
from oddsmith.service.web.problems import Problem

SAFE_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})
_DEFAULT_PORTS = {b"http": b":80", b"https": b":443"}


class AccessPolicy:
    """A server that is `local_only` and has no keys also refuses a foreign Host.

    That stops DNS rebinding, where a site points its own name at 127.0.0.1 and so is its own origin. Keys
    stop it too, and leave a reverse proxy free to pass on the public name.
    """

    def __init__(self, settings: Settings, *, local_only: bool) -> None:
        self._keys = Keys.of(settings) if settings.has_keys else None
        self._checks_host = local_only and not settings.has_keys

    def refusal(self, method: str, path: str, headers: Mapping[bytes, bytes]) -> Problem | None:
        """Why the request may not go on, or None if it may."""
        host = headers.get(b"host", b"localhost")
        if self._checks_host and not _names_this_machine(host):
            shown = quoted(host.decode("latin-1"))
            advice = "Use localhost, or set ODDSMITH_API_KEYS to serve under other names."
            return Problem.of(403, "foreign_host", f"The Host {shown} is not this machine. {advice}")
        if b"origin" in headers and method not in SAFE_METHODS and not _is_same_origin(headers):
            shown = quoted(headers[b"origin"].decode("latin-1"))
            advice = "Call from a server, or have your proxy pass on the Host header."
            return Problem.of(403, "foreign_origin", f"A page from {shown} may not write here. {advice}")
        return None if self._keys is None else self._keys.refusal(path, headers.get(b"authorization"))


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
    # A browser's own word, which no page can set, holds even where a proxy has rewritten the Host.
    if site := headers.get(b"sec-fetch-site"):
        return site == b"same-origin"
    # The scheme is not compared, since a proxy may have taken https off.
    scheme, _, authority = headers[b"origin"].lower().partition(b"://")
    host = headers.get(b"host", b"").lower()
    return scheme in _DEFAULT_PORTS and host in (authority, authority + _DEFAULT_PORTS[scheme])


# Every other path needs a full key, whether or not a route has it.
OPEN_PATHS = re.compile(r"/health|/v2/health/(live|ready)|/openapi\.json|/docs|/docs/assets/[\w.-]+")
PREDICTING_PATHS = re.compile(r"/models/[^/]+/predict|/v2|/v2/.*")

_HOW = 'Send "Authorization: Bearer KEY", or Basic with any user name and the key as password.'
_MISSING = Problem.of(401, "missing_key", f"This server needs a key. {_HOW}")
_UNKNOWN = Problem.of(401, "unknown_key", f"The Authorization header holds no key of this server. {_HOW}")
_PREDICT_ONLY = Problem.of(
    403, "predict_only_key", "This key may use only /models/{ref}/predict and /v2. Send a full key."
)


@dataclass(frozen=True, repr=False)
class Keys:
    full: tuple[bytes, ...]
    predict_only: tuple[bytes, ...]

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(
            full=tuple(key.get_secret_value().encode() for key in settings.api_keys),
            predict_only=tuple(key.get_secret_value().encode() for key in settings.predict_keys),
        )

    def refusal(self, path: str, authorization: bytes | None) -> Problem | None:
        key = _key_in(authorization or b"")
        if _is_among(key, self.full):
            return None
        may_predict = _is_among(key, self.predict_only)
        if (may_predict and PREDICTING_PATHS.fullmatch(path)) or OPEN_PATHS.fullmatch(path):
            return None
        if may_predict:
            return _PREDICT_ONLY
        return _MISSING if authorization is None else _UNKNOWN


def _key_in(authorization: bytes) -> bytes:
    """Empty, as no key is, if the header is malformed."""
    scheme, _, credentials = authorization.partition(b" ")
    scheme = scheme.lower()
    if scheme == b"bearer":
        return credentials.strip()
    if scheme == b"basic":
        with suppress(ValueError):
            return b64decode(credentials.strip(), validate=True).partition(b":")[2]
    return b""


def _is_among(given: bytes, keys: tuple[bytes, ...]) -> bool:
    found = False
    for key in keys:
        # Its time follows the length of its second argument alone, which the sender knows already.
        found |= compare_digest(key, given)
    return found
