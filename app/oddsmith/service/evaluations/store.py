"""This module writes and reads an evaluation's predictions, as raw arrays with a JSON index."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter
from sqlalchemy import Connection

from oddsmith.engine.metrics.experiment import Outcomes
from oddsmith.errors import DataWarning
from oddsmith.service.db.catalog import EVALUATIONS
from oddsmith.service.db.contents import Draft, read_sections
from oddsmith.service.db.database import Database
from oddsmith.service.evaluations.data import EvaluationData, EvaluationMetadata
from oddsmith.service.evaluations.schemas import Evaluation, EvaluationSummary
from oddsmith.service.jobs.attempt import Attempt
from oddsmith.service.models.schemas import GateOutcome
from oddsmith.service.web.schemas import WarningReply


@dataclass(frozen=True)
class _ArrayHeader:
    """An _ArrayHeader describes a stored array. One that `counts_up` as 0, 1, 2 and so on needs no bytes."""

    dtype: str
    shape: tuple[int, ...]
    counts_up: bool


@dataclass(frozen=True)
class _StoredIndex:
    """A _StoredIndex is the JSON of an evaluation's metadata (`terms`) and arrays. Keep its field names."""

    terms: EvaluationMetadata
    arrays: dict[str, _ArrayHeader]


_INDEX_SECTION, _INDEX = "index", TypeAdapter(_StoredIndex)


@dataclass(frozen=True)
class EvaluationDraft:
    """An EvaluationDraft is an evaluation whose predictions are written, and that `add` makes visible."""

    content: Draft
    summary: EvaluationSummary
    warnings: list[DataWarning]

    @property
    def id(self) -> str:
        return self.content.owner

    @property
    def gate_outcome(self) -> GateOutcome | None:
        if (gate := self.summary.gate) is None:
            return None
        return GateOutcome(**dict(gate), evaluation=self.id, row_count=self.summary.row_count)

    def add(self, connection: Connection) -> None:
        self.summary.warnings[:0] = map(WarningReply.model_validate, self.warnings)
        stored = self.summary.model_dump(mode="json", exclude={"disparities"})
        EVALUATIONS.add(connection, self.content, stored)

    def finish(self, attempt: Attempt) -> None:
        """Add the evaluation, and end the job with it as the result."""
        with attempt.finishing(EVALUATIONS.path(self.id)) as connection:
            self.add(connection)


@contextmanager
def storing(attempt: Attempt, data: EvaluationData) -> Iterator[Draft]:
    """Write the predictions into a new draft, on another thread, while the block runs."""
    content = attempt.draft(EVALUATIONS.new_id())
    with ThreadPoolExecutor(1) as beside:
        writing = beside.submit(write_data, content, data)
        yield content
        writing.result()


def describe_evaluation(database: Database, evaluation_id: str) -> Evaluation:
    return Evaluation.model_validate(EVALUATIONS.get(database, evaluation_id).fields())


def write_data(content: Draft, data: EvaluationData) -> None:
    arrays = {name: array for name, array in vars(data.outcomes).items() if array is not None}
    headers = {name: _header(array) for name, array in arrays.items()}
    content.append(_INDEX_SECTION, _INDEX.dump_json(_StoredIndex(data.metadata, headers)))
    for name, header in headers.items():
        if not header.counts_up:
            content.append(name, np.ascontiguousarray(arrays[name], header.dtype).data)


def read_data(database: Database, evaluation_id: str) -> EvaluationData:
    with database.read() as connection:
        EVALUATIONS.resolve(connection, evaluation_id)  # refuses an id that is no evaluation's
    (encoded,) = read_sections(database, evaluation_id, [_INDEX_SECTION])
    index = _INDEX.validate_json(encoded)
    arrays: dict[str, Any] = {}
    for name, header in index.arrays.items():
        if header.counts_up:
            arrays[name] = np.arange(header.shape[0], dtype=header.dtype)
        else:
            (content,) = read_sections(database, evaluation_id, [name])
            arrays[name] = np.frombuffer(content, header.dtype).reshape(header.shape)
    return EvaluationData(index.terms, Outcomes(**arrays))


def _header(array: NDArray[Any]) -> _ArrayHeader:
    """Describe how to store an array: floats in 8 bytes, and integers in as few as hold them."""
    if array.dtype.kind == "f":
        return _ArrayHeader("<f8", array.shape, counts_up=False)
    # A signed type that holds -max - 1 also holds max.
    narrowest = np.min_scalar_type(min(int(array.min()), -int(array.max()) - 1))
    counts_up = array[0] == 0 and array[-1] == len(array) - 1 and (array[1:] > array[:-1]).all()
    return _ArrayHeader(narrowest.newbyteorder("<").str, array.shape, bool(counts_up))
