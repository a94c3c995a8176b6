"""This module queues each monitor's run when it is due: once, however many replicas look for it."""

from contextlib import AbstractContextManager

import sqlalchemy as sa

from oddsmith.service.db.background import repeating
from oddsmith.service.db.catalog import MODELS
from oddsmith.service.db.database import Database
from oddsmith.service.db.tables import Now, jobs, monitors
from oddsmith.service.jobs.queue import UNFINISHED, Idempotency, JobStatus, QueueOptions
from oddsmith.service.monitor.run import MONITOR, RunPayload
from oddsmith.service.monitor.store import end_lost_run, find_monitor

POLL_SECONDS = 0.5
MOST_QUEUED = 8
"""No run is queued while this many wait, so that after an outage the users' jobs do not wait for them all."""

_UNFINISHED_RUNS = sa.select(jobs.c.model).where(jobs.c.status.in_(UNFINISHED), jobs.c.kind == MONITOR.name)
_DUE = (
    sa.select(monitors.c.name, monitors.c.settings, monitors.c.next_run_at, Now())
    .where(monitors.c.next_run_at <= Now(), monitors.c.name.not_in(_UNFINISHED_RUNS))
    .order_by(monitors.c.next_run_at)
    .limit(MOST_QUEUED)
)
_QUEUED = sa.select(sa.func.count()).where(jobs.c.status == JobStatus.QUEUED, jobs.c.kind == MONITOR.name)
_LOST = sa.select(monitors.c.name).where(
    monitors.c.job_id > "", ~sa.exists().where(jobs.c.id == monitors.c.job_id, jobs.c.ended_at.is_(None))
)


def scheduling(database: Database) -> AbstractContextManager[None]:
    """Queue the runs that are due, and tell of those that were lost, while the block runs."""

    def poll(_: object) -> None:
        end_lost_runs(database)
        queue_due_runs(database)

    return repeating(poll, POLL_SECONDS)


def queue_due_runs(database: Database) -> None:
    """Queue one run for each monitor that is due and has none unfinished, however many periods it missed."""
    with database.read() as connection:
        due = connection.execute(_DUE).all()
        room = max(MOST_QUEUED - connection.execute(_QUEUED).scalar_one(), 0) if due else 0
    for name, settings, due_at, now in due[:room]:
        # Under this key, another replica gets the same job, and so does this one after a crash. No request
        # can have the key, since a header's may not hold a tab.
        once = Idempotency(f"monitor\t{name}\t{due_at!r}", MONITOR.name)
        payload = RunPayload(name=name)
        MONITOR.submit(database, payload, QueueOptions(payload.queue_key, once))
        period = settings["every_seconds"]
        is_unmoved = (monitors.c.name == name) & (monitors.c.next_run_at == due_at)
        with database.write(quiet=True) as connection:
            next_at = due_at + period * ((now - due_at) // period + 1)
            connection.execute(monitors.update().where(is_unmoved).values(next_run_at=next_at))


def end_lost_runs(database: Database) -> None:
    with database.read() as connection:
        names = connection.scalars(_LOST).all()
    for name in names:
        with database.write() as connection:
            MODELS.lock(connection)
            if (monitor := find_monitor(connection, name)) is not None:
                end_lost_run(connection, monitor)
