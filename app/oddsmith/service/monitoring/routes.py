"""/metrics"""

from fastapi import Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from oddsmith.service.monitoring.store import StoreGauges
from oddsmith.service.web.dependencies import Store
from oddsmith.service.web.routing import make_router

router = make_router("/metrics", "service")


@router.get("", response_class=PlainTextResponse)
def get_metrics(request: Request, database: Store) -> PlainTextResponse:
    """See requests, latency, predictions, the job queue and drift, as Prometheus text."""
    text = generate_latest(request.app.state.metrics) + generate_latest(StoreGauges(database))
    return PlainTextResponse(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
