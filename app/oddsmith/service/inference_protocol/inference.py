"""This module describes a model in the protocol's terms, and answers inference requests as /predict would.

The body of a request or a reply is JSON, followed by the bytes of any binary tensors.
"""

import re
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import orjson
import sqlalchemy as sa
from fastapi import Response

from oddsmith.classifier.inference.predicting import Json, as_json
from oddsmith.errors import DataWarning, InvalidInputError, listed, quoted
from oddsmith.service.db.catalog import MODELS
from oddsmith.service.db.database import Database
from oddsmith.service.inference_protocol.schemas import (
    InferenceRequest,
    ModelMetadata,
    ModelParameters,
    TensorMetadata,
)
from oddsmith.service.inference_protocol.tensors import rows_of_tensors, to_bytes
from oddsmith.service.models.served import Served
from oddsmith.service.telemetry import PredictionCounts
from oddsmith.service.traffic.answers import AnswersToRecord, answers_to_record, kept_columns
from oddsmith.service.traffic.ids import id_text, recorded_ids
from oddsmith.service.traffic.receipts import request_digest
from oddsmith.service.traffic.recordings import RecordingSetting
from oddsmith.service.web.bodies import WINDOW_BITS, parse_json
from oddsmith.service.web.offloading import THREAD_SECONDS
from oddsmith.service.web.validation import validated
from oddsmith.tabular.column_types.registry import type_of

MAX_WARNINGS = 100
# These extensions of Triton's are refused, since a client would misread a reply that ignored them.
_UNSUPPORTED = ("classification", "shared_memory_region")
_ROW_COUNT = re.compile(rb'"shape"\s*:\s*\[\s*([0-9]{1,18})')
JSON_LENGTH = "Inference-Header-Content-Length"
MIN_COMPRESSED_BYTES = 500
ANY_SIZE = -1
# The first group runs to the next NaN outside a string, and the second on to the next string. The possessive
# quantifiers never backtrack.
_UP_TO_NAN = re.compile(rb'((?:[^"N]++|"(?:[^"\\]++|\\.)*+"?|N(?!aN))*+)((?:NaN[^"]*+)?)', re.DOTALL)
_REFUSED = re.compile(r"q=0(\.0*)?")


def estimate(model: Served, body: bytes) -> float:
    """Estimate the seconds that `answer` will take, without parsing the body, to choose where it runs."""
    seconds = model.plain_cost.seconds(len(body), 0)
    if seconds > THREAD_SECONDS:  # its size alone sends it to a worker
        return seconds
    rows = max(map(int, _ROW_COUNT.findall(body)), default=len(body))
    return model.plain_cost.seconds(len(body), rows)


def answer(
    model: Served,
    body: bytes,
    headers: Mapping[str, str],
    recording: RecordingSetting | None = None,
    key: bytes = b"",
) -> tuple[Response, PredictionCounts, AnswersToRecord | None]:
    """Return the reply, its counts for /metrics, and what to record of it. `key` is the `request_key`."""
    sent, binary = _split_body(body, headers)
    request = validated(InferenceRequest, sent)
    warnings = _check_parameters(request)
    rows = rows_of_tensors(model.classifier, request.inputs, binary)
    predictions, scored = model.predictor.predict(rows, expected=kept_columns(model, recording))
    outputs, tensors = _outputs(model, request, predictions)
    parameters = _model_parameters(model)
    answers = None
    if recording is not None and rows:
        digest = request_digest(key, body)
        ids, about_ids = recorded_ids(rows, recording.id_column, digest)
        answers, about_cells = answers_to_record(
            model, recording, rows, ids, predictions, scored.rows, scored.log_posteriors, body, digest
        )
        warnings += about_ids + about_cells
        parameters["ids"] = orjson.dumps([*map(id_text, ids)]).decode()
    if found := _all_warnings([*warnings, *scored.warnings], predictions):
        parameters["warnings"] = orjson.dumps(found).decode()
    message = {
        "model_name": model.name or model.id,
        "model_version": model.version and str(model.version),
        "id": request.id,
        "parameters": parameters,
        "outputs": outputs,
    }
    message = {key: value for key, value in message.items() if value is not None}
    return _response(message, tensors, headers), PredictionCounts.of(predictions), answers


def model_metadata(database: Database, model: Served) -> ModelMetadata:
    classifier = model.predictor.classifier
    columns = [classifier.columns[name] for name in classifier.used_columns]
    return ModelMetadata(
        name=model.name or model.id,
        versions=[] if model.name is None else _versions(database, model.name),
        platform="oddsmith",
        inputs=[
            TensorMetadata(
                name=column.name,
                datatype="FP64" if type_of(column).holds_floats else "BYTES",
                shape=[ANY_SIZE, *filter(None, [column.dimensions])],
            )
            for column in columns
        ],
        outputs=_output_tensors(model, ANY_SIZE),
        parameters=ModelParameters(**_model_parameters(model)),
    )


