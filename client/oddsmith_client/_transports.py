"""A transport sends requests and waits. It is the only part that differs between the two clients.

Everything else is written once, as coroutines. Over the blocking transport those never suspend.

A connection belongs to the process, and the event loop, that opened it. If two processes shared one, each
would read replies that were meant for the other.
"""

import asyncio
import encodings.idna  # noqa: F401 - sockets import it at first use, and a fork during that would hang the child
import os
import pickle
import time
from collections.abc import AsyncGenerator, AsyncIterator, Coroutine, Iterator
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

import httpx

from oddsmith_client._errors import OddsmithError

Result = TypeVar("Result")
Pool = TypeVar("Pool", httpx.Client, httpx.AsyncClient)

# A path is read anew for each try, and so need not fit in memory.
Body: TypeAlias = bytes | Path | None

_PIECE_BYTES = 2**20
_HOLD_CONNECTIONS = ("transport", "mounts")
_FOR_THE_EVENT_LOOP = (*_HOLD_CONNECTIONS, "event_hooks")


class Transport(Protocol):
    async def send(self, method: str, path: str, body: Body, **options: Any) -> httpx.Response: ...

    async def sleep(self, seconds: float) -> None: ...

    def get_at_once(self, path: str) -> httpx.Response:
        """Fetch a page for a notebook, which cannot await it, and may show it after the client is closed."""


class _Pools(Generic[Pool]):
    """_Pools makes pools of connections from httpx's options. A pickle of it holds only the options."""

    _pool_type: type[Pool]

    def __init__(self, options: dict[str, Any]) -> None:
        self._options = options
        # The first pool is made now, so that a wrong option fails at once.
        self._unused: list[Pool] = [self._pool_type(**options)]
        self._first_user: int | None = None

    def _new_pool(self) -> Pool:
        self._first_user = self._first_user or os.getpid()
        if self._first_user != os.getpid() and any(map(self._options.get, _HOLD_CONNECTIONS)):
            detail = (
                "This client was given its own `transport` or `mounts`, whose connections belong to another "
                "process. Make a new client, with a new transport, in each process."
            )
            raise OddsmithError("not_shareable", detail)
        with suppress(IndexError):
            return self._unused.pop()
        return self._pool_type(**self._options)

    def __reduce__(self) -> tuple[Any, ...]:
        for name, option in self._options.items():
            try:
                with suppress(pickle.PicklingError, AttributeError):  # cloudpickle can take a local function
                    pickle.dumps(option)
            except TypeError as error:
                detail = f"The client's `{name}` cannot be pickled. Make a new client in each process."
                raise OddsmithError("not_shareable", detail) from error
        return type(self), (self._options,)


class Blocking(_Pools[httpx.Client]):
    _pool_type = httpx.Client

    def __init__(self, options: dict[str, Any]) -> None:
        super().__init__(options)
        # Pools are kept by process id. A child leaves its parent's alone, since a lock in it may be held.
        self._pools: dict[int, httpx.Client] = {}

    async def send(self, method: str, path: str, body: Body, **options: Any) -> httpx.Response:
        content = _pieces(body) if isinstance(body, Path) else body
        return self._pool().request(method, path, content=content, **options)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def get_at_once(self, path: str) -> httpx.Response:
        return self._pool().get(path) if os.getpid() in self._pools else _get(path, self._options)

    def close(self) -> None:
        if pool := self._pools.pop(os.getpid(), None):
            pool.close()

    def _pool(self) -> httpx.Client:
        return self._pools.get(os.getpid()) or self._pools.setdefault(os.getpid(), self._new_pool())


class Awaiting(_Pools[httpx.AsyncClient]):
    _pool_type = httpx.AsyncClient

    def __init__(self, options: dict[str, Any]) -> None:
        super().__init__(options)
        self._pools: dict[tuple[int, asyncio.AbstractEventLoop], AsyncGenerator[httpx.AsyncClient]] = {}

    async def send(self, method: str, path: str, body: Body, **options: Any) -> httpx.Response:
        content = _read_on_a_thread(_pieces(body)) if isinstance(body, Path) else body
        return await (await self._pool()).request(method, path, content=content, **options)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def get_at_once(self, path: str) -> httpx.Response:
        return _get(
            path, {name: each for name, each in self._options.items() if name not in _FOR_THE_EVENT_LOOP}
        )

    async def close(self) -> None:
        if pool := self._pools.pop((os.getpid(), asyncio.get_running_loop()), None):
            await pool.aclose()

    async def _pool(self) -> httpx.AsyncClient:
        owner = os.getpid(), asyncio.get_running_loop()
        if owner not in self._pools:
            for process, loop in list(self._pools):
                if loop.is_closed():
                    self._pools.pop((process, loop), None)
            self._pools[owner] = _while_the_loop_runs(self._new_pool())
        return await anext(self._pools[owner])


async def _while_the_loop_runs(pool: httpx.AsyncClient) -> AsyncGenerator[httpx.AsyncClient]:
    """Yield the pool again and again. `asyncio.run` closes this generator as it ends, and so the pool."""
    async with aclosing(pool):
        while True:
            yield pool


def run_blocking(coroutine: Coroutine[Any, Any, Result]) -> Result:
    """Run an operation to its end. This needs no event loop, and so works inside one, as in a notebook."""
    try:
        coroutine.send(None)
    except StopIteration as ended:
        result: Result = ended.value
        return result
    raise RuntimeError("An operation awaited something other than its transport.")


def _get(path: str, options: dict[str, Any]) -> httpx.Response:
    with httpx.Client(**options) as http:
        return http.get(path)


def _pieces(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(_PIECE_BYTES), b"")


async def _read_on_a_thread(pieces: Iterator[bytes]) -> AsyncIterator[bytes]:
    while piece := await asyncio.to_thread(next, pieces, b""):
        yield piece
