"""Against the first release, which is taken from the repository's history and run on the same libraries."""

import compileall
import io
import os
import subprocess
import tarfile
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from unittest import mock

from benchmarks.data import TARGET
from benchmarks.harness import Bench, Result, at_most
from tests.service import Api, serve

FIRST_RELEASE = "77a261b"
REPOSITORY = Path(__file__).parent.parent


def auto_on_messages(bench: Bench) -> Iterator[Result]:
    """The log loss is on a fifth of the rows, for a model of the rest."""
    frame, times, losses = bench.frame("messages"), [], []
    is_test = frame.index % 5 == 0
    for source in _sources(bench):
        with _serving(bench, source) as api:
            whole, rest, test = (api.upload(each)["id"] for each in (frame, frame[~is_test], frame[is_test]))
            times.append(bench.timed(partial(api.post, "/models", dataset=whole, target=TARGET))[0])
            model = api.post("/models", dataset=rest, target=TARGET)["id"]
            evaluation = api.post("/evaluations/test", model=model, dataset=test)
            losses.append(evaluation["metrics"]["log_loss"]["value"])
    yield at_most("`auto` on short messages", *times, "the first release", 0.5)
    yield at_most("Its log loss", *(round(each, 4) for each in losses), "the first release", 1, "nats")


def start(bench: Bench) -> Iterator[Result]:
    def until_healthy(source: Path) -> float:
        began = time.perf_counter()
        with _serving(bench, source):
            return time.perf_counter() - began

    sources = _sources(bench)
    rounds = [list(map(until_healthy, sources)) for _ in range(2 * bench.repeats)]
    ours, released = map(min, zip(*rounds, strict=True))
    yield at_most("From the command to a healthy service", ours, released, "the first release", 0.5)


def _sources(bench: Bench) -> tuple[Path, Path]:
    """Ours and the release's, both compiled, as an installation is."""
    archive = subprocess.run(
        ["git", "archive", FIRST_RELEASE], cwd=REPOSITORY, capture_output=True, check=True
    )
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(bench.folder / "release", filter="data")
    sources = REPOSITORY / "app", bench.folder / "release/app"
    for source in sources:
        compileall.compile_dir(source, quiet=1)
    return sources


@contextmanager
def _serving(bench: Bench, source: Path) -> Iterator[Api]:
    """With its defaults, on a new store."""
    with (
        tempfile.TemporaryDirectory(dir=bench.folder) as folder,
        mock.patch.dict(os.environ, PYTHONPATH=str(source)),
        redirect_stdout(io.StringIO()),
        serve(f"sqlite:///{folder}/store.db", cold=True) as api,
    ):
        yield api
