"""A client sends these bodies and queries to make an evaluation, or to ask something of one."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from fastapi import Query
from pydantic import Field, model_validator
from typing_extensions import TypeAliasType

from oddsmith.classifier.recipe.recipe import Label, Recipe
from oddsmith.classifier.recipe.resampling import Resampling
from oddsmith.classifier.recipe.rules import Decision
from oddsmith.engine.metrics.catalogue import (
    BY_NAME,
    COVERAGE,
    LABEL_METRICS,
    LOG_LOSS,
    POSITIVE_RATE_RATIO,
    MetricDefinition,
)
from oddsmith.engine.metrics.comparison import COMPARED
from oddsmith.errors import listed, quoted
from oddsmith.service.traffic.schemas import TimeWindow
from oddsmith.service.web.schemas import RequestSchema

MAX_TRAIN_SIZES = 50
MAX_SEGMENT_COLUMNS = 10
# With fewer resamples, even their minimum and maximum would cover less than 95%.
FEWEST_RESAMPLES, MAX_RESAMPLES = 40, 10_000
_BOUNDABLE = BY_NAME | {POSITIVE_RATE_RATIO.name: POSITIVE_RATE_RATIO}

SegmentColumns = Annotated[
    list[str] | None,
    Field(
        max_length=MAX_SEGMENT_COLUMNS,
        description="The reply gives `segments` by the values of these columns.",
    ),
]
Resamples = Annotated[
    int | None,
    Field(
        ge=FEWEST_RESAMPLES,
        le=MAX_RESAMPLES,
        description="This many seeded resamples give an interval to each metric that has none.",
    ),
]
Weighted = Annotated[
    bool,
    Field(description="If true, `weight_column` weights the metrics and curves, where the rows have it."),
]
MetricBounds = TypeAliasType("MetricBounds", dict[str, float])
ClassColumns = TypeAliasType("ClassColumns", dict[str, str])
Minimum = Annotated[float | None, Field(ge=-1, le=1)]
Goal = Literal[
    "accuracy",
    "balanced_accuracy",
    "sensitivity",
    "specificity",
    "ppv",
    "npv",
    "f1",
    "mcc",
    "kappa",
    "coverage",
]
PredictionOrder = Literal["row", "worst"]


class CrossValidationRequest(Recipe):
    """A cross-validation needs a dataset, a recipe, and a way to split the rows."""

    dataset: str
    resampling: Resampling | None = Field(
        None, description="The default is 10 folds, or `forward` if `ordered`."
    )
    train_sizes: list[Annotated[int, Field(ge=2)]] | None = Field(
        None,
        max_length=MAX_TRAIN_SIZES,
        description="A learning curve is measured at these numbers of training rows.",
    )
    by: SegmentColumns = None
    weighted: Weighted = True


class CrossValidationPayload(CrossValidationRequest):
    default_encoder: str | None = None
    """This is the default encoder of the server that took the request. The job may run on another."""


class Gate(RequestSchema):
    """A gate lists the checks that a model must pass. A metric that is undefined fails its check."""

    min: MetricBounds | None = None
    """Each of these metrics must be at least its value here. So must `positive_rate_ratio`, for all `by`."""
    max: MetricBounds | None = None
    """Each of these metrics must be at most its value here."""
    against: str | None = None
    """The model is compared with this other model, which is tested on the same rows."""
    metric: str = LOG_LOSS.name
    """The two models are compared by this metric."""
    require: Literal["not_worse", "better"] = "not_worse"
    """`better` needs the paired test to favour this model at 95%."""
    promote: bool = False
    """If true, a model that passes becomes the live version of its name."""

    @property
    def bounds(self) -> list[tuple[str, MetricDefinition, float]]:
        """Return each bound as its field ("min" or "max"), its metric and its value."""
        fields = {"min": self.min or {}, "max": self.max or {}}
        return [(field, _BOUNDABLE[name], own[name]) for field, own in fields.items() for name in own]

    @property
    def needs_segments(self) -> bool:
        return POSITIVE_RATE_RATIO.name in (self.min or ())

    @property
    def compares(self) -> bool:
        return self.against is not None

    @property
    def checked_metrics(self) -> set[str]:
        return {*(self.min or ()), *(self.max or ()), *([self.metric] if self.compares else [])}

    @property
    def checks_labels(self) -> bool:
        """Say whether any check depends on the decision rule's labels, and not only on the posteriors."""
        return any(metric.name in self.checked_metrics for metric in (*LABEL_METRICS, POSITIVE_RATE_RATIO))

    @model_validator(mode="after")
    def _can_be_checked(self) -> Self:
        bounded = [*(self.min or ()), *(self.max or ())]
        for name in (*bounded, self.metric):
            if name not in _BOUNDABLE:
                raise ValueError(f"there is no metric {quoted(name)}. Use one of {listed(_BOUNDABLE, 30)}")
        if POSITIVE_RATE_RATIO.name in (*(self.max or ()), self.metric):
            raise ValueError('only "min" takes "positive_rate_ratio". Give it a bound there, such as 0.8')
        if not self.compares and (self.metric, self.require) != (LOG_LOSS.name, "not_worse"):
            raise ValueError('"metric" and "require" compare two models. Name the other as "against"')
        if not self.compares and not bounded:
            raise ValueError('give it a check: "min", "max" or "against"')
        if self.require == "better" and BY_NAME[self.metric] not in COMPARED:
            tested = listed(metric.name for metric in COMPARED)
            raise ValueError(
                f'"better" needs a paired test, and {quoted(self.metric)} has none. '
                f'Use "not_worse", or one of {tested}'
            )
        return self

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        # A check of coverage, or a bound such as a `max` of accuracy, stops no poor model. So a gate that
        # promotes needs some other check.
        can_fail = self.compares and not (self.promote and self.metric == COVERAGE.name)
        for field, metric, bound in self.bounds:
            low, high = metric.bounds
            if not low <= bound <= high:
                raise ValueError(
                    f'the "{field}" of {metric.name} is {bound:g}, but that metric lies from {low:g} to '
                    f"{high:g}. Give a share such as 0.95, and not a percentage"
                )
            counts = not self.promote or (
                metric.higher_is_better == (field == "min") and metric is not COVERAGE
            )
            can_fail |= counts and bound != (low if field == "min" else high)
        if not can_fail:
            raise ValueError(
                'the worst model would pass this gate. Give a "min" to a metric such as auc, above its '
                'lowest value, or a "max" to one such as error, below its highest'
            )
        return self


