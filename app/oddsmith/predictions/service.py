"""From a request's body to its reply's. It builds no pydantic objects for a plain list of rows."""

import codecs
import re
from typing import Any

import orjson

from oddsmith.classifier.inference.predicting import as_json
from oddsmith.classifier.model import Classifier
from oddsmith.errors import InvalidInputError, Notice
from oddsmith.models.schemas import MAX_ROWS, limit_rows
from oddsmith.models.served import Served
from oddsmith.monitoring.metrics import PredictionCounts
from oddsmith.predictions.schemas import PredictRequest
from oddsmith.tabular.ingest.request_rows import read_rows
from oddsmith.web.bodies import parse_json
from oddsmith.web.offloading import LOOP_SECONDS, THREAD_SECONDS
from oddsmith.web.validation import validated

# An option's name, or an escape that might spell part of one.
_OPTION = re.compile(rb"explain|decision|reasons|\\u00[67]")


def estimate(model: Served, body: bytes, is_csv: bool) -> float:
    """About how many seconds `predict` will take."""
    size = len(body)
    if (seconds := model.plain_cost.seconds(size, 0)) > THREAD_SECONDS:  # it is not worth a search
        return seconds
    if is_csv:
        return model.plain_cost.seconds(size, max(body.count(b"\n"), body.count(b"\r"), 1))
    rows = body.count(b"{", 1)
    at_worst = model.cost_with_options.seconds(size, rows)
    if at_worst <= LOOP_SECONDS or _OPTION.search(body):
        return at_worst
    return model.plain_cost.seconds(size, rows)


def predict(model: Served, body: bytes, is_csv: bool) -> tuple[bytes, PredictionCounts]:
    predictor = model.predictor
    sent, reading_warnings = _parsed_csv(body, predictor.classifier) if is_csv else (_parsed_json(body), [])
    rows = sent.get("rows") if isinstance(sent, dict) else None
    if isinstance(rows, list) and len(sent) == 1:
        decision = explain = reasons = None
    else:
        options = validated(PredictRequest, sent | {"rows": []} if isinstance(rows, list) else sent)
        decision, explain, reasons = options.decision, options.explain, options.reasons
    assert rows is not None
    limit_rows(rows, "Send fewer at a time, or upload them and use /score.")
    predictions, warnings = predictor.predict(rows, decision, explain, reasons)
    known = None if decision is None else predictor.classifier.classes
    reply = {
        "model": model.id,
        "predictions": predictions,
        "warnings": [*map(as_json, reading_warnings + warnings)],
    }
    return orjson.dumps(reply), PredictionCounts.of(predictions, only=known)


def _parsed_csv(body: bytes, classifier: Classifier) -> tuple[Any, list[Notice]]:
    rows, warnings = read_rows(body, list(classifier.columns.values()), MAX_ROWS)
    return {"rows": rows}, warnings


def _parsed_json(body: bytes) -> Any:
    try:
        return parse_json(body)
    except InvalidInputError as error:
        if body.removeprefix(codecs.BOM_UTF8).lstrip()[:1] in (b"", b"{", b"["):
            raise
        advice = 'If it is CSV, send it with the header "Content-Type: text/csv".'
        raise InvalidInputError(error.code, f"{error.detail} {advice}") from None
