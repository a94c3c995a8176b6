"""Format 1, as it was released. What this file does is frozen.

That format has no manifest: its recipe implies one. The rules for that stand here, on plain JSON, so that
no later default, field, family or order of features can change what a stored model means.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from oddsmith.classifier.features.base import AnyFeature
from oddsmith.classifier.features.bernoulli import Bernoulli
from oddsmith.classifier.features.binned import Binned
from oddsmith.classifier.features.categorical import Categorical
from oddsmith.classifier.features.counts import CountColumns
from oddsmith.classifier.features.missing import MissingIndicator
from oddsmith.classifier.features.multinomial import Multinomial
from oddsmith.classifier.features.normal import Gaussian
from oddsmith.classifier.features.poisson import Poisson
from oddsmith.classifier.features.presence import Presence
from oddsmith.classifier.persistence.manifest import Manifest, StoredFeature
from oddsmith.classifier.readers.base import Reader
from oddsmith.classifier.readers.levels import LevelReader
from oddsmith.classifier.readers.numbers import NumberReader
from oddsmith.classifier.readers.words import WordReader
from oddsmith.tabular.schema import Column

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
    # Columns of one family and options share a reader, in the order of their first column.
    alike: dict[tuple[str, frozenset[Any]], list[str]] = {}
    for column in columns:
        options = recipe["families"][column["name"]]
        if (kind := _kind(options, column["type"])) is None:
            return None
        alike.setdefault((kind, _as_key(options)), []).append(column["name"])
    groups: list[tuple[str, tuple[str, ...]]] = []
    for (kind, _), names in alike.items():
        groups += [(kind, (name,)) for name in names] if kind in _TEXT_KINDS else [(kind, tuple(names))]

    manifest: Manifest = []
    for lexicon, (kind, group) in enumerate(groups):
        for each in _kinds_in_group(kind, recipe):
            manifest.append(StoredFeature(each, group, len(manifest), lexicon))
    # The weights of numbers come before those of levels and words.
    return sorted(manifest, key=lambda entry: entry.kind in _TEXT_KINDS + _LEVEL_KINDS)


def unfitted_feature(entry: StoredFeature, columns: tuple[Column, ...], recipe: _Json) -> AnyFeature:
    """For an entry of the recipe's implied manifest."""
    options, is_naive_bayes = recipe["families"][entry.columns[0]], recipe["algorithm"] == "naive_bayes"
    reader: Any = _reader(options, columns, is_naive_bayes=is_naive_bayes)
    counts_gaps = recipe.get("missing") == "level"
    builders: dict[str, Callable[[], AnyFeature]] = {
        "gaussian": lambda: Gaussian(reader, options.get("variance_floor", 0.001)),
        "poisson": lambda: Poisson(reader),
        "bernoulli": lambda: Bernoulli(reader, options["threshold"]),
        "counts": lambda: CountColumns(reader),
        "categorical": lambda: Categorical(reader, counts_gaps or not is_naive_bayes),
        "binned": lambda: Binned(reader, counts_gaps, options["bins"]),
        "multinomial": lambda: Multinomial(reader, options["weighting"], options["min_count"]),
        "presence": lambda: Presence(reader, options["weighting"], options["min_count"]),
        "missing": lambda: MissingIndicator(reader),
    }
    return builders[entry.kind]()


def _reader(options: _Json, columns: tuple[Column, ...], *, is_naive_bayes: bool) -> Reader:
    if "tokens" in options:
        return WordReader(columns, options["tokens"], tuple(options["ngrams"]))
    match options["family"]:
        case "categorical":
            return LevelReader(columns)
        case "poisson":
            return NumberReader(columns, "counts")
        case "multinomial" if is_naive_bayes:
            return NumberReader(columns, "amounts")
    return NumberReader(columns, "any")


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


def _kinds_in_group(kind: str, recipe: _Json) -> list[str]:
    if recipe["algorithm"] == "naive_bayes":
        return [kind, "missing"] if recipe["missing"] == "level" and kind not in _LEVEL_KINDS else [kind]
    if kind == "binned":
        return ["gaussian", kind]
    return [kind, "missing"] if kind in _TEXT_KINDS else [kind]
