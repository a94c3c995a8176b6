"""Format 2, as it was released. What this file does is frozen.

That format lists its features, and leaves their options to its recipe. The rules for that stand here, on
plain JSON, so that no later default, field or family can change what a stored model means.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from oddsmith.classifier.features.base import AnyFeature, Usage
from oddsmith.classifier.features.bernoulli import Bernoulli
from oddsmith.classifier.features.binned import Binned
from oddsmith.classifier.features.categorical import Categorical
from oddsmith.classifier.features.counts import CountColumns
from oddsmith.classifier.features.curves import Curves
from oddsmith.classifier.features.missing import MissingIndicator
from oddsmith.classifier.features.multinomial import CharacterNgrams, Multinomial
from oddsmith.classifier.features.normal import Gaussian
from oddsmith.classifier.features.pairs import Pairs
from oddsmith.classifier.features.poisson import Poisson
from oddsmith.classifier.features.presence import Presence
from oddsmith.classifier.features.vectors import Embedding, Vector
from oddsmith.classifier.readers.levels import LevelReader
from oddsmith.classifier.readers.mixed import MixedReader
from oddsmith.classifier.readers.numbers import NumberReader
from oddsmith.classifier.readers.vectors import EmbeddingReader, VectorReader
from oddsmith.classifier.readers.words import WordReader
from oddsmith.embedding.source import EncoderId
from oddsmith.tabular.schema import Column

Json: TypeAlias = Mapping[str, Any]

OPEN_CHOICES = "its recipe leaves choices open"

_TEXT_OPTIONS = {"tokens", "ngrams", "weighting", "min_count"}
# By family, the kind of feature and its options: for a number or a date, and for a category or a text.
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
_BY_TYPE = {
    "number": _OF_NUMBERS,
    "date": _OF_NUMBERS,
    "category": _OF_STRINGS,
    "text": _OF_STRINGS,
    "vector": {"gaussian": ("vector", {"variance_floor"})},
}
TEXT_KINDS = "multinomial", "presence"
LEVEL_KINDS = "categorical", "binned"


def unsaid_fields(recipe: Json) -> dict[str, Any]:
    """Return what this recipe meant by leaving a field out, where a later recipe has to say it."""
    meant: dict[str, Any] = {"group_column": False, "duplicates": "independent"}
    if recipe.get("ordered"):
        meant["time_column"] = False
    return {name: value for name, value in meant.items() if recipe.get(name) is None}


def usage(recipe: Json, encoder: EncoderId | None) -> Usage:
    if recipe["algorithm"] == "naive_bayes":
        return Usage(is_generative=True, missing_is_evidence=recipe.get("missing") == "level")
    directions = recipe.get("monotone") or {}
    return Usage(
        is_generative=False,
        missing_is_evidence=True,
        smooth=recipe.get("smooth") or (),
        pairs=recipe.get("interactions") or (),
        signs={name: 1 if way == "increasing" else -1 for name, way in directions.items()},
        encoder=encoder,
        keep_words=encoder is None or recipe.get("keep_words") is not False,
    )


def features(families: Json, columns: Sequence[Column], usage: Usage) -> list[AnyFeature]:
    """Build the unfitted features of a recipe's `families`. Raise ValueError if format 2 has no such recipe.

    Columns of one family and options share a reader, in the order of their first column.
    """
    kinds = {column.name: _kind(families[column.name], column) for column in columns}
    _check_terms(kinds, usage)
    alike: dict[tuple[str, frozenset[Any]], list[Column]] = {}
    for column in columns:
        if column.name not in usage.smooth:
            alike.setdefault((kinds[column.name], _as_key(families[column.name])), []).append(column)
    found: list[AnyFeature] = []
    for (kind, _), own in alike.items():
        options = families[own[0].name]
        if kind in TEXT_KINDS:
            found += (feature for column in own for feature in _of_text(kind, options, column, usage))
        elif kind == "vector":
            vectors = (Vector(VectorReader((column,)), options["variance_floor"]) for column in own)
            found += (feature for vector in vectors for feature in _with_indicator(vector, usage))
        else:
            found += _of_values(kind, options, tuple(own), usage)
    if usage.smooth:
        found.append(Curves(NumberReader(tuple(each for each in columns if each.name in usage.smooth))))
    if usage.pairs:
        found.append(_pairs(kinds, columns, usage.pairs))
    return [replace(feature, signs=usage.signs) for feature in found]


def _kind(options: object, column: Column) -> str:
    if not isinstance(options, Mapping) or None in options.values():
        raise ValueError(OPEN_CHOICES)
    kind, names = _BY_TYPE.get(column.type, {}).get(options["family"], (None, set()))
    given = options.keys() - ({"character_ngrams"} if kind == "multinomial" else set())
    if (
        kind is None
        or given != {"family", *names}
        or (kind == "presence" and options["weighting"] != "binary")
    ):
        raise ValueError(OPEN_CHOICES)
    return kind


def _as_key(options: Json) -> frozenset[Any]:
    return frozenset(
        (name, tuple(each) if isinstance(each, list) else each) for name, each in options.items()
    )


def _check_terms(kinds: Mapping[str, str], usage: Usage) -> None:
    numbers = {"gaussian", "poisson", "bernoulli", "counts"}
    if not (
        isinstance(usage.smooth, list | tuple)
        and all(kinds.get(name) == "gaussian" for name in usage.smooth)
        and all(kinds.get(name) in numbers for name in usage.signs)
        and all(kinds.get(name) in {*numbers, *LEVEL_KINDS} for pair in usage.pairs for name in pair)
    ):
        raise ValueError("its curves and pairs are not of its columns")


def _of_values(kind: str, options: Json, columns: tuple[Column, ...], usage: Usage) -> list[AnyFeature]:
    """Build the features of columns whose every cell is one number or level."""
    numbers = NumberReader(columns, "any")
    feature: AnyFeature
    match kind:
        case "categorical":
            return [Categorical(LevelReader(columns), usage.missing_is_evidence)]
        case "binned" if usage.is_generative:
            return [Binned(numbers, usage.missing_is_evidence, options["bins"])]
        case "binned":
            return [Gaussian(numbers, 0.001), Binned(numbers, False, options["bins"])]
        case "gaussian":
            feature = Gaussian(numbers, options["variance_floor"])
        case "poisson":
            feature = Poisson(NumberReader(columns, "counts"))
        case "bernoulli":
            feature = Bernoulli(numbers, options["threshold"])
        case _:
            feature = CountColumns(NumberReader(columns, "amounts") if usage.is_generative else numbers)
    # In a regression, the block of a number has its own indicators of missing cells.
    return _with_indicator(feature, usage) if usage.is_generative else [feature]


def _of_text(kind: str, options: Json, column: Column, usage: Usage) -> Iterator[AnyFeature]:
    counting = options["weighting"], options["min_count"]
    if usage.keep_words:
        words = WordReader((column,), options["tokens"], tuple(options["ngrams"]))
        yield from _with_indicator((Presence if kind == "presence" else Multinomial)(words, *counting), usage)
        if lengths := options.get("character_ngrams"):
            yield CharacterNgrams(WordReader((column,), "characters", tuple(lengths)), *counting)
    if usage.encoder is not None:
        reader = EmbeddingReader((column,), usage.encoder)
        vector = Embedding(reader, variance_floor=0, is_with_tfidf=options["weighting"] == "tfidf")
        yield from [vector] if usage.keep_words else _with_indicator(vector, usage)


def _with_indicator(feature: AnyFeature, usage: Usage) -> list[AnyFeature]:
    return [feature, MissingIndicator(feature.reader)] if usage.missing_is_evidence else [feature]


def _pairs(kinds: Mapping[str, str], columns: Sequence[Column], pairs: Sequence[Sequence[str]]) -> Pairs:
    names = {name for pair in pairs for name in pair}
    paired = [column for column in columns if column.name in names]
    reader = MixedReader.of(
        [column for column in paired if kinds[column.name] != "categorical"],
        [column for column in paired if kinds[column.name] == "categorical"],
    )
    axes = {column.name: axis for axis, column in enumerate(reader.columns)}
    return Pairs(reader, tuple((axes[first], axes[second]) for first, second in pairs))
