"""A representation is one way to read some columns, such as numbers in 10 bins, or tf-idf of words.

This module lists those that are worth trying with each learner, judged from the training rows alone.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from oddsmith.classifier.learners.base import Learner
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.resolving import ModelSpec, completed
from oddsmith.classifier.task.task import Task
from oddsmith.classifier.task.text_columns import TextProfile
from oddsmith.classifier.terms.binned import Binned, BinnedFamily, BinnedTerm
from oddsmith.classifier.terms.categorical import CategoricalFamily
from oddsmith.classifier.terms.family import Family
from oddsmith.classifier.terms.fitting import fit_features
from oddsmith.classifier.terms.gaussian import GaussianFamily
from oddsmith.classifier.terms.levels import LevelTerm
from oddsmith.classifier.terms.multinomial import MultinomialFamily
from oddsmith.classifier.terms.numbers import NumberTerm
from oddsmith.classifier.terms.registry import default_family
from oddsmith.classifier.terms.splines import SplineTerm
from oddsmith.engine.folds import Folds
from oddsmith.engine.resampling import balanced_sample
from oddsmith.errors import listed
from oddsmith.tabular.schema import Column

_FEW_VALUES = 10
# Each number of bins is tried on tables that have this range of rows.
_BIN_COUNTS = {5: range(4000), 10: range(300, 20_000), 25: range(2500, 10**30), 60: range(15_000, 10**30)}
_MOST_BIN_WEIGHTS = 1_000_000
_SAMPLE_CELLS = 1_000_000
_MOST_NGRAM_WEIGHTS = 6_000_000


@dataclass(frozen=True)
class Representation:
    """A representation gives some columns their families, or leaves them out. Replies show its `name`."""

    name: str
    families: dict[str, Family] = field(default_factory=dict)
    regularisation: float | None = None
    """Tuning starts at this `alpha` or penalty, which suits the scale of these features."""
    fields: dict[str, Any] = field(default_factory=dict)
    """The representation also sets these fields of the recipe."""
    left_out: Sequence[str] = ()
    is_of_text: bool = False
    is_needed: bool = False
    """A needed representation is tried whatever the budget."""
    is_last_resort: bool = False
    """A last resort is tried only if the best candidate so far gets some row wrong."""
    columns: str = ""
    """`columns` lists the columns' names, to show before a `name` that would be ambiguous alone."""

    @property
    def bags(self) -> list[MultinomialFamily]:
        """`bags` holds the representation's families that read text."""
        return [
            each for each in self.families.values() if isinstance(each, MultinomialFamily) and each.weighting
        ]


# A candidate has a representation for each `ColumnKind`, and then perhaps `embedded` and others.
Representations: TypeAlias = tuple[Representation, ...]


class ColumnKind(NamedTuple):
    """A ColumnKind holds the representations to try for a set of like columns, such as all the numbers."""

    position: int
    """A candidate has the representation of these columns at this index."""
    plainest: Representation
    others: Iterator[Representation]


def recipe_for(task: Task, learner: type[Learner], chosen: Representations) -> Recipe:
    """Write the completed recipe of some representations. A hyperparameter to tune gets its first value."""
    families = {name: family for each in chosen for name, family in each.families.items()}
    left_out = {name for each in chosen for name in each.left_out}
    columns = [column for column in task.feature_columns if column.name not in left_out]
    asked = task.recipe.changed(**{name: value for each in chosen for name, value in each.fields.items()})
    recipe = completed(asked, columns, learner.name, families)
    tuned = (each for each in tuned_fields(task.recipe, learner) if getattr(recipe, each) is not None)
    return recipe.changed(**dict.fromkeys(tuned, value_at(usual_step(chosen))))


def tuned_fields(asked: Recipe, learner: type[Learner]) -> list[str]:
    """List the hyperparameters that the recipe leaves to the search."""
    first = learner.hyperparameters[0]
    is_open = asked.algorithm == "auto" and getattr(asked, first) is None
    return [
        each
        for each in learner.hyperparameters
        if getattr(asked, each) == "auto" or (is_open and each == first)
    ]


def usual_step(chosen: Representations) -> int:
    """Return the grid step at which tuning starts: the first that `chosen` suggests, or else 0."""
    return next((step_of(each.regularisation) for each in chosen if each.regularisation), 0)


def value_at(step: int) -> float:
    """Return a value of the grid 0.1, 0.3, 1, 3, 10 and so on, which has 1 at step 0."""
    return float(f"{3 if step % 2 else 1}e{step // 2}")


def step_of(regularisation: float) -> int:
    return round(2 * math.log10(regularisation))


