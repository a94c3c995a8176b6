"""Make a dataset from some of another's rows and columns."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.classifier.table import find_column
from oddsmith.engine.arrays import Bools
from oddsmith.engine.partitions import split_by_partition
from oddsmith.errors import InvalidInputError, quoted
from oddsmith.service.datasets.schemas import ColumnTests, SelectRequest
from oddsmith.service.datasets.storage import StoredDataset
from oddsmith.service.datasets.writing import DatasetBuilder, derived_read_as
from oddsmith.service.db.catalog import DATASETS
from oddsmith.service.jobs.attempt import Attempt, JobKind, RefPayload
from oddsmith.tabular.column_types.date import require_date_order
from oddsmith.tabular.column_types.registry import require_single_values, type_of
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.arrays import map_distinct
from oddsmith.tabular.values.cells import CellError, level_key
from oddsmith.tabular.values.level_index import LevelIndex
from oddsmith.tabular.values.numbers import parse_number

_CellTest: TypeAlias = Callable[[pa.Array], pa.BooleanArray]

_ORDERINGS = {"lt": pc.less, "le": pc.less_equal, "gt": pc.greater, "ge": pc.greater_equal}


def _select(payload: RefPayload[SelectRequest], attempt: Attempt) -> None:
    entry = DATASETS.get(attempt.database, payload.ref)
    source, request = StoredDataset.of(attempt.database, entry), payload.request
    named = (find_column(source, name, "columns") for name in request.columns or ())
    columns = list(dict.fromkeys(named)) or source.columns
    chosen = _chosen_rows(source, request)
    if not chosen.any():
        raise InvalidInputError(
            "no_rows",
            f"None of the {source.row_count:,} rows is selected, and a dataset needs at least one. "
            'Check "where", "fraction" and "invert".',
        )
    builder = DatasetBuilder(attempt, columns, source)
    for chunk, rows in enumerate(split_by_partition(chosen, source.chunk_sizes)):
        builder.take(chunk, rows)
        attempt.progress((chunk + 1) / len(source.chunks))
    read_as = derived_read_as(entry.summary["read_as"], selected_from=source.id)
    builder.draft(read_as, []).finish(attempt, request.name)


SELECT = JobKind("select", _select, dataset="ref")


def _chosen_rows(source: StoredDataset, request: SelectRequest) -> Bools:
    tests: list[tuple[str, _CellTest]] = []
    for name, condition in request.where.items():
        column = find_column(source, name, "where")
        tests += [(column.name, test) for test in _cell_tests(column, condition)]
    chosen = np.concatenate([_passing(source, chunk, tests) for chunk in range(len(source.chunks))])
    if request.fraction is not None:
        matching = int(chosen.sum())
        is_drawn = np.arange(matching) < round(request.fraction * matching)
        np.random.default_rng(request.seed).shuffle(is_drawn)
        chosen[chosen.copy()] = is_drawn
    return ~chosen if request.invert else chosen


def _passing(source: StoredDataset, chunk: int, tests: Sequence[tuple[str, _CellTest]]) -> Bools:
    batch = source.load(chunk, [name for name, _ in tests])
    passing = np.ones(len(batch), bool)
    for (_, test), cells in zip(tests, batch.columns, strict=True):
        passing &= test(cells).fill_null(False).to_numpy(zero_copy_only=False)
    return passing


def _cell_tests(column: Column, condition: ColumnTests) -> Iterator[_CellTest]:
    """Yield a function for each of a column's tests in `where`. A missing cell passes none but `missing`."""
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
            non_strings = [each for each in sent if not isinstance(each, str)]
            yield partial(_is_among, column, values, non_strings, name != "ne")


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
    column: Column, values: Sequence[Any], non_strings: Sequence[object], is_wanted: bool, cells: pa.Array
) -> pa.BooleanArray:
    """Mask the cells that are among `values`, or that are not if `is_wanted` is false.

    `non_strings` are the values that were sent as numbers or booleans. They match by value, so 1234 finds
    "01234".
    """
    if column.type == "category" and non_strings:
        levels = cells.dictionary.to_pylist()
        index = LevelIndex(levels, case_sensitive=column.case_sensitive)
        codes = (index.find(type_of(column).read_cell(column, each)) for each in non_strings)
        values = [*values, *(levels[code] for code in codes if code is not None)]
    wanted = type_of(column).keys(column, pa.array(values, type_of(column).plain_type))
    is_found = pc.is_in(type_of(column).keys(column, cells), wanted)
    return is_found if is_wanted else pc.and_not(cells.is_valid(), is_found)


def _compare(column: Column, name: str, bound: Any, cells: pa.Array) -> pa.BooleanArray:
    """Compare cells with a bound. Levels go by their value if the bound is a number, and else by spelling."""
    if column.type != "category":
        return _ORDERINGS[name](cells, pa.scalar(bound, cells.type))
    if (number := _number(column, bound)) is None:
        return _ORDERINGS[name](type_of(column).keys(column, cells), level_key(column, bound))
    numbers = map_distinct(cells, partial(_number, column), pa.float64(), column.name, 0)
    return _ORDERINGS[name](numbers, number)


def _number(column: Column, level: str) -> float | None:
    parsed = parse_number(level)
    return None if parsed is None else parsed.preferring(column.decimal)
