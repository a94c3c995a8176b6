"""The family of plain numbers, and of vectors."""

from typing import ClassVar, Literal

from pydantic import Field

from oddsmith.classifier.features.base import AnyFeature, Usage
from oddsmith.classifier.features.family import Family
from oddsmith.classifier.features.normal import Gaussian
from oddsmith.classifier.features.vectors import Vector
from oddsmith.classifier.readers.numbers import NumberReader
from oddsmith.classifier.readers.vectors import VectorReader
from oddsmith.tabular.schema import Column


class GaussianFamily(Family):
    """A normal distribution for each class. In a regression, the number standardised."""

    can_be_smooth: ClassVar[bool] = True

    family: Literal["gaussian"] = "gaussian"
    variance_floor: float = Field(
        default=0.001,
        ge=0,
        le=1e6,
        strict=True,
        description="The least variance, as a share of the column's.",
    )

    def for_column(self, column: Column) -> Family:
        if column.type == "vector":
            return _VectorFamily(variance_floor=self.variance_floor)
        return Family.for_column(GaussianFamily(variance_floor=self.variance_floor), column)

    def features(self, columns: tuple[Column, ...], usage: Usage) -> list[AnyFeature]:
        return [Gaussian(NumberReader(columns), self.variance_floor)]


class _VectorFamily(GaussianFamily):
    """What `gaussian` means for a column of vectors."""

    can_be_smooth: ClassVar[bool] = False

    @property
    def can_pair(self) -> bool:
        return False

    def features(self, columns: tuple[Column, ...], usage: Usage) -> list[AnyFeature]:
        return [Vector(VectorReader((column,)), self.variance_floor) for column in columns]
