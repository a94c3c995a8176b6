"""A model's features share readers. This module builds the features, and keeps those readers in step."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from oddsmith.classifier.readers.base import Reader, Rows
from oddsmith.classifier.terms.base import AnyFeature, Features, Term, VocabularyFeature
from oddsmith.engine.arrays import Ints
from oddsmith.errors import TooLargeError
from oddsmith.tabular.schema import Column

MAX_PARAMETERS = 250_000_000


def build_features(terms: Iterable[Term], columns: Mapping[str, Column]) -> Features:
    return tuple(term.feature(tuple(columns[name] for name in term.columns)) for term in terms)


def readers_of(features: Iterable[AnyFeature]) -> dict[str, Reader]:
    """Return the features' distinct readers, by their keys."""
    return {feature.reader.key: feature.reader for feature in features}


def with_readers(features: Features, readers: Mapping[str, Reader]) -> Features:
    """Give unfitted features the readers that have their vocabularies."""
    return tuple(replace(feature, reader=readers[feature.reader.key]) for feature in features)


def total_width(features: Features) -> int:
    """Count the columns, levels, words and dimensions that the features tell apart."""
    return sum(reader.width for reader in readers_of(features).values())


def limit_parameters(features: Features, classes: int) -> None:
    if (width := total_width(features)) * classes > MAX_PARAMETERS:
        raise TooLargeError(
            "model_too_large",
            f"{width:,} columns, levels and words for each of {classes:,} classes are more than the "
            f'{MAX_PARAMETERS:,} parameters that a model may have. Use fewer features, or shorter "ngrams".',
        )


def with_unused_dropped(features: Features, *, updatable: bool) -> Features:
    """Drop the levels and words that a model does not need. Return the same tuple if it needs them all."""
    result = features
    for feature in features:
        needed = (
            feature.needed_vocabularies(updatable=updatable) if isinstance(feature, VocabularyFeature) else ()
        )
        if not all(each.all() for each in needed):
            codes = [np.flatnonzero(each) for each in needed]
            result = _renumbered(result, feature.reader.take(codes), codes)
    return result


def with_room_for(features: Features, rows: Rows) -> Features:
    """Add the new levels and words of these rows to the vocabularies."""
    for reader in readers_of(features).values():
        wider, old_codes = reader.extended(rows)
        if wider.width > reader.width:
            features = _renumbered(features, wider, old_codes)
    return features


def _renumbered(features: Features, reader: Reader, old_codes: Sequence[Ints]) -> Features:
    """Give the reader, whose vocabularies have changed, to every feature that uses it."""

    def changed(feature: AnyFeature) -> AnyFeature:
        if isinstance(feature, VocabularyFeature):
            return feature.with_reader(reader, old_codes)
        return replace(feature, reader=reader)

    return tuple(changed(each) if each.reader.key == reader.key else each for each in features)
