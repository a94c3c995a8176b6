"""The number formats that say what a stored number means: 501 is the postcode 00501, and 0.45 is 45%."""

import re

PERCENT = "%"

_PADDED = re.compile(r"0[0 -]{0,28}0")
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')
_ELAPSED = re.compile(r"\[(h+|m+|s+)\]", re.IGNORECASE)


def significant_format(code: str) -> str | None:
    """PERCENT, or a pattern such as 00000 or 000-00-0000, if Excel's format `code` is either."""
    if PERCENT in _LITERAL.sub("", code):
        return PERCENT
    bare = re.sub(r'[\\"]', "", code)
    return bare if _PADDED.fullmatch(bare) else None


def format_from_display(shown: str) -> str | None:
    """The pattern of a number that is shown with leading zeros."""
    return (
        significant_format(re.sub("[0-9]", "0", shown)) if shown[:1] == "0" and PERCENT not in shown else None
    )


def is_duration(code: str) -> bool:
    return _ELAPSED.search(code) is not None


def padded(number: int, pattern: str) -> str:
    places = pattern.count("0")
    digits = str(number).zfill(places)
    return digits[:-places] + pattern.replace("0", "{}").format(*digits[-places:])
