"""Numbers and names as a reader sees them."""

import math
import unicodedata
from bisect import bisect_right
from itertools import accumulate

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


def signed(value: float | None) -> str:
    """A change in log-odds, to two decimals."""
    if value is None:
        return UNDEFINED
    return f"{value:+.2g}" if abs(value) >= 1000 else f"{value:+z.2f}".replace("+0.00", "0.00")


def percent(share: float) -> str:
    """Only all is 100%, and only none is 0%."""
    if share in (0, 1):
        return f"{share:.0%}"
    if 1e-4 <= share <= 1 - 1e-4:
        # Rounded before it is scaled, so that it agrees with `number`.
        return f"{round(share, 3):.1%}" if 1e-3 <= share <= 1 - 1e-3 else f"{share:.2%}"
    return "<0.01%" if share < 0.5 else ">99.99%"


def count(rows: int, *, narrow: bool = False) -> str:
    """A narrow count has about four characters."""
    if not narrow:
        return f"{rows:,}"
    if rows < 10_000:
        return str(rows)
    return f"{rows / 1e3:.0f}k" if rows < 999_500 else f"{rows / 1e6:.1f}M"


def shortened(name: str, columns: int) -> str:
    """Cut in the middle, since long names often differ only at their ends."""
    if _fitting(name, columns) == len(name):
        return name
    half = (columns - 2) / 2
    return name[: _fitting(name, half)] + "…" + name[len(name) - _fitting(name[::-1], half) :]


def _fitting(text: str, columns: float) -> int:
    return bisect_right(list(accumulate(map(_width, text[: math.ceil(columns)]))), columns)


def _width(letter: str) -> float:
    if unicodedata.east_asian_width(letter) in "WF" or letter in "MWmw":
        return 2
    return 1.4 if letter.isupper() else 1


def text_width(text: str) -> float:
    """In the columns that `shortened` counts."""
    return sum(map(_width, text))
