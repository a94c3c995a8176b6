"""One Jinja environment renders all the package's templates, as HTML pages and SVG pictures.

The template "drift/report.html" is the file `drift/templates/report.html`, and likewise for every folder.
Users' text is always escaped.
"""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from textwrap import wrap
from typing import ClassVar

from jinja2 import Environment, FileSystemLoader, PrefixLoader, StrictUndefined
from markupsafe import Markup

from oddsmith.drawing import palette, wording

# XML refuses most of these characters, and the directional ones would reverse the words that follow a label.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def _printable(value: object) -> object:
    if not isinstance(value, str):
        return value
    shown = _UNPRINTABLE.sub("\ufffd", value)
    return Markup(shown) if isinstance(value, Markup) else shown


_FOLDERS = Path(__file__).parents[1].glob("**/templates")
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
        return self.svg(style=None)

    def svg(self, style: Markup | None) -> Markup:
        """Draw the picture. With a `style` it is a file of its own, which has a title and a background."""
        lines = [line for note in self.notes for line in wrap(note, 58)]
        return render(self.template, picture=self, notes=lines, style=style)
