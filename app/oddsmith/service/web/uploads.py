"""This module streams an uploaded file, which is either the whole body or the multipart field `file`."""

from collections.abc import AsyncIterator

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import Request

from oddsmith.errors import InvalidInputError, quoted
from oddsmith.service.web.bodies import stream_body, too_large

FIELD = b"file"
FRAMING_BYTES = 2**16
"""A multipart body may pass the file's limit by this much, for its boundaries and headers."""

BINARY = {"type": "string", "format": "binary"}
_ADVICE = "Send a smaller file, or raise ODDSMITH_MAX_UPLOAD_BYTES."


def file_body(example: str, *, required: bool = True) -> dict[str, object]:
    """Build the `openapi_extra` of a route that calls `stream_file`."""
    form = {"type": "object", "properties": {"file": BINARY}, "required": ["file"]}
    content = {
        "text/csv": {"schema": {"type": "string"}, "example": example},
        "multipart/form-data": {"schema": form},
        "application/octet-stream": {"schema": BINARY},
    }
    return {"requestBody": {"required": required, "content": content}}


async def stream_file(request: Request, limit: int) -> AsyncIterator[bytes]:
    """Yield the uploaded file's bytes as they arrive, and refuse a file of more than `limit` bytes."""
    media_type, options = parse_options_header(request.headers.get("content-type"))
    if media_type.lower() != b"multipart/form-data":
        async for piece in stream_body(request, limit, _ADVICE):
            yield piece
        return
    size = 0
    try:
        form = _FileForm(options.get(b"boundary", b""))
        async for framed in stream_body(request, limit + FRAMING_BYTES, _ADVICE):
            piece = form.feed(framed)
            size += len(piece)
            if size > limit:
                raise too_large(limit, _ADVICE)
            yield piece
    except FormParserError:
        raise _bad_form("does not match the boundary in its Content-Type") from None
    form.finish()


def _bad_form(fault: str) -> InvalidInputError:
    return InvalidInputError(
        "invalid_multipart",
        f'The multipart body {fault}. Send one field, "file" (curl -F file=@data.csv), '
        "and put any options in the query.",
    )


class _FileForm:
    """A _FileForm extracts the file, piece by piece, from a multipart body whose only field is the file."""

    def __init__(self, boundary: bytes) -> None:
        self._header = bytearray()
        self._disposition = b""
        self._pieces: list[bytes] = []
        self._has_file = False
        self._is_whole = False
        self._parser = MultipartParser(
            boundary,
            {
                "on_header_field": self._on_header_text,
                "on_header_value": self._on_header_text,
                "on_header_end": self._on_header_end,
                "on_headers_finished": self._on_field,
                "on_part_data": lambda data, start, end: self._pieces.append(data[start:end]),
                "on_end": self._on_end,
            },
        )

    def feed(self, framed: bytes) -> bytes:
        self._pieces = []
        self._parser.write(framed)
        return b"".join(self._pieces)

    def finish(self) -> None:
        if not self._has_file:
            raise _bad_form("has no file")
        if not self._is_whole:
            raise _bad_form("is cut off")

    def _on_header_text(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _on_header_end(self) -> None:
        if self._header.lower().startswith(b"content-disposition"):
            self._disposition = bytes(self._header)
        self._header.clear()

    def _on_field(self) -> None:
        name = parse_options_header(self._disposition)[1].get(b"name", b"")
        if name != FIELD:
            raise _bad_form(f"has the field {quoted(name.decode(errors='replace'))}")
        if self._has_file:
            raise _bad_form("has more than one file")
        self._has_file = True

    def _on_end(self) -> None:
        self._is_whole = True
