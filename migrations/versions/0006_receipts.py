"""Receipts, by which a recording knows a retry."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "recorded_receipts",
        sa.Column("serial", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("recording_id", sa.Text, sa.ForeignKey("recordings.id"), nullable=False),
        sa.Column("at", sa.Double, nullable=False, index=True),
        sa.Column("requests", sa.LargeBinary),
        sa.UniqueConstraint("recording_id", "id"),
        sa.Index("ix_recorded_receipts_order", "recording_id", "serial"),
        sqlite_autoincrement=True,
    )
