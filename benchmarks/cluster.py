"""What each process spends on a job that runs on Dask: a table of docs/reference/performance.md.

It needs Linux, and TEST_POSTGRES_URL naming a Postgres server on this machine. Each job runs on two sizes
of table, and the difference between them leaves out what does not grow with the rows.
"""

import argparse
import io
import os
import re
import time
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import psycopg

from benchmarks import data
from benchmarks.data import TARGET
from tests.compute.clusters import Cluster, running_cluster
from tests.conftest import empty_store
from tests.service import Api, serve

NB = {"target": TARGET, "algorithm": "naive_bayes"}
LR = {"target": TARGET, "algorithm": "logistic_regression"}
JOBS = {
    "Naive Bayes": ("/models", NB | {"name": "bayes"}),
    "Naive Bayes, 10-fold": ("/evaluations/cross-validation", NB),
    "Logistic regression": ("/models", LR),
    "Scoring": ("/models/bayes/score", {}),
}
COLUMNS = [
    *(f"{who}, CPU s" for who in ("Workers", "Postgres", "Job")),
    "Sent by workers, MB",
    *(f"{who}, peak MB" for who in ("Workers", "Job")),
]


def spent(work: Callable[[], object], api: Api, cluster: Cluster) -> np.ndarray:
    workers = [psutil.Process(each.pid) for each in cluster.processes[1:]]
    job = [max(psutil.Process(api.process.pid).children(), key=lambda child: child.memory_info().rss)]

    def totals() -> tuple[list[dict[int, float]], int]:
        groups = workers, _backends(api.database_url), job
        sent = cluster.client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
        return [_cpu_seconds(group) for group in groups], sum(sent.values())

    for process in workers + job:
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # starts its peak afresh
    before, sent_before = totals()
    work()
    after, sent = totals()
    cpu = [sum(new[pid] - old.get(pid, 0) for pid in new) for old, new in zip(before, after, strict=True)]
    return np.array([*cpu, (sent - sent_before) / 1e6, sum(map(_peak, workers)), _peak(*job)])


def _backends(url: str) -> list[psutil.Process]:
    with psycopg.connect(url) as connection:
        others = "SELECT pid FROM pg_stat_activity WHERE datname = current_database()"
        return [psutil.Process(pid) for (pid,) in connection.execute(others)]


def _cpu_seconds(processes: list[psutil.Process]) -> dict[int, float]:
    seconds = {}
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            seconds[process.pid] = sum(process.cpu_times()[:2])
    return seconds


def _peak(process: psutil.Process) -> float:
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024 / 1e6


def measure(url: str, sizes: list[int]) -> dict[str, list[np.ndarray]]:
    with serve(url, "--job-workers", "1", cold=True) as api:
        for rows in sizes:
            _finish(api, f"/datasets?name=rows-{rows}", content=data.numbers(rows).to_parquet())
    measured = {}
    with running_cluster(2) as cluster:
        on_dask = {"dask_scheduler": cluster.address, "dask_min_rows": 1}
        for name, (path, body) in JOBS.items():
            # A new job process, which holds no memory that an earlier job freed.
            with serve(url, "--job-workers", "1", cold=True, **on_dask) as api:
                works = [partial(_finish, api, path, json=body | {"dataset": f"rows-{n}"}) for n in sizes]
                works[0]()  # so that every process has imported what it needs
                measured[name] = [spent(work, api, cluster) for work in works]
    return measured


def _finish(api: Api, path: str, **body: object) -> None:
    """However long it takes, and asking seldom, so as not to add to Postgres's time."""
    reply = api.http.post(path, **body)
    while reply.status_code == 202 and api.get(reply.headers["location"])["status"] in ("queued", "running"):
        time.sleep(1)
    api.finish(reply)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("--rows", type=int, nargs=2, default=[100_000, 500_000])
    fewer, more = parser.parse_args().rows
    if not os.environ.get("TEST_POSTGRES_URL"):
        parser.error("set TEST_POSTGRES_URL")
    with empty_store("postgres", folder=None) as url, redirect_stdout(io.StringIO()):
        measured = measure(url, [fewer, more])
    print("| For each million rows |", " | ".join(COLUMNS), "|\n|---|" + "---|" * len(COLUMNS))
    for name, (small, large) in measured.items():
        print(
            f"| {name} |", " | ".join(f"{each:.3g}" for each in (large - small) * 1e6 / (more - fewer)), "|"
        )


if __name__ == "__main__":
    main()
