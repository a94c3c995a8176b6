"""From a document to its classifier. Nobody vouches for a document, so all of it is checked."""

from collections.abc import Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from oddsmith.classifier.features.base import Features, Usage
from oddsmith.classifier.features.sets import build_features, limit_parameters, with_readers
from oddsmith.classifier.learners.registry import learner_of
from oddsmith.classifier.model import Classifier, Weights
from oddsmith.classifier.persistence.document import Document, Header, invalid_document, invalid_field
from oddsmith.classifier.persistence.format1 import implied_manifest
from oddsmith.classifier.persistence.manifest import Manifest, lists_exactly
from oddsmith.classifier.readers.base import Reader
from oddsmith.classifier.recipe.defaults import completed
from oddsmith.engine.calibration import METHODS
from oddsmith.engine.logistic.design import TermSlices
from oddsmith.engine.statistics.base import RANGES, Arrays, Kind
from oddsmith.errors import quoted

_WRONG_VOCABULARIES = "its levels and words are not those of its columns"


def from_document(document: Document) -> Classifier:
    try:
        header = Header.model_validate(document.header)
        _check(header)
        classifier = _classifier(header, _manifest(header, document.header), document.arrays)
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
    if recipe.weight_column != (header.weight and header.weight.name):
        raise ValueError("its column of weights is not its recipe's")
    may_be_positive = classes if len(classes) == 2 else [None]
    if len(set(classes)) < len(classes) or recipe.positive_class not in may_be_positive:
        raise ValueError("its classes and its positive class do not fit together")


def _manifest(header: Header, as_stored: Mapping[str, Any]) -> Manifest:
    """The one that it has, or else the one that format 1 implies."""
    recipe, manifest = header.recipe, header.features
    if manifest is None:
        manifest = implied_manifest(as_stored["recipe"], as_stored["columns"])
    elif recipe.is_tuned or recipe != completed(recipe, header.columns, learner_of(recipe).name):
        manifest = None
    else:
        features = build_features(recipe.families or {}, header.columns, learner_of(recipe).usage(recipe))
        if not lists_exactly(manifest, features):
            raise ValueError("its features are not those of its recipe")
    if manifest is None:
        raise ValueError("its recipe leaves choices open")
    return manifest


def _classifier(header: Header, manifest: Manifest, arrays: Arrays) -> Classifier:
    recipe, classes, learner = header.recipe, len(header.classes), learner_of(header.recipe)
    usage, entries = learner.usage(recipe), sorted(manifest, key=attrgetter("position"))
    unfitted = _unfitted_features(header, entries, usage)
    limit_parameters(unfitted, classes)
    read = partial(_read, arrays, "")
    class_weights = read("class_weights", (classes,), "count")
    if not class_weights.any():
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

    places = {entry: place for place, entry in enumerate(entries)}
    order, counts = [places[entry] for entry in manifest], learner.weight_counts(features)

    def read_weights(name: str, kind: Kind) -> Weights:
        slices = TermSlices(tuple(counts[1:]), tuple(order))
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
        class_weights=class_weights,
        calibration=calibration,
        standard_errors=read_weights("standard_errors", "spread") if has_errors else None,
        row_count=header.row_count,
        fit=header.fit,
        candidates=header.candidates,
        warnings=header.warnings,
    )
    return learner.assemble(classifier, read_weights("weights", "weight"))


def _unfitted_features(header: Header, entries: Manifest, usage: Usage) -> Features:
    """Each entry is built on its own, so it does not matter how a new model would group or order them."""
    families, by_name = header.recipe.families or {}, {column.name: column for column in header.columns}
    features, readers = [], dict[str, Reader]()
    for entry in entries:
        built = build_features(families, [by_name[name] for name in entry.columns], usage)
        (feature,) = (each for each in built if each.kind == entry.kind)
        features.append(feature)
        if feature.reader.key not in readers:
            readers[feature.reader.key] = _with_vocabularies(feature.reader, header.lexicons, entry.lexicon)
    if len(readers) != len(header.lexicons):
        raise ValueError(_WRONG_VOCABULARIES)
    return with_readers(tuple(features), readers)


def _with_vocabularies(reader: Reader, lexicons: Sequence[Sequence[Sequence[str]]], index: int) -> Reader:
    expected = len(reader.columns) if reader.has_vocabularies else 0
    if index not in range(len(lexicons)) or len(lexicons[index]) != expected:
        raise ValueError(_WRONG_VOCABULARIES)
    return reader.with_vocabularies(lexicons[index])


def _read(arrays: Arrays, prefix: str, name: str, shape: tuple[int | None, ...], kind: Kind) -> NDArray[Any]:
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
