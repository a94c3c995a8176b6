"""This module lays out one table for the traffic of several versions, whose features and classes may differ.

The table also has the role columns: the recipe's time, weight and group columns, which retraining needs. No
prediction reads those, so they were recorded as they came, and may be absent or unreadable.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.errors import DataWarning, NotFoundError
from oddsmith.service.datasets.storage import open_dataset
from oddsmith.service.db.catalog import MODELS
from oddsmith.service.db.database import Database
from oddsmith.service.models.versions import TrainedOn
from oddsmith.service.traffic.batches import OWN_COLUMNS, RecordedVersion, timestamps_of
from oddsmith.service.traffic.ids import GENERATED_ID, without_decimal_zeros
from oddsmith.tabular.column_types.registry import type_of, type_of_cells
from oddsmith.tabular.names import find_name, match_names, unique_names
from oddsmith.tabular.schema import Column, ColumnTypeName, Profile
from oddsmith.tabular.values.arrays import map_distinct, null_where
from oddsmith.tabular.values.cells import CellError

PREDICTION_ID = "prediction_id"
SERVED_AT = "served_at"
SERVED_AT_PLACE = 1
"""This is the index of the column `served_at`, whose name changes if a feature has that name too."""
MODEL_VERSION = "model_version"
PREDICTED_LABEL = "predicted_label"

_ADDED = Profile(0, 0, added=True)
_LONGEST_CLASS_IN_A_NAME = 900
_USUAL_TYPES: dict[str, ColumnTypeName] = {
    "time_column": "date",
    "weight_column": "number",
    "group_column": "category",
}


class TrafficLayout:
    """A TrafficLayout merges several versions' features and classes into one table's columns."""

    def __init__(
        self,
        versions: Collection[RecordedVersion],
        trained_on: Mapping[str, Column],
        id_column: str | None,
        *,
        with_posteriors: bool,
    ) -> None:
        self._with_posteriors = with_posteriors
        newest_first = sorted(versions, key=lambda each: -each.version)
        self.target = _without_file_notes(newest_first[0].target)
        self._features: dict[str, Column] = {}
        self._classes: list[str] = []
        self._places = {each.key: self._add_version(each) for each in newest_first}
        self._roles: list[tuple[Column, str]] = []
        for name, field in newest_first[0].roles.items():
            if name not in self._features:
                column = trained_on.get(name) or Column(name, _USUAL_TYPES[field], order_unknown=True)
                self._roles.append((replace(_without_file_notes(column), profile=_ADDED), field))
        self._id_column, self._keeps_generated_ids = self._place_ids(id_column, trained_on)

    def columns(self, target: Column) -> tuple[list[Column], list[DataWarning]]:
        """List the table's columns, the target last. An added column is renamed if a user's has its name."""
        added = partial(Column, profile=_ADDED)
        before = [added(PREDICTION_ID, "category", case_sensitive=True), added(SERVED_AT, "date")]
        before.append(added(MODEL_VERSION, "number"))
        after = [added(PREDICTED_LABEL, "category", case_sensitive=self.target.case_sensitive)]
        after += (added(f"p_{label[:_LONGEST_CLASS_IN_A_NAME]}", "number") for label in self._classes)
        groups = [target], [*self._own_columns().values()], before, after
        wanted = [column.name for group in groups for column in group]
        names, warnings = unique_names(wanted, range(len(wanted)))
        given = iter(names.values())
        last, features, before, after = (
            [replace(each, name=next(given)) for each in group] for group in groups
        )
        return [*before, *features, *after, *last], warnings

    def cells(self, version: RecordedVersion, rows: pa.RecordBatch) -> list[pa.Array]:
        """Lay out one version's batch, with nulls for features it lacks, and 0 for classes it lacks."""
        features, classes = self._places[version.key]
        stored = rows.columns[len(OWN_COLUMNS) :]
        cells = dict(zip(features, stored, strict=False))
        roles = dict(zip(version.roles, stored[len(features) :], strict=True))
        served_at, all_missing = timestamps_of(rows), pa.nulls(len(rows), pa.string())
        posteriors = np.zeros((len(self._classes), len(rows)))
        if classes:
            posteriors[classes] = rows["posteriors"].flatten().to_numpy().reshape(-1, len(classes)).T
        own = {name: _as_type(cells.get(name), column, len(rows)) for name, column in self._features.items()}
        for column, field in self._roles:
            own[column.name] = _role_cells(column, field, roles.get(column.name, all_missing), served_at)
        if (ids := self._id_column) is not None and ids.name not in cells | roles:
            own[ids.name] = self._id_cells(ids, rows["id"])
        versions = pa.repeat(float(version.version), len(rows))
        return [rows["id"], served_at, versions, *own.values(), rows["label"], *map(pa.array, posteriors)]

    def posterior_sums(self, cells: Sequence[pa.Array]) -> dict[str, float]:
        """Add up each class's posteriors in a block of `cells`."""
        posteriors = cells[len(cells) - len(self._classes) :]
        return {label: pc.sum(own).as_py() or 0 for label, own in zip(self._classes, posteriors, strict=True)}

    def _own_columns(self) -> dict[str, Column]:
        """List the columns that have the user's names: the features, the roles and the id."""
        others = [*(column for column, _ in self._roles), *filter(None, [self._id_column])]
        return self._features | {column.name: column for column in others}

    def _place_ids(self, name: str | None, trained_on: Mapping[str, Column]) -> tuple[Column | None, bool]:
        """Return the column, existing or new, that holds the ids under the recording's `id_column` name.

        Also return whether that column keeps generated ids, which could not be appended to a numeric column.
        """
        if name is None or find_name(name, [PREDICTION_ID, self.target.name]):
            return None, False
        kept = self._features | {column.name: column for column, _ in self._roles}
        if (known := find_name(name, kept)) is not None:
            return kept[known], False
        earlier = trained_on.get(find_name(name, trained_on) or name)
        column = Column(name, "category", case_sensitive=True, profile=_ADDED)
        return column, earlier is None or type_of(earlier).is_string

    def _id_cells(self, column: Column, ids: pa.Array) -> pa.Array:
        if not self._keeps_generated_ids:
            ids = null_where(pc.match_substring_regex(ids, GENERATED_ID), ids)
        return without_decimal_zeros(ids) if type_of(column).is_string else _read_leniently(column, ids)

    def _add_version(self, version: RecordedVersion) -> tuple[list[str], list[int]]:
        """Add a version's features and classes. Return the names and the positions that they have here."""
        known_as = match_names((column.name for column in version.features), self._features)
        names: list[str] = []
        for column in version.features:
            name = known_as.get(column.name, column.name)
            name = column.name if name in names else name  # the version has both "Age" and "AGE"
            names.append(name)
            known = self._features.setdefault(name, _without_file_notes(column))
            differs = (known.type, known.dimensions) != (column.type, column.dimensions)
            if differs and not type_of(known).is_string:
                is_long = type_of(known).is_long or type_of(column).is_long
                self._features[name] = replace(known, type="text" if is_long else "category", dimensions=None)
        classes = version.classes if self._with_posteriors else ()
        self._classes += [label for label in classes if label not in self._classes]
        return names, [self._classes.index(label) for label in classes]


