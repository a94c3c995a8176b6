"""Retries, waiting and cancelling, with a real server behind a transport that misbehaves."""

import asyncio
import socket
from contextlib import contextmanager
from itertools import count
from unittest.mock import create_autospec

import httpx
import pytest

from oddsmith_client import (
    AsyncClient,
    Client,
    OddsmithError,
    OddsmithWarning,
    _batches,
    _progress,
    _transports,
)
from tests.service import eventually, serve

ENDLESS = {"resampling": {"method": "kfold", "folds": 10, "repeats": 100}}


class Meddling(httpx.HTTPTransport):
    """`meddle(request, send)` gives the reply."""

    def __init__(self, meddle):
        super().__init__()
        self.meddle, self.requests = meddle, []

    def handle_request(self, request):
        self.requests.append(request)
        return self.meddle(request, super().handle_request)


@pytest.fixture
def pauses(monkeypatch):
    """Those that the client asks for. They pass at once, and its clock with them."""
    asked = []

    async def sleep(_, seconds):
        asked.append(seconds)

    monkeypatch.setattr(_transports.Blocking, "sleep", sleep)
    monkeypatch.setattr("oddsmith_client._session.monotonic", lambda: 1 + sum(asked))
    return asked


@contextmanager
def meddled(url, meddle, **options):
    transport = Meddling(meddle)
    with Client(url, transport=transport, **options) as client:
        yield client, transport.requests


def losing_the_first(method):
    lost = []

    def meddle(request, send):
        reply = send(request)
        if request.method == method and not lost:
            lost.append(reply.close())
            raise httpx.ReadError("lost", request=request)
        return reply

    return meddle


def test_a_lost_reply_makes_one_dataset_of_a_file_that_is_read_again(client, url, loans, name, tmp_path):
    loans.to_csv(tmp_path / "loans.csv", index=False)
    with meddled(url, losing_the_first("POST")) as (flaky, requests):
        assert flaky.upload(tmp_path / "loans.csv", name).row_count == 300
    assert [each.method for each in requests].count("POST") == 2
    assert len(client.datasets(name)) == 1


def test_a_job_whose_result_is_gone_is_not_taken_for_one_that_failed(client, url, loans):
    def delete_it_first(request, send):
        if request.method == "GET" and request.url.path.startswith("/datasets/"):
            client.request("DELETE", request.url.path)
        return send(request)

    with (
        meddled(url, delete_it_first) as (slow, _),
        pytest.raises(OddsmithError, match="succeeded") as raised,
    ):
        slow.upload(loans)
    assert (raised.value.code, raised.value.status) == ("result_deleted", 410)


def test_a_delete_whose_reply_was_lost_succeeds(client, url, model):
    with meddled(url, losing_the_first("DELETE")) as (flaky, _):
        flaky.delete_model(model)
    with pytest.raises(OddsmithError, match="not_found"):
        client.delete_model(model)


@pytest.mark.parametrize("status", [429, 503])
def test_it_waits_as_long_as_it_is_told(url, model, pauses, status):
    def busy_twice(request, send):
        return httpx.Response(status, headers={"Retry-After": "7"}) if len(pauses) < 2 else send(request)

    with meddled(url, busy_twice) as (client, requests):
        assert client.predict(model, [{"debt": 9.0, "plan": "plus"}])[0].label == "bad"
    assert len(pauses) == 2
    assert all(7 <= pause < 9 for pause in pauses)
    assert len({each.headers["Idempotency-Key"] for each in requests}) == 1
    pauses.clear()
    with meddled(url, busy_twice) as (client, _), pytest.raises(OddsmithError, match="not_found"):
        client.delete_model("a-misspelling@1")


def test_it_gives_up_with_the_services_own_problem(url, pauses):
    problem = {"status": 503, "title": "", "code": "database_unavailable", "detail": "It is down."}
    down = meddled(url, lambda *_: httpx.Response(503, json=problem), retry_for=30)
    with down as (client, _), pytest.raises(OddsmithError, match="It is down") as raised:
        client.models()
    assert raised.value.code == "database_unavailable"
    assert 30 - 1.25 * 5 < sum(pauses) <= 30  # it skips a last pause, of up to 5 s and a quarter more


