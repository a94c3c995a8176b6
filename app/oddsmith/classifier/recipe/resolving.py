"""Resolving turns a recipe, which is what a user can say, into a `ModelSpec`, which is what a learner fits.

`completed` fills in a recipe's defaults, and `resolve` turns the result into a learner and a list of terms.
A stored model lists its own terms, so a change here leaves it as it was.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, cast

import numpy as np

from oddsmith.classifier.learners.base import Algorithm, Learner
from oddsmith.classifier.learners.logistic import LogisticRegression
from oddsmith.classifier.learners.naive_bayes import NaiveBayes
from oddsmith.classifier.learners.term_selection import SelectedTerms
from oddsmith.classifier.recipe.recipe import ALGORITHM_FIELDS, ENCODER_FIELDS, Recipe
from oddsmith.classifier.recipe.rules import bind, find_label
from oddsmith.classifier.terms.base import Term
from oddsmith.classifier.terms.embedding import EmbeddingTerm
from oddsmith.classifier.terms.family import Family
from oddsmith.classifier.terms.interactions import InteractionTerm, pairs_with_itself
from oddsmith.classifier.terms.missing import MissingTerm
from oddsmith.classifier.terms.registry import family_for
from oddsmith.classifier.terms.splines import SplineTerm
from oddsmith.classifier.terms.words import TextTerm, WordFamily, WordTerm
from oddsmith.embedding.source import EncoderId
from oddsmith.errors import InvalidInputError, listed, quoted
from oddsmith.tabular.schema import Column


@dataclass(frozen=True)
class ModelSpec:
    """A model's specification is a learner and the terms that it fits."""

    learner: Learner
    terms: tuple[Term, ...]
    selectable: frozenset[str] = frozenset()
    """`selectable` has "spline" or "interaction" if the recipe leaves that kind of term to "auto"."""

    @cached_property
    def encoder(self) -> EncoderId | None:
        return next((term.encoder for term in self.terms if isinstance(term, EmbeddingTerm)), None)

    @cached_property
    def text_columns(self) -> frozenset[str]:
        """`text_columns` names the columns that are read as text, by their words or by an encoder."""
        return frozenset(term.columns[0] for term in self.terms if isinstance(term, TextTerm))

    @cached_property
    def word_terms(self) -> list[WordTerm]:
        return [term for term in self.terms if isinstance(term, WordTerm)]


def completed(
    recipe: Recipe,
    columns: Iterable[Column],
    algorithm: Algorithm,
    suggested: Mapping[str, Family] | None = None,
) -> Recipe:
    """Fill in what the recipe leaves out: from the `suggested` families, and else from the defaults."""
    chosen = {**(suggested or {}), **(recipe.families or {})}
    families = {column.name: family_for(column, chosen.get(column.name)) for column in columns}
    settings: dict[str, Any] = {name: None for fields in ALGORITHM_FIELDS.values() for name in fields}
    for name, default in ALGORITHM_FIELDS[algorithm].items():
        given = getattr(recipe, name)
        settings[name] = default if given is None else given
    if settings["penalty"] == "learned":
        settings["l2"] = None
    if settings["smooth"] is True:
        settings["smooth"] = [name for name, family in families.items() if family.allows_spline]
    if settings["encoder"] and any(family.token_unit for family in families.values()):
        settings |= {name: default for name, default in ENCODER_FIELDS.items() if settings[name] is None}
    else:
        settings |= dict.fromkeys(["encoder", *ENCODER_FIELDS])
    return recipe.changed(
        algorithm=algorithm,
        features=list(families) or None,
        exclude=None if families else recipe.exclude,
        families=families,
        calibration=recipe.calibration or "none",
        **settings,
    )


def resolve(recipe: Recipe, classes: Sequence[str], encoder: EncoderId | None) -> ModelSpec:
    """Turn a completed recipe into a specification. `encoder` is the one that the recipe names, if any.

    Columns that have one family with the same options share a term, so that they are computed together.
    """
    learner, families = learner_of(recipe, classes), recipe.families or {}
    may_have_splines = (name for name, family in families.items() if family.allows_spline)
    splines = set(may_have_splines if recipe.smooth == "auto" else cast(list[str], recipe.smooth or ()))
    alike: dict[Family, list[str]] = {}
    for name, family in families.items():
        if name not in splines:
            alike.setdefault(family, []).append(name)
    terms: list[Term] = []
    for family, names in alike.items():
        terms += _terms_of_family(family, tuple(names), learner, recipe, encoder if recipe.encoder else None)
    if splines:
        terms.append(SplineTerm(columns=tuple(name for name in families if name in splines)))
    terms += _interactions(recipe, families)
    left_open = {"spline": recipe.smooth, "interaction": recipe.interactions}
    selectable = frozenset(kind for kind, choice in left_open.items() if choice == "auto")
    return ModelSpec(learner, tuple(_with_signs(term, recipe) for term in terms), selectable)


