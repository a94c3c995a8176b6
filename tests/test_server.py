import subprocess
import sys

import pytest

from tests.service import environment, problem, running, serve

FILE = b"x,y\n1,a\n2,b\n"


@pytest.mark.slow
def test_an_accepted_upload_outlives_its_server_and_runs_elsewhere(database_url):
    with serve(database_url, "--job-workers", "0", max_upload_bytes=100) as api:
        problem(api.http.post("/datasets", content=FILE * 10), 413)
        accepted = api.http.post("/datasets?wait=0.1", content=FILE)
        assert accepted.json()["status"] == "queued"
        api.process.kill()
    with (
        running("worker", "--job-workers", "1", env=environment(database_url), cold=True) as worker,
        serve(database_url, "--job-workers", "0", "--workers", "2") as api,
    ):
        assert api.finish(accepted)["row_count"] == 2
        assert api.http.post("/datasets", content=FILE).status_code == 201
    assert (worker.returncode, api.process.returncode) == (0, 0)


def test_the_demo_is_added_once_and_all_survives_a_restart(database_url):
    with serve(database_url, "--demo", "--job-workers", "1") as api:
        assert api.http.delete("/datasets/messages@1").status_code == 204
        dataset = api.upload(FILE)
    with serve(database_url, "--demo", "--job-workers", "1") as api:
        assert api.get("/datasets")["items"] == [dataset]
        assert api.get(f"/datasets/{dataset['id']}/rows")["items"] == [{"x": 1, "y": "a"}, {"x": 2, "y": "b"}]


@pytest.mark.parametrize(
    ("flags", "settings", "named"),
    [
        (["--host", "0.0.0.0"], {}, "--no-auth"),
        ([], {}, "ODDSMITH_DATABASE_URL"),
        ([], {"max_upload_bytes": "lots"}, "ODDSMITH_MAX_UPLOAD_BYTES"),
        ([], {"trusted_proxies": "10.0.0.5;10.0.0.6"}, "ODDSMITH_TRUSTED_PROXIES"),
    ],
)
def test_a_faulty_start_gets_a_sentence(tmp_path, capsys, flags, settings, named):
    env = environment(f"sqlite:///{tmp_path}/no/such/folder.db", **settings)
    # All leave by the same way, so one cold start shows how the interpreter ends.
    with running("serve", *flags, env=env, cold=bool(flags)) as process:
        process.wait(60)
    said = capsys.readouterr().out
    assert (process.returncode, named in said, "Traceback" in said) == (1, True, False)


def test_numpy_loads_after_its_threads_are_set_and_importing_changes_nothing():
    check = (
        "import os, sys; before = dict(os.environ); import oddsmith.cli; "
        "sys.exit('numpy' in sys.modules or dict(os.environ) != before)"
    )
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
