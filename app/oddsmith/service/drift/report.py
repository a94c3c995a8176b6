"""A drift check as one page of HTML."""

from fastapi import Response

from oddsmith.service.db.database import Database
from oddsmith.service.db.naming import source
from oddsmith.service.drawing.markup import environment
from oddsmith.service.drawing.replies import document_reply
from oddsmith.service.drift.figures import by_concern, by_largest_shift, drift_charts
from oddsmith.service.drift.service import describe_drift_check
from oddsmith.service.evaluations.reports.charts import draw
from oddsmith.service.evaluations.reports.markup import REPORT_STYLE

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
