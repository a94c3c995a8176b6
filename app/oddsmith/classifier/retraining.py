"""Retraining fits an earlier classifier's recipe to newer rows, and may choose a `half_life` for them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from oddsmith.classifier.inference.alignment import aligned
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.rules import Decision, find_label
from oddsmith.classifier.selection.out_of_fold import OutOfFold
from oddsmith.classifier.table import Table
from oddsmith.classifier.task.duplicates import with_duplicates_together
from oddsmith.classifier.task.opening import open_task
from oddsmith.classifier.task.recency import with_recency
from oddsmith.classifier.task.targets import read_labels
from oddsmith.classifier.task.task import Task
from oddsmith.classifier.training import fit_task, train
from oddsmith.classifier.updating import PRIORS_LAPSED
from oddsmith.engine.arrays import Bools
from oddsmith.engine.folds import Folds
from oddsmith.engine.progress import Progress, no_progress, stages
from oddsmith.engine.resampling import in_time_order
from oddsmith.errors import DataWarning, InvalidInputError

# Half-lives are compared on a fifth of the new rows, within these bounds. More rows would hide a recent
# change from every candidate.
_TESTED_ROWS = 200, 1000
_FEWEST_TESTED = 30
_SHORTEST_HALF_LIFE = 50
# Those bounds suit rows of which this share or more lie outside the commonest class. With fewer they grow in
# proportion, or a fit and its test would each rest on two or three rows of a rare class.
_USUAL_MINORITY = 0.1
# Forgetting must gain this many standard errors, since a short burst of odd rows also rewards it.
_ERRORS = 2
# A loss is capped at that of a posterior of 10⁻¹³, since Naive Bayes without smoothing may give 0.
_WORST_LOSS = 30


def retrain(
    parent: Classifier,
    table: Table,
    decision: Decision | None,
    half_life: float | None = None,
    progress: Progress = no_progress,
) -> Classifier:
    """Train the parent's recipe afresh, with this decision rule and half-life."""
    table = aligned(table, parent, needs_target=True)
    recipe, warnings = _adapted_recipe(parent, table)
    recipe = recipe.changed(decision=decision, half_life=half_life)
    child = train(table, recipe, progress, parent.positive_class, start=parent, check_signal=True)
    return replace(child, warnings=[*warnings, *child.warnings])


def choose_half_life(
    parent: Classifier, table: Table, new_rows: int, progress: Progress = no_progress
) -> float | None:
    """Return the half-life under which the parent's recipe best predicts the newest rows from the others.

    `new_rows` counts the table's rows that the parent has not learned. The candidates double in length.
    Each is scored by its log loss less that of equal weights, plus two standard errors of that difference.
    The lowest score wins, and None stands for equal weights. With too few rows to tell, the parent's stays.
    """
    table = aligned(table, parent, needs_target=True)
    recipe = _adapted_recipe(parent, table)[0].changed(half_life=None)
    if not recipe.fit_to_loss:  # the rule may not suit new classes, and the retraining may replace it
        recipe = recipe.changed(decision=None)
    task = open_task(table, recipe, inherited_positive=parent.positive_class, encoder=parent.encoder)
    if task.recipe.has_inner_splits:
        task = with_duplicates_together(task)
    rows = in_time_order(task.labels, task.times)
    minority = 1 - np.bincount(task.labels[rows]).max() / len(rows)
    stretch = max(1, round(_USUAL_MINORITY / minority))
    fewest, most, shortest = (stretch * each for each in (*_TESTED_ROWS, _SHORTEST_HALF_LIFE))
    count = min(int(np.clip(new_rows // 5, fewest, most)), len(rows) // 5)
    if count < _FEWEST_TESTED:
        return parent.recipe.half_life
    is_tested = np.zeros(len(task.labels), bool)
    is_tested[rows[-count:]] = True
    doublings = np.arange(np.log2((len(rows) - count) / 2 / shortest))
    candidates: list[float | None] = [None, *(shortest * 2**doublings).tolist()]
    scores = dict(_forward_scores(task, is_tested, candidates, task.encode_texts(progress)))
    if (equal := scores.get(None)) is None or not len(equal.rows):
        return parent.recipe.half_life

    def loss_and_errors(half_life: float | None) -> float:
        own, other = (np.minimum(each.losses(), _WORST_LOSS) for each in (scores[half_life], equal))
        excess = own - other
        return float(np.average(excess, weights=equal.weights)) + _ERRORS * equal.standard_error(excess)

    return min((each for each in scores if len(scores[each].rows) == len(equal.rows)), key=loss_and_errors)


def _forward_scores(
    task: Task, is_tested: Bools, half_lives: list[float | None], progress: Progress
) -> Iterator[tuple[float | None, OutOfFold]]:
    """Fit the untested rows under each half-life, and score the tested ones. Skip a fit that is refused."""
    folds = Folds.train_test(np.where(task.labels < 0, -1, is_tested).astype(np.int8))
    for half_life, step in zip(half_lives, stages(progress, len(half_lives)), strict=True):
        own = with_recency(replace(task, recipe=task.recipe.changed(half_life=half_life)).only(~is_tested))
        with suppress(InvalidInputError):
            classifier, examples = fit_task(own, step)
            yield half_life, OutOfFold.of(task, examples, folds, [classifier])


def _adapted_recipe(parent: Classifier, table: Table) -> tuple[Recipe, list[DataWarning]]:
    """Return the parent's recipe for this table. If the classes have changed, their priors are dropped."""
    labels = read_labels(table, parent.target.name).classes
    new = [label for label in labels if find_label(label, parent.classes) is None]
    recipe = _for_widened_columns(parent.recipe.changed(positive_class=None), parent, table)
    if (new or len(labels) != len(parent.classes)) and recipe.priors not in (None, "uniform"):
        return recipe.changed(priors=None), [PRIORS_LAPSED]
    return recipe, []


def _for_widened_columns(recipe: Recipe, parent: Classifier, table: Table) -> Recipe:
    """Drop the family and spline of each number column that appended rows have turned into a category."""
    types = {column.name: column.type for column in table.columns}
    widened = {
        name
        for name, each in parent.columns.items()
        if (each.type, types.get(name)) == ("number", "category")
    }
    if not widened:
        return recipe
    families = {name: family for name, family in (recipe.families or {}).items() if name not in widened}
    smooth = recipe.smooth
    if isinstance(smooth, list):
        smooth = [name for name in smooth if name not in widened]
    return recipe.changed(families=families or None, smooth=smooth)
