"""The health check."""

from typing import Literal

import sqlalchemy as sa

from oddsmith.service.web.dependencies import Store
from oddsmith.service.web.routing import make_router
from oddsmith.service.web.schemas import Reply

router = make_router("/health", "service")


class Health(Reply):
    status: Literal["ok"]


@router.get("")
def check_health(database: Store) -> Health:
    """Check that the database answers."""
    with database.read() as connection:
        connection.execute(sa.select(1))
    return Health(status="ok")
