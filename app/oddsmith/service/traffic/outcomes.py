"""This module reads and stores outcomes, which are the true labels of earlier predictions."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from oddsmith.classifier.inference.matching import column_warnings
from oddsmith.classifier.readers.base import Rows, read_cells
from oddsmith.errors import DataWarning, InvalidInputError, TooLargeError, listed, quoted
from oddsmith.service.db.database import Database
from oddsmith.service.db.tables import Now, recordings
from oddsmith.service.traffic.batches import (
    LONGEST_ID,
    OUTCOMES,
    StoredBatch,
    add_batches,
    cut_cells,
    longest_label,
)
from oddsmith.service.traffic.ids import GENERATED_ID, id_text, join_keys
from oddsmith.service.traffic.layout import PREDICTION_ID
from oddsmith.service.traffic.receipts import add_receipt, request_digest
from oddsmith.service.traffic.recordings import RecordingSetting, not_recording
from oddsmith.service.traffic.schemas import OutcomesReceipt, OutcomesRequest
from oddsmith.service.web.bodies import parse_json
from oddsmith.service.web.validation import validated
from oddsmith.tabular.ingest.request_rows import read_rows
from oddsmith.tabular.names import find_name
from oddsmith.tabular.options import Limits
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.arrays import invalid_cell
from oddsmith.tabular.values.cells import CellError, read_level
from oddsmith.tabular.values.level_index import LevelIndex
from oddsmith.tabular.values.numbers import LARGEST_EXACT

MAX_OUTCOMES = 100_000

_ADVICE = "Send fewer at a time."
_TICK_SECONDS = 1e-5


@dataclass(frozen=True)
class OutcomeReader:
    """An OutcomeReader parses a request's outcomes, and reads each label by the live version's rules.

    The columns are "id" and "label", or else the names that those have in a dataset of the traffic.
    """

    setting: RecordingSetting
    target: Column
    classes: tuple[str, ...]

    def read(self, body: bytes, *, is_csv: bool) -> tuple[list[str], list[str], list[DataWarning]]:
        """Return the ids, the labels and any warnings."""
        id_names = [PREDICTION_ID, "id", *filter(None, [self.setting.id_column])]
        label_names = ["label", self.target.name]
        rows, warnings = _read_csv(body, [*id_names, *label_names]) if is_csv else (_read_json(body), [])
        if not rows:
            return [], [], warnings
        keys = dict.fromkeys(key for row in rows for key in row)
        Limits().check_shape(1, len(keys))
        label_keys = _keys_among(keys, label_names, "label")
        id_key = _keys_among(keys, id_names, "id")[0]
        ids = _read_column(_read_id, Column(id_key, "category"), rows)
        label_key, *others = [key for key in label_keys if key != id_key] or label_keys
        labels = _read_column(self._read_label, replace(self.target, name=label_key), rows)
        spelt, unknown = self._spelt_as_classes(labels)
        for other in others:  # a "label" beside the target may well be the predicted one
            also = read_cells(self._read_label, [replace(self.target, name=other)], rows)
            both = self._spelt_as_classes(
                [second or first for first, second in zip(labels, also, strict=True)]
            )[0]
            _require_agreement(label_key, other, map(str.__ne__, spelt, both), "true label")
        own = self.setting.id_column and find_name(self.setting.id_column, keys)
        if own not in (None, id_key, label_key):
            differences = _ids_that_differ(ids, [row.get(own) for row in rows])
            _require_agreement(id_key, own, differences, "prediction's id")
        unused = column_warnings(
            "unused_column",
            [key for key in keys if key not in (id_key, label_key)],
            f"not used beside {quoted(id_key)} and {quoted(label_key)}",
        )
        return ids, spelt, [*warnings, *unused, *unknown]

    def _read_label(self, target: Column, cell: object) -> str | None:
        try:
            label = read_level(target, cell)
        except CellError:
            raise CellError(
                f"{quoted(cell)} cannot be a label. The classes are {listed(self.classes)}."
            ) from None
        if label and len(label) > LONGEST_ID and len(label) > (limit := longest_label(self.classes)):
            raise CellError(
                f"The label is longer than {limit:,} characters. The classes are {listed(self.classes)}."
            )
        return label

    def _spelt_as_classes(self, labels: list[str]) -> tuple[list[str], list[DataWarning]]:
        """Spell each label as the class that it matches, and warn of labels that match none."""
        index = LevelIndex(self.classes, case_sensitive=self.target.case_sensitive)
        codes = {label: index.find(label) for label in dict.fromkeys(labels)}
        spellings = {label: label if code is None else self.classes[code] for label, code in codes.items()}
        unknown = [label for label, code in codes.items() if code is None]
        message = (
            f"The live version has no class {listed(unknown)}. These outcomes were kept, and count as its "
            "errors. If they are misspelt, send them again."
        )
        warnings = [DataWarning("unseen_label", message)] if unknown else []
        return [spellings[label] for label in labels], warnings


def receive_outcomes(
    database: Database, reader: OutcomeReader, body: bytes, is_csv: bool, key: bytes
) -> OutcomesReceipt:
    """Store a request's outcomes. `key` is its `request_key`."""
    ids, labels, warnings = reader.read(body, is_csv=is_csv)
    if ids:
        arrays = pa.array(ids, pa.string()), pa.array(labels, pa.string())
        add_outcomes(database, reader.setting, *arrays, request_digest(key, body))
    return OutcomesReceipt.model_validate({"received": len(ids), "warnings": warnings or None})


