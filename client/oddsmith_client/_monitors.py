"""This module holds the client's methods that have a model looked after, and read its history."""

from collections.abc import Mapping
from typing import Any, Literal

from oddsmith_client._operation import Operations, Ref, gate_body, operation
from oddsmith_client._options import given
from oddsmith_client._replies import Event, Monitor, parse


class MonitorOperations(Operations):
    @operation
    async def start_monitor(
        self,
        model: Ref,
        *,
        every_seconds: float | None = None,
        window_days: float | None = None,
        retrain: Literal["never", "on_alarm", "always"] | None = None,
        gate: Mapping[str, Any] | None = None,
    ) -> Monitor:
        """Have a name's recorded traffic checked once a period, or replace its monitor's settings."""
        body = given(
            every_seconds=every_seconds, window_days=window_days, retrain=retrain, gate=gate_body(gate)
        )
        path = await self._path_of_name(model) + "/monitor"
        return parse(Monitor, await self._session.call("PUT", path, body))

    @operation
    async def monitor(self, model: Ref) -> Monitor:
        return parse(Monitor, await self._session.call("GET", await self._path_of_name(model) + "/monitor"))

    @operation
    async def stop_monitor(self, model: Ref) -> None:
        await self._session.send("DELETE", await self._path_of_name(model) + "/monitor")

    @operation
    async def run_monitor(self, model: Ref) -> list[Event]:
        """Run a name's monitor now, and return that run's events, newest first."""
        found = await self._session.make(await self._path_of_name(model) + "/monitor/run", {})
        return [parse(Event, each) for each in found["items"]]

    @operation
    async def events(self, model: Ref, *, limit: int | None = 100) -> list[Event]:
        """List a name's events, newest first."""
        found = await self._session.listed(await self._path_of_name(model) + "/events", {}, limit)
        return [parse(Event, each) for each in found]
