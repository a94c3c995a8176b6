"""Two servers and a worker that share only the database. TEST_LOAD_SECONDS asks for a longer run."""

import os
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.faults.clients import RECIPE, ROW, Ledger, clients, lasting_content, table
from tests.faults.machine import needs_linux, peak_megabytes
from tests.service import environment, eventually, problem, running, serve

pytestmark = pytest.mark.slow

SECONDS = float(os.environ.get("TEST_LOAD_SECONDS", "2"))
PROMISED_SECONDS = 1


@pytest.fixture
def replicas(database_url):
    """All three start at once on an empty store, so that they race to migrate it."""
    with ExitStack() as stack, ThreadPoolExecutor(2) as pool:
        env = environment(database_url)
        worker = stack.enter_context(running("worker", "--job-workers", "1", env=env, cold=True))
        servers = [
            serve(database_url, "--job-workers", count, cold=True, model_cache_bytes=2**22) for count in "01"
        ]
        yield list(pool.map(stack.enter_context, servers))
        assert worker.poll() is None


def version_served(api, name):
    model = api.post(f"/models/{name}/predict", **ROW)["model"]
    return api.get(f"/models/{model}")["version"]


def check_that_changes_spread(here, there):
    for _ in range(2):
        here.post("/models", name="moving", **RECIPE)
    assert version_served(there, "moving") == version_served(here, "moving") == 2
    here.finish(here.http.put("/models/moving/live", json={"version": 1}))
    assert version_served(here, "moving") == 1
    time.sleep(PROMISED_SECONDS)
    assert version_served(there, "moving") == 1
    assert here.http.delete("/models/moving?all_versions=true").status_code == 204
    problem(here.http.post("/models/moving/predict", json=ROW), 404)
    time.sleep(PROMISED_SECONDS)
    problem(there.http.post("/models/moving/predict", json=ROW), 404)


@needs_linux
def test_32_clients_get_no_error_and_lose_no_update_in_bounded_memory(replicas, database_url):
    ledger, statuses, deleted, latest, sightings = Ledger(replicas[0]), Counter(), set(), {}, []

    def expect(reply, *allowed):
        statuses[reply.status_code] += 1
        assert reply.status_code in allowed, reply.text
        return reply

    def act(http, chance):
        order = ledger.order(chance, waits=[60])
        made = expect(order.send(http), 201, 202).json()
        for _ in range(3):
            served = expect(http.post("/models/tally/predict", json=ROW), 200).json()["model"]
        if order.kind == "update" and order.reply.status_code == 201:
            sightings.append((made["version"], served))
            # Older versions are the bases of newer ones, which are read and built on all the while.
            if (older := latest.get(http)) and chance.random() < 0.5:
                expect(http.delete(f"/models/{older}"), 204)
                deleted.add(older)
            latest[http] = made["id"]

    before = [peak_megabytes(api.process) for api in replicas]
    with clients(replicas, 32, act, seed=0):
        time.sleep(SECONDS)
        check_that_changes_spread(*replicas)
    ledger.settle(replicas[0])
    assert ledger.audit(replicas[1], deleted) == lasting_content(database_url)
    versions = {model: order.made["version"] for model, order in ledger.made("update").items()}
    assert all(versions[served] >= own for own, served in sightings), "a client was served an outdated model"
    after = [peak_megabytes(api.process) for api in replicas]
    assert max(after) < max(before) + 200
    print(f"replies: {dict(statuses)}; the servers' peak megabytes went from {before} to {after}")


def test_32_clients_are_answered_while_their_model_is_replaced_and_deleted(replicas):
    """Each takes a turn at every kind of change, and mostly predicts."""
    here, statuses, versions = replicas[0], Counter(), []
    here.upload(table(), name="base")
    here.post("/models", name="busy", **RECIPE)
    changing = threading.BoundedSemaphore(4)  # or all would soon be waiting for jobs, and none predicting

    def send(http, method, path, *allowed, **body):
        reply = http.request(method, path, json=body or None, params={"wait": 100} if 201 in allowed else {})
        statuses[method, reply.status_code] += 1
        assert reply.status_code in allowed, reply.text
        return reply

    def change(http, chance):
        kind = chance.choice(["update", "train", "promote", "delete", "delete"])
        if kind == "update":  # its parent may be deleted before its job ends
            reply = send(http, "POST", "/models/busy/update", 201, 404, learn=[{"x": 1, "y": "a"}])
            versions.append(reply.json().get("version", 1))
        elif kind == "train":
            versions.append(send(http, "POST", "/models", 201, name="busy", **RECIPE).json()["version"])
        elif kind == "promote":
            send(http, "PUT", "/models/busy/live", 200, 404, version=chance.choice(versions[-3:] or [1]))
        else:
            version = chance.choice(versions[-3:] or [1])
            # A name's only version may be deleted though it is live, so the first one always stays.
            if version > 1:
                send(http, "DELETE", f"/models/busy@{version}", 204, 404, 409)

    def act(http, chance):
        if chance.random() < 0.1 and changing.acquire(blocking=False):
            try:
                change(http, chance)
            finally:
                changing.release()
        rows = ROW["rows"] * chance.choices([1, 500, 5000], [1000, 10, 1])[0]
        assert len(send(http, "POST", "/models/busy/predict", 200, rows=rows).json()["predictions"]) == len(
            rows
        )

    with clients(replicas, 32, act, seed=0):
        time.sleep(SECONDS)
        eventually(lambda: all(statuses[each] for each in [("POST", 201), ("PUT", 200), ("DELETE", 204)]))
    time.sleep(PROMISED_SECONDS)
    assert {version_served(api, "busy") for api in replicas} == {here.get("/models/busy")["version"]}
    print(f"replies: {dict(statuses)}")
