"""The routes under /evaluations give these replies."""

from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator
from typing_extensions import TypeAliasType

from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.resampling import Resampling
from oddsmith.classifier.recipe.rules import Decision, MinConfidenceRule, ThresholdRule
from oddsmith.engine.metrics import comparison, intervals
from oddsmith.engine.metrics.catalogue import METRICS
from oddsmith.service.models.schemas import GateResult
from oddsmith.service.traffic.schemas import TimeWindow
from oddsmith.service.web.schemas import Page, Posteriors, Reply, Resource, WarningReply, omitted_if_none

Kind = Literal["cross-validation", "test", "predictions"]
IntervalMethod = TypeAliasType("IntervalMethod", intervals.IntervalMethod)
TestMethod = TypeAliasType("TestMethod", comparison.TestMethod)
Bounds = Annotated[list[float], Field(min_length=2, max_length=2)]

_FEWEST_ROWS_COMPARED = 30


class Metric(Reply):
    """A metric has a value and, where one is sound, a 95% interval."""

    value: float | None
    interval: Bounds | None = None
    method: IntervalMethod | None = None
    mean: float | None = omitted_if_none()
    """`mean` is the mean over the splits in which the metric is defined."""
    std: float | None = omitted_if_none()
    undefined: str | None = omitted_if_none()
    """`undefined` says why there is no value."""


Metrics = TypeAliasType(
    "Metrics",
    Annotated[
        dict[str, Metric],
        Field(description="\n".join(f"- `{each.name}`: {each.meaning}" for each in METRICS)),
    ],
)


class ClassMetrics(Reply):
    """A class's metrics take that class as positive, and all the others as negative."""

    support: int
    sensitivity: Metric
    specificity: Metric
    ppv: Metric
    npv: Metric
    f1: Metric
    auc: Metric


class ConfusionMatrix(Reply):
    """A confusion matrix has a row of `counts` for each of `actual`, and a column for each of `predicted`.

    `counts` ignores any weights. So do `tp`, `fp`, `tn` and `fn`, which need two classes.
    """

    actual: list[str]
    predicted: list[str]
    counts: list[list[int]]
    weights: list[list[float]] | None = omitted_if_none()
    """If the metrics are weighted, `weights` has the rows' total weight in each cell of `counts`."""
    tp: int | None = omitted_if_none()
    fp: int | None = omitted_if_none()
    tn: int | None = omitted_if_none()
    fn: int | None = omitted_if_none()

    def set_aside(self, classes: int) -> int:
        """Count the rows given an extra action, such as "review": the columns after the first `classes`."""
        return sum(sum(row[classes:]) for row in self.counts)


class MatrixWithMetrics(ConfusionMatrix):
    metrics: Metrics


class SplitResult(Reply):
    repeat: int
    fold: int
    train_rows: int
    test_rows: int
    metrics: dict[str, float | None]


class LearningCurvePoint(Reply):
    train_rows: int
    metrics: Metrics


class SegmentLabel(Reply):
    """A segment's label says which rows are in it."""

    column: str
    value: str | int | float | None
    """`value` is a level, number, month (`2024-03`), quartile's range or `(other)`, or null if missing."""
    lower: float | None = omitted_if_none()
    """`lower` and `upper` are the least and the greatest number in a quartile."""
    upper: float | None = omitted_if_none()
    pooled_values: int | None = omitted_if_none()
    """The segment `(other)` stands for this many levels or months."""


class Segment(SegmentLabel):
    """A segment holds the predictions whose rows have one value in a column."""

    row_count: int
    positive_rate: float | None = omitted_if_none()
    """This share of the segment's rows was given the positive class. It needs two classes."""
    positive_rate_interval: Bounds | None = omitted_if_none()
    metrics: Metrics


class Disparity(Reply):
    """A disparity compares one column's segments of 30 rows or more, by the lowest rate over the highest.

    A ratio is null if fewer than two of those segments have the rate, or if it is 0 in them all.
    """

    column: str
    positive_rate_ratio: float | None
    sensitivity_ratio: float | None

    @classmethod
    def of(cls, column: str, segments: list[Segment]) -> Self:
        return cls(
            column=column,
            positive_rate_ratio=_ratio(each.positive_rate for each in segments),
            sensitivity_ratio=_ratio(each.metrics["sensitivity"].value for each in segments),
        )


def _ratio(rates: Iterable[float | None]) -> float | None:
    defined = [rate for rate in rates if rate is not None]
    return min(defined) / max(defined) if len(defined) > 1 and any(defined) else None


class TestedTraffic(TimeWindow):
    """A test on traffic took the labelled rows of this name, between these times."""

    model_config = ConfigDict(serialize_by_alias=True)

    name: str


