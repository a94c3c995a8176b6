"""Evaluations on the wire."""

from typing import Annotated, Literal

from pydantic import Field
from typing_extensions import TypeAliasType

from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.resampling import Resampling
from oddsmith.classifier.recipe.rules import Decision, MinConfidenceRule, ThresholdRule
from oddsmith.engine.metrics import comparison, intervals
from oddsmith.engine.metrics.catalogue import METRICS
from oddsmith.service.web.schemas import Page, Posteriors, Reply, Resource, WarningReply, omitted_if_none

Kind = Literal["cross-validation", "test", "predictions"]
IntervalMethod = TypeAliasType("IntervalMethod", intervals.IntervalMethod)
TestMethod = TypeAliasType("TestMethod", comparison.TestMethod)
Bounds = Annotated[list[float], Field(min_length=2, max_length=2)]


class Metric(Reply):
    """A value and its 95% interval."""

    value: float | None
    interval: Bounds | None = None
    method: IntervalMethod | None = None
    mean: float | None = omitted_if_none()
    """Over the splits in which the metric exists."""
    std: float | None = omitted_if_none()
    undefined: str | None = omitted_if_none()
    """Why there is no value."""


Metrics = TypeAliasType(
    "Metrics",
    Annotated[
        dict[str, Metric],
        Field(description="\n".join(f"- `{each.name}`: {each.meaning}" for each in METRICS)),
    ],
)


class ClassMetrics(Reply):
    """One class against the rest."""

    support: int
    sensitivity: Metric
    specificity: Metric
    ppv: Metric
    npv: Metric
    f1: Metric
    auc: Metric


class ConfusionMatrix(Reply):
    """`counts` has a row for each of `actual`, and counts rows whatever they weigh.

    `tp`, `fp`, `tn` and `fn` count rows too, and need two classes.
    """

    actual: list[str]
    predicted: list[str]
    counts: list[list[int]]
    weights: list[list[float]] | None = omitted_if_none()
    """The weight of those rows, if the metrics are weighted."""
    tp: int | None = omitted_if_none()
    fp: int | None = omitted_if_none()
    tn: int | None = omitted_if_none()
    fn: int | None = omitted_if_none()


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


class Segment(Reply):
    """The predictions whose rows have one value in a column."""

    column: str
    value: str | int | float | None
    """A level or number, a month such as `2024-03`, a quartile's range, or `(other)`. Null if missing."""
    lower: float | None = omitted_if_none()
    """A quartile's least number."""
    upper: float | None = omitted_if_none()
    """A quartile's greatest number."""
    pooled_values: int | None = omitted_if_none()
    """How many levels or months `(other)` stands for."""
    row_count: int
    positive_rate: float | None = omitted_if_none()
    """Two classes: the share of these rows that were given the positive one."""
    positive_rate_interval: Bounds | None = omitted_if_none()
    metrics: Metrics


class GateCheck(Reply):
    metric: str
    passed: bool
    detail: str


class GateResult(Reply):
    passed: bool
    """Whether every check did."""
    promoted: bool
    checks: list[GateCheck]
    against: str | None = omitted_if_none()
    """The id of the model that it was compared with."""
    not_promoted: str | None = omitted_if_none()
    """Why, if `promote` was asked for in vain."""
    held_back: list[str] | None = omitted_if_none()
    """The codes of those reasons."""


class EvaluationSummary(Reply):
    """What is stored of the reply."""

    kind: Kind
    dataset: str
    model: str | None = omitted_if_none()
    recipe: Recipe | None = omitted_if_none()
    resampling: Resampling | None = omitted_if_none()
    decision: Decision | None = omitted_if_none()
    target: str
    classes: list[str]
    positive_class: str | None
    row_count: int
    """The predictions made: a row counts each time it was tested."""
    weighted: bool = False
    """Whether `weight_column` weights the metrics and curves."""
    weight_column: str | None = omitted_if_none()
    effective_rows: float | None = omitted_if_none()
    """How many rows of equal weight the weighted ones are worth. In a table of counts, the observations."""
    metrics: Metrics
    per_class: dict[str, ClassMetrics]
    confusion_matrix: ConfusionMatrix | None
    splits: list[SplitResult] | None = omitted_if_none()
    learning_curve: list[LearningCurvePoint] | None = omitted_if_none()
    warnings: list[WarningReply]
    segments: list[Segment] | None = omitted_if_none()
    bootstrap: int | None = omitted_if_none()
    """The number of resamples."""
    gate: GateResult | None = omitted_if_none()


