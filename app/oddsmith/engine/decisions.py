"""A decision rule chooses an action for each row, from (classes, rows) log-posteriors.

The actions are the classes, in order, and then any extra ones, such as sending a case to review.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from oddsmith.engine.arrays import Bools, Floats, Ints, sum_in_order, tiles

# Taking the priors back out leaves equal likelihoods a few last bits apart.
_LIKELIHOOD_TIE = 1e-12


@dataclass(frozen=True)
class Rule(ABC):
    """A Rule chooses one of a number of `actions` for each row, and may know what each mistake costs.

    `loss` is (classes, actions). `default_loss` is the cost for a label that is none of the classes.
    """

    actions: int
    loss: Floats | None = field(default=None, kw_only=True)
    default_loss: float | None = field(default=None, kw_only=True)

    @abstractmethod
    def choose(self, log_posteriors: Floats, log_priors: Floats | None = None) -> Ints:
        """Return each row's action, or the first of any that tie. `log_priors` is (classes, 1 or rows)."""

    def expected_loss(self, log_posteriors: Floats) -> Floats | None:
        """Return each action's expected loss as (actions, rows), or None if the rule has no loss matrix."""
        return None if self.loss is None else _expected_loss(self.loss, log_posteriors)


@dataclass(frozen=True)
class MaxPosterior(Rule):
    """This rule chooses the maximum a posteriori class, argmaxₖ P(k | x), which makes the fewest errors."""

    def choose(self, log_posteriors: Floats, log_priors: Floats | None = None) -> Ints:
        if len(log_posteriors) == 2:  # many times quicker than numpy's argmax along a first axis
            is_second: Bools = log_posteriors[1] > log_posteriors[0]
            return is_second.view(np.int8)
        chosen: Ints = log_posteriors.argmax(axis=0)
        return chosen


@dataclass(frozen=True)
class MaxLikelihood(Rule):
    """This rule chooses the class argmaxₖ P(x | k), which by Bayes's rule is argmaxₖ P(k | x) / P(k)."""

    def choose(self, log_posteriors: Floats, log_priors: Floats | None = None) -> Ints:
        assert log_priors is not None
        # A class with no prior has no posterior either, and must stay at -inf rather than turn NaN.
        likelihoods = log_posteriors - np.where(log_priors > -np.inf, log_priors, 0)
        is_best = likelihoods >= likelihoods.max(axis=0) - _LIKELIHOOD_TIE
        chosen: Ints = is_best.argmax(axis=0)
        return chosen


@dataclass(frozen=True)
class Threshold(Rule):
    """This rule chooses the positive class when its posterior, or its log-odds, is at least `cut`."""

    positive: int
    cut: float
    on_log_odds: bool = False

    def choose(self, log_posteriors: Floats, log_priors: Floats | None = None) -> Ints:
        # The cut is never converted: it meets the very numbers that replies show, and so is exact.
        if self.on_log_odds:
            return self.choose_by_score(log_odds(log_posteriors, self.positive))
        return self.choose_by_score(np.exp(log_posteriors[self.positive]))

    def choose_by_score(self, scores: Floats) -> Ints:
        is_second: Bools = scores >= self.cut if self.positive == 1 else scores < self.cut
        return is_second.view(np.int8)


@dataclass(frozen=True)
class MinLoss(Rule):
    """The Bayes decision rule chooses the action of least expected loss, Σₖ loss[k, action] · P(k | x)."""

    def choose(self, log_posteriors: Floats, log_priors: Floats | None = None) -> Ints:
        assert self.loss is not None
        chosen: Ints = _expected_loss(self.loss, log_posteriors).argmin(axis=0)
        return chosen


@dataclass(frozen=True)
class MinConfidence(Rule):
    """This rule chooses the likeliest class if its posterior is at least `confidence`.

    Otherwise it abstains, by choosing the last action (Chow, 1970).
    """

    confidence: float

    def choose(self, log_posteriors: Floats, log_priors: Floats | None = None) -> Ints:
        return self.choose_by_confidence(log_posteriors.argmax(axis=0), np.exp(log_posteriors.max(axis=0)))

    def choose_by_confidence(self, likeliest: Ints, confidences: Floats) -> Ints:
        return np.where(confidences >= self.confidence, likeliest, self.actions - 1)


def top_classes(log_posteriors: Floats, count: int) -> tuple[Ints, Floats]:
    """Return each row's likeliest classes and their posteriors, both (count, rows).

    Ties go to the first class.
    """
    likeliest = np.argsort(-log_posteriors, axis=0, kind="stable")[:count]
    return likeliest, np.exp(np.take_along_axis(log_posteriors, likeliest, axis=0))


def log_odds(log_posteriors: Floats, class_index: int) -> Floats:
    """Return one class's ln(p / (1 - p)), which tells rows apart where their posteriors round to 1.

    log_posteriors: (classes, rows), normalised. The result is (rows,).
    """
    own: Floats = log_posteriors[class_index]
    if len(log_posteriors) == 2:
        against_other: Floats = own - log_posteriors[1 - class_index]
        return against_other
    with np.errstate(divide="ignore"):
        rest = np.log(-np.expm1(np.minimum(own, 0)))
    # Near certainty, 1 - p has lost its digits, and the rivals' own posteriors have not.
    certain = np.flatnonzero(own > -1e-3)
    rivals = np.delete(log_posteriors[:, certain], class_index, axis=0)
    rest[certain] = np.logaddexp.reduce(rivals, axis=0)
    against_rest: Floats = own - rest
    return against_rest


def _expected_loss(loss: Floats, log_posteriors: Floats) -> Floats:
    """Return lossᵀ · posteriors as (actions, rows).

    It avoids BLAS, whose rounding depends on a row's position.
    """
    rows = log_posteriors.shape[1]
    expected = np.empty((loss.shape[1], rows))
    for tile in tiles(rows, loss.size):
        expected[:, tile] = sum_in_order(loss[:, :, None] * np.exp(log_posteriors[:, None, tile]))
    return expected
