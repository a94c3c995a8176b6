"""The objective is the log loss summed over all partitions, plus the penalty, for several fits at once."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import iadd
from typing import Any, Self

import numpy as np
from scipy import sparse

from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.engine.logistic import loss
from oddsmith.engine.logistic.design import Design
from oddsmith.engine.logistic.low_rank import LargestParts
from oddsmith.engine.logistic.penalty import Penalty
from oddsmith.engine.partitions import Partitions, Result


@dataclass(frozen=True)
class Objective:
    """An Objective gives the penalised loss and its derivatives, at (fits, regressors, outputs) weights.

    A fit's basis B maps its weights w to B·w on the shared design, and is None if they are the same. So
    the design's gradient g and Hessian H are Bᵀ·g and Bᵀ·H·B for that fit. `sizes` counts each partition's
    rows, `shares` is as in `loss`, and `fits` has each fit's number in the design.
    """

    design: Partitions[Design]
    sizes: Ints
    shares: Floats
    bases: tuple[sparse.csr_array | None, ...]
    fits: Ints
    penalty: Penalty

    def only(self, fits: Ints) -> Self:
        bases = tuple(self.bases[fit] for fit in fits)
        return replace(self, shares=self.shares[fits], bases=bases, fits=self.fits[fits])

    @property
    def rows(self) -> int:
        return int(self.sizes.sum())

    def sampled(self, stride: int) -> Self:
        """Return an estimate of this objective, from every `stride`th partition that has rows."""
        filled = np.flatnonzero(self.sizes)
        chosen = filled[min(stride, len(filled)) // 2 :: stride]
        sizes = self.sizes[chosen]
        shares = self.shares * self.rows / sizes.sum()
        return replace(self, design=self.design.select(chosen.tolist()), sizes=sizes, shares=shares)

    def on_design(self, weights: Floats) -> Floats:
        return self._mapped(weights, self.bases)

    def evaluate(self, weights: Floats) -> tuple[Floats, Floats]:
        """Return each fit's value and gradient.

        Where the penalty has a corner, that is its pseudo-gradient.
        """
        step = partial(loss.loss_and_gradient, self.on_design(weights), self.shares)
        parts = iter(self._map(step))
        values, gradient = next(parts)
        for more_values, more_gradient in parts:
            values += more_values
            gradient += more_gradient
        gradient = self.penalty.pseudo_gradient(self._with_ridge(gradient, weights), weights)
        return values + self.penalty.value(weights), gradient

    def along(self, weights: Floats, step: Floats) -> Callable[[float], float]:
        """Return t ↦ one fit's value at w + t·d under a ridge.

        Scores are linear in t, so a call needs no product with X.
        """
        on_design = self.on_design(weights), self.on_design(step)
        lines = self._map(partial(loss.ScoresAlongStep.of, *on_design, self.shares)).keep(resident=True)
        # The ridge is a parabola in t.
        here, ahead, alone = (float(self.penalty.value(each)[0]) for each in (weights, weights + step, step))

        def value(length: float) -> float:
            ridge = here + (ahead - here - alone) * length + alone * length**2
            return ridge + sum(lines.map(partial(loss.ScoresAlongStep.loss, length=length)))

        return value

    def loss_hessian(self, weights: Floats) -> Floats:
        """Return the Hessian of the loss alone, so that it can be used again under another penalty."""
        total = _sum(self._map(partial(loss.hessian, self.on_design(weights), self.shares)))
        for fit, basis in enumerate(self.bases):
            if basis is not None:
                each_output = sparse.kron(basis.T, sparse.eye_array(weights.shape[2]), format="csr")
                total[fit] = each_output @ (each_output @ total[fit]).T
        return total

    def hessian_operator(self, weights: Floats) -> "HessianOperator":
        curvatures = self._map(partial(loss.curvature, self.on_design(weights), self.shares))
        return HessianOperator(self, curvatures.keep(resident=True))

    def used(self, regressors: int) -> Bools:
        """Return a (fits, regressors) mask of the columns that each fit really has."""
        return np.array(
            [
                np.ones(regressors, bool) if basis is None else abs(basis).sum(axis=0) != 0
                for basis in self.bases
            ]
        )

    def _map(self, step: Callable[..., Result], *beside: Partitions[Any]) -> Partitions[Result]:
        return self.design.map(partial(Design.only, fits=self.fits)).map(step, *beside)

    @cached_property
    def _transposed(self) -> list[sparse.csr_array | None]:
        return [None if basis is None else basis.T.tocsr() for basis in self.bases]

    def _with_ridge(self, on_design: Floats, weights: Floats) -> Floats:
        own = self._mapped(on_design, self._transposed)
        return self.penalty.add_ridge(own.astype(weights.dtype, order="C", copy=False), weights)

    @staticmethod
    def _mapped(weights: Floats, maps: Iterable[sparse.csr_array | None]) -> Floats:
        mapped = [own if each is None else each @ own for each, own in zip(maps, weights, strict=True)]
        return mapped[0][None] if len(mapped) == 1 else np.array(mapped)


@dataclass(frozen=True)
class HessianOperator:
    """A HessianOperator multiplies by the Hessian at some weights, where the matrix is too large to hold."""

    objective: Objective
    curvatures: Partitions[loss.Curvature]

    def times(self, direction: Floats) -> Floats:
        """Return the penalised Hessian times a direction, in the precision of that direction."""
        on_design = self.objective.on_design(direction).astype(direction.dtype, copy=False)
        return self.objective._with_ridge(_sum(self._map(partial(loss.hessian_times, on_design))), direction)

    def loss_diagonal(self) -> Floats:
        squared = [None if basis is None else basis.power(2) for basis in self.objective._transposed]
        return self.objective._mapped(_sum(self._map(loss.hessian_diagonal)), squared)

    def regressor_sums(self) -> Floats:
        return self.objective._mapped(_sum(self._map(loss.regressor_sums)), self.objective._transposed)

    def largest_parts(self, scale: Floats) -> LargestParts:
        """Find the Hessian's largest rank-one parts, for a single fit whose columns are the design's own."""
        return reduce(LargestParts.merged, self._map(partial(LargestParts.of, scale))).affordable()

    def _map(self, step: Callable[..., Result]) -> Partitions[Result]:
        return self.objective._map(step, self.curvatures)


def _sum(parts: Iterable[Floats]) -> Floats:
    total: Floats = reduce(iadd, parts)
    return total
