"""Keeps heavy requests from holding up the rest.

Python runs one thread at a time, and a single call into orjson or pydantic can keep the others out for
seconds. So a thread will do only for work that is brief in all, and the rest goes to other processes.
"""

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial, wraps
from typing import Any, TypeAlias, TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import Request, Response
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from oddsmith.service.web.workers import WorkerPool

Result = TypeVar("Result")
Shared = TypeVar("Shared", bound=Hashable)
Item = TypeVar("Item")
Endpoint: TypeAlias = Callable[..., BaseModel | Response]
Offloaded: TypeAlias = Callable[..., Awaitable[Response]]
# Gives a result for each item. It may be called again with any of them, so it must change nothing.
Work: TypeAlias = Callable[[Shared, Sequence[Item]], Sequence[Result]]

# The most work, by an estimate of its seconds, that is done in each place.
LOOP_SECONDS = 0.003
THREAD_SECONDS = 0.03
JSON_SECONDS_PER_BYTE = 1e-7
"""To parse and validate the densest JSON, or to write it."""

WAITING_SECONDS = 1
"""The longest that a thread waits for an encoder. Beyond it, work should end if its client goes."""

THREADS = 2
WAITING_THREADS = 64
"""Many, since texts that wait for an encoder together are encoded together."""
WORKERS = 3
HEAVY_READS = WORKERS - 1
"""So that a large prediction or body never waits for a read."""


class Offloader:
    def __init__(self, workers: WorkerPool) -> None:
        self._workers = workers
        self._batcher = MicroBatcher(LOOP_SECONDS)
        self._threads = CapacityLimiter(THREADS)
        # For light work and for heavier. They are apart, so that no other model waits for an encoder.
        self._waiting_threads = CapacityLimiter(WAITING_THREADS), CapacityLimiter(THREADS)
        self._streams = CapacityLimiter(HEAVY_READS)
        self._reads = asyncio.Semaphore(HEAVY_READS)

    async def run(
        self,
        seconds: float,
        function: Callable[..., Result],
        *arguments: Any,
        client: Request | None = None,
        waiting: float = 0,
    ) -> Result:
        """Computes about so many seconds' work. Long work is dropped if its `client` disconnects.

        `waiting` is the seconds more that it spends without Python's lock.
        """
        if seconds <= LOOP_SECONDS and not waiting:
            return function(*arguments)
        if seconds <= THREAD_SECONDS and waiting <= WAITING_SECONDS:
            threads = self._waiting_threads[seconds > LOOP_SECONDS] if waiting else self._threads
            return await to_thread.run_sync(function, *arguments, limiter=threads)
        work = self._workers.run(function, *arguments)
        return await (work if client is None else _while_connected(client, work))

    async def run_batched(
        self,
        seconds: float,
        work: Work[Shared, Item, Result],
        shared: Shared,
        item: Item,
        *,
        client: Request,
        waiting: float,
    ) -> Result:
        """The same for one item of work that takes many. Light ones that come together are done together."""
        if seconds <= LOOP_SECONDS and not waiting:
            return await self._batcher.run(seconds, work, shared, item)
        (result,) = await self.run(seconds, work, shared, [item], client=client, waiting=waiting)
        return result

    async def run_blocking(self, seconds: float, function: Callable[..., Result], *arguments: Any) -> Result:
        """The same for work that also waits for the database, and so can never be done on the loop."""
        if seconds <= THREAD_SECONDS:
            return await to_thread.run_sync(function, *arguments)
        return await self._workers.run(function, *arguments)

    async def read(self, client: Request, function: Callable[..., Result], *arguments: Any) -> Result:
        """For work that grows with what is stored, and that changes nothing."""

        async def in_turn() -> Result:
            async with self._reads:
                return await self._workers.run(function, *arguments)

        return await _while_connected(client, in_turn())

    async def stream(self, pieces: Iterator[bytes]) -> AsyncIterator[bytes]:
        """Downloads take turns, piece by piece, so that a slow client holds nothing that another needs."""
        while (piece := await to_thread.run_sync(next, pieces, None, limiter=self._streams)) is not None:
            yield piece


def offloader(request: Request) -> Offloader:
    found: Offloader = request.app.state.offloader
    return found


def heavy_read(endpoint: Endpoint) -> Offloaded:
    """Has a request worker run an endpoint and write its reply. Its arguments must pickle."""
    return _offloaded(endpoint, None)


def sized_read(json_bytes: Callable[..., int]) -> Callable[[Endpoint], Offloaded]:
    """A heavy read only where there is much stored JSON. `json_bytes` takes the endpoint's arguments."""
    return lambda endpoint: _offloaded(endpoint, json_bytes)


def _offloaded(endpoint: Endpoint, json_bytes: Callable[..., int] | None) -> Offloaded:
    @wraps(endpoint)
    async def offloaded(_client: Request, **arguments: Any) -> Response:
        if json_bytes is not None:
            size = await to_thread.run_sync(partial(json_bytes, **arguments))
            if JSON_SECONDS_PER_BYTE * size <= THREAD_SECONDS:
                return await to_thread.run_sync(_respond, endpoint, arguments)
        # Pickle finds a function by its name, which now stands for this one.
        return await offloader(_client).read(_client, _respond, offloaded, arguments)

    signature = inspect.signature(endpoint)
    client = inspect.Parameter("_client", inspect.Parameter.KEYWORD_ONLY, annotation=Request)
    offloaded.__signature__ = signature.replace(parameters=[*signature.parameters.values(), client])  # type: ignore[attr-defined]
    return offloaded


def _respond(endpoint: Callable[..., Any], arguments: dict[str, Any]) -> Response:
    reply = inspect.unwrap(endpoint)(**arguments)
    if isinstance(reply, Response):
        return reply
    return Response(reply.model_dump_json(by_alias=True), media_type="application/json")


async def _while_connected(client: Request, work: Coroutine[Any, Any, Result]) -> Result:
    """The request's body must have been read, if it is wanted."""
    task = asyncio.create_task(work)
    disconnect = asyncio.create_task(_wait_for_disconnect(client))
    try:
        await asyncio.wait([task, disconnect], return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise ClientDisconnect
        return task.result()
    finally:
        task.cancel()
        disconnect.cancel()


async def _wait_for_disconnect(client: Request) -> None:
    while (await client.receive())["type"] != "http.disconnect":
        pass


@dataclass
class _Batch:
    items: list[Any] = field(default_factory=list)
    futures: list[asyncio.Future[Any]] = field(default_factory=list)
    seconds: float = 0


class MicroBatcher:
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
