"""This module chooses where a request's work runs, so that heavy requests do not hold up the rest.

One call into orjson or pydantic can hold the GIL for seconds, so a thread will do only for brief work. Light
work runs on the event loop, brief work in a thread, and the rest in a request worker, which is a process.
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
# A Work function returns a result for each item. It may be called again with any of them, so it must have no
# side effects.
Work: TypeAlias = Callable[[Shared, Sequence[Item]], Sequence[Result]]

# Work runs on the event loop or in a thread if its estimated seconds are within these, and else in a process.
LOOP_SECONDS = 0.003
THREAD_SECONDS = 0.03
JSON_SECONDS_PER_BYTE = 1e-7
"""Parsing and validating the densest JSON takes this long for each byte, and so does writing it."""

WAITING_SECONDS = 1
"""Work that would wait longer than this for a sentence encoder runs in a process, not a thread."""

THREADS = 2
WAITING_THREADS = 64
"""Many threads may wait for an encoder, since the texts that wait together are encoded as one batch."""
WORKERS = 3
HEAVY_READS = WORKERS - 1
"""At most this many heavy reads run at once, which leaves one request worker free for predictions."""


class Offloader:
    """An Offloader runs a function on the event loop, in a thread or in a process, by its estimated time."""

    def __init__(self, workers: WorkerPool) -> None:
        self._workers = workers
        self._batcher = MicroBatcher(LOOP_SECONDS)
        self._threads = CapacityLimiter(THREADS)
        # Work that waits for an encoder has its own threads, for light work and for heavier, so that it never
        # holds up a model without an encoder.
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
        """Run a function that computes for about `seconds`. Long work is dropped if `client` disconnects.

        `waiting` is the further seconds for which it waits for an encoder, without holding the GIL.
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
        """Run `work` on one item. Light items that arrive together, with equal `shared`, share a call."""
        if seconds <= LOOP_SECONDS and not waiting:
            return await self._batcher.run(seconds, work, shared, item)
        (result,) = await self.run(seconds, work, shared, [item], client=client, waiting=waiting)
        return result

    async def run_blocking(self, seconds: float, function: Callable[..., Result], *arguments: Any) -> Result:
        """Run a function that uses the database: in a thread if it is brief, and else in a process."""
        if seconds <= THREAD_SECONDS:
            return await to_thread.run_sync(function, *arguments)
        return await self._workers.run(function, *arguments)

    async def read(self, client: Request, function: Callable[..., Result], *arguments: Any) -> Result:
        """Run a heavy read in a request worker. That may be killed midway, so it must write nothing."""

        async def in_turn() -> Result:
            async with self._reads:
                return await self._workers.run(function, *arguments)

        return await _while_connected(client, in_turn())

    # Downloads stay in this process, since a slow client would hold a request worker for as long as it liked.
    async def stream(self, pieces: Iterator[bytes]) -> AsyncIterator[bytes]:
        """Yield a download's pieces, making each in a thread. A slow client holds no thread meanwhile."""
        while (piece := await to_thread.run_sync(next, pieces, None, limiter=self._streams)) is not None:
            yield piece


def offloader(request: Request) -> Offloader:
    found: Offloader = request.app.state["offloader"]
    return found


def heavy_read(endpoint: Endpoint) -> Offloaded:
    """Decorate an endpoint to run and serialise its reply in a request worker. Its arguments must pickle."""
    return _offloaded(endpoint, None)


def sized_read(json_bytes: Callable[..., int]) -> Callable[[Endpoint], Offloaded]:
    """Decorate an endpoint to be a `heavy_read` only when the JSON that it reads from the store is large.

    `json_bytes` takes the endpoint's arguments, and returns the size of that JSON.
    """
    return lambda endpoint: _offloaded(endpoint, json_bytes)


def _offloaded(endpoint: Endpoint, json_bytes: Callable[..., int] | None) -> Offloaded:
    @wraps(endpoint)
    async def offloaded(_client: Request, **arguments: Any) -> Response:
        if json_bytes is not None:
            size = await to_thread.run_sync(partial(json_bytes, **arguments))
            if JSON_SECONDS_PER_BYTE * size <= THREAD_SECONDS:
                return await to_thread.run_sync(_respond, endpoint, arguments)
        # Pickle finds a function by its name, and the endpoint's name now means this wrapper.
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
    """Await `work`, and cancel it if the client disconnects. Any unread part of the body is discarded."""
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
class _WaitingItems:
    items: list[Any] = field(default_factory=list)
    futures: list[asyncio.Future[Any]] = field(default_factory=list)
    seconds: float = 0


class MicroBatcher:
    """A MicroBatcher does the light work that reaches the event loop in one turn in a single call.

    For a row or two, nearly all of a prediction's time is numpy's overhead for each call, which a batch
    shares. Nothing waits for a batch to fill, so a lone request loses only one turn of the loop. A batch is
    closed once it has `most_seconds` of work. Use this class only on the event loop.
    """

    def __init__(self, most_seconds: float) -> None:
        self._most_seconds = most_seconds
        self._open: dict[tuple[Work[Any, Any, Any], Hashable], _WaitingItems] = {}

    def run(
        self, seconds: float, work: Work[Shared, Item, Result], shared: Shared, item: Item
    ) -> asyncio.Future[Result]:
        loop, batch = asyncio.get_running_loop(), self._open.get((work, shared))
        if batch is None or batch.seconds >= self._most_seconds:
            batch = self._open[work, shared] = _WaitingItems()
            loop.call_soon(self._close, work, shared, batch)
        future = loop.create_future()
        batch.items.append(item)
        batch.futures.append(future)
        batch.seconds += seconds
        return future

    def _close(self, work: Work[Any, Any, Any], shared: Hashable, batch: _WaitingItems) -> None:
        self._open.pop((work, shared), None)
        _settle(work, shared, batch.items, batch.futures)


def _settle(
    work: Work[Any, Any, Any], shared: Hashable, items: list[Any], futures: list[asyncio.Future[Any]]
) -> None:
    """Run a batch and resolve its futures. If it fails, run each item alone, so only faulty ones fail."""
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
