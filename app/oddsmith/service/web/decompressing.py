"""Undoes a request's Content-Encoding as its bytes arrive."""

import asyncio
import re
import zlib
from collections.abc import AsyncIterator

from oddsmith.errors import InvalidInputError, UnsupportedMediaError, quoted

WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}

# Some clients put their charset in the header.
_NO_CODING = re.compile(
    r"|identity|none|binary|utf-?8|(us-)?ascii|latin-?1|iso-?8859-?\d+|(windows-|cp)125\d"
)
_PIECE_BYTES = 2**18


def decompressed(pieces: AsyncIterator[bytes], content_encoding: str) -> AsyncIterator[bytes]:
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
    """In small pieces, so that a body which unpacks to a great deal holds up nothing before it is refused."""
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
