"""Partitions computed on a Dask cluster.

Mapping only builds a formula. A pass sends it out, with a run of consecutive partitions to each task.
Nothing is scattered: Dask knows how every value was made, and so can make a dead worker's values again.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain, groupby, islice
from typing import Any, TypeVar

from distributed import Future

from oddsmith.compute import tasks
from oddsmith.compute.scheduler import Scheduler, connect
from oddsmith.compute.tasks import Formula, Kept, Leaves, Outcome, Parcel
from oddsmith.engine.partitions import Partitions, Result

Part = TypeVar("Part")

# A task costs Dask several milliseconds, which is all that many a step takes on one partition.
MOST_PARTITIONS_A_TASK = 16
TASKS_AHEAD_A_THREAD = 2
# A formula up to this size goes with each task, which spares the workers a trip to fetch it.
SMALL_FORMULA_BYTES = 2**16


@dataclass(frozen=True)
class ClusterPartitions(Partitions[Part]):
    scheduler: Scheduler
    runs: Sequence[int]
    """The run that each partition has always been in. Neighbours in one run share a task."""
    formula: Formula | None
    leaves: Sequence[Leaves]
    kept: Mapping[str, Future[Outcome]] = field(default_factory=dict)
    """The tasks that the leaves refer to. The workers drop their values when no one holds these."""

    def map(self, step: Callable[..., Result], *beside: Partitions[Any] | list[Any]) -> Partitions[Result]:
        sources = [self, *map(self._as_partitions, beside)]
        return ClusterPartitions(
            self.scheduler,
            self.runs,
            Formula(step, tuple(source.formula for source in sources)),
            [tuple(chain(*own)) for own in zip(*(source.leaves for source in sources), strict=True)],
            {key: task for source in sources for key, task in source.kept.items()},
        )

    def keep(self, *, resident: bool = False) -> Partitions[Part]:
        """What deserves memory is for the workers to say: they spill what was used least lately."""
        kept: dict[str, Future[Outcome]] = {}

        def checks() -> Iterator[Future[Outcome]]:
            for seat, task in self._submit(seats):
                kept[str(task.key)] = task
                yield self.scheduler.submit(seat, tasks.without_values, task)

        seats = self.scheduler.seats()
        deque(self._gather(checks(), len(seats)), maxlen=0)
        tasks_and_runs = zip(kept, self._by_run(), strict=True)
        places = [(Kept(key, index),) for key, (_, run) in tasks_and_runs for index in range(len(run))]
        return replace(self, formula=None, leaves=places, kept=kept)

    def for_two_readings(self) -> Partitions[Part]:
        """Workers have no way to let go of one value at a time, so they compute it again."""
        return self

    def select(self, positions: Sequence[int]) -> Partitions[Part]:
        return replace(
            self, runs=[self.runs[at] for at in positions], leaves=[self.leaves[at] for at in positions]
        )

    def __iter__(self) -> Iterator[Part]:
        seats = self.scheduler.seats()
        return self._gather((task for _, task in self._submit(seats)), len(seats))

    def _submit(self, seats: Sequence[str]) -> Iterator[tuple[str, Future[Outcome]]]:
        """A run has the same seat in every pass, so that it finds its kept values there."""
        parcel = Parcel.of(self.formula)
        is_small = len(parcel.packed) <= SMALL_FORMULA_BYTES
        formula = parcel if is_small else self.scheduler.submit(seats[0], Parcel, parcel.packed)
        for number, run in self._by_run():
            seat = seats[number % len(seats)]
            earlier = {leaf.task: self.kept[leaf.task] for leaf in chain(*run) if isinstance(leaf, Kept)}
            arguments = tasks.installed_releases(), formula, Parcel.of(run), earlier
            yield seat, self.scheduler.submit(seat, tasks.compute, *arguments)

    def _by_run(self) -> Iterator[tuple[int, list[Leaves]]]:
        for number, positions in groupby(range(len(self.leaves)), self.runs.__getitem__):
            yield number, [self.leaves[at] for at in positions]

    def _gather(self, submitting: Iterator[Future[Outcome]], threads: int) -> Iterator[Any]:
        # Only a few run ahead of the reader, and their values wait on the workers until it wants them.
        running = deque(islice(submitting, TASKS_AHEAD_A_THREAD * threads))
        while running:
            outcome = self.scheduler.outcome(running.popleft())
            running.extend(islice(submitting, 1))
            yield from outcome

    def _as_partitions(self, others: Partitions[Any] | list[Any]) -> "ClusterPartitions[Any]":
        if isinstance(others, list):
            return ClusterPartitions(self.scheduler, self.runs, None, [(item,) for item in others])
        assert isinstance(others, ClusterPartitions)
        return others


@contextmanager
def positions_on_cluster(address: str, count: int) -> Iterator[Partitions[int]]:
    """Partitions whose values are their own numbers, from which all others are mapped."""
    with connect(address) as scheduler:
        even_share = math.ceil(count / (TASKS_AHEAD_A_THREAD * len(scheduler.seats())))
        run_length = min(even_share, MOST_PARTITIONS_A_TASK)
        runs = [position // run_length for position in range(count)]
        yield ClusterPartitions(scheduler, runs, None, [(position,) for position in range(count)])
