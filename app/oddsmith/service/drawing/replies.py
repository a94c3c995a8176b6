"""A picture or a document as a reply, under a policy that lets it load nothing."""

from typing import Any

from fastapi import Response
from fastapi.responses import HTMLResponse
from jinja2 import Template
from markupsafe import Markup

from oddsmith.service.drawing.markup import hash_source

SVG = "image/svg+xml"
OR_SVG: dict[int | str, dict[str, Any]] = {200: {"content": {SVG: {"schema": {"type": "string"}}}}}
NOTHING = "default-src 'none'; base-uri 'none'; form-action 'none'"


def svg_reply(picture: str, style: str | None = None) -> Response:
    """`style` is the text of the picture's own stylesheet, if it has one."""
    policy = NOTHING if style is None else f"{NOTHING}; style-src {hash_source(style)}"
    return Response(picture, headers=security_headers(policy), media_type=SVG)


def document_reply(
    template: Template, name: str, style: Markup, script: Markup | None = None, /, **context: object
) -> Response:
    """A page to be saved under `name`. It repeats its policy, since a saved file has no headers."""
    policy = f"{NOTHING}; img-src data:; style-src {hash_source(style)}"  # its one image is an empty icon
    if script is not None:
        policy += f"; script-src {hash_source(script)}"
    page = template.render(context, policy=policy, style=style, script=script)
    saved_as = {"Content-Disposition": f'inline; filename="{name}.html"'}
    return HTMLResponse(page, headers=security_headers(f"{policy}; frame-ancestors 'self'") | saved_as)


def security_headers(policy: str) -> dict[str, str]:
    return {"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff"}
