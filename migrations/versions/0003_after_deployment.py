"""Content that several resources share, recorded traffic, and drift checks."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "content_references",
        sa.Column("holder", sa.Text, sa.ForeignKey("contents.owner"), primary_key=True),
        sa.Column("owner", sa.Text, sa.ForeignKey("contents.owner"), primary_key=True, index=True),
    )
    op.create_table(
        "drift_checks",
        _serial(),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("dataset_id", sa.Text, index=True),
        sa.Column("model_id", sa.Text, index=True),
        sa.Column("headline", sa.Text, nullable=False),
        sa.Column("summary", sa.Text, nullable=False),
    )
    _create_recordings()


def _create_recordings() -> None:
    op.create_table(
        "recordings",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, unique=True),
        sa.Column("id_column", sa.Text),
        sa.Column("keep_days", sa.Double, nullable=False),
        sa.Column("outcomes_at", sa.Double, nullable=False),
    )
    op.create_table(
        "recorded_versions",
        sa.Column("recording_id", sa.Text, sa.ForeignKey("recordings.id"), primary_key=True),
        sa.Column("version", sa.Integer, primary_key=True),
        sa.Column("summary", sa.Text, nullable=False),
    )
    op.create_table(
        "recorded_batches",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("recording_id", sa.Text, sa.ForeignKey("recordings.id"), nullable=False),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("first_at", sa.Double, nullable=False),
        sa.Column("last_at", sa.Double, nullable=False),
        sa.Column("row_count", sa.Integer, nullable=False),
        sa.Column("sealed", sa.Boolean, nullable=False, index=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.Index("ix_recorded_batches_age", "recording_id", "last_at", "first_at", "version", "row_count"),
    )
    if op.get_bind().dialect.name == "postgresql":  # they are compressed already
        op.execute("ALTER TABLE recorded_batches ALTER COLUMN data SET STORAGE EXTERNAL")


def _serial() -> sa.Column[int]:
    return sa.Column("serial", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True)
