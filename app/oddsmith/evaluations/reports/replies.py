"""A report and a chart as replies, each under a policy that lets it load nothing."""

from fastapi import Response
from fastapi.responses import HTMLResponse

from oddsmith.drawing.markup import hash_source
from oddsmith.drawing.replies import NOTHING, security_headers, svg_reply
from oddsmith.engine.metrics.catalogue import METRICS
from oddsmith.evaluations.reports.charts import Chart, draw
from oddsmith.evaluations.reports.markup import TEMPLATES, asset
from oddsmith.evaluations.reports.report import Report
from oddsmith.evaluations.reports.slider import READINGS

STYLE = asset("base.css") + asset("report.css")
SCRIPT = asset("slider.js")
# The page repeats this, since a saved file has no headers. Its one image is an empty icon.
POLICY = f"{NOTHING}; img-src data:; style-src {hash_source(STYLE)}; script-src {hash_source(SCRIPT)}"


def report_reply(report: Report) -> Response:
    page = TEMPLATES.get_template("report.html").render(
        vars(report),
        policy=POLICY,
        style=STYLE,
        script=SCRIPT,
        catalogue=METRICS,
        readings=READINGS,
        draw=draw,
    )
    saved_as = {"Content-Disposition": f'inline; filename="{report.evaluation.id}.html"'}
    return HTMLResponse(page, headers=security_headers(f"{POLICY}; frame-ancestors 'self'") | saved_as)


def chart_reply(chart: Chart) -> Response:
    return svg_reply(draw(chart, standalone=True))
