"""`apply_model` predicts a test set, and finds out whether the model had learned any of those rows."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Self

from oddsmith.classifier.leakage.overlap import LEARNED, Overlap, find_overlap
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.recipe.rules import Decision, MaxPosteriorRule
from oddsmith.classifier.table import Table
from oddsmith.classifier.validation.test_set import apply_to_test_set
from oddsmith.engine.progress import Progress
from oddsmith.errors import DataWarning, NotFoundError
from oddsmith.service.compute.tables import open_table
from oddsmith.service.datasets.storage import StoredDataset
from oddsmith.service.db.database import Database
from oddsmith.service.evaluations.data import EvaluationData, metadata_of
from oddsmith.service.jobs.attempt import Attempt
from oddsmith.service.models.store import load_classifier
from oddsmith.service.models.versions import Version


class ModelUnderTest(NamedTuple):
    """A ModelUnderTest is a version with its classifier, and its training rows if they still exist."""

    version: Version
    classifier: Classifier
    training_rows: StoredDataset | None

    @classmethod
    def load(cls, database: Database, version: Version) -> Self:
        return cls(version, load_classifier(database, version.id), version.trained_on.open(database))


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
    model: ModelUnderTest,
    dataset: StoredDataset,
    table: Table,
    decision: Decision | None,
    progress: Progress,
    *,
    weighted: bool,
) -> ModelTest:
    """Predict the test rows, and label them by `decision`, or if that is None by the model's own rule."""
    classifier = model.classifier
    result = apply_to_test_set(classifier, table, progress, weighted=weighted)
    own_rule = classifier.recipe.decision
    overlap, is_known = _overlap(attempt, model, dataset, table)
    return ModelTest(
        model.version,
        classifier,
        EvaluationData(metadata_of(result, decision or own_rule, weighted=weighted), result.outcomes),
        [*overlap.warnings, *result.warnings],
        was_trained_on_it=overlap.is_learned,
        training_rows_are_known=is_known,
        is_under_its_own_rule=decision in (None, own_rule or MaxPosteriorRule()),
    )


def _overlap(
    attempt: Attempt, model: ModelUnderTest, dataset: StoredDataset, table: Table
) -> tuple[Overlap, bool]:
    """Find the test rows that the model learned. Also return whether its training dataset still exists."""
    version, classifier, learned = model
    updates = version.corrections.learned
    if learned is not None:
        with suppress(NotFoundError), open_table(learned, attempt.settings) as trained_on:
            is_same = learned.has_rows_of(dataset)
            return LEARNED if is_same else find_overlap(classifier, trained_on, updates, table), True
    return find_overlap(classifier, None, updates, table), False
