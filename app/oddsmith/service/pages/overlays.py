"""An evaluation's curves, or two evaluations' on the same axes. Each chart is under its title."""

from collections.abc import Mapping

from markupsafe import Markup

from oddsmith.service.db.database import Database
from oddsmith.service.evaluations.data import EvaluationData
from oddsmith.service.evaluations.reports.charts import draw
from oddsmith.service.evaluations.reports.curve_charts import ClassCurves, curve_charts, curves_of
from oddsmith.service.evaluations.reports.report import matrix_of, shown_classes
from oddsmith.service.evaluations.schemas import Evaluation
from oddsmith.service.evaluations.storage import read_data
from oddsmith.service.pages.wording import title


def shared_classes(first: Evaluation, second: Evaluation) -> list[str]:
    """Those that both have a curve for."""
    ours, theirs = ([e.positive_class] if e.positive_class else e.classes for e in (first, second))
    return [label for label in ours if label in theirs]


def by_class(evaluation: Evaluation, data: EvaluationData) -> dict[str, Markup]:
    return _drawn(curves_of(evaluation, data, shown_classes(evaluation, matrix_of(evaluation))))


def overlaid(database: Database, first: Evaluation, second: Evaluation, label: str) -> dict[str, Markup]:
    """One class's curves from both, as A and B."""
    return _drawn(
        {
            f"{letter}: {title(each.recipe.algorithm)}" if each.recipe else letter: found
            for letter, each in (("A", first), ("B", second))
            for found in curves_of(each, read_data(database, each.id), [each.classes.index(label)]).values()
        }
    )


def _drawn(found: Mapping[str, ClassCurves]) -> dict[str, Markup]:
    return {chart.title: draw(chart) for chart in curve_charts(found).values() if chart.series}
