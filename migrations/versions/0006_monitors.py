"""Add monitors, events, a job's recipe, a recording's further columns, and its receipts of requests."""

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
    op.add_column("recordings", sa.Column("further_columns", sa.Text))
    op.add_column("jobs", sa.Column("recipe", sa.Text))
    op.create_table(
        "monitors",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("settings", sa.Text, nullable=False),
        sa.Column("next_run_at", sa.Double, nullable=False, index=True),
        sa.Column("job_id", sa.Text, index=True),
        sa.Column("live_id", sa.Text),
        sa.Column("last_run_at", sa.Double),
        sa.Column("last_result", sa.Text, nullable=False),
        sa.Column("leftovers", sa.Text, nullable=False),
    )
    op.create_table(
        "events",
        sa.Column("serial", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("type", sa.Text, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("version", sa.Integer),
        sa.Column("drift_check", sa.Text),
        sa.Column("evaluation", sa.Text),
        sa.Column("job_id", sa.Text, index=True),
        sa.Column("send_at", sa.Double, index=True),
        sa.Column("tries", sa.Integer, nullable=False),
        sa.Index("ix_events_history", "name", "type", "serial"),
    )
