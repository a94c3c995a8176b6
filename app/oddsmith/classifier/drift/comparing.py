"""This module compares each period of a table with the reference: what moved, and how the scores changed."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from oddsmith.classifier.drift.baseline import Baseline
from oddsmith.classifier.drift.bins import Binning, TopicSpace
from oddsmith.classifier.drift.hours import Spans, compare_hours
from oddsmith.classifier.drift.labelling import positive_weights, weights_of
from oddsmith.classifier.drift.observing import (
    DriftVariable,
    Observations,
    Observer,
    column_log_odds,
    cycles_by_column,
    observe_all,
    scored_columns,
    undated_posteriors,
)
from oddsmith.classifier.drift.reference import ReferenceSummary, WeightedReference
from oddsmith.classifier.drift.thresholds import (
    LEAST_CLASS_SHIFT,
    LOG_ODDS_THAT_MATTER,
    PSI_WORTH_ACTING_ON,
    SignificanceLevels,
)
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.table import Table
from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.engine.data import Inputs
from oddsmith.engine.decisions import log_odds
from oddsmith.engine.drift import (
    SampleMean,
    chances_of_being_right,
    compare_histograms,
    compare_mean_posteriors,
    compare_mean_vectors,
    compare_means,
    count_in_bins,
    effective_counts,
    expected_accuracy,
    expected_auc,
    power_sums,
)
from oddsmith.engine.partitions import split_by_partition
from oddsmith.engine.progress import Progress, no_progress
from oddsmith.errors import DataWarning
from oddsmith.tabular.column_types.registry import type_of


@dataclass(frozen=True)
class KeptPosteriors:
    """KeptPosteriors holds as much of a table's posteriors as a drift check needs.

    Every row has its chance of being right, and with two classes the positive one's log-odds.
    Only the labelled rows have all their log-posteriors, in `labelled`, as (classes, labelled rows).
    """

    chances: Floats
    log_odds: Floats | None
    labelled: Floats

    @classmethod
    def of(cls, classifier: Classifier, log_posteriors: Floats, is_labelled: Bools) -> Self:
        chances = chances_of_being_right(np.exp(log_posteriors), classifier.actions(log_posteriors))
        odds = None if classifier.positive is None else log_odds(log_posteriors, classifier.positive)
        return cls(chances, odds, log_posteriors[:, is_labelled])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        odds = [each.log_odds for each in parts if each.log_odds is not None]
        return cls(
            np.concatenate([each.chances for each in parts]),
            np.concatenate(odds) if odds else None,
            np.concatenate([each.labelled for each in parts], axis=1),
        )

    def expectations(self, rows: Ints, weights: Floats | None) -> dict[str, float | None]:
        """Return the accuracy and AUC that these rows' posteriors imply, under the rows' `weights`."""
        found = {"accuracy": expected_accuracy(self.chances[rows], weights)}
        return found if self.log_odds is None else found | {"auc": expected_auc(self.log_odds[rows], weights)}


class VariableDrift(NamedTuple):
    """A VariableDrift says how far a column, or the scores, moved in each period.

    `shift` is the resulting change in the mean log-odds, and is None with more than two classes.
    """

    psi: Floats
    moved: Bools
    shift: Floats | None
    matters: Bools


class ClassShares(NamedTuple):
    """ClassShares holds each class's mean posterior, in the reference and in each period (`own`).

    A share that `changed` has `moved` only if it changed without the rows' weekdays, hours and months too.
    """

    reference: Floats
    own: SampleMean
    changed: Bools
    moved: Bools


@dataclass(frozen=True)
class PeriodComparison:
    """A PeriodComparison holds each period's drift, and the baseline for testing its true labels."""

    scores: VariableDrift
    columns: dict[str, VariableDrift]
    classes: ClassShares
    baseline: Baseline
    levels: SignificanceLevels
    posteriors: KeptPosteriors
    warnings: list[DataWarning]

    @cached_property
    def drifted(self) -> Bools:
        """Say for each period whether a class's share, the scores or a column that matters moved."""
        moves = [each.moved & each.matters for each in (self.scores, *self.columns.values())]
        drifted: Bools = np.any([*moves, *self.classes.moved], axis=0)
        return drifted


class _Counted(NamedTuple):
    """_Counted holds each period's histograms, and the `power_sums` of its rows.

    `parts` sums the columns' log-odds, `shares` the posteriors, and `undated_shares` the undated ones.
    `spans` has each period's first and last time, for each date whose hours are watched.
    """

    counts: dict[DriftVariable, Floats]
    spans: dict[DriftVariable, Spans]
    parts: Floats
    shares: Floats
    undated_shares: Floats

    @np.errstate(invalid="ignore")
    def merge(self, other: "_Counted") -> "_Counted":
        return _Counted(
            {variable: each + other.counts[variable] for variable, each in self.counts.items()},
            {variable: each.merge(other.spans[variable]) for variable, each in self.spans.items()},
            self.parts + other.parts,
            self.shares + other.shares,
            self.undated_shares + other.undated_shares,
        )


def compare_periods(
    classifier: Classifier,
    reference: ReferenceSummary,
    table: Table,
    periods: Ints,
    is_labelled: Bools,
    progress: Progress = no_progress,
    weights: Floats | None = None,
) -> PeriodComparison:
    """Compare each period of a table with the reference, under the reference's weighting that fits best.

    `periods` has each row's period, from 0, or -1 to leave the row out.
    """
    observer, count = Observer(classifier, table, progress), int(periods.max()) + 1
    step = partial(_count, classifier, reference.bins, reference.topics, reference.outputs, count)
    per_row = periods, is_labelled, positive_weights(weights)
    partitions = observer.apply(step, *(split_by_partition(each, table.partition_sizes) for each in per_row))
    total, first = next(partitions)
    kept = [first]
    for own, posteriors in partitions:
        total = total.merge(own)
        kept.append(posteriors)
    joined = KeptPosteriors.joined(kept)
    found = (_compare(classifier, each, total, joined, observer.warnings) for each in reference.weightings)
    return min(found, key=lambda each: (each.drifted.sum(), each.scores.psi.sum()))


