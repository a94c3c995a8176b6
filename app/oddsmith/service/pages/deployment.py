"""What a model's page shows of its name's recording."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from operator import attrgetter

from markupsafe import Markup
from sqlalchemy import Connection

from oddsmith.service.drawing.axes import Axis
from oddsmith.service.evaluations.reports.charts import Chart, Series, draw
from oddsmith.service.traffic.recordings import Day, RecordingSetting, count_by_day, find_setting

FEWEST_DAYS_DRAWN = 7
MOST_DAYS_DRAWN = 120


@dataclass(frozen=True)
class Traffic:
    setting: RecordingSetting
    predictions: int
    outcomes: int
    chart: Markup | None


def traffic_of(connection: Connection, name: str | None) -> Traffic | None:
    if name is None or (setting := find_setting(connection, name)) is None:
        return None
    days = count_by_day(connection, setting)
    totals = sum(day.predictions for day in days), sum(day.outcomes for day in days)
    return Traffic(setting, *totals, draw(_chart(days)) if days else None)


def _chart(days: Sequence[Day]) -> Chart:
    """A day with nothing is drawn as 0, or an outage would look like a slope."""
    by_date, last = {day.date: day for day in days}, days[-1].date
    span = min(max((last - days[0].date).days + 1, FEWEST_DAYS_DRAWN), MOST_DAYS_DRAWN)
    dates = [last - timedelta(days=back) for back in reversed(range(span))]
    shown = [by_date.get(each) or Day(each, 0, 0) for each in dates]
    series = [
        Series(label, [(day.date.toordinal(), count(day)) for day in shown], dotted=span <= 31)
        for label, count in (
            ("Predictions", attrgetter("predictions")),
            ("Outcomes received", attrgetter("outcomes")),
        )
    ]
    heights = [0, 4, *(height for each in series for _, height in each.points)]
    return Chart(
        "Traffic by day", Axis.of_dates("Day, in UTC", dates), Axis.covering("Rows", heights), series
    )
