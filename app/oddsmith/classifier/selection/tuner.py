"""A tuner cross-validates the representations that a search proposes, and tunes each one's regularisation."""

import math
from dataclasses import replace
from itertools import count, takewhile

import numpy as np

from oddsmith.classifier.learners.base import Learner, Regularisation
from oddsmith.classifier.model import Skipped
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.resolving import ModelSpec
from oddsmith.classifier.selection.budget import MOST_ROWS, Allowance, Budget
from oddsmith.classifier.selection.inner_validation import INNER_FOLDS, InnerValidation, inner_folds
from oddsmith.classifier.selection.out_of_fold import usual_calibration
from oddsmith.classifier.selection.representations import (
    Representation,
    Representations,
    described,
    flexible,
    plainest,
    recipe_for,
    step_of,
    tuned_fields,
    usual_step,
    value_at,
)
from oddsmith.classifier.selection.trials import Trial, Trials
from oddsmith.classifier.task.frequency_tables import with_counts_divided
from oddsmith.classifier.task.task import Task
from oddsmith.engine.calibration import Method
from oddsmith.engine.folds import Folds
from oddsmith.engine.progress import Progress, no_progress, stage, weighted_stages
from oddsmith.engine.resampling import subsample_training
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.schema import mean_row_width

# A trial whose log loss is this many times the best one's is not worth tuning.
FAR_BEHIND = 1.25

# Tuning may go this many steps down its grid, and goes on while a step gains this share of the log loss.
_STEPS_DOWN, _STEPS_DOWN_IF_COSTLY = 8, 4
_WORTH_A_STEP, _WORTH_A_COSTLY_STEP = 0.001, 0.01
_STEPS_UP = 12
# A sparse column is not scaled, so numbers that are k times smaller need a penalty k² times weaker.
_STEPS_DOWN_UNSCALED = 20
_FEW_ROWS = 1000
_CHEAP_CELLS = 100_000
# One trial may take this share of the budget.
_TRIAL_SHARE = 0.15
# Splines and interactions nearly always win. This many test rows are enough to show where they do not.
_ENOUGH_TEST_ROWS = 500
_TOO_COSTLY = "It would take too long on a table of this size. To use it, name it in the recipe."