def _compare(
    classifier: Classifier,
    reference: WeightedReference,
    counted: _Counted,
    posteriors: KeptPosteriors,
    warnings: list[DataWarning],
) -> PeriodComparison:
    parts, periods = SampleMean.of(counted.parts), counted.shares.shape[-1]
    levels, names = SignificanceLevels(periods, len(classifier.classes)), list(classifier.used_columns)
    distances: dict[str | None, list[tuple[Floats, Bools]]] = defaultdict(list)
    for variable, sums in counted.counts.items():
        if spans := counted.spans.get(variable):
            psi, p_value = compare_hours(reference.histograms[variable][0], effective_counts(sums), spans)
        elif variable in reference.histograms:
            psi, p_value = compare_histograms(reference.histograms[variable], effective_counts(sums))
        else:
            mean, dimensions = reference.directions[variable]
            psi, p_value = compare_mean_vectors(mean, SampleMean.of(sums), dimensions)
        moved = (psi >= PSI_WORTH_ACTING_ON) & (p_value < levels.of_a_histogram(len(counted.counts)))
        distances[variable.column].append((psi, moved))
    is_tested = _has_its_shift_tested(classifier) & ~np.isin(names, list(cycles_by_column(classifier)))
    change = compare_means(reference.parts, parts)
    is_shifted = change.exceeds(LOG_ODDS_THAT_MATTER, levels.of_a_shift(len(names))) & is_tested[:, None]
    # The shift of a text or a vector is measured from its cross-fitted mean.
    is_scored = np.isin(names, scored_columns(classifier))[:, None]
    with np.errstate(invalid="ignore"):
        shifts = parts.mean - np.where(is_scored, *reference.parts.mean)
        total = shifts.sum(axis=0)

    def movement(column: str | None, shift: Floats, shifted: Bools, variance: Floats) -> VariableDrift:
        psi, moved = zip(*distances[column], strict=True)
        has_shift = classifier.positive is not None
        # An infinite score gives a size of NaN, which counts as one that matters.
        size = np.maximum(np.sqrt(variance), np.abs(shift) if has_shift else 0)
        matters = ~(size < LOG_ODDS_THAT_MATTER) | shifted
        return VariableDrift(
            np.max(psi, axis=0), np.any([*moved, shifted], axis=0), shift if has_shift else None, matters
        )

    columns = zip(names, shifts, is_shifted, reference.parts.variance[-1], strict=True)
    return PeriodComparison(
        movement(None, total, np.zeros(periods, bool), np.array(np.inf)),
        {name: movement(name, *rest) for name, *rest in columns},
        _class_shares(reference, counted, levels.of_a_class),
        reference.baseline,
        levels,
        posteriors,
        warnings,
    )


def _class_shares(reference: WeightedReference, counted: _Counted, level: float) -> ClassShares:
    own, undated = SampleMean.of(counted.shares), SampleMean.of(counted.undated_shares)
    changed = compare_mean_posteriors(reference.shares, own).exceeds(LEAST_CLASS_SHIFT, level)
    if_undated = compare_mean_posteriors(reference.undated_shares, undated).exceeds(LEAST_CLASS_SHIFT, level)
    return ClassShares(reference.shares.mean[0, :, 0], own, changed, changed & if_undated)


def _has_its_shift_tested(classifier: Classifier) -> Bools:
    """Mark the columns whose shift in log-odds is tested.

    With two classes all are. With more, only numeric columns are: the others' contributions are not
    cross-fitted, so overfitting would look like a shift.
    """
    columns = (classifier.columns[name] for name in classifier.used_columns)
    return np.array([classifier.positive is not None or type_of(each).is_numeric for each in columns], bool)


def _count(
    classifier: Classifier,
    all_bins: Mapping[DriftVariable, Binning],
    topics: Mapping[DriftVariable, TopicSpace],
    outputs: Ints,
    count: int,
    log_posteriors: Floats,
    inputs: Inputs,
    cells: Observations,
    periods: Ints,
    is_labelled: Bools,
    weights: Floats | None,
) -> tuple[_Counted, KeptPosteriors]:
    rows, counts = len(periods), {}
    spans = {
        variable: Spans.of(times, periods, count)
        for variable, times in cells.items()
        if variable.kind == "hour"
    }
    for variable, values in observe_all(classifier, inputs, cells, rows).items():
        if bins := all_bins.get(variable):
            counts[variable] = count_in_bins(periods, bins.codes(values), (count, bins.count), weights)
        else:
            counts[variable] = topics[variable].sums(values, periods, count, weights)
    sums, columns = np.zeros((2, 3, len(outputs), count)), np.arange(len(outputs))
    if _has_its_shift_tested(classifier).any():
        for tile, parts in column_log_odds(classifier, classifier.used_columns, inputs, rows):
            with np.errstate(invalid="ignore"):
                sums += power_sums(parts[columns, outputs], periods[tile], count, weights_of(weights, tile))
    posteriors = np.exp(log_posteriors)
    shares = power_sums(posteriors, periods, count, weights)
    undated_shares = power_sums(undated_posteriors(classifier, posteriors, inputs), periods, count, weights)
    kept = KeptPosteriors.of(classifier, log_posteriors, is_labelled)
    return _Counted(counts, spans, sums, shares, undated_shares), kept
