"""Evaluations side by side: their curves on the same axes, and where their recipes part."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from markupsafe import Markup

from oddsmith.db.database import Database
from oddsmith.errors import InvalidInputError
from oddsmith.evaluations import service
from oddsmith.evaluations.reports import figures
from oddsmith.evaluations.reports.charts import Chart, draw
from oddsmith.evaluations.schemas import Curve, Evaluation
from oddsmith.pages.wording import title

POINTS = 300

Fetch = Callable[[Database, str], Sequence[Curve]]
_KINDS: tuple[tuple[Fetch, Callable[[Mapping[str, Any]], Chart]], ...] = (
    (lambda database, id: service.roc(database, id, POINTS).curves, figures.roc),
    (lambda database, id: service.precision_recall(database, id, POINTS).curves, figures.precision_recall),
    (lambda database, id: service.calibration(database, id).curves, figures.calibration),
)


def shared_classes(first: Evaluation, second: Evaluation) -> list[str]:
    """Those that both have a curve for."""
    ours, theirs = ([e.positive_class] if e.positive_class else e.classes for e in (first, second))
    return [label for label in ours if label in theirs]


def contrast(first: Evaluation, second: Evaluation) -> dict[str, tuple[object, object]]:
    """Each field in which two recipes differ, with both its values."""
    if first.recipe is None or second.recipe is None:
        return {}
    ours, theirs = (
        recipe.model_dump(mode="json", exclude_none=True) for recipe in (first.recipe, second.recipe)
    )
    return {
        name: (ours.get(name), theirs.get(name))
        for name in ours | theirs
        if ours.get(name) != theirs.get(name)
    }


def by_class(database: Database, evaluation_id: str) -> dict[str, Markup]:
    """Each chart under its title."""
    return _drawn(lambda fetch: {curve.class_: curve for curve in _curves(database, fetch, evaluation_id)})


def overlaid(database: Database, first: Evaluation, second: Evaluation, label: str) -> dict[str, Markup]:
    """One class's curves from both, as A and B."""
    ids = {
        f"{letter}: {title(each.recipe.algorithm)}" if each.recipe else letter: each.id
        for letter, each in (("A", first), ("B", second))
    }
    return _drawn(
        lambda fetch: {
            key: curve
            for key, evaluation_id in ids.items()
            for curve in _curves(database, fetch, evaluation_id)
            if curve.class_ == label
        }
    )


def _drawn(gather: Callable[[Fetch], Mapping[str, Curve]]) -> dict[str, Markup]:
    charts = (figure(gather(fetch)) for fetch, figure in _KINDS)
    return {chart.title: draw(chart) for chart in charts if chart.series}


def _curves(database: Database, fetch: Fetch, evaluation_id: str) -> Sequence[Curve]:
    with suppress(InvalidInputError):  # another system's output may have no scores, or no posteriors
        return fetch(database, evaluation_id)
    return ()
