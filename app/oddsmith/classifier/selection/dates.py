"""Before its search, `auto` gives each date the parts of the family `calendar` that help on later rows.

The search's own folds cannot judge that. They are random, and on those any trend looks like a season.
"""

from dataclasses import replace

import numpy as np

from oddsmith.classifier.learners.base import Learner
from oddsmith.classifier.readers.numbers import read_numbers
from oddsmith.classifier.selection.inner_validation import InnerValidation
from oddsmith.classifier.selection.out_of_fold import OutOfFold
from oddsmith.classifier.selection.representations import plainest, recipe_for
from oddsmith.classifier.task.checks import left_out_warning
from oddsmith.classifier.task.frequency_tables import observation_weight_of
from oddsmith.classifier.task.task import Task
from oddsmith.classifier.terms.calendar import CalendarFamily
from oddsmith.engine.arrays import Floats, Ints, log_normalise
from oddsmith.engine.cycles import CYCLES, CycleName
from oddsmith.engine.progress import no_progress
from oddsmith.engine.resampling import balanced_sample, count_units, k_fold
from oddsmith.engine.seasonality import ScoredTimes
from oddsmith.errors import DataWarning

_FOLDS = 3
_FEWEST_ROWS = 30
_MOST_ROWS, _MOST_SCORES = 50_000, 500_000
# A part must gain this many nats. Chance does that less than once in a hundred times.
_LEAST_GAIN = 4
# A date is taken for an outcome if one class has it this many times as often as another, beyond chance.
_OUTCOME_RATIO, _FEWEST_EXPECTED = 3, 10


def with_helpful_dates(task: Task, learner: type[Learner]) -> tuple[Task, list[DataWarning]]:
    """Make features of those of the task's candidate dates that help, and warn of the others."""
    if not task.candidate_dates:
        return task, []
    rows = balanced_sample(task.labels, min(_MOST_ROWS, _MOST_SCORES // len(task.classes)))
    in_table = task.table_rows[rows]
    times = {column.name: read_numbers(task.table, column)[in_table] for column in task.candidate_dates}
    outcomes = {name for name, own in times.items() if _is_outcome(own, task.labels[rows])}
    times = {name: own for name, own in times.items() if name not in outcomes}
    scores = _scores_without_dates(task, rows, learner) if times else None
    parts = {} if scores is None else _helpful_parts(scores, times)
    warnings = [
        left_out_warning(name, "outcome date" if name in outcomes else "idle date")
        for name in (column.name for column in task.candidate_dates)
        if name not in parts and name != task.recipe.time_column
    ]
    families = {name: CalendarFamily(parts=own) for name, own in parts.items()}
    used = {*families, *(column.name for column in task.feature_columns)}
    return replace(
        task,
        recipe=task.recipe.changed(families=(task.recipe.families or {}) | families or None),
        feature_columns=tuple(column for column in task.table.columns if column.name in used),
    ), warnings


def _is_outcome(times: Floats, labels: Ints) -> bool:
    """Say whether some class mostly lacks a date that another has, as open cases lack `closed_at`."""
    sizes = np.bincount(labels)
    filled = np.bincount(labels, ~np.isnan(times))
    expected = sizes * (filled / np.maximum(sizes, _FEWEST_EXPECTED)).max()
    return bool(((expected >= _FEWEST_EXPECTED) & (_OUTCOME_RATIO * filled < expected)).any())


def _scores_without_dates(task: Task, rows: Ints, learner: type[Learner]) -> OutOfFold | None:
    """Score these rows out of fold by the plainest model, calibrated. Return None if they are too few.

    The scores' weights count independent observations.
    """
    unit = observation_weight_of(
        replace(task, feature_columns=(*task.feature_columns, *task.candidate_dates))
    )
    sample = task.take(rows)
    if len(rows) < len(task.labels):  # The search must keep the columns that it reads in memory.
        sample = replace(sample, readings={})
    labels = sample.labels_with_weight
    if np.count_nonzero(labels >= 0) < _FEWEST_ROWS or count_units(labels, sample.groups) < _FOLDS:
        return None
    recipe = recipe_for(sample, learner, plainest(sample, learner)).changed(smooth=[], interactions=[])
    (scores,) = InnerValidation(sample, recipe, k_fold(labels, sample.groups, _FOLDS), no_progress).scores()
    if len(weights := scores.weights) < _FEWEST_ROWS:
        return None
    # A class that is ruled out would make every gain infinite.
    scores = replace(scores, log_posteriors=np.maximum(scores.log_posteriors, -30))
    calibrated = log_normalise(scores.calibration("temperature").apply(scores.log_posteriors))
    # Any weights but counts are worth Kish's effective number of rows.
    return replace(
        scores, log_posteriors=calibrated, weights=weights / (unit or weights @ weights / weights.sum())
    )


def _helpful_parts(scores: OutOfFold, times: dict[str, Floats]) -> dict[str, tuple[CycleName, ...]]:
    """Take the part that gains most, add its effects to the scores, and repeat. So a copy adds nothing."""
    log_posteriors, chosen = scores.log_posteriors.copy(), dict[str, tuple[CycleName, ...]]()

    def in_order(name: str) -> tuple[Ints, ScoredTimes]:
        own = times[name][scores.rows]
        order = np.argsort(own, kind="stable")[: np.count_nonzero(~np.isnan(own))]
        return order, ScoredTimes(
            own[order], scores.labels[order], scores.weights[order], log_posteriors[:, order]
        )

    def gain(name: str, part: CycleName) -> float:
        order, scored = in_order(name)
        return scored.gain(CYCLES[part]) if len(order) >= _FEWEST_ROWS else 0

    gains = {(name, part): gain(name, part) for name in times for part in CYCLES}
    for name, part in sorted(gains, key=gains.__getitem__, reverse=True):
        if gains[name, part] > _LEAST_GAIN and (not chosen or gain(name, part) > _LEAST_GAIN):
            order, scored = in_order(name)
            log_posteriors[:, order] = log_normalise(scored.log_posteriors + scored.effects(CYCLES[part]))
            chosen[name] = (*chosen.get(name, ()), part)
    return chosen
