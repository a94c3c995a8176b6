"""Numbers and names as a reader sees them."""

import math
import os
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import Any

UNDEFINED = "—"


def number(value: float | None) -> str:
    """To three decimals, or more where those would pass for exactly 0 or 1."""
    if value is None or not math.isfinite(value):
        return UNDEFINED
    if 0 < abs(value) < 5e-4 or abs(value) >= 1e9:
        return f"{value:.2g}"
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    for decimals in range(3, 8):
        if value >= 1 or round(value, decimals) < 1:
            return f"{value:.{decimals}f}"
    return "1.000"


def signed(log_odds: float | None) -> str:
    if log_odds is None or math.isnan(log_odds):
        return UNDEFINED
    size = abs(log_odds)
    digits = "\N{INFINITY}" if math.isinf(size) else f"{size:.2f}" if size < 100 else f"{size:.3g}"
    return digits if digits == "0.00" else ("+" if log_odds > 0 else "\N{MINUS SIGN}") + digits


def percent(share: float) -> str:
    """Only all is 100%, and only none is 0%."""
    if share in (0, 1):
        return f"{share:.0%}"
    if 1e-4 <= share <= 1 - 1e-4:
        # Rounded before it is scaled, so that it agrees with `number`.
        return f"{round(share, 3):.1%}" if 1e-3 <= share <= 1 - 1e-3 else f"{share:.2%}"
    return "<0.01%" if share < 0.5 else ">99.99%"


def count(amount: int, noun: str = "") -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}" if noun else f"{amount:,}"


def narrow_count(rows: int) -> str:
    """In about four characters."""
    if rows < 10_000:
        return str(rows)
    return f"{rows / 1e3:.0f}k" if rows < 999_500 else f"{rows / 1e6:.1f}M"


def shortened(name: str, columns: int) -> str:
    """Cut in the middle, since long names often differ only at their ends."""
    if _fitting(name, columns) == len(name):
        return name
    half = (columns - 2) / 2
    return name[: _fitting(name, half)] + "…" + name[len(name) - _fitting(name[::-1], half) :]


def distinctly(names: Iterable[str], columns: int) -> dict[str, str]:
    """Each name shortened. Those that would then look alike show the place where they differ instead."""
    short = {name: shortened(name, columns) for name in names}
    for group in _alike(short):
        before = os.path.commonprefix(group)  # noqa: RUF071 - of text, not of paths
        # From the start of the word in which they part, if that is near.
        start = re.sub(r"\w{0,12}\Z", "", before[-12:])
        skipped = len(before) - min(len(before), 12) + len(start)
        for name in group:
            short[name] = "…" * (skipped > 0) + _cut(name[skipped:], columns - 2)
    for group in _alike(short):
        short |= {name: f"{_cut(short[name], columns - 5)} ({place})" for place, name in enumerate(group, 1)}
    return short


def _alike(short: dict[str, str]) -> list[list[str]]:
    groups: dict[str, list[str]] = {}
    for name, shown in short.items():
        groups.setdefault(shown, []).append(name)
    return [group for group in groups.values() if len(group) > 1]


def _cut(text: str, columns: int) -> str:
    kept = _fitting(text, columns)
    return text if kept == len(text) else text[: kept - 1] + "…"


def _fitting(text: str, columns: float) -> int:
    return bisect_right(list(accumulate(map(_width, text[: math.ceil(columns)]))), columns)


def _width(letter: str) -> float:
    if unicodedata.east_asian_width(letter) in "WF" or letter in "MWmw":
        return 2
    return 1.4 if letter.isupper() else 1


def text_width(text: str) -> float:
    """In the columns that `shortened` counts."""
    return sum(map(_width, text))


FILTERS: dict[str, Callable[..., Any]] = {
    "number": number,
    "signed": signed,
    "percent": percent,
    "counted": count,
    "shortened": shortened,
    "distinctly": distinctly,
}
