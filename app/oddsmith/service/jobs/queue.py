"""This module is the clients' side of the job queue: it submits, finds, lists, cancels and deletes jobs."""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from functools import partial
from hashlib import sha256
from typing import Any

import sqlalchemy as sa
from pydantic import Field
from sqlalchemy import Connection

from oddsmith.errors import BusyError, InvalidInputError, NotFoundError, quoted
from oddsmith.service.db import contents, tables
from oddsmith.service.db.catalog import newest_first
from oddsmith.service.db.contents import Draft
from oddsmith.service.db.database import UNAVAILABLE, Database, lock
from oddsmith.service.db.references import Reference, new_id, parse_reference
from oddsmith.service.db.tables import jobs
from oddsmith.service.web.problems import Problem
from oddsmith.service.web.schemas import Page, Resource, omitted_if_none

RETENTION = timedelta(days=7)
DELETE_BATCH_ROWS = 1000
_LONGEST_TARGET = 1000
_LONGEST_FIELD = 2000  # A job is polled, and a wide table's list of features may take megabytes.


class JobStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


UNFINISHED = (JobStatus.QUEUED, JobStatus.RUNNING)


class Job(Resource):
    """A job is long work, such as an upload, a training or an evaluation."""

    kind: str
    status: JobStatus
    progress: float = Field(ge=0, le=1)
    result: str | None
    """This is the path of what the job made, once it has succeeded."""
    error: Problem | None
    ended_at: datetime | None
    dataset: str | None = omitted_if_none()
    """The job reads or uploads this dataset. It is spelt as the request named it."""
    model: str | None = omitted_if_none()
    """The job uses or makes this model. It is spelt as the request named it."""
    target: str | None = omitted_if_none()
    """This is the target column, if the request named one. It is removed when the dataset is deleted."""
    recipe: dict[str, Any] | None = omitted_if_none()
    """The request gave these fields, beside its dataset, model, name and rows.

    A field of over 2,000 characters is null. The recipe is removed when the dataset or the model is deleted.
    """


class JobList(Page[Job]):
    """Jobs are listed newest first."""


@dataclass(frozen=True)
class Idempotency:
    """An Idempotency holds a request's Idempotency-Key. A repeat under that key gets the first one's job."""

    key: str
    fingerprint: str
    """This digest of the request tells a retry from a different request under the same key."""


@dataclass(frozen=True)
class QueueOptions:
    """QueueOptions says how a job joins the queue."""

    queue_key: str | None = None
    """Jobs that have the same key run one at a time, in order."""
    idempotency: Idempotency | None = None
    is_small: bool = False
    """A small job may get a spare worker, and so need not wait for long jobs to end."""
    max_queued: int | None = None
    """The job is refused if this many are waiting already."""


def new_input(database: Database) -> Draft:
    """Pick the id of a job that is not yet submitted, and start its content: the payload and any file."""
    return Draft(new_id("job_"), partial(database.write, quiet=True))


def abandon(job_input: Draft) -> None:
    """Free the content of a job that will not be submitted. If that fails, the content expires later."""
    with suppress(*UNAVAILABLE):
        job_input.abandon()


# Statements on the path of every job are built once, since that takes longer than running them.
_INSERT = jobs.insert().returning(jobs)
_BY_ID = sa.select(jobs).where(jobs.c.id == sa.bindparam("id"))
_BY_KEY = sa.select(jobs).where(jobs.c.idempotency_key == sa.bindparam("key"))
_ENDED = sa.select(jobs).where(jobs.c.id.in_(sa.bindparam("ids")), jobs.c.ended_at.is_not(None))
_COUNT_QUEUED = sa.select(sa.func.count()).where(jobs.c.status == JobStatus.QUEUED)
_END = jobs.update().where(jobs.c.id == sa.bindparam("job_id"), jobs.c.ended_at.is_(None))


def submit(
    database: Database, kind: str, subject: Mapping[str, Any], job_input: Draft, options: QueueOptions
) -> Job:
    """Queue a job and return it. A retry under an idempotency key returns the first job instead."""
    row = {"id": job_input.owner, "kind": kind, "status": JobStatus.QUEUED, "is_small": options.is_small}
    row |= _subject_columns(**subject)
    if options.queue_key is not None:
        row["queue_key"] = sha256(options.queue_key.encode()).hexdigest()  # hashed, as it may be any text
    with database.write() as connection:
        job_input.keep(connection, for_job=job_input.owner)
        lock(connection, jobs.name)  # so that jobs are counted exactly, and commit in the order of serials
        if (idempotency := options.idempotency) is not None:
            if first := _first_submitted(connection, idempotency):
                contents.discard(connection, tables.contents.c.owner == job_input.owner)
                return first
            row |= {"idempotency_key": idempotency.key, "fingerprint": idempotency.fingerprint}
        if options.max_queued is not None:
            _require_capacity(connection, options.max_queued)
        return Job.model_validate(connection.execute(_INSERT, row).one())