def _terms_of_family(
    family: Family, columns: tuple[str, ...], learner: Learner, recipe: Recipe, encoder: EncoderId | None
) -> Iterator[Term]:
    """Yield the family's own terms, each text's embedding, and any indicators of missing values."""
    is_embedded = encoder is not None and family.token_unit is not None
    keeps_own = not is_embedded or recipe.keep_words
    for term in family.terms(columns, learner) if keeps_own else ():
        yield term
        if learner.missing_is_evidence and term.needs_missing_indicator(is_generative=learner.is_generative):
            yield MissingTerm(columns=term.columns, of=term)
    if is_embedded:
        beside_tfidf = cast(WordFamily, family).weighting == "tfidf"
        for name in columns:
            term = EmbeddingTerm(columns=(name,), encoder=cast(EncoderId, encoder), beside_tfidf=beside_tfidf)
            yield from [term] if keeps_own else [term, MissingTerm(columns=(name,), of=term)]


def _interactions(recipe: Recipe, families: Mapping[str, Family]) -> list[Term]:
    """Return the term of the recipe's interactions. Under "auto" it has every column that may be in one."""
    pairs: tuple[tuple[str, str], ...] = ()
    if recipe.interactions == "auto":
        wanted = {name for name, family in families.items() if family.allows_interaction}
    else:
        pairs = tuple((first, second) for first, second in recipe.interactions or ())
        wanted = set(chain.from_iterable(pairs))
    own = {name: family for name, family in families.items() if name in wanted}
    cycles = {name: family.cycles for name, family in own.items() if family.cycles}
    if len(own) < 2 and not any(map(pairs_with_itself, cycles.values())):
        return []
    numbers = [name for name, family in own.items() if not (family.has_levels or family.cycles)]
    columns = (*numbers, *(name for name, family in own.items() if family.has_levels), *cycles)
    return [InteractionTerm(columns=columns, numbers=len(numbers), cycles=cycles, pairs=pairs)]


def _with_signs(term: Term, recipe: Recipe) -> Term:
    """Give a term the directions that "monotone" sets for its columns."""
    monotone = recipe.monotone or {}
    signs = {name: 1 if monotone[name] == "increasing" else -1 for name in term.columns if name in monotone}
    return term.model_copy(update={"signs": signs}) if signs else term


def with_selected(recipe: Recipe, selected: SelectedTerms) -> Recipe:
    """Write the selected splines and interactions into a completed recipe, where it said "auto"."""
    places = {name: place for place, name in enumerate(recipe.features or ())}
    chosen = {
        "smooth": sorted(selected.splines, key=places.__getitem__),
        "interactions": [sorted(pair, key=places.__getitem__) for pair in selected.interactions],
    }
    return recipe.changed(**{field: own for field, own in chosen.items() if getattr(recipe, field) == "auto"})


def learner_of(recipe: Recipe, classes: Sequence[str]) -> Learner:
    """Return the learner of a completed recipe."""
    if recipe.algorithm == "naive_bayes":
        if not isinstance(recipe.alpha, float):
            raise ValueError('its recipe has no "alpha"')
        return NaiveBayes(recipe.missing == "level", recipe.alpha, _given_priors(recipe, classes))
    return LogisticRegression(
        missing_is_evidence=True,
        l2=cast(float, 1.0 if recipe.l2 is None else recipe.l2),
        l1=cast(float, recipe.l1 or 0.0),
        learns_penalty=recipe.penalty == "learned",
        class_costs=_class_costs(recipe, classes),
    )


