"""What growing a dataset, retraining, recording, joining outcomes and idle monitors cost."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial

import numpy as np
import orjson
import psutil

from benchmarks import data
from benchmarks.data import FOLD, TARGET
from benchmarks.fitting import LR, NB
from benchmarks.growth import peak_of_worker
from benchmarks.harness import Bench, Result, at_most, require_agreement
from oddsmith.service.traffic.outcomes import MAX_OUTCOMES

APPENDED_ROWS = 1000
DAYS = 365
REQUEST_ROWS = 10_000
MONITORS = 1000
IDLE_SECONDS = 60


def append(bench: Bench) -> Iterator[Result]:
    for kind, make in (("numbers", data.numbers), ("census", data.census)):
        table, name = make(bench.rows + APPENDED_ROWS), f"growing-{kind}"
        whole, more = bench.folder / "whole.csv", table[bench.rows :].to_csv(index=False).encode()
        table[: bench.rows].to_csv(whole, index=False)
        upload = _cost(bench, partial(bench.upload, whole, name=name))
        appended = _cost(bench, partial(_append, bench, name, more))
        for what, unit, own, other in zip(("time", "stored"), ("s", "MB"), appended, upload, strict=True):
            yield at_most(f"Appending 1,000 rows of {kind}, {what}", own, other, "the upload", 0.1, unit)


def daily_appends(bench: Bench) -> Iterator[Result]:
    table = data.census(DAYS * APPENDED_ROWS)
    bench.api.upload(table, name="yearly")
    bench.api.upload(table[:APPENDED_ROWS], name="daily")
    for start in range(APPENDED_ROWS, len(table), APPENDED_ROWS):
        _append(bench, "daily", table[start : start + APPENDED_ROWS].to_csv(index=False).encode())
    bench.settle()
    for algorithm, title in ((NB, "Naive Bayes"), (LR, "Logistic regression")):
        (grown, own), (whole, other) = (
            bench.timed(partial(bench.post, "/models", dataset=name, target=TARGET, algorithm=algorithm), 7)
            for name in ("daily", "yearly")
        )
        require_agreement(
            "the fit", *(each["fit"]["conditional_log_likelihood"] for each in (own, other)), 1e-9
        )
        yield at_most(f"{title} after a year of daily appends", grown, whole, "uploaded whole", 1.2)


def retrain(bench: Bench) -> Iterator[Result]:
    for kind in ("numbers", "articles"):
        bench.table(kind)
        fewer = bench.post(f"/datasets/{kind}/select", fraction=0.999)["id"]
        recipe = {"target": TARGET, "algorithm": LR, "exclude": [FOLD]}
        parent = bench.post("/models", dataset=fewer, **recipe)["id"]
        warm, own = bench.timed(partial(bench.post, f"/models/{parent}/retrain", dataset=kind))
        cold, other = bench.timed(partial(bench.post, "/models", dataset=kind, **recipe))
        require_agreement(
            "the fit", *(each["fit"]["conditional_log_likelihood"] for each in (own, other)), 1e-4
        )
        yield at_most(f"Retraining a regression on 0.1% more {kind}", warm, cold, "training afresh", 1)


def join(bench: Bench) -> Iterator[Result]:
    """Every prediction has an outcome, and those come in random order."""
    random, measured = np.random.default_rng(0), []
    recipe = {"dataset": bench.api.upload(data.numbers(1000, 5))["id"], "target": TARGET, "algorithm": NB}
    rows = data.numbers(REQUEST_ROWS, 5).drop(columns=TARGET).to_dict("records")
    for count in (bench.rows, 10 * bench.rows):
        name = bench.post("/models", name=f"joined-{count}", **recipe)["name"]
        bench.api.finish(bench.api.http.put(f"/models/{name}/recording", json={"id_column": "id"}))
        for first in range(0, count, REQUEST_ROWS):
            body = orjson.dumps(
                {"rows": [row | {"id": f"request-{at}"} for at, row in enumerate(rows, first)], "top": 1}
            )
            bench.api.http.post(f"/models/{name}/predict", content=body).raise_for_status()
        for ids in np.array_split(random.permutation(count), -(-count // MAX_OUTCOMES)):
            body = orjson.dumps({"rows": [{"id": f"request-{at}", "label": at % 2} for at in ids.tolist()]})
            bench.api.http.post(f"/models/{name}/outcomes", content=body).raise_for_status()
        bench.restart()
        seconds, made = bench.timed(partial(bench.post, f"/models/{name}/traffic", labelled=True), 1)
        require_agreement("the rows", made["row_count"], count, 0)
        measured.append((seconds, peak_of_worker(bench)))
    (short, small), (long, large) = measured
    work = f"Joining {10 * bench.rows:,} predictions to their outcomes"
    yield at_most(f"{work}, time", long, short, "a tenth", 12)
    yield at_most(f"{work}, peak memory", large, small, "a tenth", 1.5, "MB")


def _append(bench: Bench, name: str, file: bytes) -> dict:
    return bench.api.finish(bench.api.http.post(f"/datasets/{name}/append?wait=100", content=file))


def _cost(bench: Bench, work: Callable[[], object]) -> tuple[float, float]:
    """The least seconds, and the mean megabytes that stay in the store."""

    def stored() -> float:
        with closing(sqlite3.connect(bench.folder / "bench.db")) as store:
            return store.execute("SELECT total(length(data)) FROM content_parts").fetchone()[0] / 2**20

    before = stored()
    seconds, _ = bench.timed(work)
    return seconds, (stored() - before) / bench.repeats


def idle_monitors(bench: Bench) -> Iterator[Result]:
    server = psutil.Process(bench.api.process.pid)

    def percent_of_a_core() -> float:
        bench.settle()
        processes = [server, *server.children()]
        before = sum(sum(each.cpu_times()[:2]) for each in processes)
        time.sleep(IDLE_SECONDS)
        return 100 * (sum(sum(each.cpu_times()[:2]) for each in processes) - before) / IDLE_SECONDS

    dataset = bench.api.upload({"x": [1, 2, 5, 6], "region": list("nsns"), "y": list("aabb")})["id"]
    names = [f"idle-{number}" for number in range(MONITORS)]
    for name in names:
        bench.post("/models", name=name, dataset=dataset, target="y", algorithm=NB, features=["x"])
    without = percent_of_a_core()
    for name in names:
        for route, body in (("recording", {"columns": ["region"]}), ("monitor", {})):
            bench.api.finish(bench.api.http.put(f"/models/{name}/{route}", json=body))
    with_them = percent_of_a_core()
    for name in names:
        bench.api.http.delete(f"/models/{name}/recording")
    yield Result(
        f"An idle server with {MONITORS:,} recordings and monitors",
        f"{with_them:.1f}% of a core",
        f"{without:.1f}% (with none)",
        f"{with_them - without:.1f} points more",
        "under 2 points",
        with_them - without < 2,
    )
