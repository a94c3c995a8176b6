"""One job's connection to a Dask scheduler, which frees all that the job had when the connection ends."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import dask.config
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker

from oddsmith.errors import OddsmithError, TooLargeError
from oddsmith.service.compute.tasks import TaskResult, unavailable

log = logging.getLogger(__name__)

_LOST = "The job lost the cluster's scheduler, or the cluster could not run its tasks (the log says why)"


@dataclass(frozen=True)
class Scheduler:
    """Whatever goes wrong with the cluster itself comes out of here as an OddsmithError."""

    client: Client
    timeout: float

    def slots(self) -> list[str]:
        """Each worker's address, once for each of its threads."""
        deadline = time.monotonic() + self.timeout
        with _translating_errors(_LOST):
            while not (threads := self.client.nthreads()):
                if time.monotonic() > deadline:
                    raise unavailable(f"The cluster has had no workers for {self.timeout:g} seconds")
                time.sleep(0.1)
        places = sorted((thread, worker) for worker, count in threads.items() for thread in range(count))
        return [worker for _, worker in places]

    def submit(self, slot: str, work: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Any other worker may take the task, should that one die or fall behind."""
        with _translating_errors(_LOST):
            return self.client.submit(work, *arguments, pure=False, workers=slot, allow_other_workers=True)

    def result(self, task: Future[TaskResult]) -> TaskResult:
        with _translating_errors(_LOST):
            while True:
                with suppress(TimeoutError):
                    return task.result(self.timeout)
                self.slots()  # Dask would wait for ever for a worker


@contextmanager
def connect(address: str) -> Iterator[Scheduler]:
    timeout = parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
    with _translating_errors(f"The cluster's scheduler did not answer within {timeout:g} seconds"):
        client = Client(address, timeout=timeout, set_as_default=False)
    try:
        yield Scheduler(client, timeout)
    finally:
        with suppress(OSError):  # which would hide the reason why the job is ending
            client.close()


@contextmanager
def _translating_errors(fault: str) -> Iterator[None]:
    try:
        yield
    except (OddsmithError, MemoryError):
        raise
    except KilledWorker as error:
        raise TooLargeError(
            "out_of_memory",
            "One part of the job killed several of the cluster's workers in turn, as happens when memory "
            "runs out. Give them more memory or fewer threads, or use fewer columns.",
        ) from error
    except Exception as error:  # the tasks return their own errors, so this one is Dask's
        log.exception("%s.", fault)
        raise unavailable(fault) from error
