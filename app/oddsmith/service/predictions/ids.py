"""The cells by which a caller knows its rows."""

from collections.abc import Sequence
from typing import Any

from oddsmith.classifier.readers.base import cell_error
from oddsmith.errors import DataWarning, InvalidInputError, listed, quoted
from oddsmith.service.traffic.ids import id_text, made_id
from oddsmith.service.traffic.limits import LONGEST_ID, shortened
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.cells import as_cell, find_cell, leaves

_ABSENT = object()
_OTHER_ID = DataWarning(
    "other_id_recorded",
    'The recording has another "id_column" than this request. Send outcomes by that cell, not by these ids.',
)


def row_ids(rows: Sequence[Any], id_column: str) -> list[Any]:
    """Each row's cell as it was sent, or None. A column that no row has is a mistake, and not a gap."""
    cells = [find_cell(row, id_column, _ABSENT) if isinstance(row, dict) else _ABSENT for row in rows]
    first = next((row for row in rows if isinstance(row, dict)), None)
    if first is not None and all(cell is _ABSENT for cell in cells):
        raise InvalidInputError(
            "unknown_column",
            f'"id_column" names {quoted(id_column)}, which no row has. '
            f"The first has {listed(dict(leaves(first)), 20) or 'no cells'}.",
        )
    for at, cell in enumerate(cells):
        # To write a list again, orjson reserves so much for each item that millions would end the process.
        if type(cell) in (list, dict) and len(as_cell(cell)) > LONGEST_ID:
            reason = f"A list or object that is an id may have {LONGEST_ID:,} characters. Use a shorter id."
            raise cell_error(at, Column(id_column, "category"), reason)
    return [None if cell is _ABSENT else cell for cell in cells]


def recorded_ids(
    rows: Sequence[Any], id_column: str | None, request: int, asked: Sequence[Any] | None = None
) -> tuple[list[Any], list[DataWarning]]:
    """Give each row its cell in the recording's `id_column`, else the `asked` id, else a new one.

    `request` is the request's digest. An id that is too long is shortened, with a warning.
    """
    ids = []
    warnings: list[DataWarning] = []
    for at, row in enumerate(rows):
        cell = None if id_column is None or not isinstance(row, dict) else find_cell(row, id_column)
        if (text := id_text(cell)) is None and asked:
            text = id_text(cell := asked[at])
        if text is None:
            cell = made_id(request, at)
        elif len(text) > LONGEST_ID:
            cell, warnings = shortened(text, LONGEST_ID), warnings or [_id_cut(at)]
        ids.append(cell)
    return ids, warnings


def _id_cut(row: int) -> DataWarning:
    message = (
        f"Ids of more than {LONGEST_ID:,} characters, as in row {row + 1}, are recorded as their start and "
        "their digest. Send their outcomes by that shorter id, or use shorter ids."
    )
    return DataWarning("id_cut", message)


def ids_to_answer(asked: list[Any] | None, recorded: list[Any]) -> tuple[list[Any], list[DataWarning]]:
    """A request's own `id_column` is answered as it would be with no recording."""
    if asked is None:
        return recorded, []
    ids = [own if id_text(own) else other for own, other in zip(asked, recorded, strict=True)]
    are_recorded = ids == recorded or all(
        shortened(id_text(own) or "", LONGEST_ID) == id_text(other)
        for own, other in zip(ids, recorded, strict=True)
    )
    return ids, [] if are_recorded else [_OTHER_ID]
