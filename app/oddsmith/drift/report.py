"""A drift check as one page of HTML."""

from fastapi import Response

from oddsmith.db.database import Database
from oddsmith.db.naming import source
from oddsmith.drawing.markup import environment
from oddsmith.drawing.replies import document_reply
from oddsmith.drift.figures import by_concern, by_largest_shift, drift_charts
from oddsmith.drift.service import describe_drift_check
from oddsmith.evaluations.reports.charts import draw
from oddsmith.evaluations.reports.markup import REPORT_STYLE

FEATURES_SHOWN = 20
CLASSES_SHOWN = 10
PERIODS_SIDE_BY_SIDE = 10

TEMPLATES = environment(__package__)


def report_reply(database: Database, check_id: str) -> Response:
    check = describe_drift_check(database, check_id)
    recent = check.periods[::-1][:PERIODS_SIDE_BY_SIDE]
    return document_reply(
        TEMPLATES.get_template("drift.html"),
        check.id,
        REPORT_STYLE,
        check=check,
        model=source(database, check.model),
        dataset=check.dataset and source(database, check.dataset),
        reference=source(database, check.reference),
        charts={chart.title: draw(chart) for chart in drift_charts(check)},
        names=by_largest_shift(check)[:FEATURES_SHOWN],
        classes=by_concern(check)[:CLASSES_SHOWN],
        recent=[(period, {each.name: each for each in period.features}) for period in recent],
    )
