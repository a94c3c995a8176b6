"""`auto` tries these representations of the columns. It judges what to try from the training rows alone."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from oddsmith.classifier.learners.base import Learner
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.resolving import ModelSpec, completed
from oddsmith.classifier.selection.out_of_fold import OutOfFold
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

# This function returns the out-of-fold scores of the best candidate so far.
BestScores: TypeAlias = Callable[[], OutOfFold]

_FEW_VALUES = 10
_BIN_COUNTS = {5: range(4000), 10: range(300, 20_000), 25: range(2500, 10**30), 60: range(15_000, 10**30)}
_MOST_BIN_WEIGHTS = 1_000_000
_SAMPLE_CELLS = 1_000_000
_MOST_NGRAM_WEIGHTS = 6_000_000


@dataclass(frozen=True)
class Representation:
    """A representation is one way to read some columns, in the words of a recipe."""

    name: str
    families: dict[str, Family] = field(default_factory=dict)
    regularisation: float | None = None
    """Tuning starts at this value, which about suits the scale of the families."""
    fields: dict[str, Any] = field(default_factory=dict)
    """The representation also sets these fields of the recipe."""
    left_out: Sequence[str] = ()
    is_of_text: bool = False
    is_needed: bool = False
    """A needed representation is tried whatever the budget."""
    columns: str = ""
    """`columns` is shown before the name, where that alone would not say which columns are meant."""

    @property
    def is_embedding(self) -> bool:
        return "encoder" in self.fields

    @property
    def bags(self) -> list[MultinomialFamily]:
        """`bags` holds the representation's families that read text."""
        return [
            each for each in self.families.values() if isinstance(each, MultinomialFamily) and each.weighting
        ]


# A candidate has a representation for each `ColumnKind`, and then perhaps embeddings or the flexible form.
Representations: TypeAlias = tuple[Representation, ...]


class ColumnKind(NamedTuple):
    """Columns of one kind, such as all the numbers, change their representation together."""

    position: int
    """A candidate has the representation of these columns at this index."""
    plainest: Representation
    others: Iterator[Representation]

    @property
    def is_text(self) -> bool:
        return self.plainest.is_of_text


def recipe_for(task: Task, learner: type[Learner], chosen: Representations) -> Recipe:
    """Write the completed recipe of some representations, with whatever is to be tuned at its usual value."""
    families = {name: family for each in chosen for name, family in each.families.items()}
    left_out = {name for each in chosen for name in each.left_out}
    columns = [column for column in task.feature_columns if column.name not in left_out]
    asked = task.recipe.changed(**{name: value for each in chosen for name, value in each.fields.items()})
    recipe = completed(asked, columns, learner.name, families)
    tuned = (each for each in tuned_fields(task.recipe, learner) if getattr(recipe, each) is not None)
    return recipe.changed(**dict.fromkeys(tuned, usual_regularisation(chosen)))


def tuned_fields(asked: Recipe, learner: type[Learner]) -> list[str]:
    """List the hyperparameters that the recipe leaves to the search."""
    first = learner.hyperparameters[0]
    is_open = asked.algorithm == "auto" and getattr(asked, first) is None
    return [
        each
        for each in learner.hyperparameters
        if getattr(asked, each) == "auto" or (is_open and each == first)
    ]


def usual_regularisation(chosen: Representations) -> float:
    """Return the value on the grid of regularisations that is nearest to what suits these representations."""
    return value_at(next((step_of(each.regularisation) for each in chosen if each.regularisation), 0))


def value_at(step: int) -> float:
    """Return a value of the grid 0.1, 0.3, 1, 3, 10 and so on, which has 1 at step 0."""
    return float(f"{3 if step % 2 else 1}e{step // 2}")


def step_of(regularisation: float) -> int:
    return round(2 * math.log10(regularisation))


def described(chosen: Representations) -> str:
    keeps_words = all(each.fields.get("keep_words", True) for each in chosen)
    shown = (each for each in chosen if keeps_words or not each.bags)
    return (
        ", ".join(f"{each.columns}: {each.name}" if each.columns else each.name for each in shown)
        or "as given"
    )


def column_kinds(
    task: Task, learner: type[Learner], best_scores: BestScores | None = None
) -> list[ColumnKind]:
    """List each kind of text and then the numbers, if the recipe leaves their families to `auto`."""
    asked = task.recipe
    if asked.algorithm != "auto":
        return []
    texts, numbers = _for_texts(task, learner, best_scores), _for_numbers(task, learner)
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
    """Return splines, interactions and learned penalties, for each of those that the recipe leaves open.

    Return None if it leaves none, or if the model is Naive Bayes or has only texts and vectors.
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
    """Return the encoder's vectors, beside the words or in their place, unless the recipe rules that out."""
    asked = task.recipe
    if asked.algorithm != "auto" or task.encoder is None or asked.keep_words == (not beside_words):
        return None
    name = "the encoder's vectors " + ("beside them" if beside_words else "in place of words")
    return Representation(
        name, fields={"encoder": task.encoder.name, "keep_words": beside_words}, is_of_text=True
    )


