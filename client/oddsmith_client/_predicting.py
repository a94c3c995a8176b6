"""This module predicts any number of rows in batches, and lays the predictions out as columns."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import TYPE_CHECKING, Any

from oddsmith_client._batches import Batch, batches
from oddsmith_client._errors import ArgumentError, OddsmithError, warn
from oddsmith_client._operation import Ref, path_of
from oddsmith_client._options import Json
from oddsmith_client._replies import Prediction, parse
from oddsmith_client._session import Session
from oddsmith_client._tables import DataFrame, Rows, as_frame, as_rows

if TYPE_CHECKING:
    from oddsmith_client._frames import Frame

_SPELLS_A_VALUE = re.compile(r"true|false|-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?(e[+-]?[0-9]{1,2})?", re.I | re.A)
_MOST_RESTARTS = 3


@dataclass
class _Answers:
    """_Answers holds what one model version has answered so far. `labels` maps each class to its value."""

    model: str | None = None
    predictions: list[Json] = field(default_factory=list)
    warnings: dict[str, Json] = field(default_factory=dict)
    labels: dict[str, Any] = field(default_factory=dict)

    async def collect(self, session: Session, path: str, parts: Iterable[Batch], options: Json) -> None:
        """Predict each batch. The version that answers the first answers all, whatever goes live later."""
        for batch in parts:
            reply = await batch.post(session, f"{path}/predict", options)
            for unread in filter(None, (each.get("error") for each in reply["predictions"])):
                unread["detail"] = batch.renumbered(unread["detail"])
            self.model, path = reply["model"], path_of("models", reply["model"])
            self.predictions += reply["predictions"]
            self.warnings |= {warning["message"]: warning for warning in reply["warnings"]}
            seen = chain(self.labels, *(each.get("posteriors", ()) for each in reply["predictions"]))
            self.labels = label_values(list(dict.fromkeys(seen)), reply.get("label_type"))

    def result(self, frame: "Frame | None", options: Json) -> Any:
        if frame is None:
            return [parse(Prediction, each) for each in self.predictions]
        return frame.like(as_columns(self.predictions, self.labels, options, may_mix=frame.may_mix_types))


async def predict(session: Session, model: Ref, table: DataFrame | Rows, options: Json) -> Any:
    """Predict every row with one version. If that is deleted midway, start again with the one then live.

    An error that comes after the first batch holds the predictions so far.
    """
    path, frame = path_of("models", model), as_frame(table)
    if frame is not None and "explain" in options:
        raise ArgumentError('An explanation does not fit in a frame. Give rows, or ask for "reasons".')
    # Rows may come from a generator, which cannot be read again, so their batches are kept.
    unsent, sent = batches(as_rows(table) if frame is None else frame.rows()), list[Batch]()
    runs = [_Answers()]
    while True:
        answers = runs[-1]
        parts = chain(list(sent), _keeping(unsent, sent)) if frame is None else batches(frame.rows())
        try:
            await answers.collect(session, path, parts, options)
            break
        except OddsmithError as error:
            if error.status == 404 and answers.model and len(runs) <= _MOST_RESTARTS:
                runs.append(_Answers())
                continue
            longest = max(runs, key=lambda each: len(each.predictions))
            if not longest.predictions:
                raise
            kept = f"The error's `partial` has the first {len(longest.predictions):,} rows' predictions."
            failure = OddsmithError(error.code, f"{error.detail} {kept}", error.status)
            failure.partial = longest.result(frame, options)
            raise failure from None
    warn([*answers.warnings.values(), *_row_warnings(answers.predictions)])
    if len(runs) > 1:
        message = (
            f"The version {runs[0].model} was deleted midway, so {answers.model} predicted all the rows anew."
        )
        warn([{"code": "version_replaced", "message": message}])
    if frame is not None and not answers.labels:  # no row was answered, and the columns still need names
        with suppress(OddsmithError):  # a key may be allowed only to predict
            answers.labels = dict.fromkeys((await session.call("GET", f"/models/{answers.model}"))["classes"])
    return answers.result(frame, options)


def _keeping(parts: Iterator[Batch], kept: list[Batch]) -> Iterator[Batch]:
    for batch in parts:
        kept.append(batch)
        yield batch


def label_values(classes: Sequence[str], label_type: str | None) -> dict[str, Any]:
    """Return each class with its value, which has the type that the target's cells had."""
    if label_type == "text" or not all(map(_SPELLS_A_VALUE.fullmatch, classes)):
        return {label: label for label in classes}
    values = json.loads(f"[{','.join(classes)}]".lower())
    as_floats = any(isinstance(value, float) for value in values)
    return {label: float(value) if as_floats else value for label, value in zip(classes, values, strict=True)}


def _row_warnings(predictions: Sequence[Json]) -> Iterator[Json]:
    """Yield one warning for each code and column, however many rows have it."""
    firsts, counts = dict[Any, tuple[int, Json]](), Counter[Any]()
    for row, prediction in enumerate(predictions, 1):
        for warning in prediction.get("warnings", ()):
            key = warning["code"], warning.get("column")
            firsts.setdefault(key, (row, warning))
            counts[key] += 1
    for key, (row, warning) in firsts.items():
        others = f" and {counts[key] - 1:,} more" if counts[key] > 1 else ""
        yield warning | {"message": f"Row {row}{others}: {warning['message']}"}


def as_columns(
    predictions: Sequence[Json], classes: Mapping[str, Any], options: Json, *, may_mix: bool
) -> dict[str, list[Any]]:
    """Lay the predictions out under the names that a scored dataset has. `classes` maps each to its value.

    If some labels are actions and not classes, all labels stay text, unless a column `may_mix` types.
    """
    posteriors = [each.get("posteriors", {}) for each in predictions]
    labels: list[Any] = [each.get("label") for each in predictions]
    if may_mix or {*labels} <= {*classes, None}:
        labels = [classes.get(label, label) for label in labels]
    columns = {"predicted_label": labels}
    if options.get("top") is None:
        columns |= {f"p_{label}": [own.get(label) for own in posteriors] for label in classes}
    else:
        ranked = [list(own.items()) for own in posteriors]
        for rank in range(min(options["top"], len(classes))):
            columns[f"class_{rank + 1}"] = [classes[own[rank][0]] if own else None for own in ranked]
            columns[f"probability_{rank + 1}"] = [own[rank][1] if own else None for own in ranked]
    reasons = [each.get("reasons", []) for each in predictions]
    for rank in range(options.get("reasons") or 0):
        columns[f"reason_{rank + 1}"] = [own[rank]["feature"] if rank < len(own) else None for own in reasons]
    if any("id" in each for each in predictions):
        columns["id"] = [each.get("id") for each in predictions]
    if options.get("on_error") == "row":
        columns["error"] = [each.get("error", {}).get("detail") for each in predictions]
    return columns
