"""`ModelCache` keeps models loaded in a serving process, and remembers which one each reference means."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

from sqlalchemy import Connection

from oddsmith.classifier.inference.predicting import Predictor
from oddsmith.classifier.persistence.serialising import header_bytes, unpack
from oddsmith.errors import NotFoundError
from oddsmith.service.db.catalog import MODELS
from oddsmith.service.db.database import UNAVAILABLE, Database
from oddsmith.service.db.references import is_name
from oddsmith.service.encoders.store import StoredEncoders
from oddsmith.service.models.served import Served, keep_only, recent_models
from oddsmith.service.models.store import read_packed
from oddsmith.service.web.dependencies import app_state
from oddsmith.service.web.workers import WorkerPool

Key = TypeVar("Key", bound=Hashable)
Argument = TypeVar("Argument")
Result = TypeVar("Result")

# A notification of a change can be lost with a connection, so a reference is looked up this often anyway.
TTL_SECONDS = 0.5
# A request for a loaded model waits this long for a database that is slow or down, and is then served anyway.
TIMEOUT_SECONDS = 0.25
# After a change the database is known to be up, and the model may be outdated, so the request waits longer.
TIMEOUT_AFTER_CHANGE_SECONDS = 3
MOST_REFERENCES = 10_000
LONGEST_HEADER_IN_A_THREAD = 2**21
"""A model whose header has more bytes than this is unpacked by a worker process.

That is about 200,000 words, whose parsing keeps all other threads waiting for 30 ms.
"""


class _Lookup(NamedTuple):
    """A _Lookup is a query for `ref`, begun when the store's count of changes was `changes`.

    Requests share a query only if both are equal, since its answer is then new enough for them all.
    """

    ref: str
    changes: int


@dataclass(frozen=True)
class _Resolution:
    """A _Resolution caches a reference's model id, until the store changes or `trusted_until` passes."""

    model_id: str
    changes: int
    trusted_until: float


