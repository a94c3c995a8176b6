"""This module builds the FastAPI app, and runs `oddsmith serve`."""

import gc
import io
import pickle
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

import pyarrow as pa
import uvicorn
from fastapi import FastAPI

from oddsmith.errors import InvalidInputError, quoted
from oddsmith.service import telemetry
from oddsmith.service.card import routes as card
from oddsmith.service.datasets import routes as datasets
from oddsmith.service.db.background import repeating
from oddsmith.service.db.database import connect
from oddsmith.service.db.migrate import migrate
from oddsmith.service.demo import add_demo
from oddsmith.service.drift import routes as drift
from oddsmith.service.encoders import routes as encoders
from oddsmith.service.encoders.store import StoredEncoders, install
from oddsmith.service.evaluations import routes as evaluations
from oddsmith.service.inference_protocol import routes as inference_protocol
from oddsmith.service.inference_protocol.routes import as_protocol_error
from oddsmith.service.inference_protocol.schemas import InferenceRequest
from oddsmith.service.jobs import routes as jobs
from oddsmith.service.jobs.submitting import JobWaiter
from oddsmith.service.logs import configure_logs
from oddsmith.service.models import routes as models
from oddsmith.service.models.cache import ModelCache
from oddsmith.service.monitor import routes as monitor
from oddsmith.service.pages import routes as pages
from oddsmith.service.pages.rendering import as_error_page
from oddsmith.service.predictions import routes as predictions
from oddsmith.service.predictions.schemas import PredictRequest
from oddsmith.service.processes import call_pickled, exit_by_the_deadline, on_signal_to_stop
from oddsmith.service.retraining import routes as retraining
from oddsmith.service.settings import Settings
from oddsmith.service.telemetry import ServiceMetrics, multiprocess_mode
from oddsmith.service.traffic import routes as traffic
from oddsmith.service.traffic.recorder import Recorder
from oddsmith.service.traffic.schemas import OutcomesRequest
from oddsmith.service.web import internals
from oddsmith.service.web.access import AccessPolicy, is_loopback
from oddsmith.service.web.docs import add_docs
from oddsmith.service.web.middleware import ErrorFormatMiddleware, RequestMiddleware
from oddsmith.service.web.offloading import WORKERS, Offloader
from oddsmith.service.web.routing import direct_routes
from oddsmith.service.web.workers import WorkerPool
from oddsmith.service.worker import background_work
from oddsmith.tabular.formats.encoding import detect_encoding
from oddsmith.tabular.options import Limits

# Routes are matched in order, so the predictions come first, where latency matters most.
ROUTERS = [
    predictions.router,
    inference_protocol.router,
    datasets.router,
    models.router,
    retraining.router,
    card.router,
    evaluations.router,
    traffic.router,
    drift.router,
    monitor.router,
    encoders.router,
    jobs.router,
    telemetry.router,
]
# Successes on these routes are not logged. They would drown the log, and logging would slow them down.
QUIET_ROUTES = (
    "/models/{ref}/predict",
    "/v2/models/{name}/infer",
    "/v2/models/{name}/versions/{version}/infer",
    "/v2/health/live",
    "/v2/health/ready",
    "/health",
    "/metrics",
)

TAGS = (
    "datasets",
    "models",
    "predictions",
    "evaluations",
    "traffic",
    "drift checks",
    "monitors",
    "encoders",
    "jobs",
)

SHUTDOWN_SECONDS = 5
# uvicorn restarts a process that is silent this long. Its default of 5 is too short for a busy machine.
UNRESPONSIVE_SECONDS = 60
# This is the GIL's switch interval, by default 5 ms. Beside a busy thread, a prediction waits this long each
# time that it takes the GIL again, which it does dozens of times.
SWITCH_SECONDS = 0.0005


@dataclass(frozen=True)
class ServeOptions:
    """ServeOptions holds the flags of `oddsmith serve`."""

    host: str
    port: int
    workers: int
    job_workers: int
    demo: bool
    no_auth: bool


