"""The bag-of-words terms share these base classes, which weight the counts and decide which words count."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Any, Literal, Self, TypeAlias, cast

import numpy as np
from pydantic import AfterValidator, Field, StrictInt
from typing_extensions import TypeAliasType

from oddsmith.classifier.options import optional
from oddsmith.classifier.readers.tokens import Unit, summed_into_words
from oddsmith.classifier.readers.words import WordReader
from oddsmith.classifier.terms.base import CellCheck, CoefficientName, Contributor, Term, VocabularyFeature
from oddsmith.classifier.terms.family import Family, unsuitable_family
from oddsmith.classifier.terms.generative import GenerativeFeature, ParameterSet
from oddsmith.classifier.terms.shapes import Shape, WordShape
from oddsmith.engine.arrays import Bools, Floats, Ints, divide_or_zero, largest, log_or_minus_infinity
from oddsmith.engine.data import Bag, Inputs
from oddsmith.engine.effects import WordEffect
from oddsmith.engine.logistic.blocks import WordBlock
from oddsmith.engine.statistics.base import RESIDUE, ArrayReader, Arrays
from oddsmith.engine.statistics.counts import Counts, WordCounts
from oddsmith.engine.statistics.grouping import Grouping
from oddsmith.engine.statistics.moments import Moments
from oddsmith.errors import DataWarning, quoted
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.cells import read_text

Weighting: TypeAlias = Literal["counts", "binary", "tfidf"]


TokenUnit = TypeAliasType("TokenUnit", Unit)
WordWeighting = TypeAliasType("WordWeighting", Weighting)

LONGEST_NGRAM = 8
_HIGHEST_MIN_COUNT = 2**31
_TEXT_OPTIONS = ("tokens", "ngrams", "weighting", "min_count", "character_ngrams")


def _is_a_range(ngrams: tuple[int, int]) -> tuple[int, int]:
    if not 1 <= ngrams[0] <= ngrams[1] <= LONGEST_NGRAM:
        raise ValueError(f"give the shortest and the longest length, from 1 to {LONGEST_NGRAM}, as in [1, 2]")
    return ngrams


NgramRange: TypeAlias = Annotated[tuple[StrictInt, StrictInt], AfterValidator(_is_a_range)]


class TextTerm(Term):
    """A text term reads exactly one column, since each text has its own vocabulary or vectors."""

    columns: tuple[str]

    def accepts(self, column: Column) -> bool:
        return type_of(column).is_string


class BagTerm(Term):
    """A bag term has a weight for each word of one column, which is a text or a sparse column."""

    columns: tuple[str]
    weighting: Weighting
    min_count: int = Field(ge=1, le=_HIGHEST_MIN_COUNT)

    def needs_missing_indicator(self, *, is_generative: bool) -> bool:
        return True


class WordTerm(TextTerm, BagTerm):
    """A word term reads its column as a bag of n-grams, of words or of characters."""

    tokens: Unit
    ngrams: NgramRange

    def reader(self, columns: tuple[Column, ...]) -> WordReader:
        return WordReader(columns, self.tokens, self.ngrams)


@dataclass(frozen=True)
class WordFeature(GenerativeFeature[WordReader, Bag, WordCounts], VocabularyFeature):
    """A word feature counts the words of one text column in each class."""

    term: BagTerm
    idf: Floats = field(default_factory=lambda: np.zeros(0))
    """Under tf-idf, `idf` has each word's inverse document frequency, or 0 if it is too rare to count."""

    @abstractmethod
    def probabilities(self) -> Floats:
        """Return the fitted distribution's (words, classes) probabilities."""

    @property
    def is_stateful(self) -> bool:
        return self.term.weighting == "tfidf"

    def encoding_statistics(self, data: Bag, grouping: Grouping) -> WordCounts:
        return WordCounts(Counts.of(data.presence().counts, grouping), _lengths(data, grouping), None)

    def fit_encoding(self, statistics: WordCounts) -> Self:
        """Compute idf = 1 + log((1 + rows) / (1 + rows that have the word)), as scikit-learn smooths it."""
        rows = (statistics.lengths.count + statistics.lengths.missing).sum()
        frequencies = statistics.words.totals()
        idf = 1 + np.log((1 + rows) / (1 + frequencies))
        return replace(self, idf=self.is_frequent(frequencies) * idf)

    def encode(self, data: Bag) -> Bag:
        """Weight the counts. Tf-idf is (1 + log count) · idf, at unit length (Salton and Buckley, 1988)."""
        match self.term.weighting:
            case "counts":
                return data
            case "binary":
                return data.presence()
            case "tfidf":
                values = np.log(data.counts.data)
                values += 1
                values *= self.idf.take(data.counts.indices)
                return data.with_values(data.to_unit_length(values))

    def summarise(self, encoded: Bag, grouping: Grouping) -> WordCounts:
        documents = Counts.of(encoded.presence().counts, grouping) if self._counts_documents else None
        return WordCounts(Counts.of(encoded.counts, grouping), _lengths(encoded, grouping), documents)

    def frequencies(self) -> Floats:
        """Count the rows that have each word if `min_count` is above 1, and else its occurrences."""
        return (self.statistics.documents or self.statistics.words).totals()

    @property
    def counts_repeats(self) -> bool:
        """Say whether all that the feature knows of a word's frequency counts a row's repeats of it too."""
        return self.term.weighting == "counts" and self.statistics.documents is None

    def is_frequent(self, frequencies: Floats) -> Bools:
        return frequencies > (self.term.min_count * (1 - RESIDUE) if self.term.min_count > 1 else 0)

    def known(self) -> Bools:
        """Mark the words that reached `min_count` in training. The rest are ignored, even in smoothing."""
        return (
            self.statistics.words.totals() > 0 if self.is_stateful else self.is_frequent(self.frequencies())
        )

    def pieces(self) -> None:
        return None

    def block(self) -> WordBlock:
        return WordBlock(self.known())

    def starting_weights(self, earlier: Self) -> Floats:
        """Return the earlier fit's weight for each word, or 0 for a new word, as a warm start.

        Words are matched by their codes, since building a name for each would be slow.
        """
        codes = earlier.reader.codes_of(self.reader.vocabulary)[self.known()]
        return np.pad(cast(WordEffect, earlier.effect).table, ((0, 1), (0, 0)))[codes]

    def needed_vocabularies(self, *, updatable: bool) -> list[Bools]:
        if not updatable:
            # Under tf-idf, a word that has no weight still counts in a row's length.
            return [self.idf > 0 if self.is_stateful else self.known()]
        occurred: Bools = self.statistics.words.totals() > 0
        # Keep a word that is too rare for tf-idf, or forgetting its row would treat it as a new word.
        return [occurred | (self.idf == 0) if self.is_stateful and self.term.min_count > 1 else occurred]

    def without_zero_weights(self) -> Self:
        has_weight = cast(WordEffect, self.effect).table.any(axis=1)
        codes = np.where(has_weight, np.arange(self.reader.width), -1)
        return replace(self, statistics=self.statistics.take_items(codes))

    def with_reader(self, reader: WordReader, old_codes: Sequence[Ints]) -> Self:
        (codes,) = old_codes
        # A new word is as rare as the rarest known one.
        idf = np.append(self.idf, self.idf.max(initial=1))[codes] if self.is_stateful else self.idf
        return replace(self, reader=reader, idf=idf, statistics=self.statistics.take_items(codes))

    def coefficient_names(self, *, drop_first: bool = False) -> tuple[Ints, list[CoefficientName]]:
        indices, (name,) = np.flatnonzero(self.known()), self.term.columns
        return indices, [CoefficientName(name, word) for word in self.reader.words(indices)]

    def contributions(self, inputs: Inputs, row: Mapping[str, Any]) -> dict[Contributor, Floats]:
        """Credit each word of the text. The scores of character n-grams go to the words that they lie in."""
        (column,), counts = self.reader.columns, self.transform(inputs).counts
        scores = counts.data[:, None] * cast(WordEffect, self.effect).table[counts.indices]
        is_evidence = scores.any(axis=1)
        words, scores = self.reader.words(counts.indices[is_evidence]), scores[is_evidence]
        if self.reader.unit == "characters":
            words, scores = summed_into_words(read_text(column, row.get(column.name)) or "", words, scores)
        found: dict[Contributor, Floats] = {}
        for at in np.flatnonzero(scores.any(axis=1)).tolist():
            word = Contributor(column.name, words[at])
            found[word] = found[word] + scores[at] if word in found else scores[at]
        return found

    def column_of(self, index: int) -> str:
        return self.term.columns[0]

    def describe(self, index: int) -> str:
        word, texts = ("word", "texts") if isinstance(self.term, TextTerm) else ("name", "cells")
        what = (
            f"the {word} {quoted(self.reader.vocabulary[index].as_py())}" if index >= 0 else f"such {texts}"
        )
        return f"{what} in column {quoted(self.column_of(index))}"

    def parameters(self, class_counts: Floats, most_words: int) -> Iterator[ParameterSet]:
        """Yield the words that most favour each class over the other classes together."""
        known = np.flatnonzero(self.known())
        by_class = np.ascontiguousarray(self.probabilities()[known].T)
        for label, ratios in enumerate(_log_ratios(by_class, class_counts)):
            own = by_class[label]
            favoured = np.flatnonzero(ratios > 0)
            top = favoured[largest(ratios[favoured], most_words, ties=own[favoured])]
            found = zip(self.reader.words(known[top]), own[top].tolist(), ratios[top].tolist(), strict=True)
            words = [
                {"word": word, "probability": probability, "log_ratio": ratio if ratio < math.inf else None}
                for word, probability, ratio in found
            ]
            yield self.term.columns[0], label, {"words": words}

    def words_per_sample(self) -> float:
        return float(self.statistics.lengths.mean.max())

    def shapes(self) -> Iterator[Shape]:
        """Yield the words' scores, with an estimate of each word's mean squared count.

        A rare word's mean square is about its mean count. Under tf-idf, a row's squares add up to 1.
        """
        table, counts = cast(WordEffect, self.effect).table, self.statistics.words.totals()
        (name,), lengths = self.term.columns, self.statistics.lengths
        present, missing = float(lengths.count.sum()), float(lengths.missing.sum())
        total = counts.sum() if self.is_stateful else present
        squares, zeros = divide_or_zero(counts * self.known(), np.array(total)), np.zeros(table.shape[1])
        yield WordShape(name, table, zeros, missing, self.reader.words, squares, present, len(table))

    def varies(self, *, missing_is_evidence: bool) -> bool:
        return bool(self.known().any())

    def warnings(self) -> list[DataWarning]:
        (name,) = self.term.columns
        message = f'Column {quoted(name)} has no words to learn from. Try "tokens": "characters".'
        return [] if self.known().any() else [DataWarning("no_words", message, name)]

    def cell_checks(self) -> list[CellCheck]:
        find = partial(_has_none_of, self.known().astype(np.float64))
        return [CellCheck(self.reader, "no_known_words", "has no word that was seen in training", find)]

    def save(self) -> Arrays:
        return self.statistics.arrays() | ({"rarity": self.idf} if self.is_stateful else {})

    def load(self, read: ArrayReader, groups: int) -> Self:
        words = self.reader.width
        idf = read("rarity", (words,), "count") if self.is_stateful else self.idf
        statistics = WordCounts.read(read, groups, words, counts_documents=self._counts_documents)
        return replace(self, idf=idf, statistics=statistics)

    @property
    def _counts_documents(self) -> bool:
        return self.term.min_count > 1 and self.term.weighting == "counts"


