"""This job scores a stored dataset into a new one, a partition at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from oddsmith.classifier.inference.alignment import in_pieces
from oddsmith.classifier.inference.explaining import find_reasons
from oddsmith.classifier.inference.scoring import Scoring
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.recipe.rules import action_names
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.data import Inputs
from oddsmith.engine.decisions import Rule, top_classes
from oddsmith.errors import InvalidInputError, quoted
from oddsmith.service.compute.tables import open_table
from oddsmith.service.datasets.storage import open_dataset
from oddsmith.service.datasets.writing import DatasetWriter, DraftChunks
from oddsmith.service.db.catalog import MODELS
from oddsmith.service.jobs.attempt import Attempt, JobKind, RefPayload
from oddsmith.service.models.store import load_classifier
from oddsmith.service.predictions.schemas import ScoreRequest
from oddsmith.service.traffic.layout import PREDICTED_LABEL
from oddsmith.tabular.formats.base import ReadAs
from oddsmith.tabular.ingest.table import TableSummary
from oddsmith.tabular.profiler import Profiler
from oddsmith.tabular.schema import Column


@dataclass(frozen=True)
class _Annotator:
    """An _Annotator adds the columns of predictions to each partition, and stores that as a chunk.

    It runs where the partition is scored, so that on a cluster the rows never pass through the job's process.
    """

    rule: Rule
    actions: list[str]
    classifier: Classifier
    reasons: int
    top: int | None

    def columns(self, prefix: str) -> list[Column]:
        """List the columns that `store` adds."""
        classes = self.classifier.classes
        labels = partial(Column, type="category", case_sensitive=self.classifier.target.case_sensitive)
        columns = [labels(PREDICTED_LABEL)]
        if self.top is None:
            columns += (Column(f"p_{label}", "number") for label in classes)
        else:
            for rank in range(1, min(self.top, len(classes)) + 1):
                columns += [labels(f"class_{rank}"), Column(f"probability_{rank}", "number")]
        ranks = range(1, self.reasons + 1)
        columns += (Column(f"reason_{rank}", "category", case_sensitive=True) for rank in ranks)
        return [replace(column, name=prefix + column.name) for column in columns]

    def store(
        self, chunks: DraftChunks, log_posteriors: Floats, inputs: Inputs, chunk: int, rows: pa.RecordBatch
    ) -> pa.RecordBatch:
        """Store the rows with their label, posteriors and reasons. Return the added columns alone."""
        chosen = self.rule.choose(log_posteriors, self.classifier.posterior.log_priors)
        scores = [_levels(self.actions, chosen)]
        if self.top is None:
            scores += map(pa.array, np.exp(log_posteriors))
        else:
            for classes, posteriors in zip(*top_classes(log_posteriors, self.top), strict=True):
                scores += [_levels(self.classifier.classes, classes), pa.array(posteriors)]
        if self.reasons:
            found = find_reasons(self.classifier, inputs, log_posteriors, chosen, self.reasons).columns
            padded = np.pad(found, ((0, 0), (0, self.reasons - found.shape[1])), constant_values=-1)
            scores += [_levels(self.classifier.columns, own) for own in padded.T]
        chunks.store(chunk, _unnamed([*rows.columns, *scores]))
        return _unnamed(scores)


def _levels(names: Iterable[str], codes: Ints) -> pa.DictionaryArray:
    """Build a category array of `names[code]` for each code, with a missing value where the code is -1."""
    return pa.array(names, pa.string()).take(pa.array(codes, mask=codes < 0)).dictionary_encode()


def _unnamed(arrays: list[pa.Array]) -> pa.RecordBatch:
    """Build a batch with unnamed columns. A dataset keeps its names in its summary, not in its chunks."""
    return pa.RecordBatch.from_arrays(arrays, [""] * len(arrays))


def _score(payload: RefPayload[ScoreRequest], attempt: Attempt) -> None:
    with attempt.database.read() as connection:
        model_id = MODELS.resolve(connection, payload.ref)
    classifier = load_classifier(attempt.database, model_id)
    request = payload.request
    dataset = open_dataset(attempt.database, request.dataset)
    decision = request.decision or classifier.recipe.decision
    actions = action_names(decision, classifier.classes)
    annotator = _Annotator(classifier.rule(decision), actions, classifier, request.reasons or 0, request.top)
    added = annotator.columns(request.prefix)
    _require_free(added, dataset.columns)
    writer, profiler = DatasetWriter(attempt), Profiler(added)
    store = partial(annotator.store, writer.chunks)
    with open_table(dataset, attempt.settings) as stored:
        table = in_pieces(stored, classifier)
        scoring = Scoring(classifier, table, attempt.progress)
        rows = table.read([column.name for column in dataset.columns])
        for scores in scoring.apply(store, list(range(len(table.partition_sizes))), rows):
            profiler.add(scores)
    origin: ReadAs = {"format": "scored", "dataset": dataset.id, "model": model_id}
    columns = [*dataset.columns, *profiler.columns()]
    summary = TableSummary(columns, dataset.row_count, origin, scoring.warnings)
    chunks = [writer.chunks.chunk(*each) for each in enumerate(table.partition_sizes)]
    writer.draft(summary, chunks).finish(attempt, request.name)


SCORE = JobKind("score", _score, dataset="request.dataset", model="ref", has_recipe=True)


def _require_free(added: Sequence[Column], existing: Sequence[Column]) -> None:
    taken = {column.name for column in existing}
    for column in added:
        if column.name in taken:
            raise InvalidInputError(
                "column_exists",
                f"The dataset already has a column {quoted(column.name)}, which scoring would add. "
                'Give the new columns a "prefix".',
            )
