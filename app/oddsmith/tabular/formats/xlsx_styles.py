"""The number formats that say what a stored number means: 501 is the postcode 00501, and 0.45 is 45%."""

import re
from xml.etree import ElementTree

PERCENT = "%"

_BUILT_IN: dict[str | None, str] = {"9": "0%", "10": "0.00%"}
_PADDED = re.compile(r"0[0 -]{0,28}0")
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')
_STYLED_CELL = re.compile(
    rb'<(?:\w+:)?c r="([A-Z]{1,3})\d+"(?![^<>]* t="[^n])[^<>]*? s="(\d{1,9})"[^<>]*(?<!/)>'
)


def telling_styles(styles: ElementTree.Element) -> dict[int, str]:
    """PERCENT, or a pattern such as 00000 or 000-00-0000, by the index of each style that has either."""
    codes = _BUILT_IN | {
        each.get("numFmtId"): each.get("formatCode", "") for each in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    used = (codes.get(style.get("numFmtId"), "") for style in styles.iterfind("{*}cellXfs/{*}xf"))
    return {index: pattern for index, code in enumerate(used) if (pattern := _pattern(code))}


def _pattern(code: str) -> str | None:
    if PERCENT in _LITERAL.sub("", code):
        return PERCENT
    bare = re.sub(r'[\\"]', "", code)
    return bare if _PADDED.fullmatch(bare) else None


def styled_columns(xml: bytes, styles: dict[int, str]) -> dict[bytes, str]:
    """One of `styles` for each column, by its letters, in which some number of this XML has it."""
    cells = _STYLED_CELL.findall(xml) if styles else []
    return {letters: styles[int(style)] for letters, style in cells if int(style) in styles}


def padded(number: int, pattern: str) -> str:
    places = pattern.count("0")
    digits = str(number).zfill(places)
    return digits[:-places] + pattern.replace("0", "{}").format(*digits[-places:])
