"""These routes serve the page that keeps a model fresh: its traffic, drift checks, retraining and monitor."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from sqlalchemy import Connection

from oddsmith.drawing.line_chart import ChartAxis, LineChart, Series
from oddsmith.errors import ConflictError, NotFoundError
from oddsmith.service.db.catalog import DATASETS, MODELS
from oddsmith.service.models.routes import BareName, ServedModel
from oddsmith.service.models.versions import TrainedOn
from oddsmith.service.monitor.schemas import MonitorSettings
from oddsmith.service.monitor.store import describe_monitor
from oddsmith.service.pages import listing
from oddsmith.service.pages.listing import SHORT_LIST, PageNumber
from oddsmith.service.pages.model import model_context
from oddsmith.service.pages.rendering import Visit, render_page
from oddsmith.service.retraining.jobs import own_dataset
from oddsmith.service.traffic.counting import TrafficCounts, count_expiring, count_traffic
from oddsmith.service.traffic.recorder import OwnRecorder
from oddsmith.service.traffic.schemas import MAX_KEEP_DAYS
from oddsmith.service.web.dependencies import Store
from oddsmith.service.web.offloading import heavy_read


def _flush(recorder: OwnRecorder) -> None:
    """Store this process's buffered predictions, so that they are counted."""
    recorder.flush()


router = APIRouter(include_in_schema=False, dependencies=[Depends(_flush)])

_FEWEST_DAYS_DRAWN, _MOST_DAYS_DRAWN = 7, 120


@router.get("/ui/models/{ref}/upkeep")
@heavy_read
def upkeep(served: ServedModel, visit: Visit, database: Store, drift: PageNumber = 1) -> Response:
    traffic = monitor = None
    if served.name:
        with suppress(ConflictError, NotFoundError):
            traffic = count_traffic(database, served.name)
            monitor = describe_monitor(database, served.name)
    with database.read() as connection:
        checks = listing.drift_checks(connection, served.name or served.id, drift, SHORT_LIST)
        context = model_context(connection, served, *checks.items)
        own, has_newer_rows = _dataset_to_retrain_on(connection, served.id)
    return render_page(
        visit,
        "upkeep.html",
        **context,
        traffic=traffic,
        chart=traffic and _traffic_chart(traffic),
        today=datetime.now(UTC).date(),
        checks=checks,
        own_dataset=own,
        has_newer_rows=has_newer_rows,
        monitor=monitor,
        settings=(monitor or MonitorSettings()).model_dump(
            mode="json", include={*MonitorSettings.model_fields}
        ),
    )


@router.get("/ui/models/{name}/expiring")
def expiring(
    name: BareName, keep_days: Annotated[float, Query(gt=0, le=MAX_KEEP_DAYS)], database: Store
) -> dict[str, int]:
    """Tell the page's script how much a recording would lose if it kept only so many days."""
    try:
        predictions, outcomes = count_expiring(database, name, keep_days)
    except ConflictError:  # It is not being recorded.
        predictions = outcomes = 0
    return {"predictions": predictions, "outcomes": outcomes}


def _dataset_to_retrain_on(connection: Connection, model_id: str) -> tuple[str | None, bool]:
    """Return the dataset that a retraining takes by default, and whether it has rows that are not learned."""
    model = MODELS.find(connection, model_id)
    try:
        newest = DATASETS.find(connection, own_dataset(connection, model))
    except ConflictError:
        return None, False
    return newest.reference, not TrainedOn.of(model).has_rows_of(TrainedOn(newest.id))


def _traffic_chart(traffic: TrafficCounts) -> LineChart | None:
    """Chart each recent day's predictions. The chart ends today, so that an outage shows as a line at 0."""
    if not traffic.predictions:
        return None
    today = max(datetime.now(UTC).date(), *traffic.predictions)
    span = min(max((today - min(traffic.predictions)).days + 1, _FEWEST_DAYS_DRAWN), _MOST_DAYS_DRAWN)
    days = [today - timedelta(days=back) for back in reversed(range(span))]
    time = ChartAxis.of_days("Day, in UTC", days)
    lines = {"Predictions": traffic.predictions, "Of those, with an outcome": traffic.labelled}
    series = [
        Series(
            label, [(at, counts[day]) for at, day in zip(time.includes, days, strict=True)], dotted=span <= 31
        )
        for label, counts in lines.items()
        if counts is not None
    ]
    return LineChart("Traffic by day", time, ChartAxis("Rows", "number", includes=[0, 4]), series)
