"""Testing each row after training on all the others."""

import numpy as np

from oddsmith.classifier.learners.registry import learner_of
from oddsmith.classifier.task.task import Task
from oddsmith.classifier.validation.held_out import MOST_SPLITS_AT_ONCE, HeldOut, hold_out
from oddsmith.engine.data import fingerprints
from oddsmith.engine.progress import Progress, stages
from oddsmith.engine.resampling import each_alone, number_groups
from oddsmith.errors import InvalidInputError

MAX_REFITS = 50_000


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
