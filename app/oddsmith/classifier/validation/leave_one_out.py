"""Testing each row after training on all the others."""

import numpy as np

from oddsmith.classifier.learners.registry import learner_of
from oddsmith.classifier.task.task import Task
from oddsmith.classifier.validation.held_out import MOST_SPLITS_AT_ONCE, HeldOut, hold_out
from oddsmith.engine.data import fingerprints
from oddsmith.engine.progress import Progress, stages
from oddsmith.engine.resampling import each_alone
from oddsmith.errors import InvalidInputError

MAX_REFITS = 50_000


def leave_one_out(task: Task, progress: Progress) -> HeldOut:
    """In closed form for the rows where the learner has one, and by refitting for the rest."""
    rows, training = np.flatnonzero(task.labels >= 0), task.training_set(task.recipe)
    log_posteriors, log_priors, warnings = learner_of(task.recipe).leave_one_out(training)
    to_refit = np.flatnonzero(np.isnan(log_posteriors[0]))
    if len(to_refit) > MAX_REFITS:
        raise InvalidInputError(
            "invalid_resampling",
            f'With this recipe "leave_one_out" needs {len(to_refit):,} refits, '
            f'and the limit is {MAX_REFITS:,}. Use "kfold".',
        )
    starts = range(0, len(to_refit), MOST_SPLITS_AT_ONCE)
    for start, step in zip(starts, stages(progress, len(starts)), strict=True):
        some = to_refit[start : start + MOST_SPLITS_AT_ONCE]
        found = hold_out(task, each_alone(task.labels, rows[some]), step)
        log_posteriors[:, some[found.splits]] = found.log_posteriors
        log_priors[:, some] = found.log_priors
        warnings = list(dict.fromkeys(warnings + found.warnings))
    prints = np.concatenate(list(training.examples.inputs.map(fingerprints, list(training.examples.sizes))))
    splits, train_rows = np.arange(len(rows)), np.full(len(rows), len(rows) - 1)
    return HeldOut(rows, splits, log_posteriors, train_rows, log_priors, prints, warnings)
