"""What every benchmark uses: a running service, tables stored on both sides, and a stopwatch."""

import io
import sqlite3
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.csv

from benchmarks import data
from tests.service import eventually, serve


@dataclass(frozen=True)
class Result:
    work: str
    ours: str
    peer: str
    ratio: str
    goal: str
    is_met: bool

    def __str__(self) -> str:
        goal = self.goal if self.is_met else f"{self.goal} (missed)"
        return f"| {self.work} | {self.ours} | {self.peer} | {self.ratio} | {goal} |"


def speed_up(work: str, ours: float, peer: float, how: str, goal: float) -> Result:
    return Result(
        work,
        f"{ours:.2f} s",
        f"{peer:.2f} s ({how})",
        f"{peer / ours:.3g}x as fast",
        f"{goal:g}x",
        peer / ours >= goal,
    )


def at_most(work: str, ours: float, other: float, how: str, goal: float, unit: str = "s") -> Result:
    shown = (f"{value:.3g} {unit}" for value in (ours, other))
    return Result(
        work,
        next(shown),
        f"{next(shown)} ({how})",
        f"{ours / other:.2f}x",
        f"at most {goal:g}x",
        ours / other <= goal,
    )


def require_agreement(what: str, ours: float, peer: float, tolerance: float) -> None:
    if not abs(ours - peer) <= tolerance * abs(peer):
        raise SystemExit(f"The two sides disagree on {what}: {ours!r} against {peer!r}.")


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Unquoted, as pandas would write it, and many times sooner."""
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(pyarrow.Table.from_pandas(frame, preserve_index=False), path, options)


class Bench(ExitStack):
    def __init__(self, folder: Path, rows: int, repeats: int, files: dict[str, str | None]) -> None:
        super().__init__()
        self.folder, self.rows, self.repeats, self.files = folder, rows, repeats, files
        self._stored: dict[str, Path] = {}
        self.restart()

    def restart(self, **settings: int | str) -> None:
        """New processes on the same store, whose peak memory no earlier work has raised."""
        with redirect_stdout(io.StringIO()):
            self.close()
        url = f"sqlite:///{self.folder}/bench.db"
        self.api = self.enter_context(
            serve(url, "--job-workers", "1", cold=True, log_level="warning", **settings)
        )

    def table(self, name: str) -> Path:
        """The Parquet file of a table, which the service then has under the same name."""
        if name not in self._stored:
            path = self._stored[name] = self.folder / f"{name}.parquet"
            frame = self.frame(name)
            (frame if name == "scores" else data.with_folds(frame)).to_parquet(path, row_group_size=100_000)
            self.upload(path, name=name)
            self.settle()
        return self._stored[name]

    def csv(self, name: str) -> Path:
        """A table as a file that the service has not seen."""
        path = self.folder / f"{name}.csv"
        if not path.exists():
            write_csv(self.frame(name), path)
        return path

    def frame(self, name: str) -> pd.DataFrame:
        if file := self.files.get(name):
            return data.from_file(file)
        makers = {
            "numbers": lambda: data.numbers(self.rows),
            "fewer": lambda: data.numbers(self.rows // 10),
            "scores": lambda: data.scores(10 * self.rows),
            "articles": data.articles,
            "census": data.census,
            "large census": lambda: self.frame("census").sample(2 * self.rows, replace=True, random_state=0),
            "tickets": data.tickets,
            "messages": lambda: data.tickets(5574, 2),
        }
        return makers[name]()

    def upload(self, path: Path, **query: str) -> Any:
        with path.open("rb") as file:
            pieces = iter(lambda: file.read(2**20), b"")
            return self.api.finish(
                self.api.http.post("/datasets", params={"wait": 100, **query}, content=pieces)
            )

    def settle(self) -> None:
        """Waits until the store has erased the files that were uploaded, which would slow either side."""
        with closing(sqlite3.connect(self.folder / "bench.db")) as store:
            leftovers = "SELECT count(*) FROM contents WHERE expires_at IS NOT NULL"
            eventually(lambda: store.execute(leftovers).fetchone() == (0,))
            store.execute("PRAGMA wal_checkpoint(FULL)")

    def post(self, path: str, **body: Any) -> Any:
        return self.api.finish(self.api.http.post(path, params={"wait": 100}, json=body))

    def timed(self, work: Callable[[], Any], repeats: int | None = None) -> tuple[float, Any]:
        """The least time of a few runs, and the result. Neither side keeps results between runs."""
        times = []
        for _ in range(repeats or self.repeats):
            start = time.perf_counter()
            result = work()
            times.append(time.perf_counter() - start)
            self.settle()
        return min(times), result
