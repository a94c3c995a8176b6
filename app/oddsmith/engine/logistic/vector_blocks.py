"""A vector's columns in a design matrix, and its effect."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from oddsmith.engine.arrays import Floats, Ints, tiles
from oddsmith.engine.effects import LinearEffect
from oddsmith.engine.logistic.blocks import NumberBlock, WeightGroup


@dataclass(frozen=True)
class VectorEffect(LinearEffect):
    """The dimensions of one column, which are explained together. A missing vector scores 0."""

    def score(self, data: Floats) -> Floats:
        scores = np.empty((data.shape[1], self.slopes.shape[1]))
        for tile in tiles(data.shape[1], len(data)):
            centred = np.subtract(data[:, tile].T, self.centre.T, order="C")
            centred[np.isnan(centred[:, 0])] = 0
            # Unlike BLAS, this adds up a row's products in one order wherever the row stands.
            np.einsum("rd,dk->rk", centred, self._weights, out=scores[tile])
        return scores.T

    def by_column(self, data: Floats) -> Floats:
        return self.score(data)[None]

    def contributions(self, row: Floats) -> tuple[Ints, Floats]:
        return np.zeros(1, np.intp), self.score(row).T

    @cached_property
    def _weights(self) -> Floats:
        return np.ascontiguousarray(self.slopes / self.scale)


@dataclass(frozen=True)
class VectorBlock(NumberBlock):
    """(vector - centre) / scale, which is 0 if it is missing. It has no indicators, and one penalty."""

    def groups(self, *, drop_first: bool) -> Iterator[WeightGroup]:
        if len(varying := np.flatnonzero(self.deviation > 0)):
            yield WeightGroup("vector", (0,), varying)

    def basis(self, own: Self, *, drop_first: bool) -> sparse.csr_array | None:
        """Where some vectors are missing, a change of centre would need their indicator."""
        is_sound = self.is_complete or np.array_equal(own.centre, self.centre)
        return super().basis(own, drop_first=drop_first) if is_sound else None

    def effect(self, own: Self, weights: Floats) -> VectorEffect:
        return VectorEffect(self.centre, self.scale, weights, np.zeros_like(weights))
