"""The only part that differs between the two clients: how they send, and how they wait.

Everything else is written once, as coroutines. Over the blocking transport those never suspend.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Coroutine, Iterator
from pathlib import Path
from typing import Any, Protocol, TypeAlias, TypeVar

import httpx

Result = TypeVar("Result")

# A path is read anew for each try, and so need not fit in memory.
Body: TypeAlias = bytes | Path | None

_PIECE_BYTES = 2**20
_FOR_THE_EVENT_LOOP = ("transport", "mounts", "event_hooks")


class Transport(Protocol):
    async def send(self, method: str, path: str, body: Body, **options: Any) -> httpx.Response: ...

    async def sleep(self, seconds: float) -> None: ...

    def get_at_once(self, path: str) -> httpx.Response:
        """For a notebook, which cannot await what it shows, and may show it after the client is closed."""


class Blocking:
    def __init__(self, **options: Any) -> None:
        self.http, self._options = httpx.Client(**options), options

    async def send(self, method: str, path: str, body: Body, **options: Any) -> httpx.Response:
        return self.http.request(
            method, path, content=_pieces(body) if isinstance(body, Path) else body, **options
        )

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def get_at_once(self, path: str) -> httpx.Response:
        return _get(path, self._options) if self.http.is_closed else self.http.get(path)


class Awaiting:
    def __init__(self, **options: Any) -> None:
        self.http = httpx.AsyncClient(**options)
        self._options = {name: value for name, value in options.items() if name not in _FOR_THE_EVENT_LOOP}

    async def send(self, method: str, path: str, body: Body, **options: Any) -> httpx.Response:
        content = _read_on_a_thread(_pieces(body)) if isinstance(body, Path) else body
        return await self.http.request(method, path, content=content, **options)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def get_at_once(self, path: str) -> httpx.Response:
        return _get(path, self._options)


def run_blocking(coroutine: Coroutine[Any, Any, Result]) -> Result:
    """It needs no event loop, and so also works inside one, as in a notebook."""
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
