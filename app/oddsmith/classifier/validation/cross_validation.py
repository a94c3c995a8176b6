"""Cross-validation predicts a dataset's own rows, each by a fit that left it out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from oddsmith.classifier.leakage.splits import may_share_features, shared_across_splits
from oddsmith.classifier.leakage.target import leaking_columns
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.resampling import (
    KFold,
    Resampling,
    default_resampling,
    make_folds,
    unused_rows,
)
from oddsmith.classifier.recipe.resolving import allowed_learners, completed
from oddsmith.classifier.table import Table, find_column
from oddsmith.classifier.task.directions import check_directions
from oddsmith.classifier.task.duplicates import with_duplicates_together
from oddsmith.classifier.task.frequency_tables import observation_weight_of
from oddsmith.classifier.task.opening import open_task
from oddsmith.classifier.task.subjects import read_groups
from oddsmith.classifier.task.task import Task
from oddsmith.classifier.task.unlabelled import unlabelled_warnings
from oddsmith.classifier.validation.held_out import (
    HeldOut,
    ValidationResult,
    hold_out,
    leave_one_out,
    ranks_fairly,
)
from oddsmith.classifier.validation.shared_counts import SharedCounts, may_share_counts
from oddsmith.classifier.validation.weighting import with_weights
from oddsmith.engine.arrays import Ints
from oddsmith.engine.dependence import lies_within
from oddsmith.engine.folds import Folds
from oddsmith.engine.metrics.experiment import Outcomes
from oddsmith.engine.progress import Progress, no_progress, stages
from oddsmith.engine.resampling import balanced_sample, count_units, k_fold, number_groups, subsample_training
from oddsmith.errors import DataWarning, InvalidInputError, TooLargeError, quoted

MAX_STORED_SCORES = 1_000_000_000
_ROWS_THAT_SHOW_A_BIAS = 20_000
# With fewer distinct rows than this share, an interval that counted every copy would be clearly too narrow.
_INDEPENDENT_SHARE = 2 / 3
_FEWEST_FOLDS = 3


def cross_validate(
    table: Table,
    recipe: Recipe,
    resampling: Resampling | None = None,
    train_sizes: Sequence[int] | None = None,
    progress: Progress = no_progress,
    *,
    weighted: bool = True,
) -> ValidationResult:
    """Cross-validate a recipe on a table, with a learning curve if `train_sizes` are given.

    If `weighted`, the predictions carry the recipe's weights, and a table of counts has its observations
    split.
    """
    resampling = resampling or default_resampling(recipe.ordered)
    if resampling.method == "leave_one_out":
        _refuse_refinements(recipe, train_sizes)
    task = open_task(table, recipe, resampling)
    if task.recipe.algorithm != "auto":
        task = replace(task, recipe=completed(task.recipe, task.feature_columns, task.recipe.algorithm))
    weight, unit = (task.weight, observation_weight_of(task)) if weighted else (None, None)
    counts = SharedCounts.of(task, unit) if unit and may_share_counts(task, resampling) else None
    if counts is None:
        splits = _outer_splits(task, recipe, resampling)
    else:
        repeats = make_folds(resampling, counts.labels, None, ordered=False)
        splits = _OuterSplits(task, task.recipe, resampling, repeats, None)
    task = splits.task
    warnings = [*unlabelled_warnings(task, task.recipe), *task.warnings]
    warnings += [*check_directions(task), *leaking_columns(task)]
    progress, sizes = task.encode_texts(progress), _checked_sizes(train_sizes or (), splits.repeats or ())
    run = (
        _run_rows(splits, sizes, progress) if counts is None else _run_counts(counts, splits, sizes, progress)
    )
    warnings += [*run.warnings, *dict.fromkeys(warning for each in run.whole for warning in each.warnings)]

    def outcomes_of(found: list[HeldOut]) -> Outcomes:
        outcomes = _outcomes(task, found, splits.groups)
        if weight is None or task.weights is None or counts is not None:
            return outcomes
        return with_weights(outcomes, task.weights, weight, unit)

    outcomes = outcomes_of(run.whole)
    return ValidationResult(
        task.target.name,
        task.classes,
        [],
        task.recipe.positive_class,
        outcomes,
        splits.recipe,
        splits.resampling,
        [(size, outcomes_of(found)) for size, found in run.curve],
        warnings,
        weight_column=None if weight is None else weight.name,
        can_rank=not _must_pool(outcomes, splits)
        or ranks_fairly(outcomes, lambda: _stratified_outcomes(task, counts, weighted=weighted)),
    )


@dataclass(frozen=True)
class _OuterSplits:
    """_OuterSplits holds the folds of each repeat, and the recipe and resampling that reproduce them.

    `repeats` is None for leave-one-out by row. `groups` has each row's group if the confidence intervals must
    allow for groups, and is otherwise None.
    """

    task: Task
    recipe: Recipe
    resampling: Resampling
    repeats: list[Folds] | None
    groups: Ints | None


def _outer_splits(task: Task, asked: Recipe, resampling: Resampling) -> _OuterSplits:
    """Make the splits, keeping groups and copies of rows together.

    Groups that were detected, and not asked for, apply only to random splits. They never override a fold
    column or the rows' order.
    """
    is_given = resampling.method in ("column", "forward") or task.recipe.ordered
    if not is_given or task.recipe.has_inner_splits:
        task = with_duplicates_together(task)
    recipe, fold_codes = task.recipe, None
    groups = task.subjects if is_given or resampling.method == "leave_one_out" else task.groups
    if resampling.method == "column":
        fold_codes = read_groups(task.table, find_column(task.table, resampling.column, "resampling.column"))
    if is_given and groups is not None and not asked.group_column:
        rows = task.labels >= 0
        if fold_codes is None or not lies_within(groups[rows], fold_codes[rows]):
            recipe, groups = recipe.changed(group_column=None), None
    elif isinstance(resampling, KFold) and "folds" not in resampling.model_fields_set and groups is not None:
        most = _most_folds(task.labels, groups, resampling.folds, is_asked=bool(asked.group_column))
        resampling = resampling.model_copy(update={"folds": most})
    try:
        repeats = make_folds(resampling, task.labels, groups, recipe.ordered, fold_codes, task.times)
    except InvalidInputError as error:
        if is_given or groups is None:
            raise
        raise InvalidInputError(error.code, error.detail + _how_to_ungroup(asked, recipe)) from None
    if groups is not None and task.subjects is None:
        has_many_copies = count_units(task.labels, groups) < _INDEPENDENT_SHARE * task.labelled_count
        groups = groups if has_many_copies else None
    return _OuterSplits(task, recipe, resampling, repeats, groups)


def _most_folds(labels: Ints, groups: Ints, usual: int, *, is_asked: bool) -> int:
    """Return the number of folds: `usual`, or fewer if there are too few groups to give each two classes."""
    units = count_units(labels, groups)
    if units >= (usual if is_asked else 2 * usual):
        return usual
    pairs = np.unique(np.column_stack([number_groups(labels, groups), labels[labels >= 0]]), axis=0)
    with_second_class = int(np.sort(np.bincount(pairs[:, 1]))[-2])
    return max(min(max(with_second_class, _FEWEST_FOLDS), units, usual), 2)


def _how_to_ungroup(asked: Recipe, recipe: Recipe) -> str:
    advice = ""
    if recipe.group_column and not asked.group_column:
        advice = (
            f' The groups are those of {quoted(recipe.group_column)}: for none, set "group_column" to false.'
        )
    if recipe.duplicates == "together":
        advice += ' Copies of a row are one group, unless "duplicates" is "independent".'
    return advice


class _Results(NamedTuple):
    """_Results holds each repeat's results, those at each size of a learning curve, and the warnings."""

    whole: list[HeldOut]
    curve: list[tuple[int, list[HeldOut]]]
    warnings: list[DataWarning]


