"""Draws an effect. In a page the picture takes the colour of the text, and needs no stylesheet."""

import math
from textwrap import wrap

from fastapi import Response
from markupsafe import Markup

from oddsmith.classifier.features.shapes import NumberShape, Surface
from oddsmith.classifier.inspection.effects import PartialEffect
from oddsmith.classifier.model import Classifier
from oddsmith.service.drawing.markup import environment
from oddsmith.service.drawing.replies import svg_reply
from oddsmith.service.drawing.wording import shortened
from oddsmith.service.models.pictures.bars import Bars
from oddsmith.service.models.pictures.curve import Curve
from oddsmith.service.models.pictures.heat_map import HeatMap
from oddsmith.service.models.pictures.marks import WIDTH, marks_of, row_count

# Mid-tones that show on light and on dark, and that the colour-blind can tell apart.
FOR, AGAINST = "#2f7ed8", "#d9730d"
DARK = Markup(
    "@media screen and (prefers-color-scheme: dark) { :root { color: #e3e8ee } .paper { fill: #14181d } }"
)
_NOTE_LETTERS = 58

TEMPLATES = environment(__package__)
TEMPLATES.globals.update(width=WIDTH, dark=DARK, blue=FOR, orange=AGAINST)
TEMPLATES.filters.update(row_count=row_count, px=lambda at: f"{round(at, 1):g}")
TEMPLATES.tests.update(finite=math.isfinite, infinite=math.isinf)


def draw(effect: PartialEffect, classifier: Classifier, *, standalone: bool = False) -> Markup:
    """A standalone picture brings its own paper and heading, as a file must."""
    plot = _plot(effect, classifier)
    notes = list(plot.notes)
    if classifier.positive is None:
        notes.append("Log-odds are against the mean of all the classes.")
    drawn = TEMPLATES.get_template(plot.template).render(
        plot=plot,
        effect=effect,
        measure=f"Effect on the log-odds of “{shortened(effect.label, 24)}”",
        notes=[line for note in notes for line in wrap(note, _NOTE_LETTERS)],
        standalone=standalone,
    )
    return Markup(drawn)


def picture_reply(effect: PartialEffect, classifier: Classifier) -> Response:
    return svg_reply(draw(effect, classifier, standalone=True), DARK)


def _plot(effect: PartialEffect, classifier: Classifier) -> Curve | Bars | HeatMap:
    shape, marks = effect.shape, marks_of(effect)
    dates = {name for name in effect.features if classifier.columns[name].type == "date"}
    if isinstance(shape, Surface):
        return HeatMap.of(shape, marks, dates)
    if isinstance(shape, NumberShape) and len(shape.at):
        return Curve.of(shape, marks, is_date=bool(dates))
    return Bars.of(shape, marks)
