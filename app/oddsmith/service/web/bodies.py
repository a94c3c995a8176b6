"""Request bodies: bounded in size, and strict JSON whatever the Content-Type says."""

import codecs
from collections.abc import AsyncIterator, Iterable
from itertools import chain
from operator import countOf
from typing import Any

import orjson
from starlette.requests import Request

from oddsmith.errors import InvalidInputError, TooLargeError
from oddsmith.service.web.decompressing import decompressed
from oddsmith.service.web.long_integers import with_long_integers

MAX_BODY_BYTES = 32 * 2**20
MAX_DEPTH = 32
MAX_CONTAINERS = 1_000_000
"""The lists and objects in a body. Each takes three bytes to send, and 64 or more to hold."""


def too_large(limit: int, advice: str) -> TooLargeError:
    return TooLargeError("too_large", f"The body is over the limit of {limit:,} bytes. {advice}")


async def stream_body(request: Request, limit: int, advice: str) -> AsyncIterator[bytes]:
    """The body as it arrives, decompressed, and refused as soon as it is known to pass the limit."""
    headers = dict(request.scope["headers"])  # several times quicker to ask than Starlette's
    if int(headers.get(b"content-length", 0)) > limit:
        raise too_large(limit, advice)
    size = 0
    pieces: AsyncIterator[bytes] = request.stream()
    if content_encoding := headers.get(b"content-encoding"):
        advice = f"That counts it decompressed. {advice}"
        pieces = decompressed(pieces, content_encoding.decode("latin-1"))
    async for piece in pieces:
        size += len(piece)
        if size > limit:
            raise too_large(limit, advice)
        yield piece


async def in_blocks(pieces: AsyncIterator[bytes], size: int) -> AsyncIterator[bytes]:
    """The same bytes in blocks of at least this size, and then the rest, even if that is nothing."""
    gathered: list[bytes] = []
    count = 0
    async for piece in pieces:
        gathered.append(piece)
        count += len(piece)
        if count >= size:
            yield b"".join(gathered)
            gathered, count = [], 0
    yield b"".join(gathered)


async def read_body(request: Request) -> bytes:
    advice = "Send fewer rows at a time, or upload them as a dataset."
    return b"".join([piece async for piece in stream_body(request, MAX_BODY_BYTES, advice)])


def is_csv(request: Request) -> bool:
    content_type: bytes = dict(request.scope["headers"]).get(b"content-type", b"")
    return content_type.lower().startswith(b"text/csv")


def parse_json(body: bytes) -> Any:
    """Refuses NaN, infinities, half characters, bytes that are not UTF-8, and deep nesting."""
    if not body:
        raise InvalidInputError("invalid_json", "The body is empty. Send a JSON object.")
    try:
        value = orjson.loads(body.removeprefix(codecs.BOM_UTF8))
    except orjson.JSONDecodeError as error:
        raise InvalidInputError(
            "invalid_json",
            f"The body is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}. "
            "Send UTF-8, with double quotes, and null for what is not a finite number.",
        ) from None
    if _most_depth(body, value) > MAX_DEPTH:
        _check_nesting(value)
    return with_long_integers(value, body)


def _most_depth(body: bytes, value: object) -> int:
    """Each level takes a bracket, and of rows that stand side by side only one's can count."""
    brackets, rows = (
        body.count(b"[") + body.count(b"{"),
        value.get("rows") if isinstance(value, dict) else None,
    )
    return brackets + 1 - countOf(map(type, rows), dict) if isinstance(rows, list) else brackets


def _check_nesting(value: object) -> None:
    """Go down one level of the lists and objects at a time, and refuse too many of either."""
    level: Iterable[Any] = [value]
    room = MAX_CONTAINERS
    for _ in range(MAX_DEPTH + 1):
        containers = [each for each in level if type(each) is list or type(each) is dict]
        if not containers:
            return
        if (room := room - len(containers)) < 0:
            detail = f"The body has over {MAX_CONTAINERS:,} lists and objects. Send fewer rows at a time."
            raise TooLargeError("too_large", detail)
        level = chain.from_iterable(each.values() if type(each) is dict else each for each in containers)
    raise InvalidInputError("invalid_json", f"The body is nested over {MAX_DEPTH} levels deep. Flatten it.")
