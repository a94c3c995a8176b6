"""A recipe: all that a user can say about how to train."""

import math
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BeforeValidator, Field, PlainValidator, model_validator
from typing_extensions import TypeAliasType

from oddsmith.classifier.features.registry import FamilyChoice
from oddsmith.classifier.options import Options, optional
from oddsmith.classifier.recipe.rules import Decision
from oddsmith.engine.calibration import Method
from oddsmith.tabular.values.numbers import number_label

Algorithm: TypeAlias = Literal["naive_bayes", "logistic_regression"]
# Named, so that generated clients have these names too.
CalibrationName = TypeAliasType("CalibrationName", Literal["none", "sigmoid", "isotonic", "temperature"])
MissingCells = TypeAliasType("MissingCells", Literal["skip", "level"])
AlgorithmChoice = TypeAliasType("AlgorithmChoice", Literal["auto", "naive_bayes", "logistic_regression"])
ColumnFamilies = TypeAliasType("ColumnFamilies", dict[str, FamilyChoice])

MAX_REGULARISATION = 1e100
# The fields that only one algorithm uses, with their defaults.
ALGORITHM_FIELDS: dict[Algorithm, dict[str, Any]] = {
    "naive_bayes": {"alpha": 1.0, "priors": None, "missing": "skip"},
    "logistic_regression": {"l2": 1.0, "fit_to_loss": False},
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


def _label(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return str(value)
    return number_label(value) if isinstance(value, float) and math.isfinite(value) else value


_Regularisation: TypeAlias = Annotated[float, Field(ge=0, le=MAX_REGULARISATION)] | Literal["auto"]
_Priors: TypeAlias = dict[str, float] | Literal["uniform"]

# Validated by hand, since pydantic would report one failure for each branch of the union.
Regularisation: TypeAlias = Annotated[
    _Regularisation, PlainValidator(_regularisation, json_schema_input_type=_Regularisation)
]
Priors: TypeAlias = Annotated[_Priors, PlainValidator(_priors, json_schema_input_type=_Priors)]
Label: TypeAlias = Annotated[str, BeforeValidator(_label, json_schema_input_type=str | float | bool)]


class Recipe(Options):
    """How to train. Only `target` is needed."""

    target: str = Field(description="The column to predict.")
    algorithm: AlgorithmChoice = Field(
        default="auto", description="`auto` cross-validates candidates, and keeps the best by log loss."
    )
    features: list[str] | None = optional("Default: every column but the target, dates and identifiers.")
    exclude: list[str] | None = optional("Columns to leave out.")
    families: ColumnFamilies | None = optional("Column to family: its name, or an object with options.")
    number_family: FamilyChoice | None = optional("The family of each number column not named in `families`.")
    positive_class: Label | None = Field(
        default=None, description="Two classes only. Default: `1`, `true` or `yes`, else the rarer one."
    )
    alpha: Regularisation | None = optional("Naive Bayes: added to every count. Default 1.")
    priors: Priors | None = optional("Naive Bayes: class to probability. Default: the class frequencies.")
    missing: MissingCells | None = optional(
        "Naive Bayes: skip a missing cell (the default), or count its absence as evidence."
    )
    l2: Regularisation | None = optional(
        "Logistic regression: the penalty on the squared weights. Default 1."
    )
    weight_column: str | None = optional("Row weights for training: 2 counts like the row given twice.")
    group_column: str | None = optional("Rows of one group are never split apart.")
    ordered: bool = Field(default=False, description="Splits train on earlier rows and test on later ones.")
    calibration: CalibrationName | None = optional("Fitted on out-of-fold scores. Default `none`.")
    decision: Decision | None = Field(default=None, description="The model's own decision rule.")
    fit_to_loss: bool | None = optional("Logistic regression: weight each class by the cost of missing it.")

    @model_validator(mode="after")
    def _uses_every_field(self) -> Self:
        for owner, fields in ALGORITHM_FIELDS.items():
            for name in fields:
                value = getattr(self, name)
                if self.algorithm not in ("auto", owner) and value is not None and value is not False:
                    raise ValueError(
                        f'"{name}" is for "{owner}", and "{self.algorithm}" does not use it. Remove it'
                    )
        return self

    def changed(self, **fields: Any) -> "Recipe":
        """A plain recipe, without the fields of any request that extends it."""
        return Recipe.model_construct(**{name: getattr(self, name) for name in Recipe.model_fields} | fields)

    @property
    def is_tuned(self) -> bool:
        return "auto" in (self.algorithm, self.alpha, self.l2)

    @property
    def is_calibrated(self) -> bool:
        return self.calibration not in (None, "none")

    @property
    def calibration_method(self) -> Method | None:
        return None if self.calibration == "none" else self.calibration
