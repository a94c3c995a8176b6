"""Keeps worker processes alive and fed: a thread for each claims its jobs and renews their leases."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from oddsmith.db import contents
from oddsmith.db.background import repeating
from oddsmith.db.database import Database
from oddsmith.jobs import queue
from oddsmith.jobs.attempt import JobKind
from oddsmith.jobs.process import Worker, WorkerDiedError
from oddsmith.jobs.queue import Lease
from oddsmith.settings import Settings

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 0.2
"""How often progress is stored, and so how soon a cancelling or a shutdown is noticed."""


@dataclass(frozen=True)
class Supervisor:
    database: Database
    settings: Settings
    kinds: Sequence[JobKind[Any]]

    @contextmanager
    def running(self, workers: int) -> Iterator[None]:
        """Runs jobs, and tidies the store, until the block is left. Unfinished jobs are queued again."""
        with ExitStack() as threads:
            threads.enter_context(repeating(lambda _: queue.recover_abandoned(self.database)))
            threads.enter_context(repeating(partial(contents.sweep, self.database)))
            threads.enter_context(repeating(lambda _: self.database.checkpoint()))
            for _ in range(workers):
                threads.enter_context(repeating(self._employ))
            yield

    def _employ(self, stop: threading.Event) -> None:
        """One process from its start to its end."""
        worker = Worker(self.database, self.settings, self.kinds)
        try:
            while lease := self._next_job(worker, stop):
                if not self._oversee(worker, lease, stop):
                    return
        except WorkerDiedError:
            log.warning("A job worker died, and will be replaced.")
        finally:
            worker.kill()

    def _next_job(self, worker: Worker, stop: threading.Event) -> Lease | None:
        kinds = [kind.name for kind in self.kinds]
        changed = threading.Event()
        changed.set()
        with self.database.changes.calling(changed.set):
            while not stop.is_set():
                if worker.becomes_idle(HEARTBEAT_SECONDS):
                    changed.wait(HEARTBEAT_SECONDS)
                    changed.clear()
                    if lease := queue.claim(self.database, kinds, self.settings.job_lease_seconds):
                        return lease
        return None

    def _oversee(self, worker: Worker, lease: Lease, stop: threading.Event) -> bool:
        """Sees one job through, and says whether the process is fit for another."""
        worker.start(lease)
        try:
            while not worker.becomes_idle(HEARTBEAT_SECONDS):
                if stop.is_set():
                    queue.release(self.database, lease)
                    return False
                if not queue.renew(self.database, lease, self.settings.job_lease_seconds, worker.progress):
                    # Either the job was taken away, or the worker has just ended it and is about to say so.
                    return worker.becomes_idle(HEARTBEAT_SECONDS)
        except WorkerDiedError:
            queue.record_crash(self.database, lease.is_held)
            raise
        self.database.changes.announce()  # sooner than word of it could come through the database
        return True
