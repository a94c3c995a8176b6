"""How time and peak memory grow with ten times the rows. It reads /proc, and so needs Linux."""

import re
import resource
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks import data
from benchmarks.data import FOLD, TARGET
from benchmarks.fitting import LR, NB
from benchmarks.harness import Bench, Result, at_most, require_agreement

MEGABYTE = 2**20


def growth(bench: Bench) -> Iterator[Result]:
    for table in ("numbers", "fewer"):
        bench.table(table)
        bench.csv(table)
    model = bench.post("/models", dataset="fewer", target=TARGET, algorithm=NB, exclude=[FOLD])["id"]
    works = {
        "Upload": (lambda own, table: own.upload(own.csv(table)), True),
        "Naive Bayes training": (partial(_train, NB), True),
        "Naive Bayes 10-fold": (partial(_cross_validate, NB), False),
        "Logistic regression": (partial(_train, LR), False),
        "Scoring": (lambda own, table: own.post(f"/models/{model}/score", dataset=table), True),
        "Export as Parquet": (_export, True),
    }
    for work, (run, streams) in works.items():
        bench.restart()
        measured = []
        for table in ("fewer", "numbers"):
            seconds, _ = bench.timed(partial(run, bench, table), repeats=2)
            measured.append((seconds, _peak(bench.api.process.pid if run is _export else _worker(bench))))
        (short, small), (long, large) = measured
        yield at_most(f"{work}, time at 10x the rows", long, short, "a tenth", 12)
        memory = at_most(f"{work}, peak memory", large, small, "a tenth", 1.5, "MB")
        yield memory if streams else replace(memory, goal="", is_met=True)


def beyond_memory(bench: Bench) -> Iterator[Result]:
    """The worker may take only a share of the table's size, beyond what it holds after a small job."""
    bench.table("numbers")
    bench.table("fewer")
    size = bench.rows * len(data.numbers(1).columns) * 8 // MEGABYTE
    unlimited, expected = bench.timed(partial(_train, LR, bench, "numbers"), repeats=1)
    bench.restart(job_memory_bytes=size * MEGABYTE // 8)
    _train(NB, bench, "fewer")
    worker = _worker(bench)
    cap = _status(worker, "VmData") + size // 2
    resource.prlimit(worker, resource.RLIMIT_DATA, (cap * MEGABYTE,) * 2)
    seconds, model = bench.timed(partial(_train, LR, bench, "numbers"), repeats=1)
    peak = _peak(worker)
    bench.restart()
    require_agreement(
        "the fit", *(each["fit"]["conditional_log_likelihood"] for each in (model, expected)), 0
    )
    work = f"Logistic regression on {size} MB, the job capped at {size // 2} MB more than it had"
    yield Result(
        work,
        f"{seconds:.2f} s, peak {peak} MB",
        f"{unlimited:.2f} s (no cap)",
        f"{seconds / unlimited:.2f}x",
        "the same fit",
        True,
    )


def _train(algorithm: str, bench: Bench, table: str) -> dict:
    return bench.post("/models", dataset=table, target=TARGET, algorithm=algorithm, exclude=[FOLD])


def _cross_validate(algorithm: str, bench: Bench, table: str) -> dict:
    return bench.post(
        "/evaluations/cross-validation", dataset=table, target=TARGET, algorithm=algorithm, exclude=[FOLD]
    )


def _export(bench: Bench, table: str) -> int:
    with bench.api.http.stream("GET", f"/datasets/{table}/rows?format=parquet") as reply:
        return sum(map(len, reply.raise_for_status().iter_raw()))


def peak_of_worker(bench: Bench) -> int:
    return _peak(_worker(bench))


def _worker(bench: Bench) -> int:
    tasks = Path(f"/proc/{bench.api.process.pid}/task").glob("*/children")
    children = [int(pid) for task in tasks for pid in task.read_text().split()]
    return max(children, key=_peak)


def _peak(pid: int) -> int:
    return _status(pid, "VmHWM")


def _status(pid: int, field: str) -> int:
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) // 1024
