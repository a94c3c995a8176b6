"""Drift checks on the wire."""

from typing import Literal, Self

from pydantic import model_validator
from typing_extensions import TypeAliasType

from oddsmith.evaluations.schemas import Metric
from oddsmith.traffic.schemas import TimeWindow
from oddsmith.web.schemas import Notice, Page, Reply, Resource, omitted_if_none

PeriodLength = TypeAliasType("PeriodLength", Literal["day", "week", "month"])


class DriftRequest(TimeWindow):
    model: str
    dataset: str | None = None
    """By default the name's recorded traffic."""
    reference: str | None = None
    """By default the dataset that the model was trained on."""
    time_column: str | None = None
    """A column of dates. By default the time of serving, or else the model's own `time_column`."""
    period: PeriodLength | None = None
    """Without it there is one period. They are in UTC, and a week starts on Monday."""
    weighted: bool = True
    """Whether the model's `weight_column` weights `metrics` and `expected`, if every row has it."""

    @model_validator(mode="after")
    def _limits_only_traffic(self) -> Self:
        if self.dataset is not None and (self.start or self.before):
            raise ValueError(
                '"from" and "before" are for recorded traffic. To check a part of a dataset, select it first'
            )
        return self


class FeatureDrift(Reply):
    name: str
    psi: float
    """The population stability index of its cells. For a text, of its unknown words or of its scores."""
    log_odds_shift: float | None
    """Its part in the period's. Null with more than two classes, or if it is infinite."""
    drifted: bool
    """Whether it moved beyond both chance and a size worth acting on."""
    matters: bool
    """Whether it does enough to the scores for its drift to be the period's."""


class ExpectedMetrics(Reply):
    """What the posteriors imply, if the model is still calibrated."""

    accuracy: float | None
    """Null if no row was given a class."""
    auc: float | None = omitted_if_none()


class DriftPeriod(Reply):
    start: str | None
    """Null where there is no time."""
    row_count: int
    labelled_rows: int
    drifted: bool
    """Whether the scores, or a feature that matters, moved beyond both chance and a size worth acting on."""
    scores_drifted: bool
    score_psi: float
    log_odds_shift: float | None
    """Two classes: the change in the positive one's mean log-odds, before calibration."""
    features: list[FeatureDrift]
    """The largest shift first."""
    expected: ExpectedMetrics
    metrics: dict[str, Metric] | None
    """On the labelled rows, if there are any."""
    worse_than_expected: bool
    """Whether accuracy or AUC on those rows is far below what their posteriors imply."""


class DriftSummary(Reply):
    model: str
    dataset: str | None
    """Null for recorded traffic."""
    reference: str
    reference_rows: int
    positive_class: str | None
    time_column: str | None
    period: PeriodLength | None
    weight_column: str | None = omitted_if_none()
    """The column that weights `metrics` and `expected`, if one does."""
    drifted: bool
    """Whether any period did."""
    periods: list[DriftPeriod]
    """Oldest first. One with no rows is left out."""
    warnings: list[Notice]


class DriftCheck(DriftSummary, Resource):
    """Some rows set against a reference, as one model sees them."""


class DriftCheckList(Page[DriftCheck]):
    """Drift checks, newest first."""
