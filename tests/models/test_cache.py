import asyncio
import gc
import weakref

import pytest
import sqlalchemy as sa

from oddsmith.db.catalog import MODELS
from oddsmith.errors import NotFoundError
from oddsmith.models import cache as caching
from oddsmith.models.cache import ModelCache
from oddsmith.models.store import delete_model
from tests.classifier.tables import NB, train
from tests.models.test_store import add, message

CLASSIFIER = train([message(label) for label in "abab"], NB)


def cut_off(database, monkeypatch):
    def refuse():
        raise sa.exc.OperationalError(None, None, Exception("down"))

    monkeypatch.setattr(database, "read", refuse)
    database.changes.announce()


def test_memory_stays_within_the_budget_however_many_models_are_used(database):
    ids = [add(database, CLASSIFIER).id for _ in range(40)]

    async def use_all():
        size = (await ModelCache(database, 0).get(ids[0])).size
        cache = ModelCache(database, 5 * size)
        served = await asyncio.gather(*map(cache.get, ids * 3))
        assert [each.id for each in served] == ids * 3
        return cache, [weakref.ref(each) for each in served]

    _cache, references = asyncio.run(use_all())
    gc.collect()
    assert len({id(model) for each in references if (model := each())}) == 5


def test_an_outage_keeps_what_was_current_and_brings_nothing_back(database, monkeypatch):
    monkeypatch.setattr(caching, "TRUSTED_SECONDS", 0.01)
    demoted, doomed = add(database, CLASSIFIER), add(database, CLASSIFIER)
    with database.write() as connection:
        MODELS.promote(connection, "m", demoted.version)

    async def use():
        cache = ModelCache(database, 2**30)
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


def test_a_change_made_by_this_process_shows_at_once(database):
    async def use():
        cache = ModelCache(database, 2**30)
        for _ in range(3):
            newest = add(database, CLASSIFIER)
            assert (await cache.get("m")).id == newest.id
        delete_model(database, "m", all_versions=True)
        with pytest.raises(NotFoundError):
            await cache.get("m")

    asyncio.run(use())
