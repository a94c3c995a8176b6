"""This module runs a recipe over splits. Each split's result equals training afresh on its training rows."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from oddsmith.classifier.additive import AdditiveModel
from oddsmith.classifier.learners.diagnostics import fit_warnings
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.resampling import Resampling
from oddsmith.classifier.selection.out_of_fold import score_test_rows
from oddsmith.classifier.task.recency import with_recency
from oddsmith.classifier.task.task import Task
from oddsmith.classifier.terms.embedding import cut_warnings
from oddsmith.classifier.terms.sets import total_width
from oddsmith.classifier.training import fit_task
from oddsmith.engine.arrays import Bools, Ints
from oddsmith.engine.data import fingerprints
from oddsmith.engine.folds import Folds
from oddsmith.engine.metrics.confusion import mean_where_defined
from oddsmith.engine.metrics.experiment import Breakdown, Experiment, Outcomes
from oddsmith.engine.metrics.ranking import Ranker
from oddsmith.engine.partitions import Examples
from oddsmith.engine.progress import Progress, stages
from oddsmith.engine.resampling import each_alone, number_groups
from oddsmith.errors import DataWarning, InvalidInputError, listed

_MOST_SPLITS_AT_ONCE = 16
# Splits fitted together each hold their own parameters in memory.
_MOST_PARAMETERS_AT_ONCE = 30_000_000
MAX_REFITS = 50_000
_MOST_BIAS_OF_AN_AUC = 0.02


@dataclass(frozen=True)
class ValidationResult:
    """A ValidationResult holds the outcomes of a cross-validation or a test, and their classes' names."""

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
    """The outcomes' weights came from this column."""
    can_rank: bool = True
    """This is false if the splits' scores differ too much to be ranked together."""


class HeldOut(NamedTuple):
    """HeldOut has the outcomes of some splits, their fits' warnings, and any hashes of the table's rows."""

    outcomes: Outcomes
    warnings: list[DataWarning]
    fingerprints: Ints

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Put the parts' splits one after another, and keep the first part's fingerprints."""
        warnings = dict.fromkeys(warning for part in parts for warning in part.warnings)
        return cls(Outcomes.joined([part.outcomes for part in parts]), list(warnings), parts[0].fingerprints)


def hold_out(task: Task, folds: Folds, progress: Progress, *, fingerprint: bool = False) -> HeldOut:
    """Fit the task's recipe in each split, and score that split's test rows."""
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
    models: Sequence[AdditiveModel],
    warnings: Sequence[DataWarning],
    *,
    fingerprint: bool = False,
) -> HeldOut:
    outcomes, hashes = score_test_rows(task, examples, folds, models, fingerprint=fingerprint)
    return HeldOut(outcomes, [*warnings, *_absent_classes(task, models)], hashes)


def fit_splits(
    task: Task, folds: Folds, progress: Progress
) -> Iterator[tuple[Folds, Examples, Sequence[AdditiveModel], Sequence[DataWarning]]]:
    """Fit the splits a few at a time, and yield their folds, examples, models and warnings.

    Tuning and calibration need inner folds, and a half-life counts back from a split's newest training row.
    So such a recipe is fitted one split at a time.
    """
    recipe = task.recipe
    if recipe.is_tuned or recipe.is_calibrated or recipe.half_life:
        for split, step in zip(folds.splits, stages(progress, len(folds.splits)), strict=True):
            classifier, examples = fit_task(with_recency(task.only(np.isin(folds.ids, split.train))), step)
            yield folds.select([split]), examples, [classifier], classifier.warnings
        return
    training = task.training_set(recipe)
    parameters = total_width(training.features) * len(task.classes)
    at_once = int(np.clip(_MOST_PARAMETERS_AT_ONCE // max(parameters, 1), 1, _MOST_SPLITS_AT_ONCE))
    starts = range(0, len(folds.splits), at_once)
    for start, step in zip(starts, stages(progress, len(starts)), strict=True):
        some, examples = folds.select(folds.splits[start : start + at_once]), training.examples
        if training.learner.is_generative:  # A regression needs the memory for its design matrix.
            examples = examples.for_two_readings()
        models = replace(training, examples=examples).fitter(some).fit(progress=step)
        warnings = [warning for each in models for warning in fit_warnings(each, training.learner)]
        warnings += cut_warnings(training.features, training.examples)
        yield some, examples, models, warnings
        step(1)


def _absent_classes(task: Task, models: Sequence[AdditiveModel]) -> Iterator[DataWarning]:
    absent = np.flatnonzero(np.any([each.class_counts == 0 for each in models], axis=0))
    if len(absent):
        names = listed(task.classes[label] for label in absent)
        yield DataWarning(
            "absent_class", f"A split had no training row of {names}, and could never predict that."
        )


def leave_one_out(task: Task, progress: Progress) -> HeldOut:
    """Predict each row by a fit to all the others, leaving its copies out with it.

    The learner's closed form is used where it has one, and the other rows are refitted.
    """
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
    starts = range(0, len(to_refit), _MOST_SPLITS_AT_ONCE)
    for start, step in zip(starts, stages(progress, len(starts)), strict=True):
        some = to_refit[start : start + _MOST_SPLITS_AT_ONCE]
        found, more_warnings, _ = hold_out(task, each_alone(task.labels, units, some), step)
        assert found.log_priors is not None
        places = rows.searchsorted(found.rows)
        log_posteriors[:, places] = found.log_posteriors
        log_priors[:, places] = found.log_priors[:, found.split]
        warnings = list(dict.fromkeys(warnings + more_warnings))
    outcomes = Outcomes(
        rows=rows,
        actual=task.labels[rows],
        split=np.arange(len(rows)),
        log_posteriors=log_posteriors,
        repeat=np.zeros(len(rows), np.int64),
        fold=np.arange(len(rows)),
        train_rows=len(rows) - np.bincount(units)[units],
        log_priors=log_priors,
    )
    hashes = training.examples.inputs.map(fingerprints, list(training.examples.sizes))
    return HeldOut(outcomes, warnings, np.concatenate(list(hashes)))


def ranks_fairly(left_out: Outcomes, in_folds: Callable[[], Outcomes]) -> bool:
    """Say whether the pooled AUC of leave-one-out is nearly unbiased.

    Each fit leans away from the class that it left out, so the pooled AUC is too low, and a useless model can
    get 0. It is compared with the mean AUC of stratified folds, from `in_folds`, which has no such bias.
    """
    bound = _auc(left_out, by_split=False) + _MOST_BIAS_OF_AN_AUC
    return bound >= 1 or math.isnan(bound) or bound >= _auc(in_folds(), by_split=True)


def _auc(outcomes: Outcomes, *, by_split: bool) -> float:
    """Return the mean one-against-rest AUC. With `by_split`, average the splits' own AUCs."""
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
