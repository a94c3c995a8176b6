"""Summarise how a column's numbers are spread, in a form that merges from block to block."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddsmith.tabular.values.missing import SENTINELS


class Spread(NamedTuple):
    """A Spread counts the possible sentinels, such as -999, at either end of some numbers.

    Its other fields describe the numbers between those ends.
    """

    size: int = 0
    sum: float = 0.0
    squares: float = 0.0
    low: float = math.inf
    high: float = -math.inf
    sentinels: Mapping[float, int] = {}

    @classmethod
    def of(cls, numbers: NDArray[np.float64]) -> "Spread":
        sentinels = {}
        while True:
            low, high = float(numbers.min(initial=math.inf)), float(numbers.max(initial=-math.inf))
            if (end := low if low in SENTINELS else high) not in SENTINELS:
                break
            others = numbers[numbers != end]
            numbers, sentinels[end] = others, len(numbers) - len(others)
        with np.errstate(over="ignore", invalid="ignore"):
            total, squares = float(numbers.sum()), float(np.einsum("i,i", numbers, numbers))
        return cls(len(numbers), total, squares, low, high, sentinels)

    def merged(self, other: "Spread") -> "Spread":
        """Return the spread of both sets of numbers. A sentinel between others becomes one of them."""
        size, total, squares = self.size + other.size, self.sum + other.sum, self.squares + other.squares
        low, high = min(self.low, other.low), max(self.high, other.high)
        sentinels: dict[float, int] = {}
        for number, count in (*self.sentinels.items(), *other.sentinels.items()):
            if low < number < high:
                size, total, squares = size + count, total + count * number, squares + count * number**2
            else:
                sentinels[number] = sentinels.get(number, 0) + count
        return Spread(size, total, squares, low, high, sentinels)

    @property
    def total(self) -> float:
        """Return the sum of all the numbers, the sentinels too."""
        return self.sum + sum(number * count for number, count in self.sentinels.items())

    @property
    def largest(self) -> float:
        """Return the greatest absolute value of all the numbers, or 0 if there is none."""
        return max(0.0, self.high, -self.low, *map(abs, self.sentinels))
