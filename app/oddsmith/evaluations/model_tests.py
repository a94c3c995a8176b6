"""A stored model's predictions for a test set."""

from contextlib import suppress
from dataclasses import dataclass

from oddsmith.classifier.leakage.overlap import TRAINED_ON_THIS_DATA, overlap_warnings
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.recipe.rules import Decision
from oddsmith.classifier.table import Table
from oddsmith.classifier.validation.test_set import apply_to_test_set
from oddsmith.compute.tables import open_table
from oddsmith.datasets.storage import open_dataset
from oddsmith.db.catalog import Entry
from oddsmith.engine.progress import Progress
from oddsmith.errors import NotFoundError, Notice
from oddsmith.evaluations.data import EvaluationData, metadata_of
from oddsmith.evaluations.pairing import have_same_rows
from oddsmith.jobs.attempt import Attempt
from oddsmith.models.store import load_classifier
from oddsmith.models.succession import learned_rows


@dataclass(frozen=True)
class Tested:
    model: Entry
    data: EvaluationData
    warnings: list[Notice]

    @property
    def was_trained_on_it(self) -> bool:
        return any(warning.code == TRAINED_ON_THIS_DATA.code for warning in self.warnings)


def apply_model(
    attempt: Attempt,
    model: Entry,
    dataset_id: str,
    table: Table,
    decision: Decision | None,
    progress: Progress,
) -> Tested:
    """Under this rule, or else its own."""
    classifier = load_classifier(attempt.database, model.id)
    result = apply_to_test_set(classifier, table, progress)
    data = EvaluationData(metadata_of(result, decision or classifier.recipe.decision), result.outcomes)
    return Tested(model, data, [*_overlap(attempt, model, classifier, dataset_id, table), *result.warnings])


def _overlap(
    attempt: Attempt, model: Entry, classifier: Classifier, dataset_id: str, table: Table
) -> list[Notice]:
    own_id, updates = model.summary["dataset"], learned_rows(model)
    if own_id is not None:
        if have_same_rows(attempt.database, own_id, dataset_id):
            return [TRAINED_ON_THIS_DATA]
        with (
            suppress(NotFoundError),
            open_table(open_dataset(attempt.database, own_id), attempt.settings) as trained_on,
        ):
            return overlap_warnings(classifier, trained_on, updates, table)
    return overlap_warnings(classifier, None, updates, table)
