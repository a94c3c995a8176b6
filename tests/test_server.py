import os
import pickle
import subprocess
import sys

import pytest

from oddsmith.service.server import ServeOptions, _configure
from oddsmith.service.settings import Settings
from tests.service import environment, problem, running, serve
from tests.traffic.asking import CSV, deploy, predict, tell, traffic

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


WATCH_IMPORTS = """
import os, pathlib, sys
log = pathlib.Path(__file__).with_name(f"imports-{os.getpid()}").open("w", buffering=1)
sys.addaudithook(lambda event, arguments: event == "import" and print(arguments[0], file=log))
"""


@pytest.mark.slow
def test_a_process_that_serves_has_nothing_left_to_import(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(WATCH_IMPORTS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with serve(f"sqlite:///{tmp_path}/oddsmith.db", "--job-workers", "1", cold=True) as api:
        log = tmp_path / f"imports-{api.process.pid}"
        at_start = log.read_text()
        deploy(api, "m")
        for count in (1, 60):
            predict(api, "m", *[{"x": 1}] * count, explain=1, reasons=1)
        for encoding in ("utf-16", "cp1252", "cp1251"):
            content = "x,kind\n1,«p»\n".encode(encoding)
            api.finish(api.http.post("/models/m/predict", content=content, headers=CSV))
        api.post("/v2/models/m/infer", inputs=[{"name": "x", "shape": [1], "datatype": "FP64", "data": [1]}])
        tell(api, "m", [(1, "a")])
        assert len(traffic(api, "m")) == 65
        for path in ("/", "/docs", "/openapi.json", "/metrics"):
            assert not api.http.get(path).is_error
        later = {module.partition(".")[0] for module in log.read_text().removeprefix(at_start).split()}
    assert "pyarrow" in at_start.split() and later <= {"encodings"}  # a codec is one small table


def test_numpy_loads_after_its_threads_are_set_and_importing_changes_nothing():
    check = (
        "import os, sys; before = dict(os.environ); import oddsmith.cli; "
        "sys.exit('numpy' in sys.modules or dict(os.environ) != before)"
    )
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


@pytest.mark.slow
def test_the_store_is_made_private_and_so_is_one_that_was_not(tmp_path):
    def modes():
        files = [*tmp_path.iterdir(), *tmp_path.glob("*/*")]
        return {path.name.partition("job_")[0]: path.stat().st_mode & 0o077 for path in files}

    url, before = f"sqlite:///{tmp_path}/store.db", os.umask(0)
    private = dict.fromkeys(["store.db", "store.db-wal", "store.db-shm", "store.db-uploads", ""], 0)
    try:
        with serve(url, "--job-workers", "0", cold=True) as api:
            api.http.post("/datasets?wait=0", content=FILE * 10**6).raise_for_status()
            assert modes() == private
            api.process.kill()
        for path in tmp_path.rglob("*"):
            path.chmod(0o777)
        with serve(url, "--job-workers", "0"):
            assert modes() == private
    finally:
        os.umask(before)


def test_a_serving_process_answers_health_checks_before_it_imports_the_app():
    """It starts to answer once it has unpickled uvicorn's configuration."""
    options = ServeOptions("127.0.0.1", 0, workers=2, job_workers=0, demo=False, no_auth=False)
    config = pickle.dumps(_configure(Settings(), options, None))
    code = "import pickle, sys; pickle.load(sys.stdin.buffer); print({'numpy', 'fastapi'} & set(sys.modules))"
    assert (
        subprocess.run([sys.executable, "-c", code], input=config, capture_output=True).stdout == b"set()\n"
    )
