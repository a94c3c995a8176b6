"""This module summarises the reference: the rows with which a drift check compares later ones."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from oddsmith.classifier.drift.baseline import MOST_SAMPLE_CELLS, Baseline, LabelledRows
from oddsmith.classifier.drift.bins import (
    BinnedSample,
    Binning,
    TopicSpace,
    bin_levels,
    bin_novelty,
    bin_numbers,
    bin_texts,
)
from oddsmith.classifier.drift.cross_fitting import CrossFitted, cross_fit_sample
from oddsmith.classifier.drift.hours import bin_hours
from oddsmith.classifier.drift.labelling import (
    WeightedSides,
    find_labels,
    no_labels,
    positive_weights,
    reference_weightings,
    weights_of,
)
from oddsmith.classifier.drift.observing import (
    DriftVariable,
    Observations,
    Observer,
    ScoredRows,
    column_log_odds,
    observe_all,
    undated_posteriors,
)
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.table import Table
from oddsmith.classifier.task.recency import recency_in_table
from oddsmith.classifier.terms.vectors import vector_features
from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.engine.data import Inputs
from oddsmith.engine.drift import SampleMean, count_in_bins, effective_counts, power_sums
from oddsmith.engine.partitions import by_partition, split_by_partition
from oddsmith.engine.progress import Progress, no_progress, stage
from oddsmith.errors import DataWarning, InvalidInputError
from oddsmith.tabular.column_types.registry import type_of

_MOST_SAMPLE_ROWS = 100_000
_FEWEST_SAMPLE_ROWS = 1000
# A reference's own outcomes set the classes' baseline only if this share of its rows have one.
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class WeightedReference:
    """A WeightedReference describes the reference under one weighting of its rows.

    The axis of variants has the rows as new ones would look (scored out of fold), and then as they are.
    histograms: (variants, bins) effective counts of a sample.
    directions: each vector column's (axes, 1) mean direction, and its effective number of dimensions.
    parts: (variants, used columns, 1) means of each column's contribution to the log-odds.
    shares: (variants, classes, 1) mean posteriors.
    undated_shares: (1, classes, 1) means of the `undated_posteriors`, which are never scored out of fold.
    """

    histograms: dict[DriftVariable, Floats]
    directions: dict[DriftVariable, tuple[SampleMean, float]]
    parts: SampleMean
    shares: SampleMean
    undated_shares: SampleMean
    baseline: Baseline


@dataclass(frozen=True)
class ReferenceSummary:
    """A ReferenceSummary holds the reference's bins, and its statistics under each plausible weighting.

    `outputs` has, for each used column, the output of `column_log_odds` in which the column varies most.
    """

    bins: dict[DriftVariable, Binning]
    topics: dict[DriftVariable, TopicSpace]
    outputs: Ints
    weightings: list[WeightedReference]
    row_count: int
    warnings: list[DataWarning]


def describe_reference(
    classifier: Classifier,
    table: Table,
    progress: Progress,
    *,
    cross_fit: bool,
    trained_on: Table | None = None,
    weighted: WeightedSides = "reference",
) -> ReferenceSummary:
    """Summarise a reference. With `cross_fit`, rows that the model learned are scored out of fold.

    The learned rows are those in `trained_on`. Without that table, the whole reference counts as learned if
    the model's log loss on it is below that of fits which left its rows out.
    """
    rows, observer = sum(table.partition_sizes), Observer(classifier, table, stage(progress, 0, 0.3))
    labels = no_labels(classifier, table).codes
    with suppress(InvalidInputError):  # a reference needs no labels
        labels = find_labels(classifier, table)[0].codes
    weightings = reference_weightings(classifier, table, labels, weighted)
    if trained_on is table and (shown := _training_weights(classifier, table, labels)) is not None:
        weightings = [np.array([shown, shown**2]) * (1 if each is None else each) for each in weightings]
    chosen = _choose_rows(classifier, rows)
    pieces, *sums = zip(
        *observer.apply(
            partial(_summarise, classifier),
            by_partition(chosen, table.partition_sizes),
            *(split_by_partition(positive_weights(each), table.partition_sizes) for each in weightings),
        ),
        strict=True,
    )
    scored, held_out = ScoredRows.joined(pieces), None
    if cross_fit:
        held_out = cross_fit_sample(classifier, trained_on or table, table, chosen, stage(progress, 0.3, 1))
    if held_out and trained_on is None and not held_out.is_less_right_than(scored, labels[chosen]):
        held_out = None
    sample = _ReferenceSample.of(chosen, scored, held_out)
    with np.errstate(all="ignore"):
        parts, shares, undated_shares = (np.sum(each, axis=0) for each in sums)
    outputs = SampleMean.of(parts[0]).variance.argmax(axis=1)
    parts = parts[..., np.arange(len(outputs)), outputs, None]
    describe = partial(_describe, classifier, sample, labels)
    described = list(map(describe, weightings, parts, shares, undated_shares))
    if not described[0].baseline.is_of_reference and trained_on is not None and trained_on is not table:
        # The reference is not fully labelled, so the baseline comes from the training rows instead.
        own = describe_reference(classifier, trained_on, no_progress, cross_fit=True, weighted=weighted)
        baseline = replace(own.weightings[0].baseline, is_of_reference=False)
        described = [replace(each, baseline=baseline) for each in described]
    all_bins = {variable: each.bins for variable, each in sample.binned.items()}
    return ReferenceSummary(all_bins, sample.topics, outputs, described, rows, observer.warnings)


def _training_weights(classifier: Classifier, table: Table, labels: Ints) -> Floats | None:
    """Weight the rows of a model's own training table by how like them later rows should be."""
    # A model with a half-life was made for the newest of its rows.
    if (recency := recency_in_table(table, classifier.recipe, labels)) is not None:
        return recency
    # Unlabelled texts often come without the other columns, which says nothing of the traffic.
    unlabelled = np.count_nonzero(labels < 0) if classifier.encoder else 0
    profiles = (each.profile for each in table.columns if each.name in classifier.used_columns)
    are_bare = 0 < unlabelled < len(labels) and any(
        each and 2 * each.missing > unlabelled for each in profiles
    )
    return (labels >= 0).astype(np.float64) if are_bare else None


