"""`auto` chooses what a recipe leaves open, by cross-validated log loss on the training rows.

The search is greedy. Each learner, the cheapest first, goes through `_STAGES`, and each stage tries other
ways to represent some columns against the best so far. The last learner then tries splines and interactions.
`Tuner.tune` cross-validates one representation, and finds the best regularisation for it.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from oddsmith.classifier.learners.base import Learner
from oddsmith.classifier.model import Candidate, Skipped
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.resolving import allowed_learners
from oddsmith.classifier.selection.budget import MOST_ROWS
from oddsmith.classifier.selection.inner_validation import InnerValidation, inner_folds
from oddsmith.classifier.selection.representations import (
    ColumnKind,
    Representation,
    column_kinds,
    embedded,
    flexible,
    plainest,
    with_characters,
)
from oddsmith.classifier.selection.trials import Trial
from oddsmith.classifier.selection.tuner import FAR_BEHIND, Tuner
from oddsmith.classifier.task.checks import left_out_warning
from oddsmith.classifier.task.task import Task
from oddsmith.engine.progress import Progress, no_progress
from oddsmith.errors import DataWarning


class SearchResult(NamedTuple):
    """The result has the best recipe, which may still say "auto" for its splines and interactions."""

    recipe: Recipe
    candidates: list[Candidate]
    skipped: list[Skipped]
    warnings: list[DataWarning]


@dataclass(frozen=True)
class _Standing:
    """A standing holds one learner's best trials so far."""

    learner: type[Learner]
    plainest: Trial
    best: Trial
    embeddings_alone: Trial | None = None


def search(task: Task, progress: Progress) -> SearchResult:
    learners = allowed_learners(task.recipe)
    tuner = Tuner(task, learners[-1], progress)
    if not tuner.can_compare:
        message = "There are too few rows or groups to compare candidates, so the plainest was used."
        recipe = tuner.plainest_recipe(learners[0])
        return SearchResult(recipe, [], [], [DataWarning("not_tuned", message), *_unused_ids(task, recipe)])
    for learner in learners:
        tuner.budget.start_learner(is_last=learner is learners[-1])
        first = tuner.tune(learner, plainest(tuner.task, learner), None, tuner.budget.shared)
        standing = _Standing(learner, first, first)
        for stage in _STAGES:
            standing = stage(tuner, standing)
    _try_splines_and_interactions(tuner, standing)
    best, candidates = tuner.trials.ranked()
    recipe = tuner.recipe_of(best)
    warnings = [*_unused_ids(task, recipe), *_no_signal(tuner, learners[-1], best)]
    return SearchResult(recipe, candidates, tuner.skipped, warnings)


def _try_embeddings_alone(tuner: Tuner, standing: _Standing) -> _Standing:
    """Read the texts by the encoder in place of their words. A clear lead spares the next stage its work."""
    plain = standing.plainest
    return replace(standing, embeddings_alone=_with_embeddings(tuner, plain, plain, beside_words=False))


def _try_other_texts(tuner: Tuner, standing: _Standing) -> _Standing:
    """Read each kind of text by other n-grams and weightings, and then with characters beside the words."""
    if standing.embeddings_alone and _is_far_ahead_of_words(tuner, standing.embeddings_alone):
        return standing
    best = standing.best
    for kind in column_kinds(tuner.task, standing.learner, tuner.trials.best_scores):
        if kind.is_text:
            best = _best_of(tuner, best, kind, kind.others)
            richer = with_characters(best.representations[kind.position], standing.learner)
            if richer and best.spec.word_terms:
                best = _best_of(tuner, best, kind, [richer], apart=True)
    return replace(standing, best=best)


def _try_other_numbers(tuner: Tuner, standing: _Standing) -> _Standing:
    """Read the numbers as categories or bins for Naive Bayes, or unscaled for a regression."""
    for kind in column_kinds(tuner.task, standing.learner, tuner.trials.best_scores):
        if not kind.is_text:
            return replace(standing, best=_best_of(tuner, standing.best, kind, kind.others))
    return standing


