"""Starts Oddsmith as a user would, and talks to it over HTTP."""

import json
import os
import socket
import ssl
import subprocess
import sysconfig
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests import forking

COMMAND = Path(sysconfig.get_path("scripts")) / "oddsmith"
# Loopback needs no certificates, and httpx takes longer to load them for each client than most tests take.
LOOPBACK = {"trust_env": False, "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}


def eventually(condition, seconds=120):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def strict_json(reply):
    def refuse(constant):
        raise AssertionError(f"{constant} in the reply of {reply.url}")

    return json.loads(reply.content, parse_constant=refuse)


def problem(reply, status=422):
    """The problem that a reply must be."""
    assert reply.status_code == status, f"{reply.status_code} {reply.text[:500]}"
    assert reply.headers["content-type"] == "application/problem+json"
    body = strict_json(reply)
    assert body.keys() == {"status", "title", "code", "detail"}
    return body


def codes(resource):
    return {warning["code"] for warning in resource.get("warnings", [])}


class Api:
    """`get`, `post` and `upload` must succeed, and give the reply's JSON; `http` is the bare client."""

    def __init__(self, http, process, database_url):
        self.http = http
        self.process = process
        self.database_url = database_url

    def get(self, path, /, **query):
        return self.finish(self.http.get(path, params=query))

    def post(self, path, /, **body):
        return self.finish(self.http.post(path, json=body))

    def refused(self, path, /, *, status=422, **body):
        """The `detail` of the problem that this POST must get."""
        return problem(self.http.post(path, json=body), status)["detail"]

    def upload(self, table, /, **query):
        """Makes a dataset of a file's bytes, a list of rows, a dict of columns or a data frame."""
        if isinstance(table, dict):
            table = [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
        if isinstance(table, list):
            table = json.dumps(table).encode()
        elif not isinstance(table, bytes):
            table = table.to_csv(index=False).encode()
        return self.finish(self.http.post("/datasets", params=query, content=table))

    def finish(self, reply):
        """What a request made, after following its job if it has one."""
        assert reply.is_success, f"{reply.status_code} {reply.text[:500]}"
        if reply.status_code != 202:
            return strict_json(reply)
        job = self.ended(reply.json()["id"])
        assert job["status"] == "succeeded", job
        return self.get(job["result"])

    def ended(self, job_id):
        eventually(lambda: self.get(f"/jobs/{job_id}")["status"] not in ("queued", "running"))
        return self.get(f"/jobs/{job_id}")


def environment(database_url, **settings):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("ODDSMITH_")}
    settings["database_url"] = database_url
    return inherited | {f"ODDSMITH_{name.upper()}": str(value) for name, value in settings.items()}


@contextmanager
def running(*arguments, env, cold=False):
    """An `oddsmith` command, whose output is printed at the end: for `capsys`, or if the block fails.

    A `cold` one starts a new interpreter, as a user's does, for tests of how processes start, die or import.
    """
    with tempfile.TemporaryFile("a+") as log:
        # Several serving processes share their metrics only if each imports prometheus-client anew.
        if cold or "--workers" in arguments or not forking.IS_SAFE:
            process = subprocess.Popen([COMMAND, *arguments], env=env, stdout=log, stderr=log)
        else:
            process = forking.ForkedCommand(arguments, env, log)
        try:
            yield process
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(20)
            process.kill()
            process.wait()
            log.seek(0)
            print(log.read()[-8000:])


def free_port():
    """It is left in TIME_WAIT, so that a server may bind it but the system gives it to no other test."""
    with socket.create_server(("127.0.0.1", 0)) as probe, socket.create_connection(probe.getsockname()):
        probe.accept()[0].close()
        return probe.getsockname()[1]


@contextmanager
def serve(database_url, *flags, cold=False, **settings):
    """`oddsmith serve` on loopback, with these flags and ODDSMITH_ settings."""
    port, env = free_port(), environment(database_url, **settings)
    with (
        running("serve", "--port", str(port), *flags, env=env, cold=cold) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, **LOOPBACK) as http,
    ):
        eventually(lambda: _is_healthy(http, process))
        yield Api(http, process, database_url)


def _is_healthy(http, process):
    assert process.poll() is None, "the service did not start"
    with suppress(httpx.TransportError):
        return http.get("/health").is_success
    return False
