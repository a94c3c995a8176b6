"""`auto`: choosing what a recipe leaves open, by cross-validated log loss on the training rows.

The search is greedy. For each learner, the cheapest first, it chooses how to represent the text, and then the
numbers. For each representation it walks the regularisation downhill along a grid, from the best value so
far. A regression may then read its text in costlier ways: with characters beside the words, and as an
encoder's vectors. Last, a table gets its flexible form. What would overrun the budget is skipped.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count, islice, takewhile
from typing import NamedTuple, cast

import numpy as np

from oddsmith.classifier.learners.base import Learner
from oddsmith.classifier.learners.registry import allowed_learners, learner_of
from oddsmith.classifier.recipe.defaults import completed
from oddsmith.classifier.recipe.recipe import CalibrationName, Recipe
from oddsmith.classifier.reports import Candidate, Skipped
from oddsmith.classifier.selection.budget import FOR_RICH_TEXT, MOST_ROWS, Budget
from oddsmith.classifier.selection.inner_folds import INNER_FOLDS, inner_folds
from oddsmith.classifier.selection.inner_validation import InnerValidation
from oddsmith.classifier.selection.representations import (
    Representation,
    Representations,
    described,
    embedded,
    for_numbers,
    for_texts,
    with_characters,
)
from oddsmith.classifier.selection.trials import Trial, Trials
from oddsmith.classifier.task.frequency_tables import with_counts_divided
from oddsmith.classifier.task.roles import identifier_left_out
from oddsmith.classifier.task.task import Task
from oddsmith.engine.folds import Folds
from oddsmith.engine.progress import Progress, no_progress, stage, weighted_stages
from oddsmith.engine.resampling import subsample_training
from oddsmith.errors import DataWarning
from oddsmith.tabular.schema import row_width

# Each pair is for a cheap search and for a costly one.
_STEPS_DOWN = 8, 4
_WORTH_A_STEP = 0.001, 0.01
_STEPS_UP = 12
# A representation that starts this much behind the best is not worth a walk.
# Where walks are costly, none that starts behind is.
_HOPELESS = 1.25
_FEW_ROWS = 1000
_CHEAP_CELLS = 100_000
# The shares of the budget that may go to each learner but the last, and to one trial.
_EARLY_SHARE = 0.3
_TRIAL_SHARE = 0.15
# The flexible form is nearly always the best. So many test rows show where it is not.
_ENOUGH_TEST_ROWS = 500
_FLEXIBLE = Representation("curves and pairs", {})
_TOO_COSTLY = "It would take too long on a table of this size. To use it, name it in the recipe."


class Tuned(NamedTuple):
    """The best recipe, in which only a search for terms may be left; and all that were tried, best first."""

    recipe: Recipe
    candidates: list[Candidate]
    skipped: list[Skipped]
    warnings: list[DataWarning]


def tune(task: Task, progress: Progress) -> Tuned:
    learners = allowed_learners(task.recipe)
    sample = with_counts_divided(_subsampled(task), INNER_FOLDS)
    is_sparse = 2 * np.count_nonzero(sample.labels >= 0) < len(sample.labels)
    search = _Search(sample.compacted() if is_sparse else sample, learners, Budget(task), progress)
    if not search.can_compare:
        message = "There are too few rows or groups to compare candidates, so the plainest was used."
        recipe = search.plainest(learners[0])
        return Tuned(recipe, [], [], [DataWarning("not_tuned", message), *_unused_columns(task, recipe)])
    search.run()
    best, candidates = search.trials.ranked()
    warnings = [*_unused_columns(task, best.recipe), *search.no_signal(best)]
    return Tuned(best.recipe, candidates, search.skipped, warnings)


class _Search:
    def __init__(self, task: Task, learners: list[Learner], budget: Budget, progress: Progress) -> None:
        self.task, self.learners, self.progress = task, learners, progress
        self.budget, self.trials, self.skipped = budget, Trials(), list[Skipped]()
        rows, has_text = int(np.count_nonzero(task.labels >= 0)), bool(task.texts.keys() - task.optional)
        self.is_costly = (
            has_text or rows * row_width(task.feature_columns) * (len(task.classes) - 1) > _CHEAP_CELLS
        )
        self._has_vectors = any(column.type == "vector" for column in task.feature_columns)
        self._limit = budget.total
        self.repeats, self._tries_flexible = self._plan_folds(rows, has_text=has_text)

    def _plan_folds(self, rows: int, *, has_text: bool) -> tuple[list[Folds], bool]:
        """As many splits as the budget allows, and whether there is room for the flexible form."""
        budget, training_rows = self.budget, rows - rows // INNER_FOLDS
        plain = self.plainest(self.learners[-1])
        limits = [_TRIAL_SHARE * budget.total // budget.work(plain, training_rows)]
        flexible = self._flexible(plain)
        flexible_splits = budget.for_flexible // budget.work(flexible, training_rows) if flexible else 0
        if flexible_splits:
            limits += [
                flexible_splits,
                math.inf if has_text else math.ceil(_ENOUGH_TEST_ROWS * INNER_FOLDS / rows),
            ]
        is_repeated = rows < _FEW_ROWS and not (self.is_costly or flexible_splits)
        return inner_folds(self.task, 2 if is_repeated else 1, max(int(min(limits)), 1)), bool(
            flexible_splits
        )

    @property
    def can_compare(self) -> bool:
        """Whether at least two rows are tested by a fit that knows their class."""
        return bool(self.repeats) and _testable_rows(self.task, self.repeats[0]) >= 2

    def plainest(self, learner: Learner) -> Recipe:
        return self._completed(learner, self._plainest_of(learner))

    def run(self) -> None:
        for learner in self.learners:
            share = 1 if learner is self.learners[-1] else _EARLY_SHARE
            self._limit = share * self.budget.total
            best = self._explore(learner)
        self._limit = math.inf if self._tries_flexible else 0
        if flexible := self._flexible(best.recipe):
            texts = tuple(each for each in best.representations if each.is_of_text)
            chosen = (*texts, _FLEXIBLE)
            flexible = learner.flexible(self._completed(learner, texts), self.task.recipe)
            # Where rows are so many, the comparison is sharp, and a tie should go to the quicker fit.
            if (trial := self._walk(flexible, chosen, None)) and self.budget.rows < MOST_ROWS:
                self.trials.prefer(trial)

    def no_signal(self, best: Trial) -> list[DataWarning]:
        """A few splits may be too few to show a weak signal, so the plainest recipe then gets them all."""
        warnings = best.scores.no_signal(best.recipe.calibration_method)
        if warnings and self._tries_flexible:
            plain = self.plainest(self.learners[-1]).changed(smooth=[], interactions=[])
            (scores,) = InnerValidation(self.task, plain, inner_folds(self.task), no_progress).scores(
                plain, no_progress
            )
            return scores.no_signal(None)
        return warnings

    def _explore(self, learner: Learner) -> Trial:
        plainest = self._plainest_of(learner)
        best = plain = cast(
            Trial, self._walk(self._completed(learner, plainest), plainest, None, is_needed=True)
        )
        vectors = self._with_vectors(learner, best, best, keep_words=False)
        skips_words = vectors is not None and self._is_far_ahead_of_words(vectors)
        for position, (first, others) in enumerate(self._alternatives(learner)):
            if not (first.is_of_text and skips_words):
                best = self._best_of_kind(learner, best, position, others)
        # Beside vectors that lead, costlier words add little.
        leader = self._better(best, vectors)
        both = self._with_vectors(learner, best if leader is best else plain, leader, keep_words=True)
        # The flexible form starts from this one, and must not inherit an encoder that any learner can spare.
        return self._better(
            best, *(each for each in (vectors, both) if each and self.trials.earns_encoder(each))
        )

    def _best_of_kind(
        self, learner: Learner, best: Trial, position: int, others: Iterable[Representation]
    ) -> Trial:
        """With the best representation of one kind of column."""
        for other in others:
            best = self._better(best, self._swapped(learner, best, position, other))
        richer = with_characters(best.representations[position], learner)
        if richer is None or best.recipe.keep_words is False:
            return best
        with self._budget_apart():
            return self._better(best, self._swapped(learner, best, position, richer))

    def _better(self, *trials: Trial | None) -> Trial:
        return min(filter(None, trials), key=self.trials.upper_bound)

    def _swapped(self, learner: Learner, best: Trial, position: int, other: Representation) -> Trial | None:
        chosen = (*best.representations[:position], other, *best.representations[position + 1 :])
        recipe = self._completed(learner, chosen)
        if self.task.recipe.encoder and not recipe.encoder:  # it would leave the encoder no text to read
            return None
        return self._walk(recipe, chosen, best, is_needed=other.is_needed)

    def _with_vectors(
        self, learner: Learner, words: Trial, rival: Trial, *, keep_words: bool
    ) -> Trial | None:
        """`words` with the encoder's vectors. None if that is ruled out, or is what it has already."""
        asked, encoder = self.task.recipe, self.task.encoder
        if asked.algorithm != "auto" or encoder is None or not learner.reads_text_richly:
            return None
        if (
            asked.keep_words == (not keep_words)
            or words.recipe.keep_words == keep_words
            or not _reads_text(words.recipe)
        ):
            return None
        others = (each for each in words.representations if each.encoder is None)
        chosen = (*others, embedded(encoder, keep_words=keep_words))
        if not self.task.may_encode:
            self.skipped.append(Skipped(learner.name, described(chosen), _TOO_COSTLY))
            return None
        with self._budget_apart():
            return self._walk(self._completed(learner, chosen), chosen, rival, is_needed=True)

    def _is_far_ahead_of_words(self, vectors: Trial) -> bool:
        """Characters must have been tried too, since they see typos and codes that the others miss."""
        plain = [trial for trial in self.trials if not trial.recipe.encoder]
        units = {family.token_unit for trial in plain for family in (trial.recipe.families or {}).values()}
        return "characters" in units and all(trial.log_loss > _HOPELESS * vectors.log_loss for trial in plain)

    @contextmanager
    def _budget_apart(self) -> Iterator[None]:
        """For a costly way to read text, which should neither be crowded out nor crowd others out."""
        limit, spent = self._limit, self.budget.spent
        self._limit = spent + FOR_RICH_TEXT
        yield
        self._limit, self.budget.spent = limit, spent

    def _alternatives(self, learner: Learner) -> list[tuple[Representation, Iterator[Representation]]]:
        """For each kind of column, its plainest representation and the others."""
        asked = self.task.recipe
        if asked.algorithm != "auto":
            return []
        texts, numbers = (
            for_texts(self.task, learner, self.trials.best_scores),
            for_numbers(self.task, learner),
        )
        proposals = [islice(each, 1) if asked.keep_words is False else each for each in texts]
        proposals.append(islice(numbers, 1) if asked.smooth is True else numbers)
        return [(plainest, others) for others in proposals if (plainest := next(others, None))]

    def _plainest_of(self, learner: Learner) -> Representations:
        plainest = tuple(first for first, _ in self._alternatives(learner))
        asked, encoder = self.task.recipe, self.task.encoder
        if asked.algorithm == "auto" and asked.encoder and encoder:
            return *plainest, embedded(encoder, keep_words=asked.keep_words is not False)
        return plainest

    def _completed(self, learner: Learner, chosen: Representations) -> Recipe:
        """With whatever is to be tuned at its usual value."""
        families = {name: family for each in chosen for name, family in each.families.items()}
        left_out = {name for each in chosen for name in each.left_out}
        columns = [column for column in self.task.feature_columns if column.name not in left_out]
        asked = self.task.recipe
        if vectors := next((each for each in chosen if each.encoder), None):
            asked = asked.changed(encoder=vectors.encoder, keep_words=vectors.keep_words)
        recipe = completed(asked, columns, learner.name, families)
        return recipe.changed(**dict.fromkeys(self._tuned_fields(recipe), _value_at(_usual_step(chosen))))

    def _flexible(self, recipe: Recipe) -> Recipe | None:
        """None if that is the recipe itself, or there are only texts and vectors to give it."""
        asked = self.task.recipe
        if asked.algorithm != "auto" or not any(
            family.can_pair for family in (recipe.families or {}).values()
        ):
            return None
        flexible = learner_of(recipe).flexible(recipe, asked)
        return None if flexible == recipe else flexible

    def _tuned_fields(self, recipe: Recipe) -> list[str]:
        asked, fields = self.task.recipe, learner_of(recipe).hyperparameters
        is_open = asked.algorithm == "auto" and getattr(asked, fields[0]) is None
        tuned = [
            field for field in fields if getattr(asked, field) == "auto" or (is_open and field == fields[0])
        ]
        return [field for field in tuned if getattr(recipe, field) is not None]

    def _walk(
        self, recipe: Recipe, chosen: Representations, rival: Trial | None, *, is_needed: bool = False
    ) -> Trial | None:
        """The best regularisation for these representations, or None if the budget has no room for them."""
        preparing = self.budget.preparing(recipe, sum(folds.count for folds in self.repeats))
        if not (is_needed or self._can_afford(recipe, preparing)):
            self.skipped.append(Skipped(learner_of(recipe).name, described(chosen), _TOO_COSTLY))
            return None
        fields, usual = self._tuned_fields(recipe), _usual_step(chosen)
        if rival is not None:
            shift = usual - _usual_step(rival.representations)
            recipe = recipe.changed(
                **{each: _value_at(_step_of(getattr(rival.recipe, each)) + shift) for each in fields}
            )
        self.budget.prepared(recipe)
        searching, fitting = weighted_stages(self._spend(recipe, preparing), [2 * recipe.searches_terms, 1])
        validation = InnerValidation(self.task, recipe, self.repeats, searching)
        best = self._try(validation, recipe, chosen, fitting)
        if rival is not None and best.log_loss > (1 if self.is_costly else _HOPELESS) * rival.log_loss:
            return best
        grid = range(usual - _STEPS_DOWN[self.is_costly], usual + _STEPS_UP + 1)
        for field in fields:
            best = self._descend(validation, best, field, grid)
        return best

    def _descend(self, validation: InnerValidation, start: Trial, field: str, grid: range) -> Trial:
        best, first = start, _step_of(getattr(start.recipe, field))
        # Text nearly always wants less regularisation than it starts with, and numbers more.
        for direction in (-1, 1) if _reads_text(start.recipe) else (1, -1):
            for step in takewhile(grid.__contains__, count(first + direction, direction)):
                recipe = start.recipe.changed(**{field: _value_at(step)})
                if not self._can_afford(recipe):
                    reason = f'There was no time to try "{field}" beyond {getattr(best.recipe, field):g}.'
                    self.skipped.append(
                        Skipped(learner_of(recipe).name, described(start.representations), reason)
                    )
                    return best
                trial = self._try(validation, recipe, start.representations, self._spend(recipe))
                gain = self.trials.upper_bound(best) - self.trials.upper_bound(trial)
                best = min(best, trial, key=self.trials.upper_bound)
                if not gain > _WORTH_A_STEP[self.is_costly] * best.log_loss:
                    break
            if best is not start:
                break
        return best

    def _try(
        self, validation: InnerValidation, recipe: Recipe, chosen: Representations, progress: Progress
    ) -> Trial:
        recipes = [recipe.changed(calibration=each) for each in self._calibrations(recipe)]
        return self.trials.add(recipes, chosen, validation.scores(recipe, progress))

    def _calibrations(self, recipe: Recipe) -> Iterable[CalibrationName]:
        given = self.task.recipe
        if given.calibration is not None or given.algorithm != "auto":
            return [given.calibration or "none"]
        return learner_of(recipe).calibrations(
            len(self.task.classes), reads_text=_reads_text(recipe) or self._has_vectors
        )

    def _work(self, recipe: Recipe) -> float:
        return sum(
            self.budget.work(recipe, int(rows)) for folds in self.repeats for rows in folds.training_sizes()
        )

    def _can_afford(self, recipe: Recipe, preparing: float = 0) -> bool:
        return self.budget.spent + preparing + self._work(recipe) <= self._limit

    def _spend(self, recipe: Recipe, preparing: float = 0) -> Progress:
        """The progress of its trial. How many there will be is not known, but seldom far above fifteen."""

        def done(trials: int) -> float:
            return 1 - max(1 - self.budget.spent / self.budget.total, 0.05) * math.exp(-trials / 15)

        before = done(len(self.trials))
        self.budget.spent += preparing + self._work(recipe)
        return stage(self.progress, before, done(len(self.trials) + 1))


