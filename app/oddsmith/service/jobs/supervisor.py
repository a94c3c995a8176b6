"""This module supervises the job workers. Each has a thread that claims its jobs and renews their leases."""

import gc
import logging
import multiprocessing
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from ctypes import c_double
from dataclasses import dataclass, field
from functools import partial
from time import monotonic
from typing import Any

from oddsmith.service.db import garbage_collection
from oddsmith.service.db.background import PAUSE_SECONDS, repeating
from oddsmith.service.db.database import UNAVAILABLE, Database
from oddsmith.service.jobs import leases, queue
from oddsmith.service.jobs.attempt import Attempt, JobKind, run
from oddsmith.service.jobs.leases import JobFilter, Lease
from oddsmith.service.logs import JOB_ID
from oddsmith.service.processes import Channel, WorkerDiedError, WorkerProcess
from oddsmith.service.settings import Settings
from oddsmith.service.web.problems import Problem

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 0.2
"""A job's progress is stored this often, which is also how soon a cancellation or shutdown is noticed."""
LONG_SECONDS = 2
"""Once every worker has spent this long on its current job, a spare worker starts for small jobs."""
NICENESS = 10
"""Job workers have a low priority, so that predictions come first when both want the same core."""


class _JobWorker:
    """A _JobWorker is the supervisor's handle on a process that runs one job at a time."""

    def __init__(self, database: Database, settings: Settings, kinds: Sequence[JobKind[Any]]) -> None:
        self.progress = multiprocessing.get_context("spawn").RawValue(c_double)
        # Unpickling the kinds imports their handlers, so that the first job finds them loaded.
        serve = partial(_serve, self.progress, database, settings, kinds)
        self.process = WorkerProcess("oddsmith-job-worker", serve, NICENESS, settings.log_level)
        self._is_idle = False
        self.lost_database = False
        """This is true if the last job was left unfinished because the database was unavailable."""

    def start(self, lease: Lease) -> None:
        self.progress.value = 0
        self._is_idle = False
        self.process.send(lease)

    def wait_until_idle(self, seconds: float) -> bool:
        """Wait up to this long for the process to be ready for a job, and return whether it is."""
        if self.process.poll(0 if self._is_idle else seconds):
            self.lost_database, self._is_idle = self.process.receive(), True
        return self._is_idle


