"""A model is a list of terms. A `Term` holds one term's settings, and a `Feature` holds what it has learned.

The two are to each other as a scikit-learn transformer before and after `fit`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeAlias, TypeVar, cast

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SerializeAsAny

from oddsmith.classifier.readers.base import Reader
from oddsmith.classifier.terms.pieces import Piece
from oddsmith.classifier.terms.shapes import Shape, Surface
from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.engine.data import Inputs
from oddsmith.engine.effects import AdditiveEffect, Coefficients
from oddsmith.engine.logistic.blocks import Block
from oddsmith.engine.statistics.base import ArrayReader, Arrays
from oddsmith.engine.statistics.grouping import Grouping
from oddsmith.errors import DataWarning
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.schema import Column

ReaderType = TypeVar("ReaderType", bound=Reader)
Encoded = TypeVar("Encoded")
Statistics = TypeVar("Statistics")

MISSING_LEVEL = "(missing)"

_UNFITTED: Any = None
_TERM_CLASSES: dict[str, type["Term"]] = {}


class Term(BaseModel, ABC):
    """A term names some columns, and the options by which a model learns from them.

    A stored model lists its terms as JSON, so a released `kind` or field must keep its name and meaning.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    kind: str
    columns: tuple[str, ...] = Field(min_length=1)
    signs: dict[str, Literal[1, -1]] = Field(default={}, exclude_if=lambda signs: not signs)
    """A monotone column has 1 here if its effect must rise, and -1 if it must fall."""

    is_main_effect: ClassVar[bool] = True
    """This is false for a term, such as an interaction, that only adds to its columns' main terms."""

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        if not (kind := cls.model_fields["kind"]).is_required():
            _TERM_CLASSES[kind.default] = cls

    @abstractmethod
    def feature(self, columns: tuple[Column, ...]) -> "AnyFeature":
        """Build the term's unfitted feature. `columns` describes the columns that the term names."""

    def accepts(self, column: Column) -> bool:
        """Say whether the term can read a column of this type. Most terms read numbers."""
        return type_of(column).is_numeric

    def needs_missing_indicator(self, *, is_generative: bool) -> bool:
        """Say whether a missing value can be evidence only through a `MissingTerm` beside this term."""
        return False

    @property
    def needs_pilot(self) -> bool:
        """Say whether a regression with this term must first be fitted to a sample, as a guide."""
        return bool(self.signs)

    @property
    def column_signs(self) -> list[int]:
        return [self.signs.get(name, 0) for name in self.columns]


