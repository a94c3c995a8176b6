"""This module chooses what the console's forms offer: upload options, a likely target and a row to try."""

import random
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, get_args
from urllib.parse import urlencode

from oddsmith.classifier.model import Classifier
from oddsmith.classifier.task.targets import MAX_CLASSES
from oddsmith.classifier.terms.categorical import Categorical
from oddsmith.drawing.wording import setting
from oddsmith.errors import NotFoundError
from oddsmith.service.datasets.schemas import Dataset, DatasetColumn
from oddsmith.service.datasets.storage import open_dataset
from oddsmith.service.db.database import Database
from oddsmith.service.web.schemas import WarningReply
from oddsmith.tabular.column_types.registry import COLUMN_TYPES
from oddsmith.tabular.export import to_rows
from oddsmith.tabular.options import DateOrder, Format, Orient, advice
from oddsmith.tabular.schema import Column

_USUAL_TARGETS = frozenset({"label", "class", "target", "outcome", "y"})
_FEW_CLASSES = 20
_SEGMENTS_OFFERED = 30
_MOST_LEVELS_OFFERED = 100


class UploadOption(NamedTuple):
    """An UploadOption is a menu of `choices`, or if it has none, a text field that shows `example`."""

    label: str
    example: str = ""
    choices: tuple[str, ...] = ()


UPLOAD_OPTIONS = {
    "format": UploadOption("Format", choices=get_args(Format)),
    "delimiter": UploadOption("Delimiter", ";"),
    "encoding": UploadOption("Encoding", "cp1252"),
    "decimal": UploadOption("Decimal mark", choices=(".", ",")),
    "date_order": UploadOption("Date order", choices=get_args(DateOrder)),
    "sheet": UploadOption("Sheet", "Sheet2"),
    "orient": UploadOption("Orient of JSON", choices=get_args(Orient)),
    "skip_rows": UploadOption("Skip rows", "2"),
    "header": UploadOption("Header", choices=("true", "false")),
    "columns": UploadOption("Columns", "name,age,label"),
    "types": UploadOption("Types", "zip:category"),
    "missing": UploadOption("Missing", "-,n.a"),
    "missing_in": UploadOption("Missing in one column", "age:99"),
    "not_missing": UploadOption("Not missing", "NA,-999"),
    "literal": UploadOption("Literal", choices=("true", "false")),
    "case_sensitive": UploadOption("Case sensitive", choices=("true", "false")),
    "sparse": UploadOption("Sparse", choices=("true", "false")),
}
_LISTS = ("types", "missing", "missing_in", "not_missing")
_SOURCES = ("appended_to", "selected_from", "dataset", "model")


class LinkedWarning(NamedTuple):
    """A LinkedWarning is a warning's message, ended by a link to the upload form if the warning has a fix."""

    message: str
    action: str = ""
    link: str = ""


def source_ids(dataset: Dataset) -> dict[str, str]:
    """Return the entries of a dataset's `read_as` that name the dataset or model that it was made from."""
    return {key: str(dataset.read_as[key]) for key in _SOURCES if key in dataset.read_as}


def read_again(dataset: Dataset, fix: Mapping[str, str] | None = None) -> str | None:
    """Return a link to the upload form, filled in with a dataset's name and options, and with any `fix`.

    Return None if the dataset was not made by an upload.
    """
    if source_ids(dataset):
        return None
    query = {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in (dataset.options or {}).items()
    }
    for name, value in (fix or {}).items():
        query[name] = f"{query[name]},{value}" if name in _LISTS and name in query else value
    return f"/?{urlencode({'name': dataset.name or ''} | query)}#upload"


def with_link(dataset: Dataset, warning: WarningReply) -> LinkedWarning:
    """Replace the advice that ends an upload's warning with a link to the upload form, with the fix set."""
    if not warning.fix or (link := read_again(dataset, warning.fix)) is None:
        return LinkedWarning(warning.message)
    changes = (
        f"{UPLOAD_OPTIONS[name].label}: {setting(value) if name == 'decimal' else value}"
        if value
        else f"“{UPLOAD_OPTIONS[name].label}” filled in"
        for name, value in warning.fix.items()
    )
    return LinkedWarning(
        warning.message.removesuffix(advice(warning.fix)),
        f"read the file again with {' and '.join(changes)}",
        link,
    )


def possible_targets(columns: Sequence[DatasetColumn]) -> list[DatasetColumn]:
    """Return the columns that could be a target, those with few distinct values first."""
    possible = [
        column
        for column in columns
        if 2 <= column.distinct <= MAX_CLASSES and COLUMN_TYPES[column.type].is_scalar
    ]
    return sorted(possible, key=lambda column: column.distinct > _FEW_CLASSES)


def segment_columns(columns: Iterable[DatasetColumn | Column]) -> list[str]:
    """Return the first few columns that an evaluation could be segmented by."""
    return [column.name for column in columns if not COLUMN_TYPES[column.type].is_long][:_SEGMENTS_OFFERED]


def likely_target(targets: Sequence[DatasetColumn], last_used: str | None) -> DatasetColumn | None:
    """Guess the target: the one last used, one with a usual name, or the only one with few values."""
    used = [column for column in targets if column.name == last_used]
    named = [column for column in targets if column.name.casefold() in _USUAL_TARGETS]
    few = [column for column in targets if column.distinct <= _FEW_CLASSES]
    return next((found[0] for found in (used, named, few) if len(found) == 1), None)


@dataclass(frozen=True)
class TrialRow:
    """A TrialRow fills in the form "Try a row". `another` is a random row's index, for a link to it."""

    cells: dict[str, Any]
    index: int | None = None
    actual: object = None
    another: int | None = None


def trial_row(database: Database, classifier: Classifier, dataset_id: str | None, index: int) -> TrialRow:
    """Return a row of the model's dataset, text columns first, or blanks if the dataset is gone."""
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
    """Return the levels of each category that has few enough of them for a menu."""
    return {
        name: levels
        for feature in classifier.features
        if isinstance(feature, Categorical)
        for name, levels in zip(feature.term.columns, feature.reader.vocabularies, strict=True)
        if classifier.columns[name].type == "category" and len(levels) <= _MOST_LEVELS_OFFERED
    }
