"""The parts of a report that the console shows too."""

from markupsafe import Markup

from oddsmith.service.evaluations.data import EvaluationData
from oddsmith.service.evaluations.reports.charts import draw
from oddsmith.service.evaluations.reports.curve_charts import POINTS_ON_A_CURVE
from oddsmith.service.evaluations.reports.hand_off import hand_off
from oddsmith.service.evaluations.reports.markup import TEMPLATES
from oddsmith.service.evaluations.reports.report import matrix_of
from oddsmith.service.evaluations.schemas import Evaluation


def sections(evaluation: Evaluation, data: EvaluationData) -> dict[str, Markup]:
    """Each is empty where the evaluation has none. They need `sections.css`."""
    context = {
        "evaluation": evaluation,
        "matrix": matrix_of(evaluation),
        "hand_off": hand_off(data, POINTS_ON_A_CURVE),
        "draw": draw,
    }
    names = "gate", "segments", "hand_off"
    return {name: Markup(TEMPLATES.get_template(f"report/{name}.html").render(context)) for name in names}
