"""The routes under /drift-checks take this request and give these replies."""

import math
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, computed_field, model_validator
from typing_extensions import TypeAliasType

from oddsmith.service.evaluations.schemas import Metric
from oddsmith.service.traffic.schemas import TimeWindow
from oddsmith.service.web.schemas import Page, Reply, Resource, WarningReply, omitted_if_none

PeriodLength = TypeAliasType("PeriodLength", Literal["day", "week", "month"])


class DriftRequest(TimeWindow):
    model: str
    dataset: str | None = None
    """`dataset` has the rows to check. The default is the recorded traffic of the model's name."""
    reference: str | None = None
    """The rows are compared with this dataset. The default is the one that the model was trained on."""
    time_column: str | None = None
    """`time_column` dates the rows. The default is the time of serving, or else the model's own."""
    period: PeriodLength | None = None
    """Periods are in UTC, and a week starts on Monday. The default is one period of all the rows."""
    weighted: bool = True
    """If true, the model's `weight_column` weights the rows, provided that every row has it."""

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
    """`psi` is the population stability index of the cells, or of a text's unknown words or scores."""
    log_odds_shift: float | None
    """This is the feature's part of the period's `log_odds_shift`. It needs two classes, and to be finite."""
    drifted: bool
    """`drifted` is true if its cells, or its mean part in the log-odds, moved far and beyond chance."""
    matters: bool
    """`matters` is true if the feature affects the scores enough for its drift to flag the period."""


class ClassDrift(Reply):
    model_config = ConfigDict(validate_by_name=True)

    label: str = Field(alias="class")
    reference_share: float
    """`reference_share` is the class's mean posterior in the reference."""
    share: float
    """`share` is the class's mean posterior in the period."""
    expected: float | None
    """`expected` is the sum of the class's posteriors over the labelled rows, or null if there are none."""
    observed: int | float | None
    """`observed` counts the labelled rows of the class. Any weights apply to it and to `expected`."""
    drifted: bool
    """`drifted` is true if the share's odds changed by a factor of 1.5 or more, and beyond chance."""
    worse_than_expected: bool
    """This is true if `observed` and `expected` differ in odds by a factor of 1.5 or more.

    The difference must be beyond chance, and beyond any that the reference already had.
    """

    @property
    def surprise(self) -> float:
        """Return |log((1 + observed) / (1 + expected))|, which says how far off the class's count was."""
        return abs(math.log1p(self.observed or 0) - math.log1p(self.expected or 0))


class ExpectedMetrics(Reply):
    """The posteriors imply these metrics, if the model is still calibrated."""

    accuracy: float | None
    """`accuracy` is null if no row was given a class."""
    auc: float | None = omitted_if_none()


class DriftPeriod(Reply):
    start: str | None
    """`start` is null if the rows have no time."""
    row_count: int
    labelled_rows: int
    drifted: bool
    """A period drifted if a class's share, the scores or a feature that matters moved far, beyond chance."""
    scores_drifted: bool
    score_psi: float
    log_odds_shift: float | None
    """`log_odds_shift` is the change in the mean uncalibrated log-odds. It needs two classes."""
    features: list[FeatureDrift]
    """The feature with the largest shift comes first."""
    classes: list[ClassDrift] = Field(default_factory=list)
    """The classes are in the model's order. A check that an earlier release made has none."""
    expected: ExpectedMetrics
    metrics: dict[str, Metric] | None
    """The `metrics` are measured on the labelled rows, and are null if there are none."""
    partial_outcomes: bool = False
    """Outcomes are partial if those of some classes seem to arrive later. `metrics` then mislead."""
    worse_than_expected: bool
    """This is true if a class's count, the accuracy or the AUC is far from what the posteriors imply."""

    @property
    def worst_class(self) -> ClassDrift | None:
        """Return the class whose count is furthest from the expected, among those that raised an alarm."""
        worse = (each for each in self.classes if each.worse_than_expected)
        return max(worse, key=lambda each: each.surprise, default=None)

    @property
    def awaits_a_class(self) -> bool:
        """Say whether the outcomes are partial, and the unlabelled rows could explain that."""
        shortfall = max(((each.expected or 0) - (each.observed or 0) for each in self.classes), default=0)
        return self.partial_outcomes and self.row_count - self.labelled_rows >= shortfall / 2

    @property
    def fair_metrics(self) -> dict[str, float | None]:
        """Return the metrics' values, or nothing if the outcomes are partial and they would mislead."""
        metrics = {} if self.partial_outcomes else self.metrics or {}
        return {name: metric.value for name, metric in metrics.items()}


