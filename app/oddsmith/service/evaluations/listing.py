"""An evaluation's predictions, and the classes that it confused, are listed here a page at a time."""

from collections.abc import Sequence

import numpy as np

from oddsmith.classifier.recipe.rules import require_label
from oddsmith.classifier.table import find_column
from oddsmith.engine.arrays import Bools, Floats, Ints, largest
from oddsmith.engine.decisions import Threshold
from oddsmith.engine.metrics.losses import log_losses
from oddsmith.errors import ConflictError, NotFoundError
from oddsmith.service.datasets.storage import open_dataset
from oddsmith.service.db.database import Database
from oddsmith.service.evaluations.data import EvaluationData, no_labels_error
from oddsmith.service.evaluations.requests import PredictionQuery
from oddsmith.service.evaluations.schemas import (
    Confusion,
    ConfusionList,
    EvaluatedRow,
    EvaluatedRowList,
    Evaluation,
)
from oddsmith.tabular.options import option_items


def predictions(data: EvaluationData, limit: int, offset: int, query: PredictionQuery) -> EvaluatedRowList:
    chosen = data.experiment.actions(data.rule)
    wanted = np.flatnonzero(_matching(data, chosen, query))
    total = len(wanted)
    if query.order == "worst":
        confidence = _confidence_in_actual(data)[wanted]
        wanted = wanted[largest(-confidence, offset + limit)]
    items = _rows(data, chosen, wanted[offset : offset + limit], query.top)
    return EvaluatedRowList(items=items, total=total)


def add_cells(
    database: Database, dataset_id: str | None, items: Sequence[EvaluatedRow], columns: str
) -> None:
    """Give each prediction its row's cells in `columns`, which are names with commas between them."""
    if dataset_id is None:
        detail = 'A test on traffic keeps no cells. Leave out "columns", or test on a dataset of the traffic.'
        raise ConflictError("no_dataset", detail)
    try:
        dataset = open_dataset(database, dataset_id)
        names = [find_column(dataset, name, "columns").name for name in option_items("columns", columns)]
        cells = dataset.rows_at(sorted({item.row for item in items}), list(dict.fromkeys(names)))
    except NotFoundError:
        detail = f'The dataset {dataset_id} has been deleted, and its cells with it. Leave out "columns".'
        raise ConflictError("dataset_deleted", detail) from None
    for item in items:
        item.cells = cells[item.row]


def confusions(evaluation: Evaluation, limit: int, offset: int) -> ConfusionList:
    """List which class was taken for which, the commonest first. An extra action counts as no mistake."""
    matrix, classes = evaluation.confusion_matrix, len(evaluation.classes)
    if matrix is None:
        raise no_labels_error("a list of confusions")
    counts = np.array(matrix.counts)[:, :classes]
    np.fill_diagonal(counts[:classes], 0)
    cells = np.argwhere(counts)[np.argsort(-counts[counts > 0], kind="stable")]
    items = [
        Confusion(actual=matrix.actual[row], predicted=matrix.predicted[column], count=counts[row, column])
        for row, column in cells[offset : offset + limit].tolist()
    ]
    return ConfusionList(items=items, total=len(cells))


def _matching(data: EvaluationData, chosen: Ints | None, query: PredictionQuery) -> Bools:
    """Mark the predictions that pass the query's filters. An extra action never counts as `wrong`."""
    actual, metadata = data.outcomes.actual, data.metadata
    matches = np.ones(len(actual), bool)
    if query.actual is not None:
        matches &= actual == require_label(query.actual, metadata.labels, "actual")
    if query.label is not None:
        if chosen is None:
            raise no_labels_error('"label"')
        matches &= chosen == require_label(query.label, metadata.actions, "label")
    if query.wrong is not None:
        if chosen is None:
            raise no_labels_error('"wrong"')
        matches &= ((chosen != actual) & (chosen < len(metadata.classes))) == query.wrong
    return matches


def _confidence_in_actual(data: EvaluationData) -> Floats:
    """Return how far each prediction leans towards the actual class. Without scores, all get 0."""
    outcomes = data.outcomes
    if outcomes.log_posteriors is not None:
        return -log_losses(outcomes.log_posteriors, outcomes.actual)
    if outcomes.score is None:
        return np.zeros(len(outcomes))
    with np.errstate(over="ignore"):
        cut = data.rule.cut if isinstance(data.rule, Threshold) else np.median(outcomes.score)
        above = outcomes.score - cut
    return np.where(outcomes.actual == data.metadata.positive, above, -above)


def _rows(data: EvaluationData, chosen: Ints | None, places: Ints, top: int | None) -> list[EvaluatedRow]:
    outcomes, classes = data.outcomes, data.metadata.classes
    labels, actions = data.metadata.labels, data.metadata.actions
    rows = []
    for place in places.tolist():
        split = 0 if outcomes.split is None else outcomes.split[place]
        posteriors = None
        if outcomes.log_posteriors is not None:
            given = outcomes.posteriors
            own = np.exp(outcomes.log_posteriors[:, place]) if given is None else given[:, place]
            shown = range(len(classes)) if top is None else np.argsort(-own, kind="stable")[:top].tolist()
            posteriors = {classes[at]: float(own[at]) for at in shown}
        row = EvaluatedRow(
            row=outcomes.rows[place],
            repeat=outcomes.repeat[split],
            fold=outcomes.fold[split],
            actual=labels[outcomes.actual[place]],
            label=None if chosen is None else actions[chosen[place]],
            posteriors=posteriors,
            score=None if outcomes.score is None else outcomes.score[place],
            weight=None if outcomes.weights is None else outcomes.weights[place],
        )
        rows.append(row)
    return rows