def _lengths(bag: Bag, grouping: Grouping) -> Moments:
    return Moments.of(bag.lengths[None], grouping)


def _has_none_of(known: Floats, bag: Bag) -> Bools:
    found: Bools = bag.counts @ known == 0
    return found[None]


def _log_ratios(probabilities: Floats, class_counts: Floats) -> Iterator[Floats]:
    """Yield log p(word | k) - log p(word | not k) for each class k, from (classes, words) probabilities.

    With class weights w, p(word | not k) = Σ_{j≠k} wⱼ p(word | j) / Σ_{j≠k} wⱼ. That sum is taken over the
    earlier classes plus the later ones, since subtracting class k from the total would lose precision.
    """
    weighted = probabilities * class_counts[:, None]
    later = np.zeros_like(weighted)
    for label in reversed(range(len(later) - 1)):
        np.add(later[label + 1], weighted[label + 1], out=later[label])
    earlier = np.zeros(weighted.shape[1])
    for label, own in enumerate(probabilities):
        elsewhere = (earlier + later[label]) / (np.delete(class_counts, label).sum() or 1)
        earlier += weighted[label]
        with np.errstate(invalid="ignore"):
            ratios = log_or_minus_infinity(own) - log_or_minus_infinity(elsewhere)
        yield ratios


