"""The models that this process has loaded, and what each reference meant when the store last changed."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Annotated, NamedTuple, TypeVar

from fastapi import Depends, Request

from oddsmith.classifier.inference.predicting import Predictor
from oddsmith.classifier.persistence.serialising import header_bytes, unpack
from oddsmith.errors import NotFoundError
from oddsmith.service.db.catalog import MODELS, Entry
from oddsmith.service.db.database import UNAVAILABLE, Database
from oddsmith.service.db.references import is_name
from oddsmith.service.encoders.store import StoredEncoders
from oddsmith.service.models.served import RecentModels, Served, keep_only
from oddsmith.service.models.single_flight import SingleFlight
from oddsmith.service.models.store import read_packed
from oddsmith.service.web.workers import WorkerPool

Result = TypeVar("Result")

# Word of a change can be lost with a connection, so a reference is looked up this often regardless.
TTL_SECONDS = 0.5
# A loaded model does not wait longer than this for a database that is slow or down.
TIMEOUT_SECONDS = 0.25
# Or than this, when word of a change shows that the database is only busy and the model may be outdated.
TIMEOUT_AFTER_CHANGE_SECONDS = 3
MOST_REFERENCES = 10_000
LONGEST_HEADER_IN_A_THREAD = 2**21
"""In bytes: about 200,000 words, whose parsing keeps all other threads waiting for 30 ms."""


class _Lookup(NamedTuple):
    """Requests share a look-up only if no change came between them, so its answer is new enough for all."""

    ref: str
    changes: int


@dataclass(frozen=True)
class _Meaning:
    model_id: str
    changes: int
    trusted_until: float


class ModelCache:
    """For use on the event loop only."""

    def __init__(self, database: Database, budget: int, workers: WorkerPool) -> None:
        self._database = database
        self._workers = workers
        self._meanings: dict[str, _Meaning] = {}
        self._models = RecentModels(budget)
        self._lookups = SingleFlight(self._look_up)
        self._loads = SingleFlight(self._load)
        # Threads of its own, so that slow requests of other kinds can never hold up a prediction.
        self._asking = ThreadPoolExecutor(4, thread_name_prefix="model-lookup")
        self._loading = ThreadPoolExecutor(4, thread_name_prefix="model-load")

    @contextmanager
    def kept_current(self) -> Iterator[None]:
        """Lets go of deleted models and outdated names unasked, lest an outage bring them back to use."""
        task = asyncio.create_task(self._prune_after_changes())
        try:
            yield
        finally:
            task.cancel()

    def current(self, ref: str) -> Served | None:
        """The model, if that takes no query."""
        meaning = self._meanings.get(ref)
        if (
            meaning is None
            or meaning.changes != self._database.changes.count
            or meaning.trusted_until < monotonic()
        ):
            return None
        return self._models.get(meaning.model_id)

    async def get(self, ref: str) -> Served:
        """The model that `ref` means, after every change that this process has heard of."""
        while (served := self.current(ref)) is None:
            model_id = await self._resolve(ref)
            # If it is deleted before it has loaded, the reference now means another model, or none.
            with suppress(NotFoundError):
                return self._models.get(model_id) or await self._loads.join(model_id)
            self._meanings.pop(ref, None)
        return served

    async def _resolve(self, ref: str) -> str:
        """Where the database does not answer in time, a loaded model goes on under its reference."""
        lookup, known = _Lookup(ref, self._database.changes.count), self._meanings.get(ref)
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
            model_id = await _run(self._asking, self._query, lookup.ref)
        except NotFoundError:
            if (former := self._meanings.pop(lookup.ref, None)) is not None:
                self._models.discard(former.model_id)
            raise
        except UNAVAILABLE:
            if (former := self._meanings.get(lookup.ref)) is not None:
                self._remember(lookup, former.model_id, monotonic())
            raise
        self._remember(lookup, model_id, began)
        return model_id

    def _remember(self, lookup: _Lookup, model_id: str, as_of: float) -> None:
        """Look-ups may end out of order, and the later one stands."""
        known = self._meanings.get(lookup.ref)
        if known is None or known.changes <= lookup.changes:
            self._meanings[lookup.ref] = _Meaning(model_id, lookup.changes, as_of + TTL_SECONDS)
        if len(self._meanings) > MOST_REFERENCES:
            del self._meanings[next(iter(self._meanings))]

    async def _load(self, model_id: str) -> Served:
        entry, packed = await _run(self._loading, self._read, model_id)
        if header_bytes(packed) > LONGEST_HEADER_IN_A_THREAD:
            classifier = await self._workers.run(unpack, packed)
        else:
            classifier = await _run(self._loading, unpack, packed)
        predictor = await _run(
            self._loading, partial(Predictor, encoders=StoredEncoders(database=self._database)), classifier
        )
        return self._models.add(Served(entry.id, entry.name, entry.version, packed, predictor))

    async def _prune_after_changes(self) -> None:
        # A model may finish loading after it was deleted, so a new one is a reason to look too.
        pruned_at = 0, frozenset[str]()
        while True:
            await asyncio.sleep(TTL_SECONDS)
            if (now := (self._database.changes.count, frozenset(self._models.ids()))) != pruned_at:
                with suppress(*UNAVAILABLE):
                    await self._prune()
                    pruned_at = now
            self._workers.tell_idle(keep_only, frozenset(self._models.ids()))

    async def _prune(self) -> None:
        loaded, meanings = self._models.ids(), self._meanings.copy()
        is_live = await _run(self._asking, self._liveness, loaded) if loaded else {}
        for model_id in set(loaded) - is_live.keys():
            self._models.discard(model_id)
        for ref, meaning in meanings.items():
            if self._meanings.get(ref) is meaning and is_name(ref) and not is_live.get(meaning.model_id):
                del self._meanings[ref]

    def _liveness(self, model_ids: list[str]) -> dict[str, bool]:
        with self._database.read() as connection:
            return MODELS.liveness(connection, model_ids)

    def _query(self, ref: str) -> str:
        with self._database.read() as connection:
            return MODELS.resolve(connection, ref)

    def _read(self, model_id: str) -> tuple[Entry, bytes]:
        with self._database.read() as connection:
            entry = MODELS.find(connection, model_id)
        return entry, read_packed(self._database, model_id)


def _run(threads: Executor, call: Callable[..., Result], argument: object) -> asyncio.Future[Result]:
    return asyncio.get_running_loop().run_in_executor(threads, call, argument)


async def _cache(request: Request) -> ModelCache:
    cache: ModelCache = request.app.state.models
    return cache


Models = Annotated[ModelCache, Depends(_cache)]
