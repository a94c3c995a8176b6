"""The report's templates and stylesheets."""

from oddsmith.engine.metrics.catalogue import TITLES
from oddsmith.service.drawing.markup import environment, inline

# The console has the first too, and a drift check's report both.
SHARED_STYLE = inline(__package__, "base.css", "sections.css")
REPORT_STYLE = SHARED_STYLE + inline(__package__, "report.css")

TEMPLATES = environment(__package__)
TEMPLATES.globals["titles"] = TITLES
TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