def _without_file_notes(column: Column) -> Column:
    """Return the column with its parsing rules, but without notes on the training file, such as `guessed`."""
    return replace(column, guessed=False, merged=False, blanks=(), place=None, sparse=False)


def _as_type(cells: pa.Array | None, column: Column, rows: int) -> pa.Array:
    if cells is None:
        return pa.nulls(rows, type_of(column).plain_type)
    return cells if cells.type == type_of(column).plain_type else type_of_cells(cells).to_strings(cells)


def training_columns(database: Database, model_name: str) -> dict[str, Column]:
    """Return the columns of the live version's dataset, if it still exists, for the role columns' types."""
    with suppress(NotFoundError):
        with database.read() as connection:
            dataset = TrainedOn.of(MODELS.find(connection, model_name)).id
        if dataset is not None:
            return {each.name: each for each in open_dataset(database, dataset).columns}
    return {}


def _read_leniently(column: Column, sent: pa.Array) -> pa.Array:
    """Read some strings by a column's rules, and take those that cannot be read as missing."""

    def read(cell: str) -> Any:
        with suppress(CellError):
            return type_of(column).read_cell(column, cell)
        return None

    return map_distinct(sent, read, type_of(column).plain_type, column.name, 0)


def _role_cells(column: Column, field: str, sent: pa.Array, served_at: pa.Array) -> pa.Array:
    """Read a role column. A missing or unreadable date becomes the time of serving, and such a weight 1."""
    cells = _read_leniently(column, sent)
    if field == "time_column" and column.type == "date":
        return pc.coalesce(cells, served_at)
    return cells.fill_null(1.0) if field == "weight_column" and column.type == "number" else cells
