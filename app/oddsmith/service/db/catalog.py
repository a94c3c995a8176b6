"""This module defines the catalogs, which add, find, list and delete the stored resources of each kind.

Each resource is a row with a JSON summary, from which replies are built. Its bulk is content (`contents.py`).
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, TypeAlias

import sqlalchemy as sa
from sqlalchemy import Connection

from oddsmith.errors import ConflictError, InvalidInputError, NotFoundError, quoted
from oddsmith.service.db import contents, recordings, redaction, tables
from oddsmith.service.db.contents import Draft
from oddsmith.service.db.database import Database, lock
from oddsmith.service.db.references import Reference, is_name, new_id, parse_reference
from oddsmith.service.db.tables import names

Query = sa.Select[*tuple[Any, ...]]
Condition = sa.ColumnElement[bool]
Rewritten = Mapping[str, tuple[str | None, str, bytes]]
"""This maps a model's id to (its new base's id or None, a section's name, that section's bytes)."""

ALL = sa.true()
_Summary: TypeAlias = Mapping[str, Any]
# A stored summary has this in place of a value that equals its base's. No shared field is ever a string.
_AS_IN_BASE = "as in base"
# These fields may be shared. None means the whole field, and a mapping names some fields within it.
_SHARED: _Summary = {"features": None, "recipe": {"features": None, "families": None}}


class WriteConflictError(Exception):
    """Another writer has changed what this write was prepared from. Retry from the start."""


@dataclass(frozen=True)
class Entry:
    """An Entry is the catalog's row for one stored resource. Its `id` is also the owner of its content."""

    id: str
    created_at: datetime
    summary: dict[str, Any]
    name: str | None = None
    version: int | None = None
    live: bool = False
    base_id: str | None = None

    @property
    def reference(self) -> str:
        """Return `name@version`, or the id if the resource has no name."""
        return self.id if self.name is None else f"{self.name}@{self.version}"

    def fields(self) -> dict[str, Any]:
        """Return the summary together with the row's own fields, for a reply to pick from."""
        known = {"id": self.id, "name": self.name, "version": self.version, "live": self.live}
        return self.summary | known | {"created_at": self.created_at}


def newest_first(
    connection: Connection, table: sa.Table, query: Query, limit: int, offset: int
) -> tuple[Sequence[sa.RowMapping], int]:
    """Return one page of a query's rows, newest first, and how many rows the query has in all."""
    total = connection.execute(query.with_only_columns(sa.func.count(table.c.serial))).scalar_one()
    page = query.order_by(table.c.serial.desc()).limit(limit).offset(offset)
    return connection.execute(page).mappings().all(), total