@dataclass(frozen=True)
class Supervisor:
    """A Supervisor runs jobs in worker processes, replaces workers that die, and keeps the queue tidy."""

    database: Database
    settings: Settings
    kinds: Sequence[JobKind[Any]]
    _started_at: dict[Lease, float] = field(default_factory=dict, init=False)

    @contextmanager
    def running(self, workers: int) -> Iterator[None]:
        """Run jobs and garbage collection until the block is left. Then queue the unfinished jobs again."""
        database = self.database
        with ExitStack() as threads:
            threads.enter_context(repeating(lambda _: leases.recover_expired(database)))
            threads.enter_context(repeating(lambda _: queue.delete_old(database)))
            threads.enter_context(garbage_collection.in_background(database))
            if workers:
                threads.enter_context(repeating(partial(self._run_spare_worker, workers)))
            for _ in range(workers):
                threads.enter_context(repeating(partial(self._run_worker, self._job_filter(), lambda: True)))
            yield

    def _job_filter(self, *, small_only: bool = False) -> JobFilter:
        return JobFilter([kind.name for kind in self.kinds], small_only)

    def _run_spare_worker(self, workers: int, stop: threading.Event) -> None:
        """Run one more worker, for small jobs only, for as long as all the others are busy with long ones."""

        def all_are_busy() -> bool:
            ages = [monotonic() - started_at for started_at in self._started_at.copy().values()]
            return sum(age > LONG_SECONDS for age in ages) >= workers

        job_filter = self._job_filter(small_only=True)
        if all_are_busy() and leases.is_any_ready(self.database, job_filter):
            self._run_worker(job_filter, all_are_busy, stop)

    def _run_worker(
        self, job_filter: JobFilter, is_needed: Callable[[], bool], stop: threading.Event
    ) -> None:
        """Start a worker process, and feed it jobs until it dies, is no longer needed, or is told to stop."""
        worker = _JobWorker(self.database, self.settings, self.kinds)
        changed = threading.Event()
        try:
            with self.database.changes.subscribed(changed.set):
                while is_needed() and not stop.is_set():
                    if not worker.wait_until_idle(HEARTBEAT_SECONDS):
                        continue
                    changed.clear()
                    lease = self._claim(job_filter, stop)
                    if lease is None:
                        changed.wait(HEARTBEAT_SECONDS)
                    elif not self._supervise_job(worker, lease, stop):
                        return
        except WorkerDiedError as death:
            log.warning("A job worker died with exit code %s, and will be replaced.", death.exit_code)
        finally:
            worker.process.close()

    def _claim(self, job_filter: JobFilter, stop: threading.Event) -> Lease | None:
        try:
            return leases.claim(self.database, job_filter, self.settings.job_lease_seconds)
        except UNAVAILABLE:  # keep the worker process, ready for when the database is back
            stop.wait(PAUSE_SECONDS)
            return None

    def _supervise_job(self, worker: _JobWorker, lease: Lease, stop: threading.Event) -> bool:
        """Have the worker run one job, renewing its lease. Return whether the worker can take another."""
        worker.start(lease)
        self._started_at[lease] = monotonic()
        try:
            while not worker.wait_until_idle(HEARTBEAT_SECONDS):
                if stop.is_set():
                    worker.process.close()
                    leases.release(self.database, lease)
                    return False
                if not self._renew(lease, worker.progress.value):
                    # Either the job was taken away, or the worker has just ended it and is about to say so.
                    return worker.wait_until_idle(HEARTBEAT_SECONDS)
        except WorkerDiedError as death:
            reads_a_file = any(kind.reads_a_file for kind in self.kinds if kind.name == lease.kind)
            self._record_crash(
                lease, leases.problem_of_death(death.exit_code, reads_a_file=reads_a_file), stop
            )
            raise
        finally:
            del self._started_at[lease]
        if worker.lost_database:
            self._record_crash(lease, leases.DATABASE_LOST, stop)
        self.database.changes.notify()  # wake the waiters now, before the database tells them
        return True

    def _renew(self, lease: Lease, progress: float) -> bool:
        # A job goes on through an outage. If it loses its lease meanwhile, its later writes are refused.
        with suppress(*UNAVAILABLE):
            return leases.renew(self.database, lease, self.settings.job_lease_seconds, progress)
        return True

    def _record_crash(self, lease: Lease, problem: Problem, stop: threading.Event) -> None:
        """Record a crash as soon as the database answers, so that the job need not wait out its lease."""
        while True:
            with suppress(*UNAVAILABLE):
                return leases.record_crash(self.database, lease, problem)
            if stop.wait(HEARTBEAT_SECONDS):
                return None


def _serve(
    progress: c_double,
    database: Database,
    settings: Settings,
    kinds: Sequence[JobKind[Any]],
    channel: Channel,
) -> None:
    """Run the jobs that the supervisor sends. This is a job worker's main loop.

    Whenever the worker is ready for a job, it says so by sending whether the last one lost the database.
    """
    by_name = {kind.name: kind for kind in kinds}

    def report(share: float) -> None:
        progress.value = min(1.0, max(progress.value, share))

    gc.freeze()  # or each full collection would stop a job to look through the libraries' objects
    channel.send(False)
    while True:
        lease = channel.receive()
        JOB_ID.set(lease.job_id)
        try:
            run(by_name[lease.kind], Attempt(database, settings, lease, report))
        except UNAVAILABLE as error:
            log.warning("%s lost the database: %s", lease.job_id, error)
            channel.send(True)
        else:
            channel.send(False)
