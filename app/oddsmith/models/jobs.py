"""The jobs that make a model: training, updating and importing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from sqlalchemy import Connection

from oddsmith.classifier import training, updating
from oddsmith.classifier.recipe import Recipe
from oddsmith.classifier.rules import Decision
from oddsmith.classifier.serialising import read_export
from oddsmith.classifier.trained import Classifier
from oddsmith.compute.tables import open_table
from oddsmith.datasets.storage import open_dataset
from oddsmith.db.catalog import MODELS, Entry, OvertakenError
from oddsmith.errors import InvalidInputError, NotFoundError, Notice, quoted
from oddsmith.jobs.attempt import Attempt, JobKind
from oddsmith.models.schemas import ImportOptions, ModelSummary, TrainRequest, UpdateOrder
from oddsmith.models.store import load_classifier, write_model


class _Legacy(NamedTuple):
    """What a request leaves for its name's live version to say, and what that version predicts."""

    decision: Decision | None = None
    positive_class: str | None = None
    target: str | None = None


def _train(request: TrainRequest, attempt: Attempt) -> None:
    dataset = open_dataset(attempt.database, request.dataset)
    with attempt.database.read() as connection:
        legacy = _legacy(request, partial(MODELS.find, connection))
    recipe = request.changed(decision=request.decision or legacy.decision)
    try:
        with open_table(dataset, attempt.settings) as table:
            classifier = training.train(table, recipe, attempt.progress, legacy.positive_class)
    except InvalidInputError as error:
        inherited = {"invalid_decision": legacy.decision, "invalid_positive_class": legacy.positive_class}
        if inherited.get(error.code) is None:
            raise
        advice = 'This is from the live version: give "decision" and "positive_class" anew, or as null.'
        raise InvalidInputError(error.code, f"{error.detail} {advice}") from None
    if legacy.target not in (None, classifier.target.name):
        message = (
            f"Until now this name predicted {quoted(legacy.target)}, and this version predicts "
            f"{quoted(classifier.target.name)}. If its callers do not expect that, roll back."
        )
        classifier = replace(classifier, warnings=[*classifier.warnings, Notice("target_changed", message)])
    with _adding(attempt, classifier, dataset.id) as (connection, add):
        # Asked again, under the lock, so as not to undo a change of rule made meanwhile.
        if _legacy(request, partial(MODELS.hold, connection)).decision != legacy.decision:
            raise OvertakenError
        add(name=request.name, promote=request.promote)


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
    with _adding(attempt, after, parent.summary["dataset"], parent) as (connection, add):
        # Asked again, under the lock, so as not to undo a promotion or a deletion made meanwhile.
        is_live = bool(MODELS.hold(connection, parent.id).live)
        add(name=parent.name, promote=is_live if request.promote is None else request.promote)


def _import(options: ImportOptions, attempt: Attempt) -> None:
    with attempt.open_file() as file:
        classifier = read_export(file.read())
    with _adding(attempt, classifier, None) as (_, add):
        add(name=options.name, promote=options.promote)


TRAIN = JobKind("train", TrainRequest, _train)
UPDATE = JobKind("update", UpdateOrder, _update, is_self_contained=True)
IMPORT = JobKind("import", ImportOptions, _import, is_self_contained=True)


def _legacy(request: TrainRequest, find: Callable[[str], Entry]) -> _Legacy:
    if request.name is not None:
        with suppress(NotFoundError):
            live = Recipe.model_validate(find(request.name).summary["recipe"])
            left_out = {"decision", "positive_class"} - request.model_fields_set
            return _Legacy(target=live.target, **{field: getattr(live, field) for field in left_out})
    return _Legacy()


@contextmanager
def _adding(
    attempt: Attempt, classifier: Classifier, dataset: str | None, parent: Entry | None = None
) -> Iterator[tuple[Connection, Callable[..., None]]]:
    """The job's last transaction, and the call that makes the model visible in it."""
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
            "updatable": classifier.is_naive_bayes,
            "features": classifier.features,
            "recipe": classifier.recipe,
            "fit": classifier.fit,
            "candidates": classifier.candidates,
            "warnings": classifier.warnings,
        }
    )
    stored = summary.model_dump(mode="json") | {"drift": placement.drift}
    with attempt.finishing(MODELS.path(content.owner)) as connection:
        yield connection, partial(MODELS.add, connection, content, stored, base_id=placement.base_id)
