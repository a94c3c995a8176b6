"""Micro-batching: light work that reaches the event loop in the same turn is done in one call.

For a row or two, nearly all of a prediction's time is numpy's cost for each call, which a batch shares.
Nothing waits for a batch to fill, so a lone request loses only one turn of the loop.
"""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

Shared = TypeVar("Shared", bound=Hashable)
Item = TypeVar("Item")
Result = TypeVar("Result")

# Gives a result for each item. It may be called again with any of them, so it must change nothing.
Work: TypeAlias = Callable[[Shared, Sequence[Item]], Sequence[Result]]


@dataclass
class _Batch:
    items: list[Any] = field(default_factory=list)
    futures: list[asyncio.Future[Any]] = field(default_factory=list)
    seconds: float = 0


class Batcher:
    """For use on the event loop only. A batch takes no more once it has `most_seconds` of work."""

    def __init__(self, most_seconds: float) -> None:
        self._most_seconds = most_seconds
        self._open: dict[tuple[Work[Any, Any, Any], Hashable], _Batch] = {}

    def run(
        self, seconds: float, work: Work[Shared, Item, Result], shared: Shared, item: Item
    ) -> asyncio.Future[Result]:
        loop, batch = asyncio.get_running_loop(), self._open.get((work, shared))
        if batch is None or batch.seconds >= self._most_seconds:
            batch = self._open[work, shared] = _Batch()
            loop.call_soon(self._close, work, shared, batch)
        future = loop.create_future()
        batch.items.append(item)
        batch.futures.append(future)
        batch.seconds += seconds
        return future

    def _close(self, work: Work[Any, Any, Any], shared: Hashable, batch: _Batch) -> None:
        self._open.pop((work, shared), None)
        _settle(work, shared, batch.items, batch.futures)


def _settle(
    work: Work[Any, Any, Any], shared: Hashable, items: list[Any], futures: list[asyncio.Future[Any]]
) -> None:
    """If one item fails, each is done alone, and so gets just what it would have had with no batch."""
    try:
        results = work(shared, items)
    except Exception as error:
        failure = error
    else:
        for future, result in zip(futures, results, strict=True):
            if not future.cancelled():
                future.set_result(result)
        return
    if len(items) > 1:
        for item, future in zip(items, futures, strict=True):
            _settle(work, shared, [item], [future])
    elif not futures[0].cancelled():
        futures[0].set_exception(failure)
