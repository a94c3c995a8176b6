"""A classifier as plain data: a JSON header and named arrays. It holds no code.

Stored and exported models depend on every name here and in the features' `save`, so a change needs a new
number, and a reader for the old one. Format 2 adds the manifest `features`, a column's `place` and
`dimensions`, `skipped` and `encoder`. Format 3 adds fields to recipes and columns. Every model is written
in format 3.
"""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from oddsmith.classifier.persistence.manifest import Manifest
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.reports import Candidate, FitReport, Skipped
from oddsmith.classifier.task.targets import MAX_CLASSES
from oddsmith.embedding.source import EncoderId
from oddsmith.engine.statistics.base import Arrays
from oddsmith.errors import DataWarning, InvalidInputError, quoted
from oddsmith.tabular.schema import Column

FORMAT_VERSION = 3


@dataclass(frozen=True)
class Document:
    header: dict[str, Any]
    arrays: Arrays
    version: int = FORMAT_VERSION


class Header(BaseModel):
    """`lexicons` has each reader's vocabularies. In format 1, the recipe implies `features`."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    recipe: Recipe
    target: Column
    weight: Column | None
    classes: list[str] = Field(min_length=2, max_length=MAX_CLASSES)
    columns: list[Column]
    lexicons: list[list[list[str]]]
    row_count: int = Field(ge=0, lt=2**63)
    fit: FitReport
    candidates: list[Candidate] | None
    warnings: list[DataWarning]
    features: Manifest | None = None
    skipped: list[Skipped] | None = None
    encoder: EncoderId | None = None


def invalid_document(fault: str) -> InvalidInputError:
    return InvalidInputError(
        "invalid_model_document", f"This is not a whole Oddsmith model: {fault}. Export it again."
    )


def invalid_field(error: ValidationError) -> InvalidInputError:
    first = error.errors()[0]
    return invalid_document(f"{quoted('.'.join(map(str, first['loc'])))} is wrong: {first['msg'][:200]}")
