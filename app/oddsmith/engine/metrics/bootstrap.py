"""Bootstrap intervals for one test set (Efron, 1979): every metric again, on rows drawn with replacement.

A resample is a whole-number weight for each row. So the rows are ranked only once, and a batch of resamples
is one product of a sparse matrix with (rows, resamples) weights.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from oddsmith.cores import usable_cores
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.decisions import Rule
from oddsmith.engine.metrics import intervals
from oddsmith.engine.metrics.assessment import MAX_THREADS, Assessment
from oddsmith.engine.metrics.catalogue import LABEL_METRICS, POSTERIOR_METRICS, RANKING_METRICS, applicable
from oddsmith.engine.metrics.confusion import Marginals, Ratio, indicators, mean_where_defined
from oddsmith.engine.metrics.experiment import Experiment
from oddsmith.engine.metrics.intervals import Estimate
from oddsmith.engine.metrics.ranking import WeightedRanking
from oddsmith.engine.progress import Progress, no_progress
from oddsmith.engine.resampling import number_groups

Key: TypeAlias = tuple[str, int | None]
"""A metric's name, and its class or else None for the overall value."""
Statistics: TypeAlias = Callable[[Floats], Iterable[tuple[Key, Floats]]]
"""From (rows, resamples) weights to the (resamples,) values of some metrics."""

_CELLS_A_BATCH = 1_000_000


def with_bootstrap(
    found: Assessment, experiment: Experiment, rule: Rule, resamples: int, progress: Progress = no_progress
) -> Assessment:
    """With an interval for each metric that has a value and none. Rows of one group are drawn together."""
    outcomes = experiment.outcomes
    units = (
        np.arange(len(outcomes))
        if outcomes.groups is None
        else number_groups(outcomes.actual, outcomes.groups)
    )
    unit_count = int(units.max()) + 1
    if unit_count < 2:
        return found
    values = _resampled(experiment, rule, units, resamples, progress)

    def completed(estimates: dict[str, Estimate], class_index: int | None) -> dict[str, Estimate]:
        return estimates | {
            name: replace(
                own, interval=intervals.percentile(own.value, values[name, class_index], unit_count)
            )
            for name, own in estimates.items()
            if own.value is not None and own.interval is None
        }

    per_class = [completed(estimates, class_index) for class_index, estimates in enumerate(found.per_class)]
    return replace(found, metrics=completed(found.metrics, None), per_class=per_class)


def _resampled(
    experiment: Experiment, rule: Rule, units: Ints, resamples: int, progress: Progress
) -> dict[Key, Floats]:
    statistics = [*_of_labels(experiment, rule), *_of_rankings(experiment), *_of_posteriors(experiment)]
    at_once = max(_CELLS_A_BATCH // max(len(units), experiment.labels * rule.actions), 1)
    sizes = [min(at_once, resamples - start) for start in range(0, resamples, at_once)]

    def measure(size: int, random: np.random.Generator) -> dict[Key, Floats]:
        weights = _draw(units, size, random)
        return {key: values for each in statistics for key, values in each(weights)}

    batches = []
    with ThreadPoolExecutor(min(usable_cores(), MAX_THREADS)) as threads:
        for batch in threads.map(measure, sizes, np.random.default_rng(0).spawn(len(sizes))):
            batches.append(batch)
            progress(len(batches) / len(sizes))
    return {key: np.concatenate([batch[key] for batch in batches]) for key in batches[0]}


def _draw(units: Ints, resamples: int, random: np.random.Generator) -> Floats:
    """(rows, resamples): how often each row's unit comes up, in as many draws as there are units."""
    count = int(units.max()) + 1
    cells = random.integers(count, size=(count, resamples)) * resamples + np.arange(resamples)
    drawn = np.bincount(cells.ravel(), minlength=count * resamples).reshape(count, resamples)
    return drawn.take(units, axis=0).astype(float)


def _of_labels(experiment: Experiment, rule: Rule) -> Iterator[Statistics]:
    chosen, costs = experiment.actions(rule), experiment.costs(rule)
    if chosen is None:
        return
    cells = indicators(np.ravel_multi_index((experiment.outcomes.actual, chosen), costs.shape), costs.size)

    def statistics(weights: Floats) -> Iterator[tuple[Key, Floats]]:
        marginals = Marginals.of((cells @ weights).reshape(*costs.shape, -1), experiment.classes, costs)
        for metric in LABEL_METRICS:
            yield (metric.name, None), metric.value(marginals, experiment.positive)
            for class_index, values in enumerate(metric.ratio(marginals).value() if metric.per_class else ()):
                yield (metric.name, class_index), values

    yield statistics


def _of_rankings(experiment: Experiment) -> Iterator[Statistics]:
    actual, metrics = experiment.outcomes.actual, applicable(RANKING_METRICS, experiment)
    present = np.flatnonzero(np.bincount(actual)[: experiment.classes]).tolist()
    if not (experiment.has_scores and present):
        return
    rankings = {each: WeightedRanking.of(experiment.scores(each), actual == each) for each in present}

    def statistics(weights: Floats) -> Iterator[tuple[Key, Floats]]:
        found: dict[Key, Floats] = {}
        for class_index, ranking in rankings.items():
            steps = ranking.steps(weights)
            found |= {(metric.name, class_index): metric.statistic(steps) for metric in metrics}
        yield from found.items()
        if averaged := [each for each in experiment.curve_classes if each in rankings]:
            for name in (metric.name for metric in metrics):
                yield (name, None), mean_where_defined(np.array([found[name, each] for each in averaged]))

    yield statistics


def _of_posteriors(experiment: Experiment) -> Iterator[Statistics]:
    log_posteriors, actual = experiment.outcomes.log_posteriors, experiment.outcomes.actual
    if log_posteriors is None:
        return
    for metric in applicable(POSTERIOR_METRICS, experiment):
        terms = metric.terms(log_posteriors, actual, experiment.positive)
        counts = np.isfinite(terms)  # an infinite term leaves the metric with no value to put an interval on
        yield partial(_weighted_mean, metric.name, np.stack([np.where(counts, terms, 0), counts]))


@np.errstate(over="ignore")
def _weighted_mean(name: str, terms_and_counts: Floats, weights: Floats) -> list[tuple[Key, Floats]]:
    return [((name, None), Ratio(*terms_and_counts @ weights).value())]
