"""This module types the service's replies. Usual fields are attributes, and any is `reply["name"]`."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from datetime import datetime
from functools import cache
from html import escape
from types import UnionType
from typing import Any, Literal, TypeVar, cast, get_args, get_origin, get_type_hints

from oddsmith_client._options import Json


@dataclass(frozen=True)
class Reply:
    json: Json = field(repr=False)
    """This is the whole reply, as it came."""

    def __getitem__(self, name: str) -> Any:
        return self.json[name]


@dataclass(frozen=True)
class Notice(Reply):
    """A Notice is a warning. It was also issued as an `OddsmithWarning` when its resource was made."""

    code: str
    message: str
    column: str | None


@dataclass(frozen=True)
class Resource(Reply):
    id: str
    created_at: datetime = field(repr=False)


@dataclass(frozen=True)
class Column(Reply):
    name: str
    type: str
    missing: int
    distinct: int


@dataclass(frozen=True)
class Dataset(Resource):
    name: str | None
    version: int | None
    row_count: int
    columns: list[Column] = field(repr=False)
    read_as: Json = field(repr=False)
    warnings: list[Notice] = field(repr=False)


@dataclass(frozen=True)
class Gate(Reply):
    passed: bool
    promoted: bool
    checks: list[Json]
    not_promoted: str | None
    held_back: list[str]
    evaluation: str | None = field(repr=False)
    """A retraining's gate has the id of its test here, and the number of its test rows in `row_count`."""
    row_count: int | None = field(repr=False)


@dataclass(frozen=True)
class Model(Resource):
    name: str | None
    version: int | None
    live: bool
    held_back: list[str]
    """This lists the codes of the warnings that kept the model from going live."""
    algorithm: str
    target: str
    dataset: str | None = field(repr=False)
    classes: list[str] = field(repr=False)
    positive_class: str | None = field(repr=False)
    row_count: int = field(repr=False)
    recipe: Json = field(repr=False)
    gate: Gate | None = field(repr=False)
    warnings: list[Notice] = field(repr=False)


@dataclass(frozen=True)
class Prediction(Reply):
    """A Prediction answers one row, with a `label` as text. Under `on_error="row"` it may be an `error`."""

    label: str | None
    posteriors: dict[str, float]
    id: Any = field(repr=False)
    expected_loss: dict[str, float] | None = field(repr=False)
    explanation: Json | None = field(repr=False)
    reasons: list[Json] = field(repr=False)
    warnings: list[Notice] = field(repr=False)
    error: Json | None = field(repr=False)


@dataclass(frozen=True)
class Metric(Reply):
    """A Metric holds a value and its 95% interval. If there is no value, `undefined` says why."""

    value: float | None
    interval: list[float] | None
    undefined: str | None = field(repr=False)


@dataclass(frozen=True)
class Evaluation(Resource):
    """An Evaluation holds the metrics of some predictions. A notebook displays it as its HTML report."""

    kind: str
    target: str
    row_count: int
    dataset: str | None = field(repr=False)
    traffic: Json | None = field(repr=False)
    model: str | None = field(repr=False)
    classes: list[str] = field(repr=False)
    positive_class: str | None = field(repr=False)
    weight_column: str | None = field(repr=False)
    metrics: dict[str, Metric] = field(repr=False)
    confusion_matrix: Json | None = field(repr=False)
    segments: list[Json] = field(repr=False)
    disparities: list[Json] = field(repr=False)
    gate: Gate | None = field(repr=False)
    warnings: list[Notice] = field(repr=False)
    _fetch_report: Callable[[], str] | None = field(repr=False, compare=False)

    def _repr_html_(self) -> str | None:
        """Show the report in an iframe, so that its style and the notebook's stay apart."""
        if self._fetch_report is None:
            return None
        frame = (
            'title="Evaluation report" sandbox="allow-scripts" width="100%" height="800" style="border: 0"'
        )
        return f'<iframe {frame} srcdoc="{escape(self._fetch_report())}"></iframe>'

    def __getstate__(self) -> dict[str, Any]:
        """Leave the connection out of a pickle, which must not carry the API key."""
        return vars(self) | {"_fetch_report": None}


@dataclass(frozen=True)
class DriftPeriod(Reply):
    start: str | None
    row_count: int
    drifted: bool
    worse_than_expected: bool
    classes: list[Json] = field(repr=False)
    features: list[Json] = field(repr=False)
    metrics: dict[str, Metric] | None = field(repr=False)


@dataclass(frozen=True)
class DriftCheck(Resource):
    """A DriftCheck has two alarms, `drifted` and `worse_than_expected`. Either may come alone."""

    model: str
    drifted: bool
    worse_than_expected: bool
    periods: list[DriftPeriod] = field(repr=False)
    warnings: list[Notice] = field(repr=False)


@dataclass(frozen=True)
class Recording(Reply):
    name: str
    id_column: str | None
    keep_days: float
    columns: list[str]
    row_count: int
    outcome_count: int


@dataclass(frozen=True)
class Monitor(Reply):
    name: str
    every_seconds: float
    window_days: float
    retrain: Literal["never", "on_alarm", "always"]
    gate: Json = field(repr=False)
    next_run_at: datetime
    last_run_at: datetime | None
    last_result: list[str]
    """This lists the types of the last run's events."""


@dataclass(frozen=True)
class Event(Resource):
    """An Event tells of a change of a name's live version, or of what its monitor found."""

    name: str
    type: str
    text: str
    version: int | None
    drift_check: str | None = field(repr=False)
    evaluation: str | None = field(repr=False)


@dataclass(frozen=True)
class Job(Resource):
    kind: str
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    progress: float
    dataset: str | None
    target: str | None
    model: str | None
    recipe: Json | None = field(repr=False)
    result: str | None = field(repr=False)
    error: Json | None = field(repr=False)


AnyReply = TypeVar("AnyReply", bound=Reply)


def parse(kind: type[AnyReply], json: Json) -> AnyReply:
    """Build a reply from its JSON. An absent field is None, or empty if it is always a list or a mapping."""
    readers = _readers(cast(type, kind))
    return kind(json, **{name: read(json.get(name)) for name, read in readers.items()})


@cache
def _readers(kind: type[Reply]) -> dict[str, Callable[[Any], Any]]:
    hints = get_type_hints(kind)
    return {each.name: _reader(hints[each.name]) for each in fields(kind)[1:]}


def _reader(hint: Any) -> Callable[[Any], Any]:
    origin, arguments = get_origin(hint), get_args(hint)
    if isinstance(hint, UnionType):
        present = _reader(arguments[0])
        return lambda value: None if value is None else present(value)
    if origin in (list, dict):
        item = _reader(arguments[-1])
        if origin is list:
            return lambda values: [*map(item, values or ())]
        return lambda values: {key: item(value) for key, value in (values or {}).items()}
    if isinstance(hint, type) and issubclass(hint, Reply):
        return lambda value: parse(hint, value)
    return datetime.fromisoformat if hint is datetime else lambda value: value
