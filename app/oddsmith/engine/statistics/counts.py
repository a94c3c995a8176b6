"""This module keeps weighted counts of levels or words."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.statistics.base import RESIDUE, ArrayReader, Arrays, NeverLearnedError
from oddsmith.engine.statistics.grouping import Grouping
from oddsmith.engine.statistics.moments import Moments


@dataclass(frozen=True)
class Counts:
    """Counts holds the weighted count of each level or word in each group of rows, as (groups, items).

    The counts are sparse, since most words occur in few classes and fewer folds.
    """

    counts: sparse.csr_array

    @classmethod
    def of(cls, rows: sparse.csr_array, grouping: Grouping) -> Self:
        # Transposing twice sorts the indices in linear time, and sorted ones merge in linear time.
        return cls((grouping.summing() @ rows).tocsc().tocsr())

    def totals(self) -> Floats:
        """Return each item's count over all the groups."""
        return np.bincount(self.counts.indices, self.counts.data, self.counts.shape[1]).astype(np.float64)

    def dense(self) -> Floats:
        """Return the counts as a dense (items, groups) array."""
        table: Floats = self.counts.T.toarray(order="C")
        return table

    def merge(self, other: Self) -> Self:
        return type(self)(self.counts + other.counts)

    def remove(self, other: Self) -> Self:
        rest = self.counts - other.counts
        rest.data[np.abs(rest.data) <= RESIDUE * other.totals()[rest.indices]] = 0
        if (rest.data < 0).any():
            raise NeverLearnedError(int(rest.indices[np.argmax(rest.data < 0)]))
        rest.eliminate_zeros()
        return type(self)(rest)

    def take(self, groups: Ints) -> Self:
        taken = self.counts[np.maximum(groups, 0)]
        if (groups < 0).any():
            taken.data[np.repeat(groups < 0, np.diff(taken.indptr))] = 0
            taken.eliminate_zeros()
        return type(self)(taken)

    def take_items(self, items: Ints) -> Self:
        """Return the counts of these levels or words, in this order. Index -1 stands for a new one."""
        groups, width = self.counts.shape
        padded = sparse.csr_array(
            (self.counts.data, self.counts.indices, self.counts.indptr), (groups, width + 1)
        )
        return type(self)(padded[:, np.where(items < 0, width, items)].sorted_indices())

    def arrays(self, name: str) -> Arrays:
        counts = self.counts
        return {f"{name}_sizes": np.diff(counts.indptr), f"{name}_terms": counts.indices, name: counts.data}

    @classmethod
    def read(cls, read: ArrayReader, name: str, groups: int, items: int) -> Self:
        bounds = np.concatenate([[0], np.cumsum(read(f"{name}_sizes", (groups,), "index"))])
        shape = (int(bounds[-1]),)
        parts = read(name, shape, "count"), read(f"{name}_terms", shape, "index"), bounds.astype(np.int32)
        counts = sparse.csr_array(parts, (groups, items))
        counts.check_format(full_check=True)
        counts.sum_duplicates()
        return cls(counts)


@dataclass(frozen=True)
class WordCounts:
    """WordCounts holds a text column's word totals, its lengths, and any document frequencies."""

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

    def take_items(self, items: Ints) -> Self:
        documents = self.documents and self.documents.take_items(items)
        return type(self)(self.words.take_items(items), self.lengths, documents)

    def arrays(self) -> Arrays:
        documents = self.documents.arrays("rows_with") if self.documents else {}
        return self.words.arrays("words") | self.lengths.arrays() | documents

    @classmethod
    def read(cls, read: ArrayReader, groups: int, words: int, *, counts_documents: bool) -> Self:
        documents = Counts.read(read, "rows_with", groups, words) if counts_documents else None
        return cls(Counts.read(read, "words", groups, words), Moments.read(read, 1, groups), documents)
