"""`labelled_traffic` gathers the recorded rows that a test or a retraining may use: each id once."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.classifier.model import Classifier
from oddsmith.engine.arrays import Ints, last_positions
from oddsmith.engine.late_outcomes import settled_rows
from oddsmith.engine.progress import Progress, no_progress
from oddsmith.errors import ConflictError, DataWarning, InvalidInputError
from oddsmith.service.datasets.storage import StoredDataset
from oddsmith.service.db.database import Database
from oddsmith.service.jobs.attempt import Attempt
from oddsmith.service.models.versions import Version
from oddsmith.service.traffic.dataset import ABOUT_TRAFFIC, draft_traffic
from oddsmith.service.traffic.layout import SERVED_AT_PLACE
from oddsmith.service.traffic.recordings import find_setting, require_setting
from oddsmith.service.traffic.schemas import TimeWindow

_TICK = timedelta(microseconds=1)


@dataclass(frozen=True)
class LabelledTraffic:
    """LabelledTraffic is a temporary dataset of predictions that have outcomes, oldest first.

    Its first column has the normalised ids, and its last the outcomes.
    """

    dataset: StoredDataset
    id_column: str | None
    span: TimeWindow
    """`span` is the shortest window that holds these rows."""
    settled_span: TimeWindow
    """This is the longest part of the span in which no labelled row was left out."""
    is_complete: bool
    """`is_complete` is true if these rows lie in stretches in which every prediction has an outcome."""
    warnings: list[DataWarning]

    def start_of_newest(self, rows: int) -> datetime:
        """Return the time from which the newest so many rows were served. With none, it is the span's end."""
        assert self.span.before is not None
        times = self.dataset.cells(self.dataset.names[SERVED_AT_PLACE])
        return times[-min(rows, len(times))].as_py().replace(tzinfo=UTC) if rows else self.span.before

    @property
    def is_one_sided(self) -> bool:
        """Say whether nearly all the outcomes are of one class, since those of the others are yet to come."""
        return any(each.code == "partial_outcomes" for each in self.warnings)


def recorded_name(database: Database, model: Version, otherwise: str) -> str:
    """Return the model's name, or refuse a model that is not recorded. `otherwise` starts the advice."""
    with database.read() as connection:
        if model.name is None or find_setting(connection, model.name) is None:
            advice = f", or start with PUT /models/{model.name}/recording" if model.name else ""
            raise ConflictError(
                "not_recording", f"{model.reference} has no recorded traffic. {otherwise}{advice}."
            )
    return model.name


def labelled_traffic(
    attempt: Attempt,
    name: str,
    window: TimeWindow,
    classifiers: Sequence[Classifier],
    progress: Progress = no_progress,
) -> LabelledTraffic:
    """Gather the labelled traffic that these classifiers can score. An id that repeats keeps its last row.

    Rows are left out for as long as some classes' outcomes are ahead of the others' around them.
    """
    features = [each.columns[column] for each in classifiers for column in each.used_columns]
    with attempt.database.read() as connection:
        id_column = require_setting(connection, name).id_column
    draft, _, has_outcome = draft_traffic(attempt, name, window, progress, labelled=True, to_score=features)
    dataset = draft.dataset
    labels = np.full(len(has_outcome), -1, np.int32)
    labels[has_outcome] = _codes(dataset.cells(dataset.names[-1]))
    is_settled = settled_rows(labels)
    is_complete, rows = bool(has_outcome[is_settled].all()), np.flatnonzero(is_settled[has_outcome])
    codes = ABOUT_TRAFFIC if is_complete else (*ABOUT_TRAFFIC, "partial_outcomes")
    warnings = [each for each in draft.table.warnings if each.code in codes]
    if left_out := dataset.row_count - len(rows):
        message = (
            f"{left_out:,} labelled predictions were left out, since around them the outcomes of some "
            "classes seem to be still missing. They count once those are in."
        )
        warnings.append(DataWarning("unsettled_outcomes", message))
    ids, is_kept = _codes(dataset.cells(dataset.names[0]))[rows], np.zeros(dataset.row_count, bool)
    is_kept[rows[last_positions(ids, dataset.row_count)[ids]]] = True
    times = dataset.cells(dataset.names[SERVED_AT_PLACE])
    longest = max(np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1), key=len)
    spans = _span(times, rows), _span(times, longest)
    return LabelledTraffic(dataset.only(is_kept), id_column, *spans, is_complete, warnings)


def _span(times: pa.ChunkedArray, rows: Ints) -> TimeWindow:
    return TimeWindow.model_validate(
        {"from": times[rows[0]].as_py(), "before": times[rows[-1]].as_py() + _TICK}
    )


def _codes(cells: pa.ChunkedArray) -> Ints:
    """Number the distinct cells from 0, and return each cell's number."""
    codes: Ints = pc.index_in(cells, cells.unique()).to_numpy()
    return codes


def partial_outcomes_error() -> InvalidInputError:
    return InvalidInputError(
        "partial_outcomes",
        "The outcomes so far lean to some classes, while many predictions have none, so a model would learn "
        "and be tested on the wrong shares. Send the outcomes of every class, or of a random sample.",
    )
