"""The curves of one evaluation, or of two on the same axes."""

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


def by_class(database: Database, evaluation_id: str) -> dict[str, Markup]:
    """Each chart under its title."""
    return _drawn(lambda fetch: {curve.class_: curve for curve in _curves(database, fetch, evaluation_id)})


def overlaid(database: Database, ids: Mapping[str, str], label: str) -> dict[str, Markup]:
    """One class's curves from several evaluations, each under its key in `ids`."""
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
