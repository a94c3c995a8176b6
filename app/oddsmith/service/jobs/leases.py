"""This module is the workers' side of the job queue: it leases jobs to attempts, and records failures."""

import errno
import signal
from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy import Connection

from oddsmith.errors import OddsmithError
from oddsmith.service.db import contents, redaction, tables
from oddsmith.service.db.database import Database, is_full
from oddsmith.service.db.tables import Now, jobs
from oddsmith.service.jobs import queue
from oddsmith.service.jobs.queue import UNFINISHED, JobStatus
from oddsmith.service.web.problems import Problem

MAX_CRASHES = 3
"""A job fails for good once its worker has crashed this many times."""
_MORE_MEMORY = "Give the workers more memory, or use fewer rows or columns."
OUT_OF_MEMORY = Problem.of(413, "out_of_memory", f"The job ran out of memory. {_MORE_MEMORY}")
KILLED = Problem.of(
    413,
    "out_of_memory",
    f"The job was started {MAX_CRASHES} times. The last time its worker was killed, which is what the "
    f"system does when memory runs out. {_MORE_MEMORY}",
)
DISK_FULL = Problem.of(
    507,
    "disk_full",
    "The job filled the disk of the database, or of its worker's temporary files. "
    "Make room, then send it as a new request.",
)


def _crashed(how: str) -> Problem:
    detail = f"The job was started {MAX_CRASHES} times. The last time {how}. See the log, then send it anew."
    return Problem.of(500, "worker_crashed", detail)


LEASE_EXPIRED = _crashed("its worker fell silent, as when a server is killed")
DATABASE_LOST = _crashed("its worker lost the database")
_CRASHING_FILE = Problem.of(
    422,
    "malformed_file",
    f"The file crashed its reader {MAX_CRASHES} times, as a Parquet file with damaged metadata does. "
    "Write it again, or in another format. If it is sound, give the workers more memory.",
)


@dataclass(frozen=True)
class Lease:
    """A Lease is one attempt's right to run a job. Each of the job's writes checks that it is still valid."""

    job_id: str
    kind: str
    attempt: int


@dataclass(frozen=True)
class JobFilter:
    """A JobFilter says which jobs a worker takes. Jobs of unknown kinds are left for a newer release."""

    kinds: Collection[str]
    small_only: bool = False

    def parameters(self) -> dict[str, object]:
        return {"kinds": list(self.kinds), "any_size": not self.small_only}


def _next_ready() -> sa.Select[int]:
    """Build the query for the oldest queued job that passes a JobFilter and need not wait for another."""
    job, earlier = jobs.alias("job"), jobs.alias("earlier")
    must_wait = sa.exists().where(
        earlier.c.queue_key == job.c.queue_key,
        earlier.c.serial < job.c.serial,
        earlier.c.status.in_(UNFINISHED),
    )
    ready = sa.select(job.c.serial).where(
        job.c.status == JobStatus.QUEUED,
        job.c.kind.in_(sa.bindparam("kinds")),
        job.c.is_small | sa.bindparam("any_size", type_=sa.Boolean),
        job.c.queue_key.is_(None) | ~must_wait,
    )
    return ready.order_by(job.c.serial).limit(1)


_NEXT = _next_ready()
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
_HOLD = sa.select(jobs.c.attempt, jobs.c.status).where(jobs.c.id == sa.bindparam("id")).with_for_update()


def is_any_ready(database: Database, job_filter: JobFilter) -> bool:
    with database.read() as connection:
        return connection.scalar(_NEXT, job_filter.parameters()) is not None


def claim(database: Database, job_filter: JobFilter, seconds: float) -> Lease | None:
    """Lease the oldest job that is free to run, for this many seconds. Return None if there is none."""
    if not is_any_ready(database, job_filter):  # an idle worker must not take SQLite's write lock
        return None
    with database.write(quiet=True) as connection:
        row = connection.execute(_CLAIM, job_filter.parameters() | {"seconds": seconds}).first()
    return None if row is None else Lease(*row)


