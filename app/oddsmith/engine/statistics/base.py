"""This module says what every kind of statistic can do, and how a saved one is read."""

from typing import Any, Literal, Protocol, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from oddsmith.engine.arrays import Floats, Ints

# Fractional weights leave a residue of about this share when rows are taken back out.
RESIDUE = 1e-9

Arrays: TypeAlias = dict[str, NDArray[Any]]

ValueRange: TypeAlias = Literal["index", "count", "weight", "value", "spread", "bound"]
# Wide enough for any real model, and narrow enough that sums and products of them stay finite.
RANGES: dict[ValueRange, tuple[float, float]] = {
    "index": (0, 2**31),
    "count": (0, 1e50),
    "weight": (-1e100, 1e100),
    "value": (-1e305, 1e305),
    "spread": (0, 1e305),
    "bound": (-np.inf, np.inf),
}


class RemovalError(ValueError):
    """Rows could not be taken out of statistics. `item` is the column or word at fault."""

    def __init__(self, item: int) -> None:
        super().__init__(item)
        self.item = item


class NeverLearnedError(RemovalError):
    """The statistics do not hold those rows."""


class PrecisionLossError(RemovalError):
    """The rows were so extreme that the others' share of the statistics was lost in rounding."""


class Statistic(Protocol):
    def merge(self, other: Self) -> Self: ...

    def take(self, groups: Ints) -> Self:
        """Return these groups, in this order. Group -1 stands for a new, empty one."""


class ArrayReader(Protocol):
    def __call__(self, name: str, shape: tuple[int | None, ...], kind: ValueRange) -> NDArray[Any]:
        """Return a saved array, checked against its kind's range and a shape, in which None is any length."""


Mergeable = TypeVar("Mergeable", bound=Statistic)


def subtract_counts(whole: Floats, part: Floats) -> Floats:
    """Subtract counts, giving exactly 0 where only a rounding error is left."""
    rest = whole - part
    return np.where(np.abs(rest) <= RESIDUE * part, 0, rest)
