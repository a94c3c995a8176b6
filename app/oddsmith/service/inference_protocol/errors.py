"""Under /v2, every problem reply is rewritten as the protocol's `{"error": ...}`."""

from typing import Any

from starlette.responses import Response
from starlette.types import Scope

from oddsmith.service.inference_protocol.schemas import InferenceError
from oddsmith.service.web.problems import Problem
from oddsmith.service.web.routing import problems

PREFIX = "/v2"


def errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`."""
    return {
        status: {"description": response["description"], "model": InferenceError}
        for status, response in problems(*statuses).items()
    }


def as_protocol_error(scope: Scope, problem: Problem) -> Response | None:
    if not f"{scope['path']}/".startswith(f"{PREFIX}/"):
        return None
    return Response(InferenceError(error=problem.detail).model_dump_json(), media_type="application/json")
