"""The statistics of a text column."""

from dataclasses import dataclass
from typing import Self

from oddsmith.engine.arrays import Ints
from oddsmith.engine.statistics.base import ArrayReader, Arrays
from oddsmith.engine.statistics.moments import Moments
from oddsmith.engine.statistics.tally import Tally


@dataclass(frozen=True)
class WordCounts:
    """Each word's total, the texts' lengths and, only where a rule needs it, the rows that have each word."""

    words: Tally
    lengths: Moments
    rows_with: Tally | None

    def merge(self, other: Self) -> Self:
        rows_with = self.rows_with and other.rows_with and self.rows_with.merge(other.rows_with)
        return type(self)(self.words.merge(other.words), self.lengths.merge(other.lengths), rows_with)

    def remove(self, other: Self) -> Self:
        rows_with = self.rows_with and other.rows_with and self.rows_with.remove(other.rows_with)
        return type(self)(
            self.words.remove(other.words), self.lengths.remove_loosely(other.lengths), rows_with
        )

    def take(self, groups: Ints) -> Self:
        rows_with = self.rows_with and self.rows_with.take(groups)
        return type(self)(self.words.take(groups), self.lengths.take(groups), rows_with)

    def take_terms(self, terms: Ints) -> Self:
        rows_with = self.rows_with and self.rows_with.take_terms(terms)
        return type(self)(self.words.take_terms(terms), self.lengths, rows_with)

    def arrays(self) -> Arrays:
        rows_with = self.rows_with.arrays("rows_with") if self.rows_with else {}
        return self.words.arrays("words") | self.lengths.arrays() | rows_with

    @classmethod
    def read(cls, read: ArrayReader, groups: int, words: int, *, counts_rows: bool) -> Self:
        rows_with = Tally.read(read, "rows_with", groups, words) if counts_rows else None
        return cls(Tally.read(read, "words", groups, words), Moments.read(read, 1, groups), rows_with)
