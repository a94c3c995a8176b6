"""Clients that hang up or crowd the queue, a server that stops, and a store from the future."""

import http.client
import json
import socket
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest
import sqlalchemy as sa

from oddsmith.service.db import tables
from oddsmith.service.db.database import lock
from tests.faults.clients import LARGE_ROWS, table
from tests.service import COMMAND, environment, eventually, problem, serve

pytestmark = pytest.mark.slow


def rows_in(database, stored):
    with database.read() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(stored))


def files_beside(database):
    """SQLite keeps a large upload outside its tables."""
    return list(database.upload_folder.glob("*")) if database.upload_folder else []


def test_an_upload_that_is_cut_short_leaves_nothing(database):
    file = table(LARGE_ROWS)
    part = b'--edge\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n' + file
    beginnings = [
        b"Content-Length: %d\r\n\r\n%b" % (len(file) + 1, file),
        b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n" % (len(file), file),
        b"Content-Type: multipart/form-data; boundary=edge\r\nContent-Length: 99999999\r\n\r\n" + part,
    ]
    with serve(database.url, "--job-workers", "0") as api:
        for beginning in beginnings:
            with socket.create_connection(("127.0.0.1", api.http.base_url.port)) as client:
                client.sendall(b"POST /datasets HTTP/1.1\r\nHost: localhost\r\n" + beginning)
                eventually(lambda: rows_in(database, tables.content_parts) or files_beside(database))
            eventually(lambda: not rows_in(database, tables.contents) and not files_beside(database))
        assert api.get("/jobs")["total"] == api.get("/datasets")["total"] == 0


def test_a_full_queue_says_when_to_return_and_a_stopping_server_answers_those_who_wait(database):
    with (
        serve(database.url, "--job-workers", "0", cold=True, max_queued_jobs=1) as api,
        ThreadPoolExecutor(1) as pool,
    ):
        url = api.http.base_url.join("/datasets?wait=600")
        waiting = pool.submit(httpx.post, url, content=table(), timeout=60, trust_env=False)
        (job,) = eventually(lambda: api.get("/jobs")["items"])
        for file in (table(), table(LARGE_ROWS)):
            refused = api.http.post("/datasets", content=file)
            assert (problem(refused, 429)["code"], refused.headers["retry-after"]) == ("queue_full", "2")
        assert rows_in(database, tables.contents) == 1
        documented = api.get("/openapi.json")["paths"]["/datasets"]["post"]["responses"]["429"]
        assert "Retry-After" in documented["headers"]
        api.process.terminate()
        assert (waiting.result().status_code, waiting.result().json()) == (202, job)
        assert api.process.wait(60) == 0


def test_a_server_stops_although_a_request_waits_for_a_lock(database):
    """The wait would last a minute on SQLite, and for good on Postgres."""
    with serve(database.url, "--job-workers", "0", cold=True) as api, database.write() as connection:
        lock(connection, tables.models.name)
        with closing(http.client.HTTPConnection("127.0.0.1", api.http.base_url.port, timeout=45)) as client:
            client.request("PUT", "/models/any/live", b'{"version": 1}')
            api.get("/health")
            api.process.terminate()
            reply = client.getresponse()
            assert (reply.status, json.load(reply)["code"]) == (503, "shutting_down")
        assert api.process.wait(45) == 0


def everything_in(database):
    if database.engine.dialect.name == "sqlite":
        with closing(sqlite3.connect(database.engine.url.database)) as connection:
            return connection.serialize()
    found = sa.MetaData()
    with database.read() as connection:
        found.reflect(connection)
        return {name: connection.execute(each.select()).all() for name, each in found.tables.items()}


@pytest.mark.parametrize("command", ["serve", "worker"])
def test_a_newer_releases_store_is_refused_and_untouched(database, command):
    with database.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
        connection.execute(tables.contents.insert(), {"owner": "expired", "expires_at": 1})
    before = everything_in(database)
    ended = subprocess.run([COMMAND, command], env=environment(database.url), capture_output=True, timeout=60)
    assert ended.returncode == 1
    assert b"newer release" in ended.stderr
    assert b"Traceback" not in ended.stderr
    assert everything_in(database) == before
