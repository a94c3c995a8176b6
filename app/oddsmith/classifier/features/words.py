"""What the features of text share: weighting the counts, and knowing which words count."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, Self, TypeAlias, cast

import numpy as np

from oddsmith.classifier.features.base import Usage
from oddsmith.classifier.features.cell_checks import CellCheck
from oddsmith.classifier.features.generative import GenerativeFeature, ParameterSet
from oddsmith.classifier.features.shapes import Shape, WordShape
from oddsmith.classifier.features.terms import Source, Term
from oddsmith.classifier.readers.fragments import summed_into_words
from oddsmith.classifier.readers.words import WordReader
from oddsmith.engine.arrays import Bools, Floats, Ints, divide_or_zero, largest, log_or_minus_infinity
from oddsmith.engine.data import Bag, Inputs
from oddsmith.engine.effects import WordEffect
from oddsmith.engine.logistic.blocks import WordBlock
from oddsmith.engine.statistics.base import RESIDUE, ArrayReader, Arrays
from oddsmith.engine.statistics.counts import Counts, WordCounts
from oddsmith.engine.statistics.grouping import Grouping
from oddsmith.engine.statistics.moments import Moments
from oddsmith.errors import DataWarning, quoted
from oddsmith.tabular.values.cells import read_text

Weighting: TypeAlias = Literal["counts", "binary", "tfidf"]


@dataclass(frozen=True)
class WordFeature(GenerativeFeature[WordReader, Bag, WordCounts]):
    """One text column. Under tf-idf, `idf` is (words,), and 0 for a word that does not count."""

    weighting: Weighting
    min_count: int
    idf: Floats = field(default_factory=lambda: np.zeros(0))

    @abstractmethod
    def probabilities(self) -> Floats:
        """(words, classes), from its distribution."""

    @property
    def is_stateful(self) -> bool:
        return self.weighting == "tfidf"

    def encoding_statistics(self, data: Bag, grouping: Grouping) -> WordCounts:
        return WordCounts(Counts.of(data.presence().counts, grouping), _lengths(data, grouping), None)

    def fit_encoding(self, statistics: WordCounts) -> Self:
        """idf = 1 + log((1 + rows) / (1 + rows that have the word)), as scikit-learn smooths it."""
        rows = (statistics.lengths.count + statistics.lengths.missing).sum()
        frequencies = statistics.words.totals()
        idf = 1 + np.log((1 + rows) / (1 + frequencies))
        return replace(self, idf=self.is_frequent(frequencies) * idf)

    def encode(self, data: Bag) -> Bag:
        """Tf-idf is (1 + log count) · idf, with each row scaled to length 1 (Salton and Buckley, 1988)."""
        match self.weighting:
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
        """What `is_frequent` judges each word by: its document frequency, wherever `min_count` needs that."""
        return (self.statistics.documents or self.statistics.words).totals()

    def is_frequent(self, frequencies: Floats) -> Bools:
        return frequencies > (self.min_count * (1 - RESIDUE) if self.min_count > 1 else 0)

    def known(self) -> Bools:
        """The vocabulary of the training rows. A word outside it must not count, even in smoothing."""
        return (
            self.statistics.words.totals() > 0 if self.is_stateful else self.is_frequent(self.frequencies())
        )

    def block(self) -> WordBlock:
        return WordBlock(self.known())

    def block_weights(self, earlier: Self) -> Floats:
        """By code, since words may be too many to make a term of each."""
        codes = earlier.reader.codes_of(self.reader.vocabulary)[self.known()]
        return np.pad(cast(WordEffect, earlier.effect).table, ((0, 1), (0, 0)))[codes]

    def needed_vocabularies(self, *, updatable: bool) -> list[Bools]:
        if not updatable:
            # Under tf-idf, a word that has no weight still counts in a row's length.
            return [self.idf > 0 if self.is_stateful else self.known()]
        occurred: Bools = self.statistics.words.totals() > 0
        # A word too rare for tf-idf stays on file, or forgetting its row would take it for a new one.
        return [occurred | (self.idf == 0) if self.is_stateful and self.min_count > 1 else occurred]

    def without_zero_terms(self) -> Self:
        has_weight = cast(WordEffect, self.effect).table.any(axis=1)
        return replace(
            self,
            statistics=self.statistics.take_terms(np.where(has_weight, np.arange(self.reader.width), -1)),
        )

    def with_reader(self, reader: WordReader, old_codes: Sequence[Ints]) -> Self:
        (codes,) = old_codes
        # A new word is as rare as the rarest known one.
        idf = np.append(self.idf, self.idf.max(initial=1))[codes] if self.is_stateful else self.idf
        return replace(self, reader=reader, idf=idf, statistics=self.statistics.take_terms(codes))

    def terms(self, *, drop_first: bool = False) -> tuple[Ints, list[Term]]:
        indices, (name,) = np.flatnonzero(self.known()), self.names
        return indices, [Term(name, word) for word in self.reader.words(indices)]

    def term_sources(self, indices: Ints) -> list[Source]:
        (name,) = self.names
        return [Source(name, word) for word in self.reader.words(indices)]

    def contributions(self, inputs: Inputs, row: Mapping[str, Any]) -> tuple[list[Source], Floats]:
        sources, scores = super().contributions(inputs, row)
        if self.reader.unit == "words":
            return sources, scores
        (column,) = self.reader.columns
        text = read_text(column, row.get(column.name)) or ""
        words, scores = summed_into_words(text, [source.word or "" for source in sources], scores)
        counted = np.flatnonzero(scores.any(axis=1))
        return [Source(column.name, words[at]) for at in counted], scores[counted]

    def describe(self, term: int) -> str:
        what = f"the word {quoted(self.reader.vocabulary[term].as_py())}" if term >= 0 else "such texts"
        return f"{what} in column {quoted(self.names[0])}"

    def parameters(self, class_counts: Floats, most_words: int) -> Iterator[ParameterSet]:
        """The words that are likeliest in each class, against the other classes together."""
        known = np.flatnonzero(self.known())
        by_class = np.ascontiguousarray(self.probabilities()[known].T)
        for label, (own, ratios) in enumerate(
            zip(by_class, _log_ratios(by_class, class_counts), strict=True)
        ):
            favoured = np.flatnonzero(ratios > 0)
            top = favoured[largest(ratios[favoured], most_words, ties=own[favoured])]
            found = zip(self.reader.words(known[top]), own[top].tolist(), ratios[top].tolist(), strict=True)
            words = [
                {"word": word, "probability": probability, "log_ratio": ratio if ratio < math.inf else None}
                for word, probability, ratio in found
            ]
            yield self.names[0], label, {"words": words}

    def words_per_sample(self) -> float:
        return float(self.statistics.lengths.mean.max())

    def shapes(self) -> Iterator[Shape]:
        """A rare word's mean square is about its mean count. Under tf-idf a row's squares add up to 1."""
        table, counts, lengths = (
            cast(WordEffect, self.effect).table,
            self.statistics.words.totals(),
            self.statistics.lengths,
        )
        present, missing = float(lengths.count.sum()), float(lengths.missing.sum())
        total = counts.sum() if self.is_stateful else present
        squares = divide_or_zero(counts * self.known(), np.array(total))
        yield WordShape(
            self.names[0],
            table,
            np.zeros(table.shape[1]),
            missing,
            self.reader.words,
            squares,
            present,
            len(table),
        )

    def varies(self, usage: Usage) -> bool:
        return bool(self.known().any())

    def warnings(self) -> list[DataWarning]:
        (name,) = self.names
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
        return self.min_count > 1 and self.weighting == "counts"


def _lengths(bag: Bag, grouping: Grouping) -> Moments:
    return Moments.of(bag.lengths[None], grouping)


def _has_none_of(known: Floats, bag: Bag) -> Bools:
    found: Bools = bag.counts @ known == 0
    return found[None]


def _log_ratios(probabilities: Floats, class_counts: Floats) -> Iterator[Floats]:
    """For each class k, log p(word | k) - log p(word | not k), from (classes, words) probabilities.

    With class weights w, p(word | not k) = Σ_{j≠k} wⱼ p(word | j) / Σ_{j≠k} wⱼ. The sum over the other
    classes is that over the earlier plus that over the later, since taking one from the total would cancel.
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
