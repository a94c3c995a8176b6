"""This module answers requests to predict: it estimates their time, scores their rows and writes replies."""

import re
import zlib
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import orjson
from pydantic import BaseModel

from oddsmith.classifier.inference.predicting import Json, Predictor, RowErrors, as_json
from oddsmith.classifier.readers.base import Rows
from oddsmith.engine.arrays import Floats
from oddsmith.errors import DataWarning, InvalidInputError
from oddsmith.service.models.served import Served
from oddsmith.service.predictions.reading import ParsedRequest, RawRequest, read_request
from oddsmith.service.predictions.schemas import PredictOptions, PredictRequest
from oddsmith.service.telemetry import PredictionCounts
from oddsmith.service.traffic.answers import AnswersToRecord, answers_to_record
from oddsmith.service.traffic.batches import LONGEST_ID, cut_with_digest
from oddsmith.service.traffic.ids import id_text, recorded_ids
from oddsmith.service.traffic.receipts import request_digest
from oddsmith.service.web.offloading import THREAD_SECONDS

# Any field of a request but these counts as costly, so a new option is not taken for cheap by oversight.
_CHEAP_FIELDS = {"rows", "top", "id_column", "on_error", "record"}
_PASSES_TO_FIND_ERRORS = 4
_OTHER_ID = DataWarning(
    "other_id_recorded",
    'The recording has another "id_column" than this request. Send outcomes by that cell, not by these ids.',
)

# A PredictResult holds the reply's body, its counts for /metrics, what to record of it, and its `record`.
PredictResult: TypeAlias = tuple[bytes, PredictionCounts, AnswersToRecord | None, bool]


class _RequestResults(NamedTuple):
    """_RequestResults holds the results for one request's readable rows, and the `errors` of its other rows.

    `rows` has the readable rows under the model's own column names. `log_posteriors` is (classes, rows).
    """

    predictions: list[Json]
    rows: Rows
    log_posteriors: Floats
    warnings: list[DataWarning]
    errors: RowErrors


def costly_option_pattern(request_type: type[BaseModel]) -> re.Pattern[bytes]:
    r"""Build a regex that finds the name of any costly option in a JSON body, without parsing that.

    JSON may spell a name with escapes, as in "\u0065xplain". So the regex also matches an escape that has
    all but its last digit in common with that of a character of any field's name.
    """
    names = [field.alias or name for name, field in request_type.model_fields.items()]
    costly = [re.escape(name) for name in names if name not in _CHEAP_FIELDS]
    escapes = sorted({f"{ord(character):04x}"[:3] for character in "".join(names)})
    return re.compile("|".join([*costly, rf"\\u(?:{'|'.join(escapes)})"]).encode())


_COSTLY_OPTION = costly_option_pattern(PredictRequest)


def estimate(model: Served, body: bytes, is_csv: bool, query: PredictOptions) -> float:
    """Estimate the seconds that `predict` will take, without parsing the body, to choose where it runs."""
    size = len(body)
    if (seconds := model.plain_cost.seconds(size, 0)) > THREAD_SECONDS:  # its size alone sends it to a worker
        return seconds
    rows = max(body.count(b"\n"), body.count(b"\r"), 1) if is_csv else body.count(b"{", 1)
    if not query.model_fields_set <= _CHEAP_FIELDS or (not is_csv and _COSTLY_OPTION.search(body)):
        return model.cost_with_options.seconds(size, rows)
    may_reread = query.on_error == "row" or b"on_error" in body
    return model.plain_cost.seconds(size, rows) * (_PASSES_TO_FIND_ERRORS if may_reread else 1)


def predict(model: Served, calls: Sequence[RawRequest]) -> list[PredictResult]:
    """Answer several requests to one model. Requests with the same options are scored in one call."""
    requests = [read_request(model, call) for call in calls]
    alike: dict[Hashable, list[int]] = {}
    for at, parsed in enumerate(requests):
        alike.setdefault(parsed.batch_key, []).append(at)
    outcomes = {}
    for places in alike.values():
        own = [requests[at] for at in places]
        for at, predicted in zip(places, _predict_alike(model.predictor, own), strict=True):
            outcomes[at] = _result(model, calls[at], requests[at], predicted)
    return [outcomes[at] for at in range(len(calls))]


