"""A name's history, and the webhook that is told of it."""

import json
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import sqlalchemy as sa
from pydantic import ValidationError
from standardwebhooks import Webhook

from oddsmith.service.db.tables import events
from oddsmith.service.events import store, webhook
from oddsmith.service.settings import Settings
from tests.classifier.tables import NB, records
from tests.monitor.life import Life
from tests.service import eventually, problem, serve

SECRET = "whsec_b25seS1mb3ItdGhlc2UtdGVzdHMtMDEyMzQ1"


@contextmanager
def receiver(*statuses):
    """A webhook that gives these statuses first, and then 200. None means that it never answers."""
    answers, received, closing = list(statuses), [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            received.append((self.path, body, dict(self.headers)))
            if (status := answers.pop(0) if answers else 200) is None:
                closing.wait(60)
                return
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/secret-path", received
        finally:
            closing.set()
            server.shutdown()


def add(database, *texts, event_type="alarm"):
    with database.write() as connection:
        for text in texts:
            store.add_event(connection, "risk", event_type, text)


def send(database, url, **settings):
    """Sends what is due, as if all the waits had passed."""
    with database.write() as connection:
        connection.execute(events.update().where(events.c.send_at > 0).values(send_at=1))
    webhook.send_due(database, Settings(webhook_url=url, **settings), threading.Event())


def texts(received):
    return [json.loads(body)["text"] for _, body, _ in received]


def test_every_change_of_the_live_version_is_an_event(api, life):
    rows = life.applicants(200)
    life.deploy(rows, {"algorithm": NB})
    life.train(promote=False)
    life.train(target="y", dataset=api.upload(rows.replace("sour", "sours"))["id"])
    api.post(f"{life.path}/update", learn=records(rows[:1]))
    for version in (2, 2):
        life.put("live", version=version)
    exported = api.http.get(f"{life.path}/export").content
    api.finish(api.http.post("/models/import", params={"name": life.name}, content=exported))
    test = {"model": f"{life.name}@2", "dataset": api.upload(life.applicants(200))["id"]}
    failed = api.post("/evaluations/test", **test, gate={"min": {"auc": 0.999}})
    api.post("/evaluations/test", **test, gate={"min": {"auc": 0.6}})
    passed = api.post("/evaluations/test", **test, gate={"min": {"auc": 0.6}, "promote": True})
    life.retrain()
    assert [(each["type"], each["version"], each.get("evaluation")) for each in life.events()] == [
        ("promoted", 1, None),
        ("held_back", 3, None),
        ("promoted", 4, None),
        ("promoted", 2, None),
        ("promoted", 5, None),
        ("gate_failed", 2, failed["id"]),
        ("promoted", 2, passed["id"]),
        ("promoted", 6, None),
    ]
    held_back = life.events()[1]["text"]
    assert f"{life.name}@1 stays live, because it lacks a class" in held_back
    assert "sour" not in held_back
    page = api.get(f"{life.path}/events", limit=1, offset=1)
    assert (page["total"], page["items"]) == (8, life.events()[-2:-1])
    problem(api.http.get("/models/never-named/events"), 404)


def test_routine_events_do_not_push_out_rare_ones(database, monkeypatch):
    monkeypatch.setattr(store, "KEPT_OF_A_TYPE", 3)
    add(database, "rare")
    add(database, *"abcde", event_type="no_traffic")
    with database.read() as connection:
        assert [each.text for each in store.list_events(connection, sa.true()).items] == [
            "e",
            "d",
            "c",
            "rare",
        ]


def test_an_event_is_signed_and_sent_until_it_is_taken_and_no_redirect_is_followed(database):
    add(database, "Zürich")
    with receiver(500, 307) as (url, received):
        for _ in range(4):
            send(database, url, webhook_secret=SECRET)
    assert [path for path, _, _ in received] == ["/secret-path"] * 3
    for _, body, headers in received:
        event = Webhook(SECRET).verify(body, headers)
        assert (event["text"], event["id"]) == ("Zürich", headers["webhook-id"])


def test_the_wait_doubles_and_a_refused_event_does_not_block_the_next(database):
    add(database, "refused", "next")
    with receiver(400, 400, 400) as (url, received):
        for wait in (1, 2, 4):
            began = time.time()
            send(database, url)
            with database.read() as connection:
                due = connection.scalar(sa.select(events.c.send_at).where(events.c.text == "refused"))
            assert began - 0.1 < due - wait < time.time() + 0.1
        webhook.send_due(database, Settings(webhook_url=url), threading.Event())
    assert texts(received)[:4] == ["refused"] * 3 + ["next"]


def test_what_waits_is_bounded_in_count_and_age(database, monkeypatch):
    monkeypatch.setattr(webhook, "MOST_WAITING", 3)
    monkeypatch.setattr(webhook, "TIMEOUT_SECONDS", 0.2)
    add(database, *"abcde")
    with database.write() as connection:
        long_ago = datetime.now(UTC) - timedelta(days=4)
        connection.execute(events.update().where(events.c.text == "d").values(created_at=long_ago))
    with receiver(None) as (url, received):
        send(database, url)
        monkeypatch.setattr(webhook, "TIMEOUT_SECONDS", 60)
        send(database, url)
    assert texts(received)[-2:] == ["c", "e"]
    assert set(texts(received)) == {"c", "e"}


@pytest.mark.parametrize(
    "settings",
    [{"webhook_url": "file:///hidden"}, {"webhook_url": "hidden"}, {"webhook_secret": "whsec_hidden!"}],
)
def test_a_wrong_setting_is_refused_and_not_shown(settings):
    with pytest.raises(ValidationError) as raised:
        Settings(**settings)
    assert "hidden" not in str(raised.value)


@pytest.mark.slow
def test_a_silent_receiver_holds_nothing_up_and_gets_its_events_after_a_restart(database_url, capsys):
    with receiver(None) as (url, received):
        with serve(database_url, webhook_url=url) as api:
            life = Life(api)
            life.deploy(life.applicants(500), {"algorithm": NB})
            eventually(lambda: received)
            api.post(f"{life.path}/update", learn=records(life.applicants(1)))
            life.put("monitor")
            life.run()
            life.live_through(life.applicants(200))
            life.run()
            history = life.events()
        assert [each["type"] for each in history] == ["promoted", "promoted", "no_traffic", "healthy"]
        with serve(database_url, webhook_url=url):
            eventually(lambda: texts(received).count(history[0]["text"]) == 2 and len(received) >= 3)
    assert {json.loads(body)["id"] for _, body, _ in received} == {history[0]["id"], history[2]["id"]}
    assert "secret-path" not in capsys.readouterr().out