def _choose_rows(classifier: Classifier, rows: int) -> Ints:
    """Choose the ascending rows of the sample: as many as memory allows."""
    dimensions = sum(each.reader.width for each in vector_features(classifier.features))
    width = len(classifier.columns) + len(classifier.classes) + dimensions
    most = np.clip(MOST_SAMPLE_CELLS // width, _FEWEST_SAMPLE_ROWS, _MOST_SAMPLE_ROWS)
    return np.sort(np.random.default_rng(0).choice(rows, min(rows, most), replace=False))


@dataclass(frozen=True)
class _ReferenceSample:
    """A _ReferenceSample holds some rows, both as they were `observed` and as new rows would look.

    In `as_new`, cross-fitted scores replace the model's own, and only the `kept` rows count.
    """

    rows: Ints
    observed: Observations
    as_new: ScoredRows
    kept: Bools

    @classmethod
    def of(cls, rows: Ints, scored: ScoredRows, held_out: CrossFitted | None) -> Self:
        if held_out is None:
            return cls(rows, scored.observed, scored._replace(observed={}), np.ones(len(rows), bool))

        def merged(own: Floats, others: Floats) -> Floats:
            own = own.copy()
            own[..., held_out.places] = others[..., held_out.sources]
            return own

        observed, log_posteriors, parts = held_out.scored
        as_new = ScoredRows(
            {variable: merged(scored.observed[variable], each) for variable, each in observed.items()},
            merged(scored.log_posteriors, log_posteriors),
            merged(scored.parts, parts),
        )
        return cls(rows, scored.observed, as_new, held_out.kept)

    @property
    def is_cross_fitted(self) -> bool:
        return bool(self.as_new.observed)

    @cached_property
    def binned(self) -> dict[DriftVariable, BinnedSample]:
        new = self.as_new.observed
        return {
            variable: _binned(variable, [new[variable], values] if variable in new else [values])
            for variable, values in self.observed.items()
            if variable.kind != "topic"
        }

    @cached_property
    def topics(self) -> dict[DriftVariable, TopicSpace]:
        return {
            variable: TopicSpace.of(each)
            for variable, each in self.observed.items()
            if variable.kind == "topic"
        }

    def histograms(self, weights: Floats | None) -> dict[DriftVariable, Floats]:
        """Return each variable's (variants, bins) effective counts, under the sampled rows' weights."""
        found, groups = {}, np.zeros(len(self.rows), int)
        for variable, (binning, (first, *others), design_effect) in self.binned.items():
            variants = np.where(self.kept, first, -1) if variable in self.as_new.observed else first, *others
            sums = (count_in_bins(groups, each, (1, binning.count), weights) for each in variants)
            found[variable] = np.concatenate(list(map(effective_counts, sums))) / design_effect
        return found

    def directions(self, weights: Floats | None) -> dict[DriftVariable, tuple[SampleMean, float]]:
        """Return the mean direction of each column of vectors, and its effective dimensions."""
        found = {}
        for variable, space in self.topics.items():
            groups = np.where(np.isin(np.arange(len(self.rows)), space.others), 0, -1)
            found[variable] = (
                SampleMean.of(space.sums(self.observed[variable], groups, 1, weights)),
                space.dimensions,
            )
        return found


def _binned(variable: DriftVariable, variants: Sequence[Any]) -> BinnedSample:
    if variable.kind == "text":
        return bin_texts(variants[0])
    if variable.kind == "hour":
        return bin_hours(variants[0])
    if variable.kind == "novelty":
        return bin_novelty(variants[0])
    return bin_levels(*variants) if variable.kind in ("level", "best class") else bin_numbers(*variants)


def _describe(
    classifier: Classifier,
    sample: _ReferenceSample,
    labels: Ints,
    weights: Floats | None,
    parts: Floats,
    shares: Floats,
    undated_shares: Floats,
) -> WeightedReference:
    """Describe the reference under one weighting, given the three `power_sums` of `_summarise`."""
    own, as_new = weights_of(positive_weights(weights), sample.rows), sample.as_new
    new_parts, new_shares, groups = parts, shares, np.where(sample.kept, 0, -1)
    if sample.is_cross_fitted:
        new_parts = np.where(
            _is_refitted(classifier)[:, None], power_sums(as_new.parts, groups, 1, own), parts
        )
        new_shares = power_sums(np.exp(as_new.log_posteriors), groups, 1, own)
    means = SampleMean.of(np.stack([new_shares, shares], axis=2))
    codes = np.where(sample.kept, labels[sample.rows], -1)
    outcomes = LabelledRows.of(classifier, as_new.log_posteriors, codes, weights_of(weights, sample.rows))
    if len(np.unique(outcomes.labels)) > 1:
        baseline = Baseline.of(outcomes, is_of_reference=bool(np.mean(labels >= 0) >= _NEARLY_ALL))
    else:
        baseline = Baseline.of_training_counts(classifier, means.mean[0, :, 0], means.variance[0, :, 0])
    both_parts = SampleMean.of(np.stack([new_parts, parts], axis=2))
    histograms, undated_means = sample.histograms(own), SampleMean.of(undated_shares[:, :, None])
    return WeightedReference(histograms, sample.directions(own), both_parts, means, undated_means, baseline)


def _summarise(
    classifier: Classifier,
    log_posteriors: Floats,
    inputs: Inputs,
    cells: Observations,
    sample: Ints,
    *weightings: Floats | None,
) -> tuple[ScoredRows, Floats, Floats, Floats]:
    """Return a partition's sampled rows, and all its rows' `power_sums` under each weighting.

    Those of the parts are (weightings, 2, 3, used columns, outputs). Those of the posteriors, and of the
    undated posteriors, are (weightings, 2, 3, classes, 1).
    """
    rows, sampled, sums = log_posteriors.shape[1], [], np.zeros(())
    is_sampled = np.isin(np.arange(rows), sample)

    def sums_of(values: Floats, tile: slice = slice(None)) -> Floats:
        groups = np.zeros(values.shape[1], int)
        return np.array([power_sums(values, groups, 1, weights_of(each, tile)) for each in weightings])

    for tile, parts in column_log_odds(classifier, classifier.used_columns, inputs, rows):
        sampled.append(parts[:, 0, is_sampled[tile]])
        own = sums_of(parts.reshape(-1, parts.shape[2]), tile)
        with np.errstate(all="ignore"):
            sums = sums + own.reshape(*own.shape[:3], *parts.shape[:2])
    observed = {
        variable: values.take(sample) if variable.kind == "text" else values[sample]
        for variable, values in observe_all(classifier, inputs, cells, rows).items()
    }
    scored = ScoredRows(observed, log_posteriors[:, sample], np.concatenate(sampled, axis=1))
    posteriors = np.exp(log_posteriors)
    return scored, sums, sums_of(posteriors), sums_of(undated_posteriors(classifier, posteriors, inputs))


def _is_refitted(classifier: Classifier) -> Bools:
    """Mark the columns whose contributions to the log-odds are taken from the out-of-fold fits.

    A numeric column is never marked, since each fit centres it differently.
    """
    columns = (classifier.columns[name] for name in classifier.used_columns)
    return np.array(
        [classifier.positive is not None and not type_of(each).is_numeric for each in columns], bool
    )
