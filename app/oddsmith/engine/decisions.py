"""Decision rules: from log-posteriors, laid out (classes, rows), to an action for each row.

The actions are the classes, in order, and then any extra ones, such as sending a case to review.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from oddsmith.engine.arrays import Bools, Floats, Ints, sum_in_order, tiles

# Taking the priors back out leaves equal likelihoods a few last bits apart.
LIKELIHOOD_TIE = 1e-12


@dataclass(frozen=True)
class Rule(ABC):
    """`loss` is (classes, actions). `default_loss` is the cost for a label that is none of the classes."""

    actions: int
    loss: Floats | None = field(default=None, kw_only=True)
    default_loss: float | None = field(default=None, kw_only=True)

    @abstractmethod
    def choose(self, log_posteriors: Floats, log_priors: Floats | None = None) -> Ints:
        """Each row's action, the first of any that tie. `log_priors` is (classes, 1 or rows)."""

    def expected_loss(self, log_posteriors: Floats) -> Floats | None:
        """(actions, rows), if the rule has a loss matrix."""
        return None if self.loss is None else _expected_loss(self.loss, log_posteriors)


@dataclass(frozen=True)
class MaxPosterior(Rule):
    def choose(self, log_posteriors: Floats, log_priors: Floats | None = None) -> Ints:
        chosen: Ints = log_posteriors.argmax(axis=0)
        return chosen


@dataclass(frozen=True)
class MaxLikelihood(Rule):
    def choose(self, log_posteriors: Floats, log_priors: Floats | None = None) -> Ints:
        assert log_priors is not None
        # A class with no prior has no posterior either, and must stay at -inf rather than turn NaN.
        likelihoods = log_posteriors - np.where(log_priors > -np.inf, log_priors, 0)
        chosen: Ints = (likelihoods >= likelihoods.max(axis=0) - LIKELIHOOD_TIE).argmax(axis=0)
        return chosen


@dataclass(frozen=True)
class Threshold(Rule):
    """The positive class when its posterior, or else its log-odds, is at least `cut`."""

    positive: int
    cut: float
    on_log_odds: bool = False

    def choose(self, log_posteriors: Floats, log_priors: Floats | None = None) -> Ints:
        # The cut is never converted: it meets the very numbers that replies show, and so is exact.
        if self.on_log_odds:
            return self.choose_by_score(log_odds(log_posteriors, self.positive))
        return self.choose_by_score(np.exp(log_posteriors[self.positive]))

    def choose_by_score(self, scores: Floats) -> Ints:
        is_second: Bools = scores >= self.cut if self.positive else scores < self.cut
        return is_second.view(np.int8)


@dataclass(frozen=True)
class MinLoss(Rule):
    def choose(self, log_posteriors: Floats, log_priors: Floats | None = None) -> Ints:
        assert self.loss is not None
        chosen: Ints = _expected_loss(self.loss, log_posteriors).argmin(axis=0)
        return chosen


def log_odds(log_posteriors: Floats, of: int) -> Floats:
    """One class's log-odds against all the others, which tell rows apart where posteriors round to 1."""
    own: Floats = log_posteriors[of]
    if len(log_posteriors) == 2:
        against_other: Floats = own - log_posteriors[1 - of]
        return against_other
    with np.errstate(divide="ignore"):
        rest = np.log(-np.expm1(np.minimum(own, 0)))
    # Near certainty, 1 - p has lost its digits, and the rivals' own posteriors have not.
    certain = np.flatnonzero(own > -1e-3)
    rest[certain] = np.logaddexp.reduce(np.delete(log_posteriors[:, certain], of, axis=0), axis=0)
    against_rest: Floats = own - rest
    return against_rest


def _expected_loss(loss: Floats, log_posteriors: Floats) -> Floats:
    rows = log_posteriors.shape[1]
    expected = np.empty((loss.shape[1], rows))
    for tile in tiles(rows, loss.size):
        expected[:, tile] = sum_in_order(loss[:, :, None] * np.exp(log_posteriors[:, None, tile]))
    return expected
