"""Drift checks on the wire."""

import math
from typing import Literal, Self

from pydantic import ConfigDict, Field, computed_field, model_validator
from typing_extensions import TypeAliasType

from oddsmith.service.evaluations.schemas import Metric
from oddsmith.service.traffic.schemas import TimeWindow
from oddsmith.service.web.schemas import Page, Reply, Resource, WarningReply, omitted_if_none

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
    """Whether the model's `weight_column` weights the rows, where every row has it."""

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
    """Whether its cells, or its mean part in the log-odds, moved beyond chance and enough to act on."""
    matters: bool
    """Whether it does enough to the scores for its drift to be the period's."""


class ClassDrift(Reply):
    model_config = ConfigDict(validate_by_name=True)

    label: str = Field(alias="class")
    reference_share: float
    """The class's mean posterior in the reference."""
    share: float
    """The class's mean posterior in the period."""
    expected: float | None
    """The sum of its posteriors over the labelled rows. Null if there are none."""
    observed: int | float | None
    """How many of those rows are of it. With weights, both are weighted."""
    drifted: bool
    """Whether its share moved by half in odds, and beyond chance."""
    worse_than_expected: bool
    """Whether `observed` is off by half in odds, and beyond chance and what the reference showed."""

    @property
    def surprise(self) -> float:
        """Return the logarithm of the factor between `observed` and `expected`, each with one case more."""
        return abs(math.log1p(self.observed or 0) - math.log1p(self.expected or 0))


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
    """Whether a class's share, the scores or a feature that matters moved far, and beyond chance."""
    scores_drifted: bool
    score_psi: float
    log_odds_shift: float | None
    """Two classes: the change in the positive one's mean log-odds, before calibration."""
    features: list[FeatureDrift]
    """The largest shift first."""
    classes: list[ClassDrift] = Field(default_factory=list)
    """In the model's order. Empty in a check that an earlier release made."""
    expected: ExpectedMetrics
    metrics: dict[str, Metric] | None
    """On the labelled rows, if there are any."""
    partial_outcomes: bool = False
    """Whether some classes' outcomes seem to lag behind the others', so that `metrics` mislead."""
    worse_than_expected: bool
    """Whether a class's count, the accuracy or the AUC is far from what those rows' posteriors imply."""

    @property
    def fair_metrics(self) -> dict[str, float | None]:
        """Return the metrics' values, unless the outcomes are partial."""
        metrics = {} if self.partial_outcomes else self.metrics or {}
        return {name: metric.value for name, metric in metrics.items()}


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
    """The column that weights the checked rows, if one does."""
    drifted: bool
    """Whether any period did."""
    periods: list[DriftPeriod]
    """Oldest first. One with no rows is left out."""
    warnings: list[WarningReply]

    def promised(self, period: DriftPeriod, place: int) -> float | None:
        """Return what a class's `observed` was set against: while outcomes are partial, all the rows' sum."""
        own = period.classes[place]
        if not period.partial_outcomes:
            return own.expected
        return None if self.weight_column else own.share * period.row_count

    @property
    def why_unjudged(self) -> str | None:
        """Say why the outcomes cannot clear the model yet, in words that follow "cannot be judged yet"."""
        codes, periods = {each.code for each in self.warnings}, self.periods
        reasons = {
            "the outcomes so far lean to some classes": any(each.partial_outcomes for each in periods),
            "some outcomes match no prediction": "unmatched_outcomes" in codes,
        }
        waiting = sum(not each.fair_metrics for each in periods)
        if not (why := " and ".join(reason for reason, holds in reasons.items() if holds)):
            if not waiting:
                return None
            is_unseen = "unseen_label" in codes and waiting == len(periods)
            why = "no label is one of the model's classes" if is_unseen else "there are no outcomes"
        if waiting == len(periods):
            return f"because {why}"
        where = f"in {waiting:,} of {len(periods):,} {self.period}s" if waiting else "on every row"
        return f"{where}, because {why}"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def worse_than_expected(self) -> bool:
        """Whether any period was."""
        return any(each.worse_than_expected for each in self.periods)


class DriftCheck(DriftSummary, Resource):
    """Some rows set against a reference, as one model sees them."""


class DriftCheckList(Page[DriftCheck]):
    """Drift checks, newest first."""
