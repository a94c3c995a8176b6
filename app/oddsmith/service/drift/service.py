"""What can be done with drift checks, apart from the job that makes them."""

from oddsmith.service.db.catalog import DRIFT_CHECKS, Condition
from oddsmith.service.db.database import Database
from oddsmith.service.db.garbage_collection import erasing
from oddsmith.service.drift.schemas import DriftCheck, DriftCheckList


def describe_drift_check(database: Database, check_id: str) -> DriftCheck:
    with database.read() as connection:
        return DriftCheck.model_validate(DRIFT_CHECKS.find(connection, check_id).fields())


def list_drift_checks(database: Database, limit: int, offset: int, wanted: Condition) -> DriftCheckList:
    with database.read() as connection:
        entries, total = DRIFT_CHECKS.page(connection, limit, offset, wanted)
    return DriftCheckList(items=[DriftCheck.model_validate(entry.fields()) for entry in entries], total=total)


def delete_drift_check(database: Database, check_id: str) -> None:
    with erasing(database) as connection:
        DRIFT_CHECKS.delete(connection, check_id)
