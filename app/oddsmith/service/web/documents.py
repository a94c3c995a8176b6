"""This module sends pictures and self-contained HTML files as replies.

The templates escape users' text. In case that ever failed, each reply also has a content security policy that
allows only our own inline style and script.
"""

import base64
import hashlib
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse
from markupsafe import Markup

from oddsmith.drawing.rendering import Picture, render

_SVG = "image/svg+xml"
OR_SVG: dict[int | str, dict[str, Any]] = {200: {"content": {_SVG: {"schema": {"type": "string"}}}}}
"""A route that can answer with a picture in place of JSON declares these `responses`."""

_LOAD_NOTHING = "default-src 'none'; base-uri 'none'; form-action 'none'"


def is_browsing(request: Request) -> bool:
    """Say whether a browser asks. Some programs, such as Java's, ask for HTML too, but none for XHTML."""
    return "application/xhtml+xml" in request.headers.get("accept", "")


IsBrowsing = Annotated[bool, Depends(is_browsing)]
"""A document links to the console only for a browser. In a file that curl saves, that would lead nowhere."""


def picture_reply(picture: Picture) -> Response:
    """Return a picture as an SVG file, with its title and a background for light or dark mode."""
    style = render("drawing/picture.css")
    headers = security_headers(f"{_LOAD_NOTHING}; style-src {hash_source(style)}")
    return Response(picture.svg(style), headers=headers, media_type=_SVG)


def document_reply(template: str, name: str, script: Markup | None = None, /, **context: object) -> Response:
    """Return one self-contained HTML file, to be saved as `name`. The template extends `document.html`.

    The document repeats its policy in a <meta> tag, since a saved file has no headers.
    """
    style = render("drawing/document.css")
    policy = f"{_LOAD_NOTHING}; img-src data:; style-src {hash_source(style)}"  # its icon is a data: URL
    if script is not None:
        policy += f"; script-src {hash_source(script)}"
    page = render(template, **context, policy=policy, style=style, script=script)
    saved_as = {"Content-Disposition": f'inline; filename="{name}.html"', "Vary": "Accept"}
    return HTMLResponse(page, headers=security_headers(f"{policy}; frame-ancestors 'self'") | saved_as)


def hash_source(inline: str) -> str:
    """Return the hash by which a content security policy allows one inline style or script."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(inline.encode()).digest()).decode()}'"


def security_headers(policy: str) -> dict[str, str]:
    return {"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff"}
