"""What every kind of statistic can do."""

from typing import Any, Literal, Protocol, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from oddsmith.engine.arrays import Floats, Ints

# Fractional weights leave a residue of about this share when rows are taken back out.
RESIDUE = 1e-9

Arrays: TypeAlias = dict[str, NDArray[Any]]


class NeverLearnedError(ValueError):
    """Rows were to be taken out of statistics that do not hold them. `term` is the column or word."""

    def __init__(self, term: int) -> None:
        super().__init__(term)
        self.term = term


class Statistic(Protocol):
    def merge(self, other: Self) -> Self: ...

    def take(self, groups: Ints) -> Self:
        """These groups, in this order. Group -1 is a new, empty one."""


class ArrayReader(Protocol):
    def __call__(
        self, name: str, shape: tuple[int | None, ...], kind: Literal["real", "count", "index", "any"]
    ) -> NDArray[Any]:
        """A saved array, checked: reals are finite, counts and indices not negative. None is any length."""


Mergeable = TypeVar("Mergeable", bound=Statistic)


def less(whole: Floats, part: Floats) -> Floats:
    """A difference of counts, exactly 0 where only a residue is left."""
    rest = whole - part
    return np.where(np.abs(rest) <= RESIDUE * part, 0, rest)
