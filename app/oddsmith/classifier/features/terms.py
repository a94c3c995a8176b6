"""A term is what one weight or probability is for: a number, a level, a bin, a word, a knot or a gap.

Each dimension of a vector is a term too.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

MISSING_LEVEL = "(missing)"


@dataclass(frozen=True)
class Term:
    """`missing` tells the term for a missing cell from a level that happens to be spelt like it.

    A bin has `bounds`. A knot or a pair's cell is `at` a value of each column, and a pair has a `partner`.
    `characters` tells an n-gram of those from a word of the same text.
    """

    feature: str | None
    level: str | None
    missing: bool = False
    bounds: tuple[float, float] | None = None
    at: tuple[float | str | None, ...] | None = None
    partner: str | None = None
    dimension: int | None = None
    characters: bool = False

    @classmethod
    def for_missing(cls, feature: str) -> Self:
        return cls(feature, MISSING_LEVEL, missing=True)


class Source(NamedTuple):
    """A contribution's column; with its word if it is a part of the cell, or the other column of its pair."""

    column: str
    word: str | None = None
    partner: str | None = None
    is_vector: bool = False