class Evaluation(EvaluationSummary, Resource):
    """How well a recipe, a model or another system predicts. It never changes once made."""


class EvaluationList(Page[Evaluation]):
    """Evaluations, newest first."""


class Decided(Reply):
    """An evaluation's results under one rule."""

    confusion_matrix: ConfusionMatrix | None
    metrics: Metrics


class OperatingPoint(Decided):
    decision: ThresholdRule | MinConfidenceRule
    warnings: list[WarningReply]


class CurvePoint(Reply):
    threshold: float | None
    log_odds: float | None
    """The same cut, exact where posteriors round to 1. Null for another system's score."""


class RocPoint(CurvePoint):
    """The rates follow any weights, and the four counts are of rows."""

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
    """The mean posterior."""
    observed: float | None
    """The share of the rows that are of the class."""


class Curve(Reply, validate_by_name=True, serialize_by_alias=True):
    class_: str = Field(alias="class")


class RocCurve(Curve):
    auc: Metric
    pooled_auc: float | None
    """The area under the curve of all the predictions together, before any thinning."""
    points: list[RocPoint]


class PrecisionRecallCurve(Curve):
    average_precision: float | None
    """Of all the predictions together, before any thinning."""
    points: list[PrecisionRecallPoint]


class CalibrationCurve(Curve):
    ece: float
    """The mean gap between `predicted` and `observed`, over the rows."""
    bins: list[CalibrationBin]


class RocCurves(Reply):
    curves: list[RocCurve]


class PrecisionRecallCurves(Reply):
    curves: list[PrecisionRecallCurve]


class CalibrationCurves(Reply):
    curves: list[CalibrationCurve]


class GainsBin(CurvePoint):
    """`threshold` is its lowest score. What is cumulative takes in the bins above it."""

    row_count: int
    positives: int
    weight: float | None = omitted_if_none()
    """The weight of its rows, if the metrics are weighted. The lifts and the gain are then by weight."""
    lift: float | None
    """Its share of positives over that of all the rows. Null, like the others, if no row is positive."""
    cumulative_gain: float | None
    """The share of all the positives that score at least this."""
    cumulative_lift: float | None


class Gains(Reply):
    bins: list[GainsBin]
    """The highest scores first."""


class Confusion(Reply):
    actual: str
    predicted: str
    count: int


class ConfusionList(Page[Confusion]):
    """Each kind of mistake, the commonest first."""


Cells = TypeAliasType("Cells", dict[str, str | int | float | list[float] | None])


class EvaluatedRow(Reply):
    """One prediction. `row`, `repeat` and `fold` count from 0."""

    row: int
    repeat: int
    fold: int
    actual: str
    label: str | None
    posteriors: Posteriors | None
    score: float | None = omitted_if_none()
    """Another system's."""
    weight: float | None = omitted_if_none()
    cells: Cells | None = omitted_if_none()
    """Its row's, in the `columns` asked for."""


class EvaluatedRowList(Page[EvaluatedRow]):
    """An evaluation's predictions."""


class Difference(Reply):
    """This evaluation's value minus the other's. The rest is null where no test is sound."""

    value: float
    interval: Bounds | None
    statistic: float | None
    p_value: float | None
    method: TestMethod | None
    untested: str | None = omitted_if_none()
    """Why no test is sound."""


class Comparison(Reply):
    differences: dict[str, Difference]
    warnings: list[WarningReply]
