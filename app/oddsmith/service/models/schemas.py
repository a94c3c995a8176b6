"""The routes under /models take these requests and give these replies."""

from collections.abc import Sized
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, TypeAdapter, WithJsonSchema, model_validator
from typing_extensions import TypeAliasType

from oddsmith.classifier.additive import FitReport
from oddsmith.classifier.learners.base import Algorithm
from oddsmith.classifier.model import Candidate, Skipped
from oddsmith.classifier.recipe.recipe import Label, Recipe
from oddsmith.classifier.recipe.rules import Decision
from oddsmith.classifier.task.targets import LabelType
from oddsmith.classifier.terms.registry import FamilyName
from oddsmith.errors import TooLargeError
from oddsmith.service.web.schemas import (
    Name,
    NamedResource,
    Page,
    Reply,
    RequestSchema,
    WarningReply,
    omitted_if_none,
)

MAX_ROWS = 10_000

Cell = str | float | bool | None
Value = float | str | None
# Pydantic accepts any cell here. The model's own columns read it later, and give better error messages.
Row = TypeAliasType(
    "Row",
    dict[
        str, Annotated[Any, WithJsonSchema(TypeAdapter(Cell | list[float] | dict[str, float]).json_schema())]
    ],
)

Promote = Annotated[
    bool | None,
    Field(
        description="If true, its name serves it. Left out, it goes live unless "
        "it is held back, or is made from a version that is not live."
    ),
]


class TrainRequest(Recipe):
    """Training needs a dataset, and a recipe to train by."""

    dataset: str
    name: Name | None = Field(default=None, description="Using a name again makes its next version.")
    promote: Promote = None


class TrainPayload(TrainRequest):
    default_encoder: str | None = None
    """This is the default encoder of the server that took the request. The job may run on another."""


class UpdateRequest(RequestSchema):
    """An update gives rows to learn, rows to forget, or another decision rule."""

    learn: list[Row] = Field(default_factory=list)
    forget: list[Row] = Field(default_factory=list)
    decision: Decision | None = None
    """`null` restores the default rule. Left out, the rule stays."""
    promote: Promote = None

    @model_validator(mode="before")
    @classmethod
    def _is_within_the_limit(cls, given: Any) -> Any:
        limit_rows(rows_in(given, "learn") + rows_in(given, "forget"), "Send them in several updates.")
        return given

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if not (self.learn or self.forget or "decision" in self.model_fields_set):
            raise ValueError('give rows to "learn" or "forget", or a "decision"')
        return self


class ImportOptions(RequestSchema):
    # The query also holds `wait`, and the route itself refuses what is not known.
    model_config = ConfigDict(extra="ignore")

    name: Name | None = None
    """Using a name again makes its next version."""
    promote: Promote = None


class VersionChoice(RequestSchema):
    version: int = Field(ge=1, lt=10**9)


class SampleRequest(RequestSchema):
    count: int = Field(ge=1, le=MAX_ROWS)
    label: Label | None = Field(default=None, alias="class")
    """Draw only from this class."""
    seed: int | None = Field(default=None, ge=0, lt=2**63)


@dataclass(frozen=True)
class ModelFeature:
    name: str
    family: FamilyName


class ModelSummary(Reply):
    """A summary is the part of a model's reply that is stored as JSON, beside the model itself."""

    dataset: str | None
    """The model was trained on this dataset. An imported model has none."""
    target: str
    algorithm: Algorithm
    classes: list[str]
    label_type: LabelType | None = None
    """`label_type` is the type of the target's cells, which `classes` spell as text. Old models have null."""
    positive_class: str | None
    row_count: int
    parent: str | None
    """`parent` is the model that this version is an update or a retraining of."""
    updatable: bool
    features: list[ModelFeature]
    recipe: Recipe
    """The recipe has every choice made. With no `parent`, posting it with `dataset` gives the same model."""
    fit: FitReport
    candidates: list[Candidate] | None = omitted_if_none()
    skipped: list[Skipped] | None = omitted_if_none()
    """Tuning passed over these candidates, to keep within its budget of work."""
    warnings: list[WarningReply]


class GateCheck(Reply):
    metric: str
    passed: bool
    detail: str


class GateResult(Reply):
    passed: bool
    """`passed` is true if every check passed."""
    promoted: bool
    checks: list[GateCheck]
    against: str | None = omitted_if_none()
    """`against` is the id of the model that it was compared with."""
    not_promoted: str | None = omitted_if_none()
    """`not_promoted` says why the model was not promoted, although `promote` was asked for."""
    held_back: list[str] | None = omitted_if_none()
    """`held_back` has the codes of the reasons in `not_promoted`."""


