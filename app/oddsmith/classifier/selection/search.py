"""`auto` chooses what a recipe leaves open, by cross-validated log loss on the training rows.

The search is greedy. Each learner, the cheapest first, starts from its plainest model. Each stage then tries
other representations of some columns against the best so far, and does nothing where it does not apply.
`Tuner.tune` cross-validates one candidate, and finds the best regularisation for it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from oddsmith.classifier.learners.base import Learner
from oddsmith.classifier.learners.semi_supervised import class_texts
from oddsmith.classifier.model import Candidate, Skipped
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.resolving import allowed_learners
from oddsmith.classifier.selection.budget import MOST_ROWS, Allowance
from oddsmith.classifier.selection.dates import with_helpful_dates
from oddsmith.classifier.selection.inner_validation import InnerValidation, inner_folds
from oddsmith.classifier.selection.representations import (
    CLASS_NAMES,
    ColumnKind,
    Representation,
    column_kinds,
    embedded,
    flexible,
    plainest,
    recipe_for,
    unlabelled_rows,
    with_characters,
)
from oddsmith.classifier.selection.trials import Trial
from oddsmith.classifier.selection.tuner import FAR_BEHIND, Tuner
from oddsmith.classifier.task.checks import left_out_warning
from oddsmith.classifier.task.task import Task
from oddsmith.engine.progress import Progress, no_progress
from oddsmith.errors import DataWarning


class SearchResult(NamedTuple):
    """A search returns the best recipe, which may still say "auto" for its splines and interactions."""

    recipe: Recipe
    candidates: list[Candidate]
    skipped: list[Skipped]
    warnings: list[DataWarning]


@dataclass(frozen=True)
class _BestSoFar:
    """_BestSoFar holds one learner's best trials. Each stage of the search returns a new copy."""

    learner: type[Learner]
    plainest: Trial
    best: Trial
    embeddings_alone: Trial | None = None
    required: Trial | None = None
    """If the recipe asks for unlabelled rows, this is the one trial that learns them, and so must win."""


def search(task: Task, progress: Progress) -> SearchResult:
    """Compare candidates for the task's recipe. With too few rows for that, take the plainest."""
    learners = allowed_learners(task.recipe, task.feature_columns)
    task, left_out_dates = with_helpful_dates(task, learners[-1])
    tuner = Tuner(task, learners[-1], progress)
    if not tuner.can_compare:
        message = "There are too few rows or groups to compare candidates, so a plain one was used."
        recipe = _untried_recipe(tuner, learners)
        warnings = [DataWarning("not_tuned", message), *left_out_dates, *_left_out_ids(task, recipe)]
        return SearchResult(recipe, [], [], warnings)
    for learner in learners:
        tuner.budget.start_learner(is_last=learner is learners[-1])
        first = tuner.tune(learner, plainest(tuner.task, learner), None, tuner.budget.shared)
        so_far = _BestSoFar(learner, first, first)
        for stage in (
            _try_embeddings_alone,
            _try_other_texts,
            _try_other_numbers,
            _try_embeddings_beside_words,
            _try_names_and_pool,
            _try_splines_and_interactions,
        ):
            so_far = stage(tuner, so_far)
    best, candidates = tuner.trials.ranked(so_far.required)
    recipe = tuner.recipe_of(best)
    warnings = [*left_out_dates, *_left_out_ids(task, recipe), *_no_signal(tuner, learners[-1], best)]
    return SearchResult(recipe, candidates, tuner.skipped, warnings)


def _untried_recipe(tuner: Tuner, learners: Sequence[type[Learner]]) -> Recipe:
    """Return the recipe for rows too few to compare any: the plainest, or the encoder's if there is text.

    From one example of each class, words learn next to nothing, and vectors and names a good deal.
    """
    task, learner = tuner.task, learners[-1]
    form = embedded(task, beside_words=task.recipe.keep_words is True)
    if form is None or learner.is_generative or not (task.text_columns and task.may_encode):
        return tuner.plainest_recipe(learners[0])
    names = [CLASS_NAMES] if _may_try_names(task) else []
    pool = [unlabelled_rows(task)] if task.recipe.unlabelled == "learn" else []
    return recipe_for(task, learner, (*plainest(task, learner), form, *names, *pool))


def _may_try_names(task: Task) -> bool:
    return task.recipe.class_names is None and any(class_texts(task.classes))


def _try_embeddings_alone(tuner: Tuner, so_far: _BestSoFar) -> _BestSoFar:
    """Try the encoder's vectors in place of the words. If they win clearly, the next stage is skipped."""
    plain = so_far.plainest
    return replace(so_far, embeddings_alone=_with_embeddings(tuner, plain, plain, beside_words=False))


def _try_other_texts(tuner: Tuner, so_far: _BestSoFar) -> _BestSoFar:
    """Read each kind of text by other n-grams and weightings, and then with characters beside the words."""
    if so_far.embeddings_alone and _is_far_ahead_of_words(tuner, so_far.embeddings_alone):
        return so_far
    best = so_far.best
    for kind in column_kinds(tuner.task, so_far.learner):
        if kind.plainest.is_of_text:
            best = _best_of(tuner, best, kind, kind.others, tuner.budget.shared)
            richer = with_characters(best.representations[kind.position], so_far.learner)
            if richer and best.spec.word_terms:
                best = _best_of(tuner, best, kind, [richer], tuner.budget.for_rich_text())
    return replace(so_far, best=best)


def _try_other_numbers(tuner: Tuner, so_far: _BestSoFar) -> _BestSoFar:
    """Read the numbers as categories or bins for Naive Bayes, or unscaled for a regression."""
    best = so_far.best
    for kind in column_kinds(tuner.task, so_far.learner):
        if not kind.plainest.is_of_text:
            best = _best_of(tuner, best, kind, kind.others, tuner.budget.shared)
    return replace(so_far, best=best)


