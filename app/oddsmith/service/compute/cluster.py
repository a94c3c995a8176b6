"""This module computes partitions on a Dask cluster.

`map` only builds an expression. Iterating sends that out, with a batch of consecutive partitions in each
task. No data is scattered: Dask knows how every value was made, and so can make a dead worker's values again.
"""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import chain, groupby, islice
from typing import Any, TypeVar

import dask.config
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker

from oddsmith.engine.partitions import Partitions, Result
from oddsmith.errors import OddsmithError, TooLargeError
from oddsmith.service.compute import tasks
from oddsmith.service.compute.tasks import Expression, KeptValue, Leaves, Pickled, TaskResult, unavailable

log = logging.getLogger(__name__)

Part = TypeVar("Part")

# Dask's overhead for a task is several milliseconds, as long as many steps take on a whole partition.
MAX_PARTITIONS_PER_TASK = 16
TASKS_AHEAD_PER_THREAD = 2
# An expression up to this size goes with each task, which spares the workers a trip to fetch it.
SMALL_EXPRESSION_BYTES = 2**16
_LOST = "The job lost the cluster's scheduler, or the cluster could not run its tasks (the log says why)"


@contextmanager
def positions_on_cluster(address: str, count: int) -> Iterator[Partitions[int]]:
    """Connect to the cluster, and yield `count` partitions whose values are their own numbers, from 0."""
    with _connect(address) as scheduler:
        even_share = math.ceil(count / (TASKS_AHEAD_PER_THREAD * len(scheduler.slots())))
        batch_size = min(even_share, MAX_PARTITIONS_PER_TASK)
        batches = [position // batch_size for position in range(count)]
        yield _ClusterPartitions(scheduler, batches, None, [(position,) for position in range(count)])


@dataclass(frozen=True)
class _ClusterPartitions(Partitions[Part]):
    """_ClusterPartitions computes its values lazily on a Dask cluster.

    Each value is the one shared `expression`, applied to that partition's own inputs in `leaves`.
    """

    scheduler: "_Scheduler"
    batches: Sequence[int]
    """`batches` gives each partition's fixed batch number. The partitions of a batch share a task."""
    expression: Expression | None
    leaves: Sequence[Leaves]
    kept: Mapping[str, Future[TaskResult]] = field(default_factory=dict)
    """`kept` holds the futures that the leaves refer to, so that the workers keep those tasks' values."""

    def map(self, step: Callable[..., Result], *beside: Partitions[Any] | list[Any]) -> Partitions[Result]:
        sources = [self, *map(self._as_partitions, beside)]
        expression = Expression(step, tuple(source.expression for source in sources))
        by_partition = zip(*(source.leaves for source in sources), strict=True)
        leaves = [tuple(chain.from_iterable(each)) for each in by_partition]
        kept = {key: task for source in sources for key, task in source.kept.items()}
        return _ClusterPartitions(self.scheduler, self.batches, expression, leaves, kept)

    def keep(self, *, resident: bool = False) -> Partitions[Part]:
        """Compute the values and keep them on the workers. Dask manages memory, so `resident` is unused."""
        kept: dict[str, Future[TaskResult]] = {}

        def checks() -> Iterator[Future[TaskResult]]:
            for slot, task in self._submit(slots):
                kept[str(task.key)] = task
                yield self.scheduler.submit(slot, tasks.without_values, task)

        slots = self.scheduler.slots()
        list(self._gather(checks(), len(slots)))  # it brings back no values, but raises the first error
        leaves: list[Leaves] = []
        for key, (_, batch) in zip(kept, self._by_batch(), strict=True):
            leaves += [(KeptValue(key, index),) for index in range(len(batch))]
        return replace(self, expression=None, leaves=leaves, kept=kept)

    def for_two_readings(self) -> Partitions[Part]:
        """Return self, uncached: a cluster worker cannot free cached partitions one by one."""
        return self

    def select(self, positions: Sequence[int]) -> Partitions[Part]:
        return replace(
            self, batches=[self.batches[at] for at in positions], leaves=[self.leaves[at] for at in positions]
        )

    def __iter__(self) -> Iterator[Part]:
        slots = self.scheduler.slots()
        return self._gather((task for _, task in self._submit(slots)), len(slots))

    def _submit(self, slots: Sequence[str]) -> Iterator[tuple[str, Future[TaskResult]]]:
        """Submit a task for each batch. A batch always goes to the worker that holds its kept values."""
        pickled = Pickled.of(self.expression)
        is_small = len(pickled.data) <= SMALL_EXPRESSION_BYTES
        expression = pickled if is_small else self.scheduler.submit(slots[0], Pickled, pickled.data)
        for number, batch in self._by_batch():
            slot = slots[number % len(slots)]
            needed = [leaf.task for leaf in chain.from_iterable(batch) if isinstance(leaf, KeptValue)]
            earlier = {key: self.kept[key] for key in needed}
            arguments = tasks.installed_releases(), expression, Pickled.of(batch), earlier
            yield slot, self.scheduler.submit(slot, tasks.compute, *arguments)

    def _by_batch(self) -> Iterator[tuple[int, list[Leaves]]]:
        for number, positions in groupby(range(len(self.leaves)), self.batches.__getitem__):
            yield number, [self.leaves[at] for at in positions]

    def _gather(self, submitting: Iterator[Future[TaskResult]], threads: int) -> Iterator[Any]:
        # Only a few tasks run ahead of the reader, and their values stay on the workers until it asks.
        running = deque(islice(submitting, TASKS_AHEAD_PER_THREAD * threads))
        while running:
            result = self.scheduler.result(running.popleft())
            running.extend(islice(submitting, 1))
            yield from result

    def _as_partitions(self, others: Partitions[Any] | list[Any]) -> "_ClusterPartitions[Any]":
        if isinstance(others, list):
            return _ClusterPartitions(self.scheduler, self.batches, None, [(item,) for item in others])
        assert isinstance(others, _ClusterPartitions)
        return others


@dataclass(frozen=True)
class _Scheduler:
    """A _Scheduler wraps one job's Dask client, and raises any failure of the cluster as an OddsmithError."""

    client: Client
    timeout: float

    def slots(self) -> list[str]:
        """List each worker's address, once for each of its threads. Wait a while if there is none yet."""
        deadline = time.monotonic() + self.timeout
        with _translating_errors(_LOST):
            while not (threads := self.client.nthreads()):
                if time.monotonic() > deadline:
                    raise unavailable(f"The cluster has had no workers for {self.timeout:g} seconds")
                time.sleep(0.1)
        places = sorted((thread, worker) for worker, count in threads.items() for thread in range(count))
        return [worker for _, worker in places]

    def submit(self, slot: str, work: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Submit a task to the worker at `slot`. Another may take it, if that one dies or falls behind."""
        with _translating_errors(_LOST):
            return self.client.submit(work, *arguments, pure=False, workers=slot, allow_other_workers=True)

    def result(self, task: Future[TaskResult]) -> TaskResult:
        with _translating_errors(_LOST):
            while True:
                with suppress(TimeoutError):
                    return task.result(self.timeout)
                self.slots()  # Dask would wait for ever for a worker


@contextmanager
def _connect(address: str) -> Iterator[_Scheduler]:
    """Connect to a Dask scheduler. Closing the connection frees all that the job had on the cluster."""
    timeout = parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
    with _translating_errors(f"The cluster's scheduler did not answer within {timeout:g} seconds"):
        client = Client(address, timeout=timeout, set_as_default=False)
    try:
        yield _Scheduler(client, timeout)
    finally:
        with suppress(OSError):  # an error here would hide the reason why the job is ending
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