def _run_rows(splits: _OuterSplits, sizes: Sequence[int], progress: Progress) -> _Results:
    task, repeats, seed = splits.task, splits.repeats, getattr(splits.resampling, "seed", 0)
    if repeats is None:
        found = [leave_one_out(task, progress)]
        return _Results(found, [], shared_across_splits(task, None, found[0].fingerprints))
    _limit_scores(repeats, len(task.classes))
    steps = stages(progress, (len(sizes) + 1) * len(repeats))
    checked = repeats[0] if may_share_features(task) else None
    found = [hold_out(task, each, next(steps), fingerprint=each is checked) for each in repeats]
    warnings = shared_across_splits(task, repeats[0], found[0].fingerprints)
    curve = [
        (size, [_with_fewer_rows(task, each, size, seed, next(steps)) for each in repeats]) for size in sizes
    ]
    return _Results(found, curve, [*warnings, *unused_rows(repeats, task.labels)])


def _run_counts(
    counts: SharedCounts, splits: _OuterSplits, sizes: Sequence[int], progress: Progress
) -> _Results:
    repeats, seed = splits.repeats, getattr(splits.resampling, "seed", 0)
    if repeats is None:
        return _Results([counts.leave_one_out(progress)], [], [])
    _limit_scores(repeats, len(counts.task.classes))
    steps = stages(progress, len(sizes) + 1)
    curve = [(size, counts.hold_out(repeats, next(steps), size, seed)) for size in sizes]
    return _Results(counts.hold_out(repeats, next(steps)), curve, [])


