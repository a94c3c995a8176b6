"""Which key a request carries, and which paths that key may reach."""

import re
from base64 import b64decode
from contextlib import suppress
from dataclasses import dataclass
from hmac import compare_digest
from typing import Self

from oddsmith.service.settings import Settings
from oddsmith.service.web.problems import Problem

# Every other path needs a full key, whether or not a route has it.
OPEN_PATHS = re.compile(r"/health|/v2/health/(live|ready)|/openapi\.json|/docs|/docs/assets/[\w.-]+")
PREDICTING_PATHS = re.compile(r"/models/[^/]+/predict|/v2|/v2/.*")

# Basic makes a browser ask. Each has a header of its own, since browsers read one challenge a header.
AUTH_CHALLENGES = ('Basic realm="Oddsmith", charset="UTF-8"', 'Bearer realm="Oddsmith"')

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