def allowed_learners(recipe: Recipe, columns: Iterable[Column] = ()) -> list[type[Learner]]:
    """List the learners that can do all that the recipe asks for with these features, the cheapest first."""
    if recipe.algorithm == "logistic_regression" and (family := _family_for_naive_bayes(recipe)):
        raise InvalidInputError(
            "unsuitable_family",
            f'{family} needs Naive Bayes. For a curve in a regression, name the column in "smooth" instead.',
        )
    if recipe.algorithm != "auto":
        return [NaiveBayes if recipe.algorithm == "naive_bayes" else LogisticRegression]
    field = '"priors"' if recipe.priors else _family_for_naive_bayes(recipe)
    needs_likelihoods = field or (recipe.decision and recipe.decision.rule == "max_likelihood")
    needs_regression = recipe.penalty == "learned" or any(
        (recipe.smooth, recipe.interactions, recipe.monotone, recipe.l1, recipe.encoder, recipe.fit_to_loss)
    )
    if needs_likelihoods and needs_regression:
        subject = field or 'The rule "max_likelihood"'
        raise InvalidInputError(
            "invalid_recipe" if field else "invalid_decision",
            f"{subject} needs Naive Bayes, and the recipe also asks for what only a logistic regression has: "
            '"smooth", "interactions", "monotone", "l1", a learned penalty, an encoder or "fit_to_loss". '
            "Remove one.",
        )
    if needs_likelihoods or needs_regression:
        return [NaiveBayes if needs_likelihoods else LogisticRegression]
    # Naive Bayes takes the entries of a sparse column for counts.
    has_negatives = any(column.profile and column.profile.negatives for column in columns)
    return [LogisticRegression] if has_negatives else [NaiveBayes, LogisticRegression]


def _family_for_naive_bayes(recipe: Recipe) -> str | None:
    """Name, for a message, the first of the recipe's families that a regression cannot have."""
    for name, family in (recipe.families or {}).items():
        if not family.allows_regression:
            return f"The family {quoted(family.family)} of column {quoted(name)}"
    return None


def check_against_classes(recipe: Recipe, classes: Sequence[str], positive: int | None) -> None:
    """Refuse a recipe whose rule, priors, costs or directions do not suit these classes."""
    has_likelihood = any(learner.is_generative for learner in allowed_learners(recipe))
    bind(recipe.decision, classes, positive, has_likelihood)
    _given_priors(recipe, classes)
    _class_costs(recipe, classes)
    if recipe.monotone and len(classes) != 2:
        raise InvalidInputError(
            "invalid_recipe",
            f'"monotone" for {listed(recipe.monotone)} needs two classes, and there are '
            f"{len(classes)}: {listed(classes)}. Remove it.",
        )


def _given_priors(recipe: Recipe, classes: Sequence[str]) -> tuple[float, ...]:
    """Return the recipe's prior for each class, or nothing if it leaves them to the classes' frequencies."""
    if recipe.priors is None:
        return ()
    if recipe.priors == "uniform":
        return (1.0,) * len(classes)
    priors: dict[int, float] = {}
    for label, probability in recipe.priors.items():
        found = find_label(label, classes)
        if found is None or found in priors:
            raise _invalid_priors(f"names {quoted(label)}, which is not a class or is named twice", classes)
        priors[found] = probability
    if left_out := [label for index, label in enumerate(classes) if index not in priors]:
        raise _invalid_priors(f"leaves out the class {quoted(left_out[0])}", classes)
    return tuple(priors[index] for index in range(len(classes)))


def _invalid_priors(fault: str, classes: Sequence[str]) -> InvalidInputError:
    return InvalidInputError("invalid_priors", f'"priors" {fault}. Give one for each of {listed(classes)}.')


def _class_costs(recipe: Recipe, classes: Sequence[str]) -> tuple[float, ...]:
    """Return each class's relative cost of being misclassified, or () without `fit_to_loss`."""
    if not recipe.fit_to_loss:
        return ()
    decision = recipe.decision
    if len(classes) != 2 or decision is None or decision.rule != "min_loss" or decision.actions:
        raise InvalidInputError(
            "invalid_recipe",
            '"fit_to_loss" needs two classes, and a "min_loss" rule as "decision", with no extra "actions".',
        )
    loss = bind(decision, classes, 1, has_likelihood=False).loss
    assert loss is not None
    costs = loss[[0, 1], [1, 0]] - np.diag(loss)
    if not (costs > 0).all():
        raise InvalidInputError(
            "invalid_recipe",
            f'"fit_to_loss" needs a "loss" in which missing the class {quoted(classes[int(costs.argmin())])} '
            "costs more than finding it.",
        )
    return tuple((costs / costs.max()).tolist())