class ModelCache:
    """A ModelCache gives the loaded model for a reference. It must be used only on the event loop."""

    def __init__(self, database: Database, budget: int, workers: WorkerPool) -> None:
        self._database = database
        self._workers = workers
        self._resolutions: dict[str, _Resolution] = {}
        self._models = recent_models(budget)
        self._lookups = _SingleFlight(self._look_up)
        self._loads = _SingleFlight(self._load)
        # The cache has its own threads, so that slow requests of other kinds never hold up a prediction.
        self._asking = ThreadPoolExecutor(4, thread_name_prefix="model-lookup")
        self._loading = ThreadPoolExecutor(4, thread_name_prefix="model-load")

    @contextmanager
    def kept_current(self) -> Iterator[None]:
        """Drop deleted models and outdated names in the background.

        While the database is down the cache serves what it holds, so that must be current.
        """
        task = asyncio.create_task(self._prune_after_changes())
        try:
            yield
        finally:
            task.cancel()

    def current(self, ref: str) -> Served | None:
        """Return the model that `ref` means if that is known without a query, and else None."""
        resolution = self._resolutions.get(ref)
        if (
            resolution is None
            or resolution.changes != self._database.changes.count
            or resolution.trusted_until < monotonic()
        ):
            return None
        return self._models.get(resolution.model_id)

    async def get(self, ref: str) -> Served:
        """Return the model that `ref` means, looking it up and loading it unless the cache is current."""
        while (served := self.current(ref)) is None:
            model_id = await self._resolve(ref)
            # If it is deleted before it has loaded, the reference now means another model, or none.
            with suppress(NotFoundError):
                return self._models.get(model_id) or await self._loads.join(model_id)
            self._resolutions.pop(ref, None)
        return served

    async def _resolve(self, ref: str) -> str:
        """Return the id that `ref` means. If the database is slow or down, reuse a loaded model's id."""
        lookup, known = _Lookup(ref, self._database.changes.count), self._resolutions.get(ref)
        if known is None or self._models.get(known.model_id) is None:
            return await self._lookups.join(lookup)
        timeout = TIMEOUT_SECONDS if known.changes == lookup.changes else TIMEOUT_AFTER_CHANGE_SECONDS
        try:
            return await self._lookups.join(lookup, timeout)
        except (TimeoutError, *UNAVAILABLE):
            return known.model_id

    async def _look_up(self, lookup: _Lookup) -> str:
        began = monotonic()
        try:
            model_id = await self._ask(MODELS.resolve, lookup.ref)
        except NotFoundError:
            if (former := self._resolutions.pop(lookup.ref, None)) is not None:
                self._models.pop(former.model_id, None)
            raise
        except UNAVAILABLE:
            if (former := self._resolutions.get(lookup.ref)) is not None:
                self._remember(lookup, former.model_id, monotonic())
            raise
        self._remember(lookup, model_id, began)
        return model_id

    def _remember(self, lookup: _Lookup, model_id: str, as_of: float) -> None:
        """Cache the model id that a look-up found, unless a newer look-up's answer is cached already."""
        known = self._resolutions.get(lookup.ref)
        if known is None or known.changes <= lookup.changes:
            self._resolutions[lookup.ref] = _Resolution(model_id, lookup.changes, as_of + TTL_SECONDS)
        if len(self._resolutions) > MOST_REFERENCES:
            del self._resolutions[next(iter(self._resolutions))]

    async def _load(self, model_id: str) -> Served:
        in_thread: Callable[..., Any] = partial(asyncio.get_running_loop().run_in_executor, self._loading)
        entry = await in_thread(MODELS.get, self._database, model_id)
        packed = await in_thread(read_packed, self._database, model_id)
        is_slow = header_bytes(packed) > LONGEST_HEADER_IN_A_THREAD
        classifier = await (self._workers.run(unpack, packed) if is_slow else in_thread(unpack, packed))
        predictor = await in_thread(Predictor, classifier, StoredEncoders(database=self._database))
        served = self._models[entry.id] = Served(entry.id, entry.name, entry.version, packed, predictor)
        return served

    async def _prune_after_changes(self) -> None:
        # A model may finish loading after it was deleted, so a newly loaded model also prompts a check.
        pruned_at = 0, frozenset[str]()
        while True:
            await asyncio.sleep(TTL_SECONDS)
            if (now := (self._database.changes.count, frozenset(self._models))) != pruned_at:
                with suppress(*UNAVAILABLE):
                    await self._prune()
                    pruned_at = now
            self._workers.tell_idle(keep_only, frozenset(self._models))

    async def _prune(self) -> None:
        loaded, resolutions = set(self._models), self._resolutions.copy()
        is_live = await self._ask(MODELS.liveness, loaded) if loaded else {}
        for model_id in loaded - is_live.keys():
            self._models.pop(model_id, None)
        for ref, resolution in resolutions.items():
            # A model that is still loading was not asked about. It is judged once it has loaded.
            is_outdated = (
                is_name(ref) and resolution.model_id in loaded and not is_live.get(resolution.model_id)
            )
            if is_outdated and self._resolutions.get(ref) is resolution:
                del self._resolutions[ref]

    async def _ask(self, query: Callable[[Connection, Argument], Result], argument: Argument) -> Result:
        def read() -> Result:
            with self._database.read() as connection:
                return query(connection, argument)

        return await asyncio.get_running_loop().run_in_executor(self._asking, read)


Models = Annotated[ModelCache, app_state("models")]


class _SingleFlight(Generic[Key, Result]):
    """A _SingleFlight runs one task for all the callers that want the same key at the same time.

    A task is removed before it ends, so `join` never meets a finished one, and always yields to the loop.
    """

    def __init__(self, work: Callable[[Key], Awaitable[Result]]) -> None:
        self._work = work
        self._flights: dict[Key, tuple[asyncio.Task[Result], float]] = {}

    async def join(self, key: Key, timeout: float | None = None) -> Result:
        """Wait for the key's task, starting it if need be. It goes on even if every caller stops waiting.

        The `timeout` counts from the start of the task, and not of this call.
        """
        if key not in self._flights:
            task = asyncio.create_task(self._run(key))
            # Retrieving the error keeps asyncio from logging it, if every caller has stopped waiting.
            task.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
            self._flights[key] = task, monotonic()
        task, began = self._flights[key]
        async with asyncio.timeout(None if timeout is None else began + timeout - monotonic()):
            return await asyncio.shield(task)

    async def _run(self, key: Key) -> Result:
        try:
            return await self._work(key)
        finally:
            del self._flights[key]
