"""This module defines the dependencies that many routes take. Each is async, to save a trip to a thread."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Query, Request

from oddsmith.service.db.database import Database
from oddsmith.service.settings import Settings

USUAL_PAGE, MAX_PAGE = 100, 10_000


@dataclass(frozen=True)
class Pagination:
    limit: int
    offset: int


async def _pagination(
    limit: Annotated[int, Query(ge=0, le=MAX_PAGE, description="How many items to give.")] = USUAL_PAGE,
    offset: Annotated[int, Query(ge=0, lt=2**53, description="How many items to skip.")] = 0,
) -> Pagination:
    return Pagination(limit, offset)


def app_state(name: str) -> Any:
    """Declare a dependency on the object that `create_app` has put in `app.state` under this name."""

    async def find(request: Request) -> Any:
        return getattr(request.app.state, name)

    return Depends(find)


Store = Annotated[Database, app_state("database")]
AppSettings = Annotated[Settings, app_state("settings")]
Paging = Annotated[Pagination, Depends(_pagination)]
NameFilter = Annotated[str | None, Query(description="Only the versions of this name.")]
AllVersions = Annotated[bool, Query(description="With a bare name: delete every version of it.")]