class GateOutcome(GateResult):
    """A version was tested by this gate."""

    evaluation: str
    """`evaluation` is the id of the test."""
    row_count: int
    """The version was tested on this many rows."""


class Model(ModelSummary, NamedResource):
    """A model is a trained classifier. It never changes once made."""

    live: bool
    """`live` is true if the model's bare name means this version."""
    held_back: list[str] = Field(default_factory=list)
    """Warnings with these codes kept the model from going live. Promoting it empties the list."""
    gate: GateOutcome | None = omitted_if_none()
    """`gate` is given if the version was retrained behind one. It says what happened then."""


class ModelList(Page[Model]):
    """A page of models has the newest first."""


class Coefficient(Reply):
    label: str = Field(alias="class")
    feature: str | None
    """`feature` is the weight's column, or null for the intercept."""
    level: str | None
    """`level` is the level, bin or word that the weight is for."""
    missing: bool = Field(default=False, exclude_if=lambda missing: not missing)
    """`missing` is true if the weight is for a missing value."""
    lower: float | None = omitted_if_none()
    """A bin holds the numbers above `lower`, and up to `upper`. The first holds `lower` too."""
    upper: float | None = omitted_if_none()
    partner: str | None = omitted_if_none(alias="with")
    """`with` is the second column of an interaction."""
    at: list[Value] | None = omitted_if_none()
    """The weight is a spline's or an interaction's height at `at`, which has a value of each column."""
    dimension: int | None = omitted_if_none()
    """The weight is for this dimension of the column's vector, counted from 0."""
    characters: bool = Field(default=False, exclude_if=lambda characters: not characters)
    """`characters` is true if `level` is one of the `character_ngrams`, and not a word."""
    weight: float | None
    """`weight` is null if the weight is infinite."""
    standard_error: float | None = omitted_if_none()
    p_value: float | None = omitted_if_none()


class CoefficientList(Page[Coefficient]):
    """A page of coefficients goes class by class: first the intercept, then each feature's weights."""


class EffectPoint(Reply):
    at: list[Value]
    """`at` has a value of each of the effect's columns. Null means a missing value."""
    log_odds: float | None
    """`log_odds` is null if the log-odds are infinite."""
    rows: float | None = omitted_if_none()
    """`rows` is the weight of the training rows at the point, where the model knows it."""


class Effect(Reply):
    """An effect is what a column or an interaction adds to the uncalibrated log-odds, less its mean."""

    features: list[str]
    label: str = Field(alias="class")
    strength: float | None
    """`strength` is the effect's standard deviation over the training rows, or null if that is infinite."""
    exact: bool
    """If `exact` is false, the points only sample a parabola or a text's words. A vector has no points."""
    points: list[EffectPoint]


class EffectList(Page[Effect]):
    """A page of effects has the strongest first."""


class TellingWord(Reply):
    word: str
    probability: float
    log_ratio: float | None
    """`log_ratio` is the log of how much likelier the word is in this class, or null if no other has it."""


def _without_additional_properties(schema: dict[str, Any]) -> None:
    del schema["additionalProperties"]


class ClassParameters(Reply):
    """A feature's distribution has these parameters in one class. They depend on its family."""

    # A family's own names pass through, so that a new one needs nothing here. OpenAPI allows them by default.
    model_config = ConfigDict(extra="allow", json_schema_extra=_without_additional_properties)

    mean: float | None = omitted_if_none()
    std: float | None = omitted_if_none()
    rate: float | None = omitted_if_none()
    probability: float | None = omitted_if_none()
    levels: dict[str, float] | None = omitted_if_none()
    words: list[TellingWord] | None = omitted_if_none()
    means: list[float] | None = omitted_if_none()
    """A vector has a mean here, and a standard deviation in `stds`, for each dimension."""
    stds: list[float] | None = omitted_if_none()
    missing: float | None = omitted_if_none()
    """`missing` is the probability of a missing value, where that counts as evidence."""


class FeatureDistribution(Reply):
    name: str
    family: FamilyName
    classes: dict[str, ClassParameters]


class Distributions(Reply):
    priors: dict[str, float]
    features: list[FeatureDistribution]


class Sample(Reply):
    rows: list[dict[str, str | int | float | list[float] | dict[str, int | float] | None]]


def limit_rows(rows: Sized, advice: str) -> None:
    if len(rows) > MAX_ROWS:
        raise TooLargeError(
            "too_many_rows", f"The request has {len(rows):,} rows, and the limit is {MAX_ROWS:,}. {advice}"
        )


def rows_in(body: Any, field: str) -> list[Any]:
    """Return a field's rows from a body that is yet to be validated, so that they can be counted first."""
    rows = body.get(field) if isinstance(body, dict) else None
    return rows if isinstance(rows, list) else []
