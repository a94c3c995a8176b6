"""A recipe is all that a request can say about how to train. `resolving.py` turns one into terms."""

import math
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import (
    BeforeValidator,
    Field,
    PlainValidator,
    SerializerFunctionWrapHandler,
    StrictBool,
    model_serializer,
    model_validator,
)
from typing_extensions import TypeAliasType

from oddsmith.classifier.learners.base import Algorithm
from oddsmith.classifier.options import Options, optional
from oddsmith.classifier.recipe.rules import Decision
from oddsmith.classifier.terms.registry import FamilyChoice
from oddsmith.engine.calibration import Method
from oddsmith.tabular.values.numbers import number_label

# An alias gives its type a schema of that name in the OpenAPI document.
CalibrationName = TypeAliasType("CalibrationName", Literal["none", "sigmoid", "isotonic", "temperature"])
MissingCells = TypeAliasType("MissingCells", Literal["skip", "level"])
AlgorithmChoice = TypeAliasType("AlgorithmChoice", Literal["auto", "naive_bayes", "logistic_regression"])
ColumnFamilies = TypeAliasType("ColumnFamilies", dict[str, FamilyChoice])
PenaltyChoice = TypeAliasType("PenaltyChoice", Literal["fixed", "learned"])
Direction = TypeAliasType("Direction", Literal["increasing", "decreasing"])
ColumnDirections = TypeAliasType("ColumnDirections", dict[str, Direction])
Duplicates = TypeAliasType("Duplicates", Literal["together", "independent"])

MAX_REGULARISATION = 1e100
MAX_PAIRS = 200
# Only one algorithm uses each of these fields. The values are their defaults.
ALGORITHM_FIELDS: dict[Algorithm, dict[str, Any]] = {
    "naive_bayes": {"alpha": 1.0, "priors": None, "missing": "skip"},
    "logistic_regression": {
        "l2": 1.0,
        "l1": 0.0,
        "penalty": "fixed",
        "smooth": [],
        "interactions": [],
        "monotone": None,
        "fit_to_loss": False,
        "encoder": None,
        "keep_words": None,
    },
}


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _regularisation(value: Any) -> float | str:
    if value == "auto":
        return "auto"
    if _is_number(value) and 0 <= value <= MAX_REGULARISATION:
        return float(value)
    raise ValueError(f'give a number from 0 to {MAX_REGULARISATION:g}, or "auto"')


def _priors(value: Any) -> dict[str, float] | str:
    if value == "uniform":
        return "uniform"
    if not isinstance(value, dict) or not all(_is_number(each) and 0 <= each <= 1 for each in value.values()):
        raise ValueError('give each class a probability, as in {"ham": 0.9, "spam": 0.1}, or "uniform"')
    if not math.isclose(sum(value.values()), 1, abs_tol=0.0101):
        raise ValueError(f"the probabilities must add up to 1, and these add up to {sum(value.values()):g}")
    return {label: float(each) for label, each in value.items()}


