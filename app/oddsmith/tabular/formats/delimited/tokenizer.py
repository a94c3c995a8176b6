"""Splits delimited text into rows and cells, forgiving the quotes that people leave lying about."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import NamedTuple

from oddsmith.errors import InvalidInputError
from oddsmith.tabular.formats.source import malformed

SPACES = " "
"""As a delimiter: any run of spaces and tabs."""
ONE_COLUMN = "\n"
"""As a delimiter: there is none."""

# Far past any table's width. A line is split no further, so that it cannot fill the memory.
_MOST_CELLS = 200_000
_LINE_END = re.compile(r"\r\n?|\n")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str | None = '"'
    padded: bool = False
    """Spaces around the delimiters belong to no cell."""


class CsvRecord(NamedTuple):
    line: int
    cells: list[str]
    end: int
    """Where the next record starts in the text."""
    next_line: int
    has_stray_quotes: bool = False
    """A quoted cell had quotes in it that were not doubled."""


class _Patterns(NamedTuple):
    opening: re.Pattern[str]
    unfinished: re.Pattern[str]
    proper: re.Pattern[str]
    backslashed: re.Pattern[str]
    careless: re.Pattern[str]
    bare: re.Pattern[str]
    gap: re.Pattern[str]


@cache
def _patterns(delimiter: str, quote: str) -> _Patterns:
    stops = r" \t" if delimiter == SPACES else re.escape(delimiter)
    pad = "" if delimiter == SPACES else " *+"
    closing = rf"{quote}{pad}(?=[{stops}\r\n])"
    inside = rf"(?:[^{quote}]++|{quote}{quote})*+"
    return _Patterns(
        opening=re.compile(rf"{pad}{quote}"),
        unfinished=re.compile(rf"{inside}\Z"),
        proper=re.compile(rf"({inside}){closing}"),
        backslashed=re.compile(rf"((?:[^{quote}\\\r\n]++|\\[^\r\n])*+){closing}"),
        careless=re.compile(rf"((?:(?![{stops}]{pad}{quote})[^\r\n])*?){closing}"),
        bare=re.compile(rf"[^{stops}\r\n]*+"),
        gap=re.compile(r"[ \t]++(?![\r\n])" if delimiter == SPACES else rf"(?!\n)[{stops}]"),
    )


def split_records(text: str, dialect: Dialect, line: int, *, last: bool) -> Iterator[CsvRecord]:
    """The records of `text`, which ends with a line end. Unless it is `last`, one may be left unfinished."""
    start = 0
    while line_end := _LINE_END.search(text, start):
        written = text[start : line_end.start()]
        if dialect.quote and dialect.quote in written:
            indent = len(written) - len(written.lstrip(" \t")) if dialect.delimiter == SPACES else 0
            record = _quoted_record(text, start + indent, line, dialect, last)
            if record is None:
                return
        else:
            record = CsvRecord(line, _split_plain(written, dialect), line_end.end(), line + 1)
        yield record
        start, line = record.end, record.next_line


def trial_records(text: str, dialect: Dialect, line: int, most: int, *, last: bool) -> Iterator[CsvRecord]:
    """The first records under a dialect that may be the wrong one, up to any fault."""
    with suppress(InvalidInputError):
        yield from islice(split_records(text, dialect, line, last=last), most)


def _split_plain(written: str, dialect: Dialect) -> list[str]:
    if dialect.delimiter == SPACES:
        return re.split(r"[ \t]+", written.strip(" \t"), maxsplit=_MOST_CELLS)
    cells = written.split(dialect.delimiter, _MOST_CELLS)
    return [cell.strip(" ") for cell in cells] if dialect.padded else cells


def _quoted_record(text: str, at: int, first_line: int, dialect: Dialect, last: bool) -> CsvRecord | None:
    quote = dialect.quote or '"'
    patterns = _patterns(dialect.delimiter, quote)
    cells: list[str] = []
    line, has_stray_quotes = first_line, False
    while True:
        opening = patterns.opening.match(text, at)
        inside = opening.end() if opening else at
        if opening and (match := patterns.proper.match(text, inside)):
            cell = match[1].replace(quote * 2, quote)
            line += cell.count("\n") + cell.count("\r") - cell.count("\r\n")
        elif opening and not last and patterns.unfinished.match(text, inside):
            return None
        elif opening and (match := patterns.backslashed.match(text, inside)):
            cell = match[1].replace("\\" + quote, quote)
        elif opening and (match := patterns.careless.match(text, inside)):
            cell, has_stray_quotes = match[1], True
        else:
            match = patterns.bare.match(text, at)
            assert match is not None
            cell = match[0].strip(" ") if dialect.padded else match[0]
            if opening and cell.count(quote) == 1 and dialect.delimiter != "\t":
                complaint = (
                    "a quote opens a cell and is never closed. Close it, or double it inside a quoted cell"
                )
                raise malformed("CSV", line, complaint)
        cells.append(cell)
        if len(cells) > _MOST_CELLS:
            raise malformed("CSV", first_line, f"it has more than {_MOST_CELLS:,} cells. Check its line ends")
        if not (gap := patterns.gap.match(text, match.end())):
            line_end = _LINE_END.search(text, match.end())
            assert line_end is not None
            return CsvRecord(first_line, cells, line_end.end(), line + 1, has_stray_quotes)
        at = gap.end()
