"""This module applies a classifier to a labelled dataset that it was not trained on."""

from collections.abc import Sequence

import numpy as np

from oddsmith.classifier.inference.alignment import aligned
from oddsmith.classifier.inference.matching import Misspellings, match_columns
from oddsmith.classifier.inference.scoring import Scoring
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.table import Table
from oddsmith.classifier.task.checks import missing_target
from oddsmith.classifier.task.subjects import read_groups
from oddsmith.classifier.task.targets import MAX_CLASSES, read_labels
from oddsmith.classifier.validation.held_out import ValidationResult
from oddsmith.classifier.validation.weighting import filled_column, read_weights
from oddsmith.engine.arrays import Ints
from oddsmith.engine.metrics.experiment import Outcomes
from oddsmith.engine.progress import Progress, no_progress
from oddsmith.errors import DataWarning, InvalidInputError, listed, quoted
from oddsmith.tabular.names import find_name


def apply_to_test_set(
    classifier: Classifier, table: Table, progress: Progress = no_progress, *, weighted: bool = True
) -> ValidationResult:
    """Predict a table's labelled rows. If `weighted`, the model's weight column gives their weights."""
    table = aligned(table, classifier, needs_target=True)
    names = [column.name for column in table.columns]
    if find_name(classifier.target.name, names) is None:
        raise InvalidInputError(
            "unknown_column",
            f"The dataset has no column {quoted(classifier.target.name)}, the model's target, to "
            f"test against. Its columns are {listed(names, 20)}.",
        )
    labels = read_labels(table, classifier.target.name, classifier.classes, classifier.target, most=None)
    rows, unseen = np.flatnonzero(labels.codes >= 0), labels.classes[len(classifier.classes) :]
    _require_testable(labels.column.name, labels.codes[rows], classifier.classes, unseen)
    scoring = Scoring(classifier, table, progress)
    log_posteriors = scoring.log_posteriors()
    warnings = [*scoring.warnings, *missing_target(labels.column, labels.codes >= 0)]
    if unseen:
        message = f"The model never saw the labels {listed(unseen)}. Their rows count as errors."
        warnings.append(DataWarning("unseen_label", message, labels.column.name))

    outcomes = Outcomes(
        rows=rows,
        actual=labels.codes[rows],
        groups=_groups(table, classifier.recipe.group_column or None, rows),
        log_posteriors=log_posteriors.take(rows, axis=1),
        train_rows=np.array([classifier.row_count]),
        log_priors=classifier.posterior.log_priors if classifier.is_generative else None,
    )
    weight = filled_column(table, classifier.recipe.weight_column or None) if weighted else None
    if weighted and weight is None and classifier.weight is not None:
        wanted = [classifier.weight.name, classifier.target.name, *classifier.columns]
        Misspellings(wanted[:1]).refuse(match_columns(table, dict.fromkeys(wanted))[1], "The dataset")
    if weight is not None:
        features = list(match_columns(table, classifier.columns)[0].values())
        outcomes = read_weights(outcomes, table, weight, labels.column.name, features)
    return ValidationResult(
        labels.column.name,
        classifier.classes,
        unseen,
        classifier.positive_class,
        outcomes,
        classifier.recipe,
        warnings=warnings,
        weight_column=None if weight is None else weight.name,
    )


def _groups(table: Table, name: str | None, rows: Ints) -> Ints | None:
    """Return the groups of these rows, or None if no two share one, since they are then independent."""
    if (column := filled_column(table, name)) is None:
        return None
    codes = read_groups(table, column)[rows]
    return codes if np.bincount(codes + 1)[1:].max(initial=0) > 1 else None


def _require_testable(target: str, actual: Ints, classes: Sequence[str], unseen: Sequence[str]) -> None:
    if not len(actual):
        raise InvalidInputError(
            "no_rows", f"No row has a value in the target {quoted(target)}, so none can be tested."
        )
    if len(unseen) > MAX_CLASSES:
        raise InvalidInputError(
            "too_many_classes",
            f"Column {quoted(target)} has {len(unseen):,} labels that the model never saw. Is "
            "this the right dataset?",
        )
    if actual.min() >= len(classes):
        raise InvalidInputError(
            "no_known_label",
            f"The labels in {quoted(target)}, {listed(unseen)}, are none of the model's classes, "
            f"{listed(classes)}. Test on rows that are labelled as its training rows were.",
        )
