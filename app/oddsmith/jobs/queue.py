"""The life of a job's row: queued, leased to one attempt at a time, ended once."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from hashlib import sha256
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from oddsmith.db import contents, tables
from oddsmith.db.catalog import newest_first
from oddsmith.db.contents import Draft
from oddsmith.db.database import Database, lock
from oddsmith.db.references import new_id, parse_reference
from oddsmith.db.tables import jobs
from oddsmith.db.types import Now
from oddsmith.errors import InvalidInputError, NotFoundError, quoted
from oddsmith.jobs.schemas import UNFINISHED, Job, JobList, JobStatus
from oddsmith.web.problems import Problem

MOST_CRASHES = 3
CRASHED = Problem.of(
    500,
    "worker_crashed",
    f"The job lost its worker {MOST_CRASHES} times. Give the workers more memory, or send less data.",
)


@dataclass(frozen=True)
class Idempotency:
    key: str
    fingerprint: str
    """A digest of the request, by which to tell a retry from another request under the same key."""


@dataclass(frozen=True)
class Lease:
    """One attempt's right to a job. Every write on its behalf is conditional on `is_held`."""

    job_id: str
    kind: str
    attempt: int

    @property
    def is_held(self) -> sa.ColumnElement[bool]:
        is_this_attempt = (jobs.c.id == self.job_id) & (jobs.c.attempt == self.attempt)
        return is_this_attempt & (jobs.c.status == JobStatus.RUNNING)


def new_order(database: Database) -> Draft:
    """The content of a job that is yet to be submitted. Its owner will be the job's id."""
    return Draft(new_id("job_"), partial(database.write, quiet=True))


def submit(
    database: Database,
    kind: str,
    order: Draft,
    *,
    queue_key: str | None = None,
    idempotency: Idempotency | None = None,
) -> str:
    """Queues a job and gives its id. Jobs with one `queue_key` run one at a time, in order."""
    row = {"id": order.owner, "kind": kind, "status": JobStatus.QUEUED}
    with database.write() as connection:
        if idempotency is not None:
            if first := _first_submitted(connection, idempotency):
                contents.discard(connection, tables.contents.c.owner == order.owner)
                return first
            row |= {"idempotency_key": idempotency.key, "fingerprint": idempotency.fingerprint}
        order.keep(connection, for_job=order.owner)
        if queue_key is not None:
            lock(connection, queue_key)  # so that they commit in the order of their serials
            row["queue_key"] = sha256(queue_key.encode()).hexdigest()  # it may be any text of a user's
        connection.execute(jobs.insert(), row)
    return order.owner


def _first_submitted(connection: Connection, idempotency: Idempotency) -> str | None:
    lock(connection, idempotency.key)
    first = connection.execute(sa.select(jobs).where(jobs.c.idempotency_key == idempotency.key)).first()
    if first is not None and first.fingerprint != idempotency.fingerprint:
        raise InvalidInputError(
            "idempotency_key_reused",
            f"The Idempotency-Key {quoted(idempotency.key)} came with a different request before. "
            "Use a new key for a new request.",
        )
    return None if first is None else str(first.id)


_BY_ID = sa.select(jobs).where(jobs.c.id == sa.bindparam("id"))


def find(database: Database, job_id: str) -> Job:
    with database.read() as connection:
        row = connection.execute(_BY_ID, {"id": parse_reference(job_id).id}).first()
    if row is None:
        raise NotFoundError("not_found", f"There is no job {quoted(job_id)}. GET /jobs lists them.")
    return Job.model_validate(row)


def page(database: Database, limit: int, offset: int) -> JobList:
    with database.read() as connection:
        rows, total = newest_first(connection, jobs, sa.select(jobs), limit, offset)
    return JobList(items=[Job.model_validate(dict(row)) for row in rows], total=total)


def cancel(database: Database, job_id: str) -> Job:
    """Ends the job unless it has ended. Its worker learns of this at its next heartbeat."""
    is_unfinished = (jobs.c.id == find(database, job_id).id) & jobs.c.status.in_(UNFINISHED)
    with database.write() as connection:
        _end(connection, is_unfinished, status=JobStatus.CANCELLED)
    return find(database, job_id)


