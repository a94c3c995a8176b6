"""Parse dates as people write them. A time with an offset becomes UTC, and any other stays as it is."""

import re
from contextlib import suppress
from datetime import datetime, time, timedelta
from typing import NamedTuple

from oddsmith.tabular.values.numbers import ASCII_FORMS

_LONGEST_DATE = 80

# The names are in English, German, French, Spanish, Italian, Portuguese and Dutch.
_MONTH_NAMES = (
    "jan january januar janv janvier ene enero gen gennaio janeiro januari",
    "feb february februar févr février febrero febbraio fev fevereiro februari",
    "mar march mär märz mrz mars marzo março mrt maart",
    "apr april avr avril abr abril aprile",
    "may mai mayo mag maggio maio mei",
    "jun june juni juin junio giu giugno junho",
    "jul july juli juil juillet julio lug luglio julho",
    "aug august août ago agosto augustus",
    "sep sept september septembre septiembre set settembre setembro",
    "oct october okt oktober octobre octubre ott ottobre out outubro",
    "nov november novembre noviembre novembro",
    "dec december dez dezember déc décembre dic diciembre dicembre dezembro",
)
_MONTHS = {name: month for month, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_ZONES = (
    {"z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9}
    | {"aest": 10, "aedt": 11}
    | {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
)

_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_NAME = r"(?P<month>[^\W\d_]{3,10})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|\.)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
ZONE = (
    rf"(?P<zone>{'|'.join(_ZONES)})?"
    r"(?:(?P<east>[+-]\d\d?)(?::?(?P<east_minutes>\d\d))?(?: \([\w ]+\))?)?"
)
_CLOCK = (
    r"(?P<hour>\d\d?)"
    r"(?:[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)?|(?= ?[ap]\.?m))"
    rf" ?(?P<half>[ap]\.?m\.?)? ?{ZONE}"
)
_TIME = rf"(?:(?:[t:]|,? +(?:at )?){_CLOCK})?"
_PATTERNS = [
    re.compile(_WEEKDAY + pattern)
    for pattern in (
        rf"(?P<year>\d{{4}})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?){_TIME}",
        rf"(?P<first>\d\d?)(?P<mark>[-/]|\. ?)(?P<then>\d\d?)(?P=mark)(?P<year>\d{{4}}){_TIME}",
        rf"(?P<first>\d\d?)(?P<mark>/)(?P<then>\d\d?)/(?P<year>\d\d){_TIME}",
        rf"(?P<first>\d\d)(?P<mark>[-.])(?P<then>\d\d)(?P=mark)(?P<year>\d\d){_TIME}",
        rf"{_DAY}(?: de | of |[-/ ])?{_NAME}(?: de |,? |[-/])?{_YEAR}{_TIME}",
        rf"{_NAME}[-/ ]+{_DAY}(?:,? +|[-/,]){_YEAR}{_TIME}",
        rf"(?P<year>\d{{4}})[-/ ]{_NAME}[-/ ](?P<day>\d\d?){_TIME}",
        rf"{_NAME} +(?P<day>\d\d?) {_CLOCK} ?(?P<year>\d{{4}})",
        rf"(?P<year>\d{{4}})[年년] ?(?P<month>\d\d?)[月월] ?(?P<day>\d\d?)[日일]{_TIME}",
        rf"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d){_TIME}",
    )
]


class ParsedDate(NamedTuple):
    """A ParsedDate holds a cell's date as read day first, and as read month first. One may be None."""

    day_first: datetime | None
    month_first: datetime | None
    zoned: bool
    offset: timedelta = timedelta()
    """The zone's offset has been subtracted from both times, which are in UTC."""
    has_short_year: bool = False

    def value(self, day_first: bool) -> datetime | None:
        return self.day_first if day_first else self.month_first

    def preferring(self, day_first: bool) -> datetime:
        """Return the date in this order of day and month, or in the other if this one does not fit."""
        return next(filter(None, (self.value(day_first), self.value(not day_first))))

    @property
    def ambiguous(self) -> bool:
        return None not in (self.day_first, self.month_first) and self.day_first != self.month_first


def parse_date(text: str) -> ParsedDate | None:
    """Parse a trimmed cell such as "2024-01-31T10:00Z", "31.01.2024" or "Jan 31st, 2024 5:30 pm"."""
    if not 6 <= len(text) <= _LONGEST_DATE:
        return None
    text = (text if text.isascii() else text.translate(ASCII_FORMS)).lower()
    match = next(filter(None, (pattern.fullmatch(text) for pattern in _PATTERNS)), None)
    if match is None:
        return None
    parts = match.groupdict("")
    if "first" in parts:
        day_first = timestamp_of(parts, parts["first"], parts["then"])
        month_first = timestamp_of(parts, parts["then"], parts["first"])
    else:
        day_first = month_first = timestamp_of(parts, parts["day"], parts["month"])
    if day_first is None and month_first is None:
        return None
    zoned = bool(parts["zone"] or parts["east"])
    return ParsedDate(day_first, month_first, zoned, _offset(parts), len(parts["year"]) == 2)


def timestamp_of(parts: dict[str, str], day: str, month: str) -> datetime | None:
    """Build a timestamp from the groups of a date's regex. Return None if there is no such day or time."""
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year += 2000 if year < 69 else 1900
    with suppress(ValueError, OverflowError):
        date = datetime(year, _MONTHS.get(month) or int(month), int(day))
        return datetime.combine(date, _clock(parts)) - _offset(parts) if parts["hour"] else date
    return None


def _clock(parts: dict[str, str]) -> time:
    hour = int(parts["hour"])
    if parts["half"] and hour <= 12:
        hour = hour % 12 + (12 if parts["half"].startswith("p") else 0)
    microsecond = int(parts["fraction"][:6].ljust(6, "0"))
    return time(hour, int(parts["minute"] or 0), int(parts["second"] or 0), microsecond)


def _offset(parts: dict[str, str]) -> timedelta:
    if not parts["east"]:
        return timedelta(hours=_ZONES.get(parts["zone"], 0))
    size = timedelta(hours=int(parts["east"][1:]), minutes=int(parts["east_minutes"] or 0))
    return -size if parts["east"].startswith("-") else size


def is_future(timestamp: datetime) -> bool:
    """Say whether a time is yet to come in every zone."""
    return timestamp > datetime.now() + timedelta(days=1)


def is_midnight(timestamp: datetime) -> bool:
    return timestamp.time() == time()


def serial_date(days: float) -> datetime | None:
    """Convert a spreadsheet's count of days to a date. Return None outside the years 1927 to 2119."""
    if not 10_000 <= days <= 80_000:
        return None
    return datetime(1899, 12, 30) + timedelta(seconds=round(days * 86_400))


def date_label(timestamp: datetime) -> str:
    """Spell a timestamp in ISO 8601, without the time if it is midnight."""
    return timestamp.isoformat().removesuffix("T00:00:00")
