"""An event is a row that is written in the same transaction as the change that it tells of."""

import re
from typing import Literal

import sqlalchemy as sa
from sqlalchemy import Connection
from typing_extensions import TypeAliasType

from oddsmith.service.db.catalog import Condition, newest_first
from oddsmith.service.db.references import new_id
from oddsmith.service.db.tables import Now, drift_checks, evaluations, events
from oddsmith.service.web.schemas import Page, Resource, omitted_if_none

EventType = TypeAliasType(
    "EventType", Literal["promoted", "held_back", "gate_failed", "healthy", "alarm", "no_traffic", "failed"]
)

KEPT_OF_A_TYPE = 1000
"""A name's history keeps this many events of each type, so that routine ones never push out rare ones."""
PLAIN_NAME = re.compile(r"\w[\w -]{0,59}")
"""An event quotes only such a name of a column. Other characters might be markup or a mention in a chat."""


class Event(Resource):
    """An event tells of a change of a name's live version, or of what its monitor found."""

    name: str
    type: EventType
    text: str
    """`text` tells a person what happened. It holds no cell of any row, and so no class."""
    version: int | None = omitted_if_none()
    drift_check: str | None = omitted_if_none()
    """`drift_check` and `evaluation` are ids. Each is left out once it has been deleted."""
    evaluation: str | None = omitted_if_none()


class EventList(Page[Event]):
    """A page of events has the newest first."""


_EVENTS = sa.select(
    *(events.c[field] for field in ("id", "created_at", "name", "type", "text", "version")),
    *(
        sa.select(table.c.id).where(table.c.id == events.c[field]).scalar_subquery().label(field)
        for field, table in (("drift_check", drift_checks), ("evaluation", evaluations))
    ),
)


def add_event(
    connection: Connection,
    name: str,
    event_type: EventType,
    text: str,
    *,
    version: int | None = None,
    drift_check: str | None = None,
    evaluation: str | None = None,
    job_id: str | None = None,
    is_routine: bool = False,
) -> None:
    """Add an event to a name's history. The webhook gets it too, unless it `is_routine`.

    Hold the lock of the models, so that the name cannot be deleted meanwhile.
    """
    about = {"version": version, "drift_check": drift_check, "evaluation": evaluation, "job_id": job_id}
    row = {"id": new_id("evt_"), "name": name, "type": event_type, "text": text, **about}
    connection.execute(events.insert().values(send_at=None if is_routine else Now(), **row))
    is_alike = (events.c.name == name) & (events.c.type == event_type)
    newest = sa.select(events.c.serial).where(is_alike).order_by(events.c.serial.desc())
    if (too_old := connection.scalar(newest.offset(KEPT_OF_A_TYPE).limit(1))) is not None:
        connection.execute(events.delete().where(is_alike, events.c.serial <= too_old))


def list_events(connection: Connection, wanted: Condition, limit: int = 100, offset: int = 0) -> EventList:
    rows, total = newest_first(connection, events, _EVENTS.where(wanted), limit, offset)
    return EventList(items=[Event.model_validate(dict(row)) for row in rows], total=total)
