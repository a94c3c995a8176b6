"""This module reads and makes data frames of any library. Only it needs the extra of narwhals and Arrow."""

import io
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import narwhals.stable.v2 as nw
import pyarrow as pa
import pyarrow.parquet as pq

from oddsmith_client._cells import column_name
from oddsmith_client._columns import as_list, cells_of, holds_objects, is_sparse, parquet_columns
from oddsmith_client._errors import OddsmithError, warn
from oddsmith_client._options import Json

# A frame is converted in slices, so that neither a sparse column nor its Python objects are ever held whole.
_CELLS_A_ROW_GROUP = 2**24
_CELLS_AS_ROWS = 2**20
_MOST_ROWS = 10_000
_BREAKS = re.compile(r"\s*[\x00-\x1f\x7f]\s*")


class Frame:
    """A Frame wraps a caller's data frame, to send it as a file or as rows, and answer with one like it."""

    _library: Any

    def __init__(self, native: Any) -> None:
        self._is_batch, self._is_lazy, self._index = isinstance(native, pa.RecordBatch), False, None
        with _as_invalid_frame("The frame"):
            labelled = self._labelled_columns(native)
        if not labelled:
            raise OddsmithError("invalid_frame", "The frame has no columns.")
        labels, columns = zip(*labelled, strict=True)
        self._columns = dict(zip(_unique_names(labels), columns, strict=True))
        self._length = len(columns[0])

    def _labelled_columns(self, native: Any) -> list[tuple[Any, Any]]:
        """List each column with its label. Narwhals would refuse labels that repeat."""
        if nw.dependencies.is_pandas_dataframe(native):
            self._library, self._index = nw.Implementation.PANDAS, native.index
            columns = list(native.items())
            # A level of the index counts as a column only if it has a name that no column has.
            taken = {column_name(label) for label, _ in columns}
            return [
                (label, native.index.get_level_values(level).to_series())
                for level, label in enumerate(native.index.names)
                if label is not None and column_name(label) not in taken
            ] + columns
        frame = native if isinstance(native, pa.Table) else nw.from_native(native, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            self._is_lazy, frame = True, frame.collect()
        if not isinstance(frame, nw.DataFrame):
            self._library, table = nw.Implementation.PYARROW, pa.table(native)
            return list(zip(table.column_names, table.columns, strict=True))
        if frame.implementation.is_polars():
            self._library = frame.implementation
            return [(each.name, each) for each in frame.to_native()]
        is_like_pandas = frame.implementation.is_pandas_like()
        columns = self._labelled_columns(frame.to_pandas() if is_like_pandas else frame.to_arrow())
        self._library = frame.implementation
        return columns

    @property
    def may_mix_types(self) -> bool:
        """Say whether one column of this library can hold both numbers and text."""
        return bool(self._library.is_pandas())

    @property
    def has_objects(self) -> bool:
        return any(map(holds_objects, self._columns.values()))

    def to_file(self, sparse: Container[str]) -> tuple[bytes, dict[str, str]]:
        """Return the frame as Parquet, and the types to ask for. `sparse` names any sparse columns."""
        fields, arrays, found = [], [], dict[str, str]()
        for name, column in self._columns.items():
            with _as_invalid_frame(f"Column {name!a}"):
                in_slices = is_sparse(column) and column.dtype.subtype.kind in "biuf"
                for field, array, kind in parquet_columns(
                    name, column.iloc[:0] if in_slices else column, stays_whole=name in sparse
                ):
                    fields.append(field)
                    arrays.append(column if in_slices else array)
                    found |= {field.name: kind} if kind else {}
        file, schema, step = io.BytesIO(), pa.schema(fields), max(_CELLS_A_ROW_GROUP // (len(fields) or 1), 1)
        with _as_invalid_frame("The frame"), pq.ParquetWriter(file, schema) as writer:
            for start in range(0, self._length, step):
                parts = [_slice(each, start, step) for each in arrays]
                parts = [each if isinstance(each, pa.Array) else cells_of(each)[0] for each in parts]
                writer.write_table(pa.table(parts, schema=schema))
        return file.getvalue(), found

    def rows(self) -> Iterator[Json]:
        step = min(max(_CELLS_AS_ROWS // len(self._columns), 1), _MOST_ROWS)
        for start in range(0, self._length, step):
            parts = []
            for name, column in self._columns.items():
                with _as_invalid_frame(f"Column {name!a}"):
                    parts.append(as_list(cells_of(_slice(column, start, step))[0]))
            for cells in zip(*parts, strict=True):
                yield dict(zip(self._columns, cells, strict=True))

    def like(self, columns: Mapping[str, Sequence[Any]]) -> Any:
        """Make a frame of the same library for this one's first rows, with their index if it has one."""
        if self._is_batch:
            return pa.record_batch(dict(columns))
        frame = nw.from_dict(dict(columns), backend=self._library)
        made = (frame.lazy() if self._is_lazy else frame).to_native()
        if self._index is not None:
            made.index = self._index[: len(frame)]
        return made


def _slice(column: Any, start: int, length: int) -> Any:
    return getattr(column, "iloc", column)[start : start + length]


def _unique_names(labels: Sequence[Any]) -> list[str]:
    """Name the columns as the service names a CSV's, so that a prediction has the names that training had."""
    given = [
        _BREAKS.sub(" ", column_name(label)).strip() or f"column_{number}"
        for number, label in enumerate(labels, 1)
    ]
    taken, copies, names = set(given), dict[str, int](), []
    for base in given:
        name = base
        while base in copies and name in taken:
            copies[base] += 1
            name = f"{base}_{copies[base]}"
        copies.setdefault(base, 1)
        taken.add(name)
        names.append(name)
    if renamed := [name for name, base in zip(names, given, strict=True) if name != base]:
        message = f"Some columns had the same name, so the later ones are now {', '.join(renamed[:10])}."
        warn([{"code": "columns_renamed", "message": message}])
    return names


@contextmanager
def _as_invalid_frame(subject: str) -> Iterator[None]:
    """Raise any error of a data frame library as an OddsmithError that names `subject`."""
    try:
        yield
    except (MemoryError, OddsmithError, Warning):
        raise
    except Exception as error:  # the libraries' errors have no base class in common
        detail = f"{subject} cannot be read ({error}). Give a data frame of numbers, text, dates or lists."
        raise OddsmithError("invalid_frame", detail) from error
