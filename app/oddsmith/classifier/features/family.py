"""A family is what a recipe names for a column. It holds the options, and builds the features."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from oddsmith.classifier.features.base import AnyFeature, Usage
from oddsmith.classifier.options import Options
from oddsmith.classifier.readers.tokens import Unit
from oddsmith.errors import InvalidInputError, quoted
from oddsmith.tabular.schema import Column


class Family(Options):
    family: str

    can_be_smooth: ClassVar[bool] = False
    has_order: ClassVar[bool] = True
    """Whether a regression sees a number's order in it, as `monotone` needs."""
    has_levels: ClassVar[bool] = False

    @property
    def token_unit(self) -> Unit | None:
        """What it cuts a text into, if it reads one. Its options must have been filled in for the column."""
        return None

    @property
    def can_pair(self) -> bool:
        """Whether each cell is one number or level, as those of a pair must be."""
        return self.token_unit is None

    def for_column(self, column: Column) -> "Family":
        """With every option that applies to this column filled in, or a refusal. This one takes numbers."""
        if not is_numeric(column):
            raise unsuitable_family(
                column,
                f"is of type {column.type}, and the family {quoted(self.family)} needs numbers. "
                f"Choose another family, or upload the dataset with types={quoted(column.name + ':number')}.",
            )
        return self

    @abstractmethod
    def features(self, columns: tuple[Column, ...], usage: Usage) -> Sequence[AnyFeature]:
        """Unfitted, for all the columns that have this family with these options."""


def is_numeric(column: Column) -> bool:
    """A date that is asked for as a feature counts its seconds."""
    return column.type in ("number", "date")


def unsuitable_family(column: Column, reason: str) -> InvalidInputError:
    return InvalidInputError("unsuitable_family", f"Column {quoted(column.name)} {reason}")
