"""`wording` writes numbers, names and settings for a reader. Most of its functions are template filters."""

import json
import math
import os
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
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
from oddsmith.tabular.values.cells import date_at

_UNDEFINED = "—"
_TITLES = TITLES | {
    "naive_bayes": "Naive Bayes",
    "test": "Test set",
    "predictions": "Outside predictions",
    "train": "Training",
    "score": "Scoring",
    "retrain": "Retraining",
    "select": "Selection",
    "traffic": "Traffic dataset",
    "monitor": "Monitor run",
    "delong": "DeLong",
    "mcnemar": "McNemar",
    "paired_t": "Paired t",
    "corrected_t": "Corrected t",
}


def number(value: float | None) -> str:
    """Write a metric to three decimals, or to more digits if it would be rounded to 0 or 1."""
    if value is None or not math.isfinite(value):
        return _UNDEFINED
    if 0 < abs(value) < 5e-4 or abs(value) >= 1e9:
        return f"{value:.2g}"
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    for decimals in range(3, 8):
        if value >= 1 or round(value, decimals) < 1:
            return f"{value:.{decimals}f}"
    return "1.000"


def percent(share: float) -> str:
    """Write a share as a percentage, which is never rounded to 0% or to 100%."""
    if share in (0, 1):
        return f"{share:.0%}"
    if 1e-4 <= share <= 1 - 1e-4:
        # The share is rounded before it is scaled, so that it agrees with `number`.
        return f"{round(share, 3):.1%}" if 1e-3 <= share <= 1 - 1e-3 else f"{share:.2%}"
    return "<0.01%" if share < 0.5 else ">99.99%"


def signed(log_odds: float | None) -> str:
    """Write log-odds to two decimals, with a plus or a minus sign unless they round to 0."""
    if log_odds is None or math.isnan(log_odds):
        return _UNDEFINED
    size = abs(log_odds)
    digits = "\N{INFINITY}" if math.isinf(size) else f"{size:.2f}" if size < 100 else f"{size:.3g}"
    return digits if digits == "0.00" else ("+" if log_odds > 0 else "\N{MINUS SIGN}") + digits


def unsigned(log_odds: float) -> str:
    """Write log-odds that cannot be negative, such as an effect's strength, to two decimals."""
    return f"{log_odds:.2f}" if log_odds < 100 else quantity(log_odds)


def quantity(value: float) -> str:
    """Write a number of any size to about four digits."""
    if math.isinf(value):
        return "\N{INFINITY}"
    # Four digits may be a year, which takes no comma.
    return f"{value:,.0f}" if 9999.5 <= abs(value) < 1e15 else f"{value:.4g}"


def counted(amount: int, noun: str = "") -> str:
    """Write a count with commas, followed by the noun, if any, in the singular or the plural."""
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}" if noun else f"{amount:,}"


def narrow_count(rows: int) -> str:
    """Write a count in about four characters, such as "48k"."""
    if rows < 10_000:
        return str(rows)
    return f"{rows / 1e3:.0f}k" if rows < 999_500 else f"{rows / 1e6:.1f}M"


def row_weight(rows: float) -> str:
    """Write a number of rows that need not be whole, since rows have weights and are shared among knots."""
    return f"{rows:,.0f}" if 10 <= rows < 1e7 else f"{rows:.2g}"


def tick_label(value: float, digits: int = 4) -> str:
    """Write a round number for an axis, such as "0.2", "1.5k" or "2M"."""
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1e9:
            return _plain_label(value / size, digits) + suffix
    return _plain_label(value, digits)


def value_labels(values: Sequence[float], *, is_date: bool) -> dict[float, str]:
    """Map each of a column's values to the shortest label that tells it from the others."""
    if is_date:
        moments = {each: date_at(each) for each in values}
        days = {each: moment[:10] for each, moment in moments.items()}
        return days if len(set(days.values())) == len(set(moments.values())) else moments
    # One axis has one style. Only round thousands are shortened, since a year must not read as "2.01k", nor a
    # code of 99999 as "100k".
    largest, write = max(map(abs, values), default=0), tick_label
    if largest < 1e4:
        write = _plain_label
    elif largest < 1e6 and any(each % 1000 for each in values if abs(each) >= 1000):
        write = _label_with_commas
    for digits in range(4, 18):
        labels = {each: write(each, digits) for each in values}
        if len(set(labels.values())) == len(labels):
            break
    return labels


def _plain_label(value: float, digits: int = 4) -> str:
    return _with_minus(f"{value:.{digits}g}")


def _label_with_commas(value: float, digits: int = 4) -> str:
    return _with_minus(f"{value:,.{digits}g}" if abs(value) < 9999.5 else f"{value:,.{max(digits - 5, 0)}f}")


def _with_minus(label: str) -> str:
    return "\N{MINUS SIGN}" + label[1:] if label.startswith("-") else label