def _next_in_line() -> sa.Select[int]:
    job, earlier = jobs.alias("job"), jobs.alias("earlier")
    must_wait = sa.exists().where(
        earlier.c.queue_key == job.c.queue_key,
        earlier.c.serial < job.c.serial,
        earlier.c.status.in_(UNFINISHED),
    )
    is_known = job.c.kind.in_(sa.bindparam("kinds", expanding=True))
    ready = sa.select(job.c.serial).where(job.c.status == JobStatus.QUEUED, is_known, ~must_wait)
    return ready.order_by(job.c.serial).limit(1)


_NEXT = _next_in_line()
_CLAIM = (
    jobs.update()
    .where(jobs.c.serial == _NEXT.with_for_update(skip_locked=True).scalar_subquery())
    .values(
        status=JobStatus.RUNNING,
        attempt=jobs.c.attempt + 1,
        lease_ends_at=Now() + sa.bindparam("seconds", type_=sa.Double),
    )
    .returning(jobs.c.id, jobs.c.kind, jobs.c.attempt)
)


def claim(database: Database, kinds: Collection[str], seconds: float) -> Lease | None:
    """Leases the oldest job that is free to run and of a kind that this release knows."""
    with database.read() as connection:  # an idle worker must not take SQLite's write lock
        if connection.scalar(_NEXT, {"kinds": list(kinds)}) is None:
            return None
    with database.write(quiet=True) as connection:
        row = connection.execute(_CLAIM, {"kinds": list(kinds), "seconds": seconds}).first()
    return None if row is None else Lease(*row)


def renew(database: Database, lease: Lease, seconds: float, progress: float) -> bool:
    """Extends the lease, and says whether it was still held."""
    renewal = jobs.update().where(lease.is_held).values(lease_ends_at=Now() + seconds, progress=progress)
    with database.write(quiet=True) as connection:
        return bool(connection.execute(renewal).rowcount)


_HOLD = _BY_ID.with_only_columns(jobs.c.attempt, jobs.c.status).with_for_update()


def holds(connection: Connection, lease: Lease) -> bool:
    """Whether the lease is held. If so, it stays held until the transaction ends."""
    return connection.execute(_HOLD, {"id": lease.job_id}).first() == (lease.attempt, JobStatus.RUNNING)


def succeed(connection: Connection, lease: Lease, result: str) -> None:
    _end(connection, lease.is_held, status=JobStatus.SUCCEEDED, progress=1, result=result)


def fail(database: Database, lease: Lease, problem: Problem) -> None:
    with database.write() as connection:
        _end(connection, lease.is_held, status=JobStatus.FAILED, error=problem.model_dump())


def release(database: Database, lease: Lease) -> None:
    """Hands back a job whose worker is being shut down, through no fault of the job's."""
    with database.write() as connection:
        connection.execute(jobs.update().where(lease.is_held).values(status=JobStatus.QUEUED, progress=0))


def record_crash(database: Database, which: sa.ColumnElement[bool]) -> None:
    """Queues these jobs again, or fails those that have crashed too often."""
    again = {"status": JobStatus.QUEUED, "progress": 0, "crashes": jobs.c.crashes + 1}
    is_last_chance = jobs.c.crashes >= MOST_CRASHES - 1
    with database.write() as connection:
        _end(connection, which & is_last_chance, status=JobStatus.FAILED, error=CRASHED.model_dump())
        connection.execute(jobs.update().where(which & ~is_last_chance).values(again))


def recover_abandoned(database: Database) -> None:
    """Takes jobs back from workers that have been silent for a whole lease."""
    abandoned = (jobs.c.status == JobStatus.RUNNING) & (jobs.c.lease_ends_at < Now())
    with database.read() as connection:
        any_abandoned = connection.scalar(sa.select(sa.exists().where(abandoned)))
    if any_abandoned:
        record_crash(database, abandoned)


def _end(connection: Connection, which: sa.ColumnElement[bool], **outcome: Any) -> None:
    """Ends these jobs, if there are any, and discards their payloads, uploads and drafts."""
    ending = jobs.update().where(which).values(ended_at=datetime.now(UTC), **outcome)
    ended = connection.scalars(ending.returning(jobs.c.id)).all()
    if ended:
        contents.discard(connection, tables.contents.c.job_id.in_(ended))
