"""An evaluation's most confident mistakes, with the cells that they were made on."""

from contextlib import suppress
from typing import NamedTuple

from oddsmith.errors import NotFoundError
from oddsmith.service.datasets.storage import open_dataset
from oddsmith.service.db.catalog import MODELS
from oddsmith.service.db.database import Database
from oddsmith.service.evaluations import listing
from oddsmith.service.evaluations.data import EvaluationData
from oddsmith.service.evaluations.requests import PredictionQuery
from oddsmith.service.evaluations.schemas import EvaluatedRow, Evaluation
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.export import JsonCell
from oddsmith.tabular.schema import match_names

SHOWN = 10
# Under repeats, one row may be the worst many times over.
SEARCHED = 500
MOST_COLUMNS = 15


class Mistakes(NamedTuple):
    """`cells` are by row, and None if the dataset has been deleted."""

    rows: list[EvaluatedRow]
    cells: dict[int, dict[str, JsonCell]] | None = None
    more_columns: int = 0


def worst_mistakes(database: Database, evaluation: Evaluation, data: EvaluationData) -> Mistakes:
    """A report is passed around, so it shows only the columns that the model could use, text first."""
    query = PredictionQuery(evaluation.confusion_matrix is not None or None, "worst")
    worst: dict[int, EvaluatedRow] = {}
    for each in listing.page(data, SEARCHED if data.outcomes.repeat.any() else SHOWN, 0, query).items:
        worst.setdefault(each.row, each)
    rows = list(worst.values())[:SHOWN]
    with suppress(NotFoundError):
        dataset = open_dataset(database, evaluation.dataset)
        left_out = evaluation.target, *((evaluation.recipe and evaluation.recipe.exclude) or ())
        own = dict.fromkeys(dataset.names)
        wanted = {*match_names(_features(database, evaluation) or own, own).values()}
        wanted -= {*match_names(left_out, own).values()}
        columns = [each for each in dataset.columns if each.name in wanted and type_of(each).is_scalar]
        names = [each.name for each in sorted(columns, key=lambda each: each.type != "text")[:MOST_COLUMNS]]
        return Mistakes(
            rows, dataset.rows_at(sorted(each.row for each in rows), names), len(columns) - len(names)
        )
    return Mistakes(rows)


def _features(database: Database, evaluation: Evaluation) -> list[str] | None:
    """None where they are not known."""
    if evaluation.model is not None:
        with suppress(NotFoundError), database.read() as connection:
            return [each["name"] for each in MODELS.find(connection, evaluation.model).summary["features"]]
    return None if evaluation.recipe is None else evaluation.recipe.features
