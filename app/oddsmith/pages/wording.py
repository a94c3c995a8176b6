"""The templates' filters: stored values as a person would write them."""

import json
import math
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

_TITLES = {
    "auc": "AUC",
    "naive_bayes": "Naive Bayes",
    "test": "Test set",
    "predictions": "Outside predictions",
    "train": "Training",
    "score": "Scoring",
    "delong": "DeLong",
    "mcnemar": "McNemar",
    "paired_t": "Paired t",
    "corrected_t": "Corrected t",
}


def title(code: str) -> str:
    return _TITLES.get(code) or code.replace("_", " ").capitalize()


def count(number: int, noun: str = "", plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or (noun and noun + 's')}".rstrip()


def figure(value: float | None) -> str:
    """A metric, to three decimals."""
    if value is None:
        return "\N{EN DASH}"
    return _with_minus(f"{value:.3f}" if abs(value) < 1000 else f"{value:.4g}")


def weight(value: float) -> str:
    """Log-odds, to two decimals."""
    return f"{value:.2f}" if value < 100 else quantity(value)


def quantity(value: float) -> str:
    """A number of any size, to about four digits."""
    if math.isinf(value):
        return "\N{INFINITY}"
    return _with_minus(f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}")


def short(text: object, longest: int = 60) -> str:
    whole = str(text)
    return whole if len(whole) <= longest else whole[: longest - 1] + "…"


def exact(value: object) -> str:
    """As JSON in ASCII, for an attribute: HTML would change some characters of the text itself."""
    return json.dumps(value)


def indented(value: object) -> str:
    plain = value.model_dump(mode="json", exclude_none=True) if isinstance(value, BaseModel) else value
    return json.dumps(plain, indent=2, ensure_ascii=False)


def setting(value: object) -> str:
    """One entry of a dataset's `read_as`."""
    if isinstance(value, list):
        return short(", ".join(value), 200) or "none"
    marks = {",": "comma", ";": "semicolon", "\t": "tab", " ": "spaces", ".": "point", "": "none"}
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "none" if value is None else marks.get(str(value)) or short(value)


def _with_minus(number: str) -> str:
    return number.replace("-", "\N{MINUS SIGN}")


FILTERS: dict[str, Callable[..., Any]] = {
    "titled": title,
    "counted": count,
    "figure": figure,
    "weight": weight,
    "quantity": quantity,
    "short": short,
    "exact": exact,
    "indented": indented,
    "setting": setting,
}
