"""Fitting a recipe to every split of a round, and scoring each split's test rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from oddsmith.classifier.recipe import Recipe
from oddsmith.classifier.rules import MinLossRule, bind, find_label
from oddsmith.classifier.task import Prepared, Task
from oddsmith.engine import naive_bayes
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.data import Inputs, fingerprints, take_rows
from oddsmith.engine.examples import Examples, summarise, tested_cells
from oddsmith.engine.logistic.fitting import Fit, Regression
from oddsmith.engine.logistic.solver import TOLERANCE
from oddsmith.engine.model import Model
from oddsmith.engine.posterior import Posterior
from oddsmith.engine.progress import Progress, unheard
from oddsmith.engine.resampling import Round
from oddsmith.engine.statistics.grouping import Grouping
from oddsmith.errors import InvalidInputError, listed, quoted


@dataclass(frozen=True)
class Estimator:
    """A model with its calibration and priors. `regression` is what the solver found, if one ran."""

    model: Model
    posterior: Posterior
    regression: Fit | None = None

    def log_posteriors(self, inputs: Inputs, rows: int) -> Floats:
        return self.posterior.of(self.model.score(inputs, rows))[0]


@dataclass(frozen=True)
class Tested:
    """The rows that a round tested, in order, with each one's split and (classes, rows) log-posteriors."""

    rows: Ints
    splits: Ints
    log_posteriors: Floats
    fingerprints: Ints


class Fitter:
    """One recipe on one round. The work that does not depend on the smoothing or penalty is done once."""

    def __init__(self, task: Task, recipe: Recipe, plan: Round) -> None:
        self.prepared: Prepared = task.prepare(recipe)
        self._priors = given_priors(recipe, task.classes)
        examples, families = self.prepared.examples, self.prepared.families
        self._class_weights = examples.class_weights(plan)
        if not self._class_weights.any(axis=1).all():
            raise InvalidInputError(
                "invalid_resampling",
                "A split has only rows of weight 0 to train on. Use fewer folds, or more rows.",
            )
        self._regression = None
        if recipe.algorithm == "naive_bayes":
            self._summaries = summarise(examples, families, plan, by_class=True)
        else:
            self._regression = Regression(examples, families, plan, costs_of_missing(recipe, task.classes))

    def fit(
        self,
        strength: float,
        *,
        tolerance: float = TOLERANCE,
        again: bool = False,
        progress: Progress = unheard,
    ) -> list[Estimator]:
        """An uncalibrated estimator for each split. `again` says that another strength will follow."""
        if self._regression is not None:
            fits = self._regression.fit(strength, tolerance=tolerance, again=again, progress=progress)
            return [Estimator(fit.model, Posterior(fit.model.class_weights[:, None]), fit) for fit in fits]
        return [
            Estimator(
                naive_bayes.estimate(summary, weights, strength), Posterior(weights[:, None], self._priors)
            )
            for summary, weights in zip(self._summaries, self._class_weights, strict=True)
        ]


def score_test_rows(
    examples: Examples, plan: Round, estimators: Sequence[Estimator], *, fingerprint: bool = False
) -> Tested:
    split_of_cell = np.full(plan.cell_count + 1, -1, np.int16)
    split_of_cell[tested_cells(plan)] = range(len(plan.splits))
    splits = split_of_cell[plan.cells]
    # The solver's findings would only weigh down the journey to a cluster.
    step = partial(_score_partition, [replace(each, regression=None) for each in estimators], fingerprint)
    scores, prints = zip(*examples.map(step, splits), strict=True)
    rows = np.flatnonzero(splits >= 0)
    return Tested(rows, splits[rows], np.concatenate(scores, axis=1), np.concatenate(prints))


def _score_partition(
    estimators: Sequence[Estimator], fingerprint: bool, inputs: Inputs, splits: Ints
) -> tuple[Floats, Ints]:
    """The test rows' log-posteriors and, while the data is at hand, every row's fingerprint."""
    scores = np.empty((len(estimators[0].model.intercept), len(splits)))
    # Sorted once, since picking out each split's rows would sweep the whole partition every time.
    by_split = Grouping.of(splits, len(estimators))
    ordered = take_rows(inputs, by_split.order)
    for estimator, (start, stop) in zip(estimators, pairwise(by_split.bounds), strict=True):
        if stop > start:
            own = take_rows(ordered, slice(start, stop))
            scores[:, by_split.order[start:stop]] = estimator.log_posteriors(own, stop - start)
    prints = fingerprints(inputs, len(splits)) if fingerprint else np.empty(0, np.int64)
    return scores.compress(splits >= 0, axis=1), prints


def given_priors(recipe: Recipe, classes: Sequence[str]) -> Floats | None:
    """(classes, 1), or None for the class frequencies."""
    if recipe.priors is None:
        return None
    if isinstance(recipe.priors, str):
        return np.ones((len(classes), 1))
    priors = np.full((len(classes), 1), np.nan)
    for label, probability in recipe.priors.items():
        found = find_label(label, classes)
        if found is None or priors[found] >= 0:
            raise _invalid_priors(f"names {quoted(label)}, which is not a class or is named twice", classes)
        priors[found] = probability
    if np.isnan(priors).any():
        raise _invalid_priors(
            f"leaves out the class {quoted(classes[int(np.isnan(priors).argmax())])}", classes
        )
    return priors


def _invalid_priors(fault: str, classes: Sequence[str]) -> InvalidInputError:
    return InvalidInputError("invalid_priors", f'"priors" {fault}. Give one for each of {listed(classes)}.')


def costs_of_missing(recipe: Recipe, classes: Sequence[str]) -> Floats | None:
    """Under `fit_to_loss`, how much more each class costs when it is missed than when it is found."""
    if not recipe.fit_to_loss:
        return None
    if len(classes) != 2 or not isinstance(recipe.decision, MinLossRule) or recipe.decision.actions:
        raise InvalidInputError(
            "invalid_recipe",
            '"fit_to_loss" needs two classes, and a "min_loss" rule as "decision", with no extra "actions".',
        )
    loss = bind(recipe.decision, classes, 1, has_likelihood=False).loss
    assert loss is not None
    costs: Floats = loss[[0, 1], [1, 0]] - np.diag(loss)
    if not (costs > 0).all():
        raise InvalidInputError(
            "invalid_recipe",
            f'"fit_to_loss" needs a "loss" in which missing the class {quoted(classes[int(costs.argmin())])} '
            "costs more than finding it.",
        )
    return costs / float(costs.max())
