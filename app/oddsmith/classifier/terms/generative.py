"""Naive Bayes needs generative features, which estimate p(their columns | class) from statistics."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, TypeAlias, cast

import numpy as np

from oddsmith.classifier.terms.base import Encoded, Feature, Features, ReaderType, Statistics
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.data import Inputs
from oddsmith.engine.effects import AdditiveEffect
from oddsmith.engine.statistics.base import NeverLearnedError, PrecisionLossError, RemovalError
from oddsmith.engine.statistics.grouping import Grouping
from oddsmith.errors import InvalidInputError, quoted

# A parameter set is a column's name, a class's index, and some parameters by name.
ParameterSet: TypeAlias = tuple[str, int, dict[str, Any]]
# Sampled cells are listed under their columns' names.
Cells: TypeAlias = dict[str, list[Any]]


class Distribution(AdditiveEffect[Encoded], Protocol[Encoded]):
    """A distribution is an effect whose scores are log-likelihoods. A missing value scores 0."""

    def sample(self, label: int, count: int, random: np.random.Generator) -> Encoded: ...


@dataclass(frozen=True)
class GenerativeFeature(Feature[ReaderType, Encoded, Statistics]):
    """A generative feature can be fitted by Naive Bayes too, and can learn and forget rows."""

    @abstractmethod
    def estimate(self, alpha: float) -> Distribution[Encoded]:
        """Estimate each class's distribution from the statistics, with `alpha` added to any counts."""

    @abstractmethod
    def leave_one_out(self, alpha: float, encoded: Encoded, labels: Ints, weights: Floats) -> Floats:
        """Return the (classes, rows) log-likelihoods of training rows, each as if it had been left out.

        A row that needs a refit gets NaN.
        """

    @abstractmethod
    def parameters(self, class_counts: Floats, most_words: int) -> Iterator[ParameterSet]:
        """Yield the fitted distribution's parameters for each column and class."""

    def decode(self, encoded: Encoded, random: np.random.Generator) -> Any:
        """Invert `encode`, drawing at random where the encoding lost something, as bins do."""
        return encoded

    def sample(self, label: int, count: int, random: np.random.Generator, earlier: Cells) -> Cells:
        """Draw `count` rows' cells from one class. `earlier` has the cells that earlier features drew."""
        drawn = cast(Distribution[Encoded], self.effect).sample(label, count, random)
        return dict(zip(self.term.columns, self.reader.to_cells(self.decode(drawn, random)), strict=True))

    def words_per_sample(self) -> float:
        """Estimate how many words a sampled row has in the wordiest class."""
        return 0

    def learn(self, inputs: Inputs, by_class: Grouping) -> Self:
        """Add these rows to the statistics. The encoding stays as it was fitted."""
        known: Any = self.statistics
        return replace(self, statistics=known.merge(self.summarise(self.transform(inputs), by_class)))

    def forget(self, inputs: Inputs, by_class: Grouping) -> Self:
        """Take these rows out of the statistics. Refuse rows that cannot have been learned."""
        data = inputs[self.reader.key]
        try:
            return self._without(data, by_class)
        except PrecisionLossError as error:
            raise InvalidInputError(
                "too_extreme_to_forget",
                f"These values of column {quoted(self.column_of(error.item))} are so far from the rest that "
                "rounding has hidden the spread of the rest. Roll back to a version from before them, or "
                "retrain without them.",
            ) from None
        except NeverLearnedError as error:
            index = error.item
        for spelling in self.reader.other_spellings(data):
            with suppress(RemovalError):
                return self._without(spelling, by_class)
        raise never_learned(f"{self.describe(index)}, for that class")

    @abstractmethod
    def column_of(self, index: int) -> str:
        """Name the column that an index into the statistics belongs to."""

    def describe(self, index: int) -> str:
        """Describe, for an error message, the cells that are counted at an index into the statistics."""
        return f"these values of column {quoted(self.column_of(index))}"

    def _without(self, data: Any, by_class: Grouping) -> Self:
        known: Any = self.statistics
        return replace(self, statistics=known.remove(self.summarise(self.encode(data), by_class)))


GenerativeFeatures: TypeAlias = tuple[GenerativeFeature[Any, Any, Any], ...]


def as_generative(features: Features) -> GenerativeFeatures:
    """Narrow the type of a Naive Bayes model's features, which are all generative."""
    return cast(GenerativeFeatures, features)


def never_learned(what: str) -> InvalidInputError:
    return InvalidInputError(
        "never_learned",
        f"The model has not learned {what}, or not that often. Send rows exactly as they were learned.",
    )
