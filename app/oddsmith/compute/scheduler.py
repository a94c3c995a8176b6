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

from oddsmith.compute.tasks import Outcome, unavailable
from oddsmith.errors import OddsmithError, TooLargeError

log = logging.getLogger(__name__)

_LOST = "The job lost the cluster's scheduler, or the cluster could not run its tasks (the log says why)"


@dataclass(frozen=True)
class Scheduler:
    """Whatever goes wrong with the cluster itself comes out of here as an OddsmithError."""

    client: Client
    patience: float

    def seats(self) -> list[str]:
        """Each worker's address, once for each of its threads."""
        deadline = time.monotonic() + self.patience
        with _explaining(_LOST):
            while not (threads := self.client.nthreads()):
                if time.monotonic() > deadline:
                    raise unavailable(f"The cluster has had no workers for {self.patience:g} seconds")
                time.sleep(0.1)
        places = sorted((thread, worker) for worker, count in threads.items() for thread in range(count))
        return [worker for _, worker in places]

    def submit(self, seat: str, work: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Any other worker may take the task, should that one die or fall behind."""
        with _explaining(_LOST):
            return self.client.submit(work, *arguments, pure=False, workers=seat, allow_other_workers=True)

    def outcome(self, task: Future[Outcome]) -> Outcome:
        with _explaining(_LOST):
            while True:
                with suppress(TimeoutError):
                    return task.result(self.patience)
                self.seats()  # Dask would wait for ever for a worker


@contextmanager
def connect(address: str) -> Iterator[Scheduler]:
    patience = parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
    with _explaining(f"The cluster's scheduler did not answer within {patience:g} seconds"):
        client = Client(address, timeout=patience, set_as_default=False)
    try:
        yield Scheduler(client, patience)
    finally:
        with suppress(OSError):  # which would hide the reason why the job is ending
            client.close()


@contextmanager
def _explaining(fault: str) -> Iterator[None]:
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
