"""Sentence encoders, and the vectors that they have made of datasets' texts."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "encoders",
        sa.Column("serial", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("sha256", sa.Text, nullable=False),
        sa.Column("dimensions", sa.Integer, nullable=False),
        sa.Column("max_tokens", sa.Integer, nullable=False),
        sa.Column("owner", sa.Text, sa.ForeignKey("contents.owner"), nullable=False),
        sa.UniqueConstraint("name", "sha256"),
    )
    op.create_table(
        "embeddings",
        sa.Column("key", sa.LargeBinary, primary_key=True),
        sa.Column("owner", sa.Text, sa.ForeignKey("contents.owner"), primary_key=True, index=True),
        sa.Column("is_cut", sa.Boolean, nullable=False),
        sa.Column("vector", sa.LargeBinary, nullable=False),
    )
