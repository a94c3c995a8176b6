"""Predictions for any number of rows, and their form as columns."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from oddsmith_client._batches import batches
from oddsmith_client._errors import OddsmithError, warn
from oddsmith_client._options import Json
from oddsmith_client._session import Session
from oddsmith_client._tables import Rows

_SPELLS_A_VALUE = re.compile(r"true|false|-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?(e[+-]?[0-9]{1,2})?", re.I | re.A)


async def predict_in_batches(
    session: Session, path: str, rows: Rows, options: Json
) -> tuple[str, list[Json]]:
    """Return the path of the model that answered, and its predictions.

    The model that answers the first batch answers them all, though another is promoted meanwhile.
    """
    predictions, notices = list[Json](), dict[str, Json]()
    for batch in batches(rows):
        reply = await batch.post(session, f"{path}/predict", options)
        for unread in filter(None, (each.get("error") for each in reply["predictions"])):
            unread["detail"] = batch.renumbered(unread["detail"])
        path = f"/models/{reply['model']}"
        predictions += reply["predictions"]
        notices |= {notice["message"]: notice for notice in reply["warnings"]}
    warn([*notices.values(), *_row_warnings(predictions)])
    return path, predictions


async def labels_of(session: Session, path: str, predictions: Sequence[Json]) -> dict[str, Any]:
    """Return each class with its value, which has the type that the target's cells had."""
    classes = [*dict.fromkeys(label for each in predictions for label in each.get("posteriors", ()))]
    model: Json = {"classes": classes}
    if all(map(_SPELLS_A_VALUE.fullmatch, classes)):
        with suppress(OddsmithError):  # a key may be allowed only to predict, and then the spelling decides
            model = await session.call("GET", path)
    classes = model["classes"]
    if model.get("label_type") == "text" or not all(map(_SPELLS_A_VALUE.fullmatch, classes)):
        return {label: label for label in classes}
    values = json.loads(f"[{','.join(classes)}]".lower())
    as_floats = any(isinstance(value, float) for value in values)
    return {label: float(value) if as_floats else value for label, value in zip(classes, values, strict=True)}


def _row_warnings(predictions: Sequence[Json]) -> Iterator[Json]:
    """One for each code and column, however many rows have it."""
    firsts, counts = dict[Any, tuple[int, Json]](), Counter[Any]()
    for row, prediction in enumerate(predictions, 1):
        for notice in prediction.get("warnings", ()):
            key = notice["code"], notice.get("column")
            firsts.setdefault(key, (row, notice))
            counts[key] += 1
    for key, (row, notice) in firsts.items():
        others = f" and {counts[key] - 1:,} more" if counts[key] > 1 else ""
        yield notice | {"message": f"Row {row}{others}: {notice['message']}"}


def as_columns(
    predictions: Sequence[Json], classes: Mapping[str, Any], options: Json, *, may_mix: bool
) -> dict[str, list[Any]]:
    """Lay the predictions out under the names that a scored dataset has. `classes` has each one's value.

    Unless a column `may_mix` types, labels stay text where a hand-off's name is among them.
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
