"""The jobs that make a model: training, updating and importing."""

from contextlib import suppress

from oddsmith.classifier import training, updating
from oddsmith.classifier.recipe import Recipe
from oddsmith.classifier.serialising import read_export
from oddsmith.classifier.trained import Classifier
from oddsmith.compute.tables import open_table
from oddsmith.datasets.storage import open_dataset
from oddsmith.db.catalog import MODELS, Entry
from oddsmith.db.database import Database
from oddsmith.errors import InvalidInputError, NotFoundError
from oddsmith.jobs.attempt import Attempt, JobKind
from oddsmith.models.schemas import ImportOptions, ModelSummary, TrainRequest, UpdateOrder
from oddsmith.models.store import load_classifier, write_model


def _train(request: TrainRequest, attempt: Attempt) -> None:
    dataset = open_dataset(attempt.database, request.dataset)
    live, given = _live_recipe(attempt.database, request.name), request.model_fields_set
    inherits_rule = live is not None and "decision" not in given
    recipe = request.changed(decision=live.decision) if live and inherits_rule else request.changed()
    positive = live.positive_class if live and "positive_class" not in given else None
    try:
        with open_table(dataset, attempt.settings) as table:
            classifier = training.train(table, recipe, attempt.progress, positive)
    except InvalidInputError as error:
        is_inherited = {"invalid_decision": inherits_rule, "invalid_positive_class": positive is not None}
        if not is_inherited.get(error.code):
            raise
        advice = 'This is from the live version: give "decision" and "positive_class" anew, or as null.'
        raise InvalidInputError(error.code, f"{error.detail} {advice}") from None
    _finish(attempt, classifier, request.name, dataset.id, promote=request.promote)


def _update(order: UpdateOrder, attempt: Attempt) -> None:
    request = order.request
    with attempt.database.read() as connection:
        parent = MODELS.find(connection, order.ref)
    classifier = load_classifier(attempt.database, parent.id)
    decision = request.decision if "decision" in request.model_fields_set else classifier.recipe.decision
    if request.learn or request.forget:
        classifier = updating.update(classifier, request.learn, request.forget)
    classifier = updating.with_decision(classifier, decision)
    _finish(
        attempt, classifier, parent.name, parent.summary["dataset"], promote=request.promote, parent=parent
    )


def _import(options: ImportOptions, attempt: Attempt) -> None:
    with attempt.open_file() as file:
        classifier = read_export(file.read())
    _finish(attempt, classifier, options.name, None, promote=options.promote)


TRAIN = JobKind("train", TrainRequest, _train)
UPDATE = JobKind("update", UpdateOrder, _update, is_self_contained=True)
IMPORT = JobKind("import", ImportOptions, _import, is_self_contained=True)


def _live_recipe(database: Database, name: str | None) -> Recipe | None:
    if name is not None:
        with suppress(NotFoundError), database.read() as connection:
            return Recipe.model_validate(MODELS.find(connection, name).summary["recipe"])
    return None


def _finish(
    attempt: Attempt,
    classifier: Classifier,
    name: str | None,
    dataset: str | None,
    *,
    promote: bool | None,
    parent: Entry | None = None,
) -> None:
    content = attempt.draft(MODELS.new_id())
    placement = write_model(attempt.database, content, classifier, parent)
    described = {
        field: getattr(classifier, field) for field in ModelSummary.model_fields if hasattr(classifier, field)
    }
    summary = ModelSummary.model_validate(
        described
        | {
            "dataset": dataset,
            "parent": parent and parent.id,
            "target": classifier.target.name,
            "updatable": classifier.is_naive_bayes,
        }
    )
    with attempt.finishing(MODELS.path(content.owner)) as connection:
        if parent is not None:
            # Asked again, under the lock, so as not to undo a promotion or a deletion made meanwhile.
            parent = MODELS.hold(connection, parent.id)
            promote = parent.live if promote is None else promote
        stored = summary.model_dump(mode="json") | {"drift": placement.drift}
        MODELS.add(connection, content, stored, name=name, promote=bool(promote), base_id=placement.base_id)
