"""Fitting and evaluating: ours over HTTP, against scikit-learn in this process at its best settings."""

import base64
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pandas as pd
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.data import FOLD, TARGET
from benchmarks.harness import Bench, Result, at_most, require_agreement, speed_up
from benchmarks.solvers import Quickest, Solver, quickest, scaled_and_one_hot, scikit_learn

NB, LR = "naive_bayes", "logistic_regression"
BY_FOLD = {"method": "column", "column": FOLD}
TABLE_SOLVERS = "newton-cholesky", "lbfgs", "newton-cg"


def naive_bayes_on_numbers(bench: Bench) -> Iterator[Result]:
    yield _ten_folds(
        bench, "Naive Bayes, 10-fold, numbers", "numbers", NB, GaussianNB(var_smoothing=0), "", 6
    )


def naive_bayes_on_text(bench: Bench) -> Iterator[Result]:
    peer = make_pipeline(make_column_transformer((CountVectorizer(), "text")), MultinomialNB())
    yield _ten_folds(bench, "Naive Bayes, 10-fold, from raw text", "articles", NB, peer, "", 12)


def logistic_on_numbers(bench: Bench) -> Iterator[Result]:
    ours, peer = _one_fit(bench, "numbers", {}, scikit_learn(StandardScaler(), *TABLE_SOLVERS))
    yield speed_up("Logistic regression, one fit, numbers", ours, peer.seconds, peer.name, 3)
    yield _ten_folds(
        bench, "Logistic regression, 10-fold, numbers", "numbers", LR, peer.pipeline, peer.name, 6
    )


def logistic_on_census(bench: Bench) -> Iterator[Result]:
    _, peer = _one_fit(bench, "census", {}, scikit_learn(scaled_and_one_hot(), *TABLE_SOLVERS))
    yield _ten_folds(bench, "Logistic regression, 10-fold, census", "census", LR, peer.pipeline, peer.name, 3)


def softmax_on_text(bench: Bench) -> Iterator[Result]:
    tfidf = make_column_transformer((TfidfVectorizer(sublinear_tf=True), "text"))
    recipe = {"families": {"text": {"family": "multinomial", "weighting": "tfidf"}}}
    ours, peer = _one_fit(bench, "articles", recipe, scikit_learn(tfidf, "sag", "newton-cg", "lbfgs"))
    yield speed_up("Softmax on tf-idf, from raw text", ours, peer.seconds, peer.name, 2)


def softmax_on_counts(bench: Bench) -> Iterator[Result]:
    counts = make_column_transformer((CountVectorizer(dtype=np.float64), "text"))
    ours, peer = _one_fit(bench, "articles", {}, scikit_learn(counts, "newton-cg", "lbfgs", "sag"))
    yield speed_up("Softmax on raw counts, from raw text", ours, peer.seconds, peer.name, 1)


def leave_one_out(bench: Bench) -> Iterator[Result]:
    bench.table("census")
    run = partial(
        bench.post,
        "/evaluations/cross-validation",
        dataset="census",
        target=TARGET,
        algorithm=NB,
        exclude=[FOLD],
    )
    each_row, _ = bench.timed(partial(run, resampling={"method": "leave_one_out"}))
    yield at_most("Naive Bayes, leave-one-out, census", each_row, bench.timed(run)[0], "our 10-fold", 3)


def outside_scores(bench: Bench) -> Iterator[Result]:
    path = bench.table("scores")

    def peer() -> float:
        frame = pd.read_parquet(path)
        metrics.roc_curve(frame[TARGET], frame.score)
        return metrics.roc_auc_score(frame[TARGET], frame.score)

    def ours() -> float:
        evaluation = bench.post("/evaluations/predictions", dataset="scores", target=TARGET, score="score")
        return bench.api.get(f"/evaluations/{evaluation['id']}/roc")["curves"][0]["auc"]["value"]

    (our_time, our_auc), (peer_time, peer_auc) = bench.timed(ours), bench.timed(peer)
    require_agreement("the AUC", our_auc, peer_auc, 1e-12)
    yield speed_up(
        "Outside scores, with ROC and DeLong", our_time, peer_time, "`roc_curve`, `roc_auc_score`", 3
    )


