"""A stored model's predictions for a test set."""

from contextlib import suppress
from dataclasses import dataclass

from oddsmith.classifier.leakage.overlap import LEARNED, Overlap, find_overlap
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.recipe.rules import Decision, MaxPosteriorRule
from oddsmith.classifier.table import Table
from oddsmith.classifier.validation.test_set import apply_to_test_set
from oddsmith.engine.progress import Progress
from oddsmith.errors import DataWarning, NotFoundError
from oddsmith.service.compute.tables import open_table
from oddsmith.service.datasets.storage import open_dataset
from oddsmith.service.db.catalog import Entry
from oddsmith.service.evaluations.data import EvaluationData, metadata_of
from oddsmith.service.evaluations.pairing import have_same_rows
from oddsmith.service.jobs.attempt import Attempt
from oddsmith.service.models.store import load_classifier
from oddsmith.service.models.versions import Version


@dataclass(frozen=True)
class Tested:
    model: Entry
    classifier: Classifier
    data: EvaluationData
    warnings: list[DataWarning]
    was_trained_on_it: bool
    training_rows_are_known: bool
    is_under_its_own_rule: bool

    @property
    def absent_features(self) -> list[str]:
        return [each.column for each in self.warnings if each.code == "missing_feature" and each.column]


def apply_model(
    attempt: Attempt,
    model: Entry,
    dataset_id: str,
    table: Table,
    decision: Decision | None,
    progress: Progress,
    *,
    weighted: bool,
) -> Tested:
    """Under this rule, or else its own."""
    classifier = load_classifier(attempt.database, model.id)
    result = apply_to_test_set(classifier, table, progress, weighted=weighted)
    own_rule = classifier.recipe.decision
    overlap, is_known = _overlap(attempt, model, classifier, dataset_id, table)
    return Tested(
        model,
        classifier,
        EvaluationData(metadata_of(result, decision or own_rule, weighted=weighted), result.outcomes),
        [*overlap.warnings, *result.warnings],
        was_trained_on_it=overlap.is_learned,
        training_rows_are_known=is_known,
        is_under_its_own_rule=decision in (None, own_rule or MaxPosteriorRule()),
    )


def _overlap(
    attempt: Attempt, model: Entry, classifier: Classifier, dataset_id: str, table: Table
) -> tuple[Overlap, bool]:
    """Look for these rows among those that the model learned, and say whether those were still there."""
    version = Version.of(model)
    own_id, updates = version.trained_on.id, version.corrections.learned
    if own_id is not None:
        if have_same_rows(attempt.database, own_id, dataset_id):
            return LEARNED, True
        with (
            suppress(NotFoundError),
            open_table(open_dataset(attempt.database, own_id), attempt.settings) as trained_on,
        ):
            return find_overlap(classifier, trained_on, updates, table), True
    return find_overlap(classifier, None, updates, table), False
