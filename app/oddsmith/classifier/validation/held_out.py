"""Running a recipe over splits. Each split's result equals training afresh on its training rows."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from oddsmith.classifier.additive import AdditiveModel
from oddsmith.classifier.learners.diagnostics import fit_warnings
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.resampling import Resampling
from oddsmith.classifier.selection.fold_scores import score_test_rows
from oddsmith.classifier.task.task import Task
from oddsmith.classifier.terms.embedding import cut_warnings
from oddsmith.classifier.terms.sets import total_width
from oddsmith.classifier.training import fit_task
from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.engine.data import fingerprints
from oddsmith.engine.folds import Folds
from oddsmith.engine.metrics.confusion import mean_where_defined
from oddsmith.engine.metrics.experiment import Breakdown, Experiment, Outcomes
from oddsmith.engine.metrics.ranking import Ranker
from oddsmith.engine.partitions import Examples
from oddsmith.engine.progress import Progress, stages
from oddsmith.engine.resampling import each_alone, number_groups
from oddsmith.errors import DataWarning, InvalidInputError, listed


@dataclass(frozen=True)
class ValidationResult:
    target: str
    classes: Sequence[str]
    unseen_labels: Sequence[str]
    positive_class: str | None
    outcomes: Outcomes
    recipe: Recipe
    resampling: Resampling | None = None
    learning_curve: list[tuple[int, Outcomes]] = field(default_factory=list)
    warnings: list[DataWarning] = field(default_factory=list)
    weight_column: str | None = None
    """The column that the outcomes' weights came from."""
    can_rank: bool = True
    """Whether the scores may be ranked together."""


MOST_SPLITS_AT_ONCE = 16
# Splits fitted together each hold their own parameters in memory.
_MOST_PARAMETERS_AT_ONCE = 30_000_000


@dataclass(frozen=True)
class HeldOut:
    """Holds the predictions that the splits made on their test rows, and each split's size and log-priors.

    The last three fields are as in `Outcomes`, and are given only where counts were shared among the splits.
    """

    rows: Ints
    splits: Ints
    log_posteriors: Floats
    train_rows: Ints
    log_priors: Floats
    fingerprints: Ints
    warnings: list[DataWarning]
    weights: Floats | None = None
    observations: Floats | None = None
    test_rows: Ints | None = None

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """The parts' splits one after another, with the first part's fingerprints."""
        if len(parts) == 1:
            return parts[0]
        firsts = np.cumsum([0, *(len(part.train_rows) for part in parts)], dtype=np.int32)
        return cls(
            np.concatenate([part.rows for part in parts]),
            np.concatenate([part.splits + first for part, first in zip(parts, firsts, strict=False)]),
            np.concatenate([part.log_posteriors for part in parts], axis=1),
            np.concatenate([part.train_rows for part in parts]),
            np.concatenate([part.log_priors for part in parts], axis=1),
            parts[0].fingerprints,
            list(dict.fromkeys(warning for part in parts for warning in part.warnings)),
            _joined([part.weights for part in parts]),
            _joined([part.observations for part in parts]),
            _joined([part.test_rows for part in parts]),
        )


def _joined(arrays: Sequence[NDArray[Any] | None]) -> NDArray[Any] | None:
    present = [each for each in arrays if each is not None]
    return np.concatenate(present) if present else None


def hold_out(task: Task, folds: Folds, progress: Progress, *, fingerprint: bool = False) -> HeldOut:
    parts: list[HeldOut] = []
    for fitted in fit_splits(task, folds, progress):
        parts.append(_scored(task, *fitted, fingerprint=fingerprint and not parts))
    return HeldOut.joined(parts)


def predict_after_training(task: Task, tested: Bools, progress: Progress) -> HeldOut:
    """Fit once to all the task's labelled rows, and score the `tested` rows, which may be among them."""
    classifier, examples = fit_task(task, progress)
    return _scored(
        task, Folds.train_test(tested.astype(np.int8)), examples, [classifier], classifier.warnings
    )


def _scored(
    task: Task,
    folds: Folds,
    examples: Examples,
    classifiers: Sequence[AdditiveModel],
    warnings: Sequence[DataWarning],
    *,
    fingerprint: bool = False,
) -> HeldOut:
    scores = score_test_rows(examples, folds, classifiers, fingerprint=fingerprint)
    return HeldOut(
        scores.rows,
        scores.splits,
        scores.log_posteriors,
        folds.training_sizes(),
        np.concatenate([each.posterior.log_priors for each in classifiers], axis=1),
        scores.fingerprints,
        [*warnings, *_absent_classes(task, classifiers)],
    )


