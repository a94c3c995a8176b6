"""This module holds the predictions that metrics are computed from, and how those were made."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.decisions import MaxLikelihood, MinConfidence, Rule, Threshold, log_odds
from oddsmith.engine.metrics.weights import EffectiveSize, MetricValues, as_whole_numbers

_BY_PREDICTION = (
    *("rows", "actual", "split", "groups", "weights", "observations"),
    *("log_posteriors", "posteriors", "score", "predicted"),
)


@dataclass(frozen=True, kw_only=True)
class Outcomes:
    """Outcomes holds tested predictions beside their actual classes: enough for any metric under any rule.

    The predictions are in any order, and a row appears once for each time it was tested.

    One entry a prediction:
      rows            its row in the dataset
      actual          its class; indices past the model's classes are labels that the model never saw
      split           its index into the arrays of splits; None if there is only one
      groups          its group's code, if rows come in groups
      weights         how much it counts in the metrics; None if every prediction counts 1
      observations    in a table of counts, how many it stands for; one that was tested k times counts 1/k
      log_posteriors  (classes, predictions); -inf for a class that the model did not train on
      posteriors      from another system: the same as it gave them, since exp(log(0.3)) is not quite 0.3
      score           from another system: higher means positive, on any scale
      predicted       from another system: the index of its action

    One entry a split (under leave-one-out, each row is a split):
      repeat, fold, train_rows
      test_rows       only where counts were shared among the splits; both sizes then count observations
      log_priors      (classes, splits), where the model has likelihoods

    Evaluations store each array under its name here.
    """

    rows: Ints
    actual: Ints
    split: Ints | None = None
    groups: Ints | None = None
    weights: Floats | None = None
    observations: Floats | None = None
    log_posteriors: Floats | None = None
    posteriors: Floats | None = None
    score: Floats | None = None
    predicted: Ints | None = None

    repeat: Ints = field(default_factory=lambda: np.zeros(1, np.int64))
    fold: Ints = field(default_factory=lambda: np.zeros(1, np.int64))
    train_rows: Ints = field(default_factory=lambda: np.zeros(1, np.int64))
    test_rows: Ints | None = None
    log_priors: Floats | None = None

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Put the parts' splits one after another, as the folds of one repeat. Each part needs `split`."""
        if len(parts) == 1:
            return parts[0]
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts], axis=-1)
            for name, first in vars(parts[0]).items()
            if first is not None
        }
        firsts = np.cumsum([0, *(part.split_count for part in parts)], dtype=np.int32)
        arrays["split"] = arrays["split"] + firsts[:-1].repeat([len(part) for part in parts])
        return cls(**arrays | {"fold": np.arange(firsts[-1])})

    def __len__(self) -> int:
        return len(self.actual)

    @property
    def split_count(self) -> int:
        return len(self.fold)

    def take(self, places: Ints) -> Self:
        """Return the predictions at these places, in that order."""
        arrays = {name: getattr(self, name) for name in _BY_PREDICTION}
        return replace(
            self, **{name: each.take(places, axis=-1) for name, each in arrays.items() if each is not None}
        )


@dataclass(frozen=True)
class Breakdown:
    """A Breakdown puts each prediction in one of `count` parts, such as the splits or the segments of `by`.

    It is like pandas's `groupby`, and lets one pass serve all the parts. `codes` is (predictions,), from 0.
    """

    codes: Ints
    count: int

    @classmethod
    def whole(cls, predictions: int) -> Self:
        return cls(np.zeros(predictions, np.int8), 1)

    def crossed(self, inner: "Breakdown | None") -> "Breakdown":
        """Divide each part again by `inner`.

        A (parts,) array of the result reshapes to (outer parts, inner parts).
        """
        if inner is None:
            return self
        count = self.count * inner.count
        # The narrowest type, since numpy sorts narrow integers in linear time.
        codes = self.codes.astype(np.min_scalar_type(-count - 1))
        codes *= inner.count
        codes += inner.codes
        return Breakdown(codes, count)

    @cached_property
    def sizes(self) -> Ints:
        if self.count == 1:
            return np.array([len(self.codes)])
        return np.bincount(self.codes, minlength=self.count)

    @cached_property
    def order(self) -> Ints:
        """Return the predictions' places sorted by part, keeping their order within each part."""
        return np.argsort(self.codes, kind="stable")

    def sums(self, values: Floats | None) -> Floats:
        """Return the (parts,) sums of a value for each prediction. With no values, return the counts."""
        if values is None:
            return self.sizes.astype(float)
        if self.count == 1:  # numpy's pairwise sum rounds less
            return np.array([values.sum()])
        return np.bincount(self.codes, values, self.count).astype(float)

    def weighted_sums(self, values: Floats, weights: Floats | None) -> Floats:
        """Return the (parts,) sums of values times weights. A value of no weight may be NaN or infinite."""
        return self.sums(values if weights is None else np.where(weights > 0, values, 0) * weights)

    def split(self, values: NDArray[Any]) -> list[NDArray[Any]]:
        return np.split(values[self.order], np.cumsum(self.sizes)[:-1])


