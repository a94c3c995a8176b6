"""This module defines the routes /models/{name}/recording, /outcomes and /traffic."""

from typing import Annotated

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from oddsmith.service.datasets.schemas import Dataset
from oddsmith.service.datasets.service import describe_dataset
from oddsmith.service.db.database import Database
from oddsmith.service.jobs.submitting import Jobs, made_by_job
from oddsmith.service.models.cache import Models
from oddsmith.service.models.routes import BareName
from oddsmith.service.traffic import recordings
from oddsmith.service.traffic.dataset import TRAFFIC
from oddsmith.service.traffic.outcomes import OutcomeReader, receive_outcomes
from oddsmith.service.traffic.receipts import KEY_PARAMETER, request_key
from oddsmith.service.traffic.recorder import OwnRecorder
from oddsmith.service.traffic.schemas import (
    OutcomesReceipt,
    OutcomesRequest,
    Recording,
    RecordingRequest,
    TrafficPayload,
    TrafficRequest,
)
from oddsmith.service.web.bodies import is_csv, read_body
from oddsmith.service.web.dependencies import Store
from oddsmith.service.web.offloading import offloader
from oddsmith.service.web.routing import example, make_router, problems

router = make_router("/models", "traffic")

_SECONDS_PER_BYTE = 5e-7
OUTCOMES_BODY = {
    "application/json": {
        "schema": {"$ref": f"#/components/schemas/{OutcomesRequest.__name__}"},
        "example": {"rows": [{"id": "m1", "label": "spam"}]},
    },
    "text/csv": {"schema": {"type": "string"}, "example": "id,label\nm1,spam\nm2,ham\n"},
}


@router.put("/{name}/recording")
def start_recording(
    name: BareName,
    request: Annotated[RecordingRequest, example(id_column="id", keep_days=90)],
    database: Store,
    recorder: OwnRecorder,
) -> Recording:
    """Record what a name's versions predict from now on, or change a recording's setting.

    The setting applies at once in the process that answers, and within a second in every other.
    """
    recordings.start_recording(database, name, request)
    recorder.refresh()
    return get_recording(name, database, recorder)


@router.get("/{name}/recording")
def get_recording(name: BareName, database: Store, recorder: OwnRecorder) -> Recording:
    """See a recording's setting, and how much it holds."""
    recorder.flush()
    return recordings.describe_recording(database, name)


@router.delete("/{name}/recording", status_code=204)
def stop_recording(name: BareName, database: Store, recorder: OwnRecorder) -> None:
    """Stop a recording and its monitor, and erase its predictions and outcomes."""
    recordings.stop_recording(database, name)
    recorder.refresh()


@router.post(
    "/{name}/outcomes",
    responses=problems(409),
    openapi_extra={
        "parameters": [KEY_PARAMETER],
        "requestBody": {"required": True, "content": OUTCOMES_BODY},
    },
)
async def add_outcomes(name: BareName, request: Request, database: Store, models: Models) -> OutcomesReceipt:
    """Send the true labels of up to 100,000 predictions.

    An outcome may come before or after its prediction, and a later one replaces it.
    """
    body, classifier = await read_body(request), (await models.get(name)).classifier
    setting = await run_in_threadpool(_setting, database, name)
    reader = OutcomeReader(setting, classifier.target, classifier.classes)
    seconds = _SECONDS_PER_BYTE * len(body)
    return await offloader(request).run_blocking(
        seconds, receive_outcomes, database, reader, body, is_csv(request), request_key(request)
    )


def _setting(database: Database, name: str) -> recordings.RecordingSetting:
    with database.read() as connection:
        return recordings.require_setting(connection, name)


@router.post("/{name}/traffic", **made_by_job(Dataset))
async def make_traffic_dataset(
    name: BareName,
    request: Annotated[TrafficRequest, example(name="spam-traffic")],
    jobs: Jobs,
    recorder: OwnRecorder,
) -> Response:
    """Make a dataset of the recorded predictions and their outcomes, oldest first."""
    await run_in_threadpool(recorder.flush)
    return await jobs.run(TRAFFIC, TrafficPayload(model=name, request=request), describe_dataset)
