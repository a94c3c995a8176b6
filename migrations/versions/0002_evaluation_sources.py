"""Evaluations can be listed by their dataset and their model."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for name in ("dataset_id", "model_id"):
        op.add_column("evaluations", sa.Column(name, sa.Text))
        op.create_index(f"ix_evaluations_{name}", "evaluations", [name])
    evaluations = sa.table("evaluations", *map(sa.column, ("id", "summary", "dataset_id", "model_id")))
    connection = op.get_bind()
    # In Python, since Postgres cannot read JSON that holds an escaped NUL; and one by one, as some are large.
    for evaluation_id in connection.scalars(sa.select(evaluations.c.id)).all():
        is_this = evaluations.c.id == evaluation_id
        summary = json.loads(connection.execute(sa.select(evaluations.c.summary).where(is_this)).scalar_one())
        sources = {"dataset_id": summary["dataset"], "model_id": summary.get("model")}
        connection.execute(evaluations.update().where(is_this).values(sources))
