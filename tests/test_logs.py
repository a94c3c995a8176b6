import asyncio
import json
import os
import pty
import re
import subprocess
import sys

import httpx
import pytest

from oddsmith.service.logs import JsonFormatter
from oddsmith.service.server import create_app
from oddsmith.service.settings import Settings
from tests.service import problem, serve

SECRET = "s3cr3t"

FAULTS = """
import asyncio, logging, sys, threading, warnings
from oddsmith.service.logs import configure_logs

def fail():
    try:
        int(sys.argv[1])
    except ValueError as error:
        error.add_note(sys.argv[1])
        raise ExceptionGroup(sys.argv[1], [KeyError(sys.argv[1])]) from error

class Doomed:
    def __del__(self):
        fail()

async def fail_unheard():
    async def task():
        fail()
    asyncio.create_task(task())
    await asyncio.sleep(0)

configure_logs("info")
warnings.warn(sys.argv[1])
thread = threading.Thread(target=fail)
thread.start()
thread.join()
Doomed()
asyncio.run(fail_unheard())
fail()
"""


def entries(text):
    return [json.loads(line) for line in text.splitlines() if line]


def test_no_kind_of_fault_brings_its_message_into_the_log():
    log = subprocess.run([sys.executable, "-c", FAULTS, SECRET], capture_output=True, text=True).stderr
    warning, *faults = entries(log)
    assert SECRET not in log
    assert warning["message"].startswith("UserWarning at ")
    assert len(faults) == 4
    for fault in faults:
        assert fault["traceback"][:3] == ["__main__:7 in fail", "ValueError", "KeyError"]
        assert fault["traceback"][-2:] == ["__main__:10 in fail", "ExceptionGroup"]


def test_a_terminal_gets_plain_lines_that_are_as_discreet():
    screen, terminal = pty.openpty()
    with os.fdopen(screen, "rb", buffering=0) as reading, os.fdopen(terminal, "wb") as writing:
        subprocess.run([sys.executable, "-c", FAULTS, SECRET], stderr=writing)
        log = reading.read(2**16).decode()
    assert re.match(r"\d\d:\d\d:\d\d warning UserWarning at ", log)
    assert "\n  __main__:7 in fail" in log
    assert SECRET not in log


def test_a_request_can_be_followed_to_its_job_and_leaves_no_key_or_row(tmp_path, capsys):
    with serve(f"sqlite:///{tmp_path}/oddsmith.db", "--job-workers", "1", api_keys=f"{SECRET}-key") as api:
        refused = api.http.get(f"/{SECRET}?key={SECRET}", headers={"authorization": f"Bearer {SECRET}"})
        api.http.headers["authorization"] = f"Bearer {SECRET}-key"
        api.upload({"x": [1, 2, 3, 4], "y": [SECRET, "b"] * 2}, name="table")
        recipe = {"name": "m", "dataset": "table", "target": "y"}
        api.finish(api.http.post("/models", json=recipe, headers={"x-request-id": "from-a-proxy"}))
        api.post("/models/m/predict", rows=[{"x": 1}])
        assert SECRET in api.refused("/models/m/predict", rows=[{"x": SECRET}])
    log = capsys.readouterr().out
    assert SECRET not in log

    def find(**wanted):
        return [entry for entry in entries(log) if wanted.items() <= entry.items()]

    assert [entry["status"] for entry in find(request_id=refused.headers["x-request-id"])] == [401]
    assert [entry["status"] for entry in find(route="/models/{ref}/predict")] == [422]
    submitted = find(request_id="from-a-proxy")[0]
    (started,) = find(job_id=submitted["job_id"], attempt=1)
    assert started["process"] != submitted["process"]


@pytest.mark.parametrize("given", [b"", b"two words", b'"quoted"', b"\xff", b"x" * 129])
def test_an_unsound_request_id_is_replaced(api, given):
    ids = {api.http.get("/health", headers={"x-request-id": given}).headers["x-request-id"] for _ in range(2)}
    assert [len(each) for each in ids] == [24, 24]


def test_a_fault_of_our_own_is_logged_under_the_id_of_its_reply(caplog):
    app = create_app(Settings(), local_only=True)
    app.add_route("/faulty", lambda request: int(request.query_params["value"]))
    caplog.handler.setFormatter(JsonFormatter())
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app))
    reply = asyncio.run(client.get(f"http://localhost/faulty?value={SECRET}"))
    assert problem(reply, 500)["code"] == "internal_error"
    fault = entries(caplog.text)[0]
    assert (fault["request_id"], fault["traceback"][-1]) == (reply.headers["x-request-id"], "ValueError")
    assert SECRET not in caplog.text
