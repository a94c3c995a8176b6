"""How often each kind of 95% interval holds the truth, in simulations where the truth is known.

    python benchmarks/coverage.py [--trials 1000]

Rows are drawn from two Gaussian classes. The learner is Gaussian Naive Bayes with unit variances,
which is linear, so each true metric of any fit has a closed form. A cross-validation has
two truths, and its cells show both: that of the fits that it made, and that of the recipe on fresh rows.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from scipy.special import ndtr

from oddsmith.engine import resampling
from oddsmith.engine.arrays import Floats, Ints, log_normalise
from oddsmith.engine.decisions import MaxPosterior
from oddsmith.engine.folds import Folds
from oddsmith.engine.metrics.assessment import assess
from oddsmith.engine.metrics.bootstrap import with_bootstrap
from oddsmith.engine.metrics.comparison import ComparedSystem, compare
from oddsmith.engine.metrics.experiment import Experiment, Outcomes
from oddsmith.engine.metrics.intervals import Estimate

PREVALENCE = 0.3
SHIFT = np.array([1.0, 0.7, 0.4, 0.2, 0.0])
ALL_COLUMNS, FEWER_COLUMNS = np.ones(5), np.array([1.0, 0, 1, 1, 1])
GROUP_SIZE, GROUP_SHARE_OF_VARIANCE = 5, 0.5
RESAMPLES = 1000
NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(40)

Truth = dict[str, float]
Finding = tuple[str, str, list[bool]]
"""The method, the metric, and whether its interval held each truth."""


@dataclass(frozen=True)
class Sample:
    x: Floats
    y: Ints
    groups: Ints | None


@dataclass(frozen=True)
class Line:
    weights: Floats
    intercept: float

    def log_posteriors(self, x: Floats) -> Floats:
        return log_normalise(np.stack([np.zeros(len(x)), x @ self.weights + self.intercept]))

    def truth(self) -> Truth:
        spread, gap = np.linalg.norm(self.weights), self.weights @ SHIFT
        margins = np.array([-self.intercept, self.intercept + gap])
        shares = np.array([1 - PREVALENCE, PREVALENCE])
        losses = np.logaddexp(0, spread * NODES - margins[:, None]) @ NODE_WEIGHTS / NODE_WEIGHTS.sum()
        specificity, sensitivity = ndtr(margins / spread)
        given = shares @ [1 - specificity, sensitivity]
        # A positive at each node is passed by these shares of the negatives and of the positives.
        passing = shares[:, None] * ndtr([-NODES - gap / spread, -NODES])
        return {
            "f1": 2 * PREVALENCE * sensitivity / (PREVALENCE + given),
            "ks": 2 * ndtr(abs(gap) / spread / 2) - 1,
            "average_precision": (passing[1] / passing.sum(axis=0)) @ NODE_WEIGHTS / NODE_WEIGHTS.sum(),
            "accuracy": shares @ ndtr(margins / spread),
            "sensitivity": sensitivity,
            "balanced_accuracy": ndtr(margins / spread).mean(),
            "auc": ndtr(gap / spread / np.sqrt(2)),
            "log_loss": shares @ losses,
        }


def draw(random: np.random.Generator, rows: int, grouped: bool = False) -> Sample:
    """The rows of a group share their class and part of their noise."""
    groups = np.arange(rows) // (GROUP_SIZE if grouped else 1)
    y = (random.random(rows) < PREVALENCE).astype(int)[groups]
    shared, own = random.normal(size=(2, rows, len(SHIFT)))
    noise = shared[groups] * np.sqrt(GROUP_SHARE_OF_VARIANCE) + own * np.sqrt(1 - GROUP_SHARE_OF_VARIANCE)
    return Sample(noise + np.outer(y, SHIFT), y, groups if grouped else None)


def fit(x: Floats, y: Ints, columns: Floats) -> Line:
    low, high = (x[y == label].mean(axis=0) * columns for label in (0, 1))
    return Line(high - low, (low @ low - high @ high) / 2 + np.log(y.mean() / (1 - y.mean())))


@cache
def expected_truth(rows: int, grouped: bool, fewer: bool) -> Truth:
    """The mean over fresh training sets of this size."""
    random, columns = np.random.default_rng(1), FEWER_COLUMNS if fewer else ALL_COLUMNS
    samples = (draw(random, rows, grouped) for _ in range(4000))
    return mean_truth([fit(sample.x, sample.y, columns) for sample in samples])


def mean_truth(lines: list[Line]) -> Truth:
    truths = [line.truth() for line in lines]
    return {name: float(np.mean([truth[name] for truth in truths])) for name in truths[0]}


def compared_system(outcomes: Outcomes) -> ComparedSystem:
    return ComparedSystem(Experiment(outcomes, 2, 2, 1), MaxPosterior(2))


def cross_validated(sample: Sample, repeats: list[Folds], columns: Floats) -> tuple[ComparedSystem, Truth]:
    tested, lines = [], []
    for one in repeats:
        for split in one.splits:
            train, test = one.ids != split.test, np.flatnonzero(one.ids == split.test)
            tested.append(test)
            lines.append(fit(sample.x[train], sample.y[train], columns))
    rows, sizes = np.concatenate(tested), np.array([len(test) for test in tested])
    repeat, fold = np.divmod(np.arange(len(sizes)), len(repeats[0].splits))
    outcomes = Outcomes(
        rows=rows,
        actual=sample.y[rows],
        split=np.repeat(np.arange(len(sizes)), sizes),
        groups=None if sample.groups is None else sample.groups[rows],
        log_posteriors=np.hstack(
            [line.log_posteriors(sample.x[test]) for line, test in zip(lines, tested, strict=True)]
        ),
        repeat=repeat,
        fold=fold,
        train_rows=len(sample.y) - sizes,
    )
    return compared_system(outcomes), mean_truth(lines)


def findings(
    pair: Sequence[ComparedSystem], estimates: dict[str, Estimate], *truths: Sequence[Truth]
) -> Iterator[Finding]:
    """An interval that is withheld makes no claim, and is not counted."""
    for name, estimate in estimates.items():
        if name in truths[0][0] and estimate.interval:
            low, high, method = estimate.interval
            yield method, name, [low <= own[name] <= high for own, _ in truths]
    for name, gap in compare(*pair).items():
        if name in truths[0][0] and gap.interval and gap.method:
            low, high = gap.interval
            holds = [low <= own[name] - other[name] <= high for own, other in truths]
            yield gap.method, f"difference in {name}", holds


def one_test_set(
    random: np.random.Generator, rows: int, grouped: bool = False, weighted: bool = False
) -> Iterator[Finding]:
    """If `weighted`, the test set keeps one negative in five, and gives it a weight of 5."""
    train, test, weights = draw(random, 200), draw(random, rows * (5 if weighted else 1), grouped), None
    if weighted:
        kept = np.flatnonzero((test.y == 1) | (random.random(len(test.y)) < 1 / 5))[:rows]
        test, weights = Sample(test.x[kept], test.y[kept], None), np.where(test.y[kept] == 1, 1.0, 5.0)
    lines = [fit(train.x, train.y, columns) for columns in (ALL_COLUMNS, FEWER_COLUMNS)]
    outcomes = partial(Outcomes, rows=np.arange(rows), actual=test.y, groups=test.groups, weights=weights)
    pair = [compared_system(outcomes(log_posteriors=line.log_posteriors(test.x))) for line in lines]
    experiment, rule = pair[0].experiment, pair[0].rule
    found = with_bootstrap(assess(experiment, rule), experiment, rule, RESAMPLES)
    return findings(pair, found.metrics, [line.truth() for line in lines])


def ten_folds(
    random: np.random.Generator, rows: int, repeats: int = 1, grouped: bool = False
) -> Iterator[Finding]:
    sample = draw(random, rows, grouped)
    folds = resampling.k_fold(sample.y, sample.groups, 10, repeats=repeats, seed=int(random.integers(2**32)))
    runs = [cross_validated(sample, folds, columns) for columns in (ALL_COLUMNS, FEWER_COLUMNS)]
    pair, fitted = zip(*runs, strict=True)
    return findings(
        pair,
        pair[0].estimates,
        fitted,
        [expected_truth(rows * 9 // 10, grouped, fewer) for fewer in (False, True)],
    )


SETTINGS: dict[str, Callable[[np.random.Generator], Iterator[Finding]]] = {
    "Test set, 50 rows": partial(one_test_set, rows=50),
    "Test set, 500 rows": partial(one_test_set, rows=500),
    "Test set, 20 groups of 5": partial(one_test_set, rows=100, grouped=True),
    "Test set, 500 weighted rows": partial(one_test_set, rows=500, weighted=True),
    "10 folds, 300 rows": partial(ten_folds, rows=300),
    "3 x 10 folds, 300 rows": partial(ten_folds, rows=300, repeats=3),
    "10 folds, 100 groups of 5": partial(ten_folds, rows=500, grouped=True),
}


def percentages(held: list[list[bool]]) -> str:
    return " / ".join(f"{100 * share:.0f}" for share in np.mean(held, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the coverage of the 95% intervals.")
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    held: dict[tuple[str, str], dict[str, list[list[bool]]]] = defaultdict(lambda: defaultdict(list))
    for setting, simulate in SETTINGS.items():
        for random in np.random.default_rng(0).spawn(trials):
            for method, metric, holds in simulate(random):
                held[method, metric][setting].append(holds)
    print(f"| Method | Of | {' | '.join(SETTINGS)} |\n|---|---|{'---|' * len(SETTINGS)}")
    for (method, metric), by_setting in sorted(held.items()):
        cells = (percentages(by_setting[each]) if each in by_setting else "" for each in SETTINGS)
        print(f"| `{method}` | {metric} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
