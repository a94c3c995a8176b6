"""Split delimited text into records, forgiving stray quotes, and detect its delimiter and quoting."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import dropwhile, islice
from typing import NamedTuple

from oddsmith.errors import InvalidInputError, quoted
from oddsmith.tabular.formats.base import malformed
from oddsmith.tabular.formats.preview import is_comment
from oddsmith.tabular.options import invalid_option
from oddsmith.tabular.values.numbers import parse_number

SPACES = " "
"""The delimiter `SPACES` stands for any run of spaces and tabs."""
ONE_COLUMN = "\n"
"""The delimiter `ONE_COLUMN` means that the file has none."""

# No table is this wide. A line is split no further, so that it cannot fill the memory.
_MOST_CELLS = 200_000
_LINE_END = re.compile(r"\r\n?|\n")

# The order is one of preference: a comma may be a decimal mark or part of a sentence, and a tab seldom is.
DELIMITERS = ("\t", ";", "|", ",", SPACES)
_NAMED = {
    "tab": "\t",
    "\\t": "\t",
    "comma": ",",
    "semicolon": ";",
    "pipe": "|",
    "space": SPACES,
    "spaces": SPACES,
}
_TRIAL_ROWS = 100
_MISSPLIT = re.compile(r"""[\t;|,]|^ ?"|" ?$|^\d+ +-?\d+$|\d\.? {2,}-?\d""")
_SINGLE_QUOTED = re.compile(r"(?:^|[,;\t|]) ?'((?:[^'\\\r\n]|\\.|'')*+)'(?=[,;\t|\r\n])", re.MULTILINE)
_SINGLE_OPENING = re.compile(r"(?:^|,)'", re.MULTILINE)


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
    """The next record starts at this offset in the text."""
    next_line: int
    has_stray_quotes: bool = False
    """A quoted cell had quotes in it that were not doubled."""


class _Patterns(NamedTuple):
    """_Patterns holds the regexes for a cell, in the order in which `_quoted_record` tries them."""

    opening: re.Pattern[str]
    unfinished: re.Pattern[str]
    proper: re.Pattern[str]
    backslashed: re.Pattern[str]
    careless: re.Pattern[str]
    bare: re.Pattern[str]
    separator: re.Pattern[str]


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
        separator=re.compile(r"[ \t]++(?![\r\n])" if delimiter == SPACES else rf"(?!\n)[{stops}]"),
    )


def split_records(text: str, dialect: Dialect, line: int, *, last: bool) -> Iterator[CsvRecord]:
    """Yield the records of `text`, which ends with a line end and starts at the file's line `line`.

    Unless the text is the `last` of its file, a record that is unfinished at its end is left out.
    """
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
    """Yield up to `most` records under a candidate dialect, and stop quietly at a parsing error."""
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
        if not (separator := patterns.separator.match(text, match.end())):
            line_end = _LINE_END.search(text, match.end())
            assert line_end is not None
            return CsvRecord(first_line, cells, line_end.end(), line + 1, has_stray_quotes)
        at = separator.end()


def named_delimiter(name: str) -> str:
    delimiter = _NAMED.get(name.lower(), name)
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0' or delimiter.isalnum():
        complaint = f"is {quoted(name)}. Give one ASCII sign, or one of tab, comma, semicolon, pipe and space"
        raise invalid_option("delimiter", complaint)
    return delimiter


def sniff_dialect(text: str, delimiter: str | None, *, last: bool) -> Dialect:
    quote = "'" if delimiter != "'" and _uses_single_quotes(text) else '"'
    if delimiter is not None:
        return _refined(text, Dialect(delimiter, quote))
    trials = [_refined(text, Dialect(sign, quote)) for sign in DELIMITERS if sign in text]
    scored = [(score, dialect) for dialect in trials if (score := _score(text, dialect, last))]
    return max(scored, key=lambda pair: pair[0])[1] if scored else Dialect(ONE_COLUMN, quote)


def _uses_single_quotes(text: str) -> bool:
    head = text[:4096]
    cells = [] if '"' in head else _SINGLE_QUOTED.findall(head)
    if len(cells) >= 0.8 * max(len(head.splitlines()), 2):
        return True
    # Weka quotes only the cells that need it.
    between_commas = set(head).isdisjoint(";\t|") and len(_SINGLE_OPENING.findall(head)) == len(cells)
    return between_commas and any("," in cell for cell in cells)


def _refined(text: str, dialect: Dialect) -> Dialect:
    """Work out whether a dialect's quotes are plain text, and whether its cells are padded with spaces."""
    if dialect.delimiter == "\t":
        return replace(dialect, quote=None) if _quotes_are_text(text) else dialect
    if dialect.delimiter in (SPACES, ONE_COLUMN):
        return dialect
    # Commas in sentences are followed by spaces too, so only those between cells count.
    outside_quotes = "q".join(text[:8192].split('"')[::2])
    followed = outside_quotes.count(f"{dialect.delimiter} ")
    return replace(dialect, padded=followed > 0.6 * outside_quotes.count(dialect.delimiter))