@dataclass(frozen=True)
class Catalog:
    """A Catalog keeps resources of one kind that are known by their ids alone."""

    noun: str
    prefix: str
    table: sa.Table
    sources: tuple[str, ...] = ()
    """These summary fields, such as "model", hold ids. Each is copied to a column, such as `model_id`."""
    own_columns: tuple[str, ...] = ()
    """These summary fields are copied to columns of their own, to be read without the whole summary."""

    def new_id(self) -> str:
        return new_id(self.prefix)

    def path(self, resource_id: str) -> str:
        return f"{self._collection}/{resource_id}"

    def add(self, connection: Connection, content: Draft, summary: Mapping[str, Any]) -> None:
        """Store a new resource under the id `content.owner`. `summary` must be serialisable by orjson."""
        sources = {f"{source}_id": summary.get(source) for source in self.sources}
        own_columns = {field: summary[field] for field in self.own_columns}
        self._insert(connection, content, summary=summary, **sources, **own_columns)

    def count(self, connection: Connection, wanted: Condition) -> int:
        return connection.execute(sa.select(sa.func.count(self.table.c.serial)).where(wanted)).scalar_one()

    def find(self, connection: Connection, ref: str) -> Entry:
        return self._entry(**self._find(connection, self._entries, ref)._mapping)

    def get(self, database: Database, ref: str) -> Entry:
        """Find a resource, in a transaction of its own."""
        with database.read() as connection:
            return self.find(connection, ref)

    def get_page(self, database: Database, limit: int, offset: int, wanted: Condition) -> dict[str, Any]:
        """Return the `items` and the `total` of a list's reply, read in a transaction of their own."""
        with database.read() as connection:
            entries, total = self.page(connection, limit, offset, wanted)
        return {"items": [entry.fields() for entry in entries], "total": total}

    def resolve(self, connection: Connection, ref: str) -> str:
        """Return the id that a reference stands for now, without reading the summary."""
        return str(self._find(connection, self._entries.with_only_columns(self.table.c.id), ref).id)

    def page(
        self, connection: Connection, limit: int, offset: int, wanted: Condition = ALL
    ) -> tuple[list[Entry], int]:
        rows, total = newest_first(connection, self.table, self._entries.where(wanted), limit, offset)
        return [self._entry(**row) for row in rows], total

    def size(self, database: Database, ref: str) -> int:
        """Return the length of the JSON that `find` would parse, or 0 if there is no such resource."""
        with database.read() as connection:
            return connection.scalar(self._matching(self._sizes, parse_reference(ref))) or 0

    def page_size(self, database: Database, limit: int, offset: int, wanted: Condition = ALL) -> int:
        """Return the total length of the JSON that `page` would parse."""
        query = self._sizes.where(wanted).order_by(self.table.c.serial.desc())
        with database.read() as connection:
            return sum(connection.scalars(query.limit(limit).offset(offset)))

    def delete(self, connection: Connection, ref: str) -> None:
        self._remove(connection, self.table.c.id == self.resolve(connection, ref))

    @property
    def _collection(self) -> str:
        return "/" + self.table.name.replace("_", "-")

    @cached_property
    def _entries(self) -> Query:
        return sa.select(*self._columns())

    @cached_property
    def _sizes(self) -> Query:
        return sa.select(self._size())

    def _size(self) -> sa.ColumnElement[int]:
        return sa.func.length(self.table.c.summary)

    def _entry(self, **columns: Any) -> Entry:
        return Entry(**columns)

    def _columns(self) -> list[sa.ColumnElement[Any]]:
        return [column for column in self.table.c if column.name in Entry.__annotations__]

    def _matching(self, query: Query, reference: Reference) -> Query:
        # An id whose prefix is not reserved, such as "drift_", is parsed as a name.
        is_bare = reference.version is None
        return query.where(self.table.c.id == (reference.id or (reference.name if is_bare else None)))

    def _find(self, connection: Connection, query: Query, ref: str) -> sa.Row[*tuple[Any, ...]]:
        row = connection.execute(self._matching(query, parse_reference(ref))).first()
        if row is None:
            raise NotFoundError(
                "not_found", f"There is no {self.noun} {quoted(ref)}. GET {self._collection} lists them."
            )
        redaction.track_read(row.id)
        return row

    def _insert(self, connection: Connection, content: Draft, **values: Any) -> None:
        content.keep(connection)
        connection.execute(self.table.insert(), {"id": content.owner, **values})

    def _remove(self, connection: Connection, which: Condition) -> None:
        ids = sa.select(self.table.c.id).where(which)
        contents.discard(connection, tables.contents.c.owner.in_(ids))
        redaction.redact_errors(connection, ids)
        connection.execute(self.table.delete().where(which))


