"""The report's templates, stylesheets and script."""

from importlib.resources import files

from markupsafe import Markup

from oddsmith.drawing import wording
from oddsmith.drawing.markup import environment
from oddsmith.engine.metrics.catalogue import TITLES


def asset(name: str) -> Markup:
    """One of our own stylesheets or scripts, to be set inline."""
    return Markup(files(__package__).joinpath("templates", name).read_text(encoding="utf-8"))


TEMPLATES = environment(__package__)
TEMPLATES.globals["titles"] = TITLES
TEMPLATES.filters.update(
    number=wording.number, percent=wording.percent, counted=wording.count, shortened=wording.shortened
)
TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