def create_app(settings: Settings, *, local_only: bool, metrics_folder: Path | None = None) -> FastAPI:
    """Build the app for one serving process. `local_only` says that it listens on a loopback address."""
    database = connect(settings.database_url)
    workers = WorkerPool(WORKERS, __name__, settings.log_level)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        on_signal_to_stop(exit_by_the_deadline)
        with (
            repeating(database.watch),
            app.state.job_waiter.running(),
            app.state.models.kept_current(),
            workers.running(),
            app.state.recorder.running(),
        ):
            yield

    app = FastAPI(
        title="Oddsmith",
        summary="From a raw file to a served, honestly evaluated classifier.",
        description="The examples work on a server started with `--demo`.",
        version=version("oddsmith"),
        lifespan=lifespan,
        openapi_url=None,
        openapi_tags=[{"name": tag} for tag in TAGS],
        separate_input_output_schemas=False,
        # FastAPI would look for OpenTelemetry on every request, and hand it the messages of exceptions.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    internals.add_routes(app, [*ROUTERS, *pages.ROUTERS])
    app.state.database = database
    app.state.settings = settings
    app.state.job_waiter = JobWaiter(database)
    app.state.models = ModelCache(database, settings.model_cache_bytes, workers)
    app.state.offloader = Offloader(workers)
    app.state.metrics = metrics = ServiceMetrics(metrics_folder)
    app.state.recorder = Recorder(database, settings.recording_buffer_bytes, metrics)
    app.state.access = access_policy = AccessPolicy(settings, local_only=local_only)
    # The errors' format is outermost, so that it also rewrites a 401, 403 or 500.
    internals.set_middleware(
        app,
        lambda routes: ErrorFormatMiddleware(
            RequestMiddleware(routes, access_policy, metrics.count_request, QUIET_ROUTES),
            [as_protocol_error, as_error_page],
        ),
        direct_routes(app),
    )
    add_docs(
        app, extra_schemas=[PredictRequest, InferenceRequest, OutcomesRequest], has_keys=settings.has_keys
    )
    return app


def serve(settings: Settings, options: ServeOptions) -> None:
    """Serve requests and run jobs until a signal ends the process."""
    if not (is_loopback(options.host) or settings.has_keys or options.no_auth):
        raise InvalidInputError(
            "open_to_the_network",
            f"Anyone who can reach {quoted(options.host)} could read and delete everything. "
            "Set ODDSMITH_API_KEYS, or add --no-auth if something else keeps them out.",
        )
    on_signal_to_stop(exit_by_the_deadline)
    database = connect(settings.database_url)
    migrate(database)
    install(database, settings.encoders)
    with background_work(database, settings, options.job_workers):
        if options.demo:
            add_demo(database, wait=options.job_workers > 0)
        if options.workers == 1:
            uvicorn.Server(_configure(settings, options, None)).run()
            return
        # The app watches the store only in the child processes, so this one watches it for its jobs.
        with repeating(database.watch), multiprocess_mode() as metrics_folder:
            supervise = internals.process_supervisor(_configure(settings, options, metrics_folder))
            on_signal_to_stop(exit_by_the_deadline)
            supervise()


def _start_process(settings: Settings, options: ServeOptions, metrics_folder: Path | None) -> FastAPI:
    """Set up one serving process, and return its app. uvicorn calls this as its app factory."""
    configure_logs(settings.log_level)
    app = create_app(settings, local_only=is_loopback(options.host), metrics_folder=metrics_folder)
    stored = StoredEncoders(database=app.state.database)
    for name in settings.encoders:  # or the first prediction would wait a second for its encoder
        stored.load(stored.named(name))
    # Trigger the libraries' lazy imports now. Among busy threads, one would stall requests for seconds.
    pa.array([0])  # pyarrow imports pandas, wherever that is installed
    detect_encoding(io.BytesIO("city\nZürich\n".encode("cp1252")), Limits())
    sys.setswitchinterval(SWITCH_SECONDS)
    gc.freeze()  # or each full collection would stop the process to look through the libraries' objects
    return app


def _configure(settings: Settings, options: ServeOptions, metrics_folder: Path | None) -> uvicorn.Config:
    return uvicorn.Config(
        # A child answers uvicorn's health checks only once it has unpickled this config. The second pickle
        # puts off our slow imports until after that.
        partial(call_pickled, pickle.dumps(partial(_start_process, settings, options, metrics_folder))),
        factory=True,
        host=options.host,
        port=options.port,
        workers=options.workers,
        http="oddsmith.service.web.internals:HttpProtocol",
        ws="none",
        timeout_keep_alive=settings.keep_alive_seconds,
        forwarded_allow_ips=settings.trusted_proxies,
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        timeout_worker_healthcheck=UNRESPONSIVE_SECONDS,
    )
