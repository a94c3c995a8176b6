"""This module reads a request's body: it limits its size, decompresses it, and parses it as strict JSON."""

import asyncio
import codecs
import json
import re
import zlib
from collections.abc import AsyncIterator, Iterable
from itertools import chain
from operator import countOf
from typing import Any

import orjson
from starlette.requests import Request

from oddsmith.errors import InvalidInputError, TooLargeError, UnsupportedMediaError, quoted

MAX_BODY_BYTES = 32 * 2**20
MAX_DEPTH = 32
MAX_CONTAINERS = 1_000_000
"""A body may have this many lists and objects. Each takes three bytes to send, and 64 or more to hold."""
WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}
"""This maps each supported Content-Encoding to the `wbits` argument that selects it in zlib."""
# These values of Content-Encoding mean no compression. Some clients put their charset there by mistake.
_NO_CODING = re.compile(
    r"|identity|none|binary|utf-?8|(us-)?ascii|latin-?1|iso-?8859-?\d+|(windows-|cp)125\d"
)
_PIECE_BYTES = 2**18
_ROW_FIELDS = ("rows", "learn", "forget", "add", "where")
# This table turns every digit or minus sign into "0", and all that may stand before a number into a space.
# A plain search then finds an integer of 20 characters or more.
_SHAPES = bytes.maketrans(b"-123456789:,[\t\r\n", b"0000000000      ")
_LONG_INTEGER = b" " + b"0" * 20


def too_large(limit: int, advice: str) -> TooLargeError:
    return TooLargeError("too_large", f"The body is over the limit of {limit:,} bytes. {advice}")


async def stream_body(request: Request, limit: int, advice: str) -> AsyncIterator[bytes]:
    """Yield the body as it arrives, decompressed. Refuse it as soon as it is known to be over the limit."""
    headers = dict(request.scope["headers"])  # a dict is several times quicker than `request.headers`
    if int(headers.get(b"content-length", 0)) > limit:
        raise too_large(limit, advice)
    size = 0
    pieces: AsyncIterator[bytes] = request.stream()
    if content_encoding := headers.get(b"content-encoding"):
        advice = f"That counts it decompressed. {advice}"
        pieces = _decompressed(pieces, content_encoding.decode("latin-1"))
    async for piece in pieces:
        size += len(piece)
        if size > limit:
            raise too_large(limit, advice)
        yield piece


def _decompressed(pieces: AsyncIterator[bytes], content_encoding: str) -> AsyncIterator[bytes]:
    named = (name.strip().removeprefix("x-") for name in content_encoding.lower().split(","))
    codings = [name for name in named if not _NO_CODING.fullmatch(name)]
    if not codings:
        return pieces
    if len(codings) > 1 or codings[0] not in WINDOW_BITS:
        raise UnsupportedMediaError(
            "unsupported_encoding",
            f"The Content-Encoding {quoted(content_encoding)} is not supported. Use gzip or deflate.",
        )
    return _inflated(pieces, codings[0])


async def _inflated(pieces: AsyncIterator[bytes], coding: str) -> AsyncIterator[bytes]:
    """Decompress in small pieces, so that a decompression bomb hits the size limit before it fills memory."""
    damaged = InvalidInputError(
        "invalid_request", f"The body is not one whole {coding} stream, as its Content-Encoding says it is."
    )
    stream = zlib.decompressobj(WINDOW_BITS[coding])
    async for packed in pieces:
        while packed:
            if stream.eof:  # gzip files may be joined end to end
                stream = zlib.decompressobj(WINDOW_BITS[coding])
            try:
                yield stream.decompress(packed, _PIECE_BYTES)
            except zlib.error:
                raise damaged from None
            packed = stream.unused_data if stream.eof else stream.unconsumed_tail
            await asyncio.sleep(0)
    if not stream.eof:
        raise damaged


async def in_blocks(pieces: AsyncIterator[bytes], size: int) -> AsyncIterator[bytes]:
    """Regroup bytes into blocks of at least `size`. The last block has the rest, and may be empty."""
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
    """Parse a body as JSON. Refuse NaN, infinities, lone surrogates, invalid UTF-8 and deep nesting."""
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
    if _depth_bound(body, value) > MAX_DEPTH:
        _check_nesting(value)
    return _with_long_integers(value, body)


def _depth_bound(body: bytes, value: object) -> int:
    """Return an upper bound on a body's depth, which spares an ordinary body the slower `_check_nesting`.

    Every level takes an opening bracket. The objects in "rows" lie side by side, so their brackets count as
    one.
    """
    brackets = body.count(b"[") + body.count(b"{")
    rows = value.get("rows") if isinstance(value, dict) else None
    return brackets + 1 - countOf(map(type, rows), dict) if isinstance(rows, list) else brackets


def _check_nesting(value: object) -> None:
    """Walk the lists and objects a level at a time, and refuse too many levels or too many containers."""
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


def _with_long_integers(parsed: Any, body: bytes) -> Any:
    """Restore the cells that are integers past 64 bits, which orjson rounded to floats in `parsed`.

    Each becomes a string of its digits. A column reads that as it would the number, and orjson can write it.
    """
    if _LONG_INTEGER not in body.translate(_SHAPES) or not isinstance(parsed, dict):
        return parsed
    exact = json.loads(body, parse_int=_integer_or_digits)
    return parsed | {field: exact[field] for field in _ROW_FIELDS if field in exact}


def _integer_or_digits(digits: str) -> int | str:
    number = int(digits)
    return number if -(2**63) <= number < 2**64 else digits
