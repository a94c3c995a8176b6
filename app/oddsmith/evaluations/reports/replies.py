"""A report and a chart as replies, each under a policy that lets it load nothing."""

from fastapi import Response
from fastapi.responses import HTMLResponse

from oddsmith.engine.metrics.catalogue import METRICS
from oddsmith.evaluations.reports.charts import Chart, draw
from oddsmith.evaluations.reports.markup import TEMPLATES, asset, hash_source
from oddsmith.evaluations.reports.report import Report
from oddsmith.evaluations.reports.slider import READINGS

SVG = "image/svg+xml"
STYLE = asset("base.css") + asset("report.css")
SCRIPT = asset("slider.js")
NOTHING = "default-src 'none'; base-uri 'none'; form-action 'none'"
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
    return HTMLResponse(page, headers=_security_headers(f"{POLICY}; frame-ancestors 'self'") | saved_as)


def chart_reply(chart: Chart) -> Response:
    return Response(draw(chart, standalone=True), headers=_security_headers(NOTHING), media_type=SVG)


def _security_headers(policy: str) -> dict[str, str]:
    return {"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff"}
