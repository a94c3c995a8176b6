"""The statistics of a text column."""

from dataclasses import dataclass
from typing import Self

from oddsmith.engine.arrays import Ints
from oddsmith.engine.statistics.base import ArrayReader, Arrays
from oddsmith.engine.statistics.counts import Counts
from oddsmith.engine.statistics.moments import Moments


@dataclass(frozen=True)
class WordCounts:
    """Each word's total, the texts' lengths and, only where a rule needs it, its document frequency."""

    words: Counts
    lengths: Moments
    documents: Counts | None

    def merge(self, other: Self) -> Self:
        documents = self.documents and other.documents and self.documents.merge(other.documents)
        return type(self)(self.words.merge(other.words), self.lengths.merge(other.lengths), documents)

    def remove(self, other: Self) -> Self:
        documents = self.documents and other.documents and self.documents.remove(other.documents)
        return type(self)(
            self.words.remove(other.words), self.lengths.remove_loosely(other.lengths), documents
        )

    def take(self, groups: Ints) -> Self:
        documents = self.documents and self.documents.take(groups)
        return type(self)(self.words.take(groups), self.lengths.take(groups), documents)

    def take_terms(self, terms: Ints) -> Self:
        documents = self.documents and self.documents.take_terms(terms)
        return type(self)(self.words.take_terms(terms), self.lengths, documents)

    def arrays(self) -> Arrays:
        documents = self.documents.arrays("rows_with") if self.documents else {}
        return self.words.arrays("words") | self.lengths.arrays() | documents

    @classmethod
    def read(cls, read: ArrayReader, groups: int, words: int, *, counts_documents: bool) -> Self:
        documents = Counts.read(read, "rows_with", groups, words) if counts_documents else None
        return cls(Counts.read(read, "words", groups, words), Moments.read(read, 1, groups), documents)
