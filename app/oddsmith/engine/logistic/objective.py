"""Summed log loss + l2/2 x the squared weights, over all partitions, for several fits at once."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import iadd
from typing import Self

import numpy as np
from scipy import sparse

from oddsmith.engine.arrays import Bools, Floats, Ints, add_multiple
from oddsmith.engine.logistic import loss
from oddsmith.engine.logistic.design import Design
from oddsmith.engine.partitions import Partitions


@dataclass(frozen=True)
class Objective:
    """Weights are (fits, terms, outputs), each fit's on its own columns. The intercept is not penalised.

    Each fit's basis maps its weights to the shared design's, and is None if they are the same.
    `sizes` counts each partition's rows.
    """

    design: Partitions[Design]
    sizes: Ints
    shares: Floats
    bases: tuple[sparse.csr_array | None, ...]
    l2: float

    def only(self, fits: Ints) -> Self:
        return replace(self, shares=self.shares[fits], bases=tuple(self.bases[fit] for fit in fits))

    @property
    def rows(self) -> int:
        return int(self.sizes.sum())

    def sampled(self, stride: int) -> Self:
        """An estimate of this objective, from every `stride`th partition that has rows."""
        filled = np.flatnonzero(self.sizes)
        chosen = filled[min(stride, len(filled)) // 2 :: stride]
        sizes = self.sizes[chosen]
        shares = self.shares * self.rows / sizes.sum()
        return replace(self, design=self.design.select(chosen.tolist()), sizes=sizes, shares=shares)

    def on_design(self, weights: Floats) -> Floats:
        return self._mapped(weights, self.bases)

    def evaluate(self, weights: Floats) -> tuple[Floats, Floats]:
        """Each fit's value and gradient."""
        step = partial(loss.loss_and_gradient, self.on_design(weights), self.shares)
        parts = iter(self.design.map(step))
        values, gradient = next(parts)
        for more_values, more_gradient in parts:
            values += more_values
            gradient += more_gradient
        return values + self.penalty(weights), self._with_penalty(gradient, weights)

    def penalty(self, weights: Floats) -> Floats:
        squares: Floats = np.einsum("fto,fto->f", weights[:, 1:], weights[:, 1:])
        return self.l2 / 2 * squares

    def loss_hessian(self, weights: Floats) -> Floats:
        """Without the penalty, so that it can serve again under another."""
        total = _sum(self.design.map(partial(loss.hessian, self.on_design(weights), self.shares)))
        for fit, basis in enumerate(self.bases):
            if basis is not None:
                each_output = sparse.kron(basis.T, sparse.eye_array(weights.shape[2]), format="csr")
                total[fit] = each_output @ (each_output @ total[fit]).T
        return total

    def hessian_operator(self, weights: Floats) -> tuple[Callable[[Floats], Floats], Floats]:
        """Products with the Hessian, for when it is too large to hold, and the loss's part of its diagonal.

        A product has the precision of the direction that it is given.
        """
        bends = self.design.map(partial(loss.curvature, self.on_design(weights), self.shares)).keep(
            resident=True
        )

        def times(direction: Floats) -> Floats:
            step = partial(loss.hessian_times, self.on_design(direction).astype(direction.dtype, copy=False))
            return self._with_penalty(_sum(self.design.map(step, bends)), direction)

        squared = [None if basis is None else basis.power(2) for basis in self._transposed]
        return times, self._mapped(_sum(self.design.map(loss.hessian_diagonal, bends)), squared)

    def used(self, terms: int) -> Bools:
        """(fits, terms): the columns that each fit really has."""
        return np.array(
            [np.ones(terms, bool) if basis is None else basis.diagonal() != 0 for basis in self.bases]
        )

    @cached_property
    def _transposed(self) -> list[sparse.csr_array | None]:
        return [None if basis is None else basis.T.tocsr() for basis in self.bases]

    def _with_penalty(self, on_design: Floats, weights: Floats) -> Floats:
        own = self._mapped(on_design, self._transposed)
        intercepts = own[:, 0].copy()
        own = add_multiple(own.astype(weights.dtype, order="C", copy=False), self.l2, weights)
        own[:, 0] = intercepts
        return own

    @staticmethod
    def _mapped(weights: Floats, maps: Iterable[sparse.csr_array | None]) -> Floats:
        mapped = [own if each is None else each @ own for each, own in zip(maps, weights, strict=True)]
        return mapped[0][None] if len(mapped) == 1 else np.array(mapped)


def _sum(parts: Iterable[Floats]) -> Floats:
    total: Floats = reduce(iadd, parts)
    return total
