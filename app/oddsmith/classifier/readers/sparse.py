"""A sparse reader reads a sparse column as a bag of words whose counts are given, like `DictVectorizer`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Self

import numpy as np
import pyarrow as pa

from oddsmith.classifier.readers.base import Rows
from oddsmith.classifier.readers.tokens import Tokens, Unit
from oddsmith.classifier.readers.words import WordReader
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.data import Bag, sorted_csr
from oddsmith.errors import TooLargeError, quoted
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.column_types.sparse import read_entries, too_many_names
from oddsmith.tabular.conform import as_cells
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.arrays import invalid_cell
from oddsmith.tabular.values.entries import Entries, dictionary_encoded

# The numbers are not standardised, so beyond this the weighted sums of their squares could not be stored.
_LARGEST = 1e15


@dataclass(frozen=True)
class ValuedTokens(Tokens):
    """ValuedTokens are the entries of sparse cells. Each has a value, and no row has a name twice."""

    values: Floats

    @classmethod
    def of(cls, entries: Entries) -> Self:
        names, rows = dictionary_encoded(entries.names), entries.rows()
        return cls(names.dictionary, names.indices.to_numpy(), rows, _lengths(entries, rows), entries.values)

    def counted(self, codes: Ints, width: int) -> Bag:
        return _bag(codes.take(self.ids), self.values, self.rows, self.lengths, width)


def _lengths(entries: Entries, rows: Ints) -> Floats:
    """Sum each cell's absolute values, or give NaN if it is missing."""
    lengths = np.bincount(rows, np.abs(entries.values), len(entries.bounds) - 1).astype(np.float64)
    if entries.is_missing is not None:
        lengths[entries.is_missing] = np.nan
    return lengths


def _bag(codes: Ints, values: Floats, rows: Ints, lengths: Floats, width: int) -> Bag:
    """Make a bag from each entry's code, value and ascending row. An entry with the code -1 is skipped."""
    is_known = codes >= 0
    bounds = rows[is_known].searchsorted(np.arange(len(lengths) + 1, dtype=rows.dtype)).astype(np.int32)
    counts = sorted_csr(values[is_known], codes[is_known].astype(np.int32, copy=False), bounds, width)
    counts.has_sorted_indices = False
    counts.sort_indices()
    return Bag(counts, lengths)


@dataclass(frozen=True)
class SparseReader(WordReader):
    """This reader's words are the names in the cells, just as they were written."""

    unit: Unit = "words"
    ngrams: tuple[int, int] = (1, 1)
    non_negative: bool = False

    @property
    def settings(self) -> tuple[object, ...]:
        return (self.non_negative,)

    def from_rows(self, rows: Rows, first_row: int = 0) -> Bag:
        entries = self._entries_of_rows(rows, first_row)
        # Arrow would hash the whole vocabulary anew for every request.
        codes = np.fromiter(map(self._codes.get, entries.names.to_pylist(), repeat(-1)), np.int32)
        of_entries = entries.rows()
        return _bag(codes, entries.values, of_entries, _lengths(entries, of_entries), self.width)

    def to_cells(self, data: Bag) -> list[list[Any]]:
        counts = data.counts
        entries = Entries(self.vocabulary.take(counts.indices), counts.data, counts.indptr)
        return [type_of(self.columns[0]).to_json(entries.to_array())]

    def _too_many_words(self) -> TooLargeError:
        return too_many_names(self.columns[0])

    def _tokens_of_rows(self, rows: Rows) -> Tokens:
        return ValuedTokens.of(self._entries_of_rows(rows, 0))

    def _tokenise(self, stored: Sequence[Column], arrays: Sequence[pa.Array], first_row: int) -> Tokens:
        cells = as_cells(arrays[0], stored[0], self.columns[0], first_row)
        return ValuedTokens.of(self._checked(Entries.of(cells), first_row))

    def _entries_of_rows(self, rows: Rows, first_row: int) -> Entries:
        (column,) = self.columns
        cells = [row.get(column.name) for row in rows]
        return self._checked(read_entries(column, cells, first_row), first_row)

    def _checked(self, entries: Entries, first_row: int) -> Entries:
        values = entries.values
        if (suits := (values >= (0 if self.non_negative else -_LARGEST)) & (values <= _LARGEST)).all():
            return entries
        at = int(suits.argmin())
        fault = (
            f"is beyond {_LARGEST:g}. Rescale it"
            if abs(values[at]) > _LARGEST
            else "is negative. Naive Bayes needs counts, and a logistic regression takes any numbers"
        )
        reason = f"The value {values[at]:g} of {quoted(entries.names[at].as_py())} {fault}."
        raise invalid_cell(first_row + entries.row_of(at), self.columns[0].name, reason)