def test_a_refusal_is_not_retried_and_a_strangers_reply_is_named(url):
    page = meddled(url, lambda *_: httpx.Response(400, text="<html>"))
    with page as (client, requests), pytest.raises(OddsmithError, match="not as Oddsmith does"):
        client.models()
    assert len(requests) == 1


def test_a_wrong_address_fails_soon_and_shows_no_password(pauses):
    with socket.socket() as closed, pytest.raises(OddsmithError, match="no_answer") as raised:
        closed.bind(("127.0.0.1", 0))
        Client(f"http://me:secret@127.0.0.1:{closed.getsockname()[1]}", trust_env=False).models()
    assert sum(pauses) < 4
    assert "secret" not in str(raised.value)


def silence(kind, phase, pauses):
    """Make a service that lets each request wait as long as it may."""

    def meddle(request, send):
        pauses.append(request.extensions["timeout"][phase])
        raise kind("timed out", request=request)

    return meddle


@pytest.mark.parametrize(
    ("kind", "phase", "options", "budget"),
    [
        (httpx.ConnectTimeout, "connect", {}, 60),
        (httpx.ReadTimeout, "read", {}, 300),
        (httpx.ReadTimeout, "read", {"timeout": 25}, 60),
        (httpx.WriteTimeout, "write", {"timeout": 2, "retry_for": 10}, 10),
    ],
)
def test_timeouts_are_retried_within_one_budget(url, pauses, kind, phase, options, budget):
    transport = Meddling(lambda request, send: send(request))
    with Client(url, transport=transport, **options) as client:
        client.models()
        transport.meddle = silence(kind, phase, pauses)
        with pytest.raises(OddsmithError, match="no_answer"):
            client.models()
    assert 0.6 * budget < sum(pauses) <= budget + 0.1


def test_a_host_that_has_never_accepted_a_connection_gets_one_try(url, pauses):
    silent = meddled(url, silence(httpx.ConnectTimeout, "connect", pauses))
    with silent as (client, _), pytest.raises(OddsmithError, match="no_answer"):
        client.models()
    assert pauses == [5]


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(_batches, "_MOST_ROWS", 100)


def test_each_batch_has_its_own_key_and_a_retry_repeats_it(client, url, loans, model, small_batches):
    client.start_recording(model)
    outcomes = [{"id": at, "label": "bad"} for at in range(300)]
    for call in (lambda api: api.predict(model, loans), lambda api: api.add_outcomes(model, outcomes)):
        with meddled(url, losing_the_first("POST")) as (flaky, requests):
            call(flaky)
            call(flaky)
        sent = [(each.headers["Idempotency-Key"], each.url, each.content) for each in requests]
        assert len(sent) == 7 and sent[0] == sent[1] and len({key for key, *_ in sent}) == 6
    assert client.traffic(model).row_count == 600


def before_the_third_batch(action):
    batches = count(1)

    def meddle(request, send):
        if request.url.path.endswith("/predict") and next(batches) == 3:
            action()
        return send(request)

    return meddle


@pytest.mark.parametrize("as_rows", [False, True])
def test_the_live_version_takes_over_from_a_deleted_one(
    client, url, loans, model, name, small_batches, as_rows
):
    def replace_it():
        client.train(name, "outcome", name, algorithm="naive_bayes", promote=True)
        client.delete_model(model)

    table = iter(loans.to_dict("records")) if as_rows else loans
    with (
        meddled(url, before_the_third_batch(replace_it)) as (predicting, _),
        pytest.warns(OddsmithWarning, match="version_replaced"),
    ):
        found = predicting.predict(name, table)
    found = [each.posteriors["bad"] for each in found] if as_rows else list(found.p_bad)
    assert found == list(client.predict(f"{name}@2", loans).p_bad)