def described(chosen: Representations) -> str:
    """Name a candidate's representations, as a reply shows them."""
    keeps_words = all(each.fields.get("keep_words", True) for each in chosen)
    shown = (each for each in chosen if keeps_words or not each.bags)
    names = [f"{each.columns}: {each.name}" if each.columns else each.name for each in shown]
    return ", ".join(names) or "as given"


def column_kinds(task: Task, learner: type[Learner]) -> list[ColumnKind]:
    """List each kind of text and then the numbers, if the recipe leaves their families to `auto`."""
    asked = task.recipe
    if asked.algorithm != "auto":
        return []
    texts, numbers = _for_texts(task, learner), _for_numbers(task, learner)
    proposals = [islice(each, 1) if asked.keep_words is False else each for each in texts]
    proposals.append(islice(numbers, 1) if asked.smooth is True else numbers)
    return [
        ColumnKind(at, first, others) for at, others in enumerate(proposals) if (first := next(others, None))
    ]


def plainest(task: Task, learner: type[Learner]) -> Representations:
    """Return the representations that a search starts from. They have an encoder if the recipe names one."""
    chosen = tuple(kind.plainest for kind in column_kinds(task, learner))
    form = embedded(task, beside_words=task.recipe.keep_words is not False) if task.recipe.encoder else None
    return chosen if form is None else (*chosen, form)


def flexible(asked: Recipe, spec: ModelSpec) -> Representation | None:
    """Return the flexible model: splines, interactions and learned penalties, where the recipe is silent.

    Return None if the recipe sets all three, or if the model is Naive Bayes or has only texts and vectors.
    """
    fields: dict[str, Any] = {
        each: "auto" for each in ("smooth", "interactions") if getattr(asked, each) is None
    }
    if asked.penalty is None and asked.l2 is None and not asked.l1:
        fields["penalty"] = "learned"
    has_values = any(isinstance(term, NumberTerm | LevelTerm | SplineTerm) for term in spec.terms)
    is_possible = asked.algorithm == "auto" and not spec.learner.is_generative and has_values
    return Representation("curves and pairs", fields=fields) if is_possible and fields else None


def embedded(task: Task, *, beside_words: bool) -> Representation | None:
    """Return the representation that uses the encoder, with or without words, or None if ruled out."""
    asked = task.recipe
    if asked.algorithm != "auto" or task.encoder is None or asked.keep_words == (not beside_words):
        return None
    name = "the encoder's vectors " + ("beside them" if beside_words else "in place of words")
    fields = {"encoder": task.encoder.name, "keep_words": beside_words, "unlabelled": "ignore"}
    return Representation(name, fields=fields, is_of_text=True)


CLASS_NAMES = Representation("class names", fields={"class_names": True}, is_of_text=True)


def unlabelled_rows(task: Task) -> Representation:
    """Return the representation that learns from the unlabelled rows, with a penalty that suits them."""
    rows = len(task.pool.rows) if task.pool else 0
    return Representation(f"{rows:,} unlabelled rows", regularisation=0.03, fields={"unlabelled": "learn"})


_Proposer: TypeAlias = Callable[[Task, list[str], type[Learner]], Iterator[Representation]]


def _for_numbers(task: Task, learner: type[Learner]) -> Iterator[Representation]:
    """Yield the representations of the number columns, the plainest first."""
    columns = [column for column in _undecided(task) if default_family(column) == GaussianFamily()]
    if not columns:
        return
    yield Representation("numbers as they are")
    names, binned = [column.name for column in columns], _fit_bins(task, columns)
    if not learner.is_generative:  # A regression gains more from splines than from bins.
        yield from _unscaled(names, binned)
        return
    few_valued = [
        name
        for name, bins in zip(names, binned.bins, strict=True)
        if len(bins.low) > 2 and (bins.low == bins.high).all()
    ]
    if few_valued:
        yield Representation(
            "few-valued numbers as categories", dict.fromkeys(few_valued, CategoricalFamily())
        )
    rows = int(task.class_observations.sum())
    for count, suited_rows in _BIN_COUNTS.items():
        if rows in suited_rows and len(names) * count * len(task.classes) <= _MOST_BIN_WEIGHTS:
            yield Representation(f"numbers in {count} bins", dict.fromkeys(names, BinnedFamily(bins=count)))


