"""A recipe's time, weight and group columns in the traffic, without which it could not be retrained on.

No prediction reads them, so they were kept as they came, and may be absent or unreadable.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.errors import NotFoundError
from oddsmith.service.datasets.storage import open_dataset
from oddsmith.service.db.catalog import MODELS
from oddsmith.service.db.database import Database
from oddsmith.service.models.versions import TrainedOn
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.schema import Column, ColumnTypeName
from oddsmith.tabular.values.arrays import map_distinct
from oddsmith.tabular.values.cells import CellError

_USUAL_TYPES: dict[str, ColumnTypeName] = {
    "time_column": "date",
    "weight_column": "number",
    "group_column": "category",
}


def training_columns(database: Database, model_name: str) -> dict[str, Column]:
    """Those of the live version's dataset, if that is still there. A model does not keep their types."""
    with suppress(NotFoundError):
        with database.read() as connection:
            dataset = TrainedOn.of(MODELS.find(connection, model_name)).id
        return (
            {} if dataset is None else {each.name: each for each in open_dataset(database, dataset).columns}
        )
    return {}


def role_column(name: str, field: str, trained_on: Mapping[str, Column]) -> Column:
    return trained_on.get(name) or Column(name, _USUAL_TYPES[field], order_unknown=True)


def read_leniently(column: Column, sent: pa.Array) -> pa.Array:
    """Read some strings by a column's rules, and take those that cannot be read as missing."""

    def read(cell: str) -> Any:
        with suppress(CellError):
            return type_of(column).read_cell(column, cell)
        return None

    return map_distinct(sent, read, type_of(column).plain_type, column.name, 0)


def role_cells(column: Column, field: str, sent: pa.Array, served_at: pa.Array) -> pa.Array:
    """Where a cell is of no use, a date is the time of serving, and a weight is 1."""
    cells = read_leniently(column, sent)
    if field == "time_column" and column.type == "date":
        return pc.coalesce(cells, served_at)
    return cells.fill_null(1.0) if field == "weight_column" and column.type == "number" else cells
