"""Vectors: cells that each hold a list of numbers, all of one length."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from statistics import mode
from typing import Any, TypeAlias

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from oddsmith.errors import DataWarning, InvalidInputError, quoted
from oddsmith.tabular.options import option_text, with_fix
from oddsmith.tabular.schema import PADDING, Column, normalise
from oddsmith.tabular.values.cells import CellError, is_marker
from oddsmith.tabular.values.numbers import NA_VALUES

Numbers: TypeAlias = NDArray[np.float64]

VECTORS = pa.list_(pa.float64())
MAX_DIMENSIONS = 2**14
# Within single precision, in which vectors are compared.
_LARGEST = 1e38

# As JSON, numpy, a tuple and Postgres write one.
_BRACKETED = re.compile(r"[\[({]([^\[\](){}]*)[\])}]")


def read_vector(column: Column, cell: Any) -> Numbers | None:
    """A list, an array or the text of one, or None if it is missing."""
    numbers = parse_vector(column, cell)
    if numbers is not None:
        _check(column, numbers)
    return numbers


def parse_vector(column: Column, cell: Any) -> Numbers | None:
    """As `read_vector`, whatever its length and values."""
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


def _numbers(items: Sequence[Any], cell: object) -> Numbers:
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


def _check(column: Column, numbers: Numbers) -> None:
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


def to_vectors(cells: pa.Array, column: Column, first_row: int) -> pa.ListArray:
    """Strings or lists of floats as vectors, null where missing. `first_row` counts from 0."""
    if cells.null_count == len(cells):
        return pa.nulls(len(cells), VECTORS)
    if pa.types.is_list(cells.type):
        fits = not pc.equal(pc.list_value_length(cells), column.dimensions).false_count
        if fits and (np.abs(cells.flatten().to_numpy(zero_copy_only=False)) <= _LARGEST).all():
            return cells
    vectors: list[Numbers | None] = []
    try:
        vectors.extend(read_vector(column, cell) for cell in cells.to_pylist())
    except CellError as error:
        where = f"Row {first_row + len(vectors) + 1}, column {quoted(column.name)}"
        raise InvalidInputError("invalid_cell", f"{where}: {error}") from None
    return pa.array(vectors, VECTORS)


def stacked(vectors: pa.ListArray, dimensions: int) -> Numbers:
    """(rows, dimensions), all NaN where a cell is missing. It may be a read-only view."""
    present: Numbers = vectors.flatten().to_numpy().reshape(-1, dimensions)
    if not vectors.null_count:
        return present
    numbers = np.full((len(vectors), dimensions), np.nan)
    numbers[vectors.is_valid().to_numpy(zero_copy_only=False)] = present
    return numbers


def vector_bytes(vectors: pa.ListArray) -> pa.BinaryArray:
    """Equal for equal vectors, even if one went through single precision."""
    cells = vectors.to_numpy(zero_copy_only=False)
    return pa.array(
        [None if each is None else (each + 0.0).astype("<f4").tobytes() for each in cells], pa.binary()
    )


def vector_texts(vectors: pa.ListArray) -> pa.StringArray:
    """As JSON."""
    cells = vectors.to_numpy(zero_copy_only=False)
    texts = [
        None if each is None else orjson.dumps(each, option=orjson.OPT_SERIALIZE_NUMPY).decode()
        for each in cells
    ]
    return pa.array(texts, pa.string())


def usual_length(column: Column, cells: Iterable[Any]) -> int | None:
    """Of those that are lists of numbers, so that an error names the odd one and not the rest."""
    lengths = []
    for cell in cells:
        with suppress(CellError):
            if (numbers := parse_vector(column, cell)) is not None and len(numbers):
                lengths.append(len(numbers))
    return mode(lengths) if lengths else None


def vector_warning(name: str, complaint: str) -> DataWarning:
    lead = f"Column {quoted(name)} {complaint}. If they are vectors,"
    return with_fix("looks_like_vector", lead, name, types=option_text([f"{name}:vector"]))