_Proposer: TypeAlias = Callable[[Task, list[str], type[Learner], BestScores | None], Iterator[Representation]]


def _for_numbers(task: Task, learner: type[Learner]) -> Iterator[Representation]:
    """Yield the representations of the number columns, the plainest first."""
    columns = [column for column in _undecided(task) if default_family(column) == GaussianFamily()]
    if not columns:
        return
    yield Representation("numbers as they are")
    names, binned = [column.name for column in columns], _fit_bins(task, columns)
    if learner.is_linear:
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

    Standardising those would inflate the columns that are nearly blank.
    """
    low, high = binned.ranges()
    widest = float((high - low).max())
    has_one_scale = 1e-6 < widest < min(4 * np.median(high - low), 1e6)
    if len(names) >= 16 and low.min() >= 0 and has_one_scale:
        yield Representation("numbers unscaled", dict.fromkeys(names, MultinomialFamily()), widest**2 / 4)


def _for_texts(
    task: Task, learner: type[Learner], best_scores: BestScores | None
) -> list[Iterator[Representation]]:
    """Return the representations for each kind of column that holds text, the plainest first."""
    kinds: dict[tuple[_Proposer, bool], list[str]] = {}
    for column in _undecided(task):
        if text := task.texts.get(column.name):
            kinds.setdefault((_proposer(task, column), text.is_unspaced), []).append(column.name)
    return [propose(task, names, learner, best_scores) for (propose, _), names in kinds.items()]


def with_characters(words: Representation, learner: type[Learner]) -> Representation | None:
    """Return words and word pairs with character n-grams beside them, or None unless these are words."""
    if not (learner.reads_text_richly and words.bags) or words.bags[0].tokens == "characters":
        return None
    family = MultinomialFamily(
        weighting="tfidf", ngrams=(1, 2), character_ngrams=(2, 4), min_count=learner.ngram_min_count
    )
    name = "tf-idf of words, pairs and 2 to 4 characters"
    return replace(words, name=name, families=dict.fromkeys(words.families, family))


def _proposer(task: Task, column: Column) -> _Proposer:
    if column.type == "text":
        return _as_text
    return _as_ids if column.name in task.optional else _as_levels


def _as_text(
    task: Task, names: list[str], learner: type[Learner], best_scores: BestScores | None
) -> Iterator[Representation]:
    def bag(name: str, **options: object) -> Representation:
        family = MultinomialFamily.model_validate({"weighting": "tfidf"} | options)
        return Representation(name, dict.fromkeys(names, family), 0.03, is_of_text=True)

    def characters(longest: int) -> Representation:
        name = f"tf-idf of 1 to {longest} characters"
        return bag(name, tokens="characters", ngrams=(1, longest), min_count=learner.ngram_min_count)

    texts = [task.texts[name] for name in names]
    if texts[0].is_unspaced:
        yield bag("tf-idf of characters", tokens="characters")
        # Most words of such a script have two characters, so without those little can be learned.
        yield from (
            replace(characters(most), is_needed=most == 2) for most in (2, 3) if _has_room(task, texts, most)
        )
    yield bag("tf-idf of words")
    if not texts[0].is_unspaced:
        if learner.tries_word_presence:
            yield bag("words present", weighting="binary")
        yield bag("tf-idf of words and pairs", ngrams=(1, 2), min_count=learner.ngram_min_count)
    if not texts[0].is_unspaced or _has_room(task, texts, 5):
        yield characters(5)


def _as_levels(
    task: Task, names: list[str], learner: type[Learner], best_scores: BestScores | None
) -> Iterator[Representation]:
    """Yield the representations of a category that holds phrases.

    Words come first, and stay if they leave nothing to gain, since they also serve a level that training
    never saw.
    """
    yield from (_naming(names, each) for each in _as_text(task, names, learner, best_scores))
    if best_scores is None or ((best := best_scores()).log_posteriors.argmax(axis=0) != best.labels).any():
        yield _naming(names, Representation("whole levels"))


def _as_ids(
    task: Task, names: list[str], learner: type[Learner], best_scores: BestScores | None
) -> Iterator[Representation]:
    """Yield the representations of a column that looks like a row id but holds text."""
    yield _naming(names, Representation("left out", left_out=names, is_of_text=True))
    # An id's characters would spell its serial number, and so the file's order. Only unspaced text gets them.
    ways = _as_text(task, names, learner, best_scores)
    yield from (_naming(names, each) for each in islice(ways, 3 if task.texts[names[0]].is_unspaced else 1))


def _naming(names: list[str], representation: Representation) -> Representation:
    return replace(representation, columns=listed(names, 3))


def _has_room(task: Task, texts: list[TextProfile], longest: int) -> bool:
    """Say whether the character n-grams are few enough. There are at most as many as can be spelt or met."""
    rows = sum(task.table.partition_sizes)
    ngrams = sum(
        min(text.alphabet**length, text.mean_length * rows)
        for text in texts
        for length in range(1, longest + 1)
    )
    return ngrams * len(task.classes) <= _MOST_NGRAM_WEIGHTS


def _undecided(task: Task) -> list[Column]:
    return [column for column in task.feature_columns if column.name not in (task.recipe.families or {})]
