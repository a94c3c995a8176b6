"""A warm worker process, which runs one job at a time and can be killed at any moment."""

import logging
import multiprocessing
from collections.abc import Sequence
from contextlib import suppress
from ctypes import c_double
from multiprocessing.connection import Connection
from typing import Any

from oddsmith.service.db.database import UNAVAILABLE, Database
from oddsmith.service.jobs.attempt import Attempt, JobKind, run
from oddsmith.service.jobs.leases import Lease
from oddsmith.service.lifetime import become_a_worker
from oddsmith.service.logs import JOB_ID, configure_logs
from oddsmith.service.settings import Settings

log = logging.getLogger(__name__)

NICENESS = 10
"""Predictions come before fits when both want the same core."""


class WorkerDiedError(Exception):
    """The process has ended."""

    def __init__(self, exit_code: int | None) -> None:
        self.exit_code = exit_code


class JobWorker:
    """The supervisor's end of a worker process."""

    def __init__(self, database: Database, settings: Settings, kinds: Sequence[JobKind[Any]]) -> None:
        # A fork would copy the server's threads' locks and its open connections.
        context = multiprocessing.get_context("spawn")
        self._progress = context.RawValue(c_double)
        self._pipe, far_end = context.Pipe()
        # Unpickling the kinds imports their handlers, so that the first job finds them loaded.
        arguments = far_end, self._progress, database, settings, kinds
        self._process = context.Process(target=_serve, args=arguments, name="oddsmith-job-worker")
        self._process.start()
        far_end.close()
        self._is_idle = False
        self.lost_database = False
        """Whether its last job was left unfinished for want of the database."""

    @property
    def progress(self) -> float:
        return self._progress.value

    def start(self, lease: Lease) -> None:
        self._progress.value = 0
        self._is_idle = False
        with suppress(OSError):  # a death is reported by `wait_until_idle`
            self._pipe.send(lease)

    def wait_until_idle(self, seconds: float) -> bool:
        """Waits that long for the process to be ready for a job."""
        try:
            if self._pipe.poll(0 if self._is_idle else seconds):
                self.lost_database, self._is_idle = self._pipe.recv(), True
        except (EOFError, OSError):
            self._process.join(1)
            raise WorkerDiedError(self._process.exitcode) from None
        return self._is_idle

    def kill(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()


def _serve(
    pipe: Connection,
    progress: c_double,
    database: Database,
    settings: Settings,
    kinds: Sequence[JobKind[Any]],
) -> None:
    """Whenever it is ready for a job, it says so by sending whether the last one lost the database."""
    become_a_worker(NICENESS)
    configure_logs(settings.log_level)
    by_name = {kind.name: kind for kind in kinds}

    def report(share: float) -> None:
        progress.value = min(1.0, max(progress.value, share))

    with suppress(EOFError, ConnectionError):
        pipe.send(False)
        while True:
            lease = pipe.recv()
            JOB_ID.set(lease.job_id)
            try:
                run(by_name[lease.kind], Attempt(database, settings, lease, report))
            except UNAVAILABLE as error:
                log.warning("%s lost the database: %s", lease.job_id, error)
                pipe.send(True)
            else:
                pipe.send(False)
