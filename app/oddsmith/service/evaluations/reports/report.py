"""Gathers what a report shows. Its size depends on neither the rows nor, past a page of them, the classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from oddsmith.service.db.database import Database
from oddsmith.service.db.naming import Origin, source
from oddsmith.service.evaluations import curves, listing, service
from oddsmith.service.evaluations.data import EvaluationData, EvaluationMetadata
from oddsmith.service.evaluations.reports import curl, figures
from oddsmith.service.evaluations.reports.charts import Chart
from oddsmith.service.evaluations.reports.curve_charts import POINTS_ON_A_CURVE, curve_charts, curves_of
from oddsmith.service.evaluations.reports.hand_off import HandOff, hand_off
from oddsmith.service.evaluations.reports.matrix import Cell, MatrixLayout
from oddsmith.service.evaluations.reports.mistakes import Mistakes, worst_mistakes
from oddsmith.service.evaluations.reports.slider import Slider, slider
from oddsmith.service.evaluations.schemas import ConfusionList, Evaluation, GainsBin
from oddsmith.service.evaluations.storage import read_data

CONFUSIONS_SHOWN = 10
GAINS_BINS = 10


@dataclass(frozen=True)
class Matrix:
    grid: MatrixLayout
    cells: list[list[Cell]]
    right: int
    set_aside: int
    """Given an extra action."""
    shares: list[list[Cell]] | None
    """Each cell's share of the weight, if the metrics are weighted."""


@dataclass(frozen=True)
class Report:
    evaluation: Evaluation
    metadata: EvaluationMetadata
    server: str
    dataset: Origin
    model: Origin | None
    classes: list[str]
    """Those that there is room to show."""
    matrix: Matrix | None
    slider: Slider | None
    charts: dict[str, Chart]
    spreads: dict[str, list[float]]
    """By metric, its value in each split that has one."""
    learning: list[Chart]
    mistakes: Mistakes
    confusions: ConfusionList | None
    gains: list[GainsBin]
    hand_off: HandOff | None
    command: str


def build_report(database: Database, evaluation_id: str, server: str) -> Report:
    """`server` is the address, ending in a slash, that the commands shown will call."""
    evaluation = service.describe_evaluation(database, evaluation_id)
    data = read_data(database, evaluation_id)
    metadata, matrix = data.metadata, matrix_of(evaluation)
    shown = shown_classes(evaluation, matrix)
    sliding = slider(data, POINTS_ON_A_CURVE)
    overall = ("accuracy" if data.rule.loss is None else "mean_loss", "auc", "log_loss")
    by_side = ("f1",) if metadata.positive is None else ("sensitivity", "specificity")
    learning = [figures.learning(evaluation.learning_curve or (), name) for name in overall]
    has_pairs = matrix is not None and len(metadata.labels) > 2
    charts, gains = curve_charts(curves_of(evaluation, data, shown)), _gains(data)
    if sliding is not None:
        charts |= {name: replace(charts[name], marker=True) for name in ("roc", "precision")}
    if gains:
        charts["gains"] = figures.gains(gains)
    return Report(
        evaluation=evaluation,
        metadata=metadata,
        server=server,
        dataset=source(database, evaluation.dataset),
        model=source(database, evaluation.model) if evaluation.model else None,
        classes=[metadata.classes[class_index] for class_index in shown],
        matrix=matrix,
        slider=sliding,
        charts=charts,
        spreads=_spreads(evaluation, [overall[0], "balanced_accuracy", *by_side, *overall[1:]]),
        learning=[chart for chart in learning if chart is not None],
        mistakes=worst_mistakes(database, evaluation, data),
        confusions=listing.confusions(evaluation, CONFUSIONS_SHOWN, 0) if has_pairs else None,
        gains=gains,
        hand_off=hand_off(data, POINTS_ON_A_CURVE),
        command=curl.command(evaluation, metadata, server),
    )


def matrix_of(evaluation: Evaluation) -> Matrix | None:
    if (stored := evaluation.confusion_matrix) is None:
        return None
    counts, classes = np.array(stored.counts), len(evaluation.classes)
    grid = MatrixLayout.fitting(classes, stored.actual, stored.predicted, counts)
    shares = None if stored.weights is None else grid.shares(np.array(stored.weights))
    return Matrix(
        grid, grid.cells(counts), int(counts[:, :classes].trace()), int(counts[:, classes:].sum()), shares
    )


def shown_classes(evaluation: Evaluation, matrix: Matrix | None) -> list[int]:
    return list(range(len(evaluation.classes))) if matrix is None else matrix.grid.named_classes


def _gains(data: EvaluationData) -> list[GainsBin]:
    positive = data.metadata.positive
    if positive is None or not (data.experiment.has_scores and data.experiment.can_rank):
        return []
    return [each for each in curves.gains(data, GAINS_BINS).bins if each.lift is not None]


def _spreads(evaluation: Evaluation, names: Sequence[str]) -> dict[str, list[float]]:
    found = {
        name: [value for split in evaluation.splits or () if (value := split.metrics[name]) is not None]
        for name in names
    }
    return {name: values for name, values in found.items() if len(values) > 1}
