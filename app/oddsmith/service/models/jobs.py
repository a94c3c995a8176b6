"""Runs the jobs that make a model: training, updating, importing and retraining."""

import io
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple, Self

import numpy as np
from sqlalchemy import Connection

from oddsmith.classifier import training, updating
from oddsmith.classifier.inference.matching import RowMatcher
from oddsmith.classifier.leakage.overlap import hash_labelled_rows
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.persistence.serialising import read_export
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.rules import Decision
from oddsmith.classifier.table import Table
from oddsmith.classifier.training import retrain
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
from oddsmith.service.models.adding import adding, promotion_of_child
from oddsmith.service.models.promotion import PromotionEvidence
from oddsmith.service.models.schemas import (
    ImportOptions,
    RetrainRequest,
    Row,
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


class _Inherited(NamedTuple):
    """This holds the live version's value of each of these fields that a training request left out."""

    decision: Decision | None = None
    positive_class: str | None = None

    @classmethod
    def of(cls, request: TrainRequest, live: Version | None) -> Self:
        left_out = set(cls._fields) - request.model_fields_set
        return cls() if live is None else cls(**{field: getattr(live, field) for field in left_out})


def _train(request: TrainPayload, attempt: Attempt) -> None:
    with attempt.database.read() as connection:
        entry, live = DATASETS.find(connection, request.dataset), live_version(connection, request.name)
    inherited = _Inherited.of(request, live)
    recipe = request.changed(decision=request.decision or inherited.decision)
    with open_table(
        StoredDataset.of(attempt.database, entry), attempt.settings, request.default_encoder
    ) as table:
        classifier = _trained(table, recipe, inherited, attempt, check_signal=live is not None)
        rule_from = live if inherited.decision else None
        found = evidence.of_training(attempt, classifier, entry.id, table, live, rule_from)
    with adding(attempt, classifier, TrainedOn(entry.id, entry.name)) as (connection, add):
        # The rule is read again under the lock, so as not to undo a change of it that was made meanwhile.
        MODELS.lock(connection)
        if _Inherited.of(request, live_version(connection, request.name)).decision != inherited.decision:
            raise WriteConflictError
        add(request.name, found, request.promote)


def _trained(
    table: Table, recipe: Recipe, inherited: _Inherited, attempt: Attempt, *, check_signal: bool
) -> Classifier:
    """Train a classifier. An error about a field that was inherited says where that came from."""
    try:
        return training.train(
            table, recipe, attempt.progress, inherited.positive_class, check_signal=check_signal
        )
    except InvalidInputError as error:
        causes = {
            "invalid_decision": inherited.decision,
            "invalid_positive_class": inherited.positive_class,
        }
        if causes.get(error.code) is None:
            raise
        advice = 'This is from the live version: give "decision" and "positive_class" anew, or as null.'
        raise InvalidInputError(error.code, f"{error.detail} {advice}") from None


def _update(payload: RefPayload[UpdateRequest], attempt: Attempt) -> None:
    request = payload.request
    with attempt.database.read() as connection:
        parent = MODELS.find(connection, payload.ref)
    before = after = load_classifier(attempt.database, parent.id)
    if request.learn or request.forget:
        after = updating.update(before, request.learn, request.forget)
    is_given = "decision" in request.model_fields_set
    decision = request.decision if is_given else updating.inherited_decision(before, after)
    after = updating.with_decision(after, decision)
    version = Version.of(parent)
    found = evidence.of_update(before, after, version, request)
    learned, forgotten = (hash_labelled_rows(after, rows) for rows in (request.learn, request.forget))
    corrections = version.corrections.followed_by(learned, forgotten)
    with adding(attempt, after, version.trained_on, parent, corrections) as (connection, add):
        add(parent.name, found, promotion_of_child(connection, payload.ref, parent, request.promote))


def _import(options: ImportOptions, attempt: Attempt) -> None:
    with attempt.open_file() as file:
        classifier = read_export(file.read())
    if classifier.encoder is not None:
        StoredEncoders(database=attempt.database).require(classifier.encoder)
    with adding(attempt, classifier, TrainedOn()) as (_, add):
        add(options.name, PromotionEvidence(), options.promote)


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
    with open_table(dataset, attempt.settings) as table, _citing_the_models_recipe(is_inherited=is_inherited):
        after = retrain(before, table, decision, attempt.progress)
        version = Version.of(parent)
        rule_from = version if is_inherited else None
        found = evidence.of_training(attempt, after, dataset.id, table, live or version, rule_from)
    source, warnings = TrainedOn(dataset.id, entry.name), grown.table.warnings if grown else ()
    with adding(attempt, after, source, parent, NO_CORRECTIONS, warnings) as (connection, add):
        if grown is not None:  # in the model's transaction, so that a retry does not add the rows twice
            base.add_child(connection, grown)
        promote = promotion_of_child(
            connection, payload.ref, parent, request.promote, has_new_rows=grown is not None
        )
        add(parent.name, found, promote)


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
    """Check the rows of `add`, and draft the dataset's next version with them."""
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
        if weight and any(lacks_weight):  # so that a row which is replaced keeps its old weight
            new.table.absent[find_name(weight, new.dataset.names) or weight] = np.array(lacks_weight)
        return appended(attempt, base, new, request.key)


def _limit_unknown_keys(rows: Sequence[Row], base: ParentDataset) -> None:
    """Refuse rows with too many keys that the dataset lacks, since each key would become a whole column."""
    keys = {key for row in rows for key in row}
    if (unknown := len(keys) - len(base.dataset.columns)) > _MOST_UNKNOWN_KEYS:
        detail = f"The rows have at least {unknown:,} keys that the dataset lacks. Leave those out."
        raise TooLargeError("too_many_columns", f"{detail} The limit is {_MOST_UNKNOWN_KEYS:,}.")


@contextmanager
def _citing_the_models_recipe(*, is_inherited: bool) -> Iterator[None]:
    """Add to an error about a recipe that it is the model's own, since a retraining's request has none."""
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


TRAIN = JobKind("train", _train, dataset="dataset", model="name", target="target")
UPDATE = JobKind("update", _update, model="ref", is_self_contained=True)
IMPORT = JobKind("import", _import, model="name", is_self_contained=True)
RETRAIN = JobKind("retrain", _retrain, dataset="request.dataset", model="ref")
