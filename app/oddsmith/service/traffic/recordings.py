"""This module turns a name's recording on and off, and counts what it holds."""

from datetime import UTC, date, datetime
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from oddsmith.errors import ConflictError, NotFoundError, OddsmithError
from oddsmith.service.db.catalog import MODELS, Query
from oddsmith.service.db.database import Database
from oddsmith.service.db.garbage_collection import erasing
from oddsmith.service.db.recordings import OLDEST_KEPT, SECONDS_A_DAY, stop
from oddsmith.service.db.references import new_id
from oddsmith.service.db.tables import recorded_batches as batches
from oddsmith.service.db.tables import recordings
from oddsmith.service.traffic.batches import OUTCOMES
from oddsmith.service.traffic.schemas import Recording, RecordingRequest


class RecordingSetting(NamedTuple):
    """A RecordingSetting describes a recording that is on. One that is restarted gets a new `id`."""

    id: str
    name: str
    id_column: str | None
    keep_days: float


class Day(NamedTuple):
    """A Day counts the predictions and the outcomes that were stored on one date, in UTC."""

    date: date
    predictions: int
    outcomes: int


_SETTINGS = sa.select(*(recordings.c[field] for field in RecordingSetting._fields)).where(
    recordings.c.name.is_not(None)
)
_COUNTS = [
    sa.func.coalesce(sa.func.sum(batches.c.row_count).filter(which), 0)
    for which in (batches.c.version != OUTCOMES, batches.c.version == OUTCOMES)
]


def all_settings(connection: Connection) -> dict[str, RecordingSetting]:
    return {row.name: RecordingSetting(*row) for row in connection.execute(_SETTINGS)}


def find_setting(connection: Connection, name: str) -> RecordingSetting | None:
    row = connection.execute(_SETTINGS.where(recordings.c.name == name)).first()
    return None if row is None else RecordingSetting(*row)


def require_setting(
    connection: Connection, name: str, error: type[OddsmithError] = ConflictError
) -> RecordingSetting:
    MODELS.resolve(connection, name)
    if (setting := find_setting(connection, name)) is None:
        raise not_recording(name, error)
    return setting


def not_recording(name: str, error: type[OddsmithError] = ConflictError) -> OddsmithError:
    return error("not_recording", f"{name} is not being recorded. Start with PUT /models/{name}/recording.")


def start_recording(database: Database, name: str, request: RecordingRequest) -> None:
    """Start recording a name, or change its setting. A recording that is on already keeps its rows."""
    with database.write() as connection:
        MODELS.find_for_update(connection, name)
        change = recordings.update().where(recordings.c.name == name).values(request.model_dump())
        if not connection.execute(change).rowcount:
            connection.execute(
                recordings.insert(), {"id": new_id("rec_"), "name": name, **request.model_dump()}
            )


def stop_recording(database: Database, name: str) -> None:
    with erasing(database) as connection:
        MODELS.find_for_update(connection, name)
        if not stop(connection, name):
            raise not_recording(name, NotFoundError)


def describe_recording(database: Database, name: str) -> Recording:
    with database.read() as connection:
        setting = require_setting(connection, name, NotFoundError)
        predictions, outcomes = connection.execute(_of_kept(setting, *_COUNTS)).one()
    return Recording(**setting._asdict(), row_count=predictions, outcome_count=outcomes)


def count_by_day(connection: Connection, setting: RecordingSetting) -> list[Day]:
    """Count a recording's rows for each day that has any, oldest first."""
    # `round` stands in for floor(), which SQLite may lack. The two databases cast to integers differently.
    day = sa.literal_column(f"round(first_at / {SECONDS_A_DAY} - 0.499999999)", sa.Double)
    counted = connection.execute(_of_kept(setting, day, *_COUNTS).group_by(day).order_by(day))
    return [Day(datetime.fromtimestamp(at * SECONDS_A_DAY, UTC).date(), *counts) for at, *counts in counted]


def _of_kept(setting: RecordingSetting, *columns: sa.ColumnElement[Any]) -> Query:
    is_kept = (recordings.c.id == setting.id) & (batches.c.last_at >= OLDEST_KEPT)
    return sa.select(*columns).select_from(batches.join(recordings)).where(is_kept)
