"""This module defines the tables, as the newest migration leaves them, and their portable column types."""

from datetime import UTC, datetime
from typing import Any

import orjson
import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

metadata = sa.MetaData()
# SQLite auto-increments only a column declared INTEGER, which holds 64 bits there.
Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


class Json(sa.TypeDecorator[Any]):
    """A Json column stores JSON as text, since Postgres's own types reorder keys or refuse an escaped NUL."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str | None:
        return None if value is None else orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Any:
        return None if value is None else orjson.loads(value)


class UtcDateTime(sa.TypeDecorator[datetime]):
    """A UtcDateTime column returns its times in UTC, whatever zone, if any, the database gives them."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


class Now(FunctionElement[float]):
    """Now() gives the seconds since 1970 by the database's clock, the only one that all replicas share."""

    type = sa.Double()
    inherit_cache = True


@compiles(Now, "sqlite")
def _now_on_sqlite(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400)"


@compiles(Now, "postgresql")
def _now_on_postgres(*_: Any, **__: Any) -> str:
    return "date_part('epoch', statement_timestamp())"


def _listed(name: str, *rest: sa.schema.SchemaItem) -> sa.Table:
    """Define a table whose rows have public ids, and a `serial` that orders them by when they were made."""
    return sa.Table(
        name,
        metadata,
        sa.Column("serial", Serial, primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("created_at", UtcDateTime, nullable=False, default=lambda: datetime.now(UTC)),
        *rest,
    )


def _resources(name: str, *rest: sa.schema.SchemaItem) -> sa.Table:
    return _listed(name, sa.Column("summary", Json, nullable=False), *rest)


def _named_resources(name: str, *rest: sa.schema.SchemaItem) -> sa.Table:
    naming = sa.Column("name", sa.Text), sa.Column("version", sa.Integer)
    return _resources(name, *naming, sa.UniqueConstraint("name", "version"), *rest)


datasets = _named_resources("datasets")

models = _named_resources(
    "models",
    # A model may be stored as its difference from this other model.
    sa.Column("base_id", sa.Text, sa.ForeignKey("contents.owner"), index=True),
)

# This table has no foreign keys, since an evaluation outlives its dataset and its model.
evaluations = _resources(
    "evaluations", sa.Column("dataset_id", sa.Text, index=True), sa.Column("model_id", sa.Text, index=True)
)

# `headline` holds the few figures that /metrics needs, so that it never reads a summary, which may be long.
drift_checks = _resources(
    "drift_checks",
    sa.Column("dataset_id", sa.Text, index=True),
    sa.Column("model_id", sa.Text, index=True),
    sa.Column("headline", Json, nullable=False),
)

# A row outlives its name's versions, so that their numbers are never reused.
names = sa.Table(
    "names",
    metadata,
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("last_version", sa.Integer, nullable=False),
    sa.Column("live_id", sa.Text, index=True),
)

# A tombstone keeps a deleted version's name, for the pages of the resources that were made from it.
tombstones = sa.Table(
    "tombstones",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("version", sa.Integer, nullable=False),
)

# Content with a `job_id` lasts until that job ends, and with `expires_at` until then.
# With neither, it belongs to a resource, or lasts while any `content_references` point to it.
contents = sa.Table(
    "contents",
    metadata,
    sa.Column("owner", sa.Text, primary_key=True),
    sa.Column("job_id", sa.Text, index=True),
    sa.Column("expires_at", sa.Double, index=True),
)

content_parts = sa.Table(
    "content_parts",
    metadata,
    sa.Column("owner", sa.Text, sa.ForeignKey("contents.owner"), primary_key=True),
    sa.Column("section", sa.Text, primary_key=True),
    sa.Column("start", sa.BigInteger, primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

content_references = sa.Table(
    "content_references",
    metadata,
    sa.Column("holder", sa.Text, sa.ForeignKey("contents.owner"), primary_key=True),
    sa.Column("owner", sa.Text, sa.ForeignKey("contents.owner"), primary_key=True, index=True),
)

# Encoders with the same `sha256` share the content of one `owner`. A name means its newest row.
encoders = sa.Table(
    "encoders",
    metadata,
    sa.Column("serial", Serial, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("sha256", sa.Text, nullable=False),
    sa.Column("dimensions", sa.Integer, nullable=False),
    sa.Column("max_tokens", sa.Integer, nullable=False),
    sa.Column("owner", sa.Text, sa.ForeignKey("contents.owner"), nullable=False),
    sa.UniqueConstraint("name", "sha256"),
)

# This table is a cache. `key` hashes an encoder and a text, and `owner` is a dataset's chunk with that text.
embeddings = sa.Table(
    "embeddings",
    metadata,
    sa.Column("key", sa.LargeBinary, primary_key=True),
    sa.Column("owner", sa.Text, sa.ForeignKey("contents.owner"), primary_key=True, index=True),
    sa.Column("is_cut", sa.Boolean, nullable=False),
    sa.Column("vector", sa.LargeBinary, nullable=False),
)

# `name` is a model's, and null once the recording has been stopped and waits to be erased.
# Times here are seconds since 1970. `outcomes_at` is that of the latest outcomes.
recordings = sa.Table(
    "recordings",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, unique=True),
    sa.Column("id_column", Json),
    sa.Column("keep_days", sa.Double, nullable=False),
    sa.Column("outcomes_at", sa.Double, nullable=False, default=0),
    sa.Column("further_columns", Json),
)

# `summary` describes the columns of a version's recorded batches. It must outlive the version itself.
# Here and in a batch, `version` is a `RecordedVersion.key`.
recorded_versions = sa.Table(
    "recorded_versions",
    metadata,
    sa.Column("recording_id", sa.Text, sa.ForeignKey("recordings.id"), primary_key=True),
    sa.Column("version", sa.Integer, primary_key=True),
    sa.Column("summary", Json, nullable=False),
)

# A batch holds the predictions of one version, or outcomes if `version` is 0. It may be merged with others
# until it is `sealed`.
recorded_batches = sa.Table(
    "recorded_batches",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("recording_id", sa.Text, sa.ForeignKey("recordings.id"), nullable=False),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("first_at", sa.Double, nullable=False),
    sa.Column("last_at", sa.Double, nullable=False),
    sa.Column("row_count", sa.Integer, nullable=False),
    sa.Column("sealed", sa.Boolean, nullable=False, index=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
    # This index covers the queries that count rows, so that those never read the table and its data.
    sa.Index("ix_recorded_batches_age", "recording_id", "last_at", "first_at", "version", "row_count"),
)

# A receipt says that a batch was stored, and outlasts the batch's merging. `requests` has 8 bytes of digest
# for each request in the batch. Readers go on from the last serial that they saw, so no serial is reused.
recorded_receipts = sa.Table(
    "recorded_receipts",
    metadata,
    sa.Column("serial", Serial, primary_key=True),
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("recording_id", sa.Text, sa.ForeignKey("recordings.id"), nullable=False),
    sa.Column("at", sa.Double, nullable=False, index=True),
    sa.Column("requests", sa.LargeBinary),
    sa.UniqueConstraint("recording_id", "id"),
    sa.Index("ix_recorded_receipts_order", "recording_id", "serial"),
    sqlite_autoincrement=True,
)

# `job_id` is the run that is under way, and `live_id` the version that was live when it began.
# `last_result` lists the types of the last run's events, and `leftovers` the ids of what runs may delete.
monitors = sa.Table(
    "monitors",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("settings", Json, nullable=False),
    sa.Column("next_run_at", sa.Double, nullable=False, index=True),
    sa.Column("job_id", sa.Text, index=True),
    sa.Column("live_id", sa.Text),
    sa.Column("last_run_at", sa.Double),
    sa.Column("last_result", Json, nullable=False, default=()),
    sa.Column("leftovers", Json, nullable=False, default=()),
)

# `name` is a model's. `send_at` is when the webhook is next tried, and is null once nothing is owed to it.
events = _listed(
    "events",
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("type", sa.Text, nullable=False),
    sa.Column("text", sa.Text, nullable=False),
    sa.Column("version", sa.Integer),
    sa.Column("drift_check", sa.Text),
    sa.Column("evaluation", sa.Text),
    sa.Column("job_id", sa.Text, index=True),
    sa.Column("send_at", sa.Double, index=True),
    sa.Column("tries", sa.Integer, nullable=False, default=0),
    sa.Index("ix_events_history", "name", "type", "serial"),
)

jobs = _listed(
    "jobs",
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False, index=True),
    sa.Column("progress", sa.Double, nullable=False, default=0),
    sa.Column("attempt", sa.Integer, nullable=False, default=0),
    sa.Column("crashes", sa.Integer, nullable=False, default=0),
    sa.Column("lease_ends_at", sa.Double),
    sa.Column("queue_key", sa.Text),
    sa.Column("is_small", sa.Boolean, nullable=False),
    sa.Column("idempotency_key", sa.Text, unique=True),
    sa.Column("fingerprint", sa.Text),
    sa.Column("result", sa.Text),
    sa.Column("error", Json),
    sa.Column("sources", sa.Text),  # the ids that the error may quote from, with spaces between
    sa.Column("ended_at", UtcDateTime, index=True),
    # These four are spelt as the request named them.
    sa.Column("dataset", sa.Text),
    sa.Column("model", sa.Text),
    sa.Column("target", Json),
    sa.Column("recipe", Json),
)
