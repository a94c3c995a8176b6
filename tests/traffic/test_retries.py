"""What is sent or written twice is recorded once."""

import asyncio
import json
import threading
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa

from oddsmith.classifier.inference.predicting import Predictor
from oddsmith.service.db import recordings as retention
from oddsmith.service.db import tables
from oddsmith.service.db.garbage_collection import collect_garbage
from oddsmith.service.models.served import Served
from oddsmith.service.predictions import service
from oddsmith.service.predictions.reading import RawRequest
from oddsmith.service.predictions.routes import NO_OPTIONS
from oddsmith.service.telemetry import ServiceMetrics
from oddsmith.service.traffic import compaction, receipts, recorder
from oddsmith.service.traffic.batches import list_batches, read_batches
from oddsmith.service.traffic.outcomes import OutcomeReader, receive_outcomes
from oddsmith.service.traffic.recordings import RecordingSetting
from tests.classifier.tables import NB, train
from tests.service import eventually
from tests.traffic.asking import POINTS, deploy, predict, row_count, tell, traffic

SETTING = RecordingSetting("r", "m", "ref", 9)


def rows_of(*values):
    return json.dumps({"rows": [{"x": x} for x in values]})


def keyed(api, path, body, key="once", **headers):
    return api.finish(api.http.post(path, content=body, headers={"Idempotency-Key": key, **headers}))


@pytest.mark.parametrize("count", [1, 60, 6000], ids=["buffered as JSON", "as a batch", "from a worker"])
@pytest.mark.parametrize("form", ["json", "csv", "v2"])
def test_a_retry_gets_the_same_ids_and_is_recorded_once_though_another_version_is_live(
    api, name, form, count
):
    def ask():
        if form == "v2":
            inputs = [{"name": "x", "shape": [count], "datatype": "FP64", "data": list(range(count))}]
            reply = keyed(api, f"/v2/models/{name}/infer", json.dumps({"inputs": inputs}))
            return json.loads(reply["parameters"]["ids"])
        body = rows_of(*range(count)) if form == "json" else "\n".join(map(str, ["x", *range(count)]))
        reply = keyed(api, f"/models/{name}/predict", body, **{"Content-Type": f"text/{form}"})
        return [each["id"] for each in reply["predictions"]]

    deploy(api, name)
    ids = ask()
    assert (ask(), len(set(ids)), row_count(api, name)) == (ids, count, count)
    deploy(api, name)
    assert (ask(), row_count(api, name)) == (ids, count)
    assert [(row["prediction_id"], row["model_version"]) for row in traffic(api, name)] == [
        (each, 1) for each in ids
    ]


def test_only_the_same_request_under_the_same_key_is_a_retry(api, name):
    deploy(api, name)
    path = f"/models/{name}/predict"
    replies = [
        keyed(api, path, rows_of(1)),
        keyed(api, path, rows_of(2)),
        keyed(api, path, rows_of(1), "another"),
        keyed(api, f"/models/{name}@1/predict", rows_of(1)),
        *(keyed(api, path, rows_of(1), "") for _ in range(2)),
    ]
    assert len({reply["predictions"][0]["id"] for reply in replies}) == 6
    assert [row["x"] for row in traffic(api, name)] == [1, 2, 1, 1, 1, 1]


def test_a_row_that_only_the_retrys_version_can_read_is_not_lost(api, name):
    deploy(api, name)
    path = f"/models/{name}/predict?on_error=row"
    assert "error" in keyed(api, path, rows_of(1, "much"))["predictions"][1]
    deploy(api, name, POINTS | {"x": ["little", "little", "much", "much"] * 5})
    keyed(api, path, rows_of(1, "much"))
    assert [row["x"] for row in traffic(api, name)].count("much") == 1


