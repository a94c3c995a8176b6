"""What one request was answered, from where it is computed to a batch of rows."""

import json
import math
import random
import time
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from oddsmith.classifier.inference.predicting import Json, Scored
from oddsmith.classifier.readers.base import Rows
from oddsmith.engine.arrays import Floats
from oddsmith.models.served import Served
from oddsmith.tabular.schema import PADDING, Column
from oddsmith.tabular.values.arrays import PLAIN_TYPES, map_distinct, to_numbers
from oddsmith.tabular.values.cells import read_value
from oddsmith.tabular.values.nested import as_cell
from oddsmith.tabular.values.numbers import number_label
from oddsmith.traffic.batches import OWN_COLUMNS, RecordedVersion

# More rows than this are turned into a batch where they were predicted, which may be another process.
_FEW_ROWS = 50


class Answers(NamedTuple):
    """A request only hands these over, since a batch of one row would cost as much as its prediction."""

    at: float
    ids: Sequence[Any]
    labels: list[str]
    log_posteriors: Floats
    rows: Rows


def new_prediction_id() -> str:
    return f"p_{random.getrandbits(96):024x}"


def id_text(cell: object) -> str | None:
    """Ids are matched as text, so 12, 12.0 and "12" are one. None if the cell is missing."""
    if isinstance(cell, str):
        return cell.strip(PADDING) or None
    if isinstance(cell, float):
        return number_label(cell) if math.isfinite(cell) else None
    return None if cell is None or cell == {} else json.dumps(cell, ensure_ascii=False)


def answers_of(
    model: Served, ids: Sequence[Any], predictions: Sequence[Json], scored: Scored
) -> Answers | pa.RecordBatch:
    now = time.time_ns() // 1000 / 1e6  # as fine as `served_at`, so that one can be given as a bound
    labels = [each["label"] for each in predictions]
    answers = Answers(now, ids, labels, scored.log_posteriors, scored.rows)
    return answers if len(ids) <= _FEW_ROWS else to_batch(RecordedVersion.of(model), [answers])


def to_batch(version: RecordedVersion, answers: Sequence[Answers]) -> pa.RecordBatch:
    """Each cell is kept as the model read it."""
    rows = [row for each in answers for row in each.rows]
    posteriors = np.exp(np.concatenate([each.log_posteriors for each in answers], axis=1))
    own = [
        pa.array(np.repeat([each.at for each in answers], [len(each.rows) for each in answers])),
        pa.array([id_text(cell) for each in answers for cell in each.ids], pa.string()),
        pa.array([label for each in answers for label in each.labels], pa.string()),
        pa.FixedSizeListArray.from_arrays(posteriors.T.ravel(), len(version.classes)),
    ]
    features = [_read(column, [row.get(column.name) for row in rows]) for column in version.features]
    return pa.RecordBatch.from_arrays([*own, *features], [*OWN_COLUMNS, *[""] * len(features)])


def _read(column: Column, cells: list[Any]) -> pa.Array:
    kind, sent = PLAIN_TYPES[column.type], set(map(type, cells)) - {type(None)}
    if column.type == "number" and sent <= {float, int}:
        return to_numbers(pa.array(np.array(cells, np.float64), from_pandas=True), column, 0)
    if sent <= {str}:
        return map_distinct(pa.array(cells, pa.string()), partial(read_value, column), kind, column.name, 0)
    return pa.array([read_value(column, None if cell == {} else as_cell(cell)) for cell in cells], kind)