def add_outcomes(
    database: Database, setting: RecordingSetting, ids: pa.Array, labels: pa.Array, request: int = 0
) -> None:
    """Store outcomes, stamped later than all earlier ones, so that they replace any with the same ids.

    A retry, which has the same `request` digest, stores nothing. It would undo any correction made since.
    """
    next_tick = recordings.c.outcomes_at + _TICK_SECONDS
    stamp = (
        recordings.update()
        .where(recordings.c.id == setting.id, recordings.c.name.is_not(None))
        .values(outcomes_at=sa.case((next_tick > Now(), next_tick), else_=Now()))
    )
    with database.write() as connection:
        if (at := connection.scalar(stamp.returning(recordings.c.outcomes_at))) is None:
            raise not_recording(setting.name)
        if not request or add_receipt(connection, setting.id, f"outcomes_{request:x}"):
            rows = pa.record_batch({"at": np.full(len(ids), float(at)), "id": ids, "label": labels})
            add_batches(connection, [StoredBatch.of(setting.id, OUTCOMES, rows)])


def _read_csv(body: bytes, names: Iterable[str]) -> tuple[Rows, list[DataWarning]]:
    rows, warnings, errors = read_rows(
        body, [Column(name, "category") for name in names], MAX_OUTCOMES, _ADVICE
    )
    if errors:
        raise errors[min(errors)]
    return rows, warnings


def _read_json(body: bytes) -> Rows:
    sent = parse_json(body)
    if isinstance(sent, dict) and isinstance(rows := sent.get("rows"), list) and len(rows) > MAX_OUTCOMES:
        raise TooLargeError("too_many_rows", f"The body has more than {MAX_OUTCOMES:,} rows. {_ADVICE}")
    return validated(OutcomesRequest, sent).rows


def _keys_among(keys: Collection[str], names: Iterable[str], usual: str) -> list[str]:
    """List the keys that match any of `names`, in that order, or raise an error that asks for `usual`."""
    if found := [*dict.fromkeys(key for name in names if (key := find_name(name, keys)) is not None)]:
        return found
    detail = (
        f'No row has {quoted(usual)}. Give each "id" and "label". They have {listed(keys) or "no cells"}.'
    )
    raise InvalidInputError("unknown_column", detail)


def _read_column(read: Callable[[Column, object], str | None], column: Column, rows: Rows) -> list[str]:
    cells = read_cells(read, [column], rows)
    if None in cells:
        raise invalid_cell(cells.index(None), column.name, "It is missing. Give every row one.")
    return cast(list[str], cells)


def _read_id(_: Column, cell: object) -> str | None:
    if isinstance(cell, float) and abs(cell) >= LARGEST_EXACT:
        raise CellError(f"{cell} has lost digits as a float. Send the id as a whole number, or as text.")
    if (text := id_text(cell)) is not None and len(text) > LONGEST_ID:
        raise CellError(
            f"The id has {len(text):,} characters, and the limit is {LONGEST_ID:,}. A prediction's longer id "
            f'was shortened: send that, as its reply or the traffic\'s "{PREDICTION_ID}" has it.'
        )
    return text


def _ids_that_differ(ids: Sequence[str], cells: Iterable[object]) -> list[bool]:
    """Mark the rows whose cell differs from their id. An id that we generated may differ from any cell."""
    own, other = (pa.array(map(id_text, each), pa.string()) for each in (ids, cells))
    differs = pc.not_equal(join_keys(own), join_keys(cut_cells(other, LONGEST_ID)))
    return list(pc.and_not(differs, pc.match_substring_regex(own, GENERATED_ID)).fill_null(False).to_pylist())


def _require_agreement(first: str, second: str, differences: Iterable[bool], meaning: str) -> None:
    if (row := next((at for at, differs in enumerate(differences) if differs), None)) is not None:
        detail = (
            f"Row {row + 1} has both {quoted(first)} and {quoted(second)}, and they differ. "
            f"Send only the column that holds the {meaning}."
        )
        raise InvalidInputError("ambiguous_column", detail)