def holds(connection: Connection, lease: Lease) -> bool:
    """Return whether the lease is still held. If so, it stays held until the transaction ends."""
    return connection.execute(_HOLD, {"id": lease.job_id}).first() == (lease.attempt, JobStatus.RUNNING)


def renew(database: Database, lease: Lease, seconds: float, progress: float) -> bool:
    """Extend the lease and store the job's progress. Return False if the lease was lost."""
    with database.write(quiet=True) as connection:
        if is_held := holds(connection, lease):
            connection.execute(_update(lease.job_id).values(lease_ends_at=Now() + seconds, progress=progress))
    return is_held


def fail(database: Database, lease: Lease, problem: Problem, read_ids: Collection[str]) -> None:
    """Mark a job as failed. `read_ids` are the resources it read, whose deletion redacts the error."""
    error = problem.model_dump()
    with database.write() as connection:
        if holds(connection, lease):
            if problem.code != "not_found" and not redaction.lock_undeleted(connection, read_ids):
                error["detail"] = redaction.REDACTED
            queue.end(
                connection, lease.job_id, JobStatus.FAILED, error=error, sources=" ".join(read_ids) or None
            )


def release(database: Database, lease: Lease) -> None:
    """Queue a job again because its worker is being shut down. That does not count as a crash."""
    with database.write() as connection:
        if holds(connection, lease):
            _queue_again(connection, lease.job_id)


def record_crash(database: Database, lease: Lease, problem: Problem) -> None:
    """Queue a job again after a crash, or fail it with this problem if it has crashed too often."""
    with database.write() as connection:
        if holds(connection, lease):
            _count_crash(connection, lease.job_id, problem)


def recover_expired(database: Database) -> None:
    """Count a crash for every running job whose lease has expired, because its heartbeats stopped."""
    expired = sa.select(jobs.c.id).where(jobs.c.status == JobStatus.RUNNING, jobs.c.lease_ends_at < Now())
    with database.read() as connection:
        if connection.scalar(expired) is None:
            return
    with database.write() as connection:
        for job_id in connection.scalars(expired.with_for_update(skip_locked=True)).all():
            _count_crash(connection, job_id, LEASE_EXPIRED)


def _count_crash(connection: Connection, job_id: str, problem: Problem) -> None:
    counting = _update(job_id).values(crashes=jobs.c.crashes + 1).returning(jobs.c.crashes)
    if connection.execute(counting).scalar_one() < MAX_CRASHES:
        _queue_again(connection, job_id)
    else:
        queue.end(connection, job_id, JobStatus.FAILED, error=problem.model_dump())


def _queue_again(connection: Connection, job_id: str) -> None:
    connection.execute(_update(job_id).values(status=JobStatus.QUEUED, progress=0))
    is_half_made = (tables.contents.c.job_id == job_id) & (tables.contents.c.owner != job_id)
    contents.discard(connection, is_half_made)


def _update(job_id: str) -> sa.Update:
    return jobs.update().where(jobs.c.id == job_id)


def problem_of_death(exit_code: int | None, *, reads_a_file: bool = False) -> Problem:
    """Explain to a job's client why its worker died, from the exit code."""
    if exit_code is None or exit_code >= 0:
        return _crashed(f"its worker ended with exit code {exit_code}")
    if -exit_code == signal.SIGKILL:
        return KILLED
    if reads_a_file and -exit_code in (signal.SIGABRT, signal.SIGSEGV):
        return _CRASHING_FILE
    return _crashed(f"its worker ended on signal {-exit_code} ({signal.strsignal(-exit_code)})")


def problem_of_error(error: Exception) -> Problem | None:
    """Turn a bad request, a lack of memory or a full disk into a Problem. Any other error gives None."""
    if isinstance(error, OddsmithError):
        return Problem.of_error(error)
    if isinstance(error, MemoryError):
        return OUT_OF_MEMORY
    if is_full(error) or (isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)):
        return DISK_FULL
    return None
