import asyncio
import gc
import threading
import weakref
from concurrent.futures import Executor, Future

import pytest
import sqlalchemy as sa

from oddsmith.errors import NotFoundError
from oddsmith.service.db.catalog import MODELS
from oddsmith.service.models import cache as caching
from oddsmith.service.models.cache import ModelCache
from oddsmith.service.models.store import delete_model
from oddsmith.service.web.workers import WorkerPool
from tests.classifier.tables import NB, train
from tests.models.test_store import add, message
from tests.web import errands

CLASSIFIER = train([message(label) for label in "abab"], NB)


def new_cache(database, budget):
    return ModelCache(database, budget, WorkerPool(1, "oddsmith", "info"))


def cut_off(database, monkeypatch):
    def refuse():
        raise sa.exc.OperationalError(None, None, Exception("down"))

    monkeypatch.setattr(database, "read", refuse)
    database.changes.notify()


def test_memory_stays_within_the_budget_however_many_models_are_used(database):
    ids = [add(database, CLASSIFIER).id for _ in range(40)]

    async def use_all():
        size = (await new_cache(database, 0).get(ids[0])).size
        cache = new_cache(database, 5 * size)
        served = await asyncio.gather(*map(cache.get, ids * 3))
        assert [each.id for each in served] == ids * 3
        return cache, [weakref.ref(each) for each in served]

    _cache, references = asyncio.run(use_all())
    gc.collect()
    assert len({id(model) for each in references if (model := each())}) == 5


@pytest.mark.parametrize("budget", [0, 1000])
def test_the_last_model_stays_though_it_is_over_the_budget(database, budget):
    first, second = (add(database, CLASSIFIER).id for _ in range(2))

    async def use_both():
        cache = new_cache(database, budget)
        return weakref.ref(await cache.get(first)), weakref.ref(await cache.get(second)), cache

    earlier, later, _cache = asyncio.run(use_both())
    gc.collect()
    assert earlier() is None and later().id == second


def test_an_outage_keeps_what_was_current_and_brings_nothing_back(database, monkeypatch):
    monkeypatch.setattr(caching, "TTL_SECONDS", 0.01)
    demoted, doomed = add(database, CLASSIFIER), add(database, CLASSIFIER)
    with database.write() as connection:
        MODELS.promote(connection, "m", demoted.version)

    async def use():
        cache = new_cache(database, 2**30)
        with cache.kept_current():
            assert (await cache.get("m")).id == (await cache.get(demoted.id)).id
            held = weakref.ref(await cache.get(doomed.id))
            add(database, CLASSIFIER)
            delete_model(database, doomed.id, all_versions=False)
            async with asyncio.timeout(30):
                while held():
                    await asyncio.sleep(0.01)
                    gc.collect()
            cut_off(database, monkeypatch)
            assert (await cache.get(demoted.id)).id == demoted.id
            for outdated in ("m", doomed.id):
                with pytest.raises(sa.exc.OperationalError):
                    await cache.get(outdated)

    asyncio.run(use())


def test_a_name_whose_model_was_loading_during_a_pruning_is_served_in_an_outage(database, monkeypatch):
    live, is_loading, may_load = add(database, CLASSIFIER), threading.Event(), threading.Event()
    read_packed = caching.read_packed

    def read_when_told(*arguments):
        is_loading.set()
        may_load.wait(60)
        return read_packed(*arguments)

    monkeypatch.setattr(caching, "read_packed", read_when_told)

    async def use():
        cache = new_cache(database, 2**30)
        first = asyncio.create_task(cache.get("m"))
        await asyncio.to_thread(is_loading.wait, 60)
        await cache._prune()
        may_load.set()
        await first
        cut_off(database, monkeypatch)
        return await cache.get("m")

    assert asyncio.run(use()).id == live.id


def test_a_deleted_model_leaves_the_request_workers_too(database, monkeypatch):
    monkeypatch.setattr(caching, "TTL_SECONDS", 0.01)
    doomed, kept = add(database, CLASSIFIER), add(database, CLASSIFIER)

    async def use():
        workers = WorkerPool(1, "oddsmith", "error")
        cache = ModelCache(database, 2**30, workers)
        with workers.running(), cache.kept_current():
            for each in (doomed, kept):
                await workers.run(bool, await cache.get(each.id))
            assert await workers.run(errands.loaded_models) == [doomed.id, kept.id]
            delete_model(database, doomed.id, all_versions=False)
            async with asyncio.timeout(60):
                while await workers.run(errands.loaded_models) != [kept.id]:
                    await asyncio.sleep(0.05)

    asyncio.run(use())


def test_a_change_made_by_this_process_shows_at_once(database):
    async def use():
        cache = new_cache(database, 2**30)
        for _ in range(3):
            newest = add(database, CLASSIFIER)
            assert (await cache.get("m")).id == newest.id
        delete_model(database, "m", all_versions=True)
        with pytest.raises(NotFoundError):
            await cache.get("m")

    asyncio.run(use())


class Stepped(Executor):
    """Makes each call at once, and holds back its result until the test delivers it."""

    def __init__(self):
        self.held = []

    def submit(self, call, *arguments):
        self.held.append((future := Future(), call(*arguments)))
        return future

    def deliver(self, position=0):
        future, result = self.held.pop(position)
        future.set_result(result)


async def turns(count):
    for _ in range(count):
        await asyncio.sleep(0)


def run_or_give_up(scenario):
    """A loop that never yields could not time itself out."""
    outcome = Future()

    def run():
        try:
            outcome.set_result(asyncio.run(scenario))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome.result(timeout=60)


@pytest.mark.parametrize("delay", range(5))
def test_a_request_that_comes_as_an_outdated_look_up_ends_gets_the_new_model(database, delay):
    old = add(database, CLASSIFIER)

    async def scenario():
        cache = new_cache(database, 2**30)
        cache._asking = queries = Stepped()
        early = asyncio.create_task(cache.get("m"))
        await turns(5)
        new = add(database, CLASSIFIER)
        queries.deliver()
        await turns(delay)
        late = asyncio.create_task(cache.get("m"))
        await turns(10)
        queries.deliver()
        assert ((await early).id, (await late).id) == (old.id, new.id)

    run_or_give_up(scenario())


def test_requests_share_a_look_up_and_a_slow_one_does_not_undo_a_later_one(database, monkeypatch):
    monkeypatch.setattr(caching, "TTL_SECONDS", 600)
    old = add(database, CLASSIFIER)

    async def scenario():
        cache = new_cache(database, 2**30)
        cache._asking = queries = Stepped()
        early = asyncio.gather(*map(cache.get, "mmm"))
        await turns(5)
        new = add(database, CLASSIFIER)
        late = asyncio.gather(*map(cache.get, "mmm"))
        await turns(5)
        assert len(queries.held) == 2
        queries.deliver(1)
        assert {each.id for each in await late} == {new.id}
        queries.deliver()
        assert {each.id for each in await early} == {old.id}
        assert cache.current("m").id == new.id

    run_or_give_up(scenario())
