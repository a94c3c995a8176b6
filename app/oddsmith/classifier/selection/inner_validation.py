"""Cross-validating one representation within the training rows, under one regularisation after another."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from oddsmith.classifier.learners.base import Fitter, TrainingSet
from oddsmith.classifier.learners.registry import learner_of
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.selection.inner_folds import OutOfFold
from oddsmith.classifier.task.task import Task
from oddsmith.engine.folds import Folds
from oddsmith.engine.logistic.solver import TOLERANCE
from oddsmith.engine.progress import Progress, stages

# Candidates need only be told apart. The one that is chosen is then fitted to the full tolerance.
_SEARCH_TOLERANCE = 1e-4


def with_terms_chosen(task: Task, recipe: Recipe, progress: Progress) -> Recipe:
    """From the task's labelled rows alone. `recipe` has every other choice made."""
    if not recipe.searches_terms:
        return recipe
    return learner_of(recipe).search_terms(task.training_set(recipe), progress)


class _Part(NamedTuple):
    """Splits that have the same terms."""

    folds: Folds
    training: TrainingSet
    fitter: Fitter


class InnerValidation:
    """A split that must search for terms does so on its own rows.

    `start` is only for final fits, since a rough one would keep something of the rows that it has seen.
    """

    def __init__(
        self,
        task: Task,
        recipe: Recipe,
        repeats: Sequence[Folds],
        progress: Progress,
        start: Classifier | None = None,
    ) -> None:
        self._task, self._start = task, start
        self._repeats = [
            list(self._parts(recipe, folds, step))
            for folds, step in zip(repeats, stages(progress, len(repeats)), strict=True)
        ]

    def scores(self, recipe: Recipe, progress: Progress, *, is_final: bool = False) -> list[OutOfFold]:
        """For each repeat, before calibration and priors. Any but a final fit is rough, and is kept."""
        steps = stages(progress, sum(map(len, self._repeats)))
        return [
            OutOfFold.joined([self._score(part, recipe, next(steps), is_final) for part in parts])
            for parts in self._repeats
        ]

    def _parts(self, recipe: Recipe, folds: Folds, progress: Progress) -> Iterator[_Part]:
        batches = [folds.select([split]) for split in folds.splits] if recipe.searches_terms else [folds]
        for some, step in zip(batches, stages(progress, len(batches)), strict=True):
            own = recipe
            if recipe.searches_terms:
                own = with_terms_chosen(self._task.only(some.training_mask()[0][some.ids]), recipe, step)
            training = replace(self._task.training_set(own), start=self._start)
            yield _Part(some, training, learner_of(own).fitter(training, some))

    def _score(self, part: _Part, recipe: Recipe, progress: Progress, is_final: bool) -> OutOfFold:
        terms = part.training.recipe
        recipe = recipe.changed(smooth=terms.smooth, interactions=terms.interactions, priors=None)
        tolerance = TOLERANCE if is_final else _SEARCH_TOLERANCE
        classifiers = part.fitter.fit(recipe, tolerance=tolerance, warm_start=not is_final, progress=progress)
        return OutOfFold.of(self._task, part.training.examples, part.folds, classifiers)
