"""This module types the keyword arguments that go to the service as they are. Its /docs explains them."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, Literal, TypeAlias, TypedDict

from oddsmith_client._cells import plain

Json: TypeAlias = dict[str, Any]
Decision: TypeAlias = Mapping[str, Any]
Label: TypeAlias = str | float | bool
Traffic: TypeAlias = bool | Mapping[str, date | str]
"""True means all of a name's labelled traffic. A mapping bounds it by "from" and "before"."""
_Auto: TypeAlias = Literal["auto"]


class FileOptions(TypedDict, total=False):
    """FileOptions override what the service would detect of a file's layout."""

    format: Literal["csv", "tsv", "json", "jsonl", "parquet", "xlsx", "xls", "ods", "arff", "libsvm"]
    delimiter: str
    encoding: str
    decimal: Literal[".", ","]
    date_order: Literal["dmy", "mdy"]
    sheet: str | int
    orient: Literal["columns", "index"]
    skip_rows: int
    header: bool
    columns: str | Sequence[str]
    missing: str | Sequence[str | float]
    missing_in: str | Sequence[str] | Mapping[str, str | float | Sequence[str | float]]
    not_missing: str | float | Sequence[str | float]
    literal: bool


class UploadOptions(FileOptions, total=False):
    """UploadOptions add to FileOptions how a new dataset's cells are read."""

    types: str | Mapping[str, Literal["number", "category", "text", "date", "vector", "sparse"]]
    case_sensitive: bool | None
    sparse: bool | None


class Recipe(TypedDict, total=False):
    """A Recipe says how to train a model, apart from its dataset and its target."""

    algorithm: Literal["auto", "naive_bayes", "logistic_regression"]
    features: Sequence[str] | None
    exclude: Sequence[str] | None
    families: Mapping[str, str | Mapping[str, Any]] | None
    number_family: str | Mapping[str, Any] | None
    positive_class: Label | None
    alpha: float | _Auto | None
    priors: Mapping[str, float] | Literal["uniform"] | None
    missing: Literal["skip", "level"] | None
    l2: float | _Auto | None
    l1: float | _Auto | None
    penalty: Literal["fixed", "learned"] | None
    smooth: Sequence[str] | bool | _Auto | None
    interactions: Sequence[Sequence[str]] | _Auto | None
    monotone: Mapping[str, Literal["increasing", "decreasing"]] | None
    weight_column: str | Literal[False] | None
    group_column: str | Literal[False] | None
    duplicates: Literal["together", "independent"] | None
    ordered: bool
    calibration: Literal["none", "sigmoid", "isotonic", "temperature"] | None
    decision: Decision | None
    fit_to_loss: bool | None
    time_column: str | Literal[False] | None
    half_life: float | None
    encoder: str | Literal[False] | None
    keep_words: bool | None
    class_names: bool | None
    unlabelled: Literal["ignore", "learn"] | None


class NextVersionOptions(TypedDict, total=False):
    """A next version keeps its decision rule unless `decision` is given. None restores the default rule."""

    decision: Decision | None
    promote: bool | None


class RetrainOptions(NextVersionOptions, total=False):
    """Left out, `half_life` is chosen anew for traffic, and else stays. None lets all rows count alike."""

    half_life: float | None


class PredictOptions(TypedDict, total=False):
    decision: Decision | None
    explain: int | None
    reasons: int | None
    top: int | None
    id_column: str | None
    on_error: Literal["request", "row"]
    record: bool


def given(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def traffic_body(traffic: Traffic) -> Mapping[str, date | str] | None:
    return traffic if isinstance(traffic, Mapping) else {} if traffic else None


def as_query(options: Mapping[str, Any]) -> Json:
    """Spell a list as a line of CSV, and a mapping as one with a `column:value` for each of its values."""
    return {
        name: _line(value) if isinstance(value, list | dict) else value
        for name, value in plain(given(**options)).items()
    }


def _line(items: Sequence[Any] | Mapping[str, Any]) -> str:
    if isinstance(items, Mapping):
        items = [
            f"{name}:{each}"
            for name, own in items.items()
            for each in (own if isinstance(own, list) else [own])
        ]
    return ",".join('"' + text.replace('"', '""') + '"' for text in map(str, items))
