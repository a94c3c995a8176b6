"""Define the vector column type, whose cells are lists of floats, all of one length."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import mode
from typing import Any, TypeAlias

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from oddsmith.errors import DataWarning, InvalidInputError, TooLargeError, quoted
from oddsmith.tabular.column_types.base import ColumnType
from oddsmith.tabular.options import option_text, with_fix
from oddsmith.tabular.schema import PADDING, Column, normalise
from oddsmith.tabular.values.cells import CellError, is_marker
from oddsmith.tabular.values.missing import NA_VALUES

_Floats: TypeAlias = NDArray[np.float64]

MAX_DIMENSIONS = 2**14
# Vectors are compared in single precision, so their numbers must fit in it.
_LARGEST = 1e38
# JSON, numpy, a Python tuple and Postgres each write a vector between brackets of some kind.
_BRACKETED = re.compile(r"[\[({]([^\[\](){}]*)[\])}]")


class VectorType(ColumnType):
    plural = "vectors"
    arrow_type = pa.list_(pa.float64())
    holds_floats = True

    def with_rules(self, column: Column, examples: Sequence[Any], earlier: Column | None) -> Column:
        if earlier is not None and earlier.dimensions:
            return replace(column, dimensions=earlier.dimensions)
        name, length = quoted(column.name), _usual_length(column, examples)
        if length is None:
            found = f"its first cell is {quoted(examples[0])}" if examples else "it holds none"
            detail = (
                f"Column {name} should hold vectors, but {found}. Give it lists of numbers, or another type."
            )
            raise InvalidInputError("invalid_cell", detail)
        if length > MAX_DIMENSIONS:
            detail = (
                f"The vectors of column {name} have {length:,} numbers, and the limit is {MAX_DIMENSIONS:,}. "
                "Send shorter ones."
            )
            raise TooLargeError("too_many_dimensions", detail)
        return replace(column, dimensions=length)

    def read_cell(self, column: Column, cell: Any) -> _Floats | None:
        return read_vector(column, cell)

    def read_array(self, column: Column, cells: pa.Array, first_row: int) -> pa.Array:
        if cells.null_count == len(cells):
            return pa.nulls(len(cells), self.arrow_type)
        if pa.types.is_list(cells.type):
            fits = not pc.equal(pc.list_value_length(cells), column.dimensions).false_count
            if fits and (np.abs(cells.flatten().to_numpy(zero_copy_only=False)) <= _LARGEST).all():
                return cells
        return super().read_array(column, cells, first_row)

    def conform(
        self, cells: pa.Array, stored: Column, wanted: Column, first_row: int, known: Sequence[str] = ()
    ) -> pa.Array:
        if stored.type == "vector" and stored.dimensions == wanted.dimensions:
            return cells
        return self.read_array(replace(wanted, name=stored.name), cells, first_row)

    def keys(self, column: Column, cells: pa.Array) -> pa.Array:
        """Return each vector as float32 bytes, so that it matches a copy saved as float32."""
        vectors = cells.to_numpy(zero_copy_only=False)
        keys = [None if each is None else (each + 0.0).astype("<f4").tobytes() for each in vectors]
        return pa.array(keys, pa.binary())

    def to_strings(self, cells: pa.Array) -> pa.Array:
        texts = [
            None if each is None else orjson.dumps(each, option=orjson.OPT_SERIALIZE_NUMPY).decode()
            for each in cells.to_numpy(zero_copy_only=False)
        ]
        return pa.array(texts, pa.string())


def read_vector(column: Column, cell: Any) -> _Floats | None:
    """Read a list, an array or the text of one as a vector. Return None if the cell is missing."""
    if (numbers := _parse_vector(column, cell)) is None:
        return None
    if len(numbers) != column.dimensions:
        raise CellError(
            f"The vector has {len(numbers):,} numbers, and those of this column have {column.dimensions:,}. "
            "Send one from the same embedding model, or null if it is unknown."
        )
    if not (is_sound := np.abs(numbers) <= _LARGEST).all():
        at = int(is_sound.argmin())
        fault = "NaN or null" if np.isnan(numbers[at]) else f"beyond {_LARGEST:g}"
        raise CellError(
            f"Number {at + 1:,} of the vector is {fault}. Send finite numbers, or null for the whole vector."
        )
    return numbers


def _parse_vector(column: Column, cell: Any) -> _Floats | None:
    """Read a cell as `read_vector` does, without checking its length or its values."""
    if isinstance(cell, np.ndarray):
        return cell
    if isinstance(cell, list) and set(map(type, cell)) <= {float, int, type(None)}:
        return _numbers(cell, cell)
    if cell is None or cell == {}:
        return None
    if isinstance(cell, str):
        text = cell.strip(PADDING)
        if found := _BRACKETED.fullmatch(text):
            inner = found[1].replace("null", "nan")
            return _numbers(inner.split("," if "," in inner else None), text)
        if not text or normalise(text) in NA_VALUES or is_marker(column, text):
            return None
    raise _no_vector(cell)


def _numbers(items: Sequence[Any], cell: object) -> _Floats:
    try:
        return np.array(items, np.float64)
    except (ValueError, OverflowError):
        if "..." in items:
            raise CellError(
                'The vector was printed with "..." for most of its numbers. Save it as a list, or as Parquet.'
            ) from None
        raise _no_vector(cell) from None


def _no_vector(cell: object) -> CellError:
    return CellError(
        f"{quoted(cell)} is not a vector. Send one flat list of numbers, or null if it is unknown."
    )


def stacked(vectors: pa.ListArray, dimensions: int) -> _Floats:
    """Return a (rows, dimensions) array, with NaN for a missing cell. It may be a read-only view."""
    present: _Floats = vectors.flatten().to_numpy().reshape(-1, dimensions)
    if not vectors.null_count:
        return present
    numbers = np.full((len(vectors), dimensions), np.nan)
    numbers[vectors.is_valid().to_numpy(zero_copy_only=False)] = present
    return numbers


def _usual_length(column: Column, cells: Iterable[Any]) -> int | None:
    """Return the commonest length of the vectors among these cells, or None if there is no vector."""
    lengths = []
    for cell in cells:
        with suppress(CellError):
            if (numbers := _parse_vector(column, cell)) is not None and len(numbers):
                lengths.append(len(numbers))
    return mode(lengths) if lengths else None


def vector_warning(name: str, complaint: str) -> DataWarning:
    """Suggest uploading a column with the type `vector`."""
    lead = f"Column {quoted(name)} {complaint}. If they are vectors,"
    return with_fix("looks_like_vector", lead, name, types=option_text([f"{name}:vector"]))


def undeclared_vectors(column: Column, examples: Sequence[str]) -> list[DataWarning]:
    """Warn about a column of strings if most of its first cells are lists of numbers of one length."""
    lengths = Counter(_usual_length(column, [cell]) for cell in examples if cell.lstrip().startswith("["))
    length, count = lengths.most_common(1)[0] if lengths else (None, 0)
    if length is None or length < 2 or count < 0.8 * len(examples):
        return []
    complaint = f"holds lists of {length:,} numbers, and was read as a {column.type}"
    return [vector_warning(column.name, complaint)]
