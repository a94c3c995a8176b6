"""Bodies as the protocol sends them: JSON, then any binary tensors, and a reply perhaps compressed."""

import re
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import orjson
from fastapi import Response

from oddsmith.errors import InvalidInputError, quoted
from oddsmith.service.web.bodies import parse_json
from oddsmith.service.web.decompressing import WINDOW_BITS

JSON_LENGTH = "Inference-Header-Content-Length"
MIN_COMPRESSED_BYTES = 500

# All up to the next NaN outside a string, and from there to the next string. It never backtracks.
_UP_TO_NAN = re.compile(rb'((?:[^"N]++|"(?:[^"\\]++|\\.)*+"?|N(?!aN))*+)((?:NaN[^"]*+)?)', re.DOTALL)
_REFUSED = re.compile(r"q=0(\.0*)?")


def unframe(body: bytes, headers: Mapping[str, str]) -> tuple[Any, memoryview]:
    """The request's JSON, and the bytes that follow it."""
    length = headers.get(JSON_LENGTH, str(len(body)))
    if not re.fullmatch("[0-9]{1,18}", length) or int(length) > len(body):
        raise InvalidInputError(
            "invalid_request",
            f"The header {JSON_LENGTH} is {quoted(length)}, in a body of {len(body):,} bytes. "
            "Give the length of the JSON that comes before the binary tensors.",
        )
    return parse_json(_with_null_for_nan(body[: int(length)])), memoryview(body)[int(length) :]


def frame(message: object, tensors: Sequence[bytes], headers: Mapping[str, str]) -> Response:
    """The reply to a request with these `headers`."""
    text = orjson.dumps(message)
    body = b"".join([text, *tensors])
    own = {JSON_LENGTH: str(len(text))} if tensors else {}
    if len(body) >= MIN_COMPRESSED_BYTES and (coding := _accepted(headers.get("accept-encoding", ""))):
        body = zlib.compress(body, zlib.Z_BEST_SPEED, WINDOW_BITS[coding])
        own["Content-Encoding"] = coding
    return Response(
        body, headers=own, media_type="application/octet-stream" if tensors else "application/json"
    )


def _with_null_for_nan(text: bytes) -> bytes:
    """Triton's client writes a bare NaN, which is not JSON."""
    if b"NaN" not in text:
        return text
    return _UP_TO_NAN.sub(lambda found: found[1] + found[2].replace(b"NaN", b"null"), text)


def _accepted(header: str) -> str | None:
    for offer in header.lower().replace(" ", "").split(","):
        coding, _, weight = offer.partition(";")
        if coding in WINDOW_BITS and not _REFUSED.fullmatch(weight):
            return coding
    return None
