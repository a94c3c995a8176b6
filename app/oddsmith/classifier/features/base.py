"""What a feature is."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, Literal, Self, TypeAlias, TypeVar, cast

import numpy as np

from oddsmith.classifier.features.cell_checks import CellCheck
from oddsmith.classifier.features.shapes import Shape, Surface
from oddsmith.classifier.features.terms import Source, Term
from oddsmith.classifier.readers.base import Reader
from oddsmith.embedding.source import EncoderId
from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.engine.data import Inputs
from oddsmith.engine.effects import AdditiveEffect, Coefficients
from oddsmith.engine.logistic.blocks import Block
from oddsmith.engine.partitions import Examples
from oddsmith.engine.statistics.base import ArrayReader, Arrays
from oddsmith.engine.statistics.grouping import Grouping
from oddsmith.errors import DataWarning

ReaderType = TypeVar("ReaderType", bound=Reader)
Encoded = TypeVar("Encoded")
Statistics = TypeVar("Statistics")

_UNFITTED: Any = None


@dataclass(frozen=True)
class Usage:
    """What a learner wants of its features. `smooth` and `pairs` are "auto" for all that could be chosen.

    `signs` is 1 for each column whose effect must rise, and -1 for each whose effect must fall.
    """

    is_generative: bool
    missing_is_evidence: bool
    smooth: Collection[str] | Literal["auto"] = ()
    pairs: Sequence[Sequence[str]] | Literal["auto"] = ()
    signs: Mapping[str, int] = field(default_factory=dict)
    encoder: EncoderId | None = None
    keep_words: bool = True


@dataclass(frozen=True)
class Feature(ABC, Generic[ReaderType, Encoded, Statistics]):
    """Some columns that are treated alike, vectorised over all of them. Fitting gives a copy that has more.

    First its `reader` gets the dataset's vocabularies. Then, from one split's training rows, a stateful
    feature gets its encoding, and every feature its `statistics`. Last, a learner gives it its `effect`.
    """

    reader: ReaderType
    statistics: Statistics = field(default=_UNFITTED, kw_only=True)
    effect: AdditiveEffect[Encoded] = field(default=_UNFITTED, kw_only=True)
    signs: Mapping[str, int] = field(default_factory=dict, kw_only=True)

    kind: ClassVar[str]
    """Its name in stored models, which must never change."""

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.reader.columns]

    @property
    def column_signs(self) -> list[int]:
        return [self.signs.get(name, 0) for name in self.names]

    # Encoding

    @property
    def is_stateful(self) -> bool:
        """Whether `encode` depends on the training rows, as bins do. Splits cannot share such a feature."""
        return False

    def encoding_statistics(self, data: Any, grouping: Grouping) -> Any:
        """Of a stateful feature: the mergeable statistics that `fit_encoding` needs."""
        raise NotImplementedError

    def fit_encoding(self, statistics: Any) -> Self:
        raise NotImplementedError

    @abstractmethod
    def encode(self, data: Any) -> Encoded:
        """What its reader read, as its statistics, its block and its effect want it."""

    def transform(self, inputs: Inputs) -> Encoded:
        return self.encode(inputs[self.reader.key])

    def handles_missing(self, usage: Usage) -> bool:
        """Whether it takes a missing cell as evidence itself. If not, it may get a `MissingIndicator`."""
        return False

    # Fitting

    @abstractmethod
    def summarise(self, encoded: Encoded, grouping: Grouping) -> Statistics:
        """Mergeable statistics of each group of rows."""

    @abstractmethod
    def block(self) -> Block:
        """Its columns in a logistic regression, from statistics of one group."""

    def block_weights(self, earlier: Self) -> Floats:
        """(the block's terms, classes): the weights of an earlier fit of itself, and 0 for the new terms."""
        return earlier.weights_of(self.terms()[1])

    def weights_of(self, wanted: Sequence[Term]) -> Floats:
        """(terms, classes), in the data's own units. A term that it lacks has 0."""
        terms, found = cast(tuple[list[Term], Coefficients], self.coefficients(drop_first=False))
        places = {term: place for place, term in enumerate(terms)}
        return np.pad(found.weights, ((0, 1), (0, 0)))[[places.get(term, -1) for term in wanted]]

    def needed_vocabularies(self, *, updatable: bool) -> Sequence[Bools]:
        """For each of its reader's vocabularies, the entries that a model must keep."""
        return ()

    def measured(self, examples: Examples) -> Self:
        """Once fitted: with whatever its `shapes` need of the training rows beyond its statistics."""
        return self

    def without_zero_terms(self) -> Self:
        """Once fitted: as if it had never seen the terms that have no effect, if that makes it smaller."""
        return self

    def with_reader(self, reader: ReaderType, old_codes: Sequence[Ints]) -> Self:
        """With other vocabularies. `old_codes` has each entry's code before, or -1 if it is new."""
        return replace(self, reader=reader)

    # Describing a fitted feature

    @abstractmethod
    def terms(self, *, drop_first: bool = False) -> tuple[Ints, list[Term]]:
        """The terms that training gave a meaning: their indices in its effect, and their names."""

    @abstractmethod
    def term_sources(self, indices: Ints) -> list[Source]:
        """Where each of the terms of its effect's `contributions` comes from."""

    def contributions(self, inputs: Inputs, row: Mapping[str, Any]) -> tuple[list[Source], Floats]:
        """What gave evidence in one row, whose `inputs` these are, and its (sources, classes) scores."""
        terms, scores = self.effect.contributions(self.transform(inputs))
        counts = scores.any(axis=1)
        return self.term_sources(terms[counts]), scores[counts]

    def coefficients(self, *, drop_first: bool) -> tuple[list[Term], Coefficients] | None:
        """Its terms, with a row of weights each. None if its effect is not linear in them."""
        found = self.effect.coefficients()
        if found is None:
            return None
        indices, terms = self.terms(drop_first=drop_first)
        return terms, Coefficients(found.weights[indices], found.offset)

    @abstractmethod
    def shapes(self) -> Iterator[Shape]:
        """What it adds to the scores as each of its columns varies, and where the training rows lie."""

    def surfaces(self) -> Iterator[Surface]:
        """What it adds as two columns vary together, beyond its `shapes`."""
        return iter(())

    @abstractmethod
    def varies(self, usage: Usage) -> bool:
        """Whether it tells some training rows from others."""

    def constant_columns(self) -> dict[str, bool]:
        """The columns whose values it leaves out since they never varied, and whether each had gaps."""
        return {}

    def warnings(self) -> list[DataWarning]:
        return []

    def cell_checks(self) -> list[CellCheck]:
        return []

    def levels(self) -> dict[str, list[str]]:
        """The values that each column is known to take, where they are a closed set."""
        return {}

    # Saving

    @abstractmethod
    def save(self) -> Arrays:
        """Its encoding and statistics. Stored models depend on these names."""

    @abstractmethod
    def load(self, read: ArrayReader, groups: int) -> Self:
        """The inverse of `save`, for statistics of so many groups."""


AnyFeature: TypeAlias = Feature[Any, Any, Any]
Features: TypeAlias = tuple[AnyFeature, ...]
