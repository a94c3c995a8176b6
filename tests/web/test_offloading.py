import asyncio
import os
import threading
from contextlib import asynccontextmanager

import pytest
from starlette.requests import ClientDisconnect, Request

from oddsmith.errors import NotFoundError, TooLargeError
from oddsmith.service.web.offloading import HEAVY_READS, LOOP_SECONDS, THREAD_SECONDS, WORKERS, Offloader
from oddsmith.service.web.workers import WorkerError, WorkerPool
from tests.faults.machine import has_ended, needs_linux
from tests.web import errands

LONG = 2 * THREAD_SECONDS


@asynccontextmanager
async def offloading():
    workers = WorkerPool(WORKERS, errands.__name__, "error")
    with workers.running():
        async with asyncio.timeout(120):
            yield Offloader(workers)


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


def client(has_left):
    async def receive():
        await has_left.wait()
        return {"type": "http.disconnect"}

    return Request({"type": "http"}, receive)


def test_work_is_placed_by_its_length_and_a_workers_failure_costs_one_request():
    async def scenario():
        async with offloading() as offloader:
            assert await offloader.run(LOOP_SECONDS, threading.get_ident) == threading.get_ident()
            assert await offloader.run(THREAD_SECONDS, threading.get_ident) != threading.get_ident()
            assert await offloader.run(THREAD_SECONDS, os.getpid) == os.getpid()
            first = await offloader.run(LONG, os.getpid)
            assert first != os.getpid()
            with pytest.raises(NotFoundError, match="There is none"):
                await offloader.run(LONG, errands.refuse)
            with pytest.raises(WorkerError):
                await offloader.run(LONG, int, "a fault of ours")
            assert await offloader.run(LONG, os.getpid) == first
            for errand in (errands.be_killed, errands.panic, errands.run_out_of_memory):
                doomed = await offloader.run(LONG, os.getpid)
                with pytest.raises(TooLargeError, match="memory"):
                    await offloader.run(LONG, errand)
                assert await offloader.run(LONG, os.getpid) != doomed
            assert await offloader.run(LONG, os.getenv, "RUST_BACKTRACE") == "0"
            assert await offloader.run(LONG, bytes.upper, b"a" * 2**24) == b"A" * 2**24

    asyncio.run(scenario())


@needs_linux
def test_heavy_reads_take_turns_leave_room_for_predictions_and_end_with_their_clients(tmp_path, monkeypatch):
    monkeypatch.setattr("oddsmith.service.web.workers.GRACE_SECONDS", 0)

    def begun():
        return [int(text) for mark in tmp_path.iterdir() if (text := mark.read_text())]

    async def scenario():
        async with offloading() as offloader:
            has_left = asyncio.Event()
            reads = [offloader.read(client(has_left), errands.hang, tmp_path / str(at)) for at in range(40)]
            outcomes = asyncio.gather(*reads, return_exceptions=True)
            await until(lambda: len(begun()) >= HEAVY_READS)
            assert await offloader.run(LONG, os.getpid) not in begun()
            has_left.set()
            assert {type(outcome) for outcome in await outcomes} == {ClientDisconnect}
            await until(lambda: all(map(has_ended, begun())))
            assert await offloader.read(client(asyncio.Event()), abs, -1) == 1
            assert len(begun()) == HEAVY_READS

    asyncio.run(scenario())


def test_workers_that_cannot_start_fail_the_request_rather_than_hold_it(tmp_path, monkeypatch):
    (tmp_path / "fatal.py").write_text("import os; os._exit(1)")
    monkeypatch.syspath_prepend(tmp_path)

    async def scenario():
        workers = WorkerPool(1, "fatal", "error")
        with workers.running(), pytest.raises(WorkerError):
            await asyncio.wait_for(workers.run(os.getpid), 120)

    asyncio.run(scenario())
