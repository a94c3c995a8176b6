"""The templates' filters: stored values as a person would write them."""

import json
import math
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

from oddsmith.drawing.wording import number, shortened
from oddsmith.engine.metrics.catalogue import TITLES

_TITLES = TITLES | {
    "naive_bayes": "Naive Bayes",
    "test": "Test set",
    "predictions": "Outside predictions",
    "train": "Training",
    "score": "Scoring",
    "retrain": "Retraining",
    "select": "Selection",
    "delong": "DeLong",
    "mcnemar": "McNemar",
    "paired_t": "Paired t",
    "corrected_t": "Corrected t",
}


def title(code: str) -> str:
    return _TITLES.get(code) or code.replace("_", " ").capitalize()


def count(amount: int, noun: str = "") -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}" if noun else f"{amount:,}"


def weight(value: float) -> str:
    """Log-odds, to two decimals."""
    return f"{value:.2f}" if value < 100 else quantity(value)


def quantity(value: float) -> str:
    """A number of any size, to about four digits."""
    if math.isinf(value):
        return "\N{INFINITY}"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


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
    """One entry of a dataset's `read_as`."""
    if isinstance(value, list):
        return short(", ".join(value), 200) or "none"
    marks = {",": "comma", ";": "semicolon", "\t": "tab", " ": "spaces", ".": "point", "": "none"}
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "none" if value is None else marks.get(str(value)) or short(value)


FILTERS: dict[str, Callable[..., Any]] = {
    "titled": title,
    "counted": count,
    "figure": number,
    "weight": weight,
    "quantity": quantity,
    "short": short,
    "exact": exact,
    "indented": indented,
    "setting": setting,
}
