"""This module defines the blocking client and the asynchronous one, which have the same methods."""

from typing import Any, ClassVar, Literal, Self, TypeVar, Unpack, overload

import httpx

from oddsmith_client._cells import encode
from oddsmith_client._datasets import DatasetOperations
from oddsmith_client._errors import ArgumentError
from oddsmith_client._evaluations import EvaluationOperations
from oddsmith_client._models import ModelOperations
from oddsmith_client._monitors import MonitorOperations
from oddsmith_client._operation import Ref, operation, path_of
from oddsmith_client._options import Json, PredictOptions, given
from oddsmith_client._predicting import predict
from oddsmith_client._replies import Job, Prediction, parse
from oddsmith_client._session import Session
from oddsmith_client._tables import DataFrame, Rows
from oddsmith_client._traffic import TrafficOperations
from oddsmith_client._transports import Awaiting, Blocking, run_blocking

FrameT = TypeVar("FrameT", bound=DataFrame)

# A host that is up accepts a connection at once. This allows for two lost packets.
_CONNECT_SECONDS = 5


class _AllOperations(
    DatasetOperations, ModelOperations, EvaluationOperations, TrafficOperations, MonitorOperations
):
    _transport: Any
    _transport_type: ClassVar[type[Blocking | Awaiting]]

    def __init__(
        self,
        url: str = "http://localhost:8000",
        key: str | None = None,
        *,
        timeout: float = 300,
        retry_for: float = 60,
        progress: bool | None = None,
        **httpx_options: Any,
    ) -> None:
        """Make a client, which connects at its first call.

        `timeout` is the seconds to wait for one reply; a job may take any time. A call that fails for a
        temporary reason is tried again for `retry_for` seconds in all. `progress` turns the progress bar on
        or off. Any other option, such as `verify` or `proxy`, goes to httpx.
        """
        key = key and key.strip()
        if key and not (key.isascii() and key.isprintable()):  # httpx's error would quote it
            raise ValueError("The key must be one line of ASCII.")
        headers = dict(httpx_options.pop("headers", {})) | given(Authorization=key and f"Bearer {key}")
        waits = httpx.Timeout(timeout)
        if not isinstance(timeout, httpx.Timeout):
            waits.connect = min(waits.connect or _CONNECT_SECONDS, _CONNECT_SECONDS)
        try:
            self._transport = self._transport_type(
                dict(base_url=url, timeout=waits, headers=headers, **httpx_options)
            )
        except httpx.InvalidURL:  # its message may quote a part of a password
            raise ArgumentError('The URL is malformed. Give one like "http://localhost:8000".') from None
        self._session = Session(self._transport, waits, retry_for, progress)

    @operation
    async def jobs(self, *, limit: int | None = 100) -> list[Job]:
        """List jobs, newest first."""
        return [parse(Job, each) for each in await self._session.listed("/jobs", {}, limit)]

    @operation
    async def cancel(self, job: Ref) -> Job:
        return parse(Job, await self._session.call("POST", path_of("jobs", job) + "/cancel"))

    @operation
    async def request(self, /, method: str, path: str, json: Json | None = None, **query: Any) -> Any:
        """Call any other route, with the same key, retries and errors. Return its JSON, or its bytes."""
        reply = await self._session.send(method.upper(), path, None if json is None else encode(json), query)
        is_json = reply.content and reply.headers.get("Content-Type") == "application/json"
        return reply.json() if is_json else reply.content


class Client(_AllOperations):
    """A Client calls the service, and waits for any job it starts. Threads and processes may share one."""

    _blocks: ClassVar[Literal[True]] = True
    _transport_type = Blocking

    @overload
    def predict(self, model: Ref, table: FrameT, **options: Unpack[PredictOptions]) -> FrameT: ...
    @overload
    def predict(self, model: Ref, table: Rows, **options: Unpack[PredictOptions]) -> list[Prediction]: ...
    def predict(self, model: Ref, table: DataFrame | Rows, **options: Unpack[PredictOptions]) -> Any:
        """Predict a table. A frame gives a frame of `predicted_label` and `p_CLASS`, and rows a list."""
        return run_blocking(predict(self._session, model, table, given(**options)))

    def close(self) -> None:
        """Close this process's connections. A later call opens new ones."""
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_AllOperations):
    """An AsyncClient has Client's methods, to await. Cancelling a task cancels the job that it waits for."""

    _blocks: ClassVar[Literal[False]] = False
    _transport_type = Awaiting

    @overload
    async def predict(self, model: Ref, table: FrameT, **options: Unpack[PredictOptions]) -> FrameT: ...
    @overload
    async def predict(
        self, model: Ref, table: Rows, **options: Unpack[PredictOptions]
    ) -> list[Prediction]: ...
    async def predict(self, model: Ref, table: DataFrame | Rows, **options: Unpack[PredictOptions]) -> Any:
        """Predict a table. A frame gives a frame of `predicted_label` and `p_CLASS`, and rows a list."""
        return await predict(self._session, model, table, given(**options))

    async def close(self) -> None:
        """Close this event loop's connections. A later call opens new ones."""
        await self._transport.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