def _check_parameters(request: InferenceRequest) -> list[DataWarning]:
    """Refuse the parameters that are not supported, and warn of any others that are unknown."""
    groups = [
        request.parameters,
        *(tensor.parameters for tensor in request.inputs),
        *(output.parameters for output in request.outputs or ()),
    ]
    unknown = dict.fromkeys(name for group in groups if group for name in group.model_extra or ())
    for name in _UNSUPPORTED:
        if name in unknown:
            raise InvalidInputError(
                "unknown_option", f"The parameter {quoted(name)} is not supported. Leave it out."
            )
    if not unknown:
        return []
    return [DataWarning("unused_parameter", f"These parameters are not used: {listed(unknown)}.")]


def _outputs(
    model: Served, request: InferenceRequest, predictions: list[Json]
) -> tuple[list[Json], list[bytes]]:
    """Return the JSON of the outputs that were asked for, and the bytes of the binary ones."""
    described = {tensor.name: tensor for tensor in _output_tensors(model, len(predictions))}
    by_default = request.parameters is not None and request.parameters.binary_data_output
    choices: dict[str, bool | None] = {
        each.name: each.parameters.binary_data if each.parameters else None for each in request.outputs or ()
    }
    outputs, tensors = [], []
    for name, choice in (choices or dict.fromkeys(described)).items():
        output = described[name].model_dump()
        if name == "predict":
            elements = [each["label"] for each in predictions]
        else:
            elements = [posterior for each in predictions for posterior in each["posteriors"].values()]
        is_binary = by_default if choice is None else choice
        if is_binary:
            tensors.append(to_bytes(described[name].datatype, elements))
            outputs.append(output | {"parameters": {"binary_data_size": len(tensors[-1])}})
        else:
            outputs.append(output | {"data": elements})
    return outputs, tensors


def _all_warnings(warnings: Sequence[DataWarning], predictions: list[Json]) -> list[Json]:
    """List the request's warnings, and then each distinct warning on rows, with the rows that have it."""
    rows: dict[tuple[tuple[str, str], ...], list[int]] = {}
    for at, prediction in enumerate(predictions):
        for warning in prediction.get("warnings", ()):
            rows.setdefault(tuple(warning.items()), []).append(at)
    found = [as_json(warning) for warning in warnings]
    found += [{**dict(warning), "rows": own} for warning, own in rows.items()]
    if (more := len(found) - MAX_WARNINGS) > 0:
        found[MAX_WARNINGS:] = [
            as_json(DataWarning("more_warnings", f"{more:,} more warnings are left out."))
        ]
    return found


def _split_body(body: bytes, headers: Mapping[str, str]) -> tuple[Any, memoryview]:
    """Split a request's body into its parsed JSON, and the bytes of its binary tensors."""
    length = headers.get(JSON_LENGTH, str(len(body)))
    if not re.fullmatch("[0-9]{1,18}", length) or int(length) > len(body):
        raise InvalidInputError(
            "invalid_request",
            f"The header {JSON_LENGTH} is {quoted(length)}, in a body of {len(body):,} bytes. "
            "Give the length of the JSON that comes before the binary tensors.",
        )
    return parse_json(_with_null_for_nan(body[: int(length)])), memoryview(body)[int(length) :]


def _response(message: object, tensors: Sequence[bytes], headers: Mapping[str, str]) -> Response:
    """Join a reply's JSON and binary tensors, and compress them if the request's `headers` accept that."""
    text = orjson.dumps(message)
    body = b"".join([text, *tensors])
    own = {JSON_LENGTH: str(len(text))} if tensors else {}
    if len(body) >= MIN_COMPRESSED_BYTES and (coding := _accepted(headers.get("accept-encoding", ""))):
        body = zlib.compress(body, zlib.Z_BEST_SPEED, WINDOW_BITS[coding])
        own["Content-Encoding"] = coding
    return Response(
        body, headers=own, media_type="application/octet-stream" if tensors else "application/json"
    )


def _with_null_for_nan(text: bytes) -> bytes:
    """Replace each bare NaN by null. Triton's client writes NaN, which is not JSON."""
    if b"NaN" not in text:
        return text
    return _UP_TO_NAN.sub(lambda found: found[1] + found[2].replace(b"NaN", b"null"), text)


def _accepted(header: str) -> str | None:
    """Return the first compression that an Accept-Encoding header offers and that we support, if any."""
    for offer in header.lower().replace(" ", "").split(","):
        coding, _, weight = offer.partition(";")
        if coding in WINDOW_BITS and not _REFUSED.fullmatch(weight):
            return coding
    return None


def _output_tensors(model: Served, rows: int) -> list[TensorMetadata]:
    classes = len(model.predictor.classifier.classes)
    return [
        TensorMetadata(name="predict", datatype="BYTES", shape=[rows]),
        TensorMetadata(name="predict_proba", datatype="FP64", shape=[rows, classes]),
    ]


def _model_parameters(model: Served) -> dict[str, str]:
    return {"model_id": model.id, "classes": orjson.dumps(model.predictor.classifier.classes).decode()}


def _versions(database: Database, name: str) -> list[str]:
    version = MODELS.table.c.version
    with database.read() as connection:
        found = connection.scalars(sa.select(version).where(MODELS.table.c.name == name).order_by(version))
        return [str(number) for number in found]
