"""Three jobs here make a model: training, updating and importing."""

from typing import Any

from oddsmith.classifier import updating
from oddsmith.classifier.leakage.overlap import hash_labelled_rows
from oddsmith.classifier.persistence.serialising import read_export
from oddsmith.classifier.training import train
from oddsmith.errors import InvalidInputError, advising
from oddsmith.service.compute.tables import open_table
from oddsmith.service.datasets.storage import StoredDataset
from oddsmith.service.db.catalog import DATASETS, MODELS, WriteConflictError
from oddsmith.service.encoders.store import StoredEncoders
from oddsmith.service.jobs.attempt import Attempt, JobKind, RefPayload
from oddsmith.service.models import evidence
from oddsmith.service.models.adding import ModelDraft, promotion_of_child
from oddsmith.service.models.promotion import PromotionEvidence
from oddsmith.service.models.schemas import (
    ImportOptions,
    TrainPayload,
    TrainRequest,
    UpdateRequest,
)
from oddsmith.service.models.store import load_classifier
from oddsmith.service.models.versions import TrainedOn, Version, live_version

_FROM_THE_LIVE_VERSION = (
    'This is from the live version: give "decision" and "positive_class" anew, or as null.'
)


def _train(request: TrainPayload, attempt: Attempt) -> None:
    with attempt.database.read() as connection:
        entry, live = DATASETS.find(connection, request.dataset), live_version(connection, request.name)
    rule, positive = (_inherited(field, request, live) for field in ("decision", "positive_class"))
    recipe = request.changed(decision=request.decision or rule)
    dataset = StoredDataset.of(attempt.database, entry)
    inherited = {"invalid_decision": rule, "invalid_positive_class": positive}
    with open_table(dataset, attempt.settings, request.default_encoder) as table:
        with advising(_FROM_THE_LIVE_VERSION, [code for code in inherited if inherited[code] is not None]):
            classifier = train(table, recipe, attempt.progress, positive, check_signal=live is not None)
        found = evidence.of_training(
            attempt, classifier, TrainedOn(entry.id), table, live, live if rule else None
        )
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
    version = Version(parent)
    if request.learn or request.forget:
        after = updating.update(before, request.learn, request.forget)
    is_given = "decision" in request.model_fields_set
    decision = request.decision if is_given else updating.inherited_decision(before, after)
    after = updating.with_decision(after, decision)
    found = evidence.of_update(before, after, version, request)
    learned, forgotten = (hash_labelled_rows(after, rows) for rows in (request.learn, request.forget))
    corrections = version.corrections.followed_by(learned, forgotten)
    if before.recipe.half_life and len(corrections.forgotten):
        raise InvalidInputError(
            "not_updatable",
            'Under a "half_life" the training rows have lost some weight, so only rows that an update taught '
            "can be forgotten. Correct the dataset or the outcome, and retrain.",
        )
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


TRAIN = JobKind("train", _train, dataset="dataset", model="name", target="target", has_recipe=True)
UPDATE = JobKind("update", _update, model="ref", has_recipe=True, is_self_contained=True)
IMPORT = JobKind("import", _import, model="name", is_self_contained=True)
