"""The jobs that make a model: training, updating and importing."""

from typing import NamedTuple, Self

from oddsmith.classifier import training, updating
from oddsmith.classifier.leakage.overlap import hash_labelled_rows
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.persistence.serialising import read_export
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.rules import Decision
from oddsmith.classifier.table import Table
from oddsmith.errors import InvalidInputError
from oddsmith.service.compute.tables import open_table
from oddsmith.service.datasets.storage import StoredDataset
from oddsmith.service.db.catalog import DATASETS, MODELS, WriteConflictError
from oddsmith.service.encoders.store import StoredEncoders
from oddsmith.service.jobs.attempt import Attempt, JobKind, RefPayload
from oddsmith.service.models import evidence
from oddsmith.service.models.adding import adding, promotion_of_child
from oddsmith.service.models.promotion import Evidence
from oddsmith.service.models.schemas import ImportOptions, TrainPayload, TrainRequest, UpdateRequest
from oddsmith.service.models.store import load_classifier
from oddsmith.service.models.versions import TrainedOn, Version, live_version


class _Inherited(NamedTuple):
    """What a request leaves for its name's live version to say."""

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
        add(options.name, Evidence(), options.promote)


TRAIN = JobKind("train", _train, dataset="dataset", model="name", target="target")
UPDATE = JobKind("update", _update, model="ref", is_self_contained=True)
IMPORT = JobKind("import", _import, model="name", is_self_contained=True)
