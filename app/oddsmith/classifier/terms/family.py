"""A family is what a recipe names for a column, such as "gaussian". It turns its columns into terms."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Protocol

from oddsmith.classifier.options import Options
from oddsmith.classifier.readers.tokens import Unit
from oddsmith.classifier.terms.base import Term
from oddsmith.engine.cycles import CycleName
from oddsmith.errors import InvalidInputError, quoted
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.schema import Column


class LearnerTraits(Protocol):
    """A family needs to know only this much about the algorithm that will fit its terms."""

    @property
    def is_generative(self) -> bool: ...

    @property
    def missing_is_evidence(self) -> bool: ...


class Family(Options):
    family: str

    allows_regression: ClassVar[bool] = True
    """If this is false, only Naive Bayes can fit the family's terms."""
    allows_spline: ClassVar[bool] = False
    allows_monotone: ClassVar[bool] = True
    """A column can be monotone only if a regression sees the order of its numbers."""
    has_levels: ClassVar[bool] = False
    """If this is true, an interaction reads the column as levels, and otherwise as a number."""

    @property
    def cycles(self) -> tuple[CycleName, ...]:
        """`cycles` names the parts of a date that the family reads, if it reads only what comes round again.

        Interactions and drift checks then see those parts too, and the column may also order the rows.
        """
        return ()

    @property
    def token_unit(self) -> Unit | None:
        """`token_unit` says what a text is cut into, or is None if the family reads no text.

        It is known only after `for_column` has filled in the options.
        """
        return None

    @property
    def allows_interaction(self) -> bool:
        """A column can be in an interaction if each of its cells is read as one number, level or date."""
        return self.token_unit is None

    def for_column(self, column: Column) -> "Family":
        """Return the family with its defaults filled in for the column. Refuse an unsuitable column."""
        if not type_of(column).is_numeric:
            raise unsuitable_family(
                column,
                f"is of type {column.type}, and the family {quoted(self.family)} needs numbers. "
                f"Choose another family, or upload the dataset with types={quoted(column.name + ':number')}.",
            )
        return self

    @abstractmethod
    def terms(self, columns: tuple[str, ...], learner: LearnerTraits) -> Sequence[Term]:
        """Return the terms for all the columns that have this family with these options."""


def unsuitable_family(column: Column, reason: str) -> InvalidInputError:
    return InvalidInputError("unsuitable_family", f"Column {quoted(column.name)} {reason}")
