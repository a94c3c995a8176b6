"""Retraining fits a classifier's recipe to other rows."""

from dataclasses import replace

from oddsmith.classifier.inference.alignment import aligned
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.rules import Decision, find_label
from oddsmith.classifier.table import Table
from oddsmith.classifier.task.targets import read_labels
from oddsmith.classifier.training import train
from oddsmith.classifier.updating import PRIORS_LAPSED
from oddsmith.engine.progress import Progress, no_progress


def retrain(
    parent: Classifier, table: Table, decision: Decision | None, progress: Progress = no_progress
) -> Classifier:
    """Train the parent's recipe afresh. If the classes have changed, priors for the old ones are dropped."""
    table = aligned(table, parent, needs_target=True)
    labels = read_labels(table, parent.target.name).classes
    new = [label for label in labels if find_label(label, parent.classes) is None]
    recipe = parent.recipe.changed(decision=decision, positive_class=None)
    warnings = []
    if (new or len(labels) != len(parent.classes)) and recipe.priors not in (None, "uniform"):
        recipe = recipe.changed(priors=None)
        warnings.append(PRIORS_LAPSED)
    recipe = _for_widened_columns(recipe, parent, table)
    child = train(table, recipe, progress, parent.positive_class, start=parent, check_signal=True)
    return replace(child, warnings=[*warnings, *child.warnings])


def _for_widened_columns(recipe: Recipe, parent: Classifier, table: Table) -> Recipe:
    """Let a column of numbers that an append has made a category take that type's family."""
    types = {column.name: column.type for column in table.columns}
    widened = {
        name
        for name, each in parent.columns.items()
        if (each.type, types.get(name)) == ("number", "category")
    }
    if not widened:
        return recipe
    families = {name: family for name, family in (recipe.families or {}).items() if name not in widened}
    smooth = (
        [name for name in recipe.smooth if name not in widened]
        if isinstance(recipe.smooth, list)
        else recipe.smooth
    )
    return recipe.changed(families=families or None, smooth=smooth)
