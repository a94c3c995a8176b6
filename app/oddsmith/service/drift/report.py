"""This module renders a drift check's HTML report, with charts of its periods over time."""

from collections.abc import Sequence
from datetime import date

from fastapi import Response

from oddsmith.drawing.line_chart import ChartAxis, LineChart, Series
from oddsmith.drawing.wording import shortened
from oddsmith.service.db.database import Database
from oddsmith.service.db.naming import source
from oddsmith.service.drift.schemas import ClassDrift, DriftCheck
from oddsmith.service.web.documents import document_reply

_FEATURES_SHOWN = 20
_CLASSES_SHOWN = 10
_PERIODS_SIDE_BY_SIDE = 10
_FEATURES_DRAWN = 4
_MOST_DOTS = 60


def report_reply(database: Database, check: DriftCheck, is_browsing: bool) -> Response:
    context = report_context(database, check)
    page = f"/ui/models/{check.model}/upkeep#drift" if source(database, check.model).exists else "/"
    return document_reply("drift/report.html", check.id, **context, way_back=is_browsing and page)


def report_context(database: Database, check: DriftCheck) -> dict[str, object]:
    """Return what the report's templates need. A model's card shows them too."""
    recent = check.periods[::-1][:_PERIODS_SIDE_BY_SIDE]
    return {
        "check": check,
        "model": source(database, check.model),
        "dataset": check.dataset and source(database, check.dataset),
        "reference": source(database, check.reference),
        "charts": drift_charts(check),
        "names": _features_by_shift(check)[:_FEATURES_SHOWN],
        "classes": _classes_by_concern(check)[:_CLASSES_SHOWN],
        "recent": [(period, {each.name: each for each in period.features}) for period in recent],
        "most_periods": len(check.periods),
    }


def _features_by_shift(check: DriftCheck) -> list[str]:
    """Return the features' names, by their largest shift of the log-odds in any period, and then by PSI."""
    largest: dict[str, tuple[float, float]] = {}
    for period in check.periods:
        for each in period.features:
            moved = abs(each.log_odds_shift or 0), each.psi
            largest[each.name] = max(largest.get(each.name, moved), moved)
    return sorted(largest, key=largest.__getitem__, reverse=True)


def _classes_by_concern(check: DriftCheck) -> list[int]:
    """Return the classes' indices: most alarms first, then furthest from the expected count, then rarest."""

    def concern(periods: Sequence[ClassDrift]) -> tuple[int, float, float]:
        alarms = sum(each.drifted + each.worse_than_expected for each in periods)
        return alarms, max(each.surprise for each in periods), -periods[0].reference_share

    concerns = list(map(concern, zip(*(period.classes for period in check.periods), strict=True)))
    return sorted(range(len(concerns)), key=concerns.__getitem__, reverse=True)


def drift_charts(check: DriftCheck) -> list[LineChart]:
    """Chart a check's periods over time. A check of a single period has no charts."""
    periods = check.periods
    if len(periods) < 2:
        return []
    days = [date.fromisoformat(period.start or "") for period in periods]
    time = ChartAxis.of_days(f"{check.period} from".capitalize(), days)
    charts = []

    def add(
        title: str, unit: str, *lines: tuple[str, Sequence[float | None]], from_zero: bool = True
    ) -> None:
        """Add a chart of these labelled lines, each with a value for each period, unless all are None."""
        series = []
        for label, values in lines:
            if points := [(x, y) for x, y in zip(time.includes, values, strict=True) if y is not None]:
                series.append(Series(label, points, dotted=len(points) <= _MOST_DOTS))
        if series:
            charts.append(LineChart(title, time, ChartAxis(unit, "number", [0] if from_zero else []), series))

    for at in _classes_by_concern(check)[:1]:
        own = [period.classes[at] for period in periods]
        label = f"“{shortened(own[0].label, 24)}”"
        expected = "Expected", [check.expected_count(period, at) for period in periods]
        add(f"Outcomes of {label}", "Labelled rows", expected, ("Observed", [each.observed for each in own]))
        reference = "Reference", [each.reference_share for each in own]
        add(f"Share of {label}", "Mean posterior", reference, ("Period", [each.share for each in own]))

    names = _features_by_shift(check)[:_FEATURES_DRAWN]
    features = [{each.name: each for each in period.features} for period in periods]
    shifts = [(name, [each[name].log_odds_shift for each in features]) for name in names]
    total = "All columns", [period.log_odds_shift for period in periods]
    add("What moved the scores", "Shift in mean log-odds", total, *shifts)
    indexes = [(name, [each[name].psi for each in features]) for name in names]
    add("How far the rows moved", "PSI", ("Scores", [period.score_psi for period in periods]), *indexes)

    for metric, title in (("accuracy", "Accuracy"), ("auc", "AUC")):
        expected = "Expected", [getattr(period.expected, metric) for period in periods]
        actual = "Actual", [period.fair_metrics.get(metric) for period in periods]
        add(title, title, expected, actual, from_zero=False)
    labelled = "Labelled", [period.labelled_rows for period in periods]
    add("Rows", "Rows", ("All", [period.row_count for period in periods]), labelled)
    return charts
