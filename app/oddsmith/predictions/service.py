"""From a request's body to its reply's. It builds no pydantic objects for a plain list of rows."""

import codecs
import re
from contextlib import suppress
from typing import Any

import orjson

from oddsmith.classifier.inference.predicting import Json, Predictor, RowErrors, Scored, as_json
from oddsmith.classifier.recipe.rules import Decision
from oddsmith.errors import InvalidInputError, quoted
from oddsmith.models.schemas import MAX_ROWS, limit_rows
from oddsmith.models.served import Served
from oddsmith.monitoring.metrics import PredictionCounts
from oddsmith.predictions.ids import ids_to_answer, recorded_ids, row_ids
from oddsmith.predictions.schemas import PredictOptions, PredictRequest
from oddsmith.tabular.ingest.request_rows import read_rows
from oddsmith.traffic.answers import Answers, answers_of, kept_columns
from oddsmith.traffic.recordings import RecordingSetting
from oddsmith.web.bodies import parse_json
from oddsmith.web.offloading import LOOP_SECONDS, THREAD_SECONDS
from oddsmith.web.validation import validated

# An option's name, or an escape that might spell part of one.
_OPTION = re.compile(rb"explain|decision|reasons|\\u00[67]")
_READINGS_TO_FIND_ERRORS = 4
_ADVICE = "Send fewer at a time, or upload them and use /score."


def estimate(model: Served, body: bytes, is_csv: bool, query: PredictOptions) -> float:
    """About how many seconds `predict` will take."""
    size = len(body)
    if (seconds := model.plain_cost.seconds(size, 0)) > THREAD_SECONDS:  # it is not worth a search
        return seconds
    rows = max(body.count(b"\n"), body.count(b"\r"), 1) if is_csv else body.count(b"{", 1)
    at_worst = model.cost_with_options.seconds(size, rows)
    if at_worst <= LOOP_SECONDS or query.explain is not None or query.reasons is not None:
        return at_worst
    if not is_csv and _OPTION.search(body):
        return at_worst
    may_reread = query.on_error == "row" or b"on_error" in body
    return model.plain_cost.seconds(size, rows) * (_READINGS_TO_FIND_ERRORS if may_reread else 1)


def predict(
    model: Served, body: bytes, is_csv: bool, query: PredictOptions, recording: RecordingSetting | None = None
) -> tuple[bytes, PredictionCounts, Answers | None]:
    """The reply, its counts, and what to record of it."""
    predictor = model.predictor
    if is_csv:
        rows, warnings, errors = read_rows(
            body, list(predictor.classifier.columns.values()), MAX_ROWS, _ADVICE
        )
        options, decision = query, None
    else:
        rows, options, decision = _read_json(body, query)
        warnings, errors = [], {}
    limit_rows(rows, _ADVICE)
    ids = None if options.id_column is None else row_ids(rows, options.id_column)
    expected = kept_columns(model, recording)
    if options.id_column is not None:
        expected.append(options.id_column)
    predictions, scored, errors = _predict_readable(predictor, rows, options, decision, errors, expected)
    counts = PredictionCounts.of(predictions, only=None if decision is None else predictor.classifier.classes)
    answers = None
    if recording is not None and predictions:
        kept = recorded_ids(rows, recording.id_column, ids)
        answers = answers_of(model, _readable(rows, errors), _readable(kept, errors), predictions, scored)
        ids, about_ids = ids_to_answer(ids, kept)
        warnings += about_ids

    for at in sorted(errors):
        predictions.insert(at, {"error": {"code": errors[at].code, "detail": errors[at].detail}})
    if ids is not None:
        for at, prediction in enumerate(predictions):
            prediction["id"] = ids[at]
    reply = {
        "model": model.id,
        "name": model.name,
        "version": model.version,
        "predictions": predictions,
        "warnings": [*map(as_json, warnings + scored.warnings)],
    }
    return orjson.dumps(reply), counts, answers


def _predict_readable(
    predictor: Predictor,
    rows: list[Any],
    options: PredictOptions,
    decision: Decision | None,
    errors: RowErrors,
    expected: list[str],
) -> tuple[list[Json], Scored, RowErrors]:
    """The readable rows' predictions and scores, and these `errors` together with the other rows'."""
    wanted = decision, options.explain, options.reasons, options.top, expected
    if options.on_error == "request":
        if errors:
            raise errors[min(errors)]
        return *predictor.predict(rows, *wanted), errors
    if not errors:
        with suppress(InvalidInputError):
            return *predictor.predict(rows, *wanted), errors
    # A fault that is no row's, such as a rule that does not fit, is raised again below.
    errors = predictor.row_errors(rows) | errors
    return *predictor.predict(_readable(rows, errors), *wanted), errors


def _readable(by_row: list[Any], errors: RowErrors) -> list[Any]:
    return [each for at, each in enumerate(by_row) if at not in errors] if errors else by_row


def _read_json(body: bytes, query: PredictOptions) -> tuple[list[Any], PredictOptions, Decision | None]:
    sent = _parsed_json(body)
    rows = sent.get("rows") if isinstance(sent, dict) else None
    if isinstance(rows, list) and len(sent) == 1:
        return rows, query, None
    request = validated(PredictRequest, sent | {"rows": []} if isinstance(rows, list) else sent)
    assert rows is not None
    return rows, _together(request, query) if query.model_fields_set else request, request.decision


def _together(body: PredictOptions, query: PredictOptions) -> PredictOptions:
    """A generated client sends each option's default in both places, so a default gives way."""
    in_query = query.model_dump(exclude_defaults=True)
    for name, value in body.model_dump(include=set(in_query), exclude_defaults=True).items():
        if value != in_query[name]:
            detail = f"The query and the body each give another {quoted(name)}. Give it once."
            raise InvalidInputError("invalid_request", detail)
    return body.model_copy(update=in_query)


def _parsed_json(body: bytes) -> Any:
    try:
        return parse_json(body)
    except InvalidInputError as error:
        if body.removeprefix(codecs.BOM_UTF8).lstrip()[:1] in (b"", b"{", b"["):
            raise
        advice = 'If it is CSV, send it with the header "Content-Type: text/csv".'
        raise InvalidInputError(error.code, f"{error.detail} {advice}") from None
