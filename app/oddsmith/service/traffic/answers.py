"""This module packs one request's rows and predictions, for the recorder to buffer and then store."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import orjson
import pyarrow as pa

from oddsmith.classifier.inference.matching import column_warnings
from oddsmith.classifier.inference.predicting import Json
from oddsmith.classifier.readers.base import Rows
from oddsmith.engine.arrays import Floats
from oddsmith.errors import DataWarning
from oddsmith.service.models.served import Served
from oddsmith.service.traffic.batches import LONGEST_CELL, OWN_COLUMNS, RecordedVersion
from oddsmith.service.traffic.ids import id_text
from oddsmith.service.traffic.recordings import RecordingSetting
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.names import name_key
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.cells import CellError, as_cell, find_cell

# More rows than this are turned into a batch where they were predicted, which may be another process.
_FEW_ROWS = 50
# A body up to this size cannot hold a cell that is too long, even once a list in it is spelt with spaces.
_SURELY_SHORT = min(LONGEST_CELL.values()) // 2


class AnswersToRecord(NamedTuple):
    """AnswersToRecord holds what is to be recorded of one request, whose number of rows is `size`."""

    rows: bytes | pa.RecordBatch
    """The rows are an Arrow batch if they are many, and else the JSON of their AnswerLines.

    A batch of one row would cost as much as its prediction, and Python objects would burden the garbage
    collector while they wait.
    """
    size: int
    request: int
    """This is the low 64 bits of the request's digest, or 0 if it has no Idempotency-Key."""


AnswerLine: TypeAlias = Sequence[Any]
"""An AnswerLine lists a prediction's time, id, label and log-posteriors, and then its row's cells as sent."""


def kept_columns(model: Served, recording: RecordingSetting | None) -> list[str]:
    """List the columns that a recording keeps though the model ignores them, its id column among them."""
    if recording is None:
        return []
    further = [column.name for column in further_columns(model, recording)]
    return [*model.classifier.role_columns, *further, *filter(None, [recording.id_column])]


def further_columns(model: Served, recording: RecordingSetting) -> Sequence[Column]:
    """List the recording's further columns, less those that it keeps anyway for this model."""
    if not recording.further_columns:
        return ()
    own = model.column_keys
    return [column for column in recording.further_columns if name_key(column.name) not in own]


def answers_to_record(
    model: Served,
    recording: RecordingSetting,
    sent: Sequence[Any],
    ids: Sequence[Any],
    predictions: Sequence[Json],
    named: Rows,
    log_posteriors: Floats,
    body: bytes,
    request: int,
) -> tuple[AnswersToRecord, list[DataWarning]]:
    """Return what to record of the rows that were scored, and warnings of cells that are not kept whole.

    `sent` has the rows as they came, and `named` under the model's names. `request` is a `request_digest`.
    """
    # Each row gets a whole microsecond of its own, so that a `served_at` can part any two rows as a bound.
    first = time.time_ns() // 1000 - len(named) + 1
    names, by_row = model.classifier.columns, log_posteriors.T.tolist()
    lines = [
        [(first + at) / 1e6, ids[at], predictions[at]["label"], by_row[at], *map(row.get, names)]
        for at, row in enumerate(named)
    ]
    further = further_columns(model, recording)
    warnings = _add_further_cells(lines, sent, further) if further else []
    for name in model.classifier.role_columns:
        for line, row in zip(lines, sent, strict=True):
            line.append(id_text(find_cell(row, name)))
    size, request = len(lines), request % 2**64
    if size <= _FEW_ROWS and (len(body) <= _SURELY_SHORT or _are_short(model, further, lines)):
        few = orjson.dumps(lines, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY)
        return AnswersToRecord(few, size, request), warnings
    version = RecordedVersion.of(model, further)
    batch, cut = version.within_limits(to_batch(version, lines))
    fault = "too long for the recording, which keeps its start and its digest. The model read all of it"
    batch = pa.concat_batches([batch]) if cut else batch  # a copy frees the room of the cut cells
    return AnswersToRecord(batch, size, request), warnings + column_warnings("cell_cut", cut, fault)


def _add_further_cells(
    lines: Sequence[list[Any]], sent: Sequence[Any], further: Sequence[Column]
) -> list[DataWarning]:
    """Add each row's further cells to its line. One that cannot be read is missing, and refuses no row."""
    unreadable: dict[str, None] = {}
    for column in further:
        kind = type_of(column)
        for line, row in zip(lines, sent, strict=True):
            cell = find_cell(row, column.name)
            try:
                kind.read_cell(column, as_cell(cell) if kind.is_scalar and cell != {} else cell or None)
            except CellError:
                cell = unreadable[column.name] = None
            line.append(cell)
    fault = "not readable by the rules of the recording's column, and recorded as missing"
    return column_warnings("cell_not_recorded", list(unreadable), fault)


def _are_short(model: Served, further: Sequence[Column], lines: Sequence[AnswerLine]) -> bool:
    """Say whether every cell that is kept as a string is sure to be within its limit."""
    classifier = model.classifier
    types = [
        *(column.type for column in (*classifier.columns.values(), *further)),
        *["category"] * len(classifier.role_columns),
    ]
    limits = [
        (at, LONGEST_CELL[kind]) for at, kind in enumerate(types, len(OWN_COLUMNS)) if kind in LONGEST_CELL
    ]
    return all(
        len(cell) <= limit if isinstance(cell := line[at], str) else not isinstance(cell, list | dict)
        for line in lines
        for at, limit in limits
    )


def parse_lines(answers: bytes | bytearray) -> list[AnswerLine]:
    """Parse the JSON of any number of requests' AnswerLines, which stand one after another, into one list."""
    lines: list[AnswerLine] = orjson.loads(answers.replace(b"]\n[", b","))
    return lines


def to_batch(version: RecordedVersion, lines: Sequence[AnswerLine]) -> pa.RecordBatch:
    """Turn some AnswerLines into an Arrow batch, reading each feature's cells as the model read them."""
    times, ids, labels, log_posteriors, *cells = zip(*lines, strict=True)
    posteriors = np.nan_to_num(np.exp(np.array(log_posteriors, np.float64)))  # JSON has null for log 0
    own = [
        pa.array(times, pa.float64()),
        pa.array(map(id_text, ids), pa.string()),
        pa.array(labels, pa.string()),
        pa.FixedSizeListArray.from_arrays(posteriors.ravel(), len(version.classes)),
    ]
    features = (
        type_of(column).read_json(column, sent) for column, sent in zip(version.features, cells, strict=False)
    )
    roles = (pa.array(each, pa.string()) for each in cells[len(version.features) :])
    return pa.RecordBatch.from_arrays([*own, *features, *roles], [*OWN_COLUMNS, *[""] * len(cells)])
