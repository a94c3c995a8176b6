"""A penalty is added to the log loss to keep the weights small.

The intercept, weight 0, is never penalised.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from oddsmith.engine.arrays import Bools, Floats, add_multiple

_L2_PATH = 1, 0.1, 0.01, 0.001
_L1_PATH = 16, 4
_FAINT = 1e-5


@dataclass(frozen=True)
class Penalty:
    """A Penalty is the elastic net Σ (l2 / 2) · w² + l1 · |w| (Zou and Hastie, 2005), and may fix signs.

    It is scikit-learn's with C = 1 / (l1 + l2) and l1_ratio = l1 / (l1 + l2). Weights are (fits, regressors,
    outputs). `l2` is one number, or one for each regressor. `signs` has 1 for each regressor with w ≥ 0, -1
    for w ≤ 0, and else 0.
    """

    l2: float | Floats
    l1: float = 0
    signs: Floats | None = None

    @property
    def is_zero(self) -> bool:
        """Say whether there is no penalty.

        Only then is a fit the maximum likelihood, with reference levels.
        """
        return not (self.l1 or np.any(self.l2))

    @property
    def is_faint(self) -> bool:
        """Say whether the ridge is so weak that a converged fit may still depend on its start.

        It can do so by up to √(tolerance / l2).
        """
        return bool(np.min(self.l2) < _FAINT)

    @property
    def is_smooth(self) -> bool:
        """Say whether the penalty is differentiable. A lasso or a fixed sign gives it a corner at 0."""
        return not self.l1 and self.signs is None

    def value(self, weights: Floats) -> Floats:
        """Return each fit's penalty, as (fits,)."""
        penalised = weights[:, 1:]
        if np.ndim(self.l2):
            ridge = np.einsum("fto,fto,t->f", penalised, penalised, np.asarray(self.l2)[1:]) / 2
        else:
            ridge = self.l2 / 2 * np.einsum("fto,fto->f", penalised, penalised)
        total: Floats = ridge + self.l1 * np.abs(penalised).sum(axis=(1, 2)) if self.l1 else ridge
        return total

    def add_ridge(self, total: Floats, weights: Floats) -> Floats:
        """Add l2 · w to `total` in place. That is both the ridge's gradient at w and its Hessian times w."""
        intercepts = total[:, 0].copy()
        if np.ndim(self.l2):
            total += np.asarray(self.l2)[:, None] * weights
        else:
            add_multiple(total, float(self.l2), weights)
        total[:, 0] = intercepts
        return total

    def curvature(self, regressors: int) -> Floats:
        """Return the (regressors,) diagonal of the ridge's Hessian, which is the same for every output."""
        diagonal = np.full(regressors, self.l2, np.float64)
        diagonal[0] = 0
        return diagonal

    def pseudo_gradient(self, gradient: Floats, weights: Floats) -> Floats:
        """Return the least subgradient (Andrew and Gao, 2007), from the gradient g of the smooth part.

        Away from 0 it is g + l1 · sign(w). At 0 it is g shrunk by l1, or 0 if no allowed move goes downhill.
        """
        if self.is_smooth:
            return gradient
        at_zero = np.sign(gradient) * np.maximum(np.abs(gradient) - self.l1, 0)
        if self.signs is not None:
            at_zero[at_zero * self.signs[:, None] > 0] = 0
        slopes = np.where(weights == 0, at_zero, gradient + self.l1 * np.sign(weights))
        slopes[:, 0] = gradient[:, 0]
        return slopes

    def orthant(self, weights: Floats, pseudo_gradient: Floats) -> tuple[Bools, Floats]:
        """Return the weights that may move in one step, and the sign that each must keep (0 for any)."""
        has_corner = np.full(weights.shape[1], bool(self.l1))
        if self.signs is not None:
            has_corner |= self.signs != 0
        has_corner[0] = False
        sides = np.where(weights == 0, -np.sign(pseudo_gradient), np.sign(weights))
        return (sides != 0) | ~has_corner[:, None], sides * has_corner[:, None]

    def project(self, moved: Floats, weights: Floats, pseudo_gradient: Floats) -> Floats:
        """Set to exactly 0 any weight that a step from `weights` took past its corner."""
        if self.is_smooth:
            return moved
        _, sides = self.orthant(weights, pseudo_gradient)
        return np.where(moved * sides < 0, 0, moved)

    def continuation(self) -> list[Self]:
        """Return stronger penalties, the strongest first, whose optima lead towards this one's."""
        if self.l1:
            return [replace(self, l1=factor * self.l1) for factor in _L1_PATH]
        return [replace(self, l2=l2) for l2 in _L2_PATH if l2 > 2 * np.max(self.l2)]
