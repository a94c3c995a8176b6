"""The cells by which a caller knows its rows."""

from collections.abc import Sequence
from typing import Any

from oddsmith.errors import InvalidInputError, Notice, listed, quoted
from oddsmith.tabular.values.nested import find_cell, leaves
from oddsmith.traffic.ids import id_text, new_prediction_id

_ABSENT = object()
_OTHER_ID = Notice(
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
    return [None if cell is _ABSENT else cell for cell in cells]


def recorded_ids(rows: Sequence[Any], id_column: str | None, asked: Sequence[Any] | None = None) -> list[Any]:
    """Each row's cell in the recording's `id_column`, else the id that was `asked` for, else a new one."""
    ids = []
    for at, row in enumerate(rows):
        cell = None if id_column is None or not isinstance(row, dict) else find_cell(row, id_column)
        if cell is None or id_text(cell) is None:
            cell = asked[at] if asked and id_text(asked[at]) else new_prediction_id()
        ids.append(cell)
    return ids


def ids_to_answer(asked: list[Any] | None, recorded: list[Any]) -> tuple[list[Any], list[Notice]]:
    """A request's own `id_column` is answered as it would be with no recording."""
    if asked is None:
        return recorded, []
    ids = [own if id_text(own) else other for own, other in zip(asked, recorded, strict=True)]
    return ids, [] if ids == recorded else [_OTHER_ID]
