"""Predictions for any number of rows, and their form as columns."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from oddsmith_client._batches import batches
from oddsmith_client._errors import warn
from oddsmith_client._options import Json
from oddsmith_client._session import Session
from oddsmith_client._tables import Rows


async def predict_in_batches(session: Session, path: str, rows: Rows, options: Json) -> list[Json]:
    """The model that answers the first batch answers them all, though another is promoted meanwhile."""
    predictions, notices = list[Json](), dict[str, Json]()
    for batch in batches(rows):
        reply = await batch.post(session, f"{path}/predict", options)
        for unread in filter(None, (each.get("error") for each in reply["predictions"])):
            unread["detail"] = batch.renumbered(unread["detail"])
        path = f"/models/{reply['model']}"
        predictions += reply["predictions"]
        notices |= {notice["message"]: notice for notice in reply["warnings"]}
    warn([*notices.values(), *_row_warnings(predictions)])
    return predictions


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


def as_columns(predictions: Sequence[Json], classes: Sequence[str], options: Json) -> dict[str, list[Any]]:
    """Under the names that a scored dataset has."""
    posteriors = [each.get("posteriors", {}) for each in predictions]
    columns = {"predicted_label": [each.get("label") for each in predictions]}
    if options.get("top") is None:
        columns |= {f"p_{label}": [own.get(label) for own in posteriors] for label in classes}
    else:
        ranked = [list(own.items()) for own in posteriors]
        for rank in range(min(options["top"], len(classes))):
            columns[f"class_{rank + 1}"] = [own[rank][0] if own else None for own in ranked]
            columns[f"probability_{rank + 1}"] = [own[rank][1] if own else None for own in ranked]
    reasons = [each.get("reasons", []) for each in predictions]
    for rank in range(options.get("reasons") or 0):
        columns[f"reason_{rank + 1}"] = [own[rank]["feature"] if rank < len(own) else None for own in reasons]
    if any("id" in each for each in predictions):
        columns["id"] = [each.get("id") for each in predictions]
    if options.get("on_error") == "row":
        columns["error"] = [each.get("error", {}).get("detail") for each in predictions]
    return columns
