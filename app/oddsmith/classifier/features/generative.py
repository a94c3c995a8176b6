"""What a feature adds for Naive Bayes: p(its columns | class), from the statistics of each class."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, TypeAlias, cast

import numpy as np

from oddsmith.classifier.features.base import Encoded, Feature, Features, ReaderType, Statistics
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.data import Inputs
from oddsmith.engine.effects import AdditiveEffect
from oddsmith.engine.statistics.base import NeverLearnedError, PrecisionLossError, RemovalError
from oddsmith.engine.statistics.grouping import Grouping
from oddsmith.errors import InvalidInputError, quoted

# A column's name, a class's index, and some parameters by name.
ParameterSet: TypeAlias = tuple[str, int, dict[str, Any]]
# Each column's cells.
Cells: TypeAlias = dict[str, list[Any]]


class Distribution(AdditiveEffect[Encoded], Protocol[Encoded]):
    """An effect whose scores are log-likelihoods. A missing cell scores 0."""

    def sample(self, label: int, count: int, random: np.random.Generator) -> Encoded: ...


@dataclass(frozen=True)
class GenerativeFeature(Feature[ReaderType, Encoded, Statistics]):
    @abstractmethod
    def estimate(self, alpha: float) -> Distribution[Encoded]:
        """Smoothing comes here, after all the merging of statistics."""

    @abstractmethod
    def leave_one_out(self, alpha: float, encoded: Encoded, labels: Ints, weights: Floats) -> Floats:
        """(classes, rows) log-likelihoods of training rows, each as if it had been left out.

        A row's are NaN where only a refit can tell.
        """

    @abstractmethod
    def parameters(self, class_counts: Floats, most_words: int) -> Iterator[ParameterSet]:
        """What its distribution holds of each column and class."""

    def decode(self, encoded: Encoded, random: np.random.Generator) -> Any:
        """Data that would be encoded so."""
        return encoded

    def sample(self, label: int, count: int, random: np.random.Generator, earlier: Cells) -> Cells:
        """Cells drawn from one class. `earlier` are those that the features before it drew."""
        drawn = cast(Distribution[Encoded], self.effect).sample(label, count, random)
        return dict(zip(self.names, self.reader.to_cells(self.decode(drawn, random)), strict=True))

    def words_per_sample(self) -> float:
        """About how many words a sampled row has, at the most."""
        return 0

    def learn(self, inputs: Inputs, by_class: Grouping) -> Self:
        """With these rows in its statistics. Its encoding stays as it was fitted."""
        known: Any = self.statistics
        return replace(self, statistics=known.merge(self.summarise(self.transform(inputs), by_class)))

    def forget(self, inputs: Inputs, by_class: Grouping) -> Self:
        """The inverse of `learn`."""
        data = inputs[self.reader.key]
        try:
            return self._without(data, by_class)
        except PrecisionLossError as error:
            (source,) = self.term_sources(np.array([error.term]))
            raise InvalidInputError(
                "too_extreme_to_forget",
                f"These values of column {quoted(source.column)} are so far from the rest that "
                "rounding has hidden the spread of the rest. Roll back to a version from before them, or "
                "retrain without them.",
            ) from None
        except NeverLearnedError as error:
            term = error.term
        for spelling in self.reader.other_spellings(data):
            with suppress(RemovalError):
                return self._without(spelling, by_class)
        raise never_learned(f"{self.describe(term)}, for that class")

    def describe(self, term: int) -> str:
        """The cells that have this term, for a message."""
        (source,) = self.term_sources(np.array([term]))
        return f"these values of column {quoted(source.column)}"

    def _without(self, data: Any, by_class: Grouping) -> Self:
        known: Any = self.statistics
        return replace(self, statistics=known.remove(self.summarise(self.encode(data), by_class)))


GenerativeFeatures: TypeAlias = tuple[GenerativeFeature[Any, Any, Any], ...]


def as_generative(features: Features) -> GenerativeFeatures:
    """The features of a generative usage, for which families build no others."""
    return cast(GenerativeFeatures, features)


def never_learned(what: str) -> InvalidInputError:
    return InvalidInputError(
        "never_learned",
        f"The model has not learned {what}, or not that often. Send rows exactly as they were learned.",
    )