def test_a_prediction_that_cannot_go_on_keeps_what_it_had(client, url, loans, model, small_batches):
    expected, deleting = (
        client.predict(model, loans),
        before_the_third_batch(lambda: client.delete_model(model)),
    )
    with (
        meddled(url, deleting) as (predicting, _),
        pytest.raises(OddsmithError, match="first 200 rows") as raised,
    ):
        predicting.predict(model, loans)
    assert raised.value.code == "not_found" and raised.value.partial.equals(expected[:200])


def test_ctrl_c_cancels_the_job_and_clears_the_bar(client, url, model, name, capsys, monkeypatch):
    monkeypatch.setattr(_progress, "_QUIET_SECONDS", -1)

    def interrupt_a_poll(request, send):
        if request.method == "GET":
            raise KeyboardInterrupt
        return send(request)

    with meddled(url, interrupt_a_poll, progress=True) as (waiting, _), pytest.raises(KeyboardInterrupt):
        waiting.cross_validate(name, "outcome", **ENDLESS)
    job = next(each for each in client.jobs() if each.dataset == name)
    assert (job.kind, job.target, job.status) == ("cross-validation", "outcome", "cancelled")
    *_, bar, _, blank, _ = capsys.readouterr().err.split("\r")
    assert bar.startswith("cross-validation [")
    assert blank == " " * len(bar)


def test_there_is_no_bar_off_a_terminal(client, loans, capsys, monkeypatch):
    monkeypatch.setattr(_progress, "_QUIET_SECONDS", -1)
    client.upload(loans)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("by", ["the task", "another client"])
def test_a_waiting_task_and_its_job_end_together(client, url, model, name, by):
    def its_job():
        return next(
            (each for each in client.jobs() if (each.dataset, each.kind) == (name, "cross-validation")), None
        )

    async def work():
        async with AsyncClient(url, trust_env=False) as api:
            task = asyncio.create_task(api.cross_validate(name, "outcome", **ENDLESS))
            job = await asyncio.to_thread(eventually, its_job)
            task.cancel() if by == "the task" else await api.cancel(job)
            await task

    with pytest.raises(asyncio.CancelledError if by == "the task" else OddsmithError):
        asyncio.run(work())
    assert its_job().status == "cancelled"


def test_a_key_that_may_only_predict(tmp_path, loans):
    with serve(
        f"sqlite:///{tmp_path}/oddsmith.db",
        "--job-workers",
        "1",
        api_keys="full-key",
        predict_keys="small-key",
    ) as api:
        full, small, none = (
            Client(str(api.http.base_url), key, trust_env=False) for key in ("full-key\n", "small-key", None)
        )
        model = full.train(full.upload(loans), "outcome", algorithm="naive_bayes")
        assert small.predict(model, loans).equals(full.predict(model, loans))
        digits = full.upload(loans.assign(outcome=loans.outcome.map({"bad": "1", "good": "0"})))
        predicted = small.predict(full.train(digits, "outcome", algorithm="naive_bayes"), loans)
        assert set(predicted.predicted_label) == {"0", "1"}
        for client, status in ((small, 403), (none, 401)):
            with pytest.raises(OddsmithError) as refused:
                client.models()
            assert refused.value.status == status


def test_a_key_that_is_no_header_is_refused_unquoted():
    with pytest.raises(ValueError, match=r"^The key must be one line of ASCII\.$"):
        Client(key="one\ntwo")


def test_a_users_tests_can_mock_either_client():
    blocking, awaiting = (create_autospec(kind, instance=True) for kind in (Client, AsyncClient))
    assert blocking.train("loans", "outcome") is blocking.train.return_value
    assert asyncio.run(awaiting.models()) is awaiting.models.return_value
    with pytest.raises(TypeError, match="target"):
        blocking.train("loans")


def test_any_reference_to_a_model_stands_for_its_name(client, model, name):
    client.start_recording(model.id)
    assert {client.recording(each).name for each in (model, model.id, name, f"{name}@1")} == {name}
    assert client.promote(model.id, 1).live
