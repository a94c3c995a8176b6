"""A model's features together: building them, and the readers that they share."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from oddsmith.classifier.features.base import AnyFeature, Features, Usage
from oddsmith.classifier.features.curves import Curves
from oddsmith.classifier.features.family import Family
from oddsmith.classifier.features.missing import MissingIndicator
from oddsmith.classifier.features.pairs import Pairs
from oddsmith.classifier.features.vectors import Embedding
from oddsmith.classifier.features.word_family import WordFamily
from oddsmith.classifier.readers.base import Reader, Rows
from oddsmith.classifier.readers.numbers import NumberReader
from oddsmith.classifier.readers.vectors import EmbeddingReader
from oddsmith.engine.arrays import Ints
from oddsmith.errors import TooLargeError
from oddsmith.tabular.schema import Column

MAX_PARAMETERS = 250_000_000


def build_features(families: Mapping[str, Family], columns: Iterable[Column], usage: Usage) -> Features:
    """Unfitted. Columns of the same family and options are handled as one, and so are all the curves."""
    columns = [column for column in columns if column.name in families]
    smooth = [name for name, family in families.items() if family.can_be_smooth]
    curved = set(smooth if usage.smooth == "auto" else usage.smooth)
    alike: dict[Family, list[Column]] = {}
    for column in columns:
        if column.name not in curved:
            alike.setdefault(families[column.name], []).append(column)
    features: list[AnyFeature] = []
    for family, own in alike.items():
        for feature in _of_family(family, tuple(own), usage):
            features.append(feature)
            if usage.missing_is_evidence and not feature.handles_missing(usage):
                features.append(MissingIndicator(feature.reader))
    if curved:
        features.append(Curves(NumberReader(tuple(column for column in columns if column.name in curved))))
    features += _pairs(families, columns, usage)
    return tuple(replace(feature, signs=usage.signs) for feature in features)


def _of_family(family: Family, columns: tuple[Column, ...], usage: Usage) -> Sequence[AnyFeature]:
    """With an encoder, each text is also a vector."""
    if usage.encoder is None or not isinstance(family, WordFamily) or family.token_unit is None:
        return family.features(columns, usage)
    readers = (EmbeddingReader((column,), usage.encoder) for column in columns)
    vectors = [
        Embedding(reader, variance_floor=0, is_with_tfidf=family.weighting == "tfidf") for reader in readers
    ]
    return [*(family.features(columns, usage) if usage.keep_words else ()), *vectors]


def _pairs(families: Mapping[str, Family], columns: Sequence[Column], usage: Usage) -> list[Pairs]:
    """For a search, it has every column that could be in a pair, and no pair yet."""
    if usage.pairs == "auto":
        paired = [column for column in columns if families[column.name].can_pair]
        return [Pairs.of(paired, families, [])] if len(paired) > 1 else []
    names = set(chain.from_iterable(usage.pairs))
    paired = [column for column in columns if column.name in names]
    return [Pairs.of(paired, families, usage.pairs)] if paired else []


def readers_of(features: Iterable[AnyFeature]) -> dict[str, Reader]:
    """Each once, by its key."""
    return {feature.reader.key: feature.reader for feature in features}


def with_readers(features: Features, readers: Mapping[str, Reader]) -> Features:
    """Unfitted features, with readers that have their vocabularies."""
    return tuple(replace(feature, reader=readers[feature.reader.key]) for feature in features)


def term_count(features: Features) -> int:
    """The columns, levels, words and dimensions that they tell apart."""
    return sum(reader.width for reader in readers_of(features).values())


def limit_parameters(features: Features, classes: int) -> None:
    if (terms := term_count(features)) * classes > MAX_PARAMETERS:
        raise TooLargeError(
            "model_too_large",
            f"{terms:,} columns, levels and words for each of {classes:,} classes are more than the "
            f'{MAX_PARAMETERS:,} parameters that a model may have. Use fewer features, or shorter "ngrams".',
        )


def with_unused_dropped(features: Features, *, updatable: bool) -> Features:
    """Without the levels and words that a model has no use for. The same tuple, if it uses them all."""
    result = features
    for feature in features:
        needed = feature.needed_vocabularies(updatable=updatable)
        if not all(each.all() for each in needed):
            codes = [np.flatnonzero(each) for each in needed]
            result = _renumbered(result, feature.reader.take(codes), codes)
    return result


def with_room_for(features: Features, rows: Rows) -> Features:
    """With these rows' new levels and words."""
    for reader in readers_of(features).values():
        wider, old_codes = reader.extended(rows)
        if wider.width > reader.width:
            features = _renumbered(features, wider, old_codes)
    return features


def _renumbered(features: Features, reader: Reader, old_codes: Sequence[Ints]) -> Features:
    return tuple(
        feature.with_reader(reader, old_codes) if feature.reader.key == reader.key else feature
        for feature in features
    )
