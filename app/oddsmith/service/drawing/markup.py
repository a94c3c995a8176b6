"""Templates in which users' text stays text, and the policy that holds if it ever did not."""

import base64
import hashlib
import re
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from oddsmith.service.drawing import wording

# XML refuses most of these, and the directional ones would reverse the words that follow a label.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def environment(package: str) -> Environment:
    """For the `templates` folder of a package."""
    templates = Environment(
        loader=PackageLoader(package),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        finalize=_printable,
    )
    templates.filters.update(wording.FILTERS)
    return templates


def inline(package: str, *names: str) -> Markup:
    """Our own stylesheets or scripts, from a package's `templates` folder."""
    return Markup(
        "\n".join(files(package).joinpath("templates", name).read_text(encoding="utf-8") for name in names)
    )


def hash_source(inline: str) -> str:
    """How a content security policy names one inline style or script."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(inline.encode()).digest()).decode()}'"


def _printable(value: object) -> object:
    if not isinstance(value, str):
        return value
    shown = _UNPRINTABLE.sub("\ufffd", value)
    return Markup(shown) if isinstance(value, Markup) else shown
