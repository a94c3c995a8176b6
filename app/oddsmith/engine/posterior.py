"""From a model's scores to its final posteriors: calibration first, then any priors that were given."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oddsmith.engine.arrays import Bools, Floats, log_frequencies, log_normalise
from oddsmith.engine.calibration import Calibration


@dataclass(frozen=True)
class Posterior:
    """`class_counts` and `priors` are (classes, 1). Leave-one-out gives each row its own weights."""

    class_counts: Floats
    priors: Floats | None = None
    calibration: Calibration | None = None

    @cached_property
    def log_frequencies(self) -> Floats:
        return log_frequencies(self.class_counts)

    @cached_property
    def log_priors(self) -> Floats:
        """A class that had no training rows has no likelihood, and so gets no prior."""
        if self.priors is None:
            return self.log_frequencies
        possible = self.priors * (self.class_counts > 0)
        return log_frequencies(np.where(possible.any(axis=0), possible, self.class_counts))

    @cached_property
    def prior_shift(self) -> Floats:
        """What turns scores under the training frequencies into scores under the priors."""
        return self.log_priors - np.where(self.class_counts > 0, self.log_frequencies, 0)

    def of(self, scores: Floats) -> tuple[Floats, Bools]:
        """The log-posteriors of (classes, rows) scores, and the rows that no class can produce.

        Under priors π in place of the training frequencies f, p(k | x) ∝ p_f(k | x) · πₖ / fₖ (Saerens,
        Latinne and Decaestecker, 2002). A row that no class can produce gets the priors.
        """
        if self.calibration is not None:
            unusable = ~np.isfinite(np.maximum.reduce(scores))
            if has_unusable := np.count_nonzero(unusable):
                scores = np.where(unusable, self.log_frequencies, scores)
            scores = self.calibration.apply(log_normalise(scores)) + self.prior_shift
            if has_unusable:
                scores[:, unusable] = -np.inf
        elif self.priors is not None:
            scores = scores + self.prior_shift
        impossible = ~np.isfinite(np.maximum.reduce(scores))
        if np.count_nonzero(impossible):
            scores = np.where(impossible, self.log_priors, scores)
        return log_normalise(scores), impossible
