"""One route serves a model's card."""

from fastapi import Response
from fastapi.responses import HTMLResponse

from oddsmith.service.card.document import card_reply
from oddsmith.service.models.routes import ServedModel
from oddsmith.service.web.dependencies import Store
from oddsmith.service.web.documents import IsBrowsing
from oddsmith.service.web.offloading import heavy_read
from oddsmith.service.web.routing import make_router

router = make_router("/models", "models")


@router.get("/{ref}/card", response_class=HTMLResponse)
@heavy_read
def get_model_card(model: ServedModel, is_browsing: IsBrowsing, database: Store) -> Response:
    """Get a model's card: one page of HTML for a reviewer to read and print. It needs no network.

    It has the model's data, recipe, rule, effects, evaluations, latest drift check, warnings and history.
    """
    return card_reply(database, model.id, model.classifier, is_browsing)
