"""`auto`: choosing what a recipe leaves open, by cross-validated log loss on the training rows.

The search is greedy. For each learner it chooses how to represent the text, and then the numbers. For each
representation it walks the regularisation downhill along a grid, from the best value so far.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count, takewhile
from statistics import fmean
from typing import TypeAlias, cast

import numpy as np

from oddsmith.classifier.learners.base import Fitter, Learner
from oddsmith.classifier.learners.registry import allowed_learners, learner_of
from oddsmith.classifier.recipe.defaults import completed
from oddsmith.classifier.recipe.recipe import CalibrationName, Recipe
from oddsmith.classifier.reports import Candidate
from oddsmith.classifier.selection.inner_folds import INNER_FOLDS, OutOfFold, inner_folds
from oddsmith.classifier.selection.representations import Representation, for_numbers, for_texts
from oddsmith.classifier.task.frequency_tables import with_counts_divided
from oddsmith.classifier.task.roles import identifier_left_out
from oddsmith.classifier.task.task import Task
from oddsmith.engine.arrays import Floats
from oddsmith.engine.examples import Examples
from oddsmith.engine.folds import Folds
from oddsmith.engine.progress import Progress
from oddsmith.engine.resampling import subsample_training
from oddsmith.errors import Notice

MOST_ROWS = 100_000

# Each pair is for a cheap search and for a costly one.
_STEPS_DOWN = 8, 4
_WORTH_A_STEP = 0.001, 0.01
_STEPS_UP = 12
# Candidates need only be told apart. The one that is chosen is then fitted to the full tolerance.
_SEARCH_TOLERANCE = 1e-4
# A representation that starts this much behind the best is not worth a walk.
# Where walks are costly, none that starts behind is.
_HOPELESS = 1.25
_FEW_ROWS = 1000
_CHEAP_CELLS = 100_000

# One for each kind of column.
Representations: TypeAlias = tuple[Representation, ...]


@dataclass(frozen=True)
class _Trial:
    """`standard_error` is that of its difference from the first and plainest candidate."""

    recipe: Recipe
    representations: Representations
    log_loss: float
    standard_error: float

    @property
    def upper_bound(self) -> float:
        """Among dozens of candidates some lead by luck, so a lead counts only beyond its standard error."""
        return self.log_loss + self.standard_error

    def candidate(self, *, chosen: bool) -> Candidate:
        return Candidate(
            algorithm=learner_of(self.recipe).name,
            features=", ".join(each.name for each in self.representations) or "as given",
            alpha=cast(float | None, self.recipe.alpha),
            l2=cast(float | None, self.recipe.l2),
            calibration=self.recipe.calibration or "none",
            log_loss=self.log_loss if math.isfinite(self.log_loss) else None,
            standard_error=self.standard_error,
            chosen=chosen,
        )


def tune(task: Task, progress: Progress) -> tuple[Recipe, list[Candidate], list[Notice]]:
    """The best recipe, with every choice made; all that were tried, best first; and any warnings."""
    learners = allowed_learners(task.recipe)
    search = _Search(with_counts_divided(_subsampled(task), INNER_FOLDS), progress)
    if not search.can_compare:
        message = "There are too few rows or groups to compare candidates, so the plainest was used."
        recipe = search.plainest(learners[-1])
        return recipe, [], [Notice("not_tuned", message), *_unused_columns(task, recipe)]
    for learner in learners:
        search.explore(learner)
    best, *others = sorted(search.trials, key=_upper_bound)
    candidates = [best.candidate(chosen=True), *(other.candidate(chosen=False) for other in others)]
    warnings = [*_unused_columns(task, best.recipe), *_unused_fields(task.recipe, best.recipe)]
    return best.recipe, candidates, warnings + search.best_scores().no_signal(best.recipe.calibration_method)


class _Search:
    def __init__(self, task: Task, progress: Progress) -> None:
        self.task, self.progress = task, progress
        has_text = bool(task.texts.keys() - task.optional)
        rows = int(np.count_nonzero(task.labels >= 0))
        self.is_costly = has_text or rows * len(task.feature_columns) * (len(task.classes) - 1) > _CHEAP_CELLS
        self.repeats = inner_folds(task, repeats=2 if rows < _FEW_ROWS and not self.is_costly else 1)
        self.trials: list[_Trial] = []
        self._plainest_losses: list[Floats] = []
        self._best: tuple[_Trial, OutOfFold] | None = None

    @property
    def can_compare(self) -> bool:
        """Whether at least two rows are tested by a fit that knows their class."""
        return bool(self.repeats) and _testable_rows(self.task, self.repeats[0]) >= 2

    def plainest(self, learner: Learner) -> Recipe:
        chosen = tuple(plainest for plainest, _ in self._alternatives(learner))
        recipe = self._recipe(learner, chosen)
        return recipe if self._is_given(learner) else _at_step(recipe, _usual_step(chosen))

    def explore(self, learner: Learner) -> None:
        alternatives = self._alternatives(learner)
        best = self._walk(learner, tuple(plainest for plainest, _ in alternatives), None)
        for position, (_, others) in enumerate(alternatives):
            for other in others:
                chosen = (*best.representations[:position], other, *best.representations[position + 1 :])
                best = min(best, self._walk(learner, chosen, best), key=_upper_bound)

    def best_scores(self) -> OutOfFold:
        assert self._best is not None
        return self._best[1]

    def _alternatives(self, learner: Learner) -> list[tuple[Representation, Iterator[Representation]]]:
        """For each kind of column, its plainest representation and the others."""
        if self.task.recipe.algorithm != "auto":
            return []
        asked = self.task, learner, self.best_scores
        proposals = [*for_texts(*asked), for_numbers(*asked)]
        return [(plainest, others) for others in proposals if (plainest := next(others, None))]

    def _is_given(self, learner: Learner) -> bool:
        return getattr(self.task.recipe, learner.hyperparameter) not in (None, "auto")

    def _recipe(self, learner: Learner, chosen: Representations) -> Recipe:
        families = {name: family for each in chosen for name, family in each.families.items()}
        left_out = {name for each in chosen for name in each.left_out}
        columns = [column for column in self.task.feature_columns if column.name not in left_out]
        return completed(self.task.recipe, columns, learner.name, families)

    def _walk(self, learner: Learner, chosen: Representations, rival: _Trial | None) -> _Trial:
        """The best regularisation for these representations. Each step starts from the fit before it."""
        recipe = self._recipe(learner, chosen)
        training = self.task.training_set(recipe)
        fitters = [learner.fitter(training, folds) for folds in self.repeats]
        if self._is_given(learner):
            return self._try(recipe, chosen, training.examples, fitters)
        start = usual = _usual_step(chosen)
        if rival is not None:
            start += _step_of(getattr(rival.recipe, learner.hyperparameter)) - _usual_step(
                rival.representations
            )
        grid = range(usual - _STEPS_DOWN[self.is_costly], usual + _STEPS_UP + 1)

        def attempt(step: int) -> _Trial:
            return self._try(_at_step(recipe, step), chosen, training.examples, fitters)

        best = first = attempt(start)
        if rival is not None and best.log_loss > (1 if self.is_costly else _HOPELESS) * rival.log_loss:
            return best
        # Text nearly always wants less regularisation than it starts with, and numbers more.
        for direction in (-1, 1) if _reads_text(recipe) else (1, -1):
            for step in takewhile(grid.__contains__, count(start + direction, direction)):
                trial = attempt(step)
                gain = best.upper_bound - trial.upper_bound
                best = min(best, trial, key=_upper_bound)
                if not gain > _WORTH_A_STEP[self.is_costly] * best.log_loss:
                    break
            if best is not first:
                break
        return best

    def _try(
        self, recipe: Recipe, chosen: Representations, examples: Examples, fitters: list[Fitter]
    ) -> _Trial:
        """Cross-validates the recipe, and keeps the best of its calibrations."""
        without_priors = recipe.changed(priors=None)
        repeats = [
            OutOfFold.of(
                self.task,
                examples,
                folds,
                fitter.fit(without_priors, tolerance=_SEARCH_TOLERANCE, warm_start=True),
            )
            for fitter, folds in zip(fitters, self.repeats, strict=True)
        ]
        recipes = [recipe.changed(calibration=each) for each in self._calibrations(recipe)]
        trial = min((self._measure(each, chosen, repeats) for each in recipes), key=_upper_bound)
        self.trials.append(trial)
        if self._best is None or trial.upper_bound < self._best[0].upper_bound:
            self._best = trial, repeats[0]
        # The number of candidates is not known beforehand, but is seldom far above this.
        self.progress(1 - math.exp(-len(self.trials) / 15))
        return trial

    def _measure(self, recipe: Recipe, chosen: Representations, repeats: list[OutOfFold]) -> _Trial:
        losses = [each.losses(recipe.calibration_method) for each in repeats]
        mean = fmean(np.average(own, weights=each.weights) for own, each in zip(losses, repeats, strict=True))
        if not math.isfinite(mean):
            return _Trial(recipe, chosen, math.inf, 0)
        self._plainest_losses = self._plainest_losses or losses
        differences = [own - plainest for own, plainest in zip(losses, self._plainest_losses, strict=True)]
        return _Trial(recipe, chosen, mean, fmean(map(OutOfFold.standard_error, repeats, differences)))

    def _calibrations(self, recipe: Recipe) -> Iterable[CalibrationName]:
        given = self.task.recipe
        if given.calibration is not None or given.algorithm != "auto":
            return [given.calibration or "none"]
        return learner_of(recipe).calibrations(len(self.task.classes), reads_text=_reads_text(recipe))


def _upper_bound(trial: _Trial) -> float:
    return trial.upper_bound


def _reads_text(recipe: Recipe) -> bool:
    return any(family.token_unit for family in (recipe.families or {}).values())


def _subsampled(task: Task) -> Task:
    if np.count_nonzero(task.labels >= 0) <= MOST_ROWS:
        return task
    everything = replace(Folds.all_training(task.labels), ordered=task.recipe.ordered)
    sample = subsample_training(everything, everything.splits[0], task.labels, MOST_ROWS, seed=0)
    return task.only(sample.ids == 0)


def _testable_rows(task: Task, folds: Folds) -> int:
    counts = np.zeros((folds.count + 1, len(task.classes)), np.intp)
    np.add.at(counts, (folds.ids, task.labels), 1)
    return sum(int(counts[split.test] @ counts[list(split.train)].any(axis=0)) for split in folds.splits)


def _at_step(recipe: Recipe, step: int) -> Recipe:
    """With its regularisation on the grid 0.1, 0.3, 1, 3, 10 and so on, which has 1 at step 0."""
    value = float(f"{3 if step % 2 else 1}e{step // 2}")
    return recipe.changed(**{learner_of(recipe).hyperparameter: value})


def _step_of(regularisation: float) -> int:
    return round(2 * math.log10(regularisation))


def _usual_step(chosen: Representations) -> int:
    return next((_step_of(each.regularisation) for each in chosen if each.regularisation is not None), 0)


def _unused_columns(task: Task, chosen: Recipe) -> list[Notice]:
    return [identifier_left_out(name) for name in sorted(task.optional.difference(chosen.features or ()))]


def _unused_fields(asked: Recipe, chosen: Recipe) -> list[Notice]:
    return [
        Notice(
            "option_not_used",
            f'"{chosen.algorithm}" did best, and does not use "{name}". To keep it, set "algorithm".',
        )
        for name in ("priors", "fit_to_loss")
        if getattr(asked, name) and not getattr(chosen, name)
    ]
