"""The signs, within one dataset, that results on its held-out rows are too good."""

from oddsmith.classifier.leakage.duplicates import duplicates_across_splits, near_copies
from oddsmith.classifier.leakage.groups import group_candidates, possible_group
from oddsmith.classifier.leakage.split_sample import SplitSample
from oddsmith.classifier.selection.inner_folds import inner_folds
from oddsmith.classifier.task.task import Task
from oddsmith.engine.arrays import Ints
from oddsmith.engine.folds import Folds
from oddsmith.engine.resampling import k_fold
from oddsmith.errors import DataWarning
from oddsmith.tabular.schema import Column

_FOLDS = 10


def shared_across_splits(task: Task, folds: Folds | None, fingerprints: Ints) -> list[DataWarning]:
    """With no folds, each row is tested against all the others, which is much like ten folds."""
    candidates = group_candidates(task.table.columns, task.recipe, task.texts)
    if folds is None and task.duplicates is not None:  # a row's copies were left out with it
        folds = k_fold(task.labels, task.duplicates, _FOLDS)[0]
    sample = _sample(
        task, [*task.feature_columns, *candidates], folds or k_fold(task.labels, None, _FOLDS)[0]
    )
    copies = duplicates_across_splits(fingerprints, folds, task.labels) if may_share_features(task) else []
    groups = possible_group(sample, candidates, task.recipe)
    return [*(copies or near_copies(sample.without(groups), task.feature_columns, task.texts)), *groups]


def groups_across_inner_folds(task: Task) -> list[DataWarning]:
    """They flatter the candidates of tuning, and make a calibration too sure."""
    candidates = group_candidates(task.table.columns, task.recipe, task.texts)
    if not (candidates and (task.recipe.compares_candidates or task.recipe.is_calibrated)):
        return []
    return [
        warning
        for folds in inner_folds(task)
        for warning in possible_group(_sample(task, candidates, folds), candidates, task.recipe)
    ]


def may_share_features(task: Task) -> bool:
    """Say whether rows may have equal features although the search for copies left none across the splits.

    They may if the recipe has fewer columns than that search compared, or if texts have the same words.
    """
    features = {column.name for column in task.feature_columns}
    is_settled = task.compared_columns is not None and task.compared_columns <= features
    return not is_settled or task.duplicates is not None or bool(task.texts)


def _sample(task: Task, columns: list[Column], folds: Folds) -> SplitSample:
    pairs = {column.name: (column, column) for column in columns}
    return SplitSample.of(task.table, list(pairs.values()), task.texts, task.labels, folds)