@dataclass(frozen=True)
class NamedCatalog(Catalog):
    """A NamedCatalog keeps resources that may have a name and a version. A bare name means the newest."""

    def add(
        self, connection: Connection, content: Draft, summary: Mapping[str, Any], *, name: str | None = None
    ) -> None:
        version = self._next_version(connection, name)
        self._insert(connection, content, summary=summary, name=name, version=version)

    def lock(self, connection: Connection) -> None:
        """Keep other transactions from adding, promoting or deleting a version, until this one ends."""
        lock(connection, self.table.name)

    def find_for_update(self, connection: Connection, ref: str) -> Entry:
        self.lock(connection)
        return self.find(connection, ref)

    def named(self, name: str | None) -> Condition:
        """Build the condition that selects this name's versions, or every resource if the name is None."""
        if name is None:
            return ALL
        return self.table.c.name == name if is_name(name) else sa.false()

    def is_referred_to(self, ids: sa.ColumnElement[str], ref: str) -> Condition:
        """Build the condition that `ids`, a column of another table, holds a resource that `ref` refers to.

        An id matches even if its resource is deleted, and a bare name matches all its versions.
        """
        reference = parse_reference(ref)
        if reference.name is None:
            return sa.false() if reference.id is None else ids == reference.id
        versions = sa.select(self.table.c.id).where(self.named(reference.name))
        return ids.in_(versions if reference.version is None else self._matching(versions, reference))

    def was_ever_named(self, connection: Connection, name: str) -> bool:
        return connection.scalar(sa.select(names.c.name).where(self._is_named(name))) is not None

    def delete(self, connection: Connection, ref: str, *, all_versions: bool = False) -> None:
        self.lock(connection)
        entry = self.check_deletion(connection, ref, all_versions=all_versions)
        self._remove(connection, self.table.c.name == ref if all_versions else self.table.c.id == entry.id)

    def check_deletion(self, connection: Connection, ref: str, *, all_versions: bool) -> Entry:
        """Refuse a deletion that is ambiguous or not allowed. Otherwise return the entry that `ref` means."""
        entry = self.find(connection, ref)
        is_bare_name = entry.name == ref
        if is_bare_name and not all_versions:
            raise InvalidInputError(
                "ambiguous_reference",
                f"Say which version to delete, such as {ref}@{entry.version}, "
                "or add ?all_versions=true to delete them all.",
            )
        if all_versions and not is_bare_name:
            raise InvalidInputError(
                "ambiguous_reference",
                f"all_versions goes with a bare name, but {quoted(ref)} is one {self.noun}. "
                "Give the name, or leave all_versions out.",
            )
        if not all_versions:
            self._check_removable(connection, entry)
        return entry

    def references(self) -> sa.Select[str, str | None, int | None]:
        return sa.select(self.table.c.id, self.table.c.name, self.table.c.version)

    def queue_key(self, database: Database, ref: str) -> str | None:
        """Return a job queue key for the resource's name, or None. Jobs that share a key run in turn."""
        with suppress(NotFoundError), database.read() as connection:
            name = self.find(connection, ref).name
            return name and f"{self.noun} {name}"
        return None

    def _check_removable(self, connection: Connection, entry: Entry) -> None:
        """Let a subclass refuse the deletion of one version, by raising. This default allows it."""

    def _remove(self, connection: Connection, which: Condition) -> None:
        redaction.redact_requests(connection, self.noun, self.references().where(which))
        named = self.references().where(which, self.table.c.name.is_not(None))
        connection.execute(tables.tombstones.insert().from_select(["id", "name", "version"], named))
        super()._remove(connection, which)

    def _matching(self, query: Query, reference: Reference) -> Query:
        if reference.name is None:
            return super()._matching(query, reference)
        query = query.where(self.table.c.name == reference.name)
        if reference.version is None:
            return self._current(query)
        return query.where(self.table.c.version == reference.version)

    def _current(self, versions: Query) -> Query:
        return versions.order_by(self.table.c.version.desc()).limit(1)

    def _is_named(self, name: str) -> Condition:
        return (names.c.kind == self.noun) & (names.c.name == name)

    def _next_version(self, connection: Connection, name: str | None) -> int | None:
        if name is None:
            return None
        self.lock(connection)
        count = names.update().where(self._is_named(name)).values(last_version=names.c.last_version + 1)
        version: int | None = connection.scalar(count.returning(names.c.last_version))
        if version is None:
            connection.execute(names.insert(), {"kind": self.noun, "name": name, "last_version": 1})
        return version or 1


