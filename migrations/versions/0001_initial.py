"""Resources, their names and content, and jobs."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    _create_contents()
    _create_resources()
    _create_jobs()


def _create_contents() -> None:
    op.create_table(
        "contents",
        sa.Column("owner", sa.Text, primary_key=True),
        sa.Column("job_id", sa.Text, index=True),
        sa.Column("expires_at", sa.Double, index=True),
    )
    op.create_table(
        "content_parts",
        sa.Column("owner", sa.Text, sa.ForeignKey("contents.owner"), primary_key=True),
        sa.Column("section", sa.Text, primary_key=True),
        sa.Column("start", sa.BigInteger, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    if op.get_bind().dialect.name == "postgresql":
        # Postgres would otherwise try to compress each part, at a fraction of the disk's speed.
        op.execute("ALTER TABLE content_parts ALTER COLUMN data SET STORAGE EXTERNAL")


def _create_resources() -> None:
    base = sa.Column("base_id", sa.Text, sa.ForeignKey("contents.owner"), index=True)
    op.create_table("datasets", *_identity(), *_naming(), _summary())
    op.create_table("models", *_identity(), *_naming(), base, _summary())
    op.create_table("evaluations", *_identity(), _summary())
    op.create_table(
        "names",
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("last_version", sa.Integer, nullable=False),
        sa.Column("live_id", sa.Text, index=True),
    )


def _create_jobs() -> None:
    op.create_table(
        "jobs",
        *_identity(),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False, index=True),
        sa.Column("progress", sa.Double, nullable=False),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("crashes", sa.Integer, nullable=False),
        sa.Column("lease_ends_at", sa.Double),
        sa.Column("queue_key", sa.Text),
        sa.Column("is_small", sa.Boolean, nullable=False),
        sa.Column("idempotency_key", sa.Text, unique=True),
        sa.Column("fingerprint", sa.Text),
        sa.Column("result", sa.Text),
        sa.Column("error", sa.Text),
        sa.Column("sources", sa.Text),
        sa.Column("ended_at", sa.DateTime(timezone=True), index=True),
    )


def _identity() -> list[sa.schema.SchemaItem]:
    return [
        sa.Column("serial", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    ]


def _naming() -> list[sa.schema.SchemaItem]:
    return [
        sa.Column("name", sa.Text),
        sa.Column("version", sa.Integer),
        sa.UniqueConstraint("name", "version"),
    ]


def _summary() -> sa.Column[str]:
    return sa.Column("summary", sa.Text, nullable=False)