def _reads_text(recipe: Recipe) -> bool:
    return any(family.token_unit for family in (recipe.families or {}).values())


def _subsampled(task: Task) -> Task:
    if np.count_nonzero(task.labels >= 0) <= MOST_ROWS:
        return task
    everything = replace(Folds.all_training(task.labels), ordered=task.recipe.ordered)
    sample = subsample_training(everything, everything.splits[0], task.labels, MOST_ROWS, 0, task.times)
    return task.only(sample.ids == 0)


def _testable_rows(task: Task, folds: Folds) -> int:
    counts = np.zeros((folds.count + 1, len(task.classes)), np.intp)
    np.add.at(counts, (folds.ids, task.labels), 1)
    return sum(int(counts[split.test] @ counts[list(split.train)].any(axis=0)) for split in folds.splits)


def _value_at(step: int) -> float:
    """The grid 0.1, 0.3, 1, 3, 10 and so on, which has 1 at step 0."""
    return float(f"{3 if step % 2 else 1}e{step // 2}")


def _step_of(regularisation: float) -> int:
    return round(2 * math.log10(regularisation))


def _usual_step(chosen: Representations) -> int:
    return next((_step_of(each.regularisation) for each in chosen if each.regularisation is not None), 0)


def _unused_columns(task: Task, chosen: Recipe) -> list[DataWarning]:
    return [identifier_left_out(name) for name in sorted(task.optional.difference(chosen.features or ()))]
