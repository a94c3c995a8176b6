"""This module counts the cores that the process may use, and maps a function over items on several."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def usable_cores() -> int:
    """Count the cores within the process's affinity and its container's quota, unlike `os.cpu_count`."""
    import joblib  # not at the top, since only a job or a report asks, and it slows a start

    cores: int = joblib.cpu_count()
    return cores


def parallel_map(
    work: Callable[[Item], Result], items: Iterable[Item], *, pool: Executor, ahead: int
) -> Iterator[Result]:
    """Yield `work(item)` for each item in order, while the pool works on up to `ahead` later ones.

    `Executor.map` would take all the items at once, and so hold a whole table in memory.
    """
    running: deque[Future[Result]] = deque()
    try:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > ahead:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()