def segments(bench: Bench) -> Iterator[Result]:
    """`by` a category of five levels and a number's quartiles, against the same evaluation without."""
    frame = bench.frame("numbers")
    features = [name for name in frame.columns if name not in (TARGET, FOLD)]
    regions = np.random.default_rng(0).choice(list("abcde"), len(frame))
    frame.assign(region=regions).to_parquet(bench.folder / "regions.parquet")
    dataset = bench.upload(bench.folder / "regions.parquet")["id"]
    recipe = {"target": TARGET, "algorithm": NB, "features": features}
    model = bench.post("/models", dataset=dataset, **recipe)["id"]
    kinds = {
        "cross-validation": ("Naive Bayes, 10-fold", recipe),
        "test": ("A test set", {"model": model}),
        "predictions": ("Outside scores", {"target": TARGET, "score": features[0]}),
    }
    for kind, (work, request) in kinds.items():
        run = partial(bench.post, f"/evaluations/{kind}", dataset=dataset, **request)
        (divided, _), (whole, _) = (
            bench.timed(partial(run, by=by), 5) for by in (["region", features[1]], None)
        )
        yield at_most(f"{work}, `by` two columns", divided, whole, "without", 1.5)


def read(path: Path | str) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    frame = pd.read_parquet(path)
    labels, folds = frame.pop(TARGET), frame.pop(FOLD)
    return frame, pd.factorize(labels, sort=True)[0], folds.to_numpy()


def _features_and_labels(path: Path) -> tuple[pd.DataFrame, np.ndarray]:
    return read(path)[:2]


def _ten_folds(
    bench: Bench, work: str, name: str, algorithm: str, peer: Any, solver: str, goal: float
) -> Result:
    path = bench.table(name)

    def theirs(jobs: int) -> tuple[np.ndarray, np.ndarray]:
        frame, labels, folds = read(path)
        return labels, cross_val_predict(
            peer, frame, labels, cv=PredefinedSplit(folds), n_jobs=jobs, method="predict_proba"
        )

    body = {"dataset": name, "target": TARGET, "algorithm": algorithm, "resampling": BY_FOLD}
    ours, evaluation = bench.timed(partial(bench.post, "/evaluations/cross-validation", **body))
    runs = {jobs: bench.timed(partial(theirs, jobs), repeats=min(bench.repeats, 2)) for jobs in (1, 2)}
    jobs = min(runs, key=lambda each: runs[each][0])
    seconds, (labels, posteriors) = runs[jobs]
    brier = metrics.brier_score_loss(labels, posteriors)
    require_agreement(f"the Brier score of {work}", evaluation["metrics"]["brier"]["value"], brier, 1e-4)
    return speed_up(work, ours, seconds, ", ".join(filter(None, [solver, f"n_jobs={jobs}"])), goal)


def _one_fit(
    bench: Bench, name: str, recipe: dict[str, Any], solvers: Iterable[Solver]
) -> tuple[float, Quickest]:
    """Our time, and the peer's quickest way to the same objective value."""
    load = partial(_features_and_labels, bench.table(name))
    body = {"dataset": name, "target": TARGET, "algorithm": LR, "exclude": [FOLD], **recipe}
    ours, model = bench.timed(partial(bench.post, "/models", **body))
    return ours, quickest(load, solvers, objective_of(bench, model))


def objective_of(bench: Bench, model: dict[str, Any]) -> float:
    exported = orjson.loads(bench.api.http.get(f"/models/{model['id']}/export").content)["arrays"]["weights"]
    weights = np.frombuffer(base64.b64decode(exported["base64"])).reshape(exported["shape"])
    return float((weights[1:] ** 2).sum() / 2) - model["fit"]["conditional_log_likelihood"]
