"""The quickest way that scikit-learn or glum has to the objective that we reached."""

import multiprocessing
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from glum import GeneralizedLinearRegressor
from sklearn import metrics
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from benchmarks.harness import require_agreement

# The peer may stop as soon as its objective is this close to ours, which is far sooner than we do.
SAME_OBJECTIVE = 1e-6
PATIENCE_SECONDS = 120
TOLERANCES = 10.0 ** -np.arange(3, 11)

# Reads a file as its features and labels. It must pickle.
Load = Callable[[], tuple[pd.DataFrame, np.ndarray]]


class Solver(NamedTuple):
    """Its pipelines have ever finer tolerances."""

    name: str
    pipelines: Iterable[Pipeline]


class Quickest(NamedTuple):
    """If no solver arrived in time, `pipeline` is None and `seconds` is how long each was given."""

    seconds: float
    name: str
    pipeline: Pipeline | None


def scikit_learn(encoder: Any, *solvers: str) -> Iterator[Solver]:
    for solver in solvers:
        fits = [LogisticRegression(solver=solver, tol=each, max_iter=100_000) for each in TOLERANCES]
        yield Solver(solver, [make_pipeline(encoder, fit) for fit in fits])


def glum(rows: int) -> Solver:
    """It takes the mean of the loss, so its penalty is ours over the rows."""
    fits = [
        _Binomial(family="binomial", alpha=1 / rows, l1_ratio=0, gradient_tol=each) for each in TOLERANCES
    ]
    return Solver("glum", [make_pipeline(FunctionTransformer(_scaled_and_categorical), fit) for fit in fits])


def scaled_and_one_hot() -> Any:
    return make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
    )


def quickest(load: Load, solvers: Iterable[Solver], optimum: float) -> Quickest:
    """Each is tried in a process of its own, which is stopped once it is slower than the best so far."""
    best = Quickest(PATIENCE_SECONDS, "no solver arrived by then", None)
    for name, pipelines in solvers:
        with multiprocessing.get_context("spawn").Pool(1) as process:
            process.apply(_import_this_module)
            for pipeline in pipelines:
                try:
                    # The allowance is for working out the objective.
                    seconds, reached = process.apply_async(_fit, (load, pipeline)).get(best.seconds + 10)
                except multiprocessing.TimeoutError:
                    break
                if reached <= optimum * (1 + SAME_OBJECTIVE):
                    require_agreement("the objective", optimum, reached, SAME_OBJECTIVE)
                    again, _ = process.apply(_fit, (load, pipeline))
                    best = min(best, Quickest(min(seconds, again), name, pipeline), key=lambda each: each[0])
                    break
                if seconds > 1.5 * best.seconds:
                    break
    return best


def _import_this_module() -> None:
    """Unpickling it does that."""


def _fit(load: Load, pipeline: Pipeline) -> tuple[float, float]:
    """The time from the file, and the objective."""
    start = time.perf_counter()
    frame, labels = load()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        warnings.filterwarnings("ignore", "Sigmoid function too close")  # glum's, on its way
        pipeline.fit(frame, labels)
    seconds = time.perf_counter() - start
    loss = metrics.log_loss(labels, pipeline.predict_proba(frame), normalize=False)
    return seconds, loss + (pipeline[-1].coef_ ** 2).sum() / 2


class _Binomial(GeneralizedLinearRegressor):
    def predict_proba(self, frame: pd.DataFrame) -> np.ndarray:
        return self.predict(frame)


def _scaled_and_categorical(frame: pd.DataFrame) -> pd.DataFrame | np.ndarray:
    numbers, others = frame.select_dtypes("number"), frame.select_dtypes(exclude="number")
    scaled = StandardScaler().fit_transform(numbers.to_numpy(np.float64))
    return (
        pd.DataFrame(scaled, columns=numbers.columns).join(others.astype("category"))
        if others.size
        else scaled
    )
