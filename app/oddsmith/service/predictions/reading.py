"""This module parses a request to predict. For speed, a plain list of rows never goes through pydantic."""

import codecs
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from oddsmith.classifier.inference.predicting import RowErrors
from oddsmith.classifier.recipe.rules import Decision
from oddsmith.errors import DataWarning, InvalidInputError, listed, quoted
from oddsmith.service.models.schemas import MAX_ROWS, limit_rows
from oddsmith.service.models.served import Served
from oddsmith.service.predictions.schemas import PredictOptions, PredictRequest
from oddsmith.service.traffic.answers import kept_columns
from oddsmith.service.traffic.batches import LONGEST_ID
from oddsmith.service.traffic.recordings import RecordingSetting
from oddsmith.service.web.bodies import parse_json
from oddsmith.service.web.validation import validated
from oddsmith.tabular.ingest.request_rows import read_rows
from oddsmith.tabular.values.arrays import invalid_cell
from oddsmith.tabular.values.cells import as_cell, find_cell, leaves

USE_SCORING = "Send fewer at a time, or upload them and use /score."
_ABSENT = object()


class RawRequest(NamedTuple):
    """A RawRequest holds a request to predict whose body is not yet parsed. It pickles, for a worker."""

    body: bytes
    is_csv: bool
    query: PredictOptions
    recording: RecordingSetting | None = None
    key: bytes = b""
    """This is the request's `request_key` if it is being recorded, and else empty."""


class ParsedRequest(NamedTuple):
    """A ParsedRequest holds the rows and the options of a request to predict."""

    rows: list[Any]
    options: PredictOptions
    decision: Decision | None
    recording: RecordingSetting | None
    ids: list[Any] | None
    """This has each row's cell in the request's `id_column`, if it names one."""
    expected: list[str]
    """These keys, such as the id column, get no warning in a row, though the model does not use them."""
    warnings: list[DataWarning]
    errors: RowErrors
    """This maps the position of each CSV line that could not be read to its error."""

    @property
    def batch_key(self) -> Hashable:
        """Return a key that is equal for requests whose rows can be scored in one call."""
        options = self.options
        if self.errors or self.decision is not None:
            return object()
        return options.explain, options.reasons, options.top, options.on_error, *self.expected


def read_request(model: Served, call: RawRequest) -> ParsedRequest:
    if call.is_csv:
        rows, warnings, errors = read_rows(
            call.body, list(model.classifier.columns.values()), MAX_ROWS, USE_SCORING
        )
        options, decision = call.query, None
    else:
        rows, options, decision = _read_json(call.body, call.query)
        warnings, errors = [], {}
    limit_rows(rows, USE_SCORING)
    ids, expected = None, kept_columns(model, call.recording)
    if options.id_column is not None:
        ids = _row_ids(rows, options.id_column)
        expected.append(options.id_column)
    return ParsedRequest(rows, options, decision, call.recording, ids, expected, warnings, errors)


def _read_json(body: bytes, query: PredictOptions) -> tuple[list[Any], PredictOptions, Decision | None]:
    sent = _parsed_json(body)
    rows = sent.get("rows") if isinstance(sent, dict) else None
    if isinstance(rows, list) and len(sent) == 1:
        return rows, query, None
    request = validated(PredictRequest, sent | {"rows": []} if isinstance(rows, list) else sent)
    assert rows is not None
    return rows, _merged_options(request, query) if query.model_fields_set else request, request.decision


def _merged_options(body: PredictOptions, query: PredictOptions) -> PredictOptions:
    """Combine the options of the body and of the query, and refuse one that has another value in each."""
    in_query = query.model_dump(exclude_unset=True)
    for name, value in body.model_dump(include=set(in_query), exclude_unset=True, exclude_none=True).items():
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


def _row_ids(rows: Sequence[Any], id_column: str) -> list[Any]:
    """Return each row's cell in `id_column` as it was sent, or None. Refuse a column that no row has."""
    cells = [find_cell(row, id_column, _ABSENT) if isinstance(row, dict) else _ABSENT for row in rows]
    first = next((row for row in rows if isinstance(row, dict)), None)
    if first is not None and all(cell is _ABSENT for cell in cells):
        raise InvalidInputError(
            "unknown_column",
            f'"id_column" names {quoted(id_column)}, which no row has. '
            f"The first has {listed(dict(leaves(first)), 20) or 'no cells'}.",
        )
    for at, cell in enumerate(cells):
        # orjson reserves so much memory for each item of a list that echoing millions would end the process.
        if type(cell) in (list, dict) and len(as_cell(cell)) > LONGEST_ID:
            reason = f"A list or object that is an id may have {LONGEST_ID:,} characters. Use a shorter id."
            raise invalid_cell(at, id_column, reason)
    return [None if cell is _ABSENT else cell for cell in cells]