def _fit_bins(task: Task, columns: list[Column]) -> Binned:
    names = tuple(column.name for column in columns)
    unfitted, examples = task.read([BinnedTerm(columns=names, missing_is_level=False, bins=_FEW_VALUES)])
    sample = examples.gather(balanced_sample(task.labels, max(_SAMPLE_CELLS // len(columns), 200)))
    ((binned,),) = fit_features(unfitted, sample, Folds.all_training(sample.labels), by_class=False)
    return cast(Binned, binned)


def _unscaled(names: list[str], binned: Binned) -> Iterator[Representation]:
    """Yield the numbers unscaled if they seem to share a unit, as pixels and counts do.

    Standardising such columns would inflate the ones that are nearly always 0.
    """
    low, high = binned.ranges()
    widest = float((high - low).max())
    has_one_scale = 1e-6 < widest < min(4 * np.median(high - low), 1e6)
    if len(names) >= 16 and low.min() >= 0 and has_one_scale:
        yield Representation("numbers unscaled", dict.fromkeys(names, MultinomialFamily()), widest**2 / 4)


def _for_texts(task: Task, learner: type[Learner]) -> list[Iterator[Representation]]:
    """Return the representations for each kind of column that holds text, the plainest first."""
    kinds: dict[tuple[_Proposer, bool], list[str]] = {}
    for column in _undecided(task):
        if text := task.texts.get(column.name):
            kinds.setdefault((_proposer(task, column), text.is_unspaced), []).append(column.name)
    return [propose(task, names, learner) for (propose, _), names in kinds.items()]


def with_characters(words: Representation, learner: type[Learner]) -> Representation | None:
    """Return tf-idf of words, word pairs and character n-grams, or None if `words` reads no words.

    Naive Bayes also gets None, since it would count the same evidence twice.
    """
    if learner.is_generative or not words.bags or words.bags[0].tokens == "characters":
        return None
    family = MultinomialFamily(
        weighting="tfidf", ngrams=(1, 2), character_ngrams=(2, 4), min_count=_min_count(learner)
    )
    name = "tf-idf of words, pairs and 2 to 4 characters"
    return replace(words, name=name, families=dict.fromkeys(words.families, family))


def _proposer(task: Task, column: Column) -> _Proposer:
    if column.type == "text":
        return _as_text
    return _as_ids if column.name in task.id_like_texts else _as_levels


def _as_text(task: Task, names: list[str], learner: type[Learner]) -> Iterator[Representation]:
    def bag(name: str, **options: object) -> Representation:
        family = MultinomialFamily.model_validate({"weighting": "tfidf"} | options)
        return Representation(name, dict.fromkeys(names, family), 0.03, is_of_text=True)

    def characters(longest: int) -> Representation:
        name = f"tf-idf of 1 to {longest} characters"
        return bag(name, tokens="characters", ngrams=(1, longest), min_count=_min_count(learner))

    texts = [task.texts[name] for name in names]
    if texts[0].is_unspaced:
        yield bag("tf-idf of characters", tokens="characters")
        # Most words of such a script have two characters, so without those little can be learned.
        yield from (
            replace(characters(most), is_needed=most == 2) for most in (2, 3) if _has_room(task, texts, most)
        )
    yield bag("tf-idf of words")
    if not texts[0].is_unspaced:
        if learner.is_generative:
            yield bag("words present", weighting="binary")
        yield bag("tf-idf of words and pairs", ngrams=(1, 2), min_count=_min_count(learner))
    if not texts[0].is_unspaced or _has_room(task, texts, 5):
        yield characters(5)


def _as_levels(task: Task, names: list[str], learner: type[Learner]) -> Iterator[Representation]:
    """Yield the representations of a category that holds phrases.

    Words come first, since they also serve a level that training never saw.
    """
    yield from (_showing_columns(names, each) for each in _as_text(task, names, learner))
    yield _showing_columns(names, Representation("whole levels", is_last_resort=True))


def _as_ids(task: Task, names: list[str], learner: type[Learner]) -> Iterator[Representation]:
    """Yield the representations of a column that looks like a row id but holds text."""
    yield _showing_columns(names, Representation("left out", left_out=names, is_of_text=True))
    # An id's characters would spell its serial number, and so the file's order. Only unspaced text gets them.
    ways = _as_text(task, names, learner)
    yield from (
        _showing_columns(names, each) for each in islice(ways, 3 if task.texts[names[0]].is_unspaced else 1)
    )


def _min_count(learner: type[Learner]) -> int:
    """Return 1 for Naive Bayes, whose updates may make a rare n-gram common, and else 2, for speed."""
    return 1 if learner.is_generative else 2


def _showing_columns(names: list[str], representation: Representation) -> Representation:
    return replace(representation, columns=listed(names, 3))


def _has_room(task: Task, texts: list[TextProfile], longest: int) -> bool:
    """Say whether character n-grams up to `longest` stay within the limit on a model's weights."""
    rows = sum(task.table.partition_sizes)
    ngrams = sum(
        min(text.alphabet**length, text.mean_length * rows)
        for text in texts
        for length in range(1, longest + 1)
    )
    return ngrams * len(task.classes) <= _MOST_NGRAM_WEIGHTS


def _undecided(task: Task) -> list[Column]:
    return [column for column in task.feature_columns if column.name not in (task.recipe.families or {})]
