"""`POST /models/{ref}/retrain` takes this request."""

from typing import Any, Self

from pydantic import Field, model_validator

from oddsmith.classifier.recipe.recipe import HalfLife
from oddsmith.classifier.recipe.rules import Decision
from oddsmith.engine.metrics.catalogue import COVERAGE
from oddsmith.service.evaluations.requests import Gate
from oddsmith.service.models.schemas import Promote, Row, limit_rows, rows_in
from oddsmith.service.traffic.schemas import TimeWindow
from oddsmith.service.web.schemas import RequestSchema


class RetrainingGate(Gate):
    """A retraining's gate always compares two versions, on the newest rows that neither has learned."""

    against: str | None = None
    """The new version is compared with this model. The default is the live version."""
    promote: bool = True
    """If `promote` is false, a version that passes the gate waits for a person to make it live."""

    @property
    def compares(self) -> bool:
        return True

    @model_validator(mode="after")
    def _needs_no_segments(self) -> Self:
        if self.needs_segments:
            raise ValueError(
                '"positive_rate_ratio" needs "by", which only POST /evaluations/test takes. Set this '
                'gate\'s "promote" to false, and bound the ratio in a test of the new version'
            )
        return self

    @model_validator(mode="after")
    def _has_no_empty_bound(self) -> Self:
        for field, metric, bound in self.bounds:
            if metric is not COVERAGE and bound == metric.bounds[field == "max"]:
                raise ValueError(
                    f'every model meets a "{field}" of {bound:g} for {metric.name}. Ask for more'
                )
        return self


class RetrainRequest(RequestSchema):
    dataset: str | None = None
    """The default is the newest version of the dataset that the model was trained on."""
    add: list[Row] = Field(default_factory=list)
    """`add` has labelled rows, which are first appended to the dataset."""
    key: str | None = None
    """A row of `add` replaces the dataset's rows that have its value in this column."""
    traffic: TimeWindow | None = None
    """The name's labelled traffic in this window joins the dataset, each id once. `{}` means all of it."""
    half_life: HalfLife | None = None
    """`null` lets all rows count alike. Left out, it is chosen anew if there is `traffic`, and else stays."""
    gate: RetrainingGate | None = None
    """The newest fifth of the rows not yet learned is held out, and the new version must pass on those."""
    decision: Decision | None = None
    """`null` restores the default rule. Left out, the rule stays."""
    promote: Promote = None

    @property
    def adds_rows(self) -> bool:
        return bool(self.add) or self.traffic is not None

    @model_validator(mode="before")
    @classmethod
    def _is_within_the_limit(cls, given: Any) -> Any:
        limit_rows(rows_in(given, "add"), "Append them to the dataset, and then retrain.")
        return given

    @model_validator(mode="after")
    def _uses_every_field(self) -> Self:
        if self.key is not None and not self.add:
            raise ValueError('"key" is for the rows of "add". Give some, or leave it out')
        if self.promote and self.gate is not None:
            raise ValueError('with "promote": true the "gate" could stop nothing. Leave one out')
        return self
