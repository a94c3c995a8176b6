"""A check's periods as charts on a time axis."""

from collections.abc import Iterator, Sequence
from datetime import date

from oddsmith.service.drawing.axes import Axis
from oddsmith.service.drawing.wording import shortened
from oddsmith.service.drift.schemas import ClassDrift, DriftCheck
from oddsmith.service.evaluations.reports.charts import Chart, Series

_FEATURES_DRAWN = 4
_MOST_DOTS = 60


def by_largest_shift(check: DriftCheck) -> list[str]:
    """The features, by the most that each did in any period."""
    largest: dict[str, tuple[float, float]] = {}
    for period in check.periods:
        for each in period.features:
            largest[each.name] = max(
                largest.get(each.name, (0, 0)), (abs(each.log_odds_shift or 0), each.psi)
            )
    return sorted(largest, key=largest.__getitem__, reverse=True)


def by_concern(check: DriftCheck) -> list[int]:
    """Order the classes' places: those with most alarms first, then the most surprising and the rarest."""

    def concern(periods: Sequence[ClassDrift]) -> tuple[int, float, float]:
        alarms = sum(each.drifted + each.worse_than_expected for each in periods)
        return alarms, max(each.surprise for each in periods), -periods[0].reference_share

    concerns = list(map(concern, zip(*(period.classes for period in check.periods), strict=True)))
    return sorted(range(len(concerns)), key=concerns.__getitem__, reverse=True)


def drift_charts(check: DriftCheck) -> list[Chart]:
    """None for a single period, which has no course to show."""
    if len(check.periods) < 2:
        return []
    periods, names = check.periods, by_largest_shift(check)[:_FEATURES_DRAWN]
    features = [{each.name: each for each in period.features} for period in periods]
    days = [date.fromisoformat(period.start or "") for period in periods]

    def chart(
        title: str, unit: str, lines: Sequence[tuple[str, Sequence[float | None]]], *, from_zero: bool = True
    ) -> Iterator[Chart]:
        drawn = [
            Series(label, points, dotted=len(points) <= _MOST_DOTS)
            for label, values in lines
            if (
                points := [
                    (day.toordinal(), value)
                    for day, value in zip(days, values, strict=True)
                    if value is not None
                ]
            )
        ]
        if drawn:
            heights = [height for series in drawn for _, height in series.points] + [0] * from_zero
            yield Chart(
                title,
                Axis.of_dates(f"{check.period} from".capitalize(), days),
                Axis.covering(unit, heights),
                drawn,
            )

    def against_expected(name: str) -> list[tuple[str, Sequence[float | None]]]:
        actual = [period.fair_metrics.get(name) for period in periods]
        return [("Expected", [getattr(period.expected, name) for period in periods]), ("Actual", actual)]

    def of_a_class(at: int) -> Iterator[Chart]:
        own = [period.classes[at] for period in periods]
        label = f"\N{LEFT DOUBLE QUOTATION MARK}{shortened(own[0].label, 24)}\N{RIGHT DOUBLE QUOTATION MARK}"
        counts = (
            ("Expected", [check.promised(each, at) for each in periods]),
            ("Observed", [each.observed for each in own]),
        )
        yield from chart(f"Outcomes of {label}", "Labelled rows", counts)
        shares = (
            ("Reference", [each.reference_share for each in own]),
            ("Period", [each.share for each in own]),
        )
        yield from chart(f"Share of {label}", "Mean posterior", shares)

    shifts = [(name, [each[name].log_odds_shift for each in features]) for name in names]
    indexes = [(name, [each[name].psi for each in features]) for name in names]
    return [
        *(each for at in by_concern(check)[:1] for each in of_a_class(at)),
        *chart(
            "What moved the scores",
            "Shift in mean log-odds",
            [("All columns", [each.log_odds_shift for each in periods]), *shifts],
        ),
        *chart("How far the rows moved", "PSI", [("Scores", [each.score_psi for each in periods]), *indexes]),
        *chart("Accuracy", "Accuracy", against_expected("accuracy"), from_zero=False),
        *chart("AUC", "AUC", against_expected("auc"), from_zero=False),
        *chart(
            "Rows",
            "Rows",
            [
                ("All", [each.row_count for each in periods]),
                ("Labelled", [each.labelled_rows for each in periods]),
            ],
        ),
    ]
