"""The sample of a reference that sets a check's bins, both as it is and as new rows would look."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from oddsmith.classifier.drift import bins
from oddsmith.classifier.drift.baseline import MOST_SAMPLE_CELLS
from oddsmith.classifier.drift.bins import BinnedSample
from oddsmith.classifier.drift.cross_fitting import CrossFitted
from oddsmith.classifier.drift.observing import Aspect, Observations, ScoredRows
from oddsmith.classifier.drift.vectors import TopicSpace, of_novelty
from oddsmith.classifier.features.vectors import vector_features
from oddsmith.classifier.model import Classifier
from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.engine.drift import SampleMean, count_in_bins, effective_counts

_MOST_SAMPLE_ROWS = 100_000
_FEWEST_SAMPLE_ROWS = 1000


def choose_rows(classifier: Classifier, rows: int) -> Ints:
    """Choose the ascending rows of the sample: as many as memory allows."""
    dimensions = sum(each.reader.width for each in vector_features(classifier.features))
    width = len(classifier.columns) + len(classifier.classes) + dimensions
    most = np.clip(MOST_SAMPLE_CELLS // width, _FEWEST_SAMPLE_ROWS, _MOST_SAMPLE_ROWS)
    return np.sort(np.random.default_rng(0).choice(rows, min(rows, most), replace=False))


@dataclass(frozen=True)
class ReferenceSample:
    """Holds the sampled rows as they are `observed`, and `as_new`, with any cross-fitted scores merged in.

    Only the `kept` rows of `as_new` count.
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
            {aspect: merged(scored.observed[aspect], each) for aspect, each in observed.items()},
            merged(scored.log_posteriors, log_posteriors),
            merged(scored.parts, parts),
        )
        return cls(rows, scored.observed, as_new, held_out.kept)

    @property
    def is_cross_fitted(self) -> bool:
        return bool(self.as_new.observed)

    @cached_property
    def binned(self) -> dict[Aspect, BinnedSample]:
        new = self.as_new.observed
        return {
            aspect: _binned(aspect, [new[aspect], values] if aspect in new else [values])
            for aspect, values in self.observed.items()
            if aspect.kind != "topic"
        }

    @cached_property
    def topics(self) -> dict[Aspect, TopicSpace]:
        return {
            aspect: TopicSpace.of(each) for aspect, each in self.observed.items() if aspect.kind == "topic"
        }

    def histograms(self, weights: Floats | None) -> dict[Aspect, Floats]:
        """Return each aspect's (variants, bins) effective counts, under the sampled rows' weights."""
        found, groups = {}, np.zeros(len(self.rows), int)
        for aspect, (binning, (first, *others), design_effect) in self.binned.items():
            variants = np.where(self.kept, first, -1) if aspect in self.as_new.observed else first, *others
            sums = (count_in_bins(groups, each, (1, binning.count), weights) for each in variants)
            found[aspect] = np.concatenate(list(map(effective_counts, sums))) / design_effect
        return found

    def directions(self, weights: Floats | None) -> dict[Aspect, tuple[SampleMean, float]]:
        """Return the mean direction of each column of vectors, and its effective dimensions."""
        found = {}
        for aspect, space in self.topics.items():
            groups = np.where(np.isin(np.arange(len(self.rows)), space.others), 0, -1)
            found[aspect] = (
                SampleMean.of(space.sums(self.observed[aspect], groups, 1, weights)),
                space.dimensions,
            )
        return found


def _binned(aspect: Aspect, variants: Sequence[Any]) -> BinnedSample:
    if aspect.kind == "text":
        return bins.of_texts(variants[0])
    if aspect.kind == "novelty":
        return of_novelty(variants[0])
    return bins.of_levels(*variants) if aspect.kind in ("level", "best class") else bins.of_numbers(*variants)
