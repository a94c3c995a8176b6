"""From a model's scores to its final posteriors: calibration first, then any priors that were given."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oddsmith.engine.arrays import Bools, Floats, log_normalise
from oddsmith.engine.calibration import Calibration
from oddsmith.engine.naive_bayes import log_frequencies


@dataclass(frozen=True)
class Posterior:
    """`class_weights` and `priors` are (classes, 1). Leave-one-out gives each row its own weights."""

    class_weights: Floats
    priors: Floats | None = None
    calibration: Calibration | None = None

    @cached_property
    def log_frequencies(self) -> Floats:
        return log_frequencies(self.class_weights)

    @cached_property
    def log_priors(self) -> Floats:
        """A class that had no training rows has no likelihood, and so gets no prior."""
        if self.priors is None:
            return self.log_frequencies
        return log_frequencies(self.priors * (self.class_weights > 0))

    @cached_property
    def prior_shift(self) -> Floats:
        """What turns scores under the training frequencies into scores under the priors."""
        return self.log_priors - np.where(self.class_weights > 0, self.log_frequencies, 0)

    def of(self, scores: Floats) -> tuple[Floats, Bools]:
        """The (classes, rows) log-posteriors, and the rows that no class can produce: they get the priors."""
        impossible = ~np.isfinite(np.maximum.reduce(scores))
        any_impossible = np.count_nonzero(impossible)
        if any_impossible:
            scores = np.where(impossible, self.log_frequencies, scores)
        if self.calibration is not None:
            scores = self.calibration.apply(log_normalise(scores)) + self.prior_shift
        elif self.priors is not None:
            scores = scores + self.prior_shift
        if any_impossible:
            scores = np.where(impossible, self.log_priors, scores)
        return log_normalise(scores), impossible
