"""The scikit-learn estimator's fit in process, against the same recipe over HTTP."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

from benchmarks.data import TARGET
from benchmarks.harness import Bench, Result, at_most, require_agreement
from oddsmith.sklearn import OddsmithClassifier, OddsmithWarning
from tests.classifier.tables import records


def estimator(bench: Bench) -> Iterator[Result]:
    """The upload is of Parquet that is already written, as the client's upload of a frame would be."""
    frame, path = bench.frame("census"), bench.folder / "frame.parquet"
    frame.to_parquet(path)
    labels = frame.pop(TARGET)

    def train(algorithm: str) -> Any:
        return bench.post("/models", dataset=bench.upload(path)["id"], target=TARGET, algorithm=algorithm)

    for algorithm in ("auto", "logistic_regression", "naive_bayes"):
        with warnings.catch_warnings(action="ignore", category=OddsmithWarning):
            ours, fitted = bench.timed(partial(OddsmithClassifier(algorithm).fit, frame, labels))
            posterior = fitted.predict_proba(frame[:1])[0, 0]
        both, model = bench.timed(partial(train, algorithm))
        (served,) = bench.api.post(f"/models/{model['id']}/predict", rows=records(frame[:1]))["predictions"]
        require_agreement("a posterior", posterior, served["posteriors"][str(fitted.classes_[0])], 1e-6)
        work = f"The estimator's `fit`, `{algorithm}`, census"
        yield at_most(work, ours, both, "upload and training", 1)