def _try_embeddings_beside_words(tuner: Tuner, so_far: _BestSoFar) -> _BestSoFar:
    """Try the encoder's vectors and the words together. Keep an encoder only if it clearly wins."""
    best, alone = so_far.best, so_far.embeddings_alone
    leader = tuner.trials.better(best, alone)
    # Where embeddings lead, costlier words add little beside them.
    both = _with_embeddings(tuner, best if leader is best else so_far.plainest, leader, beside_words=True)
    earned = (each for each in (alone, both) if each and tuner.trials.earns_encoder(each))
    return replace(so_far, best=tuner.trials.better(best, *earned))


def _try_names_and_pool(tuner: Tuner, so_far: _BestSoFar) -> _BestSoFar:
    """Add the classes' names to the best trial that has an encoder, and then the unlabelled rows.

    These come last and are tried once, even if the recipe asks for them, since the rows make a fit slow.
    """
    task, trials = tuner.task, tuner.trials
    encoded = [each for each in trials.tried if each.spec.encoder]
    if task.recipe.algorithm != "auto" or not encoded:
        return so_far
    best, required = trials.better(*encoded), None
    if _may_try_names(task):
        # If the encoder has not won, its best trial may lead by chance, so its plainest gets them too.
        bases = dict.fromkeys([best] if so_far.best.spec.encoder else [best, so_far.embeddings_alone or best])
        best = trials.better(best, *(tuner.add_to(each, CLASS_NAMES) for each in bases))
    if task.recipe.unlabelled == "learn":
        required = tuner.add_to(best, unlabelled_rows(task))
    elif task.pool:
        best = trials.better(best, tuner.add_to(best, unlabelled_rows(task)))
    return replace(so_far, best=trials.better(so_far.best, best), required=required)


def _try_splines_and_interactions(tuner: Tuner, so_far: _BestSoFar) -> _BestSoFar:
    """Try a regression with splines, interactions and learned penalties, and the best text features."""
    learner, best = so_far.learner, so_far.best
    if so_far.required or (form := flexible(tuner.task.recipe, best.spec)) is None:
        return so_far
    chosen = (*(each for each in best.representations if each.is_of_text), form)
    trial = tuner.tune_if_affordable(learner, chosen, None, tuner.budget.for_flexible())
    # This model wins a near tie, unless the rows are so many that the comparison is sharp.
    if trial and tuner.budget.rows < MOST_ROWS:
        tuner.trials.prefer(trial)
    return replace(so_far, best=tuner.trials.better(best, trial))


def _best_of(
    tuner: Tuner, best: Trial, kind: ColumnKind, others: Iterable[Representation], allowance: Allowance
) -> Trial:
    """Try each of the `others` for one kind of column, and return the best trial."""
    learner = type(best.spec.learner)
    for other in others:
        chosen = (*best.representations[: kind.position], other, *best.representations[kind.position + 1 :])
        if other.is_last_resort and tuner.trials.better(*tuner.trials.tried).scores.are_all_right:
            continue
        # An encoder that the recipe asks for must have a text to read.
        if tuner.task.recipe.encoder and not tuner.spec_of(learner, chosen).encoder:
            continue
        tune = tuner.tune if other.is_needed else tuner.tune_if_affordable
        best = tuner.trials.better(best, tune(learner, chosen, best, allowance))
    return best


def _with_embeddings(tuner: Tuner, words: Trial, rival: Trial, *, beside_words: bool) -> Trial | None:
    """Repeat the trial `words` with text embeddings, beside its words or in their place.

    Return None if embeddings cannot be used, or if that trial already uses them in this way.
    """
    task, spec, learner = tuner.task, words.spec, type(words.spec.learner)
    form = embedded(task, beside_words=beside_words)
    has_it_already = spec.encoder is not None and bool(spec.word_terms) == beside_words
    if form is None or has_it_already or learner.is_generative or not spec.text_columns:
        return None
    chosen = (*(each for each in words.representations if "encoder" not in each.fields), form)
    if not task.may_encode:
        tuner.skip(learner, chosen)
        return None
    return tuner.tune(learner, chosen, rival, tuner.budget.for_rich_text())


def _is_far_ahead_of_words(tuner: Tuner, embeddings: Trial) -> bool:
    """Say whether every trial with no encoder is far behind, and one of them read characters.

    Characters must have been tried, since they see typos and codes that words and embeddings miss.
    """
    plain = [trial for trial in tuner.trials.tried if trial.spec.encoder is None]
    read_characters = any(term.tokens == "characters" for trial in plain for term in trial.spec.word_terms)
    return read_characters and all(trial.log_loss > FAR_BEHIND * embeddings.log_loss for trial in plain)


def _no_signal(tuner: Tuner, learner: type[Learner], best: Trial) -> list[DataWarning]:
    """Warn if the best trial does no better than the classes' frequencies.

    A search that budgeted for splines may have run too few splits to show a weak signal. So before warning,
    the plainest recipe is cross-validated on all the splits, and its result decides.
    """
    warnings = best.scores.no_signal(best.calibration)
    if not (warnings and tuner.budget.affords_flexible):
        return warnings
    plain = tuner.plainest_recipe(learner).changed(smooth=[], interactions=[])
    (scores,) = InnerValidation(tuner.task, plain, inner_folds(tuner.task), no_progress).scores()
    return scores.no_signal(None)


def _left_out_ids(task: Task, chosen: Recipe) -> list[DataWarning]:
    """Warn of each column that looks like a row id, and whose words did not help."""
    return [
        left_out_warning(name, "row id") for name in sorted(task.id_like_texts - set(chosen.features or ()))
    ]