def _are_names(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


def _smooth(value: Any) -> Any:
    if value is True or value == "auto" or _are_names(value):
        return value
    if value is False:
        return []
    raise ValueError('give a list of number columns, true for all of them, or "auto"')


def _interactions(value: Any) -> Any:
    if value == "auto":
        return value
    if not isinstance(value, list) or not all(_are_names(pair) and len(pair) == 2 for pair in value):
        raise ValueError('give pairs of columns, as in [["age", "job"]], or "auto"')
    if len(value) > MAX_PAIRS:
        raise ValueError(f"give at most {MAX_PAIRS} pairs")
    return value


def _encoder(value: Any) -> Any:
    if value is False or (isinstance(value, str) and value):
        return value
    raise ValueError("give a name that GET /encoders lists, or false for none")


def _column_or_false(value: Any) -> Any:
    if value is False or isinstance(value, str):
        return value
    raise ValueError("give a column's name, or false for none")


def _label(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return str(value)
    return number_label(value) if isinstance(value, float) and math.isfinite(value) else value


_Regularisation: TypeAlias = Annotated[float, Field(ge=0, le=MAX_REGULARISATION)] | Literal["auto"]
_Priors: TypeAlias = dict[str, float] | Literal["uniform"]
_Smooth: TypeAlias = list[str] | bool | Literal["auto"]
_Interactions: TypeAlias = list[Annotated[list[str], Field(min_length=2, max_length=2)]] | Literal["auto"]

# These are validated by hand, since pydantic would report one failure for each branch of the union.
RegularisationChoice: TypeAlias = Annotated[
    _Regularisation, PlainValidator(_regularisation, json_schema_input_type=_Regularisation)
]
Priors: TypeAlias = Annotated[_Priors, PlainValidator(_priors, json_schema_input_type=_Priors)]
Smooth: TypeAlias = Annotated[_Smooth, PlainValidator(_smooth, json_schema_input_type=_Smooth)]
Interactions: TypeAlias = Annotated[
    _Interactions, PlainValidator(_interactions, json_schema_input_type=_Interactions)
]
EncoderChoice: TypeAlias = Annotated[str | bool, PlainValidator(_encoder, json_schema_input_type=str | bool)]
ColumnOrFalse: TypeAlias = Annotated[
    str | Literal[False], PlainValidator(_column_or_false, json_schema_input_type=str | bool)
]
Label: TypeAlias = Annotated[str, BeforeValidator(_label, json_schema_input_type=str | float | bool)]


class Recipe(Options):
    """A recipe says how to train. Only `target` is needed."""

    target: str = Field(description="The model predicts this column.")
    algorithm: AlgorithmChoice = Field(
        default="auto", description="`auto` cross-validates candidates, and keeps the best by log loss."
    )
    features: list[str] | None = optional(
        "The model learns from these columns. Default: all but the target, dates and identifiers."
    )
    exclude: list[str] | None = optional("These columns are left out of the features.")
    families: ColumnFamilies | None = optional(
        "This maps a column to its family: a name, or an object with options."
    )
    number_family: FamilyChoice | None = optional(
        "Each number column that `families` does not name gets this family."
    )
    positive_class: Label | None = Field(
        default=None,
        description="This is one of two classes. Default: the one that says yes, else the rarer one.",
    )
    alpha: RegularisationChoice | None = optional("Naive Bayes adds this to every count. Default 1.")
    priors: Priors | None = optional(
        "Naive Bayes gives each class this prior probability. Default: its frequency."
    )
    missing: MissingCells | None = optional(
        "Naive Bayes can `skip` a missing value (the default), or learn from it as a `level`."
    )
    l2: RegularisationChoice | None = optional(
        "A regression has this penalty on its squared weights. Default 1."
    )
    l1: RegularisationChoice | None = optional(
        "A regression has this lasso penalty on its absolute weights. Default 0."
    )
    penalty: PenaltyChoice | None = optional(
        "A regression's penalty is `fixed` by `l2` and `l1` (the default), or `learned` for each column."
    )
    smooth: Smooth | None = optional(
        "A regression gives these number columns splines. `true` means all, and `auto` chooses."
    )
    interactions: Interactions | None = optional(
        "A regression lets these pairs of number or category columns interact. `auto` searches for them."
    )
    monotone: ColumnDirections | None = optional(
        "A regression of two classes lets each of these numbers move the positive class only one way."
    )
    weight_column: ColumnOrFalse | None = optional(
        "A row of weight 2 counts as two rows. Default: an ARFF file's own weights. `false` means none."
    )
    group_column: ColumnOrFalse | None = optional(
        "Rows of one group are never split apart. Default: a subject's id whose values repeat, such as "
        "`patient_id`. `false` means none."
    )
    duplicates: Duplicates | None = optional(
        "Random splits can keep exact copies of a row `together`. By default they do, unless chance "
        "explains the copies."
    )
    ordered: bool = Field(default=False, description="Splits train on earlier rows and test on later ones.")
    calibration: CalibrationName | None = optional(
        "This calibration is fitted to out-of-fold scores. Default `none`."
    )
    decision: Decision | None = Field(
        default=None, description="This rule turns the model's posteriors into labels."
    )
    fit_to_loss: bool | None = optional("A regression then weights each class by the cost of missing it.")
    time_column: ColumnOrFalse | None = optional(
        "This date or number orders the rows. It implies `ordered`. With `false`, ordered rows keep the "
        "file's order whatever their dates say."
    )
    encoder: EncoderChoice | None = optional(
        "A regression also reads each text as this sentence encoder's vector. `auto` tries the "
        "service's first, unless this is `false`."
    )
    keep_words: StrictBool | None = optional(
        "With `false`, an encoder's vector stands in place of the words."
    )

    @model_validator(mode="before")
    @classmethod
    def _ordered_by_time(cls, given: Any) -> Any:
        has_time = isinstance(given, dict) and isinstance(given.get("time_column"), str)
        return {"ordered": True} | given if has_time else given

    @model_validator(mode="after")
    def _uses_every_field(self) -> Self:
        if isinstance(self.time_column, str) and not self.ordered:
            raise ValueError('"time_column" orders the rows, so "ordered" cannot be false. Remove one')
        for owner, fields in ALGORITHM_FIELDS.items():
            for name in fields:
                if self.algorithm not in ("auto", owner) and self._sets(name):
                    raise ValueError(
                        f'"{name}" is for "{owner}", and "{self.algorithm}" does not use it. Remove it'
                    )
        may_have_encoder = self.encoder or (self.encoder is None and self.algorithm == "auto")
        if self.keep_words is False and not may_have_encoder:
            raise ValueError('"keep_words": false leaves nothing of a text without an "encoder". Name one')
        if self.penalty == "learned" and (self.l2 is not None or self.l1):
            name = "l1" if self.l1 else "l2"
            raise ValueError(
                f'with "penalty": "learned", the data decides, and "{name}" is not used. Remove one'
            )
        return self

    def _sets(self, name: str) -> bool:
        value = getattr(self, name)
        if name == "keep_words":
            return value is False
        return (
            bool(value)
            if name in ("fit_to_loss", "l1", "smooth", "interactions", "monotone", "encoder")
            else value is not None
        )

    @model_serializer(mode="wrap")
    def _with_null_l2(self, serialise: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        """Write `l2` as null under a learned penalty. A return type here would replace the OpenAPI schema."""
        return serialise(self) | ({"l2": None} if self.penalty == "learned" else {})

    def changed(self, **fields: Any) -> "Recipe":
        """Return a validated copy with these fields changed. A request's further fields are left behind."""
        return Recipe.model_validate({name: getattr(self, name) for name in Recipe.model_fields} | fields)

    @property
    def is_tuned(self) -> bool:
        """A tuned recipe leaves some choice to the training rows."""
        return self.compares_candidates or self.searches_terms

    @property
    def compares_candidates(self) -> bool:
        return "auto" in (self.algorithm, self.alpha, self.l2, self.l1)

    @property
    def searches_terms(self) -> bool:
        return "auto" in (self.smooth, self.interactions)

    @property
    def spline_columns(self) -> set[str]:
        return set(self.smooth) if isinstance(self.smooth, list) else set()

    @property
    def term_columns(self) -> list[tuple[str, str]]:
        """`term_columns` pairs each column in `smooth`, `monotone` or `interactions` with that field."""
        pairs = self.interactions if isinstance(self.interactions, list) else []
        return [
            *((name, "smooth") for name in (self.smooth if isinstance(self.smooth, list) else ())),
            *((name, "monotone") for name in self.monotone or ()),
            *((name, "interactions") for pair in pairs for name in pair),
        ]

    @property
    def named_features(self) -> dict[str, str]:
        """`named_features` maps each column that is given a family or a term to the field that names it."""
        return dict.fromkeys(self.families or (), "families") | dict(self.term_columns)

    @property
    def has_inner_splits(self) -> bool:
        """Training this recipe splits the training rows again, or otherwise depends on their groups."""
        return self.is_tuned or self.is_calibrated or self.penalty == "learned"

    @property
    def is_calibrated(self) -> bool:
        return self.calibration not in (None, "none")

    @property
    def calibration_method(self) -> Method | None:
        return None if self.calibration == "none" else self.calibration