class WordFamily(Family):
    """A word family reads a text as a bag of words. A subclass says how it reads numbers."""

    tokens: TokenUnit | None = optional('A text is cut into "words" (the default) or "characters".')
    ngrams: NgramRange | None = optional(
        "These are the shortest and longest runs of a text's tokens that count. Default [1, 1]."
    )
    weighting: WordWeighting | None = optional(
        'The tokens of a text are weighted by "counts" (the default), "binary" or "tfidf".'
    )
    min_count: StrictInt | None = optional(
        "A word counts only if at least this many training rows have it. Default 1.",
        ge=1,
        le=_HIGHEST_MIN_COUNT,
    )

    @property
    def token_unit(self) -> Unit | None:
        return self.tokens

    def for_column(self, column: Column) -> Family:
        if not type_of(column).is_numeric:
            defaults = {"tokens": "words", "ngrams": (1, 1), "weighting": "counts", "min_count": 1}
            return self.model_copy(update=defaults | self.model_dump())
        return self.without_text_options(column)

    def without_text_options(self, column: Column) -> Self:
        """Return the family for a column of numbers. Refuse an option that only a text can use."""
        for option in _TEXT_OPTIONS:
            if getattr(self, option, None) is not None:
                raise unsuitable_family(
                    column, f"holds numbers, and {quoted(option)} is an option for text. Remove it."
                )
        return self

    def word_terms(self, term: type[WordTerm], columns: Iterable[str], **changes: Any) -> list[Term]:
        """Make a term of this class for each text column, with the family's options but for `changes`."""
        options = {name: getattr(self, name) for name in ("tokens", "ngrams", "weighting", "min_count")}
        return [term(columns=(name,), **options | changes) for name in columns]
