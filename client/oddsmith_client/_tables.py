"""This module turns whatever a caller has as a table into a file to upload, or into rows."""

from collections.abc import Container, Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Protocol, TypeAlias

from oddsmith_client._cells import are_vectors, column_name, encode, is_missing
from oddsmith_client._errors import ArgumentError

if TYPE_CHECKING:
    from oddsmith_client._frames import Frame


class DataFrame(Protocol):
    """A DataFrame is a frame of pandas, polars, Arrow, or another library that narwhals knows."""

    @property
    def columns(self) -> Any: ...


Rows: TypeAlias = Iterable[Mapping[str, Any]]
File: TypeAlias = str | PathLike[str] | bytes | IO[bytes]
Table: TypeAlias = File | DataFrame | Rows


def as_frame(table: object) -> "Frame | None":
    if not (hasattr(type(table), "columns") or hasattr(type(table), "__arrow_c_stream__")):
        return None
    try:
        from oddsmith_client._frames import Frame
    except ImportError as error:
        raise ImportError('Data frames need the extra "frames": install oddsmith-client[frames].') from error
    return Frame(table)


def as_file(table: Any, sparse: Container[str] = ()) -> tuple[bytes | Path, dict[str, str]]:
    """Return what to send, and the columns' types that the service never guesses, such as "vector".

    `sparse` names the columns whose dicts are the cells of a sparse column.
    """
    if isinstance(table, str | PathLike):
        path = Path(table).expanduser()
        return path if path.is_file() else path.read_bytes(), {}  # a pipe can be read only once
    if isinstance(table, bytes):
        return table, {}
    if (frame := as_frame(table)) is not None:
        return frame.to_file(sparse)
    if hasattr(table, "read"):
        content = table.read()
        return content.encode() if isinstance(content, str) else content, {}
    rows, filled = list(as_rows(table)), dict[Any, list[Any]]()
    for row in rows:
        for label, cell in row.items():
            if not is_missing(cell):
                filled.setdefault(label, []).append(cell)
    return encode(rows), {
        column_name(label): "vector" for label, cells in filled.items() if are_vectors(cells)
    }


def as_rows(table: Any) -> Iterator[Mapping[str, Any]]:
    if (frame := as_frame(table)) is not None:
        yield from frame.rows()
        return
    if fields := getattr(getattr(table, "dtype", None), "names", None):  # numpy's structured array
        table = (dict(zip(fields, record, strict=True)) for record in table.flat)
    for row in table if isinstance(table, Iterable) and getattr(table, "ndim", 1) == 1 else [None]:
        if not isinstance(row, Mapping):
            raise ArgumentError(
                "Give a data frame, or a list of rows that are each a dict. For one row, give [row]. "
                "For an array, give a data frame that names its columns."
            )
        yield row
