"""Format 1, as it was released. What this file does is frozen.

Its recipes are some of format 2's, and mean the same. But it has no manifest, so the rules by which a recipe
implies one stand here, where no later order of features can change them.
"""

from collections.abc import Sequence

from oddsmith.classifier.features.base import AnyFeature
from oddsmith.classifier.persistence.format2 import LEVEL_KINDS, OPEN_CHOICES, TEXT_KINDS, Json
from oddsmith.classifier.persistence.manifest import Manifest, manifest_of

_RECIPE_FIELDS = {"target", "algorithm", "families", "positive_class", "ordered", "calibration", "decision"}
_ALGORITHM_FIELDS = {"naive_bayes": {"alpha", "missing"}, "logistic_regression": {"l2", "fit_to_loss"}}
_OPTIONAL_FIELDS = {"features", "exclude", "weight_column", "group_column"}
_OPTIONAL_ALGORITHM_FIELDS = {"naive_bayes": {"priors"}, "logistic_regression": set[str]()}
_LATER_KINDS = "vector", "character_ngrams"


def implied_manifest(recipe: Json, features: Sequence[AnyFeature]) -> Manifest:
    """List the features that format 2 builds from this recipe. Raise ValueError if format 1 lacks it."""
    if not _is_complete(recipe) or any(feature.kind in _LATER_KINDS for feature in features):
        raise ValueError(OPEN_CHOICES)
    # The weights of numbers come before those of levels and words.
    return sorted(manifest_of(tuple(features)), key=lambda entry: entry.kind in TEXT_KINDS + LEVEL_KINDS)


def _is_complete(recipe: Json) -> bool:
    algorithm = recipe["algorithm"]
    required = _RECIPE_FIELDS | _ALGORITHM_FIELDS[algorithm]
    allowed = required | _OPTIONAL_FIELDS | _OPTIONAL_ALGORITHM_FIELDS[algorithm]
    unset = {name for name, value in recipe.items() if value is None}
    return required <= recipe.keys() <= allowed and unset <= {"positive_class", "decision"}
