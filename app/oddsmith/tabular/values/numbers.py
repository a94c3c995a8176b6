"""Parse numbers as people write them: with either decimal mark, thousands separators and units."""

import math
import re
from typing import NamedTuple, get_args

from oddsmith.tabular.schema import DecimalMark

LONGEST_NUMBER = 400
LARGEST_EXACT = 2**53

PLAIN_NUMBERS: dict[DecimalMark, re.Pattern[str]] = {
    mark: re.compile(rf"[+-]?(?:[0-9]+(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?")
    for mark in get_args(DecimalMark)
}
"""A plain number has a sign, digits, a decimal mark and an exponent, but no grouping or unit.

Every fast path takes these and nothing else. Arrow runs the patterns too, so they keep to RE2's syntax.
"""
PLAIN_NUMBER = PLAIN_NUMBERS["."]

# ASCII_FORMS maps other forms of digits and signs to ASCII. NFKC would also turn 10² into 102.
ASCII_FORMS = (
    {code + 0xFEE0: code for code in range(0x21, 0x7F)}
    | {zero + digit: ord("0") + digit for zero in (0x660, 0x6F0, 0x966) for digit in range(10)}
    | dict.fromkeys(map(ord, "\u2212\u2012\u2013\u2010\u2011"), ord("-"))
    | dict.fromkeys(map(ord, "\xa0\u2007\u2009\u202f\u3000"), ord(" "))
    | {0x2019: ord("'"), 0xFFE5: ord("¥"), 0xFFE1: ord("£")}
)

CURRENCY = r"(?:US|[ACRS]|HK|NZ)?\$|[€£¥₹₩₽₺₪₫₱฿¢]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN"
MEASURE = r"[mkµ]?g|lbs?|oz|[mck]?m|mi|ft|in|m[lL]|[lL]|m?s|sec|min|h|km/h|mph|kWh?|m²|mmHg|bpm|kr|zł|Kč"
PERCENT_OR_CURRENCY = re.compile(f"%|{CURRENCY}")
_WRITTEN = re.compile(
    rf"(?P<before>[(+-]?) ?(?P<currency>{CURRENCY})? *+(?P<sign>[(+-]?)"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?[.,]?)(?P<exponent>[eE][+-]?[0-9]+)?"
    rf"(?: ?(?P<symbol>[%‰]|°[CF]?|{CURRENCY})| ?(?P<measure>{MEASURE}))?(?P<after>[)-]?)"
)
# A spreadsheet's accounting format shows zero as a dash.
_NO_MONEY = re.compile(rf"({CURRENCY}) *-|- +({CURRENCY})")
_SIGNS = {"": 1.0, "+": 1.0, "-": -1.0, "()": -1.0}
_CODE = re.compile(r"0[0-9]|\+[0-9]{10,}$")


def _digits_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    western = rf"[1-9][0-9]{{0,2}}(?P<mark>[{thousands}' ])[0-9]{{3}}(?:(?P=mark)[0-9]{{3}})*"
    indian = rf"[1-9][0-9]?(?:[{thousands}][0-9]{{2}})+[{thousands}][0-9]{{3}}"
    whole = f"[0-9]*|{western}" + (f"|{indian}" if decimal == "." else "")
    return re.compile(rf"(?P<whole>{whole})(?:[{decimal}](?P<fraction>[0-9]*))?")


_WITH_POINT = _digits_pattern(".", ",")
_WITH_COMMA = _digits_pattern(",", ".")
_NO_SEPARATORS = str.maketrans("", "", ".,' ")


class ParsedNumber(NamedTuple):
    """A ParsedNumber holds a cell's value if "." is the decimal mark, and if "," is. One may be None."""

    point: float | None
    comma: float | None
    unit: str | None
    digits: str

    def value(self, decimal: DecimalMark) -> float | None:
        return self.point if decimal == "." else self.comma

    def preferring(self, decimal: DecimalMark) -> float:
        """Return the value under this decimal mark, or under the other if this one does not fit."""
        values = (self.point, self.comma) if decimal == "." else (self.comma, self.point)
        return next(value for value in values if value is not None)

    @property
    def ambiguous(self) -> bool:
        return self.point is not None and self.comma is not None and self.point != self.comma


def parse_plain(text: str, decimal: DecimalMark) -> float | None:
    """Parse a plain number, as `parse_number` would but faster. Return None for any other text."""
    if len(text) > LONGEST_NUMBER or not PLAIN_NUMBERS[decimal].fullmatch(text):
        return None
    value = float(text if decimal == "." else text.replace(",", "."))
    return value if math.isfinite(value) else None


def parse_number(text: str) -> ParsedNumber | None:
    """Parse a trimmed cell such as "-1.5e3", "1.234,50 €", "($12)" or "45%", which gives 45."""
    if len(text) > LONGEST_NUMBER:
        return None
    text = text if text.isascii() else text.translate(ASCII_FORMS)
    match = _WRITTEN.fullmatch(text)
    if match is None:
        zero = _NO_MONEY.fullmatch(text)
        return ParsedNumber(0.0, 0.0, zero[1] or zero[2], "0") if zero else None
    before, currency, sign, digits, exponent, symbol, measure, after = match.groups("")
    factor = _SIGNS.get(before + sign + after)
    if factor is None or (currency and (symbol or measure)):
        return None
    point, comma = (_value(pattern, digits, exponent, factor) for pattern in (_WITH_POINT, _WITH_COMMA))
    if point is None and comma is None:
        return None
    return ParsedNumber(point, comma, currency or symbol or measure or None, digits)


def _value(pattern: re.Pattern[str], digits: str, exponent: str, factor: float) -> float | None:
    match = pattern.fullmatch(digits)
    if match is None or (exponent and match["mark"]):
        return None
    whole, fraction = match["whole"].translate(_NO_SEPARATORS), match["fraction"] or ""
    value = factor * float(f"{whole}.{fraction}{exponent}")
    return value if math.isfinite(value) else None


def has_attached_unit(text: str, number: ParsedNumber) -> bool:
    """Say whether a unit of letters follows the digits with no space, as in "5kg" or the code "4411L"."""
    unit = number.unit
    is_letters = unit is not None and unit[0].isalpha() and not PERCENT_OR_CURRENCY.fullmatch(unit)
    return is_letters and not any(map(str.isspace, text))


def is_code(text: str) -> bool:
    """Say whether a number is written like a code: with a leading zero, or as a phone number."""
    return _CODE.match(text if text.isascii() else text.translate(ASCII_FORMS)) is not None


def is_too_long(text: str) -> bool:
    """Say whether a text is a whole number with more digits than a float keeps."""
    digits = text.lstrip("+-")
    return 16 <= len(digits) <= LONGEST_NUMBER and digits.isdecimal() and int(digits) > LARGEST_EXACT


def number_label(value: float) -> str:
    """Spell a number as a level: the shortest text that reads back to it, with no point if it is whole."""
    whole = abs(value) <= LARGEST_EXACT and value == int(value)
    return str(int(value)) if whole else repr(float(value))
