"""Sparse data: from a LIBSVM file to a regression, and what ten times the indices cost."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from benchmarks.fitting import LR, NB, objective_of
from benchmarks.growth import peak_of_worker
from benchmarks.harness import Bench, Result, at_most, speed_up
from benchmarks.solvers import quickest, scikit_learn

INDICES = 40_000
CELLS_A_ROW = 30


def libsvm(bench: Bench) -> Iterator[Result]:
    path = _file(bench, INDICES)
    ours, model = bench.timed(partial(_upload_and_train, bench, path, LR))
    solvers = scikit_learn("passthrough", "lbfgs", "newton-cg")
    peer = quickest(partial(load_svmlight_file, path), solvers, objective_of(bench, model))
    work = f"From LIBSVM of {model['row_count']:,} by {INDICES:,} to a regression"
    yield speed_up(work, ours, peer.seconds, f"`load_svmlight_file`, {peer.name}", 1)
    uploading, _ = bench.timed(partial(bench.upload, path, name="sparse"))
    ten_rows = b"".join(path.read_bytes().splitlines(keepends=True)[:10])
    append = partial(bench.api.http.post, "/datasets/sparse/append", params={"wait": 100}, content=ten_rows)
    appending, _ = bench.timed(lambda: bench.api.finish(append()))
    yield at_most("Appending 10 rows to that dataset", appending, uploading, "uploading it", 0.25)


def more_indices(bench: Bench) -> Iterator[Result]:
    for algorithm, model in ((LR, "a regression"), (NB, "Naive Bayes")):
        measured = []
        for path in (_file(bench, INDICES), _file(bench, 10 * INDICES)):
            bench.restart()
            seconds, _ = bench.timed(partial(_upload_and_train, bench, path, algorithm))
            measured.append((seconds, peak_of_worker(bench)))
        (short, small), (long, large) = measured
        yield at_most(f"From LIBSVM to {model}, time at 10x the indices", long, short, "a tenth", 1.5)
        yield at_most(f"From LIBSVM to {model}, peak memory", large, small, "a tenth", 1.5, "MB")


def _file(bench: Bench, indices: int) -> Path:
    """Write a file whose cells are spread evenly, so that nearly every index occurs."""
    path, rows = bench.folder / f"{indices}.svm", bench.rows // 20
    if not path.exists():
        random = np.random.default_rng(0)
        cells = sparse.random_array((rows, indices), density=CELLS_A_ROW / indices, format="csr", rng=random)
        cells.data = (0.001 + cells.data).round(3)
        labels = cells @ random.normal(size=indices) + random.logistic(size=rows) > 0
        dump_svmlight_file(cells, labels.astype(int), str(path), zero_based=False)
    return path


def _upload_and_train(bench: Bench, path: Path, algorithm: str) -> Any:
    return bench.post("/models", dataset=bench.upload(path)["id"], target="label", algorithm=algorithm)
