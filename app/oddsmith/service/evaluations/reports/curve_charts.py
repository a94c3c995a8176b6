"""The ROC, precision-recall and calibration charts, for the report and the console."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from oddsmith.service.evaluations import curves
from oddsmith.service.evaluations.data import EvaluationData
from oddsmith.service.evaluations.reports import figures
from oddsmith.service.evaluations.reports.charts import Chart, in_the_same_colours
from oddsmith.service.evaluations.schemas import CalibrationCurve, Evaluation, PrecisionRecallCurve, RocCurve

POINTS_ON_A_CURVE = 300
POINTS_ON_A_CHART = 2400


class ClassCurves(NamedTuple):
    roc: RocCurve
    precision_recall: PrecisionRecallCurve
    calibration: CalibrationCurve | None


def curves_of(evaluation: Evaluation, data: EvaluationData, classes: Sequence[int]) -> dict[str, ClassCurves]:
    """By label, of these classes or else of the positive one. Labels alone have none."""
    if not data.experiment.has_scores:
        return {}
    only = classes if data.metadata.positive is None else [data.metadata.positive]
    points = min(POINTS_ON_A_CURVE, POINTS_ON_A_CHART // len(only))
    has_posteriors = data.outcomes.log_posteriors is not None
    calibrations = figures.by_class(curves.calibration(data, only).curves if has_posteriors else ())
    return {
        roc.class_: ClassCurves(roc, precision_recall, calibrations.get(roc.class_))
        for roc, precision_recall in curves.roc_and_precision_recall(evaluation, data, points, only)
    }


def curve_charts(found: Mapping[str, ClassCurves]) -> dict[str, Chart]:
    """The keys of `found` label its lines."""
    if not found:
        return {}
    charts = {
        "roc": figures.roc({key: each.roc for key, each in found.items()}),
        "precision": figures.precision_recall({key: each.precision_recall for key, each in found.items()}),
    }
    if calibrations := {key: each.calibration for key, each in found.items() if each.calibration}:
        charts["reliability"] = figures.calibration(calibrations)
    return dict(zip(charts, in_the_same_colours(list(charts.values())), strict=True))
