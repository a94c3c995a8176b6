"""Format 1, as it was released. This file is frozen.

That format has no manifest: its recipe implies one. The rules for that stand here, on plain JSON, so that
no later default, field, family or order of features can change what a stored model means.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from oddsmith.classifier.persistence.manifest import Manifest, StoredFeature

_Json: TypeAlias = Mapping[str, Any]

_RECIPE_FIELDS = {"target", "algorithm", "families", "positive_class", "ordered", "calibration", "decision"}
_ALGORITHM_FIELDS = {"naive_bayes": {"alpha", "missing"}, "logistic_regression": {"l2", "fit_to_loss"}}
_OPTIONAL_FIELDS = {"features", "exclude", "weight_column", "group_column"}
_OPTIONAL_ALGORITHM_FIELDS = {"naive_bayes": {"priors"}, "logistic_regression": set[str]()}

_TEXT_OPTIONS = {"tokens", "ngrams", "weighting", "min_count"}
# By family, the kind of feature and its options: for a number or a date, and for any other column.
_OF_NUMBERS = {
    "gaussian": ("gaussian", {"variance_floor"}),
    "poisson": ("poisson", set()),
    "bernoulli": ("bernoulli", {"threshold"}),
    "categorical": ("categorical", set()),
    "binned": ("binned", {"bins"}),
    "multinomial": ("counts", set()),
}
_OF_STRINGS = {
    "bernoulli": ("presence", _TEXT_OPTIONS),
    "categorical": ("categorical", set()),
    "multinomial": ("multinomial", _TEXT_OPTIONS),
}
_TEXT_KINDS = "multinomial", "presence"
_LEVEL_KINDS = "categorical", "binned"


def implied_manifest(recipe: _Json, columns: Sequence[_Json]) -> Manifest | None:
    """None if format 1 has no such recipe, or it leaves a choice open."""
    if not _is_complete(recipe) or recipe["families"].keys() != {column["name"] for column in columns}:
        return None
    # Columns of one family and options are one block, in the order of their first column.
    alike: dict[tuple[str, frozenset[Any]], list[str]] = {}
    for column in columns:
        options = recipe["families"][column["name"]]
        if (kind := _kind(options, column["type"])) is None:
            return None
        alike.setdefault((kind, _as_key(options)), []).append(column["name"])
    blocks: list[tuple[str, tuple[str, ...]]] = []
    for (kind, _), names in alike.items():
        blocks += [(kind, (name,)) for name in names] if kind in _TEXT_KINDS else [(kind, tuple(names))]

    manifest: Manifest = []
    for lexicon, (kind, block) in enumerate(blocks):
        for each in _kinds_in_block(kind, recipe):
            manifest.append(StoredFeature(each, block, len(manifest), lexicon))
    # The weights of numbers come before those of levels and words.
    return sorted(manifest, key=lambda entry: entry.kind in _TEXT_KINDS + _LEVEL_KINDS)


def _is_complete(recipe: _Json) -> bool:
    algorithm = recipe.get("algorithm", "auto")
    if algorithm not in _ALGORITHM_FIELDS or "auto" in (recipe.get("alpha"), recipe.get("l2")):
        return False
    required = _RECIPE_FIELDS | _ALGORITHM_FIELDS[algorithm]
    allowed = required | _OPTIONAL_FIELDS | _OPTIONAL_ALGORITHM_FIELDS[algorithm]
    unset = {name for name, value in recipe.items() if value is None}
    return required <= recipe.keys() <= allowed and unset <= {"positive_class", "decision"}


def _kind(options: object, column_type: str) -> str | None:
    if not isinstance(options, Mapping) or None in options.values():
        return None
    families = _OF_NUMBERS if column_type in ("number", "date") else _OF_STRINGS
    kind, names = families.get(options["family"], (None, set()))
    is_sound = kind != "presence" or options.get("weighting") == "binary"
    return kind if is_sound and options.keys() == {"family", *names} else None


def _as_key(options: _Json) -> frozenset[Any]:
    return frozenset((name, tuple(value) if name == "ngrams" else value) for name, value in options.items())


def _kinds_in_block(kind: str, recipe: _Json) -> list[str]:
    if recipe["algorithm"] == "naive_bayes":
        return [kind, "missing"] if recipe["missing"] == "level" and kind not in _LEVEL_KINDS else [kind]
    if kind == "binned":
        return ["gaussian", kind]
    return [kind, "missing"] if kind in _TEXT_KINDS else [kind]