def _predict_alike(predictor: Predictor, requests: Sequence[ParsedRequest]) -> Iterator[_RequestResults]:
    """Score the rows of requests that have the same `batch_key`, and yield each request's results."""
    first = requests[0]
    options, expected, errors = first.options, first.expected, first.errors
    wanted = first.decision, options.explain, options.reasons, options.top, expected
    rows = [row for parsed in requests for row in parsed.rows]
    try:
        if errors:
            raise errors[min(errors)]
        predictions, scored = predictor.predict(rows, *wanted)
    except InvalidInputError:
        if options.on_error == "request":
            raise
        for parsed in requests:
            # An error that is not about a row, such as a rule that does not fit, is raised again here.
            errors = predictor.row_errors(parsed.rows) | parsed.errors
            predictions, scored = predictor.predict(_readable(parsed.rows, errors), *wanted)
            yield _RequestResults(predictions, scored.rows, scored.log_posteriors, scored.warnings, errors)
        return
    start = 0
    for parsed in requests:
        own, warnings = slice(start, start := start + len(parsed.rows)), scored.warnings
        if warnings and len(requests) > 1:  # they may be about another request's rows
            warnings = predictor.match(parsed.rows, 0, expected).warnings
        yield _RequestResults(predictions[own], scored.rows[own], scored.log_posteriors[:, own], warnings, {})


def _result(
    model: Served, call: RawRequest, parsed: ParsedRequest, predicted: _RequestResults
) -> PredictResult:
    """Write one request's reply, and gather what is to be counted and recorded of it."""
    rows, ids, recording, warnings = parsed.rows, parsed.ids, parsed.recording, parsed.warnings
    predictions, errors = predicted.predictions, predicted.errors
    counts = PredictionCounts.of(
        predictions, only=None if parsed.decision is None else model.classifier.classes
    )
    answers = None
    if recording is not None and predictions and parsed.options.record:
        request = request_digest(call.key, call.body)
        kept, about_long_ids = recorded_ids(rows, recording.id_column, request, ids)
        if request and errors:  # another version may answer a retry's other rows, which must not be lost
            request ^= zlib.crc32(orjson.dumps(sorted(errors)))
        answers, about_cells = answers_to_record(
            model,
            recording,
            _readable(rows, errors),
            _readable(kept, errors),
            predictions,
            predicted.rows,
            predicted.log_posteriors,
            call.body,
            request,
        )
        ids, about_ids = _ids_to_answer(ids, kept)
        warnings = warnings + about_long_ids + about_ids + about_cells

    for at in sorted(errors):
        predictions.insert(at, {"error": {"code": errors[at].code, "detail": errors[at].detail}})
    if ids is not None:
        for at, prediction in enumerate(predictions):
            prediction["id"] = ids[at]
    reply = {
        "model": model.id,
        "name": model.name,
        "version": model.version,
        "label_type": model.label_type,
        "predictions": predictions,
        "warnings": [*map(as_json, warnings + predicted.warnings)],
    }
    return orjson.dumps(reply), counts, answers, parsed.options.record


def _readable(by_row: list[Any], errors: RowErrors) -> list[Any]:
    return [each for at, each in enumerate(by_row) if at not in errors] if errors else by_row


def _ids_to_answer(asked: list[Any] | None, recorded: list[Any]) -> tuple[list[Any], list[DataWarning]]:
    """Choose the reply's ids: the request's own, or else the recorded ones. Warn if the two differ."""
    if asked is None:
        return recorded, []
    ids = [own if id_text(own) else other for own, other in zip(asked, recorded, strict=True)]
    are_recorded = ids == recorded or all(
        cut_with_digest(id_text(own) or "", LONGEST_ID) == id_text(other)
        for own, other in zip(ids, recorded, strict=True)
    )
    return ids, [] if are_recorded else [_OTHER_ID]
