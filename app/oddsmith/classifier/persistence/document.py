"""A document is a classifier as plain data: a JSON header and named arrays. It holds no code.

Stored and exported models depend on every name here, in each `Term` and in each feature's `save`. A change to
those needs a new format number, and a reader for the old one. Every model is written in format 3, whose
header lists the model's terms.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from oddsmith.classifier.additive import FitReport, Weights
from oddsmith.classifier.model import Candidate, Classifier, Skipped
from oddsmith.classifier.persistence import released
from oddsmith.classifier.readers.base import Reader
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.resolving import learner_of
from oddsmith.classifier.task.targets import MAX_CLASSES
from oddsmith.classifier.terms.base import AnyTerm, Features, Term
from oddsmith.classifier.terms.embedding import EmbeddingTerm
from oddsmith.classifier.terms.generative import GenerativeFeature
from oddsmith.classifier.terms.missing import MissingTerm
from oddsmith.classifier.terms.sets import build_features, limit_parameters, readers_of, with_readers
from oddsmith.engine.calibration import METHODS
from oddsmith.engine.logistic.design import BlockSlices
from oddsmith.engine.statistics.base import RANGES, Arrays, ValueRange
from oddsmith.errors import DataWarning, InvalidInputError, quoted
from oddsmith.tabular.column_types.registry import require_single_values
from oddsmith.tabular.column_types.vector import MAX_DIMENSIONS
from oddsmith.tabular.schema import Column

FORMAT_VERSION = 3


@dataclass(frozen=True)
class Document:
    header: dict[str, Any]
    arrays: Arrays
    version: int = FORMAT_VERSION


class _Header(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    recipe: Recipe
    target: Column
    weight: Column | None
    classes: list[str] = Field(min_length=2, max_length=MAX_CLASSES)
    columns: list[Column]
    terms: list[AnyTerm]
    """The names of the arrays of term i start with `family_i.`."""
    lexicons: list[list[list[str]]]
    """`lexicons` has each reader's vocabularies, in the order in which the terms first use the readers."""
    row_count: int = Field(ge=0, lt=2**63)
    fit: FitReport
    candidates: list[Candidate] | None
    warnings: list[DataWarning]
    skipped: list[Skipped] | None = None


def to_document(classifier: Classifier) -> Document:
    header = _Header.model_construct(
        recipe=classifier.recipe,
        target=classifier.target,
        weight=classifier.weight,
        classes=list(classifier.classes),
        columns=[replace(column, profile=None) for column in classifier.columns.values()],
        terms=list(classifier.spec.terms),
        lexicons=[reader.vocabularies for reader in readers_of(classifier.features).values()],
        row_count=classifier.row_count,
        fit=classifier.fit_report,
        candidates=None if classifier.candidates is None else list(classifier.candidates),
        warnings=list(classifier.warnings),
        skipped=None if classifier.skipped is None else list(classifier.skipped),
    ).model_dump(mode="json")
    for column in filter(None, [header["target"], header["weight"], *header["columns"]]):
        del column["sparse"]  # That rule matters only in a dataset.
    arrays: Arrays = {"class_weights": classifier.class_counts}
    for position, feature in enumerate(classifier.features):
        arrays |= {f"family_{position}.{name}": array for name, array in feature.save().items()}
    if classifier.calibration is not None:
        arrays |= {f"calibration.{name}": array for name, array in classifier.calibration.save().items()}
    weights = classifier.learner.weights(classifier)
    for name, parts in (("weights", weights), ("standard_errors", classifier.standard_errors)):
        if parts:
            arrays[name] = np.concatenate(parts)
    return Document(header, arrays)


def from_document(document: Document) -> Classifier:
    """Build a document's classifier. Anyone may have written the document, so all of it is checked."""
    try:
        if document.version < FORMAT_VERSION:
            header, weight_order = _upgraded(document.header)
        else:
            header = _Header.model_validate(document.header)
            weight_order = list(range(len(header.terms)))
        _check_header(header)
        _check_terms(header)
        classifier = _classifier(header, weight_order, document.arrays)
        classifier.rule(header.recipe.decision)
    except ValidationError as error:
        raise invalid_field(error) from None
    except ValueError as error:
        raise invalid_document(str(error).rstrip(".")) from None
    return classifier


def _upgraded(stored: dict[str, Any]) -> tuple[_Header, list[int]]:
    """Read a header of format 1 or 2. Return it with its terms, and the order of those terms' weights."""
    shared = {name: value for name, value in stored.items() if name not in released.OWN_FIELDS}
    header = _Header.model_validate({"terms": []} | shared)
    _check_header(header)
    terms, weight_order = released.read_terms(stored, header.columns)
    recipe = header.recipe.changed(**released.unsaid_fields(stored["recipe"]))
    return header.model_copy(update={"recipe": recipe, "terms": terms}), weight_order


