"""Four jobs make a model: training, updating, importing and retraining."""

import io
import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from sqlalchemy import Connection

from oddsmith.classifier import updating
from oddsmith.classifier.inference.matching import RowMatcher
from oddsmith.classifier.leakage.overlap import hash_labelled_rows
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.persistence.serialising import read_export
from oddsmith.classifier.training import retrain, train
from oddsmith.classifier.updating import require_labels
from oddsmith.errors import ConflictError, InvalidInputError, NotFoundError, TooLargeError, within
from oddsmith.service.compute.tables import open_table
from oddsmith.service.datasets.appending import ParentDataset, appended, read_new_rows
from oddsmith.service.datasets.storage import StoredDataset
from oddsmith.service.datasets.writing import DatasetDraft
from oddsmith.service.db.catalog import DATASETS, MODELS, Entry, WriteConflictError
from oddsmith.service.db.database import Database
from oddsmith.service.encoders.store import StoredEncoders
from oddsmith.service.jobs.attempt import Attempt, JobKind, RefPayload
from oddsmith.service.models import evidence
from oddsmith.service.models.adding import ModelDraft, promotion_of_child
from oddsmith.service.models.promotion import PromotionEvidence
from oddsmith.service.models.schemas import (
    ImportOptions,
    RetrainRequest,
    TrainPayload,
    TrainRequest,
    UpdateRequest,
)
from oddsmith.service.models.store import load_classifier
from oddsmith.service.models.versions import NO_CORRECTIONS, TrainedOn, Version, live_version
from oddsmith.tabular.names import find_name
from oddsmith.tabular.options import ReadOptions
from oddsmith.tabular.values.cells import find_cell

_MOST_UNKNOWN_KEYS = 1000
_RECIPE_ERRORS = "invalid_recipe", "unknown_column", "invalid_positive_class", "not_in_time_order"
_FROM_THE_LIVE_VERSION = (
    'This is from the live version: give "decision" and "positive_class" anew, or as null.'
)
_FROM_THE_RECIPE = "This is from the model's recipe. To change that, train with POST /models."
_FROM_THE_MODELS_RULE = 'This rule is the model\'s own: give "decision" anew, or as null.'


def _train(request: TrainPayload, attempt: Attempt) -> None:
    with attempt.database.read() as connection:
        entry, live = DATASETS.find(connection, request.dataset), live_version(connection, request.name)
    rule, positive = (_inherited(field, request, live) for field in ("decision", "positive_class"))
    recipe = request.changed(decision=request.decision or rule)
    dataset = StoredDataset.of(attempt.database, entry)
    inherited = {"invalid_decision": rule, "invalid_positive_class": positive}
    with open_table(dataset, attempt.settings, request.default_encoder) as table:
        with _advising(_FROM_THE_LIVE_VERSION, [code for code in inherited if inherited[code] is not None]):
            classifier = train(table, recipe, attempt.progress, positive, check_signal=live is not None)
        found = evidence.of_training(attempt, classifier, entry.id, table, live, live if rule else None)
    draft = ModelDraft(attempt, classifier, TrainedOn(entry.id, entry.name))
    with attempt.finishing(draft.path) as connection:
        # The rule is read again under the lock, so as not to undo a change of it that was made meanwhile.
        MODELS.lock(connection)
        if _inherited("decision", request, live_version(connection, request.name)) != rule:
            raise WriteConflictError
        draft.add(connection, request.name, found, request.promote)


def _inherited(field: str, request: TrainRequest, live: Version | None) -> Any:
    """Return the live version's value of a field if the request left that field out, and else None."""
    return None if live is None or field in request.model_fields_set else getattr(live, field)


def _update(payload: RefPayload[UpdateRequest], attempt: Attempt) -> None:
    request = payload.request
    parent = MODELS.get(attempt.database, payload.ref)
    before = after = load_classifier(attempt.database, parent.id)
    if request.learn or request.forget:
        after = updating.update(before, request.learn, request.forget)
    is_given = "decision" in request.model_fields_set
    decision = request.decision if is_given else updating.inherited_decision(before, after)
    after = updating.with_decision(after, decision)
    version = Version(parent)
    found = evidence.of_update(before, after, version, request)
    learned, forgotten = (hash_labelled_rows(after, rows) for rows in (request.learn, request.forget))
    corrections = version.corrections.followed_by(learned, forgotten)
    draft = ModelDraft(attempt, after, version.trained_on, parent, corrections)
    with attempt.finishing(draft.path) as connection:
        promote = promotion_of_child(connection, payload.ref, parent, request.promote)
        draft.add(connection, parent.name, found, promote)