def _subject_columns(
    target: str | None = None, recipe: Mapping[str, Any] | None = None, **refs: str | None
) -> dict[str, Any]:
    """Return the columns that say what a job is about, without malformed references and overlong values."""
    columns: dict[str, Any] = {
        column: ref for column, ref in refs.items() if ref and parse_reference(ref) != Reference()
    }
    if target is not None:
        columns["target"] = target[:_LONGEST_TARGET]
    if recipe:
        columns["recipe"] = {
            field: value if len(json.dumps(value, ensure_ascii=False)) <= _LONGEST_FIELD else None
            for field, value in recipe.items()
        }
    return columns


def check_capacity(database: Database, max_queued: int, idempotency_key: str | None) -> None:
    """Raise BusyError if the queue is full, unless a job with this idempotency key exists already."""
    with database.read() as connection:
        if idempotency_key is None or not connection.execute(_BY_KEY, {"key": idempotency_key}).first():
            _require_capacity(connection, max_queued)


def _require_capacity(connection: Connection, max_queued: int) -> None:
    if connection.execute(_COUNT_QUEUED).scalar_one() >= max_queued:
        raise BusyError(
            "queue_full",
            f"The queue is at its limit of {max_queued:,} waiting jobs. Try again soon, or add workers.",
        )


def _first_submitted(connection: Connection, idempotency: Idempotency) -> Job | None:
    first = connection.execute(_BY_KEY, {"key": idempotency.key}).first()
    if first is not None and first.fingerprint != idempotency.fingerprint:
        raise InvalidInputError(
            "idempotency_key_reused",
            f"The Idempotency-Key {quoted(idempotency.key)} came with a different request before. "
            "Use a new key for a new request.",
        )
    return None if first is None else Job.model_validate(first)


def find(database: Database, job_id: str) -> Job:
    with database.read() as connection:
        row = connection.execute(_BY_ID, {"id": parse_reference(job_id).id}).first()
    if row is None:
        raise NotFoundError("not_found", f"There is no job {quoted(job_id)}. GET /jobs lists them.")
    return Job.model_validate(row)


def ended_among(database: Database, job_ids: Collection[str]) -> list[Job]:
    with database.read() as connection:
        return [Job.model_validate(row) for row in connection.execute(_ENDED, {"ids": list(job_ids)})]


def page(connection: Connection, limit: int, offset: int, *, unfinished: bool = False) -> JobList:
    query = sa.select(jobs).where(jobs.c.status.in_(UNFINISHED) if unfinished else sa.true())
    rows, total = newest_first(connection, jobs, query, limit, offset)
    return JobList(items=[Job.model_validate(dict(row)) for row in rows], total=total)


def cancel(database: Database, job_id: str) -> Job:
    """Cancel a job, unless it has ended. Its worker learns of this at its next heartbeat."""
    job = find(database, job_id)
    if job.status in UNFINISHED:
        with database.write() as connection:
            end(connection, job.id, JobStatus.CANCELLED)
    return find(database, job_id)


def end(connection: Connection, job_id: str, status: JobStatus, **outcome: Any) -> None:
    """End a job, unless it has ended, and discard its payload, its upload and its drafts."""
    connection.execute(_END, {"job_id": job_id, "status": status, "ended_at": datetime.now(UTC), **outcome})
    contents.discard(connection, tables.contents.c.job_id == job_id)


def delete_old(database: Database) -> None:
    """Delete one batch of the jobs that ended over RETENTION ago, and with them their idempotency keys."""
    old = sa.select(jobs.c.serial).where(jobs.c.ended_at < datetime.now(UTC) - RETENTION)
    with database.read() as connection:
        serials = connection.scalars(old.limit(DELETE_BATCH_ROWS)).all()
    if serials:
        still_old = old.where(jobs.c.serial.in_(serials))  # SQLite may have given a serial to a new job
        with database.write(quiet=True) as connection:
            connection.execute(jobs.delete().where(jobs.c.serial.in_(still_old)))
