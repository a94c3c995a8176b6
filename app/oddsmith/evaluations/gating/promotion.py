"""Making a model that passed its gate the live version."""

from contextlib import suppress

from sqlalchemy import Connection

from oddsmith.db.catalog import MODELS, Entry
from oddsmith.db.database import Database
from oddsmith.errors import InvalidInputError, NotFoundError, Notice
from oddsmith.evaluations.model_tests import Tested
from oddsmith.evaluations.requests import TestSetOrder, TestSetRequest
from oddsmith.evaluations.schemas import GateResult
from oddsmith.models.succession import losses_by_promoting


def with_live_version(database: Database, request: TestSetRequest) -> TestSetOrder:
    """It is noted on arrival, so that a gate which waits its turn does not undo a later rollback."""
    live = None
    if request.gate is not None and request.gate.promote:
        # The job answers for a model that is gone, since a retry under its key must get the first reply.
        with suppress(NotFoundError), database.read() as connection:
            name = MODELS.find(connection, request.model).name
            live = None if name is None else MODELS.resolve(connection, name)
    return TestSetOrder(**dict(request), live=live)


def require_named(model: Entry) -> None:
    if model.name is None:
        detail = f'The model {model.id} has no name to be live under. Leave out "promote".'
        raise InvalidInputError("invalid_gate", detail)


def promote(
    connection: Connection, result: GateResult, own: Tested, expected_live: str | None
) -> tuple[GateResult, list[Notice]]:
    """Within the transaction that stores the evaluation, so that there is both or neither.

    The warnings are of what the new live version lacks.
    """

    def held_back(reason: str) -> tuple[GateResult, list[Notice]]:
        return result.model_copy(update={"not_promoted": reason}), []

    if not result.passed:
        return held_back("It failed a check.")
    if own.was_trained_on_it:
        return held_back("It learned some of the test rows, so its results are too good. Test it on others.")
    try:
        model = MODELS.find_for_update(connection, own.model.id)
    except NotFoundError:
        return held_back("It was deleted meanwhile.")
    assert model.name is not None
    assert model.version is not None
    live = MODELS.find(connection, model.name)
    if live.id not in (expected_live, model.id):
        return held_back(f"The live version changed meanwhile, to {live.reference}. Run the gate again.")
    MODELS.promote(connection, model.name, model.version)
    return result.model_copy(update={"promoted": True}), losses_by_promoting(live, model)
