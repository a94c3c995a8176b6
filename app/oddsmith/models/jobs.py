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
from oddsmith.models import succession
from oddsmith.models.adding import TrainedOn, adding, follows_the_live, losses_against_live, rows_for_updates
from oddsmith.models.schemas import ImportOptions, TrainOrder, TrainRequest, UpdateOrder
from oddsmith.models.store import load_classifier

# An update of fewer rows than this share mostly leaves much the same fit.
_ANOTHER_FIT = 0.1


class _Legacy(NamedTuple):
    """What a request leaves for its name's live version to say."""

    decision: Decision | None = None
    positive_class: str | None = None


def _train(request: TrainOrder, attempt: Attempt) -> None:
    with attempt.database.read() as connection:
        entry = DATASETS.find(connection, request.dataset)
        legacy = _legacy(request, partial(MODELS.find, connection))
    recipe = request.changed(decision=request.decision or legacy.decision)
    with open_table(
        StoredDataset.of(attempt.database, entry), attempt.settings, request.default_encoder
    ) as table:
        classifier = _trained(table, recipe, legacy, attempt)
        rows = rows_for_updates(attempt, request.name, table)
    with adding(attempt, classifier, TrainedOn(entry.id, entry.name)) as (connection, add):
        # Asked again, under the lock, so as not to undo a change of rule made meanwhile.
        if _legacy(request, partial(MODELS.find_for_update, connection)).decision != legacy.decision:
            raise WriteConflictError
        losses = losses_against_live(
            connection, request.name, classifier, partial(succession.holds_updates, rows)
        )
        add(request.name, request.promote, [*succession.inherited(legacy.decision), *losses])


def _trained(table: Table, recipe: Recipe, legacy: _Legacy, attempt: Attempt) -> Classifier:
    try:
        return training.train(table, recipe, attempt.progress, legacy.positive_class)
    except InvalidInputError as error:
        inherited = {"invalid_decision": legacy.decision, "invalid_positive_class": legacy.positive_class}
        if inherited.get(error.code) is None:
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
        warnings += losses_against_live(connection, parent.name, after, has_updates_of)
        add(parent.name, is_live if request.promote is None else request.promote, warnings)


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

    with adding(attempt, classifier, TrainedOn()) as (connection, add):
        add(
            options.name,
            options.promote,
            losses_against_live(connection, options.name, classifier, has_updates_of),
        )


TRAIN = JobKind("train", TrainOrder, _train)
UPDATE = JobKind("update", UpdateOrder, _update, is_self_contained=True)
IMPORT = JobKind("import", ImportOptions, _import, is_self_contained=True)


def _legacy(request: TrainRequest, find: Callable[[str], Entry]) -> _Legacy:
    if request.name is not None:
        with suppress(NotFoundError):
            live = Recipe.model_validate(find(request.name).summary["recipe"])
            left_out = {"decision", "positive_class"} - request.model_fields_set
            return _Legacy(**{field: getattr(live, field) for field in left_out})
    return _Legacy()
