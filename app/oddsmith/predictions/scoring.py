"""The job that scores a stored dataset into a new one, a partition at a time."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from oddsmith.classifier.rules import action_names
from oddsmith.classifier.scoring import Scoring
from oddsmith.compute.tables import open_table
from oddsmith.datasets.storage import DatasetWriter, open_dataset
from oddsmith.db.catalog import MODELS
from oddsmith.errors import InvalidInputError, quoted
from oddsmith.jobs.attempt import Attempt, JobKind
from oddsmith.models.store import load_classifier
from oddsmith.predictions.schemas import ScoreOrder
from oddsmith.tabular.profile import Profiler
from oddsmith.tabular.reading import TableSummary
from oddsmith.tabular.schema import Column

LABEL = "predicted_label"


def _score(order: ScoreOrder, attempt: Attempt) -> None:
    with attempt.database.read() as connection:
        model_id = MODELS.resolve(connection, order.ref)
    classifier = load_classifier(attempt.database, model_id)
    dataset = open_dataset(attempt.database, order.request.dataset)
    decision = order.request.decision or classifier.recipe.decision
    added = [
        Column(LABEL, "category", case_sensitive=classifier.target.case_sensitive),
        *(Column(f"p_{label}", "number") for label in classifier.classes),
    ]
    _require_free(added, dataset.columns)
    names = [column.name for column in (*dataset.columns, *added)]
    rule, actions = classifier.rule(decision), pa.array(action_names(decision, classifier.classes))

    writer, profiler = DatasetWriter(attempt), Profiler(added)
    with open_table(dataset, attempt.settings) as table:
        scoring = Scoring(classifier, table, attempt.progress)
        for rows, log_posteriors in zip(dataset.batches(), scoring, strict=True):
            labels = actions.take(rule.choose(log_posteriors, classifier.estimator.posterior.log_priors))
            scores = [labels.dictionary_encode(), *map(pa.array, np.exp(log_posteriors))]
            batch = pa.RecordBatch.from_arrays([*rows.columns, *scores], names)
            profiler.add(batch.select(names[-len(added) :]))
            writer.write(batch)
    origin = {"format": "scored", "dataset": dataset.id, "model": model_id}
    writer.finish(
        TableSummary(
            [*dataset.columns, *profiler.columns()], dataset.row_count, {**origin}, scoring.warnings
        ),
        order.request.name,
    )


SCORE = JobKind("score", ScoreOrder, _score)


def _require_free(added: Sequence[Column], existing: Sequence[Column]) -> None:
    taken = {column.name for column in existing}
    for column in added:
        if column.name in taken:
            raise InvalidInputError(
                "column_exists",
                f"The dataset already has a column {quoted(column.name)}, which scoring would add. "
                "Score the original dataset, or rename the column.",
            )
