"""This module defines the routes /models/{ref}/predict and /models/{ref}/score."""

from typing import Annotated

from fastapi import Request, Response

from oddsmith.service.datasets.schemas import Dataset
from oddsmith.service.datasets.service import describe_dataset
from oddsmith.service.jobs.attempt import RefPayload
from oddsmith.service.jobs.submitting import Jobs, made_by_job
from oddsmith.service.models.cache import ModelCache
from oddsmith.service.models.routes import REF_PARAMETER, Ref
from oddsmith.service.predictions import service
from oddsmith.service.predictions.reading import RawRequest
from oddsmith.service.predictions.schemas import (
    Predictions,
    PredictOptions,
    PredictRequest,
    ScoreRequest,
)
from oddsmith.service.predictions.scoring import SCORE
from oddsmith.service.traffic.receipts import KEY_PARAMETER, request_key
from oddsmith.service.traffic.recorder import Recorder
from oddsmith.service.web.bodies import is_csv, read_body
from oddsmith.service.web.offloading import offloader
from oddsmith.service.web.problems import Problem, problem_response
from oddsmith.service.web.routing import direct, example, make_router, query_parameters
from oddsmith.service.web.validation import validated

router = make_router("/models", "predictions")

NO_OPTIONS = PredictOptions()
_UNRECORDED = Problem.of(
    403,
    "predict_only_key",
    'This key may not keep rows out of a recording. Leave out "record", or send a full key.',
)
BODY = {
    "application/json": {
        "schema": {"$ref": f"#/components/schemas/{PredictRequest.__name__}"},
        "example": {"rows": [{"text": "You have won a free prize, call now"}]},
    },
    "text/csv": {"schema": {"type": "string"}, "example": "text\nYou have won a prize\nSee you at lunch\n"},
}


@router.post(
    "/{ref}/predict",
    response_model=Predictions,
    openapi_extra={
        "parameters": [REF_PARAMETER, *query_parameters(PredictOptions), KEY_PARAMETER],
        "requestBody": {"required": True, "content": BODY},
    },
)
@direct
async def predict(request: Request) -> Response:
    """Predict the classes of up to 10,000 rows.

    Cells are read by the model's stored schema, so a row means the same as JSON or as CSV. The query
    takes the same options as a JSON body, for CSV.
    """
    state = request.app.state
    models: ModelCache = state["models"]  # An item of the state is found many times sooner than an attribute.
    ref, body = request.path_params["ref"], await read_body(request)
    model = models.current(ref) or await models.get(ref)
    recorder: Recorder = state["recorder"]
    recording, as_csv = recorder.setting_of(model), is_csv(request)
    query = NO_OPTIONS
    if request.scope["query_string"]:
        query = validated(PredictOptions, dict(request.query_params), "query")
    seconds = service.estimate(model, body, as_csv, query)
    reply, counts, answers, may_record = await offloader(request).run_batched(
        seconds,
        service.predict,
        model,
        RawRequest(body, as_csv, query, recording, b"" if recording is None else request_key(request)),
        client=request,
        waiting=model.plain_cost.encoding * len(body),
    )
    if not (may_record or state["access"].has_full_key(dict(request.scope["headers"]))):
        return problem_response(_UNRECORDED)
    state["metrics"].count_predictions(model.name or model.id, counts)
    if recording is not None and answers is not None:
        await recorder.add(recording, model, answers)
    return Response(reply, media_type="application/json")


@router.post("/{ref}/score", **made_by_job(Dataset))
async def score_dataset(
    ref: Ref, request: Annotated[ScoreRequest, example(dataset="messages")], jobs: Jobs
) -> Response:
    """Score a stored dataset of any size.

    The result is a new dataset: the rows, with `predicted_label` and one `p_CLASS` for each class, or
    the `top` few.
    """
    return await jobs.run(SCORE, RefPayload(ref=ref, request=request), describe_dataset)
