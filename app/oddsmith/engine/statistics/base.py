"""What every kind of statistic can do."""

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
    """Rows could not be taken out of statistics. `term` is the column or word at fault."""

    def __init__(self, term: int) -> None:
        super().__init__(term)
        self.term = term


class NeverLearnedError(RemovalError):
    """The statistics do not hold those rows."""


class PrecisionLossError(RemovalError):
    """The rows were so extreme that the others' share of the statistics was lost in rounding."""


class Statistic(Protocol):
    def merge(self, other: Self) -> Self: ...

    def take(self, groups: Ints) -> Self:
        """These groups, in this order. Group -1 is a new, empty one."""


class ArrayReader(Protocol):
    def __call__(self, name: str, shape: tuple[int | None, ...], kind: ValueRange) -> NDArray[Any]:
        """A saved array, checked against its shape, in which None is any length, and its kind's range."""


Mergeable = TypeVar("Mergeable", bound=Statistic)


def subtract_counts(whole: Floats, part: Floats) -> Floats:
    """A difference of counts, exactly 0 where only a residue is left."""
    rest = whole - part
    return np.where(np.abs(rest) <= RESIDUE * part, 0, rest)
