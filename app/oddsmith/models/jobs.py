"""The jobs that make a model: training, updating and importing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import Connection

from oddsmith.classifier import training, updating
from oddsmith.classifier.leakage.overlap import HashedTable, hash_labelled_rows
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.persistence.serialising import read_export
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.rules import Decision
from oddsmith.classifier.reports import FitReport
from oddsmith.classifier.table import Table
from oddsmith.compute.tables import open_table
from oddsmith.datasets.storage import open_dataset
from oddsmith.db.catalog import MODELS, Entry, WriteConflictError
from oddsmith.engine.arrays import Ints
from oddsmith.errors import InvalidInputError, NotFoundError, Notice
from oddsmith.jobs.attempt import Attempt, JobKind
from oddsmith.models import succession
from oddsmith.models.schemas import ImportOptions, ModelSummary, TrainRequest, UpdateOrder
from oddsmith.models.store import load_classifier, write_model

# An update of fewer rows than this share mostly leaves much the same fit.
_ANOTHER_FIT = 0.1


class _Legacy(NamedTuple):
    """What a request leaves for its name's live version to say."""

    decision: Decision | None = None
    positive_class: str | None = None


def _train(request: TrainRequest, attempt: Attempt) -> None:
    dataset = open_dataset(attempt.database, request.dataset)
    with attempt.database.read() as connection:
        legacy = _legacy(request, partial(MODELS.find, connection))
    recipe = request.changed(decision=request.decision or legacy.decision)
    with open_table(dataset, attempt.settings) as table:
        classifier = _trained(table, recipe, legacy, attempt)
        rows = _rows_for_updates(attempt, request.name, table)
    with _adding(attempt, classifier, dataset.id) as (connection, add):
        # Asked again, under the lock, so as not to undo a change of rule made meanwhile.
        if _legacy(request, partial(MODELS.find_for_update, connection)).decision != legacy.decision:
            raise WriteConflictError
        losses = _losses(connection, request.name, classifier, partial(succession.holds_updates, rows))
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


def _rows_for_updates(attempt: Attempt, name: str | None, table: Table) -> Ints:
    """The table's hashes as the live version reads it, if it has learned rows to look for among them."""
    # It may be deleted meanwhile, or be unable to read this table, which then does not hold its rows.
    with suppress(NotFoundError, InvalidInputError):
        with attempt.database.read() as connection:
            live = None if name is None else MODELS.find(connection, name)
        if live is not None and len(succession.learned_rows(live)):
            return HashedTable.of(table, load_classifier(attempt.database, live.id)).labelled
    return succession.NO_ROWS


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

    with _adding(attempt, after, parent.summary["dataset"], parent, rows) as (connection, add):
        # Asked again, under the lock, so as not to undo a promotion or a deletion made meanwhile.
        is_live = bool(MODELS.find_for_update(connection, parent.id).live)
        warnings += _losses(connection, parent.name, after, has_updates_of)
        add(parent.name, is_live if request.promote is None else request.promote, warnings)


def _import(options: ImportOptions, attempt: Attempt) -> None:
    with attempt.open_file() as file:
        classifier = read_export(file.read())

    def has_updates_of(live: Entry) -> bool:
        """An export does not say which rows it learned, but one that has as many may well have them."""
        is_updated = classifier.fit_report == FitReport(None, None)
        return not len(succession.learned_rows(live)) or (
            is_updated and classifier.row_count >= live.summary["row_count"]
        )

    with _adding(attempt, classifier, None) as (connection, add):
        add(options.name, options.promote, _losses(connection, options.name, classifier, has_updates_of))


TRAIN = JobKind("train", TrainRequest, _train)
UPDATE = JobKind("update", UpdateOrder, _update, is_self_contained=True)
IMPORT = JobKind("import", ImportOptions, _import, is_self_contained=True)


def _legacy(request: TrainRequest, find: Callable[[str], Entry]) -> _Legacy:
    if request.name is not None:
        with suppress(NotFoundError):
            live = Recipe.model_validate(find(request.name).summary["recipe"])
            left_out = {"decision", "positive_class"} - request.model_fields_set
            return _Legacy(**{field: getattr(live, field) for field in left_out})
    return _Legacy()


def _losses(
    connection: Connection, name: str | None, new: Classifier, has_updates_of: Callable[[Entry], bool]
) -> list[Notice]:
    if name is not None:
        with suppress(NotFoundError):
            live = MODELS.find_for_update(connection, name)
            return list(
                succession.losses(live, new.target.name, new.classes, has_its_updates=has_updates_of(live))
            )
    return []


@contextmanager
def _adding(
    attempt: Attempt,
    classifier: Classifier,
    dataset: str | None,
    parent: Entry | None = None,
    learned_rows: Ints | None = None,
) -> Iterator[tuple[Connection, Callable[[str | None, bool, list[Notice]], None]]]:
    """The job's last transaction, and the call that makes the model visible in it.

    That takes a name, whether to promote it, and warnings about its place among the name's versions.
    Those are no part of the classifier, so that neither an export nor an update carries them on.
    """
    content = attempt.draft(MODELS.new_id())
    placement = write_model(attempt.database, content, classifier, parent)
    summary = ModelSummary.model_validate(
        {
            "dataset": dataset,
            "target": classifier.target.name,
            "algorithm": classifier.algorithm,
            "classes": classifier.classes,
            "positive_class": classifier.positive_class,
            "row_count": classifier.row_count,
            "parent": parent and parent.id,
            "updatable": classifier.is_generative,
            "features": [
                {"name": name, "family": family} for name, family in classifier.used_columns.items()
            ],
            "recipe": classifier.recipe,
            "fit": classifier.fit_report,
            "candidates": classifier.candidates,
            "skipped": classifier.skipped,
            "warnings": classifier.warnings,
        }
    )
    stored: dict[str, Any] = summary.model_dump(mode="json") | {"drift": placement.drift}
    stored |= {} if learned_rows is None else succession.as_stored(learned_rows)
    with attempt.finishing(MODELS.path(content.owner)) as connection:

        def add(name: str | None, promote: bool, warnings: list[Notice]) -> None:
            warned = stored | {"warnings": [*stored["warnings"], *map(asdict, warnings)]}
            MODELS.add(connection, content, warned, name=name, promote=promote, base_id=placement.base_id)

        yield connection, add
