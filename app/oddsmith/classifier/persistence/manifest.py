"""Where a stored model keeps each of its features."""

from dataclasses import dataclass
from typing import TypeAlias

from oddsmith.classifier.features.base import Features
from oddsmith.classifier.features.sets import readers_of


@dataclass(frozen=True)
class StoredFeature:
    """Its arrays' names start with `family_<position>.`, and `lexicon` is the index of its vocabularies.

    A manifest lists these in the order in which the features' weights are stored.
    """

    kind: str
    columns: tuple[str, ...]
    position: int
    lexicon: int


Manifest: TypeAlias = list[StoredFeature]


def manifest_of(features: Features) -> Manifest:
    lexicons = {key: index for index, key in enumerate(readers_of(features))}
    return [
        StoredFeature(feature.kind, tuple(feature.names), position, lexicons[feature.reader.key])
        for position, feature in enumerate(features)
    ]


def lists_exactly(manifest: Manifest, features: Features) -> bool:
    """Whether it has an entry for each of these features and no other, in whatever order."""
    listed_kinds = sorted((entry.kind, entry.columns) for entry in manifest)
    return listed_kinds == sorted((feature.kind, tuple(feature.names)) for feature in features)
