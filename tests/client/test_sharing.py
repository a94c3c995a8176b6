"""One client in several processes and event loops."""

import asyncio
import gc
import multiprocessing
import pickle
import ssl
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from oddsmith_client import AsyncClient, Client, OddsmithError

DEBTS = [at / 20 for at in range(40)]


def risks(client, model, debts):
    async def gathered():
        return await asyncio.gather(*(client.predict(model, [row]) for row in rows))

    rows = [{"debt": debt, "plan": "plus"} for debt in debts]
    is_async = isinstance(client, AsyncClient)
    replies = asyncio.run(gathered()) if is_async else [client.predict(model, [row]) for row in rows]
    return [reply[0].posteriors["bad"] for reply in replies]


def in_children(work, arguments):
    """Return what `work` gives or raises for each argument, each in a forked process."""

    def run(argument, pipe):
        try:
            pipe.send(work(argument))
        except OddsmithError as error:
            pipe.send(error)

    context = multiprocessing.get_context("fork")
    pipes = [context.Pipe(duplex=False) for _ in arguments]
    children = [
        context.Process(target=run, args=(argument, sending))
        for argument, (_, sending) in zip(arguments, pipes, strict=True)
    ]
    for child in children:
        child.start()
    try:
        return [receiving.recv() if receiving.poll(60) else "hung" for receiving, _ in pipes]
    finally:
        for child in children:
            child.kill()
            child.join()


@pytest.mark.parametrize("kind", [Client, AsyncClient])
def test_forked_processes_get_their_own_answers(url, model, kind):
    client = kind(url, trust_env=False)
    expected = risks(client, model, DEBTS)
    found = in_children(lambda start: risks(client, model, DEBTS[start::4]), range(4))
    assert found == [expected[start::4] for start in range(4)]
    assert risks(client, model, DEBTS) == expected


def test_a_fork_while_another_thread_is_in_a_request(url, model):
    is_inside, may_go_on = threading.Event(), threading.Event()

    def hold_the_first(response):
        if not is_inside.is_set():
            is_inside.set()
            may_go_on.wait(60)

    # The held request has the only connection that the parent's pool allows.
    options = {"event_hooks": {"response": [hold_the_first]}, "limits": httpx.Limits(max_connections=1)}
    with Client(url, trust_env=False, **options) as client, ThreadPoolExecutor(1) as pool:
        held = pool.submit(risks, client, model, DEBTS)
        assert is_inside.wait(60)
        found = in_children(lambda _: (risks(client, model, DEBTS), client.close())[0], range(2))
        may_go_on.set()
        assert found == [held.result()] * 2


def test_the_connections_of_a_callers_own_transport_are_never_shared(url, model):
    with Client(url, transport=httpx.HTTPTransport()) as client:
        (before_any_use,) = in_children(client.model, [model])
        assert client.model(model) == before_any_use
        (error,) = in_children(client.model, [model])
    assert error.code == "not_shareable"


@pytest.mark.parametrize("kind", [Client, AsyncClient])
def test_a_pickled_client_keeps_its_options(url, model, kind):
    client = kind(url, trust_env=False)
    expected = risks(client, model, DEBTS[:2])
    assert risks(pickle.loads(pickle.dumps(client)), model, DEBTS[:2]) == expected
    with pytest.raises(OddsmithError, match="`verify` cannot be pickled"):
        pickle.dumps(kind(url, verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)))


def test_each_event_loop_has_its_own_connections_and_closes_them(client, url, model):
    async def in_a_block():
        async with shared:
            return await shared.model(model)

    shared, expected = AsyncClient(url, trust_env=False), risks(client, model, DEBTS[:5])
    gc.collect()
    with warnings.catch_warnings(record=True) as raised, ThreadPoolExecutor(3) as pool:
        warnings.simplefilter("always", ResourceWarning)
        assert list(pool.map(lambda _: risks(shared, model, DEBTS[:5]), range(6))) == [expected] * 6
        assert asyncio.run(in_a_block()) == asyncio.run(in_a_block())
        gc.collect()
    assert not raised
