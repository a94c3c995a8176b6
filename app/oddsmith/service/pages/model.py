"""These routes serve a model's pages for scoring and for history. `model_context` is for all its pages."""

from typing import Any, get_args

import sqlalchemy as sa
from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse
from sqlalchemy import Connection

from oddsmith.errors import DataWarning
from oddsmith.service.db.catalog import EVALUATIONS, MODELS, Entry
from oddsmith.service.db.tables import events
from oddsmith.service.events.store import list_events
from oddsmith.service.models.exporting import Dialect
from oddsmith.service.models.promotion import PromotionEvidence, decide
from oddsmith.service.models.routes import BareName, ServedModel
from oddsmith.service.models.schemas import Model
from oddsmith.service.models.served import Served
from oddsmith.service.models.versions import Version, live_version
from oddsmith.service.pages import listing
from oddsmith.service.pages.listing import LONG_LIST, SHORT_LIST, ListPage, PageNumber
from oddsmith.service.pages.particulars import in_words
from oddsmith.service.pages.rendering import Visit, render_page
from oddsmith.service.pages.uploading import UPLOAD_OPTIONS
from oddsmith.service.web.dependencies import Store
from oddsmith.service.web.offloading import heavy_read

router = APIRouter(include_in_schema=False)


def model_context(connection: Connection, served: Served, *listed: object) -> dict[str, Any]:
    """Return what every page of a model needs. `listed` are the other resources that the page shows."""
    entry = MODELS.find(connection, served.id)
    model = Model.model_validate(entry.fields())
    return {
        "model": model,
        "reference": entry.reference,
        "own_words": [model.target, *model.classes, *served.classifier.columns],
        "promotion_warnings": promotion_warnings(connection, entry),
        "has_gate_test": model.gate
        and EVALUATIONS.count(connection, EVALUATIONS.table.c.id == model.gate.evaluation),
        "dataset_choices": listing.dataset_choices(connection),
        "references": listing.references(connection, model, *listed),
    }


def promotion_warnings(connection: Connection, model: Entry) -> list[DataWarning]:
    """Return the warnings that making this version live would give, beyond those that it was stored with."""
    version, live = Version(model), live_version(connection, model.name)
    found = decide(version, live, PromotionEvidence(), promote=True).warnings
    if live is not None and live.decision not in (None, version.decision):
        ours, theirs = (in_words({"decision": each.recipe.get("decision")}) for each in (version, live))
        message = f"The decision rule would change from “{theirs}” to “{ours or 'the likeliest class'}”."
        found.append(DataWarning("decision_dropped", message))
    return [each for each in found if not version.warns(each.code)]


@router.get("/ui/models/{ref}/use")
@heavy_read
def scoring_and_export(served: ServedModel, visit: Visit, database: Store) -> Response:
    features = served.classifier.features
    with database.read() as connection:
        context = model_context(connection, served)
    return render_page(
        visit,
        "use.html",
        **context,
        options=UPLOAD_OPTIONS,
        dialects=get_args(Dialect),
        unportable=[
            *{name: None for each in features if each.pieces() is None for name in each.term.columns}
        ],
    )


@router.get("/ui/models/{ref}/history")
@heavy_read
def history(
    served: ServedModel, visit: Visit, database: Store, versions: PageNumber = 1, history: PageNumber = 1
) -> Response:
    wanted = MODELS.named(served.name) if served.name else MODELS.table.c.id == served.id
    with database.read() as connection:
        found = listing.models(connection, wanted, versions, SHORT_LIST)
        told = list_events(connection, events.c.name == served.name, LONG_LIST, (history - 1) * LONG_LIST)
        context = model_context(connection, served, *found.items)
        numbers = MODELS.table.c.version
        kept = sa.select(numbers).where(wanted, numbers.in_([each.version for each in told.items]))
        context["kept_versions"] = set(connection.scalars(kept))
    return render_page(
        visit,
        "history.html",
        **context,
        versions=found,
        events=ListPage(told.items, told.total, history, LONG_LIST),
    )


@router.get("/ui/models/{name}/monitor/runs/{job_id}")
def monitor_run(name: BareName) -> Response:
    """Redirect to the name's history, which starts with the newest run's events."""
    return RedirectResponse(f"/ui/models/{name}/history#history")
