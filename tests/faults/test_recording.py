"""What a recording keeps through stops, kills, outages and replicas."""

import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.faults.machine import needs_linux, own_postgres
from tests.service import eventually, serve
from tests.telemetry.exposition import samples
from tests.traffic.asking import deploy, predict, row_count, tell, traffic

pytestmark = [pytest.mark.slow, needs_linux]


def test_replicas_and_their_processes_record_each_request_once_and_an_orderly_stop_loses_nothing(
    database_url, capsys
):
    def ask(number, tries=0):
        url = (first, second)[(number + tries) % 2].http.base_url.join("/models/m/predict")
        row = {"ref": number, "x": number, "kind": "private"}
        headers = {"Idempotency-Key": f"request {number}"} if number % 3 else {}
        reply = httpx.post(url, json={"rows": [row]}, headers=headers, trust_env=False, verify=False)
        return reply.json()["predictions"][0]["id"]

    with serve(database_url, "--workers", "2") as first, serve(database_url, "--job-workers", "0") as second:
        deploy(second, "m", id_column="ref")
        time.sleep(1)
        with ThreadPoolExecutor(8) as pool:
            told = pool.map(lambda n: tell((first, second)[n % 2], "m", [(n, "b")]), range(0, 300, 7))
            assert list(pool.map(ask, range(300))) == list(range(300))
            assert list(pool.map(ask, range(1, 300, 3), [1] * 100)) == list(range(1, 300, 3))
            assert len(list(told)) == 43
    with serve(database_url) as api:
        first = api
        assert ask(2) == 2
        kept = traffic(api, "m")
    assert sorted((row["x"], row["y"]) for row in kept) == [(n, None if n % 7 else "b") for n in range(300)]
    assert "private" not in capsys.readouterr().out


def test_a_kill_loses_at_most_two_seconds_and_no_outcome(database_url):
    answered_at = []
    with serve(database_url, cold=True) as api:
        deploy(api, "m", id_column="ref")
        while not answered_at or answered_at[-1] - answered_at[0] < 2.5:
            predict(api, "m", {"ref": len(answered_at), "x": len(answered_at)})
            answered_at.append(time.monotonic())
        tell(api, "m", [(0, "b")])
        api.process.kill()
    with serve(database_url) as api:
        kept = traffic(api, "m")
    assert [row["x"] for row in kept] == list(range(len(kept)))
    assert answered_at[-1] - answered_at[len(kept) - 1] < 2
    assert kept[0]["y"] == "b"


def test_while_the_database_is_down_predictions_go_on_and_what_is_dropped_is_counted(backend):
    if backend != "postgres":
        pytest.skip("SQLite has no server to stop")

    def counted(name):
        return samples(api.http.get("/metrics").text, name).get(("m",), 0)

    with own_postgres() as cluster, serve(cluster.url(), recording_buffer_bytes=100_000) as api:
        deploy(api, "m")
        predict(api, "m", {"x": 0})
        assert row_count(api, "m") == 1
        cluster.stop("immediate")
        for _ in range(40):
            assert len(predict(api, "m", *({"x": x} for x in range(500)))) == 500
        dropped = counted("oddsmith_dropped_rows_total")
        assert 0 < dropped < 20_000
        cluster.start()
        eventually(lambda: counted("oddsmith_recorded_rows_total") == 20_001 - dropped)
        assert row_count(api, "m") == 20_001 - dropped
