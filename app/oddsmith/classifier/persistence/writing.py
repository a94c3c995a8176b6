"""From a classifier to its document."""

from collections.abc import Mapping
from dataclasses import replace
from operator import attrgetter

import numpy as np

from oddsmith.classifier.features.base import AnyFeature
from oddsmith.classifier.learners.registry import learner_of
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.persistence.document import Document, Header
from oddsmith.classifier.persistence.format1 import implied_manifest
from oddsmith.classifier.persistence.manifest import StoredFeature, lists_exactly, manifest_of
from oddsmith.engine.statistics.base import Arrays


def to_document(classifier: Classifier) -> Document:
    """In the oldest format that can hold it."""
    columns = [replace(column, profile=None) for column in classifier.columns.values()]
    implied = implied_manifest(classifier.recipe.model_dump(mode="json"), list(map(vars, columns)))
    if implied is not None and not lists_exactly(implied, classifier.features):
        implied = None
    manifest = manifest_of(classifier.features) if implied is None else implied
    places = {(feature.kind, *feature.names): place for place, feature in enumerate(classifier.features)}
    order = [places[entry.kind, *entry.columns] for entry in manifest]
    stored = {entry: classifier.features[place] for entry, place in zip(manifest, order, strict=True)}

    readers = {entry.lexicon: feature.reader for entry, feature in stored.items()}
    header = Header.model_construct(
        recipe=classifier.recipe,
        target=classifier.target,
        weight=classifier.weight,
        classes=list(classifier.classes),
        columns=columns,
        lexicons=[readers[lexicon].vocabularies for lexicon in range(len(readers))],
        row_count=classifier.row_count,
        fit=classifier.fit_report,
        candidates=None if classifier.candidates is None else list(classifier.candidates),
        warnings=list(classifier.warnings),
        features=manifest if implied is None else None,
    ).model_dump(mode="json")
    written_columns = list(filter(None, [header["target"], header["weight"], *header["columns"]]))
    for column in written_columns:
        del column["sparse"]  # which matters only in a dataset
        if column["place"] is None:
            del column["place"]
    is_format_1 = implied is not None and not any("place" in column for column in written_columns)
    return Document(header, _arrays(classifier, stored, order), 1 if is_format_1 else 2)


def _arrays(classifier: Classifier, stored: Mapping[StoredFeature, AnyFeature], order: list[int]) -> Arrays:
    """`order` has the features' places, in the order of the manifest."""
    arrays: Arrays = {"class_weights": classifier.class_counts}
    for entry in sorted(stored, key=attrgetter("position")):
        arrays |= _within(f"family_{entry.position}", stored[entry].save())
    if classifier.calibration is not None:
        arrays |= _within("calibration", classifier.calibration.save())
    weights = learner_of(classifier.recipe).weights(classifier)
    for name, parts in (("weights", weights), ("standard_errors", classifier.standard_errors)):
        if parts:
            arrays[name] = np.concatenate([parts[0], *(parts[1 + place] for place in order)])
    return arrays


def _within(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}
