"""The models that this process has loaded, and what each reference meant when the store last changed."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from time import monotonic
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request

from oddsmith.classifier.predicting import Predictor
from oddsmith.classifier.serialising import unpack
from oddsmith.db.catalog import MODELS
from oddsmith.db.database import UNAVAILABLE, Database
from oddsmith.db.references import is_name
from oddsmith.errors import NotFoundError
from oddsmith.models.store import read_packed

Result = TypeVar("Result")

# Word of a change can be lost with a connection, so a reference is looked up this often regardless.
TRUSTED_SECONDS = 0.5
# A loaded model does not wait longer than this for a database that is slow or down.
PATIENCE_SECONDS = 0.25
# Or than this, when word of a change shows that the database is only busy and the model may be outdated.
PATIENCE_AFTER_CHANGE_SECONDS = 3
MOST_REFERENCES = 10_000


@dataclass(frozen=True)
class Served:
    id: str
    name: str | None
    version: int | None
    predictor: Predictor
    size: int


@dataclass(frozen=True)
class _Meaning:
    model_id: str
    changes: int
    trusted_until: float


class ModelCache:
    """For use on the event loop only. The least recently used models leave when the budget is spent."""

    def __init__(self, database: Database, budget: int) -> None:
        self._database = database
        self._budget = budget
        self._meanings: dict[str, _Meaning] = {}
        self._models: OrderedDict[str, Served] = OrderedDict()
        self._lookups: dict[str, tuple[asyncio.Task[Any], float]] = {}
        self._loads: dict[str, tuple[asyncio.Task[Any], float]] = {}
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
        return self._loaded(meaning.model_id)

    async def get(self, ref: str) -> Served:
        while (served := self.current(ref)) is None:
            model_id = await self._resolve(ref)
            try:
                return self._loaded(model_id) or await asyncio.shield(
                    _shared(self._loads, model_id, self._load)[0]
                )
            except NotFoundError:
                # It was replaced and deleted while we looked, and the reference now means another, or none.
                self._meanings.pop(ref, None)
        return served

    def _loaded(self, model_id: str) -> Served | None:
        served = self._models.get(model_id)
        if served is not None:
            self._models.move_to_end(model_id)
        return served

    async def _resolve(self, ref: str) -> str:
        """The id that `ref` means, as of a moment no earlier than this call."""
        wanted = self._database.changes.count
        while True:
            known = self._meanings.get(ref)
            fallback = known.model_id if known is not None and known.model_id in self._models else None
            is_outdated = known is not None and known.changes != wanted
            seconds = PATIENCE_AFTER_CHANGE_SECONDS if is_outdated else PATIENCE_SECONDS
            lookup, began = _shared(self._lookups, ref, self._look_up)
            try:
                patience = None if fallback is None else began + seconds - monotonic()
                meaning: _Meaning = await asyncio.wait_for(asyncio.shield(lookup), patience)
            except (TimeoutError, *UNAVAILABLE):
                if fallback is None:
                    raise
                return fallback
            if meaning.changes >= wanted:
                return meaning.model_id

    async def _look_up(self, ref: str) -> _Meaning:
        changes, until = self._database.changes.count, monotonic() + TRUSTED_SECONDS
        try:
            meaning = _Meaning(await _run(self._asking, self._query, ref), changes, until)
        except NotFoundError:
            if (former := self._meanings.pop(ref, None)) is not None:
                self._models.pop(former.model_id, None)
            raise
        except UNAVAILABLE:
            if (former := self._meanings.get(ref)) is not None:
                self._meanings[ref] = _Meaning(former.model_id, changes, monotonic() + TRUSTED_SECONDS)
            raise
        self._meanings[ref] = meaning
        if len(self._meanings) > MOST_REFERENCES:
            del self._meanings[next(iter(self._meanings))]
        return meaning

    async def _load(self, model_id: str) -> Served:
        served = self._models[model_id] = await _run(self._loading, self._read, model_id)
        while len(self._models) > 1 and sum(each.size for each in self._models.values()) > self._budget:
            self._models.popitem(last=False)
        return served

    async def _prune_after_changes(self) -> None:
        pruned_at = 0
        while True:
            await asyncio.sleep(TRUSTED_SECONDS)
            if (changes := self._database.changes.count) != pruned_at:
                with suppress(*UNAVAILABLE):
                    await self._prune()
                    pruned_at = changes

    async def _prune(self) -> None:
        loaded, meanings = list(self._models), self._meanings.copy()
        is_live = await _run(self._asking, self._liveness, loaded) if loaded else {}
        for model_id in set(loaded) - is_live.keys():
            self._models.pop(model_id, None)
        for ref, meaning in meanings.items():
            if self._meanings.get(ref) is meaning and is_name(ref) and not is_live.get(meaning.model_id):
                del self._meanings[ref]

    def _liveness(self, model_ids: list[str]) -> dict[str, bool]:
        with self._database.read() as connection:
            return MODELS.liveness(connection, model_ids)

    def _query(self, ref: str) -> str:
        with self._database.read() as connection:
            return MODELS.resolve(connection, ref)

    def _read(self, model_id: str) -> Served:
        with self._database.read() as connection:
            entry = MODELS.find(connection, model_id)
        packed = read_packed(self._database, model_id)
        classifier = unpack(packed)
        terms = sum(reader.width for reader in classifier.learned.layout.readers)
        # Its bytes; a table of scores; a Python string and dictionary entry for each term; and its objects.
        size = len(packed) + terms * (16 * len(classifier.classes) + 200) + 2**17
        return Served(entry.id, entry.name, entry.version, Predictor(classifier), size)


def _run(threads: Executor, call: Callable[..., Result], argument: object) -> asyncio.Future[Result]:
    return asyncio.get_running_loop().run_in_executor(threads, call, argument)


def _shared(
    running: dict[str, tuple[asyncio.Task[Any], float]],
    key: str,
    work: Callable[[str], Coroutine[Any, Any, Any]],
) -> tuple[asyncio.Task[Any], float]:
    """The one task that does this work for every request that wants it now, and when it began."""

    def forget(task: asyncio.Task[Any]) -> None:
        del running[key]
        if not task.cancelled():
            task.exception()  # Those who waited have heard it. Any others had stopped waiting.

    if key not in running:
        running[key] = asyncio.create_task(work(key)), monotonic()
        running[key][0].add_done_callback(forget)
    return running[key]


async def _cache(request: Request) -> ModelCache:
    cache: ModelCache = request.app.state.models
    return cache


Loaded = Annotated[ModelCache, Depends(_cache)]
