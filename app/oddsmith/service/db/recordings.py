"""This module stops recordings of traffic, and erases stopped or expired traffic in batches."""

import sqlalchemy as sa
from sqlalchemy import Connection

from oddsmith.service.db.contents import in_one_transaction, lock_against_collection
from oddsmith.service.db.tables import Now, monitors, recorded_versions, recordings
from oddsmith.service.db.tables import recorded_batches as batches
from oddsmith.service.db.tables import recorded_receipts as receipts

SECONDS_A_DAY = 86_400
OLDEST_KEPT = Now() - recordings.c.keep_days * SECONDS_A_DAY
"""This SQL expression gives the time before which a recording's rows have expired."""
RECEIPT_SECONDS = SECONDS_A_DAY
"""A stored batch's receipt, by which a retried request is recognised, is kept at least this long."""

_MOST_AT_ONCE = 256
_RECEIPTS_AT_ONCE = 4096
_RECEIPT_GRACE_SECONDS = 600  # so that receipts, which come every second, are not erased one by one
_IS_STOPPED = recordings.c.name.is_(None)
_ERASE_BEFORE = sa.select(recordings.c.id, sa.case((_IS_STOPPED, sa.literal(1e18)), else_=OLDEST_KEPT))


def stop(connection: Connection, name: str) -> bool:
    """Stop recording a name, and end its monitor. Return False if it was not being recorded."""
    connection.execute(monitors.delete().where(monitors.c.name == name))
    unnamed = connection.execute(recordings.update().where(recordings.c.name == name).values(name=None))
    return unnamed.rowcount > 0


def has_garbage(connection: Connection) -> bool:
    """Return whether any recording is stopped, or has expired rows or receipts."""
    has_expired = sa.exists().where(
        batches.c.recording_id == recordings.c.id, batches.c.last_at < OLDEST_KEPT
    )
    has_old_receipts = sa.exists().where(receipts.c.at < Now() - RECEIPT_SECONDS - _RECEIPT_GRACE_SECONDS)
    return bool(connection.scalar(sa.select(sa.exists().where(_IS_STOPPED | has_expired) | has_old_receipts)))


def erase_some(connection: Connection) -> bool:
    """Erase as much stopped or expired traffic as suits one transaction. Return whether any may be left."""
    lock_against_collection(connection)
    for recording_id, cutoff in connection.execute(_ERASE_BEFORE).all():
        is_old = (batches.c.recording_id == recording_id) & (batches.c.last_at < cutoff)
        old = sa.select(batches.c.id, sa.func.length(batches.c.data)).where(is_old).limit(_MOST_AT_ONCE)
        if ids := in_one_transaction(connection.execute(old).all()):
            connection.execute(batches.delete().where(batches.c.id.in_(ids)))
            return True
    is_empty = ~sa.exists().where(batches.c.recording_id == recordings.c.id)
    ended = connection.scalars(sa.select(recordings.c.id).where(_IS_STOPPED, is_empty)).all()
    for is_over in (receipts.c.recording_id.in_(ended), receipts.c.at < Now() - RECEIPT_SECONDS):
        over = sa.select(receipts.c.serial, sa.func.coalesce(sa.func.length(receipts.c.requests), 0))
        found = connection.execute(over.where(is_over).limit(_RECEIPTS_AT_ONCE)).all()
        if serials := in_one_transaction(found):
            connection.execute(receipts.delete().where(receipts.c.serial.in_(serials)))
            return True
    connection.execute(recorded_versions.delete().where(recorded_versions.c.recording_id.in_(ended)))
    connection.execute(recordings.delete().where(recordings.c.id.in_(ended)))
    return False
