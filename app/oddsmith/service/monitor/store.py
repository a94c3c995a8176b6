"""This module starts, finds and ends monitors, and keeps the state of their runs.

Every change but that of `next_run_at` holds the lock of the models, as a promotion and a deletion do.
"""

from datetime import UTC, datetime
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from oddsmith.errors import ConflictError, InvalidInputError, NotFoundError, OddsmithError
from oddsmith.service.db.catalog import MODELS
from oddsmith.service.db.database import Database
from oddsmith.service.db.tables import Now, events, jobs, monitors
from oddsmith.service.events.store import EventList, EventType, add_event, list_events
from oddsmith.service.monitor import wording
from oddsmith.service.monitor.schemas import Monitor, MonitorSettings
from oddsmith.service.traffic.recordings import require_setting


class StoredMonitor(NamedTuple):
    """A StoredMonitor is a row of the table `monitors`, which explains its fields."""

    name: str
    settings: dict[str, Any]
    next_run_at: float
    job_id: str | None
    live_id: str | None
    last_run_at: float | None
    last_result: list[EventType]
    leftovers: list[str]


def find_monitor(connection: Connection, name: str) -> StoredMonitor | None:
    row = connection.execute(sa.select(monitors).where(monitors.c.name == name)).first()
    return None if row is None else StoredMonitor(**row._mapping)


def require_monitor(
    connection: Connection, name: str, error: type[OddsmithError] = ConflictError
) -> StoredMonitor:
    MODELS.resolve(connection, name)
    if (monitor := find_monitor(connection, name)) is None:
        raise error("not_monitored", f"{name} has no monitor. Start one with PUT /models/{name}/monitor.")
    return monitor


def change_monitor(connection: Connection, name: str, **values: Any) -> None:
    connection.execute(monitors.update().where(monitors.c.name == name).values(values))


def start_monitor(database: Database, name: str, settings: MonitorSettings) -> None:
    """Start a name's monitor, or change it. Its next run moves only if its period changes."""
    values: dict[str, Any] = {"settings": settings.model_dump(mode="json")}
    with database.write() as connection:
        MODELS.find_for_update(connection, name)
        require_setting(connection, name)
        if settings.gate.against not in (None, name):
            raise InvalidInputError(
                "invalid_gate",
                "A monitor compares with the live version, or it could replace that with a worse one. Leave "
                'out "against".',
            )
        earlier = find_monitor(connection, name)
        if earlier is None or earlier.settings["every_seconds"] != settings.every_seconds:
            values["next_run_at"] = Now() + settings.every_seconds
        if earlier is None:
            connection.execute(monitors.insert().values(name=name, **values))
        else:
            change_monitor(connection, name, **values)


def stop_monitor(database: Database, name: str) -> None:
    with database.write() as connection:
        MODELS.lock(connection)
        require_monitor(connection, name, NotFoundError)
        connection.execute(monitors.delete().where(monitors.c.name == name))


def describe_monitor(database: Database, name: str) -> Monitor:
    with database.read() as connection:
        monitor = require_monitor(connection, name, NotFoundError)
    last_run_at = monitor.last_run_at
    return Monitor(
        **monitor.settings,
        name=name,
        next_run_at=datetime.fromtimestamp(monitor.next_run_at, UTC),
        last_run_at=None if last_run_at is None else datetime.fromtimestamp(last_run_at, UTC),
        last_result=monitor.last_result,
    )


def describe_run(database: Database, job_id: str) -> EventList:
    with database.read() as connection:
        return list_events(connection, events.c.job_id == job_id)


def result_of_run(connection: Connection, job_id: str) -> list[EventType]:
    """List the types of a run's events so far, oldest first."""
    return [each.type for each in reversed(list_events(connection, events.c.job_id == job_id).items)]


def end_run(connection: Connection, name: str, job_id: str) -> None:
    result = list(dict.fromkeys(result_of_run(connection, job_id)))
    change_monitor(connection, name, job_id=None, live_id=None, last_run_at=Now(), last_result=result)


def end_lost_run(connection: Connection, monitor: StoredMonitor) -> None:
    """End the monitor's run with an event if its job has crashed for good, or was cancelled."""
    if monitor.job_id is None:
        return
    job = connection.execute(
        sa.select(jobs.c.ended_at, jobs.c.error).where(jobs.c.id == monitor.job_id)
    ).first()
    if job is None or job.ended_at is not None:
        text = wording.lost_run(monitor.name, monitor.job_id, job and job.error and job.error["code"])
        add_event(connection, monitor.name, "failed", text, job_id=monitor.job_id)
        end_run(connection, monitor.name, monitor.job_id)
