"""From a job's predictions to a stored evaluation."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

from sqlalchemy import Connection

from oddsmith.classifier.table import Table
from oddsmith.db.catalog import EVALUATIONS
from oddsmith.engine.metrics.experiment import SplitDesign
from oddsmith.engine.progress import Progress, no_progress
from oddsmith.errors import Notice
from oddsmith.evaluations import results
from oddsmith.evaluations.assessing import assess_with_segments
from oddsmith.evaluations.data import EvaluationData
from oddsmith.evaluations.schemas import EvaluationSummary, Kind
from oddsmith.evaluations.storage import write_data
from oddsmith.jobs.attempt import Attempt
from oddsmith.tabular.schema import Column


class EvaluationDraft:
    """Making one stores the predictions and works out their metrics, overall and `by` columns of `table`."""

    def __init__(
        self,
        attempt: Attempt,
        kind: Kind,
        dataset_id: str,
        data: EvaluationData,
        table: Table,
        by: Sequence[Column],
        resamples: int | None = None,
        progress: Progress = no_progress,
    ) -> None:
        self._attempt, self._content = attempt, attempt.draft(EVALUATIONS.new_id())
        metadata = data.metadata
        with ThreadPoolExecutor(1) as beside:
            writing = beside.submit(write_data, self._content, data)
            found, segments = assess_with_segments(data, table, by, resamples, progress)
            writing.result()
        has_splits = kind == "cross-validation" and metadata.design is not SplitDesign.LEAVE_ONE_OUT
        self._summarise = partial(
            EvaluationSummary,
            kind=kind,
            dataset=dataset_id,
            decision=metadata.decision,
            target=metadata.target,
            classes=list(metadata.classes),
            positive_class=None if metadata.positive is None else metadata.classes[metadata.positive],
            row_count=len(data.outcomes),
            metrics=results.metrics(found.metrics),
            per_class=results.per_class(data, found),
            confusion_matrix=results.confusion_matrix(metadata, found),
            splits=results.splits(data, found.metrics) if has_splits else None,
            segments=segments or None,
            bootstrap=resamples,
        )

    @contextmanager
    def finishing(self) -> Iterator[tuple[Connection, Callable[..., None]]]:
        """The job's last transaction, and the call that makes the evaluation visible in it.

        That takes its warnings, and any further fields of its summary.
        """
        with self._attempt.finishing(EVALUATIONS.path(self._content.owner)) as connection:

            def add(warnings: Sequence[Notice], **described: Any) -> None:
                summary = self._summarise(warnings=warnings, **described)
                EVALUATIONS.add(connection, self._content, summary.model_dump(mode="json"))

            yield connection, add
