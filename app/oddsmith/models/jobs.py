"""The jobs that make a model: training, updating and importing."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from oddsmith.classifier import training, updating
from oddsmith.classifier.leakage.overlap import hash_labelled_rows
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.persistence.serialising import read_export
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.rules import Decision
from oddsmith.classifier.reports import FitReport
from oddsmith.classifier.table import Table
from oddsmith.compute.tables import open_table
from oddsmith.datasets.storage import StoredDataset
from oddsmith.db.catalog import DATASETS, MODELS, Entry, WriteConflictError
from oddsmith.encoders.store import StoredEncoders
from oddsmith.errors import InvalidInputError, NotFoundError
from oddsmith.jobs.attempt import Attempt, JobKind
from oddsmith.jobs.queue import Subject
from oddsmith.models import succession
from oddsmith.models.adding import TrainedOn, adding, follows_the_live, rows_for_updates
from oddsmith.models.schemas import ImportOptions, TrainOrder, TrainRequest, UpdateOrder
from oddsmith.models.store import load_classifier

# An update of fewer rows than this share mostly leaves much the same fit.
_ANOTHER_FIT = 0.1


class _Inherited(NamedTuple):
    """What a request leaves for its name's live version to say."""

    decision: Decision | None = None
    positive_class: str | None = None


def _train(request: TrainOrder, attempt: Attempt) -> None:
    with attempt.database.read() as connection:
        entry = DATASETS.find(connection, request.dataset)
        inherited = _inherited(request, partial(MODELS.find, connection))
    recipe = request.changed(decision=request.decision or inherited.decision)
    with open_table(
        StoredDataset.of(attempt.database, entry), attempt.settings, request.default_encoder
    ) as table:
        classifier = _trained(table, recipe, inherited, attempt)
        rows = rows_for_updates(attempt, request.name, table)
    with adding(attempt, classifier, TrainedOn(entry.id, entry.name)) as (connection, add):
        # Asked again, under the lock, so as not to undo a change of rule made meanwhile.
        if _inherited(request, partial(MODELS.find_for_update, connection)).decision != inherited.decision:
            raise WriteConflictError
        add(
            request.name,
            promote=request.promote,
            has_updates_of=partial(succession.holds_updates, rows),
            warnings=succession.inherited(inherited.decision),
        )


def _trained(table: Table, recipe: Recipe, inherited: _Inherited, attempt: Attempt) -> Classifier:
    try:
        return training.train(table, recipe, attempt.progress, inherited.positive_class)
    except InvalidInputError as error:
        causes = {
            "invalid_decision": inherited.decision,
            "invalid_positive_class": inherited.positive_class,
        }
        if causes.get(error.code) is None:
            raise
        advice = 'This is from the live version: give "decision" and "positive_class" anew, or as null.'
        raise InvalidInputError(error.code, f"{error.detail} {advice}") from None


def _update(order: UpdateOrder, attempt: Attempt) -> None:
    request = order.request
    with attempt.database.read() as connection:
        parent = MODELS.find(connection, order.ref)
    before = after = load_classifier(attempt.database, parent.id)
    if request.learn or request.forget:
        after = updating.update(before, request.learn, request.forget)
    is_given = "decision" in request.model_fields_set
    decision = request.decision if is_given else updating.inherited_decision(before, after)
    after = updating.with_decision(after, decision)
    is_large = len(request.learn) + len(request.forget) > _ANOTHER_FIT * before.row_count
    is_another_fit = not is_given and (is_large or succession.moves_the_flagged_share(before, after))
    warnings = succession.inherited(decision) if is_another_fit else []
    learned, forgotten = (hash_labelled_rows(after, rows) for rows in (request.learn, request.forget))
    rows = succession.after_update(parent, learned, forgotten)

    def has_updates_of(live: Entry) -> bool:
        return live.id == parent.id or succession.shares_updates(rows, live)

    with adding(attempt, after, TrainedOn.of(parent), parent, rows) as (connection, add):
        is_live = follows_the_live(connection, order.ref, parent)
        promote = is_live if request.promote is None else request.promote
        add(parent.name, promote=promote, has_updates_of=has_updates_of, warnings=warnings)


def _import(options: ImportOptions, attempt: Attempt) -> None:
    with attempt.open_file() as file:
        classifier = read_export(file.read())
    if classifier.encoder is not None:
        StoredEncoders(database=attempt.database).require(classifier.encoder)

    def has_updates_of(live: Entry) -> bool:
        """An export does not say which rows it learned, but one that has as many may well have them."""
        is_updated = classifier.fit_report == FitReport(None, None)
        return not len(succession.learned_rows(live)) or (
            is_updated and classifier.row_count >= live.summary["row_count"]
        )

    with adding(attempt, classifier, TrainedOn()) as (_, add):
        add(options.name, promote=options.promote, has_updates_of=has_updates_of)


def _train_subject(order: TrainOrder) -> Subject:
    return Subject(order.dataset, order.name, order.target)


def _update_subject(order: UpdateOrder) -> Subject:
    return Subject(model=order.ref)


def _import_subject(options: ImportOptions) -> Subject:
    return Subject(model=options.name)


TRAIN = JobKind("train", TrainOrder, _train, _train_subject)
UPDATE = JobKind("update", UpdateOrder, _update, _update_subject, is_self_contained=True)
IMPORT = JobKind("import", ImportOptions, _import, _import_subject, is_self_contained=True)


def _inherited(request: TrainRequest, find: Callable[[str], Entry]) -> _Inherited:
    if request.name is not None:
        with suppress(NotFoundError):
            live = Recipe.model_validate(find(request.name).summary["recipe"])
            left_out = {"decision", "positive_class"} - request.model_fields_set
            return _Inherited(**{field: getattr(live, field) for field in left_out})
    return _Inherited()
