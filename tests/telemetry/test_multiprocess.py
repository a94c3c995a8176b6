from pathlib import Path

import httpx
import psutil
import pytest

from tests.service import eventually, serve
from tests.telemetry.exposition import samples

ONE_REQUEST = ("GET", "/jobs", "200")


@pytest.fixture
def foreign_folder(tmp_path, monkeypatch):
    folder = tmp_path / "another-program"
    folder.mkdir()
    monkeypatch.setenv("PROMETHEUS_MULTIPROC_DIR", str(folder))
    monkeypatch.setenv("prometheus_multiproc_dir", str(folder))
    return folder


def counted(api):
    try:
        return samples(api.http.get("/metrics").text, "oddsmith_requests_total").get(ONE_REQUEST)
    except httpx.TransportError:
        return None


def counter_files(api):
    """By worker, the file that it counts in."""
    return {
        worker: Path(file.path)
        for worker in psutil.Process(api.process.pid).children()
        for file in worker.open_files()
        if file.path.endswith(f"counter_{worker.pid}.db")
    }


@pytest.mark.slow
def test_counts_outlive_their_worker_and_belong_to_one_server(tmp_path, foreign_folder):
    url = f"sqlite:///{tmp_path}/oddsmith.db"
    with (
        serve(url, "--job-workers", "0", "--workers", "2") as api,
        serve(url, "--job-workers", "0", cold=True) as other,
    ):
        api.http.headers["connection"] = "close"
        for server in (api, api, api, other):
            server.get("/jobs")
        assert (counted(api), counted(other)) == (3, 1)
        for server in (api, other):
            text = server.http.get("/metrics").text
            assert "# TYPE oddsmith_predictions_total counter" in text
            assert "_created" not in text

        files = counter_files(api)
        (folder,) = {file.parent for file in files.values()}
        for worker in files:
            worker.kill()
        assert eventually(lambda: counted(api)) == 3
        api.get("/jobs")
        assert counted(api) == 4
    assert not folder.exists()
    assert not any(foreign_folder.iterdir())