def _must_pool(outcomes: Outcomes, splits: _OuterSplits) -> bool:
    """Say whether an AUC must pool the splits: in leave-one-out, or if each split tests only one class."""
    if splits.resampling.method == "leave_one_out":
        return True
    if outcomes.split is None or splits.recipe.ordered or splits.resampling.method == "forward":
        return False
    one_of_each = np.empty(outcomes.split_count, outcomes.actual.dtype)
    one_of_each[outcomes.split] = outcomes.actual
    return bool((one_of_each[outcomes.split] == outcomes.actual).all())


def _stratified_outcomes(task: Task, counts: SharedCounts | None, *, weighted: bool) -> Outcomes:
    """Cross-validate on up to ten stratified folds, for an unbiased AUC. A large table is sampled."""
    if counts is None and len(task.labels) > _ROWS_THAT_SHOW_A_BIAS:
        task = task.take(balanced_sample(task.labels, _ROWS_THAT_SHOW_A_BIAS))
    labels = task.labels if counts is None else counts.labels
    (folds,) = k_fold(labels, task.groups, int(np.clip(count_units(labels, task.groups) // 4, 2, 10)))
    if counts is not None:
        return _outcomes(task, counts.hold_out([folds], no_progress), None)
    outcomes = _outcomes(task, [hold_out(task, folds, no_progress)], None)
    return (
        replace(outcomes, weights=task.weights[outcomes.rows])
        if weighted and task.weights is not None
        else outcomes
    )


def _refuse_refinements(recipe: Recipe, train_sizes: Sequence[int] | None) -> None:
    if recipe.is_tuned or recipe.is_calibrated or recipe.half_life or train_sizes:
        raise InvalidInputError(
            "invalid_resampling",
            '"leave_one_out" would repeat tuning, "calibration", "half_life" or "train_sizes" for every row. '
            'Name the "algorithm", set "calibration" to "none", and leave out the others. Or use "kfold".',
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
    """Run every split with only `size` of its training rows, for one point of the learning curve."""
    smaller = (
        subsample_training(folds, split, task.labels, size, seed, task.times) for split in folds.splits
    )
    steps = stages(progress, len(folds.splits))
    return HeldOut.joined([hold_out(task, each, step) for each, step in zip(smaller, steps, strict=True)])


def _outcomes(task: Task, repeats: list[HeldOut], groups: Ints | None) -> Outcomes:
    """Join the repeats' outcomes, and give them the rows' groups."""
    found = Outcomes.joined([each.outcomes for each in repeats])
    counts = [each.outcomes.split_count for each in repeats]
    has_likelihoods = all(learner.is_generative for learner in allowed_learners(task.recipe))
    return replace(
        found,
        split=found.split if sum(counts) > 1 else None,
        groups=None if groups is None else groups[found.rows],
        repeat=np.repeat(np.arange(len(counts)), counts),
        fold=np.concatenate([np.arange(count) for count in counts]),
        log_priors=found.log_priors if has_likelihoods else None,
    )
