"""What the forms offer: columns that could be a target, and a row to try."""

import random
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from oddsmith.classifier.model import Classifier
from oddsmith.classifier.task.targets import MAX_CLASSES
from oddsmith.errors import NotFoundError
from oddsmith.service.datasets.schemas import DatasetColumn
from oddsmith.service.datasets.storage import open_dataset
from oddsmith.service.db.database import Database
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.export import to_rows
from oddsmith.tabular.schema import Column

USUAL_TARGETS = frozenset({"label", "class", "target", "outcome", "y"})
FEW_CLASSES = 20
SEGMENTS_OFFERED = 30
MOST_LEVELS_OFFERED = 100


def possible_targets(columns: Sequence[DatasetColumn]) -> list[DatasetColumn]:
    """Those with few values come first."""
    possible = [
        column for column in columns if 2 <= column.distinct <= MAX_CLASSES and type_of(column).is_scalar
    ]
    return sorted(possible, key=lambda column: column.distinct > FEW_CLASSES)


def segment_columns(columns: Iterable[DatasetColumn | Column]) -> list[str]:
    """The first few that an evaluation could be divided by."""
    return [column.name for column in columns if not type_of(column).is_long][:SEGMENTS_OFFERED]


def likely_target(targets: Sequence[DatasetColumn], last_used: str | None) -> DatasetColumn | None:
    """The last one used, one with a target's usual name, or the only one with few values."""
    used = [column for column in targets if column.name == last_used]
    named = [column for column in targets if column.name.casefold() in USUAL_TARGETS]
    few = [column for column in targets if column.distinct <= FEW_CLASSES]
    return next((found[0] for found in (used, named, few) if len(found) == 1), None)


@dataclass(frozen=True)
class TrialRow:
    """A row to start from, text first. Without the model's dataset, its cells are all missing."""

    cells: dict[str, Any]
    index: int | None = None
    actual: object = None
    another: int | None = None


def trial(database: Database, classifier: Classifier, dataset_id: str | None, index: int) -> TrialRow:
    names = list(classifier.used_columns or classifier.columns)
    names.sort(key=lambda name: classifier.columns[name].type != "text")
    if dataset_id is not None:
        with suppress(NotFoundError):
            dataset = open_dataset(database, dataset_id)
            index %= dataset.row_count
            (row,) = to_rows(next(dataset.batches(index, index + 1)))
            cells = {name: row[name] for name in names}
            return TrialRow(cells, index, row[classifier.target.name], random.randrange(dataset.row_count))
    return TrialRow(dict.fromkeys(names))


def offered_levels(classifier: Classifier) -> dict[str, list[str]]:
    """For each category with few enough levels to choose among."""
    return {
        name: levels
        for feature in classifier.features
        for name, levels in feature.levels().items()
        if classifier.columns[name].type == "category" and len(levels) <= MOST_LEVELS_OFFERED
    }
