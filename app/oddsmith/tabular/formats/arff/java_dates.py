"""Dates in a pattern of Java's SimpleDateFormat, such as "d/M/yyyy h:mm a", which ARFF declares."""

import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise

from oddsmith.tabular.values.dates import ZONE, ParsedDate, timestamp_of

_TOKEN = re.compile(r"'(?:[^']|'')*'|([A-Za-z])\1*|.", re.DOTALL)
_NUMBERS = {"y": "year", "Y": "year", "M": "month", "L": "month", "d": "day", "D": "day_of_year"}
_NUMBERS |= dict.fromkeys("HkKh", "hour") | {"m": "minute", "s": "second", "S": "fraction"}
_WORDS = {"a": "(?P<half>[ap]m)", "E": r"[^\W\d_]++\.?"} | dict.fromkeys("zZX", ZONE)
_MONTH_NAME = r"(?P<month>[^\W\d_]++)\.?"
_DEFAULTS = {"year": "1970", "month": "1", "day": "1", "hour": "0"}


@dataclass(frozen=True)
class DatePattern:
    regex: re.Pattern[str]

    @classmethod
    def of(cls, pattern: str) -> "DatePattern | None":
        """None if it has a field that cannot be read, such as the week of the year."""
        tokens = [token[0] for token in _TOKEN.finditer(pattern)]
        try:
            return cls(re.compile("".join(_regex(*pair) for pair in pairwise([*tokens, " "]))))
        except (KeyError, re.error):
            return None

    def parse(self, text: str) -> ParsedDate | None:
        if not (match := self.regex.fullmatch(text.lower())):
            return None
        parts = defaultdict(str, _DEFAULTS | match.groupdict(""))
        if parts["fraction"]:  # It counts milliseconds, so "5" is not half a second.
            parts["fraction"] = parts["fraction"].zfill(3)
        if parts["hour"] == "24":
            parts["hour"] = "0"
        timestamp = timestamp_of(parts, parts["day"], parts["month"])
        if timestamp and parts["day_of_year"]:
            days = timedelta(int(parts["day_of_year"]) - 1)
            timestamp = timestamp + days if days <= timestamp.replace(month=12, day=31) - timestamp else None
        return (
            ParsedDate(timestamp, timestamp, zoned=bool(parts["zone"] or parts["east"]))
            if timestamp
            else None
        )


def _regex(token: str, following: str) -> str:
    letter = token[0]
    if not (letter.isascii() and letter.isalpha()):
        return re.escape(_literal(token).lower())
    if letter in "ML" and len(token) > 2:
        return _MONTH_NAME
    if letter in _WORDS:
        return _WORDS[letter]
    # As in Java, the number of letters is the number of digits only where another number follows.
    is_packed = following[0] in _NUMBERS and not following.startswith(("MMM", "LLL"))
    digits = len(token) if is_packed else "1,9"
    return rf"(?P<{_NUMBERS[letter]}>[0-9]{{{digits}}}+)"


def _literal(token: str) -> str:
    """Text stands between single quotes, and two of them stand for one."""
    if not token.startswith("'"):
        return token
    return token[1:-1].replace("''", "'") or "'"