class LiveCatalog(NamedCatalog):
    """A LiveCatalog keeps models. A bare name means the live version, which need not be the newest.

    An updated model may be stored as its difference from another, which is called its base.
    """

    def add(
        self,
        connection: Connection,
        content: Draft,
        summary: Mapping[str, Any],
        *,
        name: str | None = None,
        promote: bool = True,
        base_id: str | None = None,
    ) -> None:
        """Store a new model. With `base_id`, `content` holds only its difference from that base model."""
        self.lock(connection)
        if base_id is not None:
            if (base := self._stored_summary(connection, base_id)) is None:
                raise WriteConflictError
            summary = _without_shared(summary, base)
        version = self._next_version(connection, name)
        self._insert(connection, content, summary=summary, name=name, version=version, base_id=base_id)
        if name is not None:
            make_live = names.update().where(self._is_named(name)).values(live_id=content.owner)
            if not promote:  # a name's first version is live even so
                make_live = make_live.where(names.c.live_id.is_(None))
            connection.execute(make_live)

    def dependants(self, connection: Connection, base_id: str) -> list[str]:
        """List the ids of the models that are stored as differences from this base, oldest first."""
        query = sa.select(self.table.c.id).where(self.table.c.base_id == base_id)
        return list(connection.scalars(query.order_by(self.table.c.serial)))

    def rebase(self, connection: Connection, base_id: str, rewritten: Rewritten) -> None:
        """Store the `rewritten` form of each model that is based on `base_id`, which can then be deleted."""
        self.lock(connection)
        if set(self.dependants(connection, base_id)) != rewritten.keys():
            raise WriteConflictError
        old_base = self._stored_summary(connection, base_id)

        def whole(owner: str) -> dict[str, Any]:
            return _with_shared(self._stored_summary(connection, owner), old_base)

        new_bases = {owner: whole(owner) for owner, (base, _, _) in rewritten.items() if base is None}
        for owner, (base, section, content) in rewritten.items():
            contents.rewrite(connection, owner, section, content)
            summary = new_bases[owner] if base is None else _without_shared(whole(owner), new_bases[base])
            update = self.table.update().where(self.table.c.id == owner)
            connection.execute(update.values(base_id=base, summary=summary))

    def liveness(self, connection: Connection, ids: Collection[str]) -> dict[str, bool]:
        """Map each of these ids to whether its model is live. Deleted models are left out."""
        # The ids are written into the SQL, since there may be more than a database takes as parameters.
        is_wanted = self.table.c.id.in_(sa.bindparam("ids", list(ids), literal_execute=True))
        return dict(connection.execute(sa.select(self.table.c.id, self._is_live).where(is_wanted)).all())

    def promote(self, connection: Connection, name: str, version: int) -> Entry:
        self.lock(connection)
        chosen = self.resolve(connection, f"{name}@{version}")
        connection.execute(names.update().where(self._is_named(name)).values(live_id=chosen))
        if (summary := self._stored_summary(connection, chosen)).get("held_back"):
            released = summary | {"held_back": []}
            connection.execute(self.table.update().where(self.table.c.id == chosen).values(summary=released))
        return self.find(connection, chosen)

    def _columns(self) -> list[sa.ColumnElement[Any]]:
        return [*super()._columns(), self._is_live.label("live"), self._base_summary.label("base")]

    def _size(self) -> sa.ColumnElement[int]:
        return super()._size() + sa.func.coalesce(sa.func.length(self._base_summary), 0)

    def _entry(self, **columns: Any) -> Entry:
        if (base := columns.pop("base")) is not None:
            columns["summary"] = _with_shared(columns["summary"], base)
        return Entry(**columns)

    def _stored_summary(self, connection: Connection, owner: str) -> Any:
        return connection.scalar(sa.select(self.table.c.summary).where(self.table.c.id == owner))

    @cached_property
    def _base_summary(self) -> sa.ScalarSelect[Any]:
        base = self.table.alias("base")
        return sa.select(base.c.summary).where(base.c.id == self.table.c.base_id).scalar_subquery()

    @cached_property
    def _is_live(self) -> sa.Exists:
        return sa.exists().where(names.c.live_id == self.table.c.id)

    def _current(self, versions: Query) -> Query:
        return versions.where(self._is_live)

    def _check_removable(self, connection: Connection, entry: Entry) -> None:
        others = sa.exists().where(self.table.c.name == entry.name, self.table.c.id != entry.id)
        if entry.live and connection.scalar(sa.select(others)):
            raise ConflictError(
                "live_version",
                f"{entry.name}@{entry.version} is live, and its name has other versions. Promote one of "
                f"them first, or delete {entry.name} with ?all_versions=true.",
            )

    def _remove(self, connection: Connection, which: Condition) -> None:
        ids = sa.select(self.table.c.id).where(which)
        ended = names.update().where(names.c.live_id.in_(ids)).values(live_id=None).returning(names.c.name)
        for name in connection.scalars(ended).all():  # deleting the live version ends the name
            recordings.stop(connection, name)
            connection.execute(tables.events.delete().where(tables.events.c.name == name))
        super()._remove(connection, which)


DATASETS = NamedCatalog("dataset", "ds_", tables.datasets)
MODELS = LiveCatalog("model", "mod_", tables.models)
EVALUATIONS = Catalog("evaluation", "ev_", tables.evaluations, sources=("dataset", "model"))
DRIFT_CHECKS = Catalog("drift check", "drift_", tables.drift_checks, ("dataset", "model"), ("headline",))
CATALOGS = (DATASETS, MODELS, EVALUATIONS, DRIFT_CHECKS)


def made_from(catalog: Catalog, model: str | None = None, dataset: str | None = None) -> Condition:
    """Build the condition that a resource came from this model and dataset. A bare name means any version."""
    table, conditions = catalog.table, []
    if model is not None:
        conditions.append(MODELS.is_referred_to(table.c.model_id, model))
    if dataset is not None:
        conditions.append(DATASETS.is_referred_to(table.c.dataset_id, dataset))
    return sa.and_(sa.true(), *conditions)


def _without_shared(summary: _Summary, base: _Summary, shared: _Summary = _SHARED) -> dict[str, Any]:
    """Return the summary with a marker in place of each long field that equals the base model's.

    The long fields list the model's columns, and would take many times the room of an update itself.
    """
    own = dict(summary)
    for field in shared.keys() & summary.keys() & base.keys():
        if shared[field] is not None:
            own[field] = _without_shared(summary[field], base[field], shared[field])
        elif summary[field] == base[field]:
            own[field] = _AS_IN_BASE
    return own


def _with_shared(own: _Summary, base: _Summary, shared: _Summary = _SHARED) -> dict[str, Any]:
    """Undo `_without_shared`, by filling in the marked fields from the base's summary."""
    summary = dict(own)
    for field in shared.keys() & own.keys() & base.keys():
        if shared[field] is not None:
            summary[field] = _with_shared(own[field], base[field], shared[field])
        elif own[field] == _AS_IN_BASE:
            summary[field] = base[field]
    return summary
