"""A report and a chart as replies, each under a policy that lets it load nothing."""

from fastapi import Response

from oddsmith.engine.metrics.catalogue import METRICS
from oddsmith.service.drawing.markup import inline
from oddsmith.service.drawing.replies import document_reply, svg_reply
from oddsmith.service.evaluations.reports.charts import Chart, draw
from oddsmith.service.evaluations.reports.markup import REPORT_STYLE, TEMPLATES
from oddsmith.service.evaluations.reports.report import Report
from oddsmith.service.evaluations.reports.slider import READINGS

SCRIPT = inline(__package__, "slider.js")


def report_reply(report: Report) -> Response:
    return document_reply(
        TEMPLATES.get_template("report.html"),
        report.evaluation.id,
        REPORT_STYLE,
        SCRIPT,
        **vars(report),
        catalogue=METRICS,
        readings=READINGS,
        draw=draw,
    )


def chart_reply(chart: Chart) -> Response:
    return svg_reply(draw(chart, standalone=True))
