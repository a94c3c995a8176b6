"""This module checks, before a fit, that the rows do not contradict the directions in `monotone`."""

from dataclasses import replace

import numpy as np

from oddsmith.classifier.readers.numbers import read_numbers
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.resolving import completed
from oddsmith.classifier.task.frequency_tables import is_table_of_counts
from oddsmith.classifier.task.task import Task
from oddsmith.engine.arrays import Floats
from oddsmith.engine.folds import Folds
from oddsmith.engine.resampling import balanced_sample
from oddsmith.errors import DataWarning, InvalidInputError, quoted
from oddsmith.tabular.column_types.registry import type_of

_SAMPLE_ROWS = 20_000
# Chance exceeds this many standard errors once in 2,000 times.
_CLEAR_SCORE = 3.3
# A smaller slope than this, in log-odds for a standard deviation, is not worth a warning.
_CLEAR_SLOPE = 0.1


def check_directions(task: Task) -> list[DataWarning]:
    """Warn of each `monotone` column whose rows clearly trend the other way.

    If the positive class was only guessed, refuse instead: the direction was probably meant for the other.
    """
    recipe, warnings = task.recipe, []
    for name in _opposed_columns(task) if recipe.monotone else ():
        direction, positive = (recipe.monotone or {})[name], recipe.positive_class
        fault = (
            f'"monotone" makes {quoted(name)} "{direction}" for the positive class {quoted(positive)}, but '
            "the rows clearly show the opposite, so its effect is held flat."
        )
        if task.is_positive_guessed:
            (other,) = (label for label in task.classes if label != positive)
            raise InvalidInputError(
                "ambiguous_positive_class",
                f"{fault} That class was taken only for being no commoner than {quoted(other)}. Set "
                '"positive_class" to the class that the direction is meant for.',
            )
        advice = 'Check the direction and "positive_class".'
        warnings.append(DataWarning("opposite_effect", f"{fault} {advice}", name))
    return warnings


def _opposed_columns(task: Task) -> list[str]:
    """Name the `monotone` columns whose effect clearly runs against their direction.

    Fit a linear model under the constraints, and test each column's slope on the residuals. Unlike a plain
    correlation with the class, this allows for what the other columns explain.
    """
    directions, are_counts = task.recipe.monotone or {}, is_table_of_counts(task)
    rows = balanced_sample(task.labels, _SAMPLE_ROWS)
    sample = replace(task.take(rows), readings={})
    plain = Recipe(target=task.recipe.target, positive_class=task.recipe.positive_class, monotone=directions)
    columns = [
        each for each in task.feature_columns if type_of(each).is_numeric or each.name not in task.texts
    ]
    training = sample.training_set(completed(plain, columns, "logistic_regression"))
    (fit,) = training.fitter(Folds.all_training(sample.labels)).fit()
    examples = training.examples.gather(np.arange(len(rows)))
    log_posteriors, _ = fit.log_posteriors(examples.in_memory, len(rows))
    posteriors, outcomes = np.exp(log_posteriors[training.positive]), sample.labels == training.positive
    weights = np.ones(len(rows)) if sample.weights is None else sample.weights
    opposed = []
    for column in filter(lambda each: each.name in directions, columns):
        sign = 1 if directions[column.name] == "increasing" else -1
        numbers = sign * read_numbers(task.table, column)[rows]
        if _falls_clearly(numbers, outcomes - posteriors, posteriors, weights, are_counts=are_counts):
            opposed.append(column.name)
    return opposed


def _falls_clearly(
    numbers: Floats, residuals: Floats, posteriors: Floats, weights: Floats, *, are_counts: bool
) -> bool:
    """Apply Rao's score test for a falling slope on the standardised numbers x. The arrays are (rows,).

    The score is U = Σ w (y - p) x and the information I = Σ w p (1 - p) x², so a Newton step would add U / I
    to the slope. U has the variance I if the weights are counts, and else Σ w² p (1 - p) x².
    """
    known = ~np.isnan(numbers) & (weights > 0)
    numbers, weights, spreads = numbers[known], weights[known], (posteriors * (1 - posteriors))[known]
    if not known.any() or numbers.min() == numbers.max() or not spreads.any():
        return False
    numbers = numbers / np.abs(numbers).max()
    x = (numbers - np.average(numbers, weights=weights * spreads)) / numbers.std()
    score, information = (weights * residuals[known]) @ x, weights * spreads * x**2
    variance = information.sum() if are_counts else weights @ information
    return bool(-score > max(_CLEAR_SCORE * np.sqrt(variance), _CLEAR_SLOPE * information.sum()))
