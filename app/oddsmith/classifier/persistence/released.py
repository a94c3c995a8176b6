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

# These map a family to its term, in a column of numbers or dates, and in one of categories or texts.
_OF_NUMBERS: dict[str, type[Term]] = {
    "gaussian": GaussianTerm,
    "poisson": PoissonTerm,
    "bernoulli": BernoulliTerm,
    "categorical": CategoricalTerm,
    "binned": BinnedTerm,
    "multinomial": CountsTerm,
}
_OF_STRINGS: dict[str, type[Term]] = {
    "bernoulli": PresenceTerm,
    "categorical": CategoricalTerm,
    "multinomial": MultinomialTerm,
}
_BY_TYPE: dict[str, Mapping[str, type[Term]]] = {
    "number": _OF_NUMBERS,
    "date": _OF_NUMBERS,
    "category": _OF_STRINGS,
    "text": _OF_STRINGS,
    "vector": {"gaussian": VectorTerm},
}
_KINDS_IN_MANIFEST = {"spline": "curves", "interaction": "pairs"}


@dataclass(frozen=True)
class _ManifestEntry:
    """An entry describes one feature in a format 2 header. `position` and `lexicon` are redundant."""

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
        # Format 1 has the weights of numbers before those of levels and words.
        is_late = [term.kind in ("categorical", "binned", "multinomial", "presence") for term in terms]
        return terms, sorted(range(len(terms)), key=is_late.__getitem__)
    by_entry = {(_KINDS_IN_MANIFEST.get(term.kind, term.kind), term.columns): term for term in terms}
    entries = [(entry.kind, entry.columns) for entry in own.features]
    in_order = list(range(len(terms)))
    if sorted(entries) != sorted(by_entry) or [each.position for each in own.features] != in_order:
        raise ValueError("its features are not those of its recipe")
    return [by_entry[entry] for entry in entries], in_order


def unsaid_fields(recipe: Json) -> dict[str, Any]:
    """Return the values that an old recipe's absent fields meant, where today's defaults differ."""
    meant: dict[str, Any] = {"group_column": False, "duplicates": "independent"}
    if recipe.get("ordered"):
        meant["time_column"] = False
    return {name: value for name, value in meant.items() if recipe.get(name) is None}


def _implied_terms(recipe: Json, columns: Sequence[Column], encoder: EncoderId | None) -> list[Term]:
    """Return the terms that an old recipe implies. Columns with one family and options share a term."""
    families, monotone = recipe.get("families") or {}, recipe.get("monotone") or {}
    smooth, pairs = recipe.get("smooth") or [], recipe.get("interactions") or []
    if not isinstance(smooth, list) or not all(isinstance(each, Mapping) for each in families.values()):
        raise ValueError(OPEN_CHOICES)
    kinds = {each.name: _BY_TYPE.get(each.type, {}).get(families[each.name]["family"]) for each in columns}
    alike: dict[tuple[type[Term], frozenset[Any]], list[str]] = {}
    for name, kind in kinds.items():
        if kind is None:
            raise ValueError("a family does not suit its column")
        if name not in smooth:
            alike.setdefault((kind, _as_key(families[name])), []).append(name)
    terms: list[Term] = []
    for (kind, _), names in alike.items():
        options = {key: value for key, value in families[names[0]].items() if key != "family"}
        if kind in (MultinomialTerm, PresenceTerm):
            terms += (term for name in names for term in _of_text(kind, name, options, recipe, encoder))
        else:
            terms += _of_values(kind, tuple(names), options, recipe)
    if smooth:
        terms.append(SplineTerm(columns=tuple(name for name in kinds if name in smooth)))
    if pairs:
        paired = [name for name in kinds if any(name in pair for pair in pairs)]
        numbers = [name for name in paired if kinds[name] is not CategoricalTerm]
        categories = [name for name in paired if kinds[name] is CategoricalTerm]
        terms.append(InteractionTerm(columns=(*numbers, *categories), numbers=len(numbers), pairs=pairs))
    signs = {name: 1 if direction == "increasing" else -1 for name, direction in monotone.items()}
    return [
        term.model_copy(update={"signs": {name: signs[name] for name in term.columns if name in signs}})
        for term in terms
    ]


def _as_key(options: Json) -> frozenset[Any]:
    return frozenset((key, tuple(each) if isinstance(each, list) else each) for key, each in options.items())


def _of_values(kind: type[Term], columns: tuple[str, ...], options: Json, recipe: Json) -> list[Term]:
    """Return the terms of columns that hold numbers, levels or vectors."""
    is_generative = recipe["algorithm"] == "naive_bayes"
    if kind is VectorTerm:
        vectors = (kind(columns=(name,), **options) for name in columns)
        return [term for each in vectors for term in _with_indicator(each, recipe)]
    if kind is BinnedTerm and not is_generative:
        bins = BinnedTerm(columns=columns, missing_is_level=False, **options)
        return [GaussianTerm(columns=columns, variance_floor=0.001), bins]
    if kind in (BinnedTerm, CategoricalTerm):
        return [kind(columns=columns, **{**options, "missing_is_level": _missing_is_evidence(recipe)})]
    term = kind(columns=columns, **({"non_negative": is_generative} if kind is CountsTerm else options))
    # In a regression, the block of a number has its own indicators of missing values.
    return _with_indicator(term, recipe) if is_generative else [term]


def _of_text(
    kind: type[Term], name: str, family: Json, recipe: Json, encoder: EncoderId | None
) -> Iterator[Term]:
    options = {"columns": (name,), **family}
    lengths = options.pop("character_ngrams", None)
    keeps_words = encoder is None or recipe.get("keep_words") is not False
    if keeps_words:
        yield from _with_indicator(kind.model_validate(options), recipe)
        if lengths:
            yield CharacterNgramsTerm.model_validate(options | {"tokens": "characters", "ngrams": lengths})
    if encoder is not None:
        beside_tfidf = options.get("weighting") == "tfidf"
        embedding = EmbeddingTerm(columns=(name,), encoder=encoder, beside_tfidf=beside_tfidf)
        yield from [embedding] if keeps_words else _with_indicator(embedding, recipe)


def _missing_is_evidence(recipe: Json) -> bool:
    return recipe["algorithm"] != "naive_bayes" or recipe.get("missing") == "level"


def _with_indicator(term: Term, recipe: Json) -> list[Term]:
    return [term, MissingTerm(columns=term.columns, of=term)] if _missing_is_evidence(recipe) else [term]
