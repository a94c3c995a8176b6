"""This module reads formats 1 and 2. They were released, so what it does is frozen.

Those formats store no terms. Their recipes imply them, by the rules here. The rules work on plain JSON, so
that no later default, field or family can change what a stored model means. Format 2 also has a manifest,
which lists its features in the order of their arrays. A recipe of format 1 is one of format 2 with fewer
fields.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from pydantic import BaseModel, ConfigDict

from oddsmith.classifier.terms.base import Term
from oddsmith.classifier.terms.bernoulli import BernoulliTerm, PresenceTerm
from oddsmith.classifier.terms.binned import BinnedTerm
from oddsmith.classifier.terms.categorical import CategoricalTerm
from oddsmith.classifier.terms.embedding import EmbeddingTerm
from oddsmith.classifier.terms.gaussian import GaussianTerm
from oddsmith.classifier.terms.interactions import InteractionTerm
from oddsmith.classifier.terms.missing import MissingTerm
from oddsmith.classifier.terms.multinomial import CharacterNgramsTerm, CountsTerm, MultinomialTerm
from oddsmith.classifier.terms.poisson import PoissonTerm
from oddsmith.classifier.terms.splines import SplineTerm
from oddsmith.classifier.terms.vectors import VectorTerm
from oddsmith.embedding.source import EncoderId
from oddsmith.tabular.schema import Column

Json: TypeAlias = Mapping[str, Any]

OPEN_CHOICES = "its recipe leaves choices open"
# Format 3 has `terms` in place of these fields of the header.
OWN_FIELDS = "features", "encoder"

_TEXT_OPTIONS = {"tokens", "ngrams", "weighting", "min_count"}
# These map a family to its kind of term and its options.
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
_TEXT_KINDS = "multinomial", "presence"
_LEVEL_KINDS = "categorical", "binned"
_KINDS_IN_MANIFEST = {"spline": "curves", "interaction": "pairs"}

_FORMAT_1_FIELDS = {"target", "algorithm", "families", "positive_class", "ordered", "calibration", "decision"}
_FORMAT_1_BY_ALGORITHM = {"naive_bayes": {"alpha", "missing"}, "logistic_regression": {"l2", "fit_to_loss"}}
_FORMAT_1_OPTIONAL = {"features", "exclude", "weight_column", "group_column", "priors"}


@dataclass(frozen=True)
class _ManifestEntry:
    """An entry lists one feature. Its `position` and `lexicon` always followed from the manifest's order."""

    kind: str
    columns: tuple[str, ...]
    position: int
    lexicon: int


class _OwnFields(BaseModel):
    model_config = ConfigDict(extra="ignore")

    features: list[_ManifestEntry] | None = None
    encoder: EncoderId | None = None


def read_terms(header: Json, columns: Sequence[Column]) -> tuple[list[Term], list[int]]:
    """Return a header's terms in the order of their arrays, and their indices in the order of their weights.

    Raise ValueError if neither format has such a header.
    """
    own, recipe = _OwnFields.model_validate(header), header["recipe"]
    terms = _implied_terms(recipe, columns, own.encoder)
    if own.features is None:
        if not _is_of_format_1(recipe) or any(term.kind in ("vector", "character_ngrams") for term in terms):
            raise ValueError(OPEN_CHOICES)
        # Format 1 has the weights of numbers before those of levels and words.
        return terms, sorted(range(len(terms)), key=lambda at: terms[at].kind in _TEXT_KINDS + _LEVEL_KINDS)
    by_entry = {(_KINDS_IN_MANIFEST.get(term.kind, term.kind), term.columns): term for term in terms}
    entries = [(entry.kind, entry.columns) for entry in own.features]
    if sorted(entries) != sorted(by_entry) or [each.position for each in own.features] != list(
        range(len(terms))
    ):
        raise ValueError("its features are not those of its recipe")
    return [by_entry[entry] for entry in entries], list(range(len(terms)))


def unsaid_fields(recipe: Json) -> dict[str, Any]:
    """Return what this recipe meant by leaving a field out, where a later recipe has to say it."""
    meant: dict[str, Any] = {"group_column": False, "duplicates": "independent"}
    if recipe.get("ordered"):
        meant["time_column"] = False
    return {name: value for name, value in meant.items() if recipe.get(name) is None}


def _is_of_format_1(recipe: Json) -> bool:
    required = _FORMAT_1_FIELDS | _FORMAT_1_BY_ALGORITHM[recipe["algorithm"]]
    unset = {name for name, value in recipe.items() if value is None}
    return required <= recipe.keys() <= required | _FORMAT_1_OPTIONAL and unset <= {
        "positive_class",
        "decision",
    }


