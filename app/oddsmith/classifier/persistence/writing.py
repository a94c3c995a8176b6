"""From a classifier to its document."""

from dataclasses import replace

import numpy as np

from oddsmith.classifier.features.sets import readers_of
from oddsmith.classifier.learners.registry import learner_of
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.persistence.document import Document, Header
from oddsmith.classifier.persistence.manifest import manifest_of
from oddsmith.engine.statistics.base import Arrays


def to_document(classifier: Classifier) -> Document:
    header = Header.model_construct(
        recipe=classifier.recipe,
        target=classifier.target,
        weight=classifier.weight,
        classes=list(classifier.classes),
        columns=[replace(column, profile=None) for column in classifier.columns.values()],
        lexicons=[reader.vocabularies for reader in readers_of(classifier.features).values()],
        row_count=classifier.row_count,
        fit=classifier.fit_report,
        candidates=None if classifier.candidates is None else list(classifier.candidates),
        warnings=list(classifier.warnings),
        features=manifest_of(classifier.features),
        skipped=None if classifier.skipped is None else list(classifier.skipped),
        encoder=classifier.encoder,
    ).model_dump(mode="json")
    for column in filter(None, [header["target"], header["weight"], *header["columns"]]):
        del column["sparse"]  # which matters only in a dataset
    return Document(header, _arrays(classifier))


def _arrays(classifier: Classifier) -> Arrays:
    arrays: Arrays = {"class_weights": classifier.class_counts}
    for position, feature in enumerate(classifier.features):
        arrays |= _within(f"family_{position}", feature.save())
    if classifier.calibration is not None:
        arrays |= _within("calibration", classifier.calibration.save())
    weights = learner_of(classifier.recipe).weights(classifier)
    for name, parts in (("weights", weights), ("standard_errors", classifier.standard_errors)):
        if parts:
            arrays[name] = np.concatenate(parts)
    return arrays


def _within(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}
