"""The routes under /models are here, apart from those of predictions and traffic."""

from typing import Annotated, Literal

import orjson
from fastapi import Depends, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.openapi.models import Example

from oddsmith.classifier.inspection.generative import distributions, sample
from oddsmith.classifier.persistence.serialising import ExportedModel
from oddsmith.drawing.effects import effect_picture
from oddsmith.errors import InvalidInputError, quoted
from oddsmith.service.db.catalog import MODELS
from oddsmith.service.db.references import is_name
from oddsmith.service.db.tables import events
from oddsmith.service.events.store import EventList, list_events
from oddsmith.service.jobs.attempt import RefPayload, extended
from oddsmith.service.jobs.submitting import Jobs, made_by_job
from oddsmith.service.models import inspecting, store
from oddsmith.service.models.cache import Models
from oddsmith.service.models.exporting import ONNX_TYPE, SQL_TYPE, ExportOptions, export_reply
from oddsmith.service.models.history import Occasion
from oddsmith.service.models.jobs import IMPORT, TRAIN, UPDATE
from oddsmith.service.models.promotion import PromotionEvidence, promote_stored
from oddsmith.service.models.schemas import (
    CoefficientList,
    Distributions,
    EffectList,
    ImportOptions,
    Model,
    ModelList,
    Sample,
    SampleRequest,
    TrainPayload,
    TrainRequest,
    UpdateRequest,
    VersionChoice,
)
from oddsmith.service.models.served import Served
from oddsmith.service.shipped import shipped
from oddsmith.service.web.dependencies import AllVersions, AppSettings, NameFilter, Paging, Store
from oddsmith.service.web.documents import OR_SVG, picture_reply
from oddsmith.service.web.offloading import heavy_read, sized_read
from oddsmith.service.web.routing import example, make_router, problems
from oddsmith.service.web.schemas import WarningReply
from oddsmith.service.web.uploads import BINARY, stream_file

router = make_router("/models", "models")

DEMO: dict[str, Example] = {"demo": {"value": "spam-demo"}}
REF = "An id, `name@2`, or a name for its live version."
Ref = Annotated[str, Path(description=REF, openapi_examples=DEMO)]

REF_PARAMETER = {
    "name": "ref",
    "in": "path",
    "required": True,
    "description": REF,
    "schema": {"type": "string"},
    "examples": DEMO,
}

EXPORTED = {
    "application/json": {
        "schema": {"$ref": f"#/components/schemas/{ExportedModel.__name__}"},
        "example": orjson.loads((shipped("examples") / "exported-model.json").read_bytes()),
    }
}


async def _served(ref: Ref, models: Models) -> Served:
    return await models.get(ref)


ServedModel = Annotated[Served, Depends(_served)]


def _require_bare_name(name: str, route: str) -> None:
    if not is_name(name):
        raise InvalidInputError("invalid_request", f"{quoted(name)} is not a model's bare name. Use {route}.")


async def _bare_name(
    name: Annotated[
        str, Path(description="A model's name. It covers all its versions.", openapi_examples=DEMO)
    ],
) -> str:
    _require_bare_name(name, "the name alone, which covers all its versions")
    return name


BareName = Annotated[str, Depends(_bare_name)]


@router.post("", **made_by_job(Model))
async def train_model(
    request: Annotated[TrainRequest, example(name="spam", dataset="messages", target="label")],
    jobs: Jobs,
    settings: AppSettings,
) -> Response:
    """Train a model.

    A name's next version inherits `decision` and `positive_class` from the live one, unless they are given.
    """
    payload = extended(request, TrainPayload, default_encoder=settings.default_encoder)
    return await jobs.run(TRAIN, payload, store.describe_model)


@router.get("")
@sized_read(
    lambda database, paging, name: MODELS.page_size(database, paging.limit, paging.offset, MODELS.named(name))
)
def list_models(database: Store, paging: Paging, name: NameFilter = None) -> ModelList:
    """List models, newest first."""
    wanted = MODELS.named(name)
    return ModelList.model_validate(MODELS.get_page(database, paging.limit, paging.offset, wanted))


@router.post(
    "/import", **made_by_job(Model), openapi_extra={"requestBody": {"required": True, "content": EXPORTED}}
)
async def import_model(
    request: Request, options: Annotated[ImportOptions, Query()], jobs: Jobs, settings: AppSettings
) -> Response:
    """Import a model.

    The body is what `GET /models/{ref}/export` gave, on this server or another.
    """
    file = stream_file(request, settings.max_upload_bytes)
    return await jobs.run(IMPORT, options, store.describe_model, file=file)