def test_retried_outcomes_count_once_and_undo_no_correction(api, name):
    deploy(api, name, id_column="ref")
    predict(api, name, {"ref": 1, "x": 1})
    first = f"/models/{name}/outcomes", json.dumps({"rows": [{"id": 1, "label": "a"}]})
    assert keyed(api, *first) == {"received": 1}
    tell(api, name, [(1, "b")])
    assert keyed(api, *first) == {"received": 1}
    assert (traffic(api, name)[0]["y"], api.get(f"/models/{name}/recording")["outcome_count"]) == ("b", 2)


@pytest.fixture(scope="module")
def model():
    return Served("mod_1", "m", 1, b"", Predictor(train(pd.DataFrame(POINTS), NB)))


@pytest.fixture
def store(database):
    with database.write() as connection:
        connection.execute(tables.recordings.insert(), SETTING._asdict())
    return database


class Replica:
    """A serving process's recorder, which writes only when it is told to."""

    def __init__(self, store, model):
        self.model, self.metrics = model, ServiceMetrics()
        self.recorder = recorder.Recorder(store, 2**26, self.metrics)
        self.flush = self.recorder.flush

    def adding(self, key, *values):
        call = RawRequest(rows_of(*values).encode(), False, NO_OPTIONS, SETTING, key.encode())
        ((_, _, answers, _),) = service.predict(self.model, [call])
        return self.recorder.add(SETTING, self.model, answers)

    def ask(self, key, *values):
        asyncio.run(self.adding(key, *values))
        return self

    @property
    def counted(self):
        (family,) = (each for each in self.metrics.collect() if each.name == "oddsmith_recorded_rows")
        return sum(sample.value for sample in family.samples)


def stored(store, column=4):
    batches = read_batches(store, list_batches(store, sa.true()))
    return sorted(cell for _, rows in batches for cell in rows.column(column).to_pylist())


@contextmanager
def failing_write(store, *, commits):
    write = store.write

    @contextmanager
    def broken(**options):
        error = sa.exc.OperationalError(None, None, ConnectionError())
        with write(**options) as connection:
            yield connection
            if not commits:
                raise error
        raise error

    with pytest.MonkeyPatch.context() as patch, pytest.raises(sa.exc.OperationalError):
        patch.setattr(store, "write", broken)
        yield


@pytest.fixture
def merge(store, monkeypatch):
    monkeypatch.setattr(compaction, "BATCHES_MERGED", 1)
    return lambda: compaction.compact(store)


def test_replicas_and_restarts_keep_one_of_each_request_and_all_the_rows_beside_it(store, model, merge):
    first, second = Replica(store, model), Replica(store, model)
    first.ask("a", 1, 2).ask("a", 1, 2).ask("", 3).ask("", 3)
    second.ask("b", 4).ask("a", 1, 2).ask("c", 5, 6).flush()
    merge()
    first.ask("c", 5, 6).ask("d", 7).flush()
    restarted = Replica(store, model).ask("d", 7).ask("b", 4)
    restarted.flush()
    assert stored(store) == [1, 2, 3, 3, 4, 5, 6, 7]
    assert (first.counted, second.counted, restarted.counted) == (3, 5, 0)


def test_replicas_that_write_the_same_requests_at_once_keep_one_of_each(store, model):
    replicas, together = [Replica(store, model) for _ in range(3)], threading.Barrier(3)

    def work(replica):
        for x in range(25):
            replica.ask(f"key {x}", x)
            together.wait(60)
            replica.flush()

    threads = [threading.Thread(target=work, args=[each]) for each in replicas]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert (stored(store), sum(each.counted for each in replicas)) == (list(range(25)), 25)


@pytest.mark.parametrize("commits", [True, False], ids=["its reply is lost", "it is rolled back"])
@pytest.mark.parametrize("key", ["", "key"])
def test_a_write_that_fails_is_kept_once_though_its_batch_is_merged_meanwhile(
    store, model, merge, key, commits
):
    replica = Replica(store, model).ask(key, 1, 2)
    with failing_write(store, commits=commits):
        replica.flush()
    merge()
    replica.ask("", 3).flush()
    assert (stored(store), replica.counted) == ([1, 2, 3], 3)