def _implied_terms(recipe: Json, columns: Sequence[Column], encoder: EncoderId | None) -> list[Term]:
    """Give the columns of one family and options one term, in the order of their first column."""
    families, monotone = recipe.get("families") or {}, recipe.get("monotone") or {}
    smooth, pairs = recipe.get("smooth") or [], recipe.get("interactions") or []
    kinds = {column.name: _kind(families[column.name], column) for column in columns}
    numbers = {"gaussian", "poisson", "bernoulli", "counts"}
    if not (
        isinstance(smooth, list)
        and all(kinds.get(name) == "gaussian" for name in smooth)
        and all(kinds.get(name) in numbers for name in monotone)
        and all(kinds.get(name) in {*numbers, *_LEVEL_KINDS} for pair in pairs for name in pair)
    ):
        raise ValueError("its splines and interactions are not of its columns")
    alike: dict[tuple[str, frozenset[Any]], list[str]] = {}
    for name, kind in kinds.items():
        if name not in smooth:
            options = (
                (key, tuple(each) if isinstance(each, list) else each) for key, each in families[name].items()
            )
            alike.setdefault((kind, frozenset(options)), []).append(name)
    terms: list[Term] = []
    for (kind, _), names in alike.items():
        if kind in _TEXT_KINDS:
            terms += (term for name in names for term in _of_text(kind, name, recipe, encoder))
        else:
            terms += _of_values(kind, tuple(names), recipe)
    if smooth:
        terms.append(SplineTerm(columns=tuple(name for name in kinds if name in smooth)))
    if pairs:
        paired = [name for name in kinds if any(name in pair for pair in pairs)]
        paired.sort(key=lambda name: kinds[name] == "categorical")
        count = sum(kinds[name] != "categorical" for name in paired)
        terms.append(InteractionTerm(columns=tuple(paired), numbers=count, pairs=pairs))
    signs = {name: 1 if direction == "increasing" else -1 for name, direction in monotone.items()}
    return [
        term.model_copy(update={"signs": {name: signs[name] for name in term.columns if name in signs}})
        for term in terms
    ]


def _kind(options: object, column: Column) -> str:
    if not isinstance(options, Mapping) or None in options.values():
        raise ValueError(OPEN_CHOICES)
    kind, names = _BY_TYPE.get(column.type, {}).get(options["family"], (None, set()))
    given = options.keys() - ({"character_ngrams"} if kind == "multinomial" else set())
    if kind is None or given != {"family", *names}:
        raise ValueError(OPEN_CHOICES)
    return kind


def _of_values(kind: str, columns: tuple[str, ...], recipe: Json) -> list[Term]:
    """Return the terms of columns that hold numbers, levels or vectors."""
    options, is_generative = recipe["families"][columns[0]], recipe["algorithm"] == "naive_bayes"
    term: Term
    match kind:
        case "vector":
            vectors = (
                VectorTerm(columns=(name,), variance_floor=options["variance_floor"]) for name in columns
            )
            return [each for vector in vectors for each in _with_indicator(vector, recipe)]
        case "categorical":
            return [CategoricalTerm(columns=columns, missing_is_level=_missing_is_evidence(recipe))]
        case "binned":
            is_level = is_generative and _missing_is_evidence(recipe)
            bins = BinnedTerm(columns=columns, missing_is_level=is_level, bins=options["bins"])
            return [bins] if is_generative else [GaussianTerm(columns=columns, variance_floor=0.001), bins]
        case "gaussian":
            term = GaussianTerm(columns=columns, variance_floor=options["variance_floor"])
        case "poisson":
            term = PoissonTerm(columns=columns)
        case "bernoulli":
            term = BernoulliTerm(columns=columns, threshold=options["threshold"])
        case _:
            term = CountsTerm(columns=columns, non_negative=is_generative)
    # In a regression, the block of a number has its own indicators of missing values.
    return _with_indicator(term, recipe) if is_generative else [term]


def _of_text(kind: str, name: str, recipe: Json, encoder: EncoderId | None) -> Iterator[Term]:
    family = recipe["families"][name]
    options = {option: family[option] for option in _TEXT_OPTIONS} | {"columns": (name,)}
    keeps_words = encoder is None or recipe.get("keep_words") is not False
    if keeps_words:
        yield from _with_indicator(
            (PresenceTerm if kind == "presence" else MultinomialTerm)(**options), recipe
        )
        if lengths := family.get("character_ngrams"):
            yield CharacterNgramsTerm(**options | {"tokens": "characters", "ngrams": lengths})
    if encoder is not None:
        embedding = EmbeddingTerm(
            columns=(name,), encoder=encoder, beside_tfidf=family["weighting"] == "tfidf"
        )
        yield from [embedding] if keeps_words else _with_indicator(embedding, recipe)


def _missing_is_evidence(recipe: Json) -> bool:
    return recipe["algorithm"] != "naive_bayes" or recipe.get("missing") == "level"


def _with_indicator(term: Term, recipe: Json) -> list[Term]:
    return [term, MissingTerm(columns=term.columns, of=term)] if _missing_is_evidence(recipe) else [term]
