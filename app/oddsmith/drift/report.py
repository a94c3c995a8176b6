"""A drift check as one page of HTML."""

from fastapi import Response
from fastapi.responses import HTMLResponse

from oddsmith.db.catalog import DATASETS, MODELS, reference_or_id
from oddsmith.db.database import Database
from oddsmith.drawing import wording
from oddsmith.drawing.markup import environment, hash_source
from oddsmith.drawing.replies import NOTHING, security_headers
from oddsmith.drift.figures import by_largest_shift, drift_charts
from oddsmith.drift.service import describe_drift_check
from oddsmith.evaluations.reports.charts import draw
from oddsmith.evaluations.reports.markup import asset

FEATURES_SHOWN = 20
PERIODS_SIDE_BY_SIDE = 10

STYLE = asset("base.css") + asset("report.css")
# The page repeats this, since a saved file has no headers. Its one image is an empty icon.
POLICY = f"{NOTHING}; img-src data:; style-src {hash_source(STYLE)}"

TEMPLATES = environment(__package__)
TEMPLATES.filters.update(
    number=wording.number, signed=wording.signed, counted=wording.count, shortened=wording.shortened
)


def report_reply(database: Database, check_id: str) -> Response:
    check = describe_drift_check(database, check_id)
    recent = check.periods[::-1][:PERIODS_SIDE_BY_SIDE]
    page = TEMPLATES.get_template("drift.html").render(
        check=check,
        model=reference_or_id(database, MODELS, check.model),
        dataset=check.dataset and reference_or_id(database, DATASETS, check.dataset),
        reference=reference_or_id(database, DATASETS, check.reference),
        charts={chart.title: draw(chart) for chart in drift_charts(check)},
        names=by_largest_shift(check)[:FEATURES_SHOWN],
        recent=[(period, {each.name: each for each in period.features}) for period in recent],
        policy=POLICY,
        style=STYLE,
    )
    saved_as = {"Content-Disposition": f'inline; filename="{check.id}.html"'}
    return HTMLResponse(page, headers=security_headers(f"{POLICY}; frame-ancestors 'self'") | saved_as)
