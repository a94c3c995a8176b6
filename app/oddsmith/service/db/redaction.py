"""When a dataset or model is deleted, this module clears the jobs' fields that may quote it."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import sqlalchemy as sa
from sqlalchemy import Connection

from oddsmith.service.db.tables import contents, jobs

REDACTED = "The details were removed when a dataset or model that the job read was deleted."

_read_ids: ContextVar[set[str] | None] = ContextVar("read_ids", default=None)


@contextmanager
def tracking_reads() -> Iterator[set[str]]:
    """Collect the ids of the resources that this thread looks up in a catalog within the block."""
    found: set[str] = set()
    token = _read_ids.set(found)
    try:
        yield found
    finally:
        _read_ids.reset(token)


def track_read(resource_id: str) -> None:
    found = _read_ids.get()
    if found is not None:
        found.add(resource_id)


def lock_undeleted(connection: Connection, ids: Collection[str]) -> bool:
    """Return whether all these resources still exist, and lock them against deletion until the commit."""
    kept = sa.select(contents.c.owner).where(contents.c.owner.in_(ids), contents.c.expires_at.is_(None))
    return len(connection.execute(kept.with_for_update(read=True)).all()) == len(ids)


def redact_errors(connection: Connection, ids: sa.Select[str]) -> None:
    """Remove the `detail` of every job's error that may quote one of these resources."""
    deleted = ids.subquery()
    quotes_one = sa.exists().where(jobs.c.sources.contains(deleted.c.id))
    failed = sa.select(jobs.c.id, jobs.c.error).where(jobs.c.status == "failed", quotes_one)
    for job_id, error in connection.execute(failed.order_by(jobs.c.serial)).all():
        redacted = error | {"detail": REDACTED}
        connection.execute(jobs.update().where(jobs.c.id == job_id).values(error=redacted, sources=None))


def redact_requests(
    connection: Connection, noun: str, deleted: sa.Select[str, str | None, int | None]
) -> None:
    """Clear the columns and classes that jobs' requests gave, where they named one of these resources.

    `noun` is "dataset" or "model". A request may have named it by id, by name or as `name@version`.
    """
    id_, name, version = deleted.subquery().c
    names_one = sa.exists().where(jobs.c[noun].in_([id_, name, name + "@" + sa.cast(version, sa.Text)]))
    fields = ["recipe", "target"] if noun == "dataset" else ["recipe"]
    # Skip locked rows, or we could deadlock with a job that is storing its result and waits for the dataset.
    found = (
        sa.select(jobs.c.id)
        .where(sa.or_(*(jobs.c[field].is_not(None) for field in fields)), names_one)
        .with_for_update(skip_locked=True, of=jobs)
    )
    cleared = dict.fromkeys(fields, sa.null())
    connection.execute(jobs.update().where(jobs.c.id.in_(found.correlate(None))).values(cleared))
