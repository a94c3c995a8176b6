"""A recipe is all that a request can say about how to train. `resolving.py` turns one into terms."""

import json
import math
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    StrictBool,
    StrictFloat,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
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
UnlabelledRows = TypeAliasType("UnlabelledRows", Literal["ignore", "learn"])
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
        "class_names": None,
        "unlabelled": None,
    },
}
# These fields have a meaning only beside an encoder. The values are their defaults there.
ENCODER_FIELDS: dict[str, Any] = {"keep_words": True, "class_names": False, "unlabelled": "ignore"}
# These fields of a recipe say how to split the rows or to label them, and not what to fit.
_BESIDE_THE_FIT = {"group_column", "duplicates", "ordered", "time_column", "decision"}
_CHOSEN_BY_AUTO = {"features", "exclude", "calibration"}.union(*ALGORITHM_FIELDS.values())
_CHOSEN_BY_AUTO -= {"priors", "monotone", "fit_to_loss"}


def _or_else(advice: str) -> WrapValidator:
    """Refuse a wrong value with this advice. Pydantic would give an error for each branch of a union."""

    def validate(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(advice) from None

    return WrapValidator(validate)


def _adding_up_to_one(priors: Any) -> Any:
    if isinstance(priors, dict) and not math.isclose(total := sum(priors.values()), 1, abs_tol=0.0101):
        raise ValueError(f"the probabilities must add up to 1, and these add up to {total:g}")
    return priors


def _few_pairs(pairs: Any) -> Any:
    if len(pairs) > MAX_PAIRS:
        raise ValueError(f"give at most {MAX_PAIRS} pairs")
    return pairs


def _only_false(value: Any) -> Any:
    if value is not False:
        raise ValueError
    return value


def _label(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return str(value)
    return number_label(value) if isinstance(value, float) and math.isfinite(value) else value


# `Literal[False]` alone would also take 0, which a user may mean as the first column.
_False: TypeAlias = Annotated[Literal[False], BeforeValidator(_only_false)]

RegularisationChoice: TypeAlias = Annotated[
    Annotated[StrictFloat, Field(ge=0, le=MAX_REGULARISATION)] | Literal["auto"],
    _or_else(f'give a number from 0 to {MAX_REGULARISATION:g}, or "auto"'),
]
Priors: TypeAlias = Annotated[
    dict[str, Annotated[StrictFloat, Field(ge=0, le=1)]] | Literal["uniform"],
    _or_else('give each class a probability, as in {"ham": 0.9, "spam": 0.1}, or "uniform"'),
    AfterValidator(_adding_up_to_one),
]
Smooth: TypeAlias = Annotated[
    list[str] | StrictBool | Literal["auto"],
    _or_else('give a list of number columns, true for all of them, or "auto"'),
    AfterValidator(lambda smooth: smooth or []),
]
InteractionChoice: TypeAlias = Annotated[
    list[Annotated[list[str], Field(min_length=2, max_length=2)]] | Literal["auto"],
    _or_else('give pairs of columns, as in [["age", "job"]], or "auto"'),
    AfterValidator(_few_pairs),
]
EncoderChoice: TypeAlias = Annotated[
    Annotated[str, Field(min_length=1)] | _False,
    _or_else("give a name that GET /encoders lists, or false for none"),
]
HalfLife: TypeAlias = Annotated[StrictFloat, Field(ge=1, le=1e12)]
ColumnOrFalse: TypeAlias = Annotated[str | _False, _or_else("give a column's name, or false for none")]
Label: TypeAlias = Annotated[str, BeforeValidator(_label, json_schema_input_type=str | float | bool)]


class Recipe(Options):
    """A recipe says how to train. Only `target` is needed."""

    target: str = Field(description="The model predicts this column.")
    algorithm: AlgorithmChoice = Field(
        default="auto", description="`auto` cross-validates candidates, and keeps the best by log loss."
    )
    features: list[str] | None = optional(
        "The model learns from these columns. Default: all but the target, identifiers, and the dates that "
        "`auto` has not found helpful."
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
    interactions: InteractionChoice | None = optional(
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
    half_life: HalfLife | None = optional(
        "A row's weight halves for every so many labelled rows after it, in the dataset or in "
        "`time_column`. Default: old and new rows count alike."
    )
    encoder: EncoderChoice | None = optional(
        "A regression also reads each text as this sentence encoder's vector. `auto` tries the "
        "service's first, unless this is `false`."
    )
    keep_words: StrictBool | None = optional(
        "With `false`, an encoder's vector stands in place of the words."
    )
    class_names: StrictBool | None = optional(
        "With an encoder, each class's name is one more example of it. Default false, but `auto` tries it."
    )
    unlabelled: UnlabelledRows | None = optional(
        "With an encoder, a regression can `learn` from the rows that have no label. Default `ignore`, but "
        "`auto` tries both."
    )

    @model_validator(mode="before")
    @classmethod
    def _ordered_by_time(cls, given: Any) -> Any:
        has_time = isinstance(given, dict) and isinstance(given.get("time_column"), str)
        return {"ordered": True} | given if has_time else given

    @model_validator(mode="before")
    @classmethod
    def _calibrated_after_guessing(cls, given: Any) -> Any:
        """Guessed labels make a model too sure, so it is calibrated unless the recipe says otherwise."""
        guesses = isinstance(given, dict) and given.get("unlabelled") == "learn"
        return given | {"calibration": given.get("calibration") or "temperature"} if guesses else given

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
        if (need := self.setting_for_encoder) and not may_have_encoder:
            raise ValueError(f'{need} needs an "encoder". Name one, or remove it')
        if self.penalty == "learned" and (self.l2 is not None or self.l1):
            name = "l1" if self.l1 else "l2"
            raise ValueError(
                f'with "penalty": "learned", the data decides, and "{name}" is not used. Remove one'
            )
        return self

    def _sets(self, name: str) -> bool:
        """Say whether the field turns something on. An empty list and an `l1` of 0 do not."""
        value = getattr(self, name)
        if name in ENCODER_FIELDS:
            return value not in (None, ENCODER_FIELDS[name])
        return value is not None if name in ("alpha", "l2") else bool(value)

    @model_serializer(mode="wrap")
    def _with_null_l2(self, serialise: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        """Write `l2` as null under a learned penalty. A return type here would replace the OpenAPI schema."""
        return serialise(self) | ({"l2": None} if self.penalty == "learned" else {})

    def may_lead_to(self, chosen: "Recipe") -> bool:
        """Say whether another recipe fits as this one does, but for the choices that this one leaves open."""
        is_auto = self.algorithm == "auto"

        def agrees(field: str) -> bool:
            own, other = getattr(self, field), getattr(chosen, field)
            if field == "families" and is_auto:
                return bool((own or {}).items() <= (other or {}).items())
            is_open = own == "auto" or (is_auto and own is None and field in _CHOSEN_BY_AUTO)
            if field in ENCODER_FIELDS:
                return is_open or self._sets(field) == chosen._sets(field)
            return is_open or (own or None) == (other or None)

        fields = Recipe.model_fields.keys() - _BESIDE_THE_FIT | ({"decision"} if self.fit_to_loss else set())
        return all(map(agrees, fields))

    def changed(self, **fields: Any) -> "Recipe":
        """Return a validated copy with these fields changed. It is a plain `Recipe`, even of a subclass."""
        return Recipe.model_validate({name: getattr(self, name) for name in Recipe.model_fields} | fields)

    @property
    def setting_for_encoder(self) -> str | None:
        """`setting_for_encoder` quotes a setting that works only with an encoder, if the recipe has one."""
        name = next(filter(self._sets, ENCODER_FIELDS), None)
        return name and f'"{name}": {json.dumps(getattr(self, name))}'

    @property
    def is_tuned(self) -> bool:
        """Say whether any field is "auto", so that training must search."""
        return self.compares_candidates or self.searches_terms

    @property
    def compares_candidates(self) -> bool:
        return "auto" in (self.algorithm, self.alpha, self.l2, self.l1)

    @property
    def searches_terms(self) -> bool:
        return "auto" in (self.smooth, self.interactions)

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
        """Say whether training needs the rows' groups: to tune, to calibrate or to learn penalties."""
        return self.is_tuned or self.is_calibrated or self.penalty == "learned"

    @property
    def is_calibrated(self) -> bool:
        return self.calibration not in (None, "none")

    @property
    def calibration_method(self) -> Method | None:
        return None if self.calibration == "none" else self.calibration
