"""This module posts events to the operator's webhook, at least once each, from a thread of its own."""

import asyncio
import base64
import hmac
import logging
import threading
import time
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime, timedelta
from functools import partial

import httpx
import sqlalchemy as sa
from sqlalchemy import Connection

from oddsmith.service.db.background import repeating
from oddsmith.service.db.database import Database
from oddsmith.service.db.tables import Now, events
from oddsmith.service.events.store import Event, list_events
from oddsmith.service.logs import fields
from oddsmith.service.settings import Settings

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 10
LONGEST_BACKOFF_SECONDS = 600
LONGEST_WAIT = timedelta(days=3)
MOST_WAITING = 1000
"""An event is given up once this many newer ones wait, or after LONGEST_WAIT. It stays in the history."""

# No other process tries an event for this long after one has claimed it.
_CLAIM_SECONDS = 2 * TIMEOUT_SECONDS
_WAITING = sa.select(events.c.serial).where(events.c.send_at >= 0)
_NEXT = _WAITING.where(events.c.send_at <= Now())


def sending_events(database: Database, settings: Settings) -> AbstractContextManager[None]:
    """Send events to the webhook while the block runs, if one is set. Any number of processes may do so."""
    if settings.webhook_url is None:
        return nullcontext()
    # A slow receiver must not delay a shutdown. The event that it was being sent is sent again later.
    return repeating(partial(send_due, database, settings), is_awaited=False)


def send_due(database: Database, settings: Settings, stop: threading.Event) -> None:
    """Send the events that are due, oldest first, until there is none or the receiver fails."""
    while not stop.is_set() and (claimed := _claim(database)) is not None:
        event, tries = claimed
        fault = asyncio.run(_post(settings, event))
        retry_at = None if fault is None else Now() + min(2 ** (tries - 1), LONGEST_BACKOFF_SECONDS)
        with database.write(quiet=True) as connection:
            connection.execute(events.update().where(events.c.id == event.id).values(send_at=retry_at))
        if fault is not None:
            log.warning(
                "The webhook failed, and will be tried again.", extra=fields(event=event.id, why=fault)
            )
            return


def _claim(database: Database) -> tuple[Event, int] | None:
    """Claim the oldest event that is due. Return it with the number of this try."""
    with database.read() as connection:  # an idle sender must not take SQLite's write lock
        if connection.scalar(_NEXT.limit(1)) is None:
            return None
    with database.write(quiet=True) as connection:
        _give_up_oldest(connection)
        oldest = _NEXT.order_by(events.c.serial).limit(1).with_for_update(skip_locked=True).correlate(None)
        claim = events.update().where(events.c.serial == oldest.scalar_subquery())
        claim = claim.values(send_at=Now() + _CLAIM_SECONDS, tries=events.c.tries + 1)
        if (row := connection.execute(claim.returning(events.c.id, events.c.tries)).first()) is None:
            return None
        return list_events(connection, events.c.id == row.id).items[0], row.tries


def _give_up_oldest(connection: Connection) -> None:
    too_many = connection.scalar(_WAITING.order_by(events.c.serial.desc()).offset(MOST_WAITING).limit(1))
    is_stale = (events.c.serial <= (too_many or 0)) | (events.c.created_at < datetime.now(UTC) - LONGEST_WAIT)
    stale = _WAITING.where(is_stale).with_for_update(skip_locked=True).correlate(None)
    if count := connection.execute(
        events.update().where(events.c.serial.in_(stale)).values(send_at=None)
    ).rowcount:
        log.warning("%d events have waited too long for the webhook, and will not be sent.", count)


async def _post(settings: Settings, event: Event) -> str | None:
    """Post an event, and read no more of the reply than its status. Return the fault, if there was one."""
    assert settings.webhook_url is not None
    body, sent_at = event.model_dump_json(), str(int(time.time()))
    headers = {"content-type": "application/json", "webhook-id": event.id, "webhook-timestamp": sent_at}
    if (key := settings.webhook_key) is not None:  # as Standard Webhooks specifies
        signature = hmac.digest(key, f"{event.id}.{sent_at}.{body}".encode(), "sha256")
        headers["webhook-signature"] = f"v1,{base64.b64encode(signature).decode()}"
    try:
        async with (
            asyncio.timeout(TIMEOUT_SECONDS),
            httpx.AsyncClient(timeout=None, follow_redirects=False) as client,
            client.stream(
                "POST", settings.webhook_url.get_secret_value(), content=body, headers=headers
            ) as reply,
        ):
            return None if reply.is_success else f"status {reply.status_code}"
    except (httpx.HTTPError, TimeoutError) as error:
        return type(error).__name__  # its message may quote the address, which is a secret
