"""From a document to its classifier. Nobody vouches for a document, so all of it is checked."""

from collections.abc import Container, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from oddsmith.classifier.features.base import AnyFeature, Features, Usage
from oddsmith.classifier.features.registry import require_gaussian_vectors
from oddsmith.classifier.features.sets import build_features, limit_parameters, readers_of, with_readers
from oddsmith.classifier.learners.registry import learner_of, usage_of
from oddsmith.classifier.model import Classifier, Weights
from oddsmith.classifier.persistence import format1, format2
from oddsmith.classifier.persistence.document import Document, Header, invalid_document, invalid_field
from oddsmith.classifier.persistence.manifest import Manifest, StoredFeature, lists_exactly
from oddsmith.classifier.readers.base import Reader
from oddsmith.classifier.task.terms import families_of_terms
from oddsmith.engine.calibration import METHODS
from oddsmith.engine.logistic.design import TermSlices
from oddsmith.engine.statistics.base import RANGES, Arrays, ValueRange
from oddsmith.errors import quoted
from oddsmith.tabular.column_types.registry import require_single_values
from oddsmith.tabular.column_types.vector import MAX_DIMENSIONS

_Unfitted: TypeAlias = dict[StoredFeature, AnyFeature]

_WRONG_VOCABULARIES = "its levels and words are not those of its columns"


def from_document(document: Document) -> Classifier:
    try:
        header = Header.model_validate(document.header)
        _check(header)
        if document.version < 3:
            header, usage, features, manifest = _released(header, document.header["recipe"])
        else:
            usage, manifest = usage_of(header.recipe, header.encoder), header.features or []
            features = _features(header, usage)
        classifier = _classifier(header, usage, _by_entry(manifest, features), document.arrays)
        classifier.rule(header.recipe.decision)
    except ValidationError as error:
        raise invalid_field(error) from None
    except ValueError as error:
        raise invalid_document(str(error).rstrip(".")) from None
    return classifier


def _check(header: Header) -> None:
    recipe, classes, names = header.recipe, header.classes, [column.name for column in header.columns]
    if names != (recipe.features or []) or len(set(names)) < len(names):
        raise ValueError("its columns are not its recipe's features")
    if recipe.is_tuned or (recipe.families or {}).keys() != set(names):
        raise ValueError(format2.OPEN_CHOICES)
    if (recipe.weight_column or None) != (header.weight and header.weight.name):
        raise ValueError("its column of weights is not its recipe's")
    if (recipe.encoder or None) != (header.encoder and header.encoder.name):
        raise ValueError("its encoder is not its recipe's")
    for column in filter(None, [header.target, header.weight, *header.columns]):
        lengths: Container[int | None] = range(1, MAX_DIMENSIONS + 1) if column.type == "vector" else [None]
        if column.dimensions not in lengths:
            raise ValueError(f"the column {quoted(column.name)} has impossible dimensions")
    for column in filter(None, [header.target, header.weight]):
        require_single_values(column)
    may_be_positive = classes if len(classes) == 2 else [None]
    if len(set(classes)) < len(classes) or recipe.positive_class not in may_be_positive:
        raise ValueError("its classes and its positive class do not fit together")


def _released(header: Header, recipe: Mapping[str, Any]) -> tuple[Header, Usage, Features, Manifest]:
    """Read a header of format 1 or 2 by that format's frozen rules. `recipe` is as it was stored."""
    usage = format2.usage(recipe, header.encoder)
    features = tuple(format2.features(recipe.get("families") or {}, header.columns, usage))
    manifest = format1.implied_manifest(recipe, features) if header.features is None else header.features
    meant = header.recipe.changed(**format2.unsaid_fields(recipe))
    return header.model_copy(update={"recipe": meant}), usage, features, manifest


def _features(header: Header, usage: Usage) -> Features:
    """Build the unfitted features of a header of the current format."""
    recipe, families = header.recipe, header.recipe.families or {}
    require_gaussian_vectors(families, header.columns)
    families = {column.name: families[column.name].for_column(column) for column in header.columns}
    if not dict(recipe.term_columns).keys() <= families.keys() or recipe.smooth is True:
        raise ValueError("its curves and pairs are not of its columns")
    families_of_terms(recipe, families, {column.name: column for column in header.columns})
    return build_features(families, header.columns, usage)


def _by_entry(manifest: Manifest, features: Features) -> _Unfitted:
    if not lists_exactly(manifest, features):
        raise ValueError("its features are not those of its recipe")
    by_kind = {(feature.kind, *feature.names): feature for feature in features}
    return {entry: by_kind[entry.kind, *entry.columns] for entry in manifest}


def _classifier(header: Header, usage: Usage, by_entry: _Unfitted, arrays: Arrays) -> Classifier:
    """`by_entry` is in the order of the stored weights."""
    recipe, classes, learner = header.recipe, len(header.classes), learner_of(header.recipe)
    entries = sorted(by_entry, key=attrgetter("position"))
    unfitted = with_readers(tuple(by_entry[entry] for entry in entries), _readers(by_entry, header.lexicons))
    limit_parameters(unfitted, classes)
    read = partial(_read, arrays, "")
    class_counts = read("class_weights", (classes,), "count")
    if not class_counts.any():
        raise ValueError("no class has any rows")
    features = tuple(
        feature.load(
            partial(_read, arrays, f"family_{entry.position}."), classes if usage.is_generative else 1
        )
        for feature, entry in zip(unfitted, entries, strict=True)
    )
    method, calibration = recipe.calibration_method, None
    if method is not None:
        calibration = METHODS[method].load(partial(_read, arrays, "calibration."), classes)

    counts = learner.weight_counts(features)
    slices = TermSlices(tuple(counts[1:]), order=tuple(map(entries.index, by_entry)))

    def read_weights(name: str, kind: ValueRange) -> Weights:
        return slices.split(read(name, (slices.width, classes), kind)) if counts else []

    has_errors = counts and "standard_errors" in arrays
    classifier = Classifier(
        recipe,
        header.target,
        header.weight,
        tuple(header.classes),
        usage,
        features,
        intercept=np.zeros(classes),
        class_counts=class_counts,
        calibration=calibration,
        standard_errors=read_weights("standard_errors", "spread") if has_errors else None,
        row_count=header.row_count,
        fit_report=header.fit,
        candidates=header.candidates,
        skipped=header.skipped,
        warnings=header.warnings,
    )
    return learner.assemble(classifier, read_weights("weights", "weight"))


def _readers(by_entry: _Unfitted, lexicons: Sequence[Sequence[Sequence[str]]]) -> dict[str, Reader]:
    """By key, with their vocabularies."""
    blank = {entry.lexicon: feature.reader for entry, feature in by_entry.items()}
    expected = {at: len(reader.columns) if reader.has_vocabularies else 0 for at, reader in blank.items()}
    keys = sorted(reader.key for reader in blank.values())
    if expected != dict(enumerate(map(len, lexicons))) or keys != sorted(readers_of(by_entry.values())):
        raise ValueError(_WRONG_VOCABULARIES)
    return {reader.key: reader.with_vocabularies(lexicons[at]) for at, reader in blank.items()}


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