class EvaluationSummary(Reply):
    """A summary is the part of an evaluation's reply that is stored as JSON."""

    kind: Kind
    dataset: str | None
    """`dataset` is null if recorded traffic was tested."""
    traffic: TestedTraffic | None = omitted_if_none()
    held_out: bool = Field(default=False, exclude_if=lambda held_out: not held_out)
    """`held_out` is true if only those rows of the dataset were tested that a retraining's gate held out."""
    model: str | None = omitted_if_none()
    recipe: Recipe | None = omitted_if_none()
    resampling: Resampling | None = omitted_if_none()
    decision: Decision | None = omitted_if_none()
    target: str
    classes: list[str]
    positive_class: str | None
    row_count: int
    """`row_count` counts the predictions, so a row counts each time it was tested."""
    weighted: bool = False
    """`weighted` is true if `weight_column` weights the metrics and curves."""
    weight_column: str | None = omitted_if_none()
    effective_rows: float | None = omitted_if_none()
    """`effective_rows` is the effective sample size, or the sum of the weights if those are counts."""
    metrics: Metrics
    per_class: dict[str, ClassMetrics]
    confusion_matrix: ConfusionMatrix | None
    splits: list[SplitResult] | None = omitted_if_none()
    learning_curve: list[LearningCurvePoint] | None = omitted_if_none()
    warnings: list[WarningReply]
    segments: list[Segment] | None = omitted_if_none()
    disparities: list[Disparity] | None = omitted_if_none()
    """`disparities` compares the segments of each column of `by`. It needs a target of two classes."""
    bootstrap: int | None = omitted_if_none()
    """The bootstrap drew this many resamples."""
    gate: GateResult | None = omitted_if_none()

    @model_validator(mode="after")
    def _with_disparities(self) -> Self:
        """Work out the disparities on each reading, so that an earlier release's evaluation has them too."""
        if self.segments and self.positive_class is not None:
            compared: dict[str, list[Segment]] = {each.column: [] for each in self.segments}
            for each in self.segments:
                if each.row_count >= _FEWEST_ROWS_COMPARED * self.repeats:
                    compared[each.column].append(each)
            self.disparities = [Disparity.of(column, own) for column, own in compared.items()]
        return self

    @property
    def repeats(self) -> int:
        """Return the most times that one row was tested, and so is counted in a `row_count`."""
        return getattr(self.resampling, "repeats", 1)

    @property
    def set_aside(self) -> int:
        """Count the predictions that were given an extra action, such as "review", in place of a class."""
        return self.confusion_matrix.set_aside(len(self.classes)) if self.confusion_matrix else 0


class Evaluation(EvaluationSummary, Resource):
    """An evaluation says how well a recipe, a model or another system predicts. It never changes."""


class EvaluationList(Page[Evaluation]):
    """A page of evaluations has the newest first."""


class Decided(Reply):
    """An evaluation has this confusion matrix and these metrics under one decision rule."""

    confusion_matrix: ConfusionMatrix | None
    metrics: Metrics


class OperatingPoint(Decided):
    decision: ThresholdRule | MinConfidenceRule
    warnings: list[WarningReply]


class CurvePoint(Reply):
    threshold: float | None
    log_odds: float | None
    """This is `threshold` as log-odds, exact even where posteriors round to 1. It is null for a score."""


class RocPoint(CurvePoint):
    """A ROC point's two rates use any weights, while `tp`, `fp`, `tn` and `fn` count rows."""

    fpr: float
    tpr: float
    tp: int
    fp: int
    tn: int
    fn: int


class PrecisionRecallPoint(CurvePoint):
    precision: float
    recall: float


class CalibrationBin(Reply):
    row_count: int
    weight: float | None = omitted_if_none()
    predicted: float | None
    """`predicted` is the mean posterior of the bin's rows."""
    observed: float | None
    """`observed` is the share of the bin's rows that are of the class."""


class ClassCurve(Reply, validate_by_name=True, serialize_by_alias=True):
    class_: str = Field(alias="class")


class RocCurve(ClassCurve):
    auc: Metric
    pooled_auc: float | None
    """`pooled_auc` is the area under the curve of all the predictions together, before any thinning."""
    points: list[RocPoint]


class PrecisionRecallCurve(ClassCurve):
    average_precision: float | None
    """`average_precision` is worked out from all the predictions together, before any thinning."""
    points: list[PrecisionRecallPoint]


class CalibrationCurve(ClassCurve):
    ece: float
    """The expected calibration error is the mean distance of `predicted` from `observed`, over the rows."""
    bins: list[CalibrationBin]


class RocCurves(Reply):
    curves: list[RocCurve]


class PrecisionRecallCurves(Reply):
    curves: list[PrecisionRecallCurve]


class CalibrationCurves(Reply):
    curves: list[CalibrationCurve]


class GainsBin(CurvePoint):
    """A bin holds the rows that score from `threshold` up to the next. Cumulative fields add higher bins."""

    row_count: int
    positives: int
    weight: float | None = omitted_if_none()
    """If the metrics are weighted, `weight` is the bin's total, and the lifts and gain use weights."""
    lift: float | None
    """`lift` is the bin's rate of positives over the overall rate. It is null if no row is positive."""
    cumulative_gain: float | None
    """`cumulative_gain` is the share of all the positives that score at least `threshold`."""
    cumulative_lift: float | None


class Gains(Reply):
    bins: list[GainsBin]
    """The bin of the highest scores comes first."""


class Confusion(Reply):
    actual: str
    predicted: str
    count: int


class ConfusionList(Page[Confusion]):
    """A page of confusions says which class was taken for which, the commonest mistake first."""


Cells = TypeAliasType("Cells", dict[str, str | int | float | list[float] | dict[str, int | float] | None])


class EvaluatedRow(Reply):
    """An evaluated row is one held-out prediction. Its `row`, `repeat` and `fold` count from 0."""

    row: int
    repeat: int
    fold: int
    actual: str
    label: str | None
    posteriors: Posteriors | None
    score: float | None = omitted_if_none()
    """Another system gave the row this score."""
    weight: float | None = omitted_if_none()
    cells: Cells | None = omitted_if_none()
    """`cells` has the row's cells in the `columns` that were asked for."""


class EvaluatedRowList(Page[EvaluatedRow]):
    """A page of evaluated rows holds some of an evaluation's predictions."""


class Difference(Reply):
    """A difference is this evaluation's metric minus the other's, with a paired test if one is sound."""

    value: float
    interval: Bounds | None
    statistic: float | None
    p_value: float | None
    method: TestMethod | None
    untested: str | None = omitted_if_none()
    """`untested` says why no test is sound."""


class Comparison(Reply):
    differences: dict[str, Difference]
    warnings: list[WarningReply]
