"""The job that scores a stored dataset into a new one, a partition at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from oddsmith.classifier.inference.reasons import find_reasons
from oddsmith.classifier.inference.scoring import Scoring
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.recipe.rules import action_names
from oddsmith.compute.tables import open_table
from oddsmith.datasets.storage import DatasetWriter, DraftChunks, open_dataset
from oddsmith.db.catalog import MODELS
from oddsmith.engine.arrays import Floats
from oddsmith.engine.data import Inputs
from oddsmith.engine.decisions import Rule
from oddsmith.errors import InvalidInputError, quoted
from oddsmith.jobs.attempt import Attempt, JobKind
from oddsmith.models.store import load_classifier
from oddsmith.predictions.schemas import ScoreOrder
from oddsmith.tabular.formats.source import ReadAs
from oddsmith.tabular.ingest.table import TableSummary
from oddsmith.tabular.profiling.profiler import Profiler
from oddsmith.tabular.schema import Column

LABEL = "predicted_label"


@dataclass(frozen=True)
class _Annotator:
    """It runs where each partition is scored, so that the rows never pass through the job's own process."""

    chunks: DraftChunks
    rule: Rule
    actions: list[str]
    classifier: Classifier
    reasons: int

    def store(
        self, log_posteriors: Floats, inputs: Inputs, chunk: int, rows: pa.RecordBatch
    ) -> pa.RecordBatch:
        """Stores the rows with their label, posteriors and reasons, and gives those columns alone."""
        chosen = self.rule.choose(log_posteriors, self.classifier.posterior.log_priors)
        scores = [
            pa.array(self.actions).take(chosen).dictionary_encode(),
            *map(pa.array, np.exp(log_posteriors)),
        ]
        if self.reasons:
            names = pa.array(self.classifier.columns, pa.string())
            found = find_reasons(self.classifier, inputs, log_posteriors, chosen, self.reasons).columns
            padded = np.pad(found, ((0, 0), (0, self.reasons - found.shape[1])), constant_values=-1)
            scores += [names.take(pa.array(own, mask=own < 0)).dictionary_encode() for own in padded.T]
        self.chunks.store(chunk, _unnamed([*rows.columns, *scores]))
        return _unnamed(scores)


def _unnamed(arrays: list[pa.Array]) -> pa.RecordBatch:
    """A dataset's names are in its summary, not in its chunks."""
    return pa.RecordBatch.from_arrays(arrays, [""] * len(arrays))


def _score(order: ScoreOrder, attempt: Attempt) -> None:
    with attempt.database.read() as connection:
        model_id = MODELS.resolve(connection, order.ref)
    classifier = load_classifier(attempt.database, model_id)
    dataset = open_dataset(attempt.database, order.request.dataset)
    decision = order.request.decision or classifier.recipe.decision
    reasons = order.request.reasons or 0
    added = [
        Column(LABEL, "category", case_sensitive=classifier.target.case_sensitive),
        *(Column(f"p_{label}", "number") for label in classifier.classes),
        *(Column(f"reason_{rank + 1}", "category", case_sensitive=True) for rank in range(reasons)),
    ]
    _require_free(added, dataset.columns)
    writer, profiler = DatasetWriter(attempt), Profiler(added)
    annotator = _Annotator(
        writer.chunks,
        classifier.rule(decision),
        action_names(decision, classifier.classes),
        classifier,
        reasons,
    )
    with open_table(dataset, attempt.settings) as table:
        scoring = Scoring(classifier, table, attempt.progress)
        rows = table.read([column.name for column in dataset.columns])
        for scores in scoring.apply(annotator.store, list(range(len(dataset.chunk_sizes))), rows):
            profiler.add(scores)
    origin: ReadAs = {"format": "scored", "dataset": dataset.id, "model": model_id}
    columns = [*dataset.columns, *profiler.columns()]
    summary = TableSummary(columns, dataset.row_count, origin, scoring.warnings)
    writer.finish(summary, dataset.chunk_sizes, order.request.name)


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