class TestOptions(RequestSchema):
    """TestOptions say how a model is tested, whatever its rows."""

    decision: Decision | None = None
    """The default is the model's own rule."""
    by: SegmentColumns = None
    bootstrap: Resamples = None
    gate: Gate | None = None
    weighted: Weighted = True

    @model_validator(mode="after")
    def _has_segments_for_its_gate(self) -> Self:
        if self.gate is not None and self.gate.needs_segments and not self.by:
            raise ValueError(
                'the gate\'s "positive_rate_ratio" compares segments. Name their columns in "by"'
            )
        return self


class TestSetRequest(TestOptions):
    """A test needs a model, and labelled rows that the model was not trained on."""

    model: str
    dataset: str | None = None
    traffic: TimeWindow | None = None
    """In place of `dataset`, test on the labelled traffic of the model's name. `{}` means all of it."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.dataset is None) == (self.traffic is None):
            raise ValueError('give either a "dataset" or "traffic" to test on')
        return self


class TestSetPayload(TestSetRequest):
    """A TestSetPayload adds `live`: the id of the live version at request time, if the gate promotes."""

    live: str | None = None


class OutsidePredictionsRequest(RequestSchema):
    """Another system is evaluated from a dataset that holds its output beside the actual classes."""

    dataset: str
    target: str
    predicted: str | None = None
    """`predicted` names the column of the system's labels."""
    score: str | None = None
    """`score` names the column of the system's scores, on any scale. Higher means positive."""
    positive_class: Label | None = None
    decision: Decision | None = None
    """Probabilities take any rule, a score takes a threshold on its own scale, and labels a loss matrix."""
    probability: str | ClassColumns | None = None
    """Name a column of one class's probability, or map each class to its column.

    A single column is of the class that it is named for, as `p_repaid` is, and else of the positive class.
    """
    group_column: str | None = None
    """Rows with the same value in this column are not independent, and `bootstrap` draws them together."""
    weight_column: str | None = None
    """`weight_column` says how much each row counts in the metrics and curves."""
    weighted: Weighted = True
    by: SegmentColumns = None
    bootstrap: Resamples = None

    @model_validator(mode="after")
    def _has_output(self) -> Self:
        if self.score is not None and self.probability is not None:
            raise ValueError('give "score" or "probability", and not both')
        if self.probability == {}:
            raise ValueError('"probability" is empty. Give each class its column')
        if self.predicted is None and self.score is None and self.probability is None:
            raise ValueError(
                'name the column of labels as "predicted", or that of a "score" or "probability"'
            )
        return self


class DecideRequest(RequestSchema):
    decision: Decision


class ThresholdQuery(RequestSchema):
    """A query for a confusion matrix may give a threshold to use in place of the evaluation's rule."""

    threshold: float | None = None
    """Give the positive class where its posterior, or another system's score, is at least this."""
    log_odds: float | None = None
    """Cut on the log-odds instead, which stay distinct where posteriors round to 1."""

    @model_validator(mode="after")
    def _has_one_at_most(self) -> Self:
        if self.threshold is not None and self.log_odds is not None:
            raise ValueError('give "threshold" or "log_odds", and not both')
        return self


class OperatingGoal(RequestSchema):
    """A search for an operating point maximises one metric, within bounds on the others."""

    maximize: Goal = "balanced_accuracy"
    min_accuracy: Minimum = None
    min_balanced_accuracy: Minimum = None
    min_sensitivity: Minimum = None
    min_specificity: Minimum = None
    min_ppv: Minimum = None
    min_npv: Minimum = None
    min_f1: Minimum = None
    min_mcc: Minimum = None
    min_kappa: Minimum = None
    max_positive_rate: Annotated[float | None, Field(ge=0, le=1)] = None
    """`max_positive_rate` is the largest share of the rows that may be given the positive class."""

    def constraints(self) -> dict[str, float]:
        return self.model_dump(exclude={"maximize"}, exclude_none=True)


@dataclass(frozen=True)
class PredictionQuery:
    """A PredictionQuery says which predictions to list, and which of their rows' cells to show."""

    wrong: Annotated[bool | None, Query(description="List only the mistakes, or only the rest.")] = None
    order: Annotated[PredictionOrder, Query(description="`worst` puts confident mistakes first.")] = "row"
    actual: Annotated[str | None, Query(description="List only the rows of this class.")] = None
    label: Annotated[str | None, Query(description="List only the rows given this label.")] = None
    columns: Annotated[str | None, Query(description="Add these `cells`, with commas between them.")] = None
    top: Annotated[int | None, Query(ge=1, description="Give only this many of the largest posteriors.")] = (
        None
    )
