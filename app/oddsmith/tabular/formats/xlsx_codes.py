"""Codes that a workbook stores as numbers and shows with leading zeros, such as the postcode 00501."""

import re
from xml.etree import ElementTree

_PADDED = re.compile(r"0[0 -]{0,28}0")
_STYLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})\d+"[^<>]*? s="(\d{1,9})"[^<>]*(?<!/)>')


def padded_styles(styles: ElementTree.Element) -> dict[int, str]:
    """The number formats such as 00000 or 000-00-0000, by the index of each style that has one."""
    formats = {
        each.get("numFmtId"): re.sub(r'[\\"]', "", each.get("formatCode", ""))
        for each in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    used = (formats.get(style.get("numFmtId"), "") for style in styles.iterfind("{*}cellXfs/{*}xf"))
    return {index: pattern for index, pattern in enumerate(used) if _PADDED.fullmatch(pattern)}


def padded_columns(xml: bytes, styles: dict[int, str]) -> dict[bytes, str]:
    """Such a format for each column, by its letters, in which some filled cell of this XML has one."""
    cells = _STYLED_CELL.findall(xml) if styles else []
    return {letters: styles[int(style)] for letters, style in cells if int(style) in styles}


def as_shown(number: int, pattern: str) -> str:
    places = pattern.count("0")
    digits = str(number).zfill(places)
    return digits[:-places] + pattern.replace("0", "{}").format(*digits[-places:])
