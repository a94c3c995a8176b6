"""Receiving what turned out true."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import pyarrow as pa
import sqlalchemy as sa

from oddsmith.classifier.inference.matching import column_warnings
from oddsmith.classifier.readers.base import cell_error, read_cells
from oddsmith.db.database import Database
from oddsmith.db.tables import recordings
from oddsmith.db.types import Now
from oddsmith.errors import InvalidInputError, Notice, TooLargeError, listed, quoted
from oddsmith.tabular.ingest.request_rows import read_rows
from oddsmith.tabular.schema import Column, find_name
from oddsmith.tabular.values.cells import CellError, read_level
from oddsmith.tabular.values.level_index import LevelIndex
from oddsmith.traffic.batches import OUTCOMES, StoredBatch, add_batches
from oddsmith.traffic.ids import id_text
from oddsmith.traffic.recordings import RecordingSetting, not_recording
from oddsmith.traffic.schemas import OutcomesReceipt, OutcomesRequest
from oddsmith.web.bodies import parse_json
from oddsmith.web.validation import validated

MAX_OUTCOMES = 100_000

_ADVICE = "Send fewer at a time."
_TICK_SECONDS = 1e-5


@dataclass(frozen=True)
class OutcomeReader:
    """Labels are read as the live version's target is. A cell may also go by its name in the traffic."""

    setting: RecordingSetting
    target: Column
    classes: tuple[str, ...]

    def read(self, body: bytes, *, is_csv: bool) -> tuple[list[str], list[str], list[Notice]]:
        """The ids, the labels and any warnings."""
        id_names = ["id", "prediction_id", *filter(None, [self.setting.id_column])]
        label_names = ["label", self.target.name]
        if is_csv:
            columns = [Column(name, "category") for name in (*id_names, *label_names)]
            rows, warnings, errors = read_rows(body, columns, MAX_OUTCOMES, _ADVICE)
            if errors:
                raise errors[min(errors)]
        else:
            rows, warnings = validated(OutcomesRequest, parse_json(body)).rows, []
        if len(rows) > MAX_OUTCOMES:
            raise TooLargeError("too_many_rows", f"The body has more than {MAX_OUTCOMES:,} rows. {_ADVICE}")
        if not rows:
            return [], [], warnings
        keys = dict.fromkeys(key for row in rows for key in row)
        id_key, label_key = _key_among(keys, id_names), _key_among(keys, label_names)
        ids = [id_text(row.get(id_key)) for row in rows]
        labels = read_cells(self._read_label, [replace(self.target, name=label_key)], rows)
        for key, cells in ((id_key, ids), (label_key, labels)):
            if None in cells:
                raise cell_error(
                    cells.index(None), Column(key, "category"), "It is missing. Give every row one."
                )
        spelt, unknown = self._spelt_as_classes(cast(list[str], labels))
        unused = column_warnings(
            "unused_column",
            [key for key in keys if key not in (id_key, label_key)],
            f"not used beside {quoted(id_key)} and {quoted(label_key)}",
        )
        return cast(list[str], ids), spelt, [*warnings, *unused, *unknown]

    def _read_label(self, target: Column, cell: object) -> str | None:
        try:
            return read_level(target, cell)
        except CellError:
            raise CellError(
                f"{quoted(cell)} cannot be a label. The classes are {listed(self.classes)}."
            ) from None

    def _spelt_as_classes(self, labels: list[str]) -> tuple[list[str], list[Notice]]:
        index = LevelIndex(self.classes, case_sensitive=self.target.case_sensitive)
        codes = {label: index.find(label) for label in dict.fromkeys(labels)}
        spellings = {label: label if code is None else self.classes[code] for label, code in codes.items()}
        unknown = [label for label, code in codes.items() if code is None]
        message = (
            f"The live version has no class {listed(unknown)}. These outcomes were kept, and count as its "
            "errors. If they are misspelt, send them again."
        )
        return [spellings[label] for label in labels], [Notice("unseen_label", message)] if unknown else []


def _key_among(keys: Collection[str], names: Sequence[str]) -> str:
    for name in names:
        if (key := find_name(name, keys)) is not None:
            return key
    detail = (
        f'No row has {quoted(names[0])}. Give each "id" and "label". They have {listed(keys) or "no cells"}.'
    )
    raise InvalidInputError("unknown_column", detail)


def receive_outcomes(database: Database, reader: OutcomeReader, body: bytes, is_csv: bool) -> OutcomesReceipt:
    ids, labels, warnings = reader.read(body, is_csv=is_csv)
    if ids:
        add_outcomes(database, reader.setting, pa.array(ids, pa.string()), pa.array(labels, pa.string()))
    return OutcomesReceipt.model_validate({"received": len(ids), "warnings": warnings or None})


def add_outcomes(database: Database, setting: RecordingSetting, ids: pa.Array, labels: pa.Array) -> None:
    """Each call gets a later time than the last, whatever the clocks do, and so replaces its outcomes."""
    next_tick = recordings.c.outcomes_at + _TICK_SECONDS
    stamp = (
        recordings.update()
        .where(recordings.c.id == setting.id, recordings.c.name.is_not(None))
        .values(outcomes_at=sa.case((next_tick > Now(), next_tick), else_=Now()))
    )
    with database.write() as connection:
        if (at := connection.scalar(stamp.returning(recordings.c.outcomes_at))) is None:
            raise not_recording(setting.name)
        rows = pa.record_batch({"at": np.full(len(ids), float(at)), "id": ids, "label": labels})
        add_batches(connection, [StoredBatch.of(setting.id, OUTCOMES, rows)])
