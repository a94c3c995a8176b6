import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from oddsmith.errors import OddsmithError
from oddsmith.service.db.backup import back_up
from oddsmith.service.db.database import connect
from oddsmith.service.db.migrate import migrate
from tests.service import COMMAND, environment, serve

ROWS = [{"text": "You have won a prize"}]
RECIPE = {"dataset": "messages", "target": "label", "algorithm": "naive_bayes"}


def test_a_backup_made_during_writes_serves_all_that_was_acknowledged(tmp_path):
    url, copy = f"sqlite:///{tmp_path}/live.db", tmp_path / "it's a copy.db"
    with serve(url, "--demo", "--job-workers", "1") as api, ThreadPoolExecutor(1) as thread:
        predicted = api.post("/models/spam-demo/predict", rows=ROWS)
        evaluation = api.post("/evaluations/cross-validation", **RECIPE)
        api.upload({"x": [1]}, name="counting")
        backup = thread.submit(subprocess.run, [COMMAND, "backup", copy], env=environment(url), check=True)
        size = 1
        while not backup.done():
            api.upload({"x": range(size := size + 1)}, name="counting")
        backup.result()
    assert stat.S_IMODE(copy.stat().st_mode) == 0o600

    with serve(f"sqlite:///{copy}", "--job-workers", "1") as api:
        assert api.post("/models/spam-demo/predict", rows=ROWS) == predicted
        assert api.get(f"/evaluations/{evaluation['id']}") == evaluation
        versions = api.get("/datasets", name="counting", limit=10_000)["items"]
        assert versions
        for dataset in versions:
            rows = api.get(f"/datasets/{dataset['id']}/rows", limit=10_000)["items"]
            assert len(rows) == dataset["version"]
        assert api.upload({"x": [1]}, name="counting")["version"] > len(versions)


@pytest.mark.parametrize(
    ("url", "target", "advice"),
    [
        ("sqlite:///live.db", "live.db", "exists already"),
        ("sqlite:///live.db", ".", "exists already"),
        ("sqlite:///live.db", "no/such/folder.db", "No such file or directory"),
        ("sqlite:///misspelt.db", "copy.db", "There is no store"),
        ("postgresql:///oddsmith", "copy.db", "pg_dump"),
    ],
)
def test_a_refused_backup_says_why_and_leaves_nothing(tmp_path, url, target, advice):
    migrate(connect(f"sqlite:///{tmp_path}/live.db"))
    before = set(tmp_path.iterdir())
    with pytest.raises(OddsmithError, match=advice):
        back_up(connect(url.replace("sqlite:///", f"sqlite:///{tmp_path}/")), tmp_path / target)
    assert set(tmp_path.iterdir()) == before