class DriftSummary(Reply):
    model: str
    dataset: str | None
    """`dataset` is null if recorded traffic was checked."""
    reference: str
    reference_rows: int
    positive_class: str | None
    time_column: str | None
    period: PeriodLength | None
    weight_column: str | None = omitted_if_none()
    """`weight_column` is given if it weights the checked rows."""
    drifted: bool
    """`drifted` is true if any period drifted."""
    periods: list[DriftPeriod]
    """The oldest period comes first. A period with no rows is left out."""
    warnings: list[WarningReply]

    def expected_count(self, period: DriftPeriod, place: int) -> float | None:
        """Return the expected count of the class at index `place` in a period, or None if it is unknown.

        That is the sum of its posteriors over the labelled rows, or over all rows while outcomes are partial.
        """
        own = period.classes[place]
        if not period.partial_outcomes:
            return own.expected
        return None if self.weight_column else own.share * period.row_count

    @property
    def why_unjudged(self) -> str | None:
        """Finish the sentence "Performance cannot be judged yet ...", or return None if it can be judged."""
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
        """`worse_than_expected` is true if any period was worse than expected."""
        return any(each.worse_than_expected for each in self.periods)


class DriftCheck(DriftSummary, Resource):
    """A drift check compares some rows with a reference, as one model sees them."""


class DriftCheckList(Page[DriftCheck]):
    """A page of drift checks has the newest first."""


class CheckScope(Reply):
    """A CheckScope says which rows a drift check covered, so that a list can tell it from the others."""

    row_count: int
    start: str | None
    period: PeriodLength | None
    reference: str
    time_column: str | None


class DriftHeadline(Reply):
    """A DriftHeadline holds the few figures of a drift check that /metrics and the console's lists read."""

    drifted: bool
    latest_period_drifted: bool
    score_psi: float
    expected_accuracy: float | None
    accuracy: float | None
    """The accuracy and the AUC are those of the latest period whose outcomes are not partial."""
    auc: float | None
    worse_than_expected: bool
    labelled_rows: int | None = None
    unmatched_outcomes: int | None = None
    why_unjudged: str | None
    checked: CheckScope | None = None
    """`checked` is None for a check that an earlier release stored."""

    @classmethod
    def of(cls, check: DriftSummary, unmatched_outcomes: int | None) -> Self:
        latest = check.periods[-1]
        actual = next(filter(None, (each.fair_metrics for each in reversed(check.periods))), {})
        return cls(
            drifted=check.drifted,
            latest_period_drifted=latest.drifted,
            score_psi=latest.score_psi,
            expected_accuracy=latest.expected.accuracy,
            accuracy=actual.get("accuracy"),
            auc=actual.get("auc"),
            worse_than_expected=check.worse_than_expected,
            labelled_rows=sum(each.labelled_rows for each in check.periods),
            unmatched_outcomes=unmatched_outcomes,
            why_unjudged=check.why_unjudged,
            checked=CheckScope(
                row_count=sum(each.row_count for each in check.periods),
                start=check.periods[0].start,
                period=check.period,
                reference=check.reference,
                time_column=check.time_column,
            ),
        )

    @model_validator(mode="before")
    @classmethod
    def _fill_in_older(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """Supply `why_unjudged` for a headline that an earlier release stored without that field."""
        why = "because there are no outcomes" if stored["accuracy"] is None else None
        return {"why_unjudged": why} | stored
