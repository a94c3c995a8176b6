"""The tests that `where` sets a column's cells. A missing cell passes none but `missing`."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.errors import InvalidInputError, quoted
from oddsmith.service.datasets.schemas import ColumnTests
from oddsmith.tabular.column_types.date import require_date_order
from oddsmith.tabular.column_types.registry import require_single_values, type_of
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.arrays import map_distinct
from oddsmith.tabular.values.cells import CellError, level_key
from oddsmith.tabular.values.level_index import LevelIndex
from oddsmith.tabular.values.numbers import parse_number

CellTest: TypeAlias = Callable[[pa.Array], pa.BooleanArray]

_ORDERINGS = {"lt": pc.less, "le": pc.less_equal, "gt": pc.greater, "ge": pc.greater_equal}


def tests_of(column: Column, condition: ColumnTests) -> Iterator[CellTest]:
    for name, given in condition.model_dump(by_alias=True, exclude_none=True).items():
        if name == "missing":
            yield pc.is_null if given else pc.is_valid
            continue
        require_single_values(column)
        require_date_order(column)
        sent = given if name == "in" else [given]
        values = [_read(column, name, each) for each in sent]
        if name in _ORDERINGS:
            yield partial(_compare, column, name, values[0])
        else:
            yield partial(
                _is_among, column, values, [each for each in sent if not isinstance(each, str)], name != "ne"
            )


def _read(column: Column, name: str, given: object) -> Any:
    where = f'In "where", {quoted(name)} of column {quoted(column.name)}'
    try:
        value = type_of(column).read_cell(column, given)
    except CellError as error:
        raise InvalidInputError("invalid_condition", f"{where}: {error}") from None
    if value is None:
        detail = f'{where} is a missing cell, which equals nothing. Use "missing": true or false.'
        raise InvalidInputError("invalid_condition", detail)
    return value


def _is_among(
    column: Column, values: Sequence[Any], unspelt: Sequence[object], is_wanted: bool, cells: pa.Array
) -> pa.BooleanArray:
    """`unspelt` are those of the values that were sent as numbers or booleans, so 1234 finds "01234"."""
    if column.type == "category" and unspelt:
        levels = cells.dictionary.to_pylist()
        index = LevelIndex(levels, case_sensitive=column.case_sensitive)
        codes = (index.find(type_of(column).read_cell(column, each)) for each in unspelt)
        values = [*values, *(levels[code] for code in codes if code is not None)]
    wanted = type_of(column).keys(column, pa.array(values, type_of(column).plain_type))
    is_found = pc.is_in(type_of(column).keys(column, cells), wanted)
    return is_found if is_wanted else pc.and_not(cells.is_valid(), is_found)


def _compare(column: Column, name: str, bound: Any, cells: pa.Array) -> pa.BooleanArray:
    """Levels go by their value if the bound is a number, and else by their spelling."""
    if column.type != "category":
        return _ORDERINGS[name](cells, pa.scalar(bound, cells.type))
    if (number := _number(column, bound)) is None:
        return _ORDERINGS[name](type_of(column).keys(column, cells), level_key(column, bound))
    return _ORDERINGS[name](
        map_distinct(cells, partial(_number, column), pa.float64(), column.name, 0), number
    )


def _number(column: Column, level: str) -> float | None:
    parsed = parse_number(level)
    return None if parsed is None else parsed.preferring(column.decimal)
