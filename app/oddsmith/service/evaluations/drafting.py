"""From a job's predictions to a stored evaluation."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection

from oddsmith.classifier.table import Table
from oddsmith.engine.metrics.experiment import Breakdown
from oddsmith.engine.progress import Progress, no_progress
from oddsmith.errors import DataWarning, quoted
from oddsmith.service.db.catalog import EVALUATIONS
from oddsmith.service.db.contents import Draft
from oddsmith.service.evaluations import results
from oddsmith.service.evaluations.assessing import assess_with_segments
from oddsmith.service.evaluations.data import EvaluationData
from oddsmith.service.evaluations.schemas import EvaluationSummary, Kind
from oddsmith.service.evaluations.storage import write_data
from oddsmith.service.jobs.attempt import Attempt
from oddsmith.tabular.schema import Column


@dataclass(frozen=True)
class EvaluationDraft:
    """Stored predictions that are not yet visible, and the fields of a summary that follow from them."""

    content: Draft
    measured: dict[str, Any]
    warnings: list[DataWarning]

    @property
    def path(self) -> str:
        return EVALUATIONS.path(self.content.owner)

    def add(
        self,
        connection: Connection,
        kind: Kind,
        dataset_id: str,
        warnings: Sequence[DataWarning],
        **described: Any,
    ) -> None:
        """Makes it visible. `described` are further fields of its summary."""
        summary = EvaluationSummary(
            kind=kind, dataset=dataset_id, warnings=[*warnings, *self.warnings], **self.measured, **described
        )
        EVALUATIONS.add(connection, self.content, summary.model_dump(mode="json"))


def draft_evaluation(
    attempt: Attempt,
    data: EvaluationData,
    table: Table,
    by: Sequence[Column],
    resamples: int | None = None,
    progress: Progress = no_progress,
    *,
    with_splits: bool = False,
) -> EvaluationDraft:
    """Stores the predictions while it works out their metrics, overall and `by` columns of the `table`."""
    size, warnings = _weighting(data)
    metadata, content = data.metadata, attempt.draft(EVALUATIONS.new_id())
    with ThreadPoolExecutor(1) as beside:
        writing = beside.submit(write_data, content, data)
        found, segments = assess_with_segments(data, table, by, resamples, progress)
        writing.result()
    measured = {
        "decision": metadata.decision,
        "target": metadata.target,
        "classes": metadata.classes,
        "positive_class": None if metadata.positive is None else metadata.classes[metadata.positive],
        "row_count": len(data.outcomes),
        "weighted": size is not None,
        "weight_column": metadata.weight_column,
        "effective_rows": size,
        "metrics": results.metrics(found.metrics),
        "per_class": results.per_class(data, found),
        "confusion_matrix": results.confusion_matrix(metadata, found),
        "splits": results.splits(data, found.metrics) if with_splits else None,
        "segments": segments or None,
        "bootstrap": resamples,
    }
    return EvaluationDraft(content, measured, warnings)


def _weighting(data: EvaluationData) -> tuple[float | None, list[DataWarning]]:
    """Return the effective number of rows, and a warning that says how they were weighted, if they were."""
    if (column := data.metadata.weight_column) is None:
        return None, []
    size = float(data.experiment.effective_size.over(Breakdown.whole(len(data.outcomes)).sums)[0])
    if data.outcomes.observations is None:
        reading = f"which makes the rows worth {size:,.0f} of equal weight"
    else:
        reading = f"which was read as the counts of {size:,.0f} observations"
    if data.outcomes.test_rows is not None:
        reading += " and shared among the splits"
    message = (
        f"The metrics and curves are weighted by {quoted(column)}, {reading}. The confusion matrix counts "
        'rows. To count each row once, send "weighted": false.'
    )
    return size, [DataWarning("weighted_metrics", message, column)]
