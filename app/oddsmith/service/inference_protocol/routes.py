"""This module defines the routes under /v2."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.types import Scope

from oddsmith.service.inference_protocol import inference
from oddsmith.service.inference_protocol.schemas import (
    InferenceError,
    InferenceRequest,
    InferenceResponse,
    Liveness,
    ModelMetadata,
    ModelReadiness,
    Readiness,
    ServerMetadata,
)
from oddsmith.service.models.cache import Models
from oddsmith.service.models.routes import DEMO, REF
from oddsmith.service.models.served import Served
from oddsmith.service.telemetry import check_health
from oddsmith.service.traffic.receipts import KEY_PARAMETER, request_key
from oddsmith.service.traffic.recorder import Recorder
from oddsmith.service.web.bodies import read_body
from oddsmith.service.web.dependencies import Store
from oddsmith.service.web.offloading import offloader
from oddsmith.service.web.problems import Problem
from oddsmith.service.web.routing import StrictRoute, problems

PREFIX = "/v2"


def _errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Build a route's `responses` for these error statuses, in the protocol's format."""
    return {
        status: {"description": response["description"], "model": InferenceError}
        for status, response in problems(*statuses).items()
    }


def as_protocol_error(scope: Scope, problem: Problem) -> Response | None:
    """Rewrite a problem as the protocol's `{"error": ...}`, if the request was for a path under /v2."""
    if not f"{scope['path']}/".startswith(f"{PREFIX}/"):
        return None
    return Response(InferenceError(error=problem.detail).model_dump_json(), media_type="application/json")


router = APIRouter(
    prefix=PREFIX, tags=["inference protocol"], route_class=StrictRoute, responses=_errors(403, 422, 503)
)

ModelRef = Annotated[str, Path(description=REF, openapi_examples=DEMO)]
VersionNumber = Annotated[str, Path(openapi_examples={"demo": {"value": "1"}})]

TEXTS = ["You have won a prize", "See you at lunch"]
BODY = {
    "schema": {"$ref": f"#/components/schemas/{InferenceRequest.__name__}"},
    "example": {"inputs": [{"name": "text", "shape": [2], "datatype": "BYTES", "data": TEXTS}]},
}
BINARY = {
    "schema": {"type": "string", "format": "binary", "description": "The JSON, then the binary tensors."}
}
INFERENCE: dict[str, Any] = {
    "response_model": InferenceResponse,
    "responses": {200: {"content": {"application/octet-stream": BINARY}}, **_errors(404, 409, 413, 415)},
    "openapi_extra": {
        "parameters": [KEY_PARAMETER],
        "requestBody": {"required": True, "content": {"application/json": BODY}},
    },
}


@router.post("/models/{name}/infer", **INFERENCE)
async def infer(name: ModelRef, request: Request, models: Models) -> Response:
    """Predict the classes of up to 10,000 rows, sent as tensors.

    Binary tensors and gzip or deflate compression work both ways.
    """
    return await _answer(await models.get(name), request)


@router.post("/models/{name}/versions/{version}/infer", **INFERENCE)
async def infer_with_version(
    name: ModelRef, version: VersionNumber, request: Request, models: Models
) -> Response:
    """Predict with one version of a model."""
    return await _answer(await models.get(f"{name}@{version}"), request)


async def _answer(model: Served, request: Request) -> Response:
    body = await read_body(request)
    recorder: Recorder = request.app.state.recorder
    recording = recorder.setting_of(model)
    response, counts, answers = await offloader(request).run(
        inference.estimate(model, body),
        inference.answer,
        model,
        body,
        request.headers,
        recording,
        b"" if recording is None else request_key(request),
        client=request,
        waiting=model.plain_cost.encoding * len(body),
    )
    request.app.state.metrics.count_predictions(model.name or model.id, counts)
    if recording is not None and answers is not None:
        await recorder.add(recording, model, answers)
    return response


@router.get("/models/{name}", responses=_errors(404))
async def get_model_metadata(name: ModelRef, models: Models, database: Store) -> ModelMetadata:
    """See a model's tensors, classes and versions."""
    return await run_in_threadpool(inference.model_metadata, database, await models.get(name))


@router.get("/models/{name}/versions/{version}", responses=_errors(404))
async def get_version_metadata(
    name: ModelRef, version: VersionNumber, models: Models, database: Store
) -> ModelMetadata:
    """See one version's tensors and classes."""
    return await get_model_metadata(f"{name}@{version}", models, database)


@router.get("/models/{name}/ready", responses=_errors(404, 409))
async def check_model_ready(name: ModelRef, models: Models) -> ModelReadiness:
    """Load a model, so that it is ready to answer."""
    model = await models.get(name)
    if encoder := model.classifier.encoder:
        await run_in_threadpool(model.predictor.encoders.load, encoder)
    return ModelReadiness(name=model.name or model.id, ready=True)


@router.get("/models/{name}/versions/{version}/ready", responses=_errors(404, 409))
async def check_version_ready(name: ModelRef, version: VersionNumber, models: Models) -> ModelReadiness:
    """Load one version of a model, so that it is ready to answer."""
    return await check_model_ready(f"{name}@{version}", models)


@router.get("")
async def get_server_metadata(request: Request) -> ServerMetadata:
    """See the server's version, and the protocol's extensions that it has."""
    return ServerMetadata(name="oddsmith", version=request.app.version, extensions=["binary_tensor_data"])


@router.get("/health/live")
async def check_server_live() -> Liveness:
    """Check that the process answers, whether or not its database does."""
    return Liveness(live=True)


@router.get("/health/ready")
def check_server_ready(database: Store) -> Readiness:
    """Check that the database answers."""
    check_health(database)
    return Readiness(ready=True)