def shortened(value: object, columns: int = 70) -> str:
    """Shorten a text to the width of `columns` letters, by replacing its middle with an ellipsis."""
    text = str(value)
    if 2 * len(text) <= columns or _fitting(text, columns) == len(text):
        return text
    half = (columns - 2) / 2
    return text[: _fitting(text, half)] + "…" + text[len(text) - _fitting(text[::-1], half) :]


def distinctly(names: Iterable[str], columns: int) -> dict[str, str]:
    """Map each name to a short form that is unique, by showing the part in which similar names differ."""
    short = {name: shortened(name, columns) for name in names}
    for group in _alike(short):
        before = os.path.commonprefix(group)  # noqa: RUF071 - of text, not of paths
        # They are shown from the start of the word in which they differ, if that is near.
        start = re.sub(r"\w{0,12}\Z", "", before[-12:])
        skipped = len(before) - min(len(before), 12) + len(start)
        for name in group:
            short[name] = "…" * (skipped > 0) + _cut(name[skipped:], columns - 2)
    for group in _alike(short):
        short |= {name: f"{_cut(short[name], columns - 5)} ({place})" for place, name in enumerate(group, 1)}
    return short


def text_width(text: str) -> float:
    """Return a text's width in columns, where a usual letter takes one and a wide letter up to two."""
    return sum(map(_letter_width, text))


def _alike(short: dict[str, str]) -> list[list[str]]:
    """Return the groups of names that have the same shortened form."""
    groups: dict[str, list[str]] = {}
    for name, shown in short.items():
        groups.setdefault(shown, []).append(name)
    return [group for group in groups.values() if len(group) > 1]


def _cut(text: str, columns: int) -> str:
    kept = _fitting(text, columns)
    return text if kept == len(text) else text[: kept - 1] + "…"


def _fitting(text: str, columns: float) -> int:
    """Return how many of the text's first letters fit into so many columns."""
    return bisect_right(list(accumulate(map(_letter_width, text[: math.ceil(columns)]))), columns)


def _letter_width(letter: str) -> float:
    if unicodedata.east_asian_width(letter) in "WF" or letter in "MWmw":
        return 2
    return 1.4 if letter.isupper() else 1


def titled(code: str) -> str:
    """Return the title of a metric, an algorithm, a kind of job or any other code that the API uses."""
    return _TITLES.get(code) or code.replace("_", " ").capitalize()


def event_title(event_type: str) -> str:
    """Return the title of a type of event. A run has also `failed` if it merely had too few outcomes."""
    return "Needs attention" if event_type == "failed" else titled(event_type)


def setting(value: object) -> str:
    """Write a dataset's reading option for a page, such as "comma" for "," and "yes" for True."""
    marks = {",": "comma", ";": "semicolon", "\t": "tab", " ": "spaces", ".": "point", "": "none"}
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "none" if value is None else marks.get(str(value)) or shortened(value, 200)


def rule(decision: Decision | None, positive_class: str | None) -> str:
    """Say in a sentence how a decision rule chooses a label."""
    given = f"“{shortened(positive_class)}” is given wherever its"
    match decision:
        case ThresholdRule(threshold=None):
            return f"{given} log-odds reach {decision.log_odds:.6g}."
        case ThresholdRule(threshold=float(threshold)):
            return f"{given} probability reaches {100 * threshold:.6g}%."
        case MinConfidenceRule():
            least, action = f"{100 * decision.confidence:.15g}%", shortened(decision.action)
            return f"The most probable class is given if it reaches {least}, and else “{action}”."
        case MinLossRule():
            return "The action of least expected loss is given."
        case MaxLikelihoodRule():
            return "The class under which the row is likeliest is given, whatever the priors."
    return "The most probable class is given."


def exact(value: object) -> str:
    """Write a value as JSON for a page's script to parse. As plain text, HTML would alter some characters."""
    readable = json.dumps(value, ensure_ascii=False)
    return readable if readable.isprintable() else json.dumps(value)


def indented(recipe: BaseModel, longest: int = 20_000) -> str:
    """Write a recipe as indented JSON, without its null fields, and cut off after `longest` characters."""
    # A learned penalty's `l2` stays null even under `exclude_none`.
    dumped = recipe.model_dump(mode="json", exclude_none=True)
    given = {name: value for name, value in dumped.items() if value is not None}
    whole = json.dumps(given, indent=2, ensure_ascii=False)
    return whole if len(whole) <= longest else f"{whole[:longest]}\n… The API's reply has the rest."


_FILTERS: tuple[Callable[..., Any], ...] = (
    *(number, percent, signed, unsigned, quantity, counted, row_weight),
    *(shortened, distinctly, titled, event_title, setting, rule, exact, indented),
)
FILTERS = {each.__name__: each for each in _FILTERS}
