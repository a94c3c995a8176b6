"""From the raw file: uploading it, and uploading it and training on it."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.data import TARGET
from benchmarks.fitting import LR, TABLE_SOLVERS, objective_of
from benchmarks.harness import Bench, Result, at_most, require_agreement, speed_up
from benchmarks.solvers import glum, quickest, scaled_and_one_hot, scikit_learn


def upload(bench: Bench) -> Iterator[Result]:
    for table, goal in (("numbers", 2.5), ("large census", 3.5)):
        path = bench.csv(table)
        ours, dataset = bench.timed(partial(bench.upload, path))
        peer, frame = bench.timed(partial(pd.read_csv, path))
        require_agreement("a column's mean", dataset["columns"][0]["mean"], frame.iloc[:, 0].mean(), 1e-9)
        yield at_most(f"Uploading the {table} as CSV", ours, peer, "`pandas.read_csv`", goal)


def file_to_model(bench: Bench) -> Iterator[Result]:
    for table, goal in (("numbers", 1.05), ("large census", 2.2)):
        path = bench.csv(table)
        ours, model = bench.timed(partial(_upload_and_train, bench, path))
        solvers = glum(model["row_count"]), *scikit_learn(scaled_and_one_hot(), *TABLE_SOLVERS)
        peer = quickest(partial(_read_csv, path), solvers, objective_of(bench, model))
        yield speed_up(
            f"From that CSV to a regression, {table}", ours, peer.seconds, f"pandas, {peer.name}", goal
        )


def _upload_and_train(bench: Bench, path: Path) -> Any:
    return bench.post("/models", dataset=bench.upload(path)["id"], target=TARGET, algorithm=LR)


def _read_csv(path: Path) -> tuple[pd.DataFrame, np.ndarray]:
    frame = pd.read_csv(path)
    return frame, pd.factorize(frame.pop(TARGET), sort=True)[0]
