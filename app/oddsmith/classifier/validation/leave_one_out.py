"""Testing each row after training on all the others."""

import math
from collections.abc import Callable

import numpy as np

from oddsmith.classifier.learners.registry import learner_of
from oddsmith.classifier.task.task import Task
from oddsmith.classifier.validation.held_out import MOST_SPLITS_AT_ONCE, HeldOut, hold_out
from oddsmith.engine.data import fingerprints
from oddsmith.engine.metrics.confusion import mean_where_defined
from oddsmith.engine.metrics.division import Division
from oddsmith.engine.metrics.experiment import Experiment
from oddsmith.engine.metrics.ranking import Ranker
from oddsmith.engine.outcomes import Outcomes
from oddsmith.engine.progress import Progress, stages
from oddsmith.engine.resampling import each_alone, number_groups
from oddsmith.errors import InvalidInputError

MAX_REFITS = 50_000
_MOST_BIAS_OF_AN_AUC = 0.02


def leave_one_out(task: Task, progress: Progress) -> HeldOut:
    """Use a closed form where the learner has one, and else refit. A row's copies are left out with it."""
    rows, training = np.flatnonzero(task.labels >= 0), task.training_set(task.recipe)
    log_posteriors, log_priors, warnings = learner_of(task.recipe).leave_one_out(training)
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
    parts = (by_split and experiment.splits) or Division.whole(len(outcomes))
    rankers = (
        Ranker.of(experiment.scores(each), outcomes.actual == each, experiment.weights, in_order=False)
        for each in experiment.curve_classes
    )
    aucs = np.array([[ranking.auc for ranking in each.rank(parts)[0]] for each in rankers])
    return float(mean_where_defined(mean_where_defined(aucs.T)))