@pytest.mark.parametrize("commits", [True, False], ids=["its reply is lost", "it is rolled back"])
def test_outcomes_and_merges_that_fail_are_kept_once(store, model, merge, commits):
    reader = OutcomeReader(SETTING, model.classifier.target, model.classifier.classes)
    request = store, reader, b"id,label\n1,a\n2,b\n", True, b"key"
    with failing_write(store, commits=commits):
        receive_outcomes(*request)
    merge()
    receive_outcomes(*request)
    receive_outcomes(store, reader, b"id,label\n3,a\n", True, b"key")
    with failing_write(store, commits=commits):
        merge()
    merge()
    assert stored(store, "id") == ["1", "2", "3"]


def test_a_process_remembers_the_newest_requests_in_bounded_memory(store, monkeypatch):
    monkeypatch.setattr(receipts, "REQUESTS_REMEMBERED", 10)
    monkeypatch.setattr(receipts, "_RECEIPTS_A_READ", 2)
    running, digests = (
        receipts.RecentRequests("r"),
        np.random.default_rng(0).integers(1, 2**64, 60, np.uint64),
    )
    for stop in range(2, 61, 2):
        with store.write() as connection:
            assert receipts.add_receipt(connection, "r", str(stop), digests[stop - 2 : stop])
            for recent in (running, receipts.RecentRequests("r")):
                recent.catch_up(connection)
                known = np.flatnonzero(~recent.first_tries(digests))
                assert set(range(max(stop - 10, 0), stop)) <= set(known) <= set(range(stop - 22, stop))


def test_receipts_are_erased_after_a_day_and_with_their_recording(store, model):
    def count():
        collect_garbage(store)
        with store.read() as connection:
            return connection.scalar(sa.select(sa.func.count()).select_from(table))

    table, replica = tables.recorded_receipts, Replica(store, model)
    for x in range(3):
        replica.ask("key", x).flush()
    with store.write() as connection:
        connection.execute(table.update().values(at=table.c.at - 3600 * (22.5 + table.c.serial % 3)))
    assert count() == 2
    with store.write() as connection:
        retention.stop(connection, "m")
    assert (count(), stored(store)) == (0, [])


def test_requests_give_way_to_a_flush_that_is_behind_but_not_to_the_database(store, model, monkeypatch):
    def held_at(owner, step):
        """Say whether a request waits while a flush stands still in this step."""
        reached, release, original = threading.Event(), threading.Event(), getattr(owner, step)

        def held(*arguments, **options):
            reached.set()
            release.wait(60)
            return original(*arguments, **options)

        async def waits():
            task = asyncio.create_task(replica.adding("", 2))
            await asyncio.sleep(0)
            is_waiting = not task.done()
            release.set()
            await task
            return is_waiting

        with monkeypatch.context() as patch:
            patch.setattr(owner, step, held)
            thread = threading.Thread(target=replica.ask("", 1).flush)
            thread.start()
            assert reached.wait(60)
            is_waiting = asyncio.run(waits())
            thread.join()
        return is_waiting

    monkeypatch.setattr(recorder, "ENCODING_SECONDS", -1)
    replica = Replica(store, model)
    assert (held_at(recorder, "to_batch"), held_at(store, "write")) == (True, False)
    replica.flush()
    assert stored(store) == [1, 1, 2, 2]


def test_a_buffer_that_fills_is_written_before_its_time(store, model, monkeypatch):
    monkeypatch.setattr(recorder, "FLUSH_SECONDS", 3600)
    replica = Replica(store, model)
    replica.recorder = recorder.Recorder(store, 16_000, replica.metrics)
    replica.recorder.flush()
    with replica.recorder.running():
        replica.ask("", *range(40))
        assert eventually(lambda: stored(store)) == list(range(40))
