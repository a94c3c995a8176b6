"""Predictions divided into parts, such as splits or segments, so that one pass serves all the parts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from oddsmith.engine.arrays import Floats, Ints


@dataclass(frozen=True)
class Division:
    """`codes` is (predictions,), each from 0 to `count` - 1."""

    codes: Ints
    count: int

    @classmethod
    def whole(cls, predictions: int) -> Self:
        return cls(np.zeros(predictions, np.int8), 1)

    def crossed(self, inner: "Division | None") -> "Division":
        """Each part divided again. What is (parts,) of the result reshapes to (outer parts, inner parts)."""
        if inner is None:
            return self
        count = self.count * inner.count
        # The narrowest type, since numpy sorts narrow integers in linear time.
        codes = self.codes.astype(np.min_scalar_type(-count - 1))
        codes *= inner.count
        codes += inner.codes
        return Division(codes, count)

    @cached_property
    def sizes(self) -> Ints:
        if self.count == 1:
            return np.array([len(self.codes)])
        return np.bincount(self.codes, minlength=self.count)

    @cached_property
    def order(self) -> Ints:
        """The predictions part by part, each part's in the order that they had."""
        return np.argsort(self.codes, kind="stable")

    def sums(self, values: Floats | None) -> Floats:
        """(parts,). With no values, each prediction counts 1."""
        if values is None:
            return self.sizes.astype(float)
        if self.count == 1:  # summed in pairs, which rounds less
            return np.array([values.sum()])
        return np.bincount(self.codes, values, self.count).astype(float)

    def weighted_sums(self, values: Floats, weights: Floats | None) -> Floats:
        """Return the (parts,) sums of values times weights. A value of no weight may be NaN or infinite."""
        return self.sums(values if weights is None else np.where(weights > 0, values, 0) * weights)

    def split(self, values: NDArray[Any]) -> list[NDArray[Any]]:
        return np.split(values[self.order], np.cumsum(self.sizes)[:-1])
