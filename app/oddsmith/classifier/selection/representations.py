"""The representations of the columns that `auto` tries, judged from the training rows alone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import TypeAlias, cast

import numpy as np

from oddsmith.classifier.features.binned import Binned, BinnedFamily
from oddsmith.classifier.features.categorical import CategoricalFamily
from oddsmith.classifier.features.family import Family
from oddsmith.classifier.features.fitting import fit_features
from oddsmith.classifier.features.gaussian import GaussianFamily
from oddsmith.classifier.features.multinomial import MultinomialFamily
from oddsmith.classifier.features.registry import default_family
from oddsmith.classifier.learners.base import Learner
from oddsmith.classifier.readers.numbers import NumberReader
from oddsmith.classifier.selection.inner_folds import OutOfFold
from oddsmith.classifier.task.task import Task
from oddsmith.classifier.task.text_columns import TextProfile
from oddsmith.embedding.source import EncoderId
from oddsmith.engine.folds import Folds
from oddsmith.engine.resampling import balanced_sample
from oddsmith.errors import listed
from oddsmith.tabular.schema import Column

# Gives the scores of the best candidate so far.
BestScores: TypeAlias = Callable[[], OutOfFold]

FEW_VALUES = 10
_BIN_COUNTS = {5: range(4000), 10: range(300, 20_000), 25: range(2500, 10**30), 60: range(15_000, 10**30)}
_MOST_BIN_WEIGHTS = 1_000_000
_SAMPLE_CELLS = 1_000_000
_MOST_NGRAM_WEIGHTS = 6_000_000


@dataclass(frozen=True)
class Representation:
    """Families for some columns, and about what regularisation suits their scale."""

    name: str
    families: dict[str, Family]
    regularisation: float | None = None
    left_out: Sequence[str] = ()
    is_of_text: bool = False
    is_needed: bool = False
    """It is tried whatever the budget."""
    encoder: str | None = None
    keep_words: bool = True
    columns: str = ""
    """Which they are, where its name alone would not say."""

    @property
    def bags(self) -> list[MultinomialFamily]:
        """Its families that read text."""
        return [
            each for each in self.families.values() if isinstance(each, MultinomialFamily) and each.weighting
        ]


# One for each kind of column.
Representations: TypeAlias = tuple[Representation, ...]


def described(representations: Representations) -> str:
    keep_words = all(each.keep_words for each in representations)
    shown = (each for each in representations if keep_words or not each.bags)
    return (
        ", ".join(f"{each.columns}: {each.name}" if each.columns else each.name for each in shown)
        or "as given"
    )


Proposer: TypeAlias = Callable[[Task, list[str], Learner, BestScores], Iterator[Representation]]


def for_numbers(task: Task, learner: Learner) -> Iterator[Representation]:
    """The plainest first."""
    columns = [
        column
        for column in _undecided(task)
        if column.type != "vector" and default_family(column) == GaussianFamily()
    ]
    if not columns:
        return
    yield Representation("numbers as they are", {})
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
    unfitted = Binned(NumberReader(tuple(columns)), missing_is_level=False, wanted=FEW_VALUES)
    _, examples = task.read((unfitted,))
    sample = examples.gather(balanced_sample(task.labels, max(_SAMPLE_CELLS // len(columns), 200)))
    ((binned,),) = fit_features((unfitted,), sample, Folds.all_training(sample.labels), by_class=False)
    return cast(Binned, binned)


def _unscaled(names: list[str], binned: Binned) -> Iterator[Representation]:
    """Pixels and counts share a unit, and standardising them would inflate the ones that are nearly blank."""
    low, high = binned.ranges()
    widest = float((high - low).max())
    has_one_scale = 1e-6 < widest < min(4 * np.median(high - low), 1e6)
    if len(names) >= 16 and low.min() >= 0 and has_one_scale:
        yield Representation("numbers unscaled", dict.fromkeys(names, MultinomialFamily()), widest**2 / 4)


def for_texts(task: Task, learner: Learner, best_scores: BestScores) -> list[Iterator[Representation]]:
    """The alternatives for each kind of column that holds text, the plainest first."""
    kinds: dict[tuple[Proposer, bool], list[str]] = {}
    for column in _undecided(task):
        if text := task.texts.get(column.name):
            kinds.setdefault((_proposer(task, column), text.is_unspaced), []).append(column.name)
    return [propose(task, names, learner, best_scores) for (propose, _), names in kinds.items()]


def embedded(encoder: EncoderId, *, keep_words: bool) -> Representation:
    name = "the encoder's vectors " + ("beside them" if keep_words else "in place of words")
    return Representation(name, {}, is_of_text=True, encoder=encoder.name, keep_words=keep_words)


def with_characters(words: Representation, learner: Learner) -> Representation | None:
    """Words and their pairs, with runs of characters beside them. None unless these are words."""
    if not (learner.reads_text_richly and words.bags) or words.bags[0].tokens == "characters":
        return None
    family = MultinomialFamily(
        weighting="tfidf", ngrams=(1, 2), character_ngrams=(2, 4), min_count=learner.ngram_min_count
    )
    name = "tf-idf of words, pairs and 2 to 4 characters"
    return replace(words, name=name, families=dict.fromkeys(words.families, family))


def _proposer(task: Task, column: Column) -> Proposer:
    if column.type == "text":
        return _as_text
    return _as_ids if column.name in task.optional else _as_levels


def _as_text(
    task: Task, names: list[str], learner: Learner, best_scores: BestScores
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
    task: Task, names: list[str], learner: Learner, best_scores: BestScores
) -> Iterator[Representation]:
    """Words come first, and stay if they leave nothing to gain, since they also serve a level never seen."""
    yield from (_naming(names, each) for each in _as_text(task, names, learner, best_scores))
    best = best_scores()
    if (best.log_posteriors.argmax(axis=0) != best.labels).any():
        yield _naming(names, Representation("whole levels", {}))


def _as_ids(
    task: Task, names: list[str], learner: Learner, best_scores: BestScores
) -> Iterator[Representation]:
    yield _naming(names, Representation("left out", {}, left_out=names, is_of_text=True))
    # The characters of a spaced one would spell out its serial number, which may give away the file's order.
    ways = _as_text(task, names, learner, best_scores)
    yield from (_naming(names, each) for each in islice(ways, 3 if task.texts[names[0]].is_unspaced else 1))


def _naming(names: list[str], representation: Representation) -> Representation:
    return replace(representation, columns=listed(names, 3))


def _has_room(task: Task, texts: list[TextProfile], longest: int) -> bool:
    """Whether the n-grams of characters are few enough. There are at most as many as can be spelt or met."""
    rows = sum(task.table.partition_sizes)
    terms = sum(
        min(text.alphabet**length, text.mean_length * rows)
        for text in texts
        for length in range(1, longest + 1)
    )
    return terms * len(task.classes) <= _MOST_NGRAM_WEIGHTS


def _undecided(task: Task) -> list[Column]:
    return [column for column in task.feature_columns if column.name not in (task.recipe.families or {})]
