"""Each period of a table against the reference: what moved, and what that did to the scores."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from oddsmith.classifier.drift.bins import Binning
from oddsmith.classifier.drift.observing import (
    Aspect,
    Observations,
    Observer,
    column_log_odds,
    observe_scores,
    observe_vectors,
)
from oddsmith.classifier.drift.posteriors import KeptPosteriors
from oddsmith.classifier.drift.reference import ReferenceSummary
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.table import Table
from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.engine.data import Inputs
from oddsmith.engine.drift import HistogramDistance, compare_histograms
from oddsmith.engine.progress import Progress, no_progress
from oddsmith.errors import Notice

FALSE_ALARMS = 0.02
"""The chance of any alarm in a whole check, which is shared among its periods and aspects (Bonferroni)."""
PSI_WORTH_ACTING_ON = 0.1
LOG_ODDS_THAT_MATTER = 0.2


class Movement(NamedTuple):
    """Of a column, or of the scores, in each period. Only two classes have a `shift` in log-odds."""

    psi: Floats
    moved: Bools
    shift: Floats | None
    matters: Bools


@dataclass(frozen=True)
class Movements:
    scores: Movement
    columns: dict[str, Movement]
    posteriors: KeptPosteriors
    warnings: list[Notice]

    @cached_property
    def drifted(self) -> Bools:
        """(periods,)"""
        drifted: Bools = np.any(
            [each.moved & each.matters for each in (self.scores, *self.columns.values())], axis=0
        )
        return drifted


def compare_periods(
    classifier: Classifier,
    reference: ReferenceSummary,
    table: Table,
    periods: Ints,
    is_labelled: Bools,
    progress: Progress = no_progress,
) -> Movements:
    """`periods` has each row's, from 0, or -1 to leave it out."""
    sizes, observer = np.bincount(periods + 1)[1:], Observer(classifier, table, progress)
    all_bins = {aspect: histogram.bins for aspect, histogram in reference.histograms.items()}
    counts = {aspect: np.zeros((len(sizes), bins.count)) for aspect, bins in all_bins.items()}
    sums, posteriors = np.zeros((len(classifier.used_columns), len(sizes))), []
    step = partial(_count, classifier, all_bins, len(sizes))
    ends = np.cumsum(table.partition_sizes)[:-1]
    for own in observer.apply(step, np.split(periods, ends), np.split(is_labelled, ends)):
        for aspect, own_counts in own.counts.items():
            counts[aspect] += own_counts
        with np.errstate(invalid="ignore"):
            sums += own.sums
        posteriors.append(own.posteriors)

    differences: dict[str | None, list[HistogramDistance]] = defaultdict(list)
    for aspect, histogram in reference.histograms.items():
        differences[aspect.column].append(compare_histograms(histogram.reference, counts[aspect]))
    level, has_shifts = FALSE_ALARMS / (len(counts) * len(sizes)), classifier.positive is not None
    with np.errstate(invalid="ignore"):
        shifts = sums / sizes - reference.means[:, None] if has_shifts else sums
        total = shifts.sum(axis=0)

    def movement(column: str | None, shift: Floats, deviation: float) -> Movement:
        psi, p_values = np.swapaxes(differences[column], 0, 1)
        moved = ((psi >= PSI_WORTH_ACTING_ON) & (p_values < level)).any(axis=0)
        # What is infinite gives NaN, and matters.
        matters = ~(np.maximum(deviation, np.abs(shift)) < LOG_ODDS_THAT_MATTER)
        return Movement(psi.max(axis=0), moved, shift if has_shifts else None, matters)

    parts = zip(classifier.used_columns, shifts, reference.deviations, strict=True)
    columns = {name: movement(name, shift, deviation) for name, shift, deviation in parts}
    return Movements(
        movement(None, total, math.inf), columns, KeptPosteriors.joined(posteriors), observer.warnings
    )


class _Counted(NamedTuple):
    """Of a partition: (periods, bins) `counts`, and (used columns, periods) `sums` of log-odds."""

    counts: dict[Aspect, Ints]
    sums: Floats
    posteriors: KeptPosteriors


def _count(
    classifier: Classifier,
    all_bins: Mapping[Aspect, Binning],
    count: int,
    log_posteriors: Floats,
    inputs: Inputs,
    cells: Observations,
    periods: Ints,
    is_labelled: Bools,
) -> _Counted:
    """The rows that are left out go to one more period, which is then dropped."""
    rows, periods = len(periods), np.where(periods < 0, count, periods)
    counts = {}
    for aspect, values in (
        cells | observe_vectors(classifier, inputs) | observe_scores(classifier, inputs, rows)
    ).items():
        bins = all_bins[aspect]
        flat = np.bincount(periods * bins.count + bins.codes(values), minlength=(count + 1) * bins.count)
        counts[aspect] = flat.reshape(count + 1, -1)[:count]
    sums = np.zeros((len(classifier.used_columns), count + 1))
    for tile, parts in column_log_odds(classifier, inputs, rows) if classifier.positive is not None else ():
        own = periods[tile]
        by_period = sparse.csr_array((np.ones(len(own)), own, np.arange(len(own) + 1)), (len(own), count + 1))
        with np.errstate(invalid="ignore"):
            sums += parts[:, 0] @ by_period
    return _Counted(counts, sums[:, :count], KeptPosteriors.of(classifier, log_posteriors, is_labelled))
