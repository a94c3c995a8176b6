"""A sparse reader reads a sparse column as a bag of words whose counts are given, like `DictVectorizer`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from oddsmith.classifier.readers.base import Rows, read_cells
from oddsmith.classifier.readers.tokens import Tokens, Unit
from oddsmith.classifier.readers.words import WordReader
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.data import Bag, sorted_csr
from oddsmith.errors import quoted
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.column_types.sparse import read_sparse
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
        lengths = np.bincount(rows, np.abs(entries.values), len(entries.bounds) - 1).astype(np.float64)
        if entries.is_missing is not None:
            lengths[entries.is_missing] = np.nan
        return cls(names.dictionary, names.indices.to_numpy(), rows, lengths, entries.values)

    def counted(self, codes: Ints, width: int) -> Bag:
        return _bag(codes.take(self.ids), self.values, self.rows, self.lengths, width)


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

    too_many_words: ClassVar[str] = "names. Leave out the rarest, or hash them into fewer"

    @property
    def settings(self) -> tuple[object, ...]:
        return (self.non_negative,)

    def from_rows(self, rows: Rows, first_row: int = 0) -> Bag:
        cells = read_cells(read_sparse, self.columns, rows, first_row)
        present, code_of = [cell or {} for cell in cells], self._codes.get
        codes = np.array([code_of(name, -1) for cell in present for name in cell], np.int32)
        values = np.array([value for cell in present for value in cell.values()], np.float64)
        if not self._suits(values).all():
            self._refuse(Entries.of_objects(cells), first_row)
        lengths = [math.nan if cell is None else sum(map(abs, cell.values())) for cell in cells]
        of_entries = np.arange(len(cells)).repeat([len(cell) for cell in present])
        return _bag(codes, values, of_entries, np.array(lengths, np.float64), self.width)

    def to_cells(self, data: Bag) -> list[list[Any]]:
        counts = data.counts
        entries = Entries(self.vocabulary.take(counts.indices), counts.data, counts.indptr)
        return [type_of(self.columns[0]).to_json(entries.to_array())]

    def _tokens_of_rows(self, rows: Rows) -> Tokens:
        return ValuedTokens.of(Entries.of_objects(read_cells(read_sparse, self.columns, rows)))

    def _tokenise(self, stored: Sequence[Column], arrays: Sequence[pa.Array], first_row: int) -> Tokens:
        entries = Entries.of(as_cells(arrays[0], stored[0], self.columns[0], first_row))
        if not self._suits(entries.values).all():
            self._refuse(entries, first_row)
        return ValuedTokens.of(entries)

    def _suits(self, values: Floats) -> Any:
        return (values >= (0 if self.non_negative else -_LARGEST)) & (values <= _LARGEST)

    def _refuse(self, entries: Entries, first_row: int) -> None:
        at = int(self._suits(entries.values).argmin())
        fault = (
            f"is beyond {_LARGEST:g}. Rescale it"
            if abs(value := entries.values[at]) > _LARGEST
            else "is negative. Naive Bayes needs counts, and a logistic regression takes any numbers"
        )
        reason = f"The value {value:g} of {quoted(entries.names[at].as_py())} {fault}."
        raise invalid_cell(first_row + entries.row_of(at), self.columns[0].name, reason)
