"""A large upload lies in a folder beside an SQLite store, for just as long as its job needs it."""

import socket
import stat

import pytest

from oddsmith.service.db.backup import back_up
from oddsmith.service.db.contents import TRANSACTION_BYTES
from oddsmith.service.db.database import connect
from tests.faults.clients import lasting_content
from tests.service import eventually, problem, serve

pytestmark = pytest.mark.slow

ROWS = TRANSACTION_BYTES // 400
FILE = b"x,text\n" + b"".join(b"%d,%b\n" % (row, b"some words " * 50) for row in range(ROWS))


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/live.db"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "live.db-uploads"


def queued(api):
    reply = api.http.post("/datasets?wait=0", content=FILE)
    assert reply.status_code == 202
    return reply.json()["id"]


def rows_of(api, job):
    return api.get(api.ended(job)["result"])["row_count"]


def test_it_outlives_a_kill_and_a_backup_has_it(url, folder, tmp_path):
    with serve(url, "--job-workers", "0") as api:
        (tmp_path / "live.db").chmod(0o600)
        job = queued(api)
        api.process.kill()
    assert (folder / job).read_bytes() == FILE
    assert stat.S_IMODE((folder / job).stat().st_mode) == 0o600
    back_up(connect(url), tmp_path / "copy.db")
    for each in (url, f"sqlite:///{tmp_path}/copy.db"):
        with serve(each, "--job-workers", "1") as api:
            assert rows_of(api, job) == ROWS
            eventually(lambda: not any(tmp_path.glob("*-uploads/*")))


def test_it_goes_when_its_job_is_cancelled_or_its_client_hangs_up(url, folder):
    with serve(url, "--job-workers", "0") as api:
        api.post(f"/jobs/{queued(api)}/cancel")
        eventually(lambda: not any(folder.iterdir()))
        with socket.create_connection(("127.0.0.1", api.http.base_url.port)) as client:
            client.sendall(
                b"POST /datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99999999\r\n\r\n" + FILE
            )
            eventually(lambda: any(folder.iterdir()))
        eventually(lambda: not any(folder.iterdir()))


def test_a_folder_that_cannot_be_written_is_an_outage(url, folder):
    folder.touch()
    with serve(url, "--job-workers", "0") as api:
        assert problem(api.http.post("/datasets?wait=0", content=FILE), 503)["code"] == "database_unavailable"
        assert api.get("/jobs")["total"] == 0


def test_a_job_whose_file_was_lost_says_so(url, folder):
    with serve(url, "--job-workers", "0") as api:
        (folder / (job := queued(api))).unlink()
    with serve(url, "--job-workers", "1") as api:
        assert "Send the file again" in api.ended(job)["error"]["detail"]


def test_a_file_that_is_read_again_leaves_none_of_its_first_chunks(url):
    """The last cell turns a column of numbers into codes, long after the first chunks were stored."""
    rows, others = 500_000, b",1" * 19
    header = b"code" + b"".join(b",x%d" % at for at in range(19))
    with serve(url, "--job-workers", "1") as api:
        dataset = api.upload(header + (b"\n7" + others) * rows + b"\n007" + others)
        last = api.get(f"/datasets/{dataset['id']}/rows", offset=rows - 1)["items"]
        assert [row["code"] for row in last] == ["7", "007"]
        eventually(lambda: lasting_content(url) == {dataset["id"]})
