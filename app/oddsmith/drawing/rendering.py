"""One Jinja environment renders the templates of the whole service, as HTML pages and SVG pictures.

The template "drift/report.html" is the file `drift/templates/report.html`, and likewise for every folder.
Users' text is always escaped. In case that ever failed, each reply also has a content security policy that
allows only our own inline style and script.
"""

import base64
import hashlib
import math
import re
from collections.abc import Sequence
from pathlib import Path
from textwrap import wrap
from typing import Any, ClassVar

from fastapi import Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, PrefixLoader, StrictUndefined
from markupsafe import Markup

from oddsmith.drawing import palette, wording

_SVG = "image/svg+xml"
OR_SVG: dict[int | str, dict[str, Any]] = {200: {"content": {_SVG: {"schema": {"type": "string"}}}}}
"""A route that can answer with a picture in place of JSON declares these `responses`."""

_LOAD_NOTHING = "default-src 'none'; base-uri 'none'; form-action 'none'"
# XML refuses most of these characters, and the directional ones would reverse the words that follow a label.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def _printable(value: object) -> object:
    if not isinstance(value, str):
        return value
    shown = _UNPRINTABLE.sub("\ufffd", value)
    return Markup(shown) if isinstance(value, Markup) else shown


_FOLDERS = Path(__file__).parents[1].glob("*/templates")
_LOADER = PrefixLoader({folder.parent.name: FileSystemLoader(folder) for folder in _FOLDERS})
TEMPLATES = Environment(
    loader=_LOADER,
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    finalize=_printable,
)
TEMPLATES.globals["palette"] = palette
TEMPLATES.filters.update(wording.FILTERS, px=lambda pixels: f"{round(pixels, 1):g}")
TEMPLATES.tests.update(finite=math.isfinite, infinite=math.isinf)
TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


def render(template: str, /, **context: object) -> Markup:
    return Markup(TEMPLATES.get_template(template).render(context))


def read_scripts(*names: str) -> Markup:
    """Return these scripts from the template folders, joined and unchanged, to be put inline in a page."""
    return Markup("\n".join(_LOADER.get_source(TEMPLATES, name)[0] for name in names))


class Picture:
    """A Picture is an SVG drawing, whose template extends `frame.svg`.

    A subclass also gives the plot's `height`, and a `description` for screen readers. A page draws one with
    `{{ picture }}`. It then takes the colour of the page's text, and has no ids and no stylesheet, so that
    one page can hold any number of pictures of any kind.
    """

    template: ClassVar[str]
    width: ClassVar[int] = 360

    title: str
    subtitle: str = ""
    """The title and subtitle are drawn only in an SVG file, since a page has its own headings."""
    notes: Sequence[str] = ()
    """The `notes` are sentences to write under the plot."""

    def __html__(self) -> Markup:
        return self._svg(style=None)

    def reply(self) -> Response:
        """Return the picture as an SVG file, with its title and a background for light or dark mode."""
        style = render("drawing/picture.css")
        headers = security_headers(f"{_LOAD_NOTHING}; style-src {hash_source(style)}")
        return Response(self._svg(style), headers=headers, media_type=_SVG)

    def _svg(self, style: Markup | None) -> Markup:
        lines = [line for note in self.notes for line in wrap(note, 58)]
        return render(self.template, picture=self, notes=lines, style=style)


def document_reply(template: str, name: str, script: Markup | None = None, /, **context: object) -> Response:
    """Return one self-contained HTML file, to be saved as `name`. The template extends `document.html`.

    The document repeats its policy in a <meta> tag, since a saved file has no headers.
    """
    style = render("drawing/document.css")
    policy = f"{_LOAD_NOTHING}; img-src data:; style-src {hash_source(style)}"  # its icon is a data: URL
    if script is not None:
        policy += f"; script-src {hash_source(script)}"
    page = render(template, **context, policy=policy, style=style, script=script)
    saved_as = {"Content-Disposition": f'inline; filename="{name}.html"'}
    return HTMLResponse(page, headers=security_headers(f"{policy}; frame-ancestors 'self'") | saved_as)


def hash_source(inline: str) -> str:
    """Return the hash by which a content security policy allows one inline style or script."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(inline.encode()).digest()).decode()}'"


def security_headers(policy: str) -> dict[str, str]:
    return {"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff"}
