"""Data frames of any library, through narwhals, which is an extra and is imported only with this module."""

import io
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from numbers import Number
from typing import Any

import narwhals.stable.v2 as nw
from narwhals import Series

from oddsmith_client._cells import are_vectors, encode, plain
from oddsmith_client._errors import OddsmithError
from oddsmith_client._options import Json

_ROWS_AT_A_TIME = 10_000


class Frame:
    def __init__(self, native: object) -> None:
        try:
            frame: Any = nw.from_native(native)
            self._is_lazy = isinstance(frame, nw.LazyFrame)
            frame = frame.collect() if self._is_lazy else frame
            self._index = nw.maybe_get_index(frame)
            # An index of pandas counts as columns only where it has names, and new ones.
            if self._index is not None and (
                levels := [
                    each for each in self._index.names if each is not None and each not in frame.columns
                ]
            ):
                frame = nw.from_native(frame.to_native().reset_index(levels))
            self._frame: nw.DataFrame[Any] = nw.maybe_reset_index(
                frame.rename({name: str(name) for name in frame.columns})
            )
        except ValueError as error:
            raise OddsmithError("invalid_frame", f"The frame cannot be read: {error}") from error
        if not self._frame.columns:
            raise OddsmithError("invalid_frame", "The frame has no columns.")

    def __len__(self) -> int:
        return len(self._frame)

    @property
    def may_mix_types(self) -> bool:
        """Whether one column of this library can hold both numbers and text."""
        return bool(self._frame.implementation.is_pandas())

    def declared_types(self) -> dict[str, str]:
        """Those that Parquet alone would not tell the service."""
        types = {}
        for name, kind in self._frame.schema.items():
            if kind in (nw.Categorical, nw.Enum):
                types[name] = "category"
            elif kind in (nw.List, nw.Array, nw.Object) and are_vectors(
                self._frame[name].drop_nulls().head(_ROWS_AT_A_TIME).to_list()
            ):
                types[name] = "vector"
        return types

    def to_file(self) -> bytes:
        """Write Parquet, or else JSON if a column mixes text with other cells, as a spreadsheet's may.

        The service reads such a column as it would in a CSV. A schema keeps the strings of the others text.
        """
        kinds = {column.name: _kinds(column) for column in self._frame.iter_columns()}
        if not any(str in each and len(each) > 1 for each in kinds.values()):
            return self._to_parquet()
        fields = [{"name": name, "type": "string"} for name, each in kinds.items() if each == {str}]
        return encode({"schema": {"fields": fields}, "data": self.rows()})

    def _to_parquet(self) -> bytes:
        file = io.BytesIO()
        spelt = [
            nw.new_series(column.name, plain(column.to_list()), backend=self._frame.implementation)
            for column in self._frame.iter_columns()
            if _goes_as_text(column)
        ]
        try:
            self._frame.with_columns(*spelt).write_parquet(file)
        except (ValueError, TypeError, NotImplementedError, OverflowError) as error:
            detail = (
                f"The frame cannot be sent: {'. '.join(map(str, error.args))}. Give that column one type."
            )
            raise OddsmithError("invalid_frame", detail) from error
        return file.getvalue()

    def rows(self) -> Iterator[Json]:
        for start in range(0, len(self), _ROWS_AT_A_TIME):
            part = self._frame[start : start + _ROWS_AT_A_TIME]
            for cells in zip(*map(_cells, part.iter_columns()), strict=True):
                yield dict(zip(part.columns, cells, strict=True))

    def like(self, columns: Mapping[str, Sequence[Any]]) -> Any:
        """A frame of the same library, with the same index if that has one."""
        frame = nw.from_dict(dict(columns), backend=self._frame.implementation)
        made = (frame.lazy() if self._is_lazy else frame).to_native()
        if self._index is not None:
            made.index = self._index
        return made


def _first(column: Series[Any]) -> Any:
    return next(iter(column.drop_nulls().head(1).to_list()), None)


def _kinds(column: Series[Any]) -> set[type]:
    """Return the types of a column's cells, if they may be text."""
    if column.dtype not in (nw.Object, nw.String, nw.Categorical, nw.Enum):
        return set()
    # pandas calls a column of objects one of strings if its first cells are.
    is_typed = getattr(column.to_native(), "dtype", None) != object  # noqa: E721
    cells = [_first(column)] if is_typed else column.drop_nulls().to_list()
    return {str if issubclass(kind, str) else kind for kind in set(map(type, cells))}


def _goes_as_text(column: Series[Any]) -> bool:
    """Times, periods, intervals and dates as levels, which Parquet spells otherwise than `plain`."""
    if column.dtype.is_numeric() or column.dtype == nw.String:
        return False
    cell = _first(column)
    if isinstance(cell, date):
        return column.dtype in (nw.Categorical, nw.Enum)
    return isinstance(plain(cell), str) and not isinstance(cell, str | bytes | Number)


def _cells(column: Series[Any]) -> Sequence[Any]:
    if column.dtype == nw.Float32:  # `to_list` would add digits that an upload does not have
        return [
            cell and float(cell) for cell in column.fill_null(float("nan")).to_numpy().astype(str).tolist()
        ]
    return column.to_list()