def _check_header(header: _Header) -> None:
    recipe, classes, names = header.recipe, header.classes, [column.name for column in header.columns]
    if names != (recipe.features or []) or len(set(names)) < len(names):
        raise ValueError("its columns are not its recipe's features")
    if recipe.is_tuned or (recipe.families or {}).keys() != set(names):
        raise ValueError(released.OPEN_CHOICES)
    if (recipe.weight_column or None) != (header.weight and header.weight.name):
        raise ValueError("its column of weights is not its recipe's")
    for column in filter(None, [header.target, header.weight, *header.columns]):
        lengths: Container[int | None] = range(1, MAX_DIMENSIONS + 1) if column.type == "vector" else [None]
        if column.dimensions not in lengths:
            raise ValueError(f"the column {quoted(column.name)} has impossible dimensions")
    for column in filter(None, [header.target, header.weight]):
        require_single_values(column)
    may_be_positive = classes if len(classes) == 2 else [None]
    if len(set(classes)) < len(classes) or recipe.positive_class not in may_be_positive:
        raise ValueError("its classes and its positive class do not fit together")


def _check_terms(header: _Header) -> None:
    columns, explained = {column.name: column for column in header.columns}, set[str]()
    main_effects: dict[tuple[str, ...], list[Term]] = {}
    for term in header.terms:
        if term.is_main_effect:
            explained.update(term.columns)
            main_effects.setdefault(term.columns, []).append(term)
        # Any other term adds to a main effect that comes before it.
        is_sound = len(set(term.columns)) == len(term.columns) and explained.issuperset(term.columns)
        if not (is_sound and all(name in columns and term.accepts(columns[name]) for name in term.columns)):
            raise ValueError(f"its {term.kind} term does not suit its columns")
        if isinstance(term, MissingTerm) and term.of not in main_effects.get(term.columns, ()):
            raise ValueError("an indicator of missing values is not of one of its terms")
    if explained != columns.keys():
        raise ValueError("one of its columns has no term")
    encoders = {term.encoder for term in header.terms if isinstance(term, EmbeddingTerm)}
    if [each.name for each in encoders] != ([header.recipe.encoder] if header.recipe.encoder else []):
        raise ValueError("its encoder is not its recipe's")


def _classifier(header: _Header, weight_order: Sequence[int], arrays: Arrays) -> Classifier:
    classes, learner = len(header.classes), learner_of(header.recipe, header.classes)
    unfitted = build_features(header.terms, {column.name: column for column in header.columns})
    if learner.is_generative and not all(isinstance(each, GenerativeFeature) for each in unfitted):
        raise ValueError("it has a term that Naive Bayes cannot have")
    unfitted = with_readers(unfitted, _readers(unfitted, header.lexicons))
    limit_parameters(unfitted, classes)
    read = partial(_read, arrays, "")
    class_counts = read("class_weights", (classes,), "count")
    if not class_counts.any():
        raise ValueError("no class has any rows")
    features = tuple(
        feature.load(partial(_read, arrays, f"family_{position}."), classes if learner.is_generative else 1)
        for position, feature in enumerate(unfitted)
    )
    method, counts = header.recipe.calibration_method, learner.weight_counts(features)

    def read_weights(name: str, kind: ValueRange) -> Weights:
        slices = BlockSlices(tuple(counts[1:]), order=tuple(weight_order))
        return slices.split(read(name, (slices.width, classes), kind)) if counts else []

    has_errors = counts and "standard_errors" in arrays
    classifier = Classifier(
        recipe=header.recipe,
        target=header.target,
        weight=header.weight,
        classes=tuple(header.classes),
        features=features,
        intercept=np.zeros(classes),
        class_counts=class_counts,
        calibration=METHODS[method].load(partial(_read, arrays, "calibration."), classes) if method else None,
        standard_errors=read_weights("standard_errors", "spread") if has_errors else None,
        row_count=header.row_count,
        fit_report=header.fit,
        candidates=header.candidates,
        skipped=header.skipped,
        warnings=header.warnings,
    )
    return learner.assemble(classifier, read_weights("weights", "weight"))


def _readers(features: Features, lexicons: Sequence[Sequence[Sequence[str]]]) -> dict[str, Reader]:
    """Give the features' readers their stored vocabularies."""
    blank = readers_of(features)
    expected = [len(each.columns) if each.has_vocabularies else 0 for each in blank.values()]
    if expected != list(map(len, lexicons)):
        raise ValueError("its levels and words are not those of its columns")
    return {
        key: each.with_vocabularies(own) for (key, each), own in zip(blank.items(), lexicons, strict=True)
    }


def _read(
    arrays: Arrays, prefix: str, name: str, shape: tuple[int | None, ...], kind: ValueRange
) -> NDArray[Any]:
    array, (least, most) = arrays.get(prefix + name), RANGES[kind]
    if array is None:
        raise ValueError(f"the array {quoted(prefix + name)} is missing")
    has_shape = array.ndim == len(shape) and all(
        found > 0 if wanted is None else found == wanted
        for found, wanted in zip(array.shape, shape, strict=True)
    )
    if not has_shape or (array.dtype.kind == "i") != (kind == "index"):
        raise ValueError(f"the array {quoted(prefix + name)} has the wrong shape or type")
    if not least <= array.min(initial=0) <= array.max(initial=0) <= most:
        raise ValueError(f"the array {quoted(prefix + name)} has impossible values")
    return array


def invalid_document(fault: str) -> InvalidInputError:
    return InvalidInputError(
        "invalid_model_document", f"This is not a whole Oddsmith model: {fault}. Export it again."
    )


def invalid_field(error: ValidationError) -> InvalidInputError:
    first = error.errors()[0]
    return invalid_document(f"{quoted('.'.join(map(str, first['loc'])))} is wrong: {first['msg'][:200]}")