class Tuner:
    """A tuner holds the state of a search: its sample of the rows, its folds, its budget and its trials."""

    def __init__(self, task: Task, costliest: type[Learner], progress: Progress) -> None:
        self.task, self.budget = _sample_of(task), Budget(task)
        self.trials, self.skipped = Trials(), list[Skipped]()
        self._progress, self._spent = progress, 0.0
        rows, columns = self.task.labelled_count, task.feature_columns
        has_text = bool(task.texts.keys() - task.id_like_texts)
        self._is_costly = has_text or rows * mean_row_width(columns) * (len(task.classes) - 1) > _CHEAP_CELLS
        self._is_unscaled = any(column.type == "sparse" for column in columns)
        self._repeats = self._plan_folds(costliest, rows, has_text=has_text)

    def _plan_folds(self, learner: type[Learner], rows: int, *, has_text: bool) -> list[Folds]:
        """Return the inner folds, with as many splits as the budget allows, even for a spline model."""
        budget, training_rows = self.budget, rows - rows // INNER_FOLDS
        chosen = plainest(self.task, learner)
        plain = self.spec_of(learner, chosen)
        limits = [_TRIAL_SHARE * budget.total // budget.work(plain, training_rows)]
        if form := flexible(self.task.recipe, plain):
            splits = budget.plan_flexible(self.spec_of(learner, (*chosen, form)), training_rows)
            enough = math.inf if has_text else math.ceil(_ENOUGH_TEST_ROWS * INNER_FOLDS / rows)
            limits += [splits, enough] if splits else []
        is_repeated = rows < _FEW_ROWS and not (self._is_costly or budget.affords_flexible)
        return inner_folds(self.task, 2 if is_repeated else 1, max(int(min(limits)), 1))

    @property
    def can_compare(self) -> bool:
        """Candidates can be compared if at least two rows are tested by a fit that has seen their class."""
        if not self._repeats:
            return False
        folds = self._repeats[0]
        counts = np.zeros((folds.count + 1, len(self.task.classes)), np.intp)
        np.add.at(counts, (folds.ids, self.task.labels), 1)
        tested = (counts[each.test] @ counts[list(each.train)].any(axis=0) for each in folds.splits)
        return int(sum(tested)) >= 2

    def plainest_recipe(self, learner: type[Learner]) -> Recipe:
        return recipe_for(self.task, learner, plainest(self.task, learner))

    def spec_of(self, learner: type[Learner], chosen: Representations) -> ModelSpec:
        return self.task.resolve(recipe_for(self.task, learner, chosen))

    def recipe_of(self, trial: Trial) -> Recipe:
        """Write the recipe that trains a trial's model."""
        learner = trial.spec.learner
        recipe = recipe_for(self.task, type(learner), trial.representations)
        return recipe.changed(**learner.regularisation, calibration=trial.calibration or "none")

    def skip(self, learner: type[Learner], chosen: Representations, reason: str = _TOO_COSTLY) -> None:
        self.skipped.append(Skipped(learner.name, described(chosen), reason))

    def tune_if_affordable(
        self, learner: type[Learner], chosen: Representations, rival: Trial | None, allowance: Allowance
    ) -> Trial | None:
        """Call `tune` if the allowance has room for a first trial, and else record a skip."""
        spec = self.spec_of(learner, chosen)
        if allowance.covers(self._preparing(spec) + self._work(spec)):
            return self.tune(learner, chosen, rival, allowance)
        self.skip(learner, chosen)
        return None

    def tune(
        self, learner: type[Learner], chosen: Representations, rival: Trial | None, allowance: Allowance
    ) -> Trial:
        """Cross-validate these representations, tune their regularisation, and return the best trial.

        The first trial runs whatever the allowance. It starts at `usual_step`, shifted as far as tuning
        shifted the `rival`. If it is well behind the rival, tuning stops there.
        """
        recipe = recipe_for(self.task, learner, chosen)
        spec, usual = self.task.resolve(recipe), usual_step(chosen)
        tuned = tuned_fields(self.task.recipe, learner)
        fields = [each for each in tuned if each in spec.learner.regularisation]
        if rival is not None:
            shift, reached = usual - usual_step(rival.representations), rival.spec.learner.regularisation
            spec = _regularised(spec, {each: value_at(step_of(reached[each]) + shift) for each in fields})
        progress = self._spend(allowance, self._preparing(spec) + self._work(spec))
        self.budget.prepared(spec)
        selecting, fitting = weighted_stages(progress, [2 * bool(spec.selectable), 1])
        validation = InnerValidation(self.task, recipe, self._repeats, selecting)
        best = self._try(validation, spec, chosen, fitting)
        if rival is not None and best.log_loss > (1 if self._is_costly else FAR_BEHIND) * rival.log_loss:
            return best
        steps_down = _STEPS_DOWN_IF_COSTLY if self._is_costly else _STEPS_DOWN
        steps_down = _STEPS_DOWN_UNSCALED if self._is_unscaled else steps_down
        grid = range(usual - steps_down, usual + _STEPS_UP + 1)
        for field in fields:
            best = self._descend(validation, best, field, grid, allowance)
        return best

    def add_to(self, base: Trial, more: Representation) -> Trial:
        """Cross-validate a trial once more with another representation, which may bring its own `l2`."""
        learner, chosen = type(base.spec.learner), (*base.representations, more)
        recipe, regularisation = recipe_for(self.task, learner, chosen), base.spec.learner.regularisation
        if more.regularisation and "l2" in tuned_fields(self.task.recipe, learner):
            regularisation = {**regularisation, "l2": more.regularisation}
        spec = _regularised(self.task.resolve(recipe), regularisation)
        validation = InnerValidation(self.task, recipe, self._repeats, no_progress)
        scores = validation.scores(regularisation, self._spend(Allowance(math.inf), self._work(spec)))
        calibrations = [recipe.calibration_method] if recipe.is_calibrated else self._calibrations(spec)
        return self.trials.add(spec, chosen, calibrations, scores, base)

    def _descend(
        self, validation: InnerValidation, start: Trial, field: str, grid: range, allowance: Allowance
    ) -> Trial:
        """Step one hyperparameter along its grid for as long as the log loss falls enough."""
        best, first = start, step_of(start.spec.learner.regularisation[field])
        least_gain = _WORTH_A_COSTLY_STEP if self._is_costly else _WORTH_A_STEP
        # Text nearly always wants less regularisation than it starts with, and numbers more.
        for direction in (-1, 1) if start.spec.text_columns else (1, -1):
            gain = 0.0
            for step in takewhile(grid.__contains__, count(first + direction, direction)):
                spec = _regularised(start.spec, {field: value_at(step)})
                if not allowance.covers(work := self._work(spec)):
                    reached = best.spec.learner.regularisation[field]
                    reason = f'There was no time to try "{field}" beyond {reached:g}.'
                    self.skip(type(spec.learner), start.representations, reason)
                    return best
                trial = self._try(validation, spec, start.representations, self._spend(allowance, work))
                gain, earlier = self.trials.upper_bound(best) - self.trials.upper_bound(trial), gain
                best = self.trials.better(best, trial)
                # Under a penalty that is far too strong, the gains are tiny, but each exceeds the last.
                is_growing = self._is_unscaled and direction < 0 and gain > earlier
                if not (is_growing or gain > least_gain * best.log_loss):
                    break
            if best is not start:
                break
        return best

    def _try(
        self, validation: InnerValidation, spec: ModelSpec, chosen: Representations, progress: Progress
    ) -> Trial:
        scores = validation.scores(spec.learner.regularisation, progress)
        return self.trials.add(spec, chosen, self._calibrations(spec), scores)

    def _calibrations(self, spec: ModelSpec) -> list[Method | None]:
        """List the calibrations to try. None stands for no calibration."""
        asked = self.task.recipe
        if asked.calibration is not None or asked.algorithm != "auto":
            return [asked.calibration_method]
        if spec.learner.is_generative:  # Naive Bayes counts correlated evidence twice.
            return [usual_calibration(len(self.task.classes))]
        # Text, vectors and sparse columns need a weak penalty, which leaves a regression overconfident.
        is_wide = not all(type_of(column).is_scalar for column in self.task.feature_columns)
        return [None, "temperature"] if spec.text_columns or is_wide else [None]

    def _preparing(self, spec: ModelSpec) -> float:
        return self.budget.preparing(spec, sum(folds.count for folds in self._repeats))

    def _work(self, spec: ModelSpec) -> float:
        sizes = (int(rows) for folds in self._repeats for rows in folds.training_sizes())
        return sum(self.budget.work(spec, rows) for rows in sizes)

    def _spend(self, allowance: Allowance, work: float) -> Progress:
        """Charge a trial's work to an allowance, and return the trial's part of the search's progress.

        Progress assumes about fifteen trials, since their number is not known beforehand.
        """

        def done(trials: int) -> float:
            return 1 - max(1 - self._spent / self.budget.total, 0.05) * math.exp(-trials / 15)

        before = done(len(self.trials.tried))
        allowance.spent += work
        self._spent += work
        return stage(self._progress, before, done(len(self.trials.tried) + 1))


def _sample_of(task: Task) -> Task:
    """Return the task to tune on, which is a sample if it has over `MOST_ROWS` labelled rows.

    If its weights count observations, each row's count is divided among the inner folds.
    """
    if task.labelled_count > MOST_ROWS:
        everything = replace(Folds.all_training(task.labels), ordered=task.recipe.ordered)
        sample = subsample_training(everything, everything.splits[0], task.labels, MOST_ROWS, 0, task.times)
        task = task.only(sample.ids == 0)
    task = with_counts_divided(task, INNER_FOLDS)
    return task.take(np.flatnonzero(task.labels >= 0)) if 2 * task.labelled_count < len(task.labels) else task


def _regularised(spec: ModelSpec, regularisation: Regularisation) -> ModelSpec:
    return replace(spec, learner=spec.learner.regularised(regularisation))
