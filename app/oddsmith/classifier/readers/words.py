"""A word reader reads a text column as a bag of words, like `CountVectorizer`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain, repeat
from operator import attrgetter
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.classifier.readers.base import Reader, Rows, read_cells, read_partitions
from oddsmith.classifier.readers.characters import CharacterIndex
from oddsmith.classifier.readers.tokens import Tokens, Unit, counted, tokenise, word_ngrams
from oddsmith.classifier.table import Table
from oddsmith.engine.arrays import Bools, Ints
from oddsmith.engine.data import Bag
from oddsmith.engine.partitions import Partitions
from oddsmith.errors import TooLargeError, quoted
from oddsmith.tabular.conform import as_text
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.cells import read_text
from oddsmith.tabular.values.entries import dictionary_encoded

MAX_VOCABULARY = 10_000_000

_WORDS_AT_A_TIME = 10_000
_FEW_CHARACTERS = 4096


@dataclass(frozen=True)
class WordReader(Reader):
    unit: Unit
    ngrams: tuple[int, int]
    vocabulary: pa.StringArray = field(default_factory=lambda: pa.array([], pa.string()), compare=False)

    has_vocabularies: ClassVar[bool] = True

    @property
    def settings(self) -> tuple[object, ...]:
        return self.unit, self.ngrams

    def words(self, codes: Ints) -> list[str]:
        found: list[str] = self.vocabulary.take(codes).to_pylist()
        return found

    def codes_of(self, words: pa.StringArray) -> Ints:
        """Return each word's code, or -1 if the vocabulary lacks it."""
        codes: Ints = pc.index_in(words, self.vocabulary).fill_null(-1).to_numpy()
        return codes

    def from_arrays(self, stored: Sequence[Column], arrays: Sequence[pa.Array], first_row: int) -> Bag:
        if self.unit == "characters":
            return self._index.count(as_text(arrays[0], stored[0], self.columns[0], first_row).to_pylist())
        return self._count(self._tokenise(stored, arrays, first_row))

    def from_rows(self, rows: Rows, first_row: int = 0) -> Bag:
        texts = read_cells(read_text, self.columns, rows, first_row)
        if self.unit == "characters":
            return self._index.count(texts)
        if sum(map(len, filter(None, texts))) < _FEW_CHARACTERS:
            return self._count_few(texts)
        tokens = tokenise(pa.array(texts, pa.string()), self.unit, self.ngrams)
        # Arrow would hash the whole vocabulary anew for every request.
        codes = np.array([self._codes.get(ngram, -1) for ngram in tokens.strings.to_pylist()], np.int32)
        return tokens.counted(codes, len(self.vocabulary))

    def is_missing(self, data: Bag) -> Bools:
        return np.isnan(data.lengths[None])

    def to_cells(self, data: Bag) -> list[list[Any]]:
        times = data.counts.data.astype(np.intp)
        words = self.vocabulary.take(np.repeat(data.counts.indices, times))
        bounds = np.concatenate([[0], np.cumsum(times)])[data.counts.indptr].astype(np.int32)
        texts = pc.binary_join(pa.ListArray.from_arrays(bounds, words), " " if self.unit == "words" else "")
        return [[text or None for text in texts.to_pylist()]]

    def fit(self, table: Table, *, resident: bool) -> tuple[Self, Partitions[Any]]:
        tokens = read_partitions(table, self.columns, partial(self._tokenise, self.columns)).keep()
        reader, codes, waiting, size = self, list[Ints](), [], 0
        for done, strings in enumerate(tokens.map(attrgetter("strings")), 1):
            waiting.append(strings)
            size += len(strings)
            # Arrow hashes the vocabulary anew each time, so new words wait until they far outnumber it.
            if size > min(4 * reader.width, MAX_VOCABULARY) or done == len(table.partition_sizes):
                reader, found = reader._including(*waiting)
                codes, waiting, size = codes + found, [], 0
        return reader, tokens.map(partial(_counted, reader.width), codes).keep(resident=resident)

    @property
    def width(self) -> int:
        return len(self.vocabulary)

    @property
    def vocabularies(self) -> list[list[str]]:
        return [self.vocabulary.to_pylist()]

    def with_vocabularies(self, vocabularies: Sequence[Sequence[str]]) -> Self:
        (words,) = vocabularies
        return replace(self, vocabulary=pa.array(words, pa.string()))

    def take(self, codes: Sequence[Ints]) -> Self:
        return replace(self, vocabulary=self.vocabulary.take(codes[0]))

    def extended(self, rows: Rows) -> tuple[Self, list[Ints]]:
        reader, _ = self._including(self._tokens_of_rows(rows).strings)
        old_codes = np.arange(len(reader.vocabulary))
        old_codes[len(self.vocabulary) :] = -1
        return reader, [old_codes]

    @cached_property
    def _index(self) -> CharacterIndex:
        return CharacterIndex.of(self.vocabulary, self.ngrams)

    @cached_property
    def _codes(self) -> dict[str, int]:
        # The words are converted in slices, since Arrow blocks other threads while it makes the strings.
        slices = (
            self.vocabulary.slice(at, _WORDS_AT_A_TIME) for at in range(0, self.width, _WORDS_AT_A_TIME)
        )
        words = chain.from_iterable(each.to_pylist() for each in slices)
        return {word: code for code, word in enumerate(words)}

    def _including(self, *parts: pa.StringArray) -> tuple[Self, list[Ints]]:
        """Add new words at the end of the vocabulary, so that known ones keep their codes.

        Also return the codes of each part's words.
        """
        encoded = dictionary_encoded(pa.concat_arrays([self.vocabulary, *parts]))
        if len(encoded.dictionary) > MAX_VOCABULARY:
            raise self._too_many_words()
        codes = np.split(encoded.indices.to_numpy(), np.cumsum([self.width, *map(len, parts)]))
        return replace(self, vocabulary=encoded.dictionary), codes[1:-1]

    def _too_many_words(self) -> TooLargeError:
        return TooLargeError(
            "vocabulary_too_large",
            f"Column {quoted(self.columns[0].name)} has more than {MAX_VOCABULARY:,} distinct n-grams. "
            'Use shorter "ngrams", or fewer rows.',
        )

    def _tokens_of_rows(self, rows: Rows) -> Tokens:
        texts = pa.array(read_cells(read_text, self.columns, rows), pa.string())
        return tokenise(texts, self.unit, self.ngrams)

    def _tokenise(self, stored: Sequence[Column], arrays: Sequence[pa.Array], first_row: int) -> Tokens:
        return tokenise(as_text(arrays[0], stored[0], self.columns[0], first_row), self.unit, self.ngrams)

    def _count_few(self, texts: Sequence[str | None]) -> Bag:
        strings, sizes, lengths, width = list[str](), [], [], self.width
        for text in texts:
            own, length = ([], math.nan) if text is None else word_ngrams(text, self.ngrams)
            strings += own
            sizes.append(len(own))
            lengths.append(length)
        codes = np.fromiter(map(self._codes.get, strings, repeat(width)), np.int32, len(strings))
        return counted(codes, np.arange(len(texts)).repeat(sizes), np.array(lengths, np.float64), width)

    def _count(self, tokens: Tokens) -> Bag:
        return tokens.counted(self.codes_of(tokens.strings), len(self.vocabulary))


def _counted(width: int, tokens: Tokens, codes: Ints) -> Bag:
    return tokens.counted(codes, width)
