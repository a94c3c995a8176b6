"""Long polling: requests that wait for their jobs. One query answers for them all, however many there are."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from oddsmith.service.db.background import repeating
from oddsmith.service.db.database import Database
from oddsmith.service.jobs import queue
from oddsmith.service.jobs.schemas import Job
from oddsmith.service.lifetime import on_signal_to_stop

POLL_SECONDS = 0.25
"""How often to look even without a notification of a change."""
SHUTDOWN_GRACE_SECONDS = 1
"""How much longer requests wait once the server is told to stop."""


class JobWaiter:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: dict[asyncio.Future[Job | None], str] = {}
        self._wake = threading.Event()
        self._is_closed = False

    @contextmanager
    def running(self) -> Iterator[None]:
        """For as long as the app lives. Enter it on the event loop."""
        on_signal_to_stop(partial(asyncio.get_running_loop().call_soon_threadsafe, self._close))
        with repeating(self._poll):
            yield

    async def ended(self, job_id: str, timeout: float) -> Job | None:
        """The job, if it ends in time and before the server stops."""
        if self._is_closed:
            return None
        future: asyncio.Future[Job | None] = asyncio.get_running_loop().create_future()
        self._waiting[future] = job_id
        self._wake.set()
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    return await future
            return None
        finally:
            del self._waiting[future]

    def _close(self) -> None:
        """Ends every wait, so that its request is answered before the server cuts the connection."""
        self._is_closed = True
        for future in self._waiting:
            future.get_loop().call_later(SHUTDOWN_GRACE_SECONDS, _resolve, future, None)

    def _poll(self, stop: threading.Event) -> None:
        with self._database.changes.subscribed(self._wake.set):
            while not stop.is_set():
                self._wake.wait(POLL_SECONDS)
                self._wake.clear()
                self._resolve_ended()

    def _resolve_ended(self) -> None:
        waiting = self._waiting.copy()
        if not waiting:
            return
        ended = {job.id: job for job in queue.ended_among(self._database, waiting.values())}
        for future, job_id in waiting.items():
            if job_id in ended:
                future.get_loop().call_soon_threadsafe(_resolve, future, ended[job_id])


def _resolve(future: asyncio.Future[Job | None], job: Job | None) -> None:
    if not future.done():
        future.set_result(job)
