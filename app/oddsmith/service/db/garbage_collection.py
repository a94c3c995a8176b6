"""The garbage collector removes discarded and expired content from the tables, and then from the files."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from time import monotonic, sleep

import sqlalchemy as sa
from sqlalchemy import Connection

from oddsmith.service.db import recordings, uploads
from oddsmith.service.db.background import repeating
from oddsmith.service.db.contents import (
    DISCARDED,
    discard,
    in_one_transaction,
    lock_against_collection,
    release,
)
from oddsmith.service.db.database import UNAVAILABLE, Database
from oddsmith.service.db.tables import Now, contents, embeddings
from oddsmith.service.db.tables import content_parts as parts

BATCH_ROWS = 256
BATCH_EMBEDDINGS = 4096
YIELD_SECONDS = 0.01
ERASE_TIMEOUT_SECONDS = 10
"""A DELETE request erases bytes for at most this long, and leaves the rest to the background."""
WIPE_EVERY_SECONDS = 60

_IS_EXPIRED = contents.c.expires_at <= Now()
_IS_DISCARDED = contents.c.expires_at == DISCARDED


@contextmanager
def in_background(database: Database) -> Iterator[None]:
    """Collect garbage, checkpoint the log and wipe deleted bytes on threads, while the block runs."""
    wiped_at = None

    def wipe_if_changed(_: object) -> None:
        nonlocal wiped_at
        if (changes := database.changes.count) != wiped_at and database.wipe_deleted():
            wiped_at = changes

    with (
        repeating(lambda stop: collect_garbage(database, stop.is_set)),
        repeating(lambda _: database.checkpoint()),
        repeating(wipe_if_changed, pause=WIPE_EVERY_SECONDS),
    ):
        yield


@contextmanager
def erasing(database: Database) -> Iterator[Connection]:
    """Open a transaction that deletes resources. When it has committed, collect and wipe their bytes too."""
    with database.write() as connection:
        yield connection
    deadline = monotonic() + ERASE_TIMEOUT_SECONDS
    with suppress(OSError, *UNAVAILABLE):  # the deletion stands, and the background will finish it
        collect_garbage(database, lambda: monotonic() > deadline)
        database.wipe_deleted()


def collect_garbage(database: Database, must_stop: Callable[[], bool] = lambda: False) -> None:
    """Remove discarded content and expired recordings, in short transactions with pauses between."""
    for has_garbage, remove_some in (
        (_has_garbage, _remove_batch),
        (recordings.has_garbage, recordings.erase_some),
    ):
        with database.read() as connection:
            is_any_left = has_garbage(connection)
        while is_any_left and not must_stop():
            with database.write(quiet=True) as connection:
                is_any_left = remove_some(connection)
            if is_any_left:
                sleep(YIELD_SECONDS)
    uploads.remove_unowned(database)


def _has_garbage(connection: Connection) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(_IS_EXPIRED))))


def _remove_batch(connection: Connection) -> bool:
    """Delete as much discarded content as suits one transaction. Return whether any may be left."""
    lock_against_collection(connection)
    discard(connection, _IS_EXPIRED & ~_IS_DISCARDED)
    owners = connection.scalars(sa.select(contents.c.owner).where(_IS_DISCARDED).limit(BATCH_ROWS)).all()
    if _remove_embeddings(connection, owners):
        return True
    released = release(connection, owners)
    key = parts.c.owner, parts.c.section, parts.c.start
    is_theirs = parts.c.owner.in_(owners)
    found = connection.execute(
        sa.select(*key, sa.func.length(parts.c.data)).where(is_theirs).limit(BATCH_ROWS)
    ).all()
    deleted = in_one_transaction(((owner, section, start), size) for owner, section, start, size in found)
    connection.execute(parts.delete().where(is_theirs, sa.tuple_(*key).in_(deleted)))
    is_empty = ~sa.exists().where(parts.c.owner == contents.c.owner)
    emptied = connection.execute(contents.delete().where(contents.c.owner.in_(owners), is_empty)).rowcount
    return released > 0 or emptied < len(owners) or emptied == BATCH_ROWS


def _remove_embeddings(connection: Connection, owners: Sequence[str]) -> bool:
    """Delete one batch of these owners' cached embeddings. Return False if there was none."""
    key = embeddings.c.key, embeddings.c.owner
    some = sa.select(*key).where(embeddings.c.owner.in_(owners)).limit(BATCH_EMBEDDINGS).correlate(None)
    return connection.execute(embeddings.delete().where(sa.tuple_(*key).in_(some))).rowcount > 0