def fit_splits(
    task: Task, folds: Folds, progress: Progress
) -> Iterator[tuple[Folds, Examples, Sequence[AdditiveModel], Sequence[DataWarning]]]:
    """A few splits at a time. Tuning and calibration need folds of their own, so those go one by one."""
    recipe = task.recipe
    if recipe.is_tuned or recipe.is_calibrated:
        for split, step in zip(folds.splits, stages(progress, len(folds.splits)), strict=True):
            classifier, examples = fit_task(task.only(np.isin(folds.ids, split.train)), step)
            yield folds.select([split]), examples, [classifier], classifier.warnings
        return
    training = task.training_set(recipe)
    parameters = total_width(training.features) * len(task.classes)
    at_once = int(np.clip(_MOST_PARAMETERS_AT_ONCE // max(parameters, 1), 1, MOST_SPLITS_AT_ONCE))
    starts = range(0, len(folds.splits), at_once)
    for start, step in zip(starts, stages(progress, len(starts)), strict=True):
        some = folds.select(folds.splits[start : start + at_once])
        classifiers = training.fitter(some).fit(progress=step)
        warnings = [warning for each in classifiers for warning in fit_warnings(each, training.learner)]
        warnings += cut_warnings(training.features, training.examples)
        yield some, training.examples, classifiers, warnings
        step(1)


def _absent_classes(task: Task, classifiers: Sequence[AdditiveModel]) -> Iterator[DataWarning]:
    absent = np.flatnonzero(np.any([each.class_counts == 0 for each in classifiers], axis=0))
    if len(absent):
        names = listed(task.classes[label] for label in absent)
        yield DataWarning(
            "absent_class", f"A split had no training row of {names}, and could never predict that."
        )


MAX_REFITS = 50_000
_MOST_BIAS_OF_AN_AUC = 0.02


def leave_one_out(task: Task, progress: Progress) -> HeldOut:
    """Use a closed form where the learner has one, and else refit. A row's copies are left out with it."""
    rows, training = np.flatnonzero(task.labels >= 0), task.training_set(task.recipe)
    log_posteriors, log_priors, warnings = training.learner.leave_one_out(training)
    units = (
        number_groups(task.labels, task.duplicates) if task.duplicates is not None else np.arange(len(rows))
    )
    to_refit = np.unique(units[np.isnan(log_posteriors[0]) | (np.bincount(units)[units] > 1)])
    if len(to_refit) > MAX_REFITS:
        raise InvalidInputError(
            "invalid_resampling",
            f'With this recipe "leave_one_out" needs {len(to_refit):,} refits, '
            f'and the limit is {MAX_REFITS:,}. Use "kfold".',
        )
    starts = range(0, len(to_refit), MOST_SPLITS_AT_ONCE)
    for start, step in zip(starts, stages(progress, len(starts)), strict=True):
        some = to_refit[start : start + MOST_SPLITS_AT_ONCE]
        found = hold_out(task, each_alone(task.labels, units, some), step)
        places = rows.searchsorted(found.rows)
        log_posteriors[:, places] = found.log_posteriors
        log_priors[:, places] = found.log_priors[:, found.splits]
        warnings = list(dict.fromkeys(warnings + found.warnings))
    prints = np.concatenate(list(training.examples.inputs.map(fingerprints, list(training.examples.sizes))))
    splits, train_rows = np.arange(len(rows)), len(rows) - np.bincount(units)[units]
    return HeldOut(rows, splits, log_posteriors, train_rows, log_priors, prints, warnings)


def ranks_fairly(left_out: Outcomes, in_folds: Callable[[], Outcomes]) -> bool:
    """Say whether the scores of leave-one-out's different fits may be ranked together.

    Each fit leans away from the class that it left out, so their pooled AUC is too low, and a useless model
    can get 0. Stratified folds that are ranked apart have no such bias, and so show how large it is.
    """
    bound = _auc(left_out, by_split=False) + _MOST_BIAS_OF_AN_AUC
    return bound >= 1 or math.isnan(bound) or bound >= _auc(in_folds(), by_split=True)


def _auc(outcomes: Outcomes, *, by_split: bool) -> float:
    """Return the mean AUC over the classes, each against the rest, and perhaps over the splits."""
    assert outcomes.log_posteriors is not None
    classes = len(outcomes.log_posteriors)
    experiment = Experiment(outcomes, classes, classes, 1 if classes == 2 else None)
    parts = (by_split and experiment.splits) or Breakdown.whole(len(outcomes))
    rankers = (
        Ranker.of(experiment.scores(each), outcomes.actual == each, experiment.weights, in_order=False)
        for each in experiment.curve_classes
    )
    aucs = np.array([[ranking.auc for ranking in each.rank(parts)[0]] for each in rankers])
    return float(mean_where_defined(mean_where_defined(aucs.T)))
