"""This module turns a name's recording on and off, and counts what it holds."""

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import sqlalchemy as sa
from pydantic import TypeAdapter
from sqlalchemy import Connection

from oddsmith.errors import ConflictError, InvalidInputError, NotFoundError, OddsmithError, listed, quoted
from oddsmith.service.db.catalog import DATASETS, MODELS
from oddsmith.service.db.database import Database
from oddsmith.service.db.garbage_collection import erasing
from oddsmith.service.db.recordings import OLDEST_KEPT, stop
from oddsmith.service.db.references import new_id
from oddsmith.service.db.tables import recorded_batches as batches
from oddsmith.service.db.tables import recorded_versions, recordings
from oddsmith.service.models.versions import TrainedOn, Version
from oddsmith.service.traffic.batches import OUTCOMES
from oddsmith.service.traffic.schemas import Recording, RecordingRequest
from oddsmith.tabular.names import find_name, name_key
from oddsmith.tabular.schema import Column


class RecordingSetting(NamedTuple):
    """A RecordingSetting describes a recording that is on. One that is restarted gets a new `id`."""

    id: str
    name: str
    id_column: str | None
    keep_days: float
    further_columns: tuple[Column, ...] = ()
    """These columns are kept beside each version's features."""

    @classmethod
    def of(cls, row: sa.Row[*tuple[Any, ...]]) -> "RecordingSetting":
        *plain, further = row
        return cls._make([*plain, _parsed_columns(further) if further else ()])


_COLUMNS = TypeAdapter(tuple[Column, ...])
# Every serving process reads all the settings several times a second, so their JSON is parsed only once.
_parsed_columns = lru_cache(10_000)(_COLUMNS.validate_json)
_SETTINGS = sa.select(
    *(recordings.c[field] for field in RecordingSetting._fields[:-1]),
    sa.type_coerce(recordings.c.further_columns, sa.Text),
).where(recordings.c.name.is_not(None))
_COUNTS = [
    sa.func.coalesce(sa.func.sum(batches.c.row_count).filter(which), 0)
    for which in (batches.c.version != OUTCOMES, batches.c.version == OUTCOMES)
]


def all_settings(connection: Connection) -> dict[str, RecordingSetting]:
    return {row.name: RecordingSetting.of(row) for row in connection.execute(_SETTINGS)}


def find_setting(connection: Connection, name: str) -> RecordingSetting | None:
    row = connection.execute(_SETTINGS.where(recordings.c.name == name)).first()
    return None if row is None else RecordingSetting.of(row)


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
    further = _COLUMNS.dump_python(_further_columns(database, name, request), exclude_defaults=True)
    values = {
        "id_column": request.id_column,
        "keep_days": request.keep_days,
        "further_columns": further or None,
    }
    with database.write() as connection:
        target = Version(MODELS.find_for_update(connection, name)).target
        if request.id_column is not None and find_name(request.id_column, [target]):
            detail = f'"id_column" is the target, {quoted(target)}. Name a column that identifies each row.'
            raise InvalidInputError("invalid_request", detail)
        if not connection.execute(
            recordings.update().where(recordings.c.name == name).values(values)
        ).rowcount:
            connection.execute(recordings.insert(), {"id": new_id("rec_"), "name": name, **values})


def _further_columns(database: Database, name: str, request: RecordingRequest) -> tuple[Column, ...]:
    """Find the type and the reading rules of each of the request's `columns`, or refuse an unknown one."""
    if not request.columns:
        return ()
    with database.read() as connection:
        target, known = Version(MODELS.find(connection, name)).target, _known_columns(connection, name)
    found = {}
    for asked in request.columns:
        column, given = known.get(find_name(asked, known) or asked), request.types.get(asked)
        if find_name(asked, [target]):
            detail = f'"columns" names the target, {quoted(target)}. Leave it out, and send it as outcomes.'
            raise InvalidInputError("invalid_request", detail)
        if given is not None and (column is None or column.type != given):
            column = Column(asked, given, order_unknown=given == "date")
        if column is None:
            raise InvalidInputError(
                "unknown_column",
                f'"columns" names {quoted(asked)}, which no dataset of {name} has. They have '
                f'{listed(known, 20) or "been deleted"}. If the column is new, give its type in "types".',
            )
        found[name_key(column.name)] = replace(column, profile=None)
    return tuple(found.values())


def _known_columns(connection: Connection, name: str) -> dict[str, Column]:
    """Collect the columns of the recording, and of the datasets of the name's live and newest versions."""
    setting = find_setting(connection, name)
    known = {column.name: column for column in setting.further_columns} if setting else {}
    newest, _ = MODELS.page(connection, 1, 0, MODELS.named(name))
    for model in (MODELS.find(connection, name), *newest):
        source = TrainedOn.of(model)
        for ref in filter(None, [source.id, source.name]):
            with suppress(NotFoundError):
                columns = _COLUMNS.validate_python(DATASETS.find(connection, ref).summary["columns"])
                known |= {column.name: column for column in columns if not column.is_added}
    return known


def stop_recording(database: Database, name: str) -> None:
    with erasing(database) as connection:
        MODELS.find_for_update(connection, name)
        if not stop(connection, name):
            raise not_recording(name, NotFoundError)


def describe_recording(database: Database, name: str) -> Recording:
    with database.read() as connection:
        setting = require_setting(connection, name, NotFoundError)
        is_kept = (recordings.c.id == setting.id) & (batches.c.last_at >= OLDEST_KEPT)
        counts = sa.select(*_COUNTS).select_from(batches.join(recordings)).where(is_kept)
        predictions, outcomes = connection.execute(counts).one()
    columns = [column.name for column in setting.further_columns]
    return Recording(**setting._asdict(), columns=columns, row_count=predictions, outcome_count=outcomes)


def has_answered(connection: Connection, name: str, version: int) -> bool:
    """Say whether the name's recording has ever kept a prediction of this version."""
    own = sa.select(recorded_versions.c.summary).join(recordings).where(recordings.c.name == name)
    return any(summary["version"] == version for summary in connection.scalars(own))
