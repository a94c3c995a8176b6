"""This module merges a recording's small batches into larger ones, which are quicker to read."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress

import pyarrow as pa
import sqlalchemy as sa

from oddsmith.service.db.catalog import WriteConflictError
from oddsmith.service.db.contents import lock_against_collection
from oddsmith.service.db.database import Database
from oddsmith.service.db.recordings import SECONDS_A_DAY
from oddsmith.service.db.tables import Now, recordings
from oddsmith.service.db.tables import recorded_batches as batches
from oddsmith.service.traffic.batches import (
    StoredBatch,
    add_batches,
    list_batches,
)

BATCHES_MERGED = 256
# A batch is erased whole, so a row may be kept past `keep_days` for as long as its batch's span of time.
_LONGEST_SPAN_SECONDS = 3600
_SPANS_KEPT = 24
_UNSEALED = (
    sa.select(
        batches.c.id, batches.c.recording_id, batches.c.version, batches.c.first_at, recordings.c.keep_days
    )
    .join_from(batches, recordings)
    .where(batches.c.sealed == sa.false(), recordings.c.name.is_not(None))
    .order_by(batches.c.first_at)
)


def compact(database: Database, must_stop: Callable[[], bool] = lambda: False) -> None:
    """Merge the small batches, of which light traffic makes one a second. Processes may do so at once."""
    for ids in _groups_to_merge(database):
        if must_stop():
            return
        with suppress(WriteConflictError):
            _merge(database, ids)


def _groups_to_merge(database: Database) -> Iterator[list[str]]:
    """Yield groups of batch ids, each of one version and time span, that are full or whose span is over."""
    groups = defaultdict[tuple[str, int, float], list[str]](list)
    with database.read() as connection:
        now = connection.execute(sa.select(Now())).scalar_one()
        for batch_id, recording_id, version, first_at, keep_days in connection.execute(_UNSEALED):
            span = min(_LONGEST_SPAN_SECONDS, max(keep_days * SECONDS_A_DAY / _SPANS_KEPT, 1))
            groups[recording_id, version, (first_at // span + 1) * span].append(batch_id)
    for (_, _, ends_at), ids in groups.items():
        for start in range(0, len(ids), BATCHES_MERGED):
            if ends_at < now or start + BATCHES_MERGED <= len(ids):
                yield ids[start : start + BATCHES_MERGED]


def _merge(database: Database, ids: list[str]) -> None:
    parts = list_batches(database, batches.c.id.in_(ids))
    if len(parts) < len(ids):
        raise WriteConflictError
    rows = pa.concat_batches([each.rows() for each in parts])
    merged = StoredBatch.of(parts[0].recording_id, parts[0].version, rows)._replace(sealed=True)
    with database.write(quiet=True) as connection:
        lock_against_collection(connection)
        if connection.execute(batches.delete().where(batches.c.id.in_(ids))).rowcount < len(ids):
            raise WriteConflictError
        add_batches(connection, [merged])
