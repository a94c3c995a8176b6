"""The templates' filters: stored values as a person would write them."""

import json
import math
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import BaseModel

from oddsmith.classifier.recipe.rules import (
    Decision,
    MaxLikelihoodRule,
    MinConfidenceRule,
    MinLossRule,
    ThresholdRule,
)
from oddsmith.engine.metrics.catalogue import TITLES
from oddsmith.service.drawing.wording import shortened

_TITLES = TITLES | {
    "naive_bayes": "Naive Bayes",
    "test": "Test set",
    "predictions": "Outside predictions",
    "train": "Training",
    "score": "Scoring",
    "retrain": "Retraining",
    "select": "Selection",
    "traffic": "Traffic dataset",
    "delong": "DeLong",
    "mcnemar": "McNemar",
    "paired_t": "Paired t",
    "corrected_t": "Corrected t",
}


def title(code: str) -> str:
    return _TITLES.get(code) or code.replace("_", " ").capitalize()


def weight(value: float) -> str:
    """Log-odds, to two decimals."""
    return f"{value:.2f}" if value < 100 else quantity(value)


def quantity(value: float) -> str:
    """A number of any size, to about four digits."""
    if math.isinf(value):
        return "\N{INFINITY}"
    # Four digits may be a year, which takes no comma.
    return f"{value:,.0f}" if 9999.5 <= abs(value) < 1e15 else f"{value:.4g}"


def short(text: object, columns: int = 70) -> str:
    whole = str(text)
    return whole if 2 * len(whole) <= columns else shortened(whole, columns)


def exact(value: object) -> str:
    """As JSON, for the script to read back: HTML would change some characters of the text itself."""
    readable = json.dumps(value, ensure_ascii=False)
    return readable if readable.isprintable() else json.dumps(value)


def indented(recipe: BaseModel, longest: int = 20_000) -> str:
    # A learned penalty's `l2` stays null even under `exclude_none`.
    given = {
        name: value
        for name, value in recipe.model_dump(mode="json", exclude_none=True).items()
        if value is not None
    }
    whole = json.dumps(given, indent=2, ensure_ascii=False)
    return whole if len(whole) <= longest else f"{whole[:longest]}\n… The API's reply has the rest."


def setting(value: object) -> str:
    """One entry of a dataset's `read_as` or `options`."""
    marks = {",": "comma", ";": "semicolon", "\t": "tab", " ": "spaces", ".": "point", "": "none"}
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "none" if value is None else marks.get(str(value)) or short(value, 200)


def rule(decision: Decision | None, positive_class: str | None) -> str:
    """How a label is chosen, as a sentence."""
    match decision:
        case ThresholdRule(threshold=None):
            return f"“{short(positive_class)}” is given wherever its log-odds reach {decision.log_odds:.6g}."
        case ThresholdRule(threshold=float(threshold)):
            return (
                f"“{short(positive_class)}” is given wherever its probability reaches {100 * threshold:.6g}%."
            )
        case MinConfidenceRule():
            least = f"{100 * decision.confidence:.15g}%"
            action = short(decision.action)
            return f"The most probable class is given if it reaches {least}, and else “{action}”."
        case MinLossRule():
            return "The action of least expected loss is given."
        case MaxLikelihoodRule():
            return "The class under which the row is likeliest is given, whatever the priors."
    return "The most probable class is given."


def particulars(summary: Mapping[str, Any]) -> str:
    """What tells an evaluation from others of the same model and rows: its rule, weights and gate."""
    decision, gate = summary.get("decision") or {}, summary.get("gate")
    cuts = (name for name in ("threshold", "log_odds", "confidence") if decision.get(name) is not None)
    said = [f"{name.replace('_', '-')} {decision[name]:.6g}" for name in cuts]
    said += {"min_loss": ["with costs"], "max_likelihood": ["no priors"]}.get(decision.get("rule", ""), [])
    said += ["weighted"] if summary.get("weighted") else []
    return ", ".join([*said, f"gate {'passed' if gate['passed'] else 'failed'}"] if gate else said)


def set_aside(summary: Mapping[str, Any]) -> int:
    """How many of an evaluation's predictions were given an extra action in place of a class."""
    counts = summary["confusion_matrix"]["counts"] if summary["confusion_matrix"] else ()
    return sum(sum(row[len(summary["classes"]) :]) for row in counts)


FILTERS: dict[str, Callable[..., Any]] = {
    "titled": title,
    "rule": rule,
    "particulars": particulars,
    "set_aside": set_aside,
    "weight": weight,
    "quantity": quantity,
    "short": short,
    "exact": exact,
    "indented": indented,
    "setting": setting,
}
