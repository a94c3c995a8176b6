"""Predictions for a dataset's own rows, each from a fit that left it out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from oddsmith.classifier.leakage.splits import shared_across_splits
from oddsmith.classifier.leakage.target import leaking_columns
from oddsmith.classifier.learners.registry import allowed_learners
from oddsmith.classifier.recipe.defaults import completed
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.resampling import Resampling, default_resampling, unused_rows
from oddsmith.classifier.table import Table
from oddsmith.classifier.task.directions import check_directions
from oddsmith.classifier.task.frequency_tables import is_table_of_counts
from oddsmith.classifier.task.task import Task, open_task
from oddsmith.classifier.validation.held_out import HeldOut, hold_out
from oddsmith.classifier.validation.leave_one_out import leave_one_out
from oddsmith.classifier.validation.outer_splits import outer_splits
from oddsmith.classifier.validation.result import ValidationResult
from oddsmith.engine.arrays import Ints
from oddsmith.engine.folds import Folds
from oddsmith.engine.outcomes import Outcomes
from oddsmith.engine.progress import Progress, no_progress, stages
from oddsmith.engine.resampling import subsample_training
from oddsmith.errors import InvalidInputError, Notice, TooLargeError

MAX_STORED_SCORES = 1_000_000_000

_POOLED_RANKING = Notice(
    "pooled_ranking",
    "Leave-one-out ranks scores of different fits together, and each fit leans away from the class left out, "
    'so "auc" and the curves are biased. For those, use "kfold".',
)
_UNWEIGHTED_METRICS = Notice(
    "unweighted_metrics",
    "The rows look like a table of counts, but each is held out whole and counts once in the metrics, which "
    "therefore say little. To evaluate, upload a row for each observation.",
)


def cross_validate(
    table: Table,
    recipe: Recipe,
    resampling: Resampling | None = None,
    train_sizes: Sequence[int] | None = None,
    progress: Progress = no_progress,
) -> ValidationResult:
    resampling = resampling or default_resampling(recipe.ordered)
    if resampling.method == "leave_one_out":
        _refuse_refinements(recipe, train_sizes)
    task = open_task(table, recipe, resampling)
    if task.recipe.algorithm != "auto":
        task = replace(task, recipe=completed(task.recipe, task.feature_columns, task.recipe.algorithm))
    splits = outer_splits(task, recipe, resampling)
    task, repeats = splits.task, splits.repeats
    warnings = [*task.warnings, *check_directions(task), *leaking_columns(task)]
    warnings += _method_warnings(task, resampling)
    curve, progress = [], task.encode_texts(progress)
    if repeats is None:
        found = [leave_one_out(task, progress)]
        warnings += shared_across_splits(task, None, found[0].fingerprints)
    else:
        _limit_scores(repeats, len(task.classes))
        sizes = _checked_sizes(train_sizes or (), repeats)
        steps = stages(progress, (len(sizes) + 1) * len(repeats))
        found = [hold_out(task, each, next(steps), fingerprint=each is repeats[0]) for each in repeats]
        warnings += shared_across_splits(task, repeats[0], found[0].fingerprints)
        warnings += unused_rows(repeats, task.labels)
        seed = getattr(resampling, "seed", 0)
        for size in sizes:
            smaller = [_with_fewer_rows(task, each, size, seed, next(steps)) for each in repeats]
            curve.append((size, _outcomes(task, smaller, splits.groups)))
    warnings += dict.fromkeys(warning for each in found for warning in each.warnings)
    outcomes = _outcomes(task, found, splits.groups)
    return ValidationResult(
        task.target.name,
        task.classes,
        [],
        task.recipe.positive_class,
        outcomes,
        splits.recipe,
        splits.resampling,
        curve,
        warnings,
    )


def _method_warnings(task: Task, resampling: Resampling) -> Iterator[Notice]:
    if resampling.method == "leave_one_out":
        yield _POOLED_RANKING
    if is_table_of_counts(task):
        yield _UNWEIGHTED_METRICS


def _refuse_refinements(recipe: Recipe, train_sizes: Sequence[int] | None) -> None:
    if recipe.is_tuned or recipe.is_calibrated or train_sizes:
        raise InvalidInputError(
            "invalid_resampling",
            '"leave_one_out" would repeat tuning, "calibration" or "train_sizes" for every row. Name the '
            '"algorithm" and leave out "auto" and those fields, or use "kfold".',
        )


def _limit_scores(repeats: Sequence[Folds], classes: int) -> None:
    tested = sum(each.test_size() for each in repeats)
    if tested * classes > MAX_STORED_SCORES:
        raise TooLargeError(
            "evaluation_too_large",
            f"{tested:,} predictions of {classes} classes are more than the {MAX_STORED_SCORES:,} "
            'scores that an evaluation may keep. Lower "repeats", or use "holdout".',
        )


def _checked_sizes(sizes: Sequence[int], repeats: Sequence[Folds]) -> list[int]:
    if not sizes:
        return []
    most = min(int(each.training_sizes().min()) for each in repeats)
    if max(sizes) > most:
        raise InvalidInputError(
            "invalid_train_sizes",
            f'"train_sizes" has {max(sizes):,}, but the most that every split can give is {most:,}.',
        )
    return sorted(set(sizes))


def _with_fewer_rows(task: Task, folds: Folds, size: int, seed: int, progress: Progress) -> HeldOut:
    """A point of the learning curve: every split, trained on only `size` of its rows."""
    smaller = (
        subsample_training(folds, split, task.labels, size, seed, task.times) for split in folds.splits
    )
    steps = stages(progress, len(folds.splits))
    return HeldOut.joined([hold_out(task, each, step) for each, step in zip(smaller, steps, strict=True)])


def _outcomes(task: Task, repeats: list[HeldOut], groups: Ints | None) -> Outcomes:
    found = HeldOut.joined(repeats)
    counts = [len(each.train_rows) for each in repeats]
    has_likelihoods = all(learner.is_generative for learner in allowed_learners(task.recipe))
    return Outcomes(
        rows=found.rows,
        actual=task.labels[found.rows],
        split=found.splits if sum(counts) > 1 else None,
        groups=None if groups is None else groups[found.rows],
        log_posteriors=found.log_posteriors,
        repeat=np.repeat(np.arange(len(counts)), counts),
        fold=np.concatenate([np.arange(count) for count in counts]),
        train_rows=found.train_rows,
        log_priors=found.log_priors if has_likelihoods else None,
    )
