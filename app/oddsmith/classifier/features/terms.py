"""A term is what one weight or probability is for: a number column, a level, a bin, a word, or a gap."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from oddsmith.engine.arrays import Floats, Ints


@dataclass(frozen=True)
class Term:
    """`missing` tells the term for a missing cell from a level that happens to be spelt like it."""

    feature: str | None
    level: str | None
    missing: bool = False

    @classmethod
    def for_missing(cls, feature: str) -> Self:
        return cls(feature, "(missing)", missing=True)


class TermVariances(NamedTuple):
    """Some terms, the variance that each gives to the log-odds, and the class that each favours."""

    terms: list[Term]
    variances: Floats
    favoured: Ints
