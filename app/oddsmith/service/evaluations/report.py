"""This module renders an evaluation's HTML report, whose size is bounded however many rows it has."""

import json
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from fastapi import Response

from oddsmith.drawing.rendering import read_scripts
from oddsmith.engine.metrics.catalogue import METRICS
from oddsmith.errors import NotFoundError
from oddsmith.service.datasets.storage import open_dataset
from oddsmith.service.db.catalog import MODELS
from oddsmith.service.db.database import Database
from oddsmith.service.db.naming import source
from oddsmith.service.evaluations import charts, curves, listing
from oddsmith.service.evaluations.data import EvaluationData, EvaluationMetadata
from oddsmith.service.evaluations.matrix import confused_pairs, matrix_of, shown_classes
from oddsmith.service.evaluations.requests import PredictionQuery
from oddsmith.service.evaluations.schemas import EvaluatedRow, Evaluation, GainsBin
from oddsmith.service.evaluations.slider import READINGS, slider
from oddsmith.service.evaluations.store import describe_evaluation, read_data
from oddsmith.service.models.versions import Version
from oddsmith.service.web.documents import document_reply
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.export import JsonCell
from oddsmith.tabular.names import match_names

_GAINS_BINS = _MISTAKES_SHOWN = 10
# With repeated splits, one row may be the worst mistake many times over, so this many are searched.
_MISTAKES_SEARCHED = 500
_MOST_COLUMNS = 15
# An earlier release behaved as if every recipe had these fields.
_OLD_DEFAULTS = {"group_column": False, "time_column": False, "duplicates": "independent"}

_SCRIPT = read_scripts("evaluations/slider.js")


def report_reply(database: Database, evaluation_id: str, server: str, is_browsing: bool) -> Response:
    """Return an evaluation's report. Its curl command calls `server`, an address that ends in a slash."""
    evaluation, data = describe_evaluation(database, evaluation_id), read_data(database, evaluation_id)
    sliding, gains, context = slider(data), _gains(data), report_context(database, evaluation, data)
    drawn = context["charts"]
    if sliding is not None:
        drawn |= {name: replace(drawn[name], marker=True) for name in ("roc", "precision")}
    if gains:
        drawn["gains"] = charts.gains(gains)
    learning = (charts.learning(evaluation.learning_curve or (), name) for name in _overall_metrics(data))
    return document_reply(
        "evaluations/report.html",
        evaluation.id,
        _SCRIPT,
        **context,
        way_back=is_browsing and f"/ui/evaluations/{evaluation.id}",
        slider=sliding,
        readings=READINGS,
        gains=gains,
        hand_off=charts.hand_off(data),
        learning=[chart for chart in learning if chart is not None],
        mistakes=_worst_mistakes(database, evaluation, data),
        command=_curl_command(evaluation, data.metadata, server),
    )


def report_context(database: Database, evaluation: Evaluation, data: EvaluationData) -> dict[str, Any]:
    """Return what the templates need for those parts of the report that a model's card shows too."""
    metadata, matrix = data.metadata, matrix_of(evaluation)
    shown, overall = shown_classes(evaluation, matrix), _overall_metrics(data)
    by_class = ("f1",) if metadata.positive is None else ("sensitivity", "specificity")
    is_multiclass = matrix is not None and len(metadata.labels) > 2
    return {
        "evaluation": evaluation,
        "metadata": metadata,
        "dataset": source(database, evaluation.dataset),
        "model": source(database, evaluation.model) if evaluation.model else None,
        "catalogue": METRICS,
        "classes": [metadata.classes[index] for index in shown],
        "matrix": matrix,
        "confusions": confused_pairs(evaluation) if is_multiclass else None,
        "charts": charts.curve_charts(curves.curves_to_draw(evaluation, data, shown)),
        "spreads": _spreads(evaluation, [overall[0], "balanced_accuracy", *by_class, *overall[1:]]),
    }


def _overall_metrics(data: EvaluationData) -> tuple[str, ...]:
    return "accuracy" if data.rule.loss is None else "mean_loss", "auc", "log_loss"


def _gains(data: EvaluationData) -> list[GainsBin]:
    positive = data.metadata.positive
    if positive is None or not (data.experiment.has_scores and data.experiment.can_rank):
        return []
    return [each for each in curves.gains(data, _GAINS_BINS).bins if each.lift is not None]


def _spreads(evaluation: Evaluation, names: Sequence[str]) -> dict[str, list[float]]:
    """Return each metric's value in each split, for the metrics that more than one split has."""
    found = {
        name: [value for split in evaluation.splits or () if (value := split.metrics[name]) is not None]
        for name in names
    }
    return {name: values for name, values in found.items() if len(values) > 1}


