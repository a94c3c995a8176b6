"""A recipe's priors, against a model's classes."""

from collections.abc import Sequence

import numpy as np

from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.rules import find_label
from oddsmith.engine.arrays import Floats
from oddsmith.errors import InvalidInputError, listed, quoted


def given_priors(recipe: Recipe, classes: Sequence[str]) -> Floats | None:
    """(classes, 1), or None for the class frequencies."""
    if recipe.priors is None:
        return None
    if recipe.priors == "uniform":
        return np.ones((len(classes), 1))
    priors = np.full((len(classes), 1), np.nan)
    for label, probability in recipe.priors.items():
        found = find_label(label, classes)
        if found is None or priors[found] >= 0:
            raise _invalid_priors(f"names {quoted(label)}, which is not a class or is named twice", classes)
        priors[found] = probability
    if np.isnan(priors).any():
        left_out = classes[int(np.isnan(priors).argmax())]
        raise _invalid_priors(f"leaves out the class {quoted(left_out)}", classes)
    return priors


def _invalid_priors(fault: str, classes: Sequence[str]) -> InvalidInputError:
    return InvalidInputError("invalid_priors", f'"priors" {fault}. Give one for each of {listed(classes)}.')
