"""What can be done with models, apart from the jobs that make them."""

from contextlib import suppress

from oddsmith.classifier.inspection.coefficients import coefficients
from oddsmith.classifier.model import Classifier
from oddsmith.db.catalog import MODELS
from oddsmith.db.database import Database
from oddsmith.db.references import is_name
from oddsmith.errors import InvalidInputError, NotFoundError, quoted
from oddsmith.models.schemas import Coefficient, CoefficientList, Model, ModelList
from oddsmith.models.succession import losses_by_promoting


def describe_model(database: Database, ref: str) -> Model:
    with database.read() as connection:
        return Model.model_validate(MODELS.find(connection, ref).fields())


def list_models(database: Database, limit: int, offset: int, name: str | None) -> ModelList:
    with database.read() as connection:
        entries, total = MODELS.page(connection, limit, offset, name)
    return ModelList(items=[Model.model_validate(entry.fields()) for entry in entries], total=total)


def promote(database: Database, name: str, version: int) -> Model:
    if not is_name(name):
        raise InvalidInputError(
            "invalid_request", f"{quoted(name)} is not a model's bare name. Use PUT /models/NAME/live."
        )
    with database.write() as connection:
        MODELS.find_for_update(connection, f"{name}@{version}")
        live, chosen = MODELS.find(connection, name), MODELS.promote(connection, name, version)
    warnings = [*chosen.summary["warnings"], *losses_by_promoting(live, chosen)]
    return Model.model_validate(chosen.fields() | {"warnings": warnings})


def update_queue(database: Database, ref: str) -> str | None:
    """Updates to one name wait for each other, however they refer to it."""
    with suppress(NotFoundError), database.read() as connection:
        name = MODELS.find(connection, ref).name
        return name and f"model {name}"
    return None


def list_coefficients(classifier: Classifier, limit: int, offset: int) -> CoefficientList:
    table = coefficients(classifier)
    items = table.items(range(len(table))[offset : offset + limit])
    return CoefficientList(items=[Coefficient.model_validate(item) for item in items], total=len(table))
