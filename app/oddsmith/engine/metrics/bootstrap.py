"""The bootstrap (Efron, 1979) gives one test set intervals, by measuring rows drawn with replacement.

A resample is a whole-number weight for each row: its own, times how often it was drawn. So the rows are
ranked only once, and a batch of resamples is one product of a sparse matrix with (rows, resamples) weights.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TypeAlias

import numpy as np

from oddsmith.cores import usable_cores
from oddsmith.engine.arrays import Floats, Ints, divide_or_zero
from oddsmith.engine.decisions import Rule
from oddsmith.engine.metrics import intervals
from oddsmith.engine.metrics.assessment import MAX_THREADS, Assessment
from oddsmith.engine.metrics.catalogue import (
    COVERAGE,
    LABEL_METRICS,
    POSITIVE_RATE,
    POSTERIOR_METRICS,
    RANKING_METRICS,
    applicable,
)
from oddsmith.engine.metrics.confusion import Marginals, Ratio, indicators, mean_where_defined
from oddsmith.engine.metrics.experiment import Experiment
from oddsmith.engine.metrics.intervals import Estimate, Interval
from oddsmith.engine.metrics.ranking import WeightedRanking
from oddsmith.engine.metrics.weights import FEWEST_FOR_A_VARIANCE, kish_size
from oddsmith.engine.progress import Progress, no_progress
from oddsmith.engine.resampling import number_groups

Key: TypeAlias = tuple[str, int | None]
"""A key is a metric's name, with a class or else None for the overall value."""
Statistics: TypeAlias = Callable[[Floats], Iterable[tuple[Key, Floats]]]
"""Such a function maps (rows, resamples) weights to the (resamples,) values of some metrics."""
Draw: TypeAlias = Callable[[int, np.random.Generator], Floats]
"""Such a function draws a number of resamples, and returns their (rows, resamples) weights."""

_CELLS_A_BATCH = 1_000_000
_MOST_DRAWS = 2**62


def with_bootstrap(
    found: Assessment, experiment: Experiment, rule: Rule, resamples: int, progress: Progress = no_progress
) -> Assessment:
    """Add a bootstrap interval to each metric that has a value but no interval yet."""
    draw, unit_count = _sampler(experiment)
    estimates: dict[Key, Estimate] = {(name, None): own for name, own in found.metrics.items()}
    estimates |= {(name, at): own for at, each in enumerate(found.per_class) for name, own in each.items()}
    rate = POSITIVE_RATE.name, None
    if found.positive_rate is not None:
        estimates[rate] = found.positive_rate
    lacking = {key: own.value for key, own in estimates.items() if own.value is not None and not own.interval}
    if unit_count < FEWEST_FOR_A_VARIANCE:
        return found
    for key, values in _resampled(experiment, rule, draw, lacking, resamples, progress).items():
        interval = intervals.percentile(lacking[key], values, unit_count)
        if key == (COVERAGE.name, None) and rule.actions == experiment.classes:
            interval = Interval(1, 1, "bootstrap")  # this rule answers every row of any sample
        estimates[key] = replace(estimates[key], interval=interval)
    return replace(
        found,
        metrics={name: estimates[name, None] for name in found.metrics},
        positive_rate=estimates.get(rate),
        per_class=[{name: estimates[name, at] for name in each} for at, each in enumerate(found.per_class)],
    )


def _resampled(
    experiment: Experiment, rule: Rule, draw: Draw, wanted: Iterable[Key], resamples: int, progress: Progress
) -> dict[Key, Floats]:
    statistics = [
        *_label_statistics(experiment, rule),
        *_ranking_statistics(experiment),
        *_posterior_statistics(experiment),
    ]
    found = {key: np.empty(resamples) for key in wanted}
    at_once = max(_CELLS_A_BATCH // max(len(experiment.outcomes), 3 * experiment.labels), 1)
    starts = range(0, resamples, at_once)

    def measure(start: int, random: np.random.Generator) -> None:
        weights = draw(min(at_once, resamples - start), random)
        for key, values in chain.from_iterable(each(weights) for each in statistics):
            if key in found:
                found[key][start : start + at_once] = values

    with ThreadPoolExecutor(min(usable_cores(), MAX_THREADS)) as threads:
        for done, _ in enumerate(
            threads.map(measure, starts, np.random.default_rng(0).spawn(len(starts))), 1
        ):
            progress(done / len(starts))
    return found


def _sampler(experiment: Experiment) -> tuple[Draw, float]:
    """Return how to draw a resample, and the effective number of the things that are drawn.

    Those are the groups, if there are any. Else they are the observations of a table of counts, or the rows.
    """
    outcomes, weights = experiment.outcomes, experiment.weights
    if outcomes.groups is None and outcomes.observations is not None and weights is not None:
        return partial(_draw_observations, outcomes.observations, weights), float(outcomes.observations.sum())
    rows = np.arange(len(outcomes))
    units = rows if outcomes.groups is None else number_groups(outcomes.actual, outcomes.groups)
    totals = np.bincount(units, weights).astype(float)
    return partial(_draw_units, units, weights), float(kish_size(totals.sum(), totals @ totals))


def _draw_units(units: Ints, weights: Floats | None, resamples: int, random: np.random.Generator) -> Floats:
    """Weight each row by how often its unit comes up, in as many draws as there are units."""
    count = int(units.max()) + 1
    cells = random.integers(count, size=(count, resamples)) * resamples + np.arange(resamples)
    drawn = np.bincount(cells.ravel(), minlength=count * resamples).reshape(count, resamples)
    times = drawn.take(units, axis=0)
    return times.astype(float) if weights is None else times * weights[:, None]


def _draw_observations(
    counts: Floats, weights: Floats, resamples: int, random: np.random.Generator
) -> Floats:
    """Draw as many observations as a table has. The rows' new counts are then multinomial."""
    total = min(round(counts.sum()), _MOST_DRAWS)
    drawn = random.multinomial(total, counts / counts.sum(), resamples).T
    return np.ceil(drawn * divide_or_zero(weights, counts)[:, None])


def _label_statistics(experiment: Experiment, rule: Rule) -> Iterator[Statistics]:
    chosen, costs = experiment.actions(rule), experiment.costs(rule)
    if chosen is None:
        return
    # An unknown cost that counts leaves the mean loss with no value to put an interval on.
    costs = np.nan_to_num(costs)
    of_rows = partial(Marginals.of_rows, experiment.outcomes.actual, chosen, experiment.classes, costs)

    def statistics(weights: Floats) -> Iterator[tuple[Key, Floats]]:
        marginals = of_rows(
            lambda rows: indicators(rows.codes, rows.count) @ weights, lambda values: values @ weights
        )
        for metric in (*LABEL_METRICS, POSITIVE_RATE):
            yield (metric.name, None), metric.value(marginals, experiment.positive)
            for class_index, values in enumerate(metric.ratio(marginals).value() if metric.per_class else ()):
                yield (metric.name, class_index), values

    yield statistics


def _ranking_statistics(experiment: Experiment) -> Iterator[Statistics]:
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


def _posterior_statistics(experiment: Experiment) -> Iterator[Statistics]:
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