def _try_embeddings_beside_words(tuner: Tuner, standing: _Standing) -> _Standing:
    """Read the texts by both the encoder and their words. Keep an encoder only if it earns its cost."""
    best, alone = standing.best, standing.embeddings_alone
    leader = tuner.trials.better(best, alone)
    # Where embeddings lead, costlier words add little beside them.
    both = _with_embeddings(tuner, best if leader is best else standing.plainest, leader, beside_words=True)
    earned = (each for each in (alone, both) if each and tuner.trials.earns_encoder(each))
    return replace(standing, best=tuner.trials.better(best, *earned))


_STAGES: tuple[Callable[[Tuner, _Standing], _Standing], ...] = (
    _try_embeddings_alone,
    _try_other_texts,
    _try_other_numbers,
    _try_embeddings_beside_words,
)


def _try_splines_and_interactions(tuner: Tuner, standing: _Standing) -> None:
    """Give the numbers and categories splines, interactions and learned penalties, beside the best texts."""
    learner, best = standing.learner, standing.best
    if (form := flexible(tuner.task.recipe, best.spec)) is None:
        return
    chosen = (*(each for each in best.representations if each.is_of_text), form)
    trial = tuner.tune_if_affordable(learner, chosen, None, tuner.budget.for_flexible())
    # With very many rows the comparison is sharp, and a tie should go to the quicker fit.
    if trial and tuner.budget.rows < MOST_ROWS:
        tuner.trials.prefer(trial)


def _best_of(
    tuner: Tuner, best: Trial, kind: ColumnKind, others: Iterable[Representation], *, apart: bool = False
) -> Trial:
    """Try each of the `others` for one kind of column, and return the best trial.

    With `apart`, each has an allowance of its own, so that it neither crowds out others nor is crowded out.
    """
    for other in others:
        chosen = (*best.representations[: kind.position], other, *best.representations[kind.position + 1 :])
        # An encoder that the recipe asks for must have a text to read.
        if tuner.task.recipe.encoder and not tuner.spec_of(type(best.spec.learner), chosen).encoder:
            continue
        tune = tuner.tune if other.is_needed else tuner.tune_if_affordable
        allowance = tuner.budget.for_rich_text() if apart else tuner.budget.shared
        best = tuner.trials.better(best, tune(type(best.spec.learner), chosen, best, allowance))
    return best


def _with_embeddings(tuner: Tuner, words: Trial, rival: Trial, *, beside_words: bool) -> Trial | None:
    """Add the encoder to the trial `words`. Return None if that is ruled out, or is what it has already."""
    task, spec, learner = tuner.task, words.spec, type(words.spec.learner)
    form = embedded(task, beside_words=beside_words)
    has_it_already = spec.encoder is not None and bool(spec.word_terms) == beside_words
    if form is None or has_it_already or not (spec.text_columns and learner.reads_text_richly):
        return None
    chosen = (*(each for each in words.representations if not each.is_embedding), form)
    if not task.may_encode:
        tuner.skip(learner, chosen)
        return None
    return tuner.tune(learner, chosen, rival, tuner.budget.for_rich_text())


def _is_far_ahead_of_words(tuner: Tuner, embeddings: Trial) -> bool:
    """Say whether every trial with no encoder is far behind, and one of them read characters.

    Characters must have been tried, since they see typos and codes that words and embeddings miss.
    """
    plain = [trial for trial in tuner.trials if trial.spec.encoder is None]
    read_characters = any(term.tokens == "characters" for trial in plain for term in trial.spec.word_terms)
    return read_characters and all(trial.log_loss > FAR_BEHIND * embeddings.log_loss for trial in plain)


def _no_signal(tuner: Tuner, learner: type[Learner], best: Trial) -> list[DataWarning]:
    """Warn if the best trial does no better than the classes' frequencies.

    A search that made room for splines may have too few splits to show a weak signal. The plainest recipe
    then gets all the splits, and decides.
    """
    warnings = best.scores.no_signal(best.calibration)
    if not (warnings and tuner.budget.affords_flexible):
        return warnings
    plain = tuner.plainest_recipe(learner).changed(smooth=[], interactions=[])
    (scores,) = InnerValidation(tuner.task, plain, inner_folds(tuner.task), no_progress).scores()
    return scores.no_signal(None)


def _unused_ids(task: Task, chosen: Recipe) -> list[DataWarning]:
    return [left_out_warning(name, "row id") for name in sorted(task.optional - set(chosen.features or ()))]
