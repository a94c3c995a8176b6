"""Finds the columns of an xlsx sheet whose number format says what their numbers mean."""

import re
from xml.etree import ElementTree

from oddsmith.tabular.formats.workbooks.number_formats import significant_format

_BUILT_IN: dict[str | None, str] = {"9": "0%", "10": "0.00%"}
_STYLED_CELL = re.compile(
    rb'<(?:\w+:)?c r="([A-Z]{1,3})\d+"(?![^<>]* t="[^n])[^<>]*? s="(\d{1,9})"[^<>]*(?<!/)>'
)


def significant_styles(styles: ElementTree.Element) -> dict[int, str]:
    """PERCENT, or a pattern such as 00000 or 000-00-0000, by the index of each style that has either."""
    codes = _BUILT_IN | {
        each.get("numFmtId"): each.get("formatCode", "") for each in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    used = (codes.get(style.get("numFmtId"), "") for style in styles.iterfind("{*}cellXfs/{*}xf"))
    return {index: pattern for index, code in enumerate(used) if (pattern := significant_format(code))}


def styled_columns(xml: bytes, styles: dict[int, str]) -> dict[bytes, str]:
    """One of `styles` for each column, by its letters, in which some number of this XML has it."""
    cells = _STYLED_CELL.findall(xml) if styles else []
    return {letters: styles[int(style)] for letters, style in cells if int(style) in styles}
