"""The job that makes a model's next version from its recipe and its dataset's newest rows."""

import io
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np
from sqlalchemy import Connection

from oddsmith.classifier.inference.matching import RowMatcher
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.retraining import retrain
from oddsmith.classifier.updating import require_labels
from oddsmith.errors import ConflictError, InvalidInputError, NotFoundError, TooLargeError, within
from oddsmith.service.compute.tables import open_table
from oddsmith.service.datasets.appending import ParentDataset, appended, read_new_rows
from oddsmith.service.datasets.storage import StoredDataset
from oddsmith.service.datasets.writing import DatasetDraft
from oddsmith.service.db.catalog import DATASETS, MODELS, Entry
from oddsmith.service.db.database import Database
from oddsmith.service.jobs.attempt import Attempt, JobKind, RefPayload
from oddsmith.service.models import evidence
from oddsmith.service.models.adding import adding, promotion_of_child
from oddsmith.service.models.schemas import RetrainRequest, Row
from oddsmith.service.models.store import load_classifier
from oddsmith.service.models.versions import NO_CORRECTIONS, TrainedOn, Version, live_version
from oddsmith.tabular.options import ReadOptions
from oddsmith.tabular.schema import find_name
from oddsmith.tabular.values.cells import find_cell

_MOST_UNKNOWN_KEYS = 1000


def retrain_queue(database: Database, ref: str, request: RetrainRequest) -> str | None:
    """With rows to add, it waits its turn among the appends to that dataset."""
    dataset = None
    if request.add:
        with suppress(NotFoundError, ConflictError), database.read() as connection:
            dataset = request.dataset or _own_dataset(connection, MODELS.find(connection, ref))
    return (dataset and DATASETS.queue_key(database, dataset)) or MODELS.queue_key(database, ref)


def _retrain(payload: RefPayload[RetrainRequest], attempt: Attempt) -> None:
    database, request = attempt.database, payload.request
    with database.read() as connection:
        parent = MODELS.find(connection, payload.ref)
        dataset_ref = request.dataset or _own_dataset(connection, parent)
        entry, live = DATASETS.find(connection, dataset_ref), live_version(connection, parent.name)
    before, dataset, grown = load_classifier(database, parent.id), StoredDataset.of(database, entry), None
    if request.add:
        base = ParentDataset.find(database, dataset_ref)
        grown = _with_rows(attempt, base, before, request)
        dataset = grown.dataset
    is_inherited = "decision" not in request.model_fields_set
    decision = before.recipe.decision if is_inherited else request.decision
    with open_table(dataset, attempt.settings) as table, _advising(is_inherited=is_inherited):
        after = retrain(before, table, decision, attempt.progress)
        version = Version.of(parent)
        rule_from = version if is_inherited else None
        found = evidence.of_training(attempt, after, dataset.id, table, live or version, rule_from)
    source, warnings = TrainedOn(dataset.id, entry.name), grown.table.warnings if grown else ()
    with adding(attempt, after, source, parent, NO_CORRECTIONS, warnings) as (connection, add):
        if grown is not None:  # so that a failure leaves neither, and a retry does not add the rows twice
            base.add_child(connection, grown)
        promote = promotion_of_child(
            connection, payload.ref, parent, request.promote, has_new_rows=grown is not None
        )
        add(parent.name, found, promote)


RETRAIN = JobKind("retrain", _retrain, dataset="request.dataset", model="ref")


def _own_dataset(connection: Connection, model: Entry) -> str:
    """A reference to the newest version of the dataset that it was trained on."""
    source = TrainedOn.of(model)
    for ref in filter(None, [source.id, source.name]):
        with suppress(NotFoundError):
            return DATASETS.find(connection, ref).name or ref
    raise ConflictError(
        "no_dataset", f'{model.reference} {source.why_absent}. Name a "dataset" to retrain it on.'
    )


def _with_rows(
    attempt: Attempt, base: ParentDataset, classifier: Classifier, request: RetrainRequest
) -> DatasetDraft:
    rows, weight, target = request.add, classifier.weight and classifier.weight.name, classifier.target.name
    lacks_weight = [find_name(weight, row) is None for row in rows] if weight else []
    if weight:
        rows = [row | {weight: 1} if lacks else row for row, lacks in zip(rows, lacks_weight, strict=True)]
    with within("add"):
        _limit_unknown_keys(rows, base)
        if request.key is None:
            require_labels(classifier, RowMatcher(classifier, [target])(rows).rows)
        else:  # a correction may leave out any cell, its label too
            require_labels(
                classifier, [{target: find_cell(row, target, classifier.classes[0])} for row in rows]
            )
        file = io.BytesIO("\n".join(map(json.dumps, rows)).encode())
        new = read_new_rows(attempt, base, file, ReadOptions(format="jsonl"), request.key)
        if weight and any(lacks_weight):  # so that a row which is replaced keeps its own
            new.table.absent[find_name(weight, new.dataset.names) or weight] = np.array(lacks_weight)
        return appended(attempt, base, new, request.key)


def _limit_unknown_keys(rows: Sequence[Row], base: ParentDataset) -> None:
    """Refuse rows that each have keys of their own, since every key would be read as a column of them all."""
    keys = {key for row in rows for key in row}
    if (unknown := len(keys) - len(base.dataset.columns)) > _MOST_UNKNOWN_KEYS:
        detail = f"The rows have at least {unknown:,} keys that the dataset lacks. Leave those out."
        raise TooLargeError("too_many_columns", f"{detail} The limit is {_MOST_UNKNOWN_KEYS:,}.")


@contextmanager
def _advising(*, is_inherited: bool) -> Iterator[None]:
    """The request has no recipe, so an error about one must say where it is from."""
    try:
        yield
    except InvalidInputError as error:
        if error.code == "invalid_decision" and is_inherited:
            advice = 'This rule is the model\'s own: give "decision" anew, or as null.'
        elif error.code in (
            "invalid_recipe",
            "unknown_column",
            "invalid_positive_class",
            "not_in_time_order",
        ):
            advice = "This is from the model's recipe. To change that, train with POST /models."
        else:
            raise
        raise InvalidInputError(error.code, f"{error.detail} {advice}") from None
