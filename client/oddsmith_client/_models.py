"""This module holds the client's methods that train, use, change, export and import models."""

from collections.abc import Hashable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Unpack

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
from oddsmith_client._options import (
    Decision,
    Json,
    NextVersionOptions,
    Recipe,
    RetrainOptions,
    Traffic,
    given,
    traffic_body,
)
from oddsmith_client._replies import Dataset, Model, parse
from oddsmith_client._tables import DataFrame, File, Rows, as_file, as_rows


class ModelOperations(Operations):
    @operation
    async def train(
        self,
        dataset: Ref,
        target: Hashable,
        name: str | None = None,
        *,
        promote: bool | None = None,
        **recipe: Unpack[Recipe],
    ) -> Model:
        """Train a model. Using a `name` again makes its next version, which goes live unless held back."""
        body = (
            given(dataset=reference(dataset), target=column_name(target), name=name, promote=promote) | recipe
        )
        return _new_version(await self._session.make("/models", body))

    @operation
    async def score(
        self,
        model: Ref,
        dataset: Ref,
        name: str | None = None,
        *,
        decision: Decision | None = None,
        reasons: int | None = None,
        top: int | None = None,
        prefix: str = "",
    ) -> Dataset:
        """Make a dataset of a stored one's rows, with their predictions beside them."""
        body = given(
            dataset=reference(dataset), name=name, decision=decision, reasons=reasons, top=top, prefix=prefix
        )
        return parse(Dataset, await self._session.make(path_of("models", model) + "/score", body))

    @operation
    async def update(
        self,
        model: Ref,
        *,
        learn: DataFrame | Rows = (),
        forget: DataFrame | Rows = (),
        **options: Unpack[NextVersionOptions],
    ) -> Model:
        """Make a model's next version with another `decision`, or under Naive Bayes with other rows."""
        body = {"learn": list(as_rows(learn)), "forget": list(as_rows(forget)), **options}
        return _new_version(await self._session.make(path_of("models", model) + "/update", body))

    @operation
    async def retrain(
        self,
        model: Ref,
        dataset: Ref | None = None,
        *,
        add: DataFrame | Rows = (),
        key: str | None = None,
        traffic: Traffic = False,
        gate: Mapping[str, Any] | None = None,
        **options: Unpack[RetrainOptions],
    ) -> Model:
        """Train a model's next version on the newest rows. `add` and `traffic` first join the dataset.

        With a `gate`, it goes live only if it passes on the newest of those rows. `.gate` has the result.
        """
        body = given(dataset=optional_reference(dataset), add=list(as_rows(add)), key=key)
        body |= given(traffic=traffic_body(traffic), gate=gate_body(gate)) | options
        return _new_version(await self._session.make(path_of("models", model) + "/retrain", body))

    @operation
    async def promote(self, model: Ref, version: int | None = None) -> Model:
        """Make one version live: `promote("spam", 2)`, `promote("spam@2")`, or with a model itself."""
        if version is None:
            model = parse(Model, await self._session.call("GET", path_of("models", model)))
            version = model.version or 1
        path = await self._path_of_name(model) + "/live"
        promoted = await self._session.call("PUT", path, {"version": version})
        warn(promoted["warnings"])
        return parse(Model, promoted)

    @operation
    async def model(self, model: Ref) -> Model:
        return parse(Model, await self._session.call("GET", path_of("models", model)))

    @operation
    async def models(self, name: str | None = None, *, limit: int | None = None) -> list[Model]:
        """List models, newest first."""
        return [parse(Model, each) for each in await self._session.listed("/models", {"name": name}, limit)]

    @operation
    async def card(self, model: Ref) -> str:
        """Fetch a model's card for a reviewer, as one page of HTML."""
        return (await self._session.send("GET", path_of("models", model) + "/card")).text

    @operation
    async def effects(
        self, model: Ref, feature: str | None = None, *, limit: int | None = None
    ) -> list[Json]:
        """List what each column and interaction does to the log-odds, the strongest first."""
        return await self._session.listed(path_of("models", model) + "/effects", {"feature": feature}, limit)

    @operation
    async def coefficients(self, model: Ref, *, limit: int | None = None) -> list[Json]:
        return await self._session.listed(path_of("models", model) + "/coefficients", {}, limit)

    @operation
    async def export_model(
        self,
        model: Ref,
        path: str | PathLike[str],
        *,
        format: Literal["json", "sql", "onnx"] | None = None,
        table: str | None = None,
        dialect: str | None = None,
    ) -> None:
        """Write a model as JSON, which `import_model` and `oddsmith.load` read, or as SQL or ONNX.

        With no `format`, a path that ends in .sql or .onnx gets that format.
        """
        by_suffix = {".sql": "sql", ".onnx": "onnx"}.get(Path(path).suffix.lower())
        query = {"format": format or by_suffix, "table": table, "dialect": dialect}
        reply = await self._session.send("GET", path_of("models", model) + "/export", query=query)
        Path(path).expanduser().write_bytes(reply.content)

    @operation
    async def import_model(
        self, file: File, name: str | None = None, *, promote: bool | None = None
    ) -> Model:
        query = {"name": name, "promote": promote}
        return _new_version(await self._session.make("/models/import", as_file(file)[0], query))

    @operation
    async def delete_model(self, model: Ref, *, all_versions: bool = False) -> None:
        await self._session.send("DELETE", path_of("models", model), query={"all_versions": all_versions})


def _new_version(json: Json) -> Model:
    model = parse(Model, json)
    if model.held_back:
        message = (
            f"Version {model.version} of {model.name!r} is not live: it was held back for "
            f"{', '.join(model.held_back)}. To serve it all the same, pass it to `promote`."
        )
        warn([{"code": "held_back", "message": message}])
    return model
