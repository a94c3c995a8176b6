"""This module holds the client's methods that make, read and delete datasets."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from oddsmith_client._operation import Operations, Ref, operation, path_of
from oddsmith_client._options import FileOptions, Json, UploadOptions, as_query, given
from oddsmith_client._replies import Dataset, parse
from oddsmith_client._tables import Table, as_file, as_frame


class DatasetOperations(Operations):
    @operation
    async def upload(
        self, table: Table, name: str | None = None, **options: Unpack[UploadOptions]
    ) -> Dataset:
        """Make a dataset of a path, a file's bytes, a data frame or a list of rows."""
        asked = as_query({"types": options.get("types")}).get("types", "")
        items = (
            item.rpartition(":") for item in next(csv.reader(asked.splitlines(), skipinitialspace=True), [])
        )
        body, found = as_file(table, [name.strip() for name, _, kind in items if kind.strip() == "sparse"])
        # If a column is given two types, the later one holds, so the caller's come last.
        lines = as_query({"found": found, "asked": asked}).values()
        query = {"name": name, **options, "types": ",".join(filter(None, lines)) or None}
        return parse(Dataset, await self._session.make("/datasets", body, query))

    @operation
    async def append(
        self, dataset: Ref, table: Table | Dataset, *, key: str | None = None, **options: Unpack[FileOptions]
    ) -> Dataset:
        """Make a dataset's next version, with more rows. A new row replaces those that have its `key`."""
        body: bytes | Path | None = None
        if not isinstance(table, Dataset):
            frame, columns = as_frame(table), []
            if frame is not None and frame.has_objects:  # Only the dataset knows if they are sparse cells.
                columns = (await self._session.call("GET", path_of("datasets", dataset)))["columns"]
            sparse = [column["name"] for column in columns if column["type"] == "sparse"]
            body, _ = as_file(table) if frame is None else frame.to_file(sparse)
        query = {"key": key, "dataset": table.id if isinstance(table, Dataset) else None, **options}
        return parse(Dataset, await self._session.make(path_of("datasets", dataset) + "/append", body, query))

    @operation
    async def select(
        self,
        dataset: Ref,
        name: str | None = None,
        *,
        where: Mapping[str, Mapping[str, Any]] | None = None,
        columns: Sequence[str] | None = None,
        fraction: float | None = None,
        seed: int = 0,
        invert: bool = False,
    ) -> Dataset:
        """Make a dataset of some rows and columns, as with `where={"date": {"lt": "2025-01-01"}}`."""
        body = given(name=name, where=where, columns=columns, fraction=fraction, seed=seed, invert=invert)
        return parse(Dataset, await self._session.make(path_of("datasets", dataset) + "/select", body))

    @operation
    async def dataset(self, dataset: Ref) -> Dataset:
        return parse(Dataset, await self._session.call("GET", path_of("datasets", dataset)))

    @operation
    async def datasets(self, name: str | None = None, *, limit: int | None = None) -> list[Dataset]:
        """List datasets, newest first."""
        return [
            parse(Dataset, each) for each in await self._session.listed("/datasets", {"name": name}, limit)
        ]

    @operation
    async def rows(self, dataset: Ref, *, limit: int | None = None) -> list[Json]:
        """Fetch a dataset's rows, all from one version."""
        found = await self._session.call("GET", path_of("datasets", dataset))
        return await self._session.listed(f"/datasets/{found['id']}/rows", {}, limit)

    @operation
    async def delete_dataset(self, dataset: Ref, *, all_versions: bool = False) -> None:
        await self._session.send("DELETE", path_of("datasets", dataset), query={"all_versions": all_versions})
