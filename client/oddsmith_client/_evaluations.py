"""This module holds the client's methods that make and read evaluations."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from oddsmith_client._cells import column_name
from oddsmith_client._errors import warn
from oddsmith_client._operation import (
    Operations,
    Ref,
    gate_body,
    operation,
    optional_reference,
    path_of,
    reference,
)
from oddsmith_client._options import Decision, Json, Label, Recipe, Traffic, given, traffic_body
from oddsmith_client._replies import Evaluation, parse


class EvaluationOperations(Operations):
    @operation
    async def cross_validate(
        self,
        dataset: Ref,
        target: Hashable,
        *,
        resampling: Mapping[str, Any] | None = None,
        train_sizes: Sequence[int] | None = None,
        by: Sequence[str] | None = None,
        weighted: bool | None = None,
        **recipe: Unpack[Recipe],
    ) -> Evaluation:
        """Cross-validate a recipe: test it on rows that it was not trained on. No model is kept."""
        body = given(
            dataset=reference(dataset),
            target=column_name(target),
            resampling=resampling,
            train_sizes=train_sizes,
            by=by,
            weighted=weighted,
        )
        return self._evaluation(await self._session.make("/evaluations/cross-validation", body | recipe))

    @operation
    async def test(
        self,
        model: Ref,
        dataset: Ref | None = None,
        *,
        traffic: Traffic = False,
        decision: Decision | None = None,
        by: Sequence[str] | None = None,
        bootstrap: int | None = None,
        gate: Mapping[str, Any] | None = None,
        weighted: bool | None = None,
    ) -> Evaluation:
        """Evaluate a model on a test set or on `traffic`. A failed `gate` raises nothing: see `.gate`."""
        body = given(
            model=reference(model),
            dataset=optional_reference(dataset),
            traffic=traffic_body(traffic),
            decision=decision,
            by=by,
            bootstrap=bootstrap,
            gate=gate_body(gate),
            weighted=weighted,
        )
        evaluation = self._evaluation(await self._session.make("/evaluations/test", body))
        if evaluation.gate and evaluation.gate.passed and evaluation.gate.held_back:
            warn([{"code": "held_back", "message": evaluation.gate.not_promoted}])
        return evaluation

    @operation
    async def evaluate_predictions(
        self,
        dataset: Ref,
        target: Hashable,
        *,
        predicted: str | None = None,
        score: str | None = None,
        probability: str | Mapping[str, str] | None = None,
        positive_class: Label | None = None,
        decision: Decision | None = None,
        group_column: str | None = None,
        weight_column: str | None = None,
        weighted: bool | None = None,
        by: Sequence[str] | None = None,
        bootstrap: int | None = None,
    ) -> Evaluation:
        """Evaluate another system, by the columns that hold its labels, scores or probabilities."""
        body = given(
            dataset=reference(dataset),
            target=column_name(target),
            predicted=predicted,
            score=score,
            probability=probability,
        )
        body |= given(
            positive_class=positive_class,
            decision=decision,
            group_column=group_column,
            weight_column=weight_column,
            weighted=weighted,
            by=by,
            bootstrap=bootstrap,
        )
        return self._evaluation(await self._session.make("/evaluations/predictions", body))

    @operation
    async def evaluation(self, evaluation: Ref) -> Evaluation:
        return self._evaluation(await self._session.call("GET", path_of("evaluations", evaluation)))

    @operation
    async def evaluations(
        self, *, model: Ref | None = None, dataset: Ref | None = None, limit: int | None = None
    ) -> list[Evaluation]:
        """List evaluations, newest first."""
        query = {"model": optional_reference(model), "dataset": optional_reference(dataset)}
        return [*map(self._evaluation, await self._session.listed("/evaluations", query, limit))]

    @operation
    async def compare(self, evaluation: Ref, other: Ref) -> Json:
        """Test whether two evaluations of the same rows differ by more than chance."""
        found = await self._session.call(
            "GET", path_of("evaluations", evaluation) + path_of("compare", other)
        )
        warn(found["warnings"])
        return found

    @operation
    async def operating_point(
        self, /, evaluation: Ref, maximize: str = "balanced_accuracy", **bounds: float
    ) -> Json:
        """Find the best rule within bounds such as `min_accuracy=0.97`. Pass its "decision" to `update`."""
        path = path_of("evaluations", evaluation) + "/operating-point"
        found = await self._session.call("GET", path, query={"maximize": maximize, **bounds})
        warn(found["warnings"])
        return found

    @operation
    async def mistakes(
        self, evaluation: Ref, columns: Sequence[str] | None = None, *, limit: int | None = 100
    ) -> list[Json]:
        """List the wrong predictions, most confident first, with their rows' cells in these `columns`."""
        query = {"wrong": True, "order": "worst", "columns": columns}
        return await self._session.listed(path_of("evaluations", evaluation) + "/predictions", query, limit)

    @operation
    async def report(self, evaluation: Ref) -> str:
        """Fetch the report of an evaluation or a drift check, as one page of HTML."""
        collection = "drift-checks" if reference(evaluation).startswith("drift_") else "evaluations"
        return (await self._session.send("GET", path_of(collection, evaluation) + "/report")).text

    @operation
    async def delete_evaluation(self, evaluation: Ref) -> None:
        await self._session.send("DELETE", path_of("evaluations", evaluation))

    def _evaluation(self, json: Json) -> Evaluation:
        fetch = partial(self._session.fetch_page, f"/evaluations/{json['id']}/report")
        return replace(parse(Evaluation, json), _fetch_report=fetch)
