"""Predictions together with how they were made, which settles what may be said about them."""

import math
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np
from scipy import special

from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.decisions import MaxLikelihood, MinConfidence, Rule, Threshold, log_odds
from oddsmith.engine.metrics.division import Division
from oddsmith.engine.metrics.weights import EffectiveSize, Sample, as_whole_numbers
from oddsmith.engine.outcomes import Outcomes


class SplitDesign(StrEnum):
    EXCHANGEABLE = "exchangeable"  # one test set, or splits that are alike
    FORWARD = "forward"  # each split trains on more rows than the last, and tests on another period
    LEAVE_ONE_OUT = "leave_one_out"  # splits too small to be ranked apart


@dataclass(frozen=True)
class Experiment:
    """`labels` counts the classes and then the labels that the model never saw.

    `can_rank` is false where the scores come from fits that differ too much to be ranked together.
    """

    outcomes: Outcomes
    classes: int
    labels: int
    positive: int | None
    design: SplitDesign = SplitDesign.EXCHANGEABLE
    can_rank: bool = True

    @property
    def has_scores(self) -> bool:
        return self.outcomes.log_posteriors is not None or self.outcomes.score is not None

    @property
    def has_independent_rows(self) -> bool:
        return self.outcomes.groups is None and self.design is not SplitDesign.FORWARD

    @property
    def is_one_test_set(self) -> bool:
        return self.outcomes.split_count == 1 and self.has_independent_rows

    @property
    def splits_are_rows(self) -> bool:
        return self.design is SplitDesign.LEAVE_ONE_OUT and self.outcomes.groups is None

    @property
    def curve_classes(self) -> list[int]:
        """The positive class, or each class against the rest."""
        return list(range(self.classes)) if self.positive is None else [self.positive]

    @cached_property
    def splits(self) -> Division | None:
        """None if there is only one split, or one for every row."""
        split, count = self.outcomes.split, self.outcomes.split_count
        return None if split is None or count == 1 or self.splits_are_rows else Division(split, count)

    @property
    def test_to_train(self) -> float:
        """Test rows over training rows, each summed over the splits."""
        tested = len(self.outcomes) if self.outcomes.test_rows is None else self.outcomes.test_rows.sum()
        return float(tested / self.outcomes.train_rows.sum())

    @property
    def weights(self) -> Floats | None:
        """The predictions' weights as whole numbers, which is how every metric takes them."""
        return self._scaled_weights[0]

    def unscaled(self, total: float) -> float:
        """Return a sum of `weights` in the units that the rows gave them in."""
        return math.ldexp(total, -self._scaled_weights[1])

    @cached_property
    def _scaled_weights(self) -> tuple[Floats | None, int]:
        return (None, 0) if self.outcomes.weights is None else as_whole_numbers(self.outcomes.weights)

    @cached_property
    def effective_size(self) -> EffectiveSize:
        return EffectiveSize.of(self.outcomes, self.weights)

    def sample(self, values: Floats, places: Ints | None = None) -> Sample:
        """Return the finite ones of the (predictions,) `values`, or of those at `places`, as a sample."""
        values = values if places is None else values[places]
        if self.weights is None:
            return Sample.of(values)
        is_finite = np.isfinite(values)
        kept = np.flatnonzero(is_finite) if places is None else places[is_finite]
        size = self.effective_size.over(lambda terms: np.sum(np.take(np.asarray(terms), kept)))
        return Sample(values[is_finite], float(size), self.weights[kept])

    def scores(self, class_index: int) -> Floats:
        """What ranks the rows for one class: log-odds, or another system's own scale."""
        if self.outcomes.posteriors is not None:  # its own alone, since rounded ones need not add up to 1
            own: Floats = special.logit(self.outcomes.posteriors[class_index])
            return own
        if self.outcomes.log_posteriors is not None:
            return log_odds(self.outcomes.log_posteriors, class_index)
        assert self.outcomes.score is not None
        return self.outcomes.score if class_index == self.positive else -self.outcomes.score

    def posteriors(self, class_index: int) -> Floats:
        """The very numbers that a rule is held against, and that replies show."""
        outcomes = self.outcomes
        assert outcomes.log_posteriors is not None
        given = outcomes.posteriors
        own: Floats = np.exp(outcomes.log_posteriors[class_index]) if given is None else given[class_index]
        return own

    def likeliest(self) -> tuple[Ints, Floats]:
        """Each prediction's likeliest class, and that class's posterior."""
        log_posteriors, given = self.outcomes.log_posteriors, self.outcomes.posteriors
        assert log_posteriors is not None
        confidences = np.exp(log_posteriors.max(axis=0)) if given is None else given.max(axis=0)
        return log_posteriors.argmax(axis=0), confidences

    def actions(self, rule: Rule) -> Ints | None:
        """Each prediction's action. Another system's labels stand, unless a threshold cuts its score."""
        outcomes = self.outcomes
        if isinstance(rule, Threshold):
            is_on_score = rule.on_log_odds or outcomes.log_posteriors is None
            return rule.choose_by_score((self.scores if is_on_score else self.posteriors)(rule.positive))
        if outcomes.predicted is not None or outcomes.log_posteriors is None:
            return outcomes.predicted
        if isinstance(rule, MinConfidence):
            return rule.choose_by_confidence(*self.likeliest())
        priors = outcomes.log_priors
        if priors is not None and outcomes.split is not None and isinstance(rule, MaxLikelihood):
            priors = priors[:, outcomes.split]
        return rule.choose(outcomes.log_posteriors, priors)

    def costs(self, rule: Rule) -> Floats:
        """(labels, actions): the rule's loss matrix, else 1 for all but the right class. NaN if unknown."""
        unseen = (0, self.labels - self.classes), (0, 0)
        if rule.loss is None:
            return np.pad(1 - np.eye(self.classes, rule.actions), unseen, constant_values=1)
        unknown = np.nan if rule.default_loss is None else rule.default_loss
        return np.pad(rule.loss, unseen, constant_values=unknown)