class SplitDesign(StrEnum):
    """A SplitDesign says how an evaluation's splits relate, and so which intervals are valid."""

    EXCHANGEABLE = "exchangeable"  # one test set, or splits that are alike
    FORWARD = "forward"  # each split trains on more rows than the last, and tests on another period
    LEAVE_ONE_OUT = "leave_one_out"  # splits too small to be ranked apart


@dataclass(frozen=True)
class Experiment:
    """An Experiment is Outcomes together with how they were made, which decides what statistics are valid.

    `labels` counts the classes and then the labels that the model never saw.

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
        """Return the classes that are ranked against the rest: the positive one, or else all of them."""
        return list(range(self.classes)) if self.positive is None else [self.positive]

    @cached_property
    def splits(self) -> Breakdown | None:
        """Return the predictions' breakdown by split, or None if there is one split, or one for every row."""
        split, count = self.outcomes.split, self.outcomes.split_count
        return None if split is None or count == 1 or self.splits_are_rows else Breakdown(split, count)

    @property
    def test_to_train(self) -> float:
        """Return the test rows over the training rows, each summed over the splits."""
        tested = len(self.outcomes) if self.outcomes.test_rows is None else self.outcomes.test_rows.sum()
        return float(tested / self.outcomes.train_rows.sum())

    @property
    def weights(self) -> Floats | None:
        """Return the predictions' weights scaled to whole numbers, which is how every metric takes them."""
        return self._scaled_weights[0]

    def unscaled(self, total: float) -> float:
        """Return a sum of `weights` in the units that the rows gave them in."""
        return math.ldexp(total, -self._scaled_weights[1])

    @cached_property
    def _scaled_weights(self) -> tuple[Floats | None, int]:
        return (None, 0) if self.outcomes.weights is None else as_whole_numbers(self.outcomes.weights)

    @cached_property
    def effective_size(self) -> EffectiveSize:
        outcomes, weights = self.outcomes, self.weights
        if outcomes.observations is not None:
            return EffectiveSize(outcomes.observations)
        shares = 1 / np.bincount(outcomes.rows)[outcomes.rows] if outcomes.repeat.any() else None
        if weights is None:
            return EffectiveSize(shares)
        shared = weights if shares is None else weights * shares
        return EffectiveSize(shared, shared * weights)

    def sample(self, values: Floats, places: Ints | None = None) -> MetricValues:
        """Return the finite ones of the (predictions,) `values`, or of those at `places`, as a sample."""
        values = values if places is None else values[places]
        if self.weights is None:
            return MetricValues.of(values)
        is_finite = np.isfinite(values)
        kept = np.flatnonzero(is_finite) if places is None else places[is_finite]
        size = self.effective_size.over(lambda terms: np.sum(np.take(np.asarray(terms), kept)))
        return MetricValues(values[is_finite], float(size), self.weights[kept])

    def scores(self, class_index: int) -> Floats:
        """Return the scores that rank the rows for one class: log-odds, or another system's own scale."""
        if self.outcomes.posteriors is not None:
            # Another system's rounded posteriors need not add up to 1, so only this class's are used.
            own: Floats = special.logit(self.outcomes.posteriors[class_index])
            return own
        if self.outcomes.log_posteriors is not None:
            return log_odds(self.outcomes.log_posteriors, class_index)
        assert self.outcomes.score is not None
        return self.outcomes.score if class_index == self.positive else -self.outcomes.score

    def posteriors(self, class_index: int) -> Floats:
        """Return one class's posteriors, exactly as rules compare them and replies show them."""
        outcomes = self.outcomes
        assert outcomes.log_posteriors is not None
        given = outcomes.posteriors
        own: Floats = np.exp(outcomes.log_posteriors[class_index]) if given is None else given[class_index]
        return own

    def likeliest(self) -> tuple[Ints, Floats]:
        """Return each prediction's likeliest class, and that class's posterior."""
        log_posteriors, given = self.outcomes.log_posteriors, self.outcomes.posteriors
        assert log_posteriors is not None
        confidences = np.exp(log_posteriors.max(axis=0)) if given is None else given.max(axis=0)
        return log_posteriors.argmax(axis=0), confidences

    def actions(self, rule: Rule) -> Ints | None:
        """Return each prediction's action.

        Another system's own labels are kept, unless a threshold cuts its score.
        """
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
        """Return the (labels, actions) costs: the rule's loss matrix, or else zero-one.

        An unknown cost is NaN.
        """
        unseen = (0, self.labels - self.classes), (0, 0)
        if rule.loss is None:
            return np.pad(1 - np.eye(self.classes, rule.actions), unseen, constant_values=1)
        unknown = np.nan if rule.default_loss is None else rule.default_loss
        return np.pad(rule.loss, unseen, constant_values=unknown)
