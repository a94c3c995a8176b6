"""Gathers what a report shows. Its size depends on neither the rows nor, past a page of them, the classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from oddsmith.db.catalog import DATASETS, MODELS, reference_or_id
from oddsmith.db.database import Database
from oddsmith.evaluations import curves, listing, service
from oddsmith.evaluations.data import EvaluationData, EvaluationMetadata
from oddsmith.evaluations.reports import curl, figures
from oddsmith.evaluations.reports.charts import Chart
from oddsmith.evaluations.reports.figures import by_class
from oddsmith.evaluations.reports.hand_off import HandOff, hand_off
from oddsmith.evaluations.reports.matrix import Cell, Grid
from oddsmith.evaluations.reports.slider import Slider, slider
from oddsmith.evaluations.requests import PredictionQuery
from oddsmith.evaluations.schemas import ConfusionList, ConfusionMatrix, EvaluatedRow, Evaluation, GainsBin
from oddsmith.evaluations.storage import read_data

POINTS_ON_A_CURVE = 300
POINTS_ON_A_CHART = 2400
MISTAKES_SHOWN = 10
CONFUSIONS_SHOWN = 10
GAINS_BINS = 10
# Under repeats, one row may be the worst many times over.
MISTAKES_SEARCHED = 500


@dataclass(frozen=True)
class Matrix:
    grid: Grid
    cells: list[list[Cell]]
    right: int
    set_aside: int
    """Given an extra action."""


@dataclass(frozen=True)
class Report:
    evaluation: Evaluation
    metadata: EvaluationMetadata
    server: str
    dataset: str
    model: str | None
    classes: list[str]
    """Those that there is room to show."""
    matrix: Matrix | None
    slider: Slider | None
    charts: dict[str, Chart]
    spreads: dict[str, list[float]]
    """By metric, its value in each split that has one."""
    learning: list[Chart]
    mistakes: list[EvaluatedRow]
    confusions: ConfusionList | None
    gains: list[GainsBin]
    hand_off: HandOff | None
    command: str


def build_report(database: Database, evaluation_id: str, server: str) -> Report:
    """`server` is the address, ending in a slash, that the commands shown will call."""
    evaluation = service.describe_evaluation(database, evaluation_id)
    data = read_data(database, evaluation_id)
    metadata, stored = data.metadata, evaluation.confusion_matrix
    matrix = None if stored is None else _matrix(stored, len(metadata.classes))
    shown = list(range(len(metadata.classes))) if matrix is None else matrix.grid.named_classes
    sliding = slider(data, POINTS_ON_A_CURVE)
    overall = ("accuracy" if data.rule.loss is None else "mean_loss", "auc", "log_loss")
    by_side = ("f1",) if metadata.positive is None else ("sensitivity", "specificity")
    learning = [figures.learning(evaluation.learning_curve or (), name) for name in overall]
    has_pairs = stored is not None and len(metadata.labels) > 2
    charts, gains = _charts(evaluation, data, shown, has_slider=sliding is not None), _gains(data)
    if gains:
        charts["gains"] = figures.gains(gains)
    return Report(
        evaluation=evaluation,
        metadata=metadata,
        server=server,
        dataset=reference_or_id(database, DATASETS, evaluation.dataset),
        model=evaluation.model and reference_or_id(database, MODELS, evaluation.model),
        classes=[metadata.classes[class_index] for class_index in shown],
        matrix=matrix,
        slider=sliding,
        charts=charts,
        spreads=_spreads(evaluation, [overall[0], "balanced_accuracy", *by_side, *overall[1:]]),
        learning=[chart for chart in learning if chart is not None],
        mistakes=_mistakes(data, has_labels=matrix is not None),
        confusions=listing.confusions(evaluation, CONFUSIONS_SHOWN, 0) if has_pairs else None,
        gains=gains,
        hand_off=hand_off(data, POINTS_ON_A_CURVE),
        command=curl.command(evaluation, metadata, server),
    )


def _matrix(stored: ConfusionMatrix, classes: int) -> Matrix:
    counts = np.array(stored.counts)
    grid = Grid.fitting(classes, stored.actual, stored.predicted, counts)
    return Matrix(grid, grid.cells(counts), int(counts[:, :classes].trace()), int(counts[:, classes:].sum()))


def _charts(
    evaluation: Evaluation, data: EvaluationData, shown: list[int], *, has_slider: bool
) -> dict[str, Chart]:
    if not data.experiment.has_scores:
        return {}
    only = shown if data.metadata.positive is None else [data.metadata.positive]
    points = min(POINTS_ON_A_CURVE, POINTS_ON_A_CHART // len(only))
    rocs, precisions = zip(*curves.roc_and_precision_recall(evaluation, data, points, only), strict=True)
    roc, precision = figures.roc(by_class(rocs)), figures.precision_recall(by_class(precisions))
    charts = {"roc": replace(roc, marker=has_slider), "precision": replace(precision, marker=has_slider)}
    if data.outcomes.log_posteriors is not None:
        charts["reliability"] = figures.calibration(by_class(curves.calibration(data, only).curves))
    return charts


def _gains(data: EvaluationData) -> list[GainsBin]:
    positive = data.metadata.positive
    if positive is None or not data.experiment.has_scores or not (data.outcomes.actual == positive).any():
        return []
    return curves.gains(data, GAINS_BINS).bins


def _spreads(evaluation: Evaluation, names: Sequence[str]) -> dict[str, list[float]]:
    found = {
        name: [value for split in evaluation.splits or () if (value := split.metrics[name]) is not None]
        for name in names
    }
    return {name: values for name, values in found.items() if len(values) > 1}


def _mistakes(data: EvaluationData, *, has_labels: bool) -> list[EvaluatedRow]:
    searched = MISTAKES_SEARCHED if data.outcomes.repeat.any() else MISTAKES_SHOWN
    worst: dict[int, EvaluatedRow] = {}
    for each in listing.page(data, searched, 0, PredictionQuery(has_labels or None, "worst")).items:
        worst.setdefault(each.row, each)
    return list(worst.values())[:MISTAKES_SHOWN]
