"""This module defines the route /models/{ref}/retrain."""

from typing import Annotated

from fastapi import Response
from fastapi.concurrency import run_in_threadpool

from oddsmith.service.jobs.attempt import RefPayload
from oddsmith.service.jobs.submitting import Jobs, made_by_job
from oddsmith.service.models.routes import Ref
from oddsmith.service.models.schemas import Model
from oddsmith.service.models.store import describe_model
from oddsmith.service.retraining.jobs import RETRAIN, retrain_queue_key
from oddsmith.service.retraining.schemas import RetrainRequest
from oddsmith.service.traffic.recorder import OwnRecorder
from oddsmith.service.web.routing import example, make_router

router = make_router("/models", "models")


@router.post("/{ref}/retrain", **made_by_job(Model))
async def retrain_model(
    ref: Ref,
    request: Annotated[RetrainRequest, example(add=[{"label": "spam", "text": "Claim your free voucher"}])],
    jobs: Jobs,
    recorder: OwnRecorder,
) -> Response:
    """Make a model's next version, by training its recipe on the newest rows.

    Rows in `add` and `traffic` are appended to the dataset, so every later retraining has them too. With a
    `gate`, the new version goes live only if it passes on rows that it has not learned.
    """
    if request.traffic is not None:
        await run_in_threadpool(recorder.flush)
    queue_key = await run_in_threadpool(retrain_queue_key, jobs.database, ref, request)
    payload = RefPayload[RetrainRequest](ref=ref, request=request)
    return await jobs.run(RETRAIN, payload, describe_model, queue_key=queue_key)