def _import(options: ImportOptions, attempt: Attempt) -> None:
    with attempt.open_file() as file:
        classifier = read_export(file.read())
    if classifier.encoder is not None:
        StoredEncoders(database=attempt.database).require(classifier.encoder)
    draft = ModelDraft(attempt, classifier, TrainedOn())
    with attempt.finishing(draft.path) as connection:
        draft.add(connection, options.name, PromotionEvidence(), options.promote)


def retrain_queue_key(database: Database, ref: str, request: RetrainRequest) -> str | None:
    """Return the queue that a retraining waits in: its dataset's if it adds rows, and else its model's."""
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
    with (
        open_table(dataset, attempt.settings) as table,
        _advising(_FROM_THE_RECIPE, _RECIPE_ERRORS),
        _advising(_FROM_THE_MODELS_RULE, ["invalid_decision"] if is_inherited else []),
    ):
        after = retrain(before, table, decision, attempt.progress)
        version = Version(parent)
        rule_from = version if is_inherited else None
        found = evidence.of_training(attempt, after, dataset.id, table, live or version, rule_from)
    source, warnings = TrainedOn(dataset.id, entry.name), grown.table.warnings if grown else ()
    draft = ModelDraft(attempt, after, source, parent, NO_CORRECTIONS, warnings)
    with attempt.finishing(draft.path) as connection:
        if grown is not None:  # in the model's transaction, so that a retry does not add the rows twice
            base.add_child(connection, grown)
        promote = promotion_of_child(
            connection, payload.ref, parent, request.promote, has_new_rows=grown is not None
        )
        draft.add(connection, parent.name, found, promote)


def _own_dataset(connection: Connection, model: Entry) -> str:
    """Return a reference to the newest version of the dataset that a model was trained on."""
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
    """Check the rows of `request.add`, and write them into an unpublished next version of the dataset."""
    rows, weight, target = request.add, classifier.weight and classifier.weight.name, classifier.target.name
    lacks_weight = [find_name(weight, row) is None for row in rows] if weight else []
    if weight:
        rows = [row | {weight: 1} if lacks else row for row, lacks in zip(rows, lacks_weight, strict=True)]
    with within("add"):
        # Each unknown key would become a whole column.
        if (unknown := len(set().union(*rows)) - len(base.dataset.columns)) > _MOST_UNKNOWN_KEYS:
            detail = f"The rows have at least {unknown:,} keys that the dataset lacks. Leave those out."
            raise TooLargeError("too_many_columns", f"{detail} The limit is {_MOST_UNKNOWN_KEYS:,}.")
        if request.key is None:
            require_labels(classifier, RowMatcher(classifier, [target])(rows).rows)
        else:  # a correction may leave out any cell, its label too
            labels = [{target: find_cell(row, target, classifier.classes[0])} for row in rows]
            require_labels(classifier, labels)
        file = io.BytesIO("\n".join(map(json.dumps, rows)).encode())
        new = read_new_rows(attempt, base, file, ReadOptions(format="jsonl"), request.key)
        if weight and any(lacks_weight):  # so that a row which is replaced keeps its old weight
            new.table.absent[find_name(weight, new.dataset.names) or weight] = np.array(lacks_weight)
        return appended(attempt, base, new, request.key)


@contextmanager
def _advising(advice: str, codes: Collection[str]) -> Iterator[None]:
    """Append `advice` to the message of any InvalidInputError in the block that has one of these codes."""
    try:
        yield
    except InvalidInputError as error:
        if error.code not in codes:
            raise
        raise InvalidInputError(error.code, f"{error.detail} {advice}") from None


TRAIN = JobKind("train", _train, dataset="dataset", model="name", target="target")
UPDATE = JobKind("update", _update, model="ref", is_self_contained=True)
IMPORT = JobKind("import", _import, model="name", is_self_contained=True)
RETRAIN = JobKind("retrain", _retrain, dataset="request.dataset", model="ref")
