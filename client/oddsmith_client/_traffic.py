"""This module holds the client's methods that record predictions and outcomes, and check for drift."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Literal

from oddsmith_client._batches import batches
from oddsmith_client._errors import warn
from oddsmith_client._operation import Operations, Ref, operation, optional_reference, path_of, reference
from oddsmith_client._options import given
from oddsmith_client._replies import Dataset, DriftCheck, Recording, parse
from oddsmith_client._tables import DataFrame, Rows, as_rows


class TrafficOperations(Operations):
    @operation
    async def start_recording(
        self,
        model: Ref,
        *,
        id_column: str | None = None,
        keep_days: float | None = None,
        columns: Sequence[str] | None = None,
        types: Mapping[str, Literal["number", "category", "text", "date"]] | None = None,
    ) -> Recording:
        """Record what every version of a name predicts from now on, or change a recording's setting."""
        body = given(id_column=id_column, keep_days=keep_days, columns=columns, types=types)
        path = await self._path_of_name(model) + "/recording"
        return parse(Recording, await self._session.call("PUT", path, body))

    @operation
    async def recording(self, model: Ref) -> Recording:
        path = await self._path_of_name(model) + "/recording"
        return parse(Recording, await self._session.call("GET", path))

    @operation
    async def stop_recording(self, model: Ref) -> None:
        """Stop a name's recording and its monitor, and erase its predictions and outcomes."""
        path = await self._path_of_name(model) + "/recording"
        await self._session.send("DELETE", path)

    @operation
    async def add_outcomes(self, model: Ref, outcomes: DataFrame | Rows) -> int:
        """Send the true "label" for each prediction's "id". Return how many outcomes were received."""
        path, received = await self._path_of_name(model) + "/outcomes", 0
        for batch in batches(as_rows(outcomes)):
            receipt = await batch.post(self._session, path, {})
            received += receipt["received"]
            warn(receipt.get("warnings", ()))
        return received

    @operation
    async def traffic(
        self,
        model: Ref,
        name: str | None = None,
        *,
        labelled: bool | None = None,
        since: date | str | None = None,
        before: date | str | None = None,
    ) -> Dataset:
        """Make a dataset of the recorded predictions and their outcomes."""
        body = given(name=name, labelled=labelled, before=before, **{"from": since})
        path = await self._path_of_name(model) + "/traffic"
        return parse(Dataset, await self._session.make(path, body))

    @operation
    async def check_drift(
        self,
        model: Ref,
        dataset: Ref | None = None,
        *,
        against: Ref | None = None,
        period: Literal["day", "week", "month"] | None = None,
        time_column: str | None = None,
        since: date | str | None = None,
        before: date | str | None = None,
        weighted: bool | None = None,
    ) -> DriftCheck:
        """Compare the recorded traffic, or a `dataset`, with the training rows or those of `against`."""
        body = given(
            model=reference(model), dataset=optional_reference(dataset), reference=optional_reference(against)
        )
        body |= given(
            period=period, time_column=time_column, before=before, weighted=weighted, **{"from": since}
        )
        return parse(DriftCheck, await self._session.make("/drift-checks", body))

    @operation
    async def drift_checks(self, model: Ref | None = None, *, limit: int | None = None) -> list[DriftCheck]:
        """List drift checks, newest first."""
        found = await self._session.listed("/drift-checks", {"model": optional_reference(model)}, limit)
        return [parse(DriftCheck, each) for each in found]

    @operation
    async def delete_drift_check(self, check: Ref) -> None:
        await self._session.send("DELETE", path_of("drift-checks", check))