def _quotes_are_text(text: str) -> bool:
    """Say whether the quotes in a tab-delimited file are ordinary characters that enclose no cell."""
    lines = [line for line in re.split(r"[\r\n]+", text[: 2**20])[:-1] if line]
    opening = sum(line.startswith('"') or '\t"' in line for line in lines)
    if not opening or len({line.count("\t") for line in lines[1:]}) > 1:
        return False
    cells = (cell for line in lines for cell in line.split("\t") if cell.startswith('"'))
    proper = Counter(re.fullmatch(r'"(?:[^"\\]|\\.?|"")*+"', cell) is not None for cell in cells)
    return 4 * proper[False] > proper[True]


def _trial_rows(text: str, dialect: Dialect, last: bool) -> list[list[str]]:
    records = trial_records(text, dialect, 1, _TRIAL_ROWS, last=last)
    rows = [record.cells for record in records if any(record.cells)]
    return [row for row in rows if not is_comment([dialect.delimiter.join(row[:2])])] or rows


def _score(text: str, dialect: Dialect, last: bool) -> tuple[float, float] | None:
    """Score a dialect by the share of rows with the usual width, then the share of cleanly split cells.

    Return None if the dialect does not split the text into a table.
    """
    rows = _trial_rows(text, dialect, last)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return None
    width, count = widths.most_common(1)[0]
    table = list(dropwhile(lambda row: len(row) <= 1, rows))
    cells = [cell.strip() for row in table[:20] for cell in row[:20]]
    if dialect.delimiter == SPACES:
        # R leaves the header one name short.
        has_short_header = len(table[0]) == width - 1 and count > 1
        is_even = len(table) - count <= max(0.1 * len(table), int(has_short_header))
        is_no_prose = any(map(parse_number, cells)) or len(rows[0]) == width > 2
        is_table = is_even and 2 * count >= len(rows) and is_no_prose
    elif len(rows[0]) == 1:  # The first row is a title, or the name of the only column.
        is_table = count >= 0.6 * len(table) and count > 1
    else:
        is_table = True
    if not is_table or _is_one_column(rows, dialect.delimiter):
        return None
    whole = sum(not _MISSPLIT.search(cell) or parse_number(cell) is not None for cell in cells)
    # Adding 0.5 favours the dialect that gets further before a fault in its quotes.
    return count / (len(rows) + 0.5), whole / len(cells)


def _is_one_column(rows: list[list[str]], delimiter: str) -> bool:
    """Say whether the file is really one column whose cells contain the delimiter, as "1,5" does."""
    if len(rows[0]) > 1 or len(rows) < 2 or len(rows[0][0].split()) > 1:
        return False
    if delimiter == ",":
        return all(parse_number(",".join(row)) for row in rows[1:])
    return delimiter == " " and len(rows[1]) <= 3