@router.get("/{ref}")
@sized_read(MODELS.size)
def get_model(ref: Ref, database: Store) -> Model:
    """See a model and its recipe."""
    return store.describe_model(database, ref)


@router.delete("/{ref}", status_code=204, responses=problems(409))
def delete_model(ref: str, database: Store, all_versions: AllVersions = False) -> None:
    """Delete a model, by its id or as `name@2`.

    Its evaluations, and the versions made from it, keep working.
    """
    store.delete_model(database, ref, all_versions=all_versions)


@router.put("/{name}/live")
def promote_model(
    name: Annotated[str, Path(openapi_examples=DEMO)],
    choice: Annotated[VersionChoice, example(version=1)],
    database: Store,
) -> Model:
    """Make one version the model that this name serves."""
    _require_bare_name(name, "PUT /models/NAME/live")
    ref = f"{name}@{choice.version}"
    with database.write() as connection:
        chosen, verdict = promote_stored(connection, ref, PromotionEvidence(), Occasion(), promote=True)
    model = Model.model_validate(chosen.fields())
    model.warnings += map(WarningReply.model_validate, verdict.warnings)
    return model


@router.post("/{ref}/update", **made_by_job(Model))
async def update_model(
    ref: Ref,
    request: Annotated[UpdateRequest, example(learn=[{"label": "spam", "text": "Claim your free voucher"}])],
    jobs: Jobs,
) -> Response:
    """Make a model's next version, by learning or forgetting rows, or with another decision rule."""
    queue_key = await run_in_threadpool(MODELS.queue_key, jobs.database, ref)
    payload = RefPayload[UpdateRequest](ref=ref, request=request)
    return await jobs.run(UPDATE, payload, store.describe_model, queue_key=queue_key)


@router.get("/{name}/events")
def list_model_events(name: BareName, database: Store, paging: Paging) -> EventList:
    """See a name's history: each change of its live version, and what its monitor found."""
    with database.read() as connection:
        MODELS.resolve(connection, name)
        return list_events(connection, events.c.name == name, paging.limit, paging.offset)


@router.get("/{ref}/coefficients")
@heavy_read
def list_coefficients(model: ServedModel, paging: Paging) -> CoefficientList:
    """See a linear model's weights, in the data's own units."""
    return inspecting.list_coefficients(model.classifier, paging.limit, paging.offset)


@router.get("/{ref}/effects", response_model=EffectList, responses=OR_SVG)
@heavy_read
def list_effects(
    model: ServedModel,
    paging: Paging,
    feature: Annotated[
        str | None, Query(description="List only this column's effect and its interactions.")
    ] = None,
    partner: Annotated[
        str | None,
        Query(alias="with", description="List only the interaction of `feature` with this column."),
    ] = None,
    label: Annotated[str | None, Query(alias="class", description="List only this class's effects.")] = None,
    format: Annotated[Literal["json", "svg"], Query(description="`svg` draws one effect.")] = "json",
) -> EffectList | Response:
    """See what each column and each interaction does to the log-odds.

    A picture is of the first effect listed. With `feature` alone, it is of that column's own effect.
    """
    names = [name for name in (feature, partner) if name is not None]
    effects = inspecting.find_effects(model.classifier, names, label)
    if format == "svg":
        effect = inspecting.effect_to_draw(effects, names, paging.offset)
        return picture_reply(effect_picture(effect, model.classifier))
    return inspecting.list_effects(effects, paging.limit, paging.offset)


@router.get("/{ref}/distributions")
@heavy_read
def get_distributions(
    model: ServedModel,
    words: Annotated[
        int, Query(ge=0, le=1000, description="Give this many telling words for each class.")
    ] = 20,
) -> Distributions:
    """See what Naive Bayes learned of each feature in each class."""
    return Distributions.model_validate(distributions(model.classifier, words))


@router.post("/{ref}/sample")
@heavy_read
def sample_model(model: ServedModel, request: Annotated[SampleRequest, example(count=5, seed=1)]) -> Sample:
    """Draw rows from a Naive Bayes model."""
    return Sample(rows=sample(model.classifier, request.count, request.label, request.seed))


@router.get(
    "/{ref}/export",
    response_model=ExportedModel,
    responses={
        200: {"content": {SQL_TYPE: {"schema": {"type": "string"}}, ONNX_TYPE: {"schema": BINARY}}},
        **problems(409),
    },
)
@heavy_read
def export_model(model: ServedModel, options: Annotated[ExportOptions, Query()]) -> Response:
    """Download a model: as one JSON document, as an SQL query, or as an ONNX graph.

    A model that reads text can only be JSON.
    """
    return export_reply(model.classifier, options)