class _Mistakes(NamedTuple):
    rows: list[EvaluatedRow]
    cells: dict[int, dict[str, JsonCell]] | None = None
    """`cells` holds each row's cells under its number. It is None if the dataset has been deleted."""
    more_columns: int = 0


def _worst_mistakes(database: Database, evaluation: Evaluation, data: EvaluationData) -> _Mistakes:
    """Return the most confident mistakes, with their rows' cells, text first.

    A report is passed around, so it shows only the columns that the model could use.
    """
    query = PredictionQuery(wrong=None if evaluation.confusion_matrix is None else True, order="worst")
    searched = _MISTAKES_SEARCHED if data.outcomes.repeat.any() else _MISTAKES_SHOWN
    worst: dict[int, EvaluatedRow] = {}
    for each in listing.predictions(data, searched, 0, query).items:
        worst.setdefault(each.row, each)
    rows = list(worst.values())[:_MISTAKES_SHOWN]
    with suppress(NotFoundError):
        dataset = open_dataset(database, evaluation.dataset or "")
        left_out = evaluation.target, *((evaluation.recipe and evaluation.recipe.exclude) or ())
        own = dict.fromkeys(dataset.names)
        wanted = {*match_names(_feature_columns(database, evaluation) or own, own).values()}
        wanted -= {*match_names(left_out, own).values()}
        columns = [each for each in dataset.columns if each.name in wanted and type_of(each).is_scalar]
        names = [each.name for each in sorted(columns, key=lambda each: each.type != "text")[:_MOST_COLUMNS]]
        cells = dataset.rows_at(sorted(each.row for each in rows), names)
        return _Mistakes(rows, cells, len(columns) - len(names))
    return _Mistakes(rows)


def _feature_columns(database: Database, evaluation: Evaluation) -> list[str] | None:
    """Return the columns that the model or recipe used, or None if they are not known."""
    if evaluation.model is not None:
        with suppress(NotFoundError):
            return Version(MODELS.get(database, evaluation.model)).columns
    return None if evaluation.recipe is None else evaluation.recipe.features


def _curl_command(evaluation: Evaluation, metadata: EvaluationMetadata, server: str) -> str:
    """Return a shell command that makes the same evaluation again."""
    given = {name: value for name, value in _request_body(evaluation, metadata).items() if value is not None}
    lines = ",\n".join(f'  "{name}": {_printable_json(value)}' for name, value in given.items())
    return shlex.join(["curl", f"{server}evaluations/{evaluation.kind}", "-d", f"{{\n{lines}\n}}"])


def _request_body(evaluation: Evaluation, metadata: EvaluationMetadata) -> dict[str, Any]:
    stored = evaluation.model_dump(
        mode="json", include={"dataset", "model", "recipe", "resampling", "decision", "bootstrap"}
    )
    stored["by"] = list(dict.fromkeys(segment.column for segment in evaluation.segments or ())) or None
    weighted = None if metadata.allows_weights else False
    # An earlier release looked for no groups or copies, and took no class from a column's name.
    is_older, probability = metadata.allows_weights is None, metadata.probability_columns
    if is_older and isinstance(probability, str) and evaluation.positive_class is not None:
        probability = {evaluation.positive_class: probability}
    if evaluation.kind == "test":
        traffic = evaluation.traffic and evaluation.traffic.model_dump(mode="json", exclude={"name"})
        return stored | {"traffic": traffic, "weighted": weighted}
    if evaluation.kind == "predictions":
        return stored | {
            "target": evaluation.target,
            "predicted": metadata.predicted_column,
            "score": metadata.score_column,
            "probability": probability,
            "group_column": metadata.group_column,
            "weight_column": metadata.weight_column,
            "positive_class": evaluation.positive_class,
        }
    recipe = {name: value for name, value in stored["recipe"].items() if value is not None}
    if is_older:
        recipe |= {name: value for name, value in _OLD_DEFAULTS.items() if name not in recipe}
    sizes = [point.train_rows for point in evaluation.learning_curve or ()]
    return {
        "dataset": evaluation.dataset,
        **recipe,
        "resampling": stored["resampling"],
        "train_sizes": sizes or None,
        "by": stored["by"],
        "weighted": weighted if "weight_column" in recipe else None,
    }


def _printable_json(value: object) -> str:
    """Write JSON, and escape each character that a page could not show or a reader could not copy."""
    written = json.dumps(value, ensure_ascii=False)
    return "".join(letter if letter.isprintable() else json.dumps(letter)[1:-1] for letter in written)
