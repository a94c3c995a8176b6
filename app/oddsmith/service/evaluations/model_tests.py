"""`apply_model` predicts a test set, and finds out whether the model had learned any of those rows."""

from contextlib import suppress
from dataclasses import dataclass

from oddsmith.classifier.leakage.overlap import LEARNED, Overlap, find_overlap
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.recipe.rules import Decision, MaxPosteriorRule
from oddsmith.classifier.table import Table
from oddsmith.classifier.validation.test_set import apply_to_test_set
from oddsmith.engine.progress import Progress
from oddsmith.errors import DataWarning, NotFoundError
from oddsmith.service.evaluations.comparison import have_same_rows
from oddsmith.service.evaluations.data import EvaluationData, metadata_of
from oddsmith.service.jobs.attempt import Attempt
from oddsmith.service.models.evidence import training_table
from oddsmith.service.models.store import load_classifier
from oddsmith.service.models.versions import Version


@dataclass(frozen=True)
class ModelTest:
    """A ModelTest holds one model's predictions for a test set, and what a gate must know about them."""

    model: Version
    classifier: Classifier
    data: EvaluationData
    warnings: list[DataWarning]
    was_trained_on_it: bool
    """`was_trained_on_it` is true if the model learned some test rows, or near copies of them."""
    training_rows_are_known: bool
    """`training_rows_are_known` is false if the model was imported, or its dataset has been deleted."""
    is_under_its_own_rule: bool

    @property
    def absent_features(self) -> list[str]:
        return [each.column for each in self.warnings if each.code == "missing_feature" and each.column]


def apply_model(
    attempt: Attempt,
    model: Version,
    dataset_id: str,
    table: Table,
    decision: Decision | None,
    progress: Progress,
    *,
    weighted: bool,
) -> ModelTest:
    """Predict the test rows, and label them by `decision`, or if that is None by the model's own rule."""
    classifier = load_classifier(attempt.database, model.id)
    result = apply_to_test_set(classifier, table, progress, weighted=weighted)
    own_rule = classifier.recipe.decision
    overlap, is_known = _overlap(attempt, model, classifier, dataset_id, table)
    return ModelTest(
        model,
        classifier,
        EvaluationData(metadata_of(result, decision or own_rule, weighted=weighted), result.outcomes),
        [*overlap.warnings, *result.warnings],
        was_trained_on_it=overlap.is_learned,
        training_rows_are_known=is_known,
        is_under_its_own_rule=decision in (None, own_rule or MaxPosteriorRule()),
    )


def _overlap(
    attempt: Attempt, model: Version, classifier: Classifier, dataset_id: str, table: Table
) -> tuple[Overlap, bool]:
    """Find the test rows that the model learned. Also return whether its training dataset still exists."""
    own_id, updates = model.trained_on.id, model.corrections.learned
    if own_id is not None and have_same_rows(attempt.database, own_id, dataset_id):
        return LEARNED, True
    with suppress(NotFoundError), training_table(attempt, model.trained_on) as trained_on:
        if trained_on is not None:
            return find_overlap(classifier, trained_on, updates, table), True
    return find_overlap(classifier, None, updates, table), False
