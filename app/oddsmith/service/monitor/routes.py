"""The routes under /models/{name}/monitor start, show, run and end a name's monitor."""

from typing import Annotated

from fastapi import Response
from fastapi.concurrency import run_in_threadpool

from oddsmith.errors import NotFoundError, quoted
from oddsmith.service.db.references import parse_reference
from oddsmith.service.events.store import EventList
from oddsmith.service.jobs.submitting import Jobs, made_by_job
from oddsmith.service.models.routes import BareName
from oddsmith.service.monitor import store
from oddsmith.service.monitor.run import MONITOR, RunPayload
from oddsmith.service.monitor.schemas import Monitor, MonitorSettings
from oddsmith.service.traffic.recorder import OwnRecorder
from oddsmith.service.web.dependencies import Store
from oddsmith.service.web.routing import example, make_router, problems

router = make_router("/models", "monitors")


@router.put("/{name}/monitor", responses=problems(409))
def start_monitor(
    name: BareName, settings: Annotated[MonitorSettings, example(retrain="on_alarm")], database: Store
) -> Monitor:
    """Have a name's recorded traffic checked once a period, or change its monitor.

    The first run is one period from now. With `retrain`, a run may also retrain the live version on the
    labelled traffic, and promotes the result if it passes the gate.
    """
    store.start_monitor(database, name, settings)
    return store.describe_monitor(database, name)


@router.get("/{name}/monitor")
def get_monitor(name: BareName, database: Store) -> Monitor:
    """See a monitor's settings, how its last run ended, and when its next is due."""
    return store.describe_monitor(database, name)


@router.delete("/{name}/monitor", status_code=204)
def stop_monitor(name: BareName, database: Store) -> None:
    """End a monitor.

    A run that is under way stores nothing more. The recording and the events stay.
    """
    store.stop_monitor(database, name)


@router.post("/{name}/monitor/run", **made_by_job(EventList))
async def run_monitor(name: BareName, jobs: Jobs, recorder: OwnRecorder) -> Response:
    """Run a monitor now, and get that run's events.

    The next scheduled run stays as it is.
    """
    await run_in_threadpool(recorder.flush)
    payload = RunPayload(name=name)
    return await jobs.run(MONITOR, payload, store.describe_run, queue_key=payload.queue_key)


@router.get("/{name}/monitor/runs/{job_id}")
def get_monitor_run(name: BareName, job_id: str, database: Store) -> EventList:
    """See the events of one run, by its job's id."""
    events = store.describe_run(database, parse_reference(job_id).id or "")
    if not (events.items and events.items[0].name == name):
        raise NotFoundError(
            "not_found",
            f"{name} has no events of a run {quoted(job_id)}. GET /models/{name}/events lists all.",
        )
    return events
