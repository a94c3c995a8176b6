"""Whatever a caller has as a table: as a file to upload, or as rows in batches."""

from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Protocol, TypeAlias

from oddsmith_client._cells import are_vectors, encode, plain

if TYPE_CHECKING:
    from oddsmith_client._frames import Frame


class DataFrame(Protocol):
    """Of pandas, polars, Arrow, or another library that narwhals knows."""

    @property
    def columns(self) -> Any: ...


Rows: TypeAlias = Iterable[Mapping[str, Any]]
File: TypeAlias = str | PathLike[str] | bytes | IO[bytes]
Table: TypeAlias = File | DataFrame | Rows


def as_frame(table: object) -> "Frame | None":
    if not hasattr(type(table), "columns"):
        return None
    try:
        from oddsmith_client._frames import Frame
    except ImportError as error:
        raise ImportError('Data frames need the extra "frames": install oddsmith-client[frames].') from error
    return Frame(table)


def as_file(table: Any) -> tuple[bytes | Path, dict[str, str]]:
    """What to send, and the types of those columns whose cells would not show them."""
    if isinstance(table, str | PathLike):
        path = Path(table).expanduser()
        return path if path.is_file() else path.read_bytes(), {}  # a pipe can be read only once
    if isinstance(table, bytes):
        return table, {}
    if (frame := as_frame(table)) is not None:
        return frame.to_file(), frame.declared_types()
    if hasattr(table, "read"):
        content = table.read()
        return content.encode() if isinstance(content, str) else content, {}
    rows, filled = plain(list(as_rows(table))), dict[str, list[Any]]()
    for row in rows:
        for name, cell in row.items():
            if cell is not None:
                filled.setdefault(name, []).append(cell)
    return encode(rows), {name: "vector" for name, cells in filled.items() if are_vectors(cells)}


def as_rows(table: Any) -> Iterator[Mapping[str, Any]]:
    if (frame := as_frame(table)) is not None:
        yield from frame.rows()
        return
    for row in table:
        if not isinstance(row, Mapping):
            raise TypeError(
                "Give a data frame, or a list of rows that are each a dict. For one row, give [row]."
            )
        yield row