def _term_of_its_kind(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return stored
    if (term_class := _TERM_CLASSES.get(str(stored.get("kind")))) is None:
        raise ValueError("there is no term of this kind")
    return term_class.model_validate(stored)


# A field of this type reads and writes a term of any kind.
AnyTerm: TypeAlias = Annotated[SerializeAsAny[Term], BeforeValidator(_term_of_its_kind)]


@dataclass(frozen=True)
class CoefficientName:
    """A coefficient name says what one weight or probability is for, as `get_feature_names_out` does."""

    feature: str | None
    """`feature` is the column's name, or None for the intercept."""
    level: str | None
    missing: bool = False
    """`missing` tells the indicator of missing values from a level that is spelt "(missing)"."""
    bounds: tuple[float, float] | None = None
    at: tuple[float | str | None, ...] | None = None
    """A spline's knot, or a point of an interaction's grid, lies at these values of its columns."""
    partner: str | None = None
    """`partner` is the second column of an interaction."""
    dimension: int | None = None
    characters: bool = False
    """`characters` tells a character n-gram from a word that is spelt the same."""

    @classmethod
    def for_missing(cls, column: str) -> Self:
        return cls(column, MISSING_LEVEL, missing=True)


class Contributor(NamedTuple):
    """An explanation credits evidence to a column, to one word of it, or to its interaction with another.

    A date's words are its weekday, its hour and its month.
    """

    column: str
    word: str | None = None
    partner: str | None = None
    partner_word: str | None = None
    is_vector: bool = False


@dataclass(frozen=True)
class CellCheck:
    """A cell check finds the cells of a prediction that deserve a warning, such as an unseen level."""

    reader: Reader
    code: str
    fault: str
    """The warning's message is the cell, followed by these words."""
    find: Callable[[Any], Bools]
    """`find` takes what the reader read, and marks the (columns, rows) cells."""

    def marked(self, inputs: Inputs) -> Bools:
        return self.find(inputs[self.reader.key])


def range_check(reader: Reader, low: Floats, high: Floats) -> CellCheck:
    """Build a check for numbers that lie over one range's length outside the (columns,) training range."""
    length = np.where(low < high, high - low, np.nan)
    find = partial(_is_outside, (low - length)[:, None], (high + length)[:, None])
    return CellCheck(reader, "out_of_range", "is far outside the training values", find)


def _is_outside(low: Floats, high: Floats, numbers: Floats) -> Bools:
    return (numbers < low) | (numbers > high)


@dataclass(frozen=True)
class Feature(ABC, Generic[ReaderType, Encoded, Statistics]):
    """A feature is a term with what training has taught it. Each step of a fit returns a fuller copy.

    First its `reader` gets the dataset's vocabularies. Then, from one split's training rows, a stateful
    feature gets its encoding, and every feature its `statistics`. Last, a learner gives it its `effect`.
    """

    term: Term
    reader: ReaderType
    statistics: Statistics = field(default=_UNFITTED, kw_only=True)
    effect: AdditiveEffect[Encoded] = field(default=_UNFITTED, kw_only=True)

    # Encoding

    @property
    def is_stateful(self) -> bool:
        """A stateful feature's encoding depends on the training rows, so each split must fit its own."""
        return False

    def encoding_statistics(self, data: Any, grouping: Grouping) -> Any:
        """Return the mergeable statistics from which a stateful feature fits its encoding."""
        raise NotImplementedError

    def fit_encoding(self, statistics: Any) -> Self:
        """Return a copy of this feature with its bins, knots or word weights fitted to `statistics`."""
        raise NotImplementedError

    @abstractmethod
    def encode(self, data: Any) -> Encoded:
        """Turn what the reader read into the form that the statistics, the block and the effect take."""

    def transform(self, inputs: Inputs) -> Encoded:
        return self.encode(inputs[self.reader.key])

    # Fitting

    @abstractmethod
    def summarise(self, encoded: Encoded, grouping: Grouping) -> Statistics:
        """Return the mergeable statistics of each group of rows."""

    @abstractmethod
    def block(self) -> Block:
        """Return the feature's columns in the design matrix of a logistic regression."""

    def starting_weights(self, earlier: Self) -> Floats:
        """Return an earlier fit's weights as a (width, classes) warm start for this feature's block."""
        return weights_named(earlier, self.coefficient_names()[1])

    # Describing a fitted feature

    @abstractmethod
    def coefficient_names(self, *, drop_first: bool = False) -> tuple[Ints, list[CoefficientName]]:
        """Return the indices and names of the weights to report, leaving out unseen levels and words."""

    def coefficients(self, *, drop_first: bool) -> tuple[list[CoefficientName], Coefficients] | None:
        """Return the named weights in the data's own units, or None if the effect is not linear."""
        found = self.effect.coefficients()
        if found is None:
            return None
        indices, names = self.coefficient_names(drop_first=drop_first)
        return names, Coefficients(found.weights[indices], found.offset)

    def contributions(self, inputs: Inputs, row: Mapping[str, Any]) -> dict[Contributor, Floats]:
        """Split one row's (classes,) scores among its columns or words. `inputs` has only that row."""
        scores = self.effect.by_column(self.transform(inputs))[:, :, 0]
        return {Contributor(self.term.columns[at]): scores[at] for at in np.flatnonzero(scores.any(axis=1))}

    @abstractmethod
    def shapes(self) -> Iterator[Shape | Surface]:
        """Yield the effect curve of each column or interaction, with the training rows' distribution."""

    @abstractmethod
    def pieces(self) -> Sequence[Piece] | None:
        """Return the exact formula of the effect, for SQL and ONNX, or None if the feature reads text."""

    @abstractmethod
    def varies(self, *, missing_is_evidence: bool) -> bool:
        """Say whether the feature tells some training rows from others."""

    def constant_columns(self) -> dict[str, bool]:
        """Return the columns that are ignored as constant, each with whether it had missing values."""
        return {}

    def warnings(self) -> list[DataWarning]:
        return []

    def cell_checks(self) -> list[CellCheck]:
        return []

    # Saving

    @abstractmethod
    def save(self) -> Arrays:
        """Return the encoding and the statistics as named arrays. Stored models depend on these names."""

    @abstractmethod
    def load(self, read: ArrayReader, groups: int) -> Self:
        """Read back what `save` wrote. Naive Bayes has a group for each class, and a regression has one."""


AnyFeature: TypeAlias = Feature[Any, Any, Any]
Features: TypeAlias = tuple[AnyFeature, ...]


class VocabularyFeature(ABC):
    """This mixin lets a feature of levels or words grow or shrink its vocabulary."""

    @abstractmethod
    def needed_vocabularies(self, *, updatable: bool) -> Sequence[Bools]:
        """Mark the entries that a fitted model must keep, in each of the reader's vocabularies."""

    @abstractmethod
    def with_reader(self, reader: Any, old_codes: Sequence[Ints]) -> Self:
        """Switch to other vocabularies. `old_codes` has each entry's former code, or -1 if it is new."""

    def without_zero_weights(self) -> Self:
        """Forget the entries whose weight a lasso has set to 0, if that makes the model smaller."""
        return self


def weights_named(feature: AnyFeature, wanted: Sequence[CoefficientName]) -> Floats:
    """Look up a fitted linear feature's (wanted, classes) weights. A name that it lacks gets 0."""
    names, found = cast(tuple[list[CoefficientName], Coefficients], feature.coefficients(drop_first=False))
    places = {name: place for place, name in enumerate(names)}
    return np.pad(found.weights, ((0, 1), (0, 0)))[[places.get(name, -1) for name in wanted]]
