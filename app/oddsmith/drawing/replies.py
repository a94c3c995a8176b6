"""A picture as a reply, under a policy that lets it load nothing."""

from typing import Any

from fastapi import Response

from oddsmith.drawing.markup import hash_source

SVG = "image/svg+xml"
OR_SVG: dict[int | str, dict[str, Any]] = {200: {"content": {SVG: {"schema": {"type": "string"}}}}}
NOTHING = "default-src 'none'; base-uri 'none'; form-action 'none'"


def svg_reply(picture: str, style: str | None = None) -> Response:
    """`style` is the text of the picture's own stylesheet, if it has one."""
    policy = NOTHING if style is None else f"{NOTHING}; style-src {hash_source(style)}"
    return Response(picture, headers=security_headers(policy), media_type=SVG)


def security_headers(policy: str) -> dict[str, str]:
    return {"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff"}
