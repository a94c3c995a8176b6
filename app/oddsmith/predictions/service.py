"""From a request's body to its reply's. It builds no pydantic objects for a plain list of rows."""

from typing import Any

import orjson
from pydantic import ValidationError

from oddsmith.classifier.predicting import as_json
from oddsmith.models.cache import Served
from oddsmith.models.schemas import MAX_ROWS, limit_rows
from oddsmith.predictions.schemas import PredictRequest
from oddsmith.tabular.reading import read_rows
from oddsmith.web.bodies import parse_json
from oddsmith.web.validation import invalid_request


def predict(model: Served, body: bytes, *, is_csv: bool) -> bytes:
    predictor = model.predictor
    sent = (
        {"rows": read_rows(body, list(predictor.classifier.columns.values()), MAX_ROWS)}
        if is_csv
        else parse_json(body)
    )
    rows = sent.get("rows") if isinstance(sent, dict) else None
    if isinstance(rows, list) and len(sent) == 1:
        decision = explain = None
    else:
        options = _validated(sent | {"rows": []} if isinstance(rows, list) else sent)
        decision, explain = options.decision, options.explain
    assert rows is not None
    limit_rows(rows, "Send fewer at a time, or upload them and use /score.")
    predictions, warnings = predictor.predict(rows, decision, explain)
    return orjson.dumps(
        {"model": model.id, "predictions": predictions, "warnings": [*map(as_json, warnings)]}
    )


def _validated(sent: Any) -> PredictRequest:
    try:
        return PredictRequest.model_validate(sent)
    except ValidationError as error:
        raise invalid_request(
            [{**fault, "loc": ("body", *fault["loc"])} for fault in error.errors()], sent
        ) from None
