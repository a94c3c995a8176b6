"""What is added to the log loss to keep the weights small. The intercept, term 0, is never penalised."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from oddsmith.engine.arrays import Floats, add_multiple

_CONTINUATION = 1, 0.1, 0.01, 0.001


@dataclass(frozen=True)
class Penalty:
    """The ridge penalty (l2 / 2) · Σ w², which is scikit-learn's with C = 1 / l2.

    Weights are (fits, terms, outputs).
    """

    l2: float

    @property
    def is_zero(self) -> bool:
        """Only then is a fit the maximum of the likelihood, with reference levels and Wald's p-values."""
        return self.l2 == 0

    def value(self, weights: Floats) -> Floats:
        """(fits,)"""
        squares: Floats = np.einsum("fto,fto->f", weights[:, 1:], weights[:, 1:])
        return self.l2 / 2 * squares

    def add_gradient(self, total: Floats, weights: Floats) -> Floats:
        """Adds l2 · w in place. The penalty is quadratic, so that is also its Hessian times w."""
        intercepts = total[:, 0].copy()
        add_multiple(total, self.l2, weights)
        total[:, 0] = intercepts
        return total

    def curvature(self, terms: int) -> Floats:
        """(terms,): the diagonal of its Hessian, which is the same for every output."""
        diagonal = np.full(terms, float(self.l2))
        diagonal[0] = 0
        return diagonal

    def continuation(self) -> list[Self]:
        """Stronger penalties, the strongest first, whose optima lead towards this one's."""
        return [replace(self, l2=l2) for l2 in _CONTINUATION if l2 > 2 * self.l2]
