"""Read Weka's ARFF files, both dense and sparse."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property, partial
from itertools import chain, dropwhile, filterfalse, pairwise
from operator import itemgetter
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from oddsmith.errors import InvalidInputError, TooLargeError, quoted
from oddsmith.tabular.column_types.sparse import FEATURES, MAX_NAMES, MOST_DENSE_COLUMNS
from oddsmith.tabular.formats.base import RawTable, RowBlock, each_line, in_blocks, malformed
from oddsmith.tabular.names import unique_names
from oddsmith.tabular.options import Limits, ReadOptions
from oddsmith.tabular.schema import ColumnTypeName, normalise
from oddsmith.tabular.values.dates import ZONE, ParsedDate, date_label, parse_date, timestamp_of
from oddsmith.tabular.values.entries import Entries
from oddsmith.tabular.values.missing import NA_VALUES
from oddsmith.tabular.values.numbers import PLAIN_NUMBER

_DATE_TOKEN = re.compile(r"'(?:[^']|'')*'|([A-Za-z])\1*|.", re.DOTALL)
_NUMBER_FIELDS = {"y": "year", "Y": "year", "M": "month", "L": "month", "d": "day", "D": "day_of_year"}
_NUMBER_FIELDS |= dict.fromkeys("HkKh", "hour") | {"m": "minute", "s": "second", "S": "fraction"}
_WORD_FIELDS = {"a": "(?P<half>[ap]m)", "E": r"[^\W\d_]++\.?"} | dict.fromkeys("zZX", ZONE)
_MONTH_NAME = r"(?P<month>[^\W\d_]++)\.?"
_DEFAULT_FIELDS = {"year": "1970", "month": "1", "day": "1", "hour": "0"}

_QUOTED = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s++({_QUOTED}|[^\s{{]++)\s*+(.+)", re.IGNORECASE | re.DOTALL)
_VALUE = re.compile(
    rf"""[ \t]*+({_QUOTED}|(?!['"])(?:[^,\t% ]++|(?<=[^\s,])%| ++(?![%,\t]))*+) *+(,|\t|%.*|$)""", re.DOTALL
)
_PAIR = re.compile(rf"\s*+(\d{{1,9}})\s++({_QUOTED}|[^,\s}}]++)\s*+", re.DOTALL)
_SPARSE_ROW = re.compile(rf"\{{(?:{_PAIR.pattern}(?:,|(?=\}})))*+\s*+\}}", re.DOTALL)
_WEIGHT = re.compile(r"\{\s*+((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*+\}(?:\s*+%[^'\"]*+)?$")
_NOT_FINITE = ("nan", "infinity", "-infinity")
_LONGEST_WEIGHT = 200
_CLASS_NAMES = ("class", "label", "target", "y")
_ESCAPE = re.compile(r"\\(u[0-9a-cA-Ce-fE-F][0-9a-fA-F]{3}|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}
_TYPES: dict[str, ColumnTypeName] = {
    "numeric": "number",
    "real": "number",
    "integer": "number",
    "date": "date",
}
_PATTERN = re.compile(rf"{_QUOTED}|[^%]+", re.DOTALL)
_ORDER_BEFORE_YEAR = re.compile(r"[^yY]*?(?:(?P<day_first>d).*M|M.*d)")

_malformed = partial(malformed, "ARFF")
_NumberedLines = Iterator[tuple[int, str]]


def read_arff(file: IO[bytes], options: ReadOptions, limits: Limits) -> RawTable:
    start = file.tell()
    lines = _lines(file, limits)
    attributes, data_line = _attributes(lines)
    # A few sparse lines can stand for very many cells, so they are counted before any is made.
    forms = Counter(
        (line[0] == "{", _WEIGHT.search(line[-_LONGEST_WEIGHT:]) is not None) for _, line in lines
    )
    is_sparse = 2 * (forms[True, False] + forms[True, True]) > forms.total()
    gathered = _gathered(attributes, options, has_sparse_rows=is_sparse)
    own = {at: attribute for at, attribute in enumerate(attributes) if at not in gathered}
    limits.check_shape(forms.total(), len(own))
    file.seek(start)
    lines = dropwhile(lambda line: line[0] <= data_line, _lines(file, limits))
    raw = RawTable([attribute.name for attribute in own.values()], {"format": "arff"}, keeps_na=True)
    for position, attribute in enumerate(own.values()):
        raw.declared[position] = attribute.type or "string"
        if attribute.type == "number":
            raw.decimal_point_columns.add(position)
        if order := _ORDER_BEFORE_YEAR.match(attribute.pattern or ""):
            raw.day_first[position] = bool(order["day_first"])
        if attribute.tells_case_apart:
            raw.case_sensitive.add(position)
    if gathered:
        raw.gathered = len(raw.names)
        raw.declared[raw.gathered] = "sparse"
        raw.names.append(FEATURES)
    if any(has_weight for _, has_weight in forms):
        raw.weights = len(raw.names)
        raw.names.append("row_weight")
        raw.declared[raw.weights] = "number"
        raw.decimal_point_columns.add(raw.weights)
        raw.warn_once("row_weights", "The rows' weights became the last column, which training weights by.")
    raw.blocks = _blocks(_rows(lines, len(attributes), raw), attributes, gathered, raw)
    return raw


@dataclass(frozen=True)
class _Attribute:
    name: str
    type: ColumnTypeName | None
    """The type of a string attribute is None."""
    levels: dict[str, None]
    pattern: str | None = None
    """`pattern` is the format that a date attribute declares, such as "yyyy-MM-dd"."""

    @property
    def default(self) -> str | None:
        """Return the value that a sparse row means by leaving this attribute out."""
        return "0" if self.type == "number" else next(iter(self.levels), None)

    @cached_property
    def date_regex(self) -> re.Pattern[str] | None:
        return _date_regex(self.pattern) if self.pattern else None

    @property
    def tells_case_apart(self) -> bool:
        with_case = {normalise(level, keep_case=True) for level in self.levels}
        return len(with_case) > len(set(map(normalise, self.levels)))


class _Row(NamedTuple):
    number: int
    line: str
    written: dict[int, str]
    """`written` has the values that the line writes out, by the positions of their attributes."""
    weight: str


def _lines(file: IO[bytes], limits: Limits) -> _NumberedLines:
    stripped = ((number, line.decode().strip()) for number, line in each_line(file, limits))
    return ((number, line) for number, line in stripped if line and not line.startswith("%"))


def _attributes(lines: _NumberedLines) -> tuple[list[_Attribute], int]:
    """Return the attributes, and the number of the line that says @data."""
    attributes: list[_Attribute] = []
    for number, line in lines:
        keyword = line[:9].lower()
        if keyword.startswith("@data") and attributes:
            return attributes, number
        if match := _ATTRIBUTE.fullmatch(line):
            attributes.append(_attribute(_unquoted(match[1]), match[2], number))
            if len(attributes) > MAX_NAMES:
                detail = f"The ARFF file has more than the limit of {MAX_NAMES:,} attributes. Leave some out."
                raise TooLargeError("too_many_columns", detail)
        elif keyword != "@relation":
            raise _malformed(number, f"{quoted(line)} is not an attribute. Write @attribute NAME TYPE")
    detail = (
        "The ARFF file has no @data line. With curl, send it with --data-binary: -d takes out the line ends."
    )
    raise InvalidInputError("malformed_file", detail)


def _attribute(name: str, declaration: str, line: int) -> _Attribute:
    if declaration.startswith("{") and "}" in declaration:
        levels = _values(declaration[1 : declaration.rindex("}")], line)
        return _Attribute(name, "category", dict.fromkeys(map(_unquoted, levels)))
    word, *rest = declaration.split(maxsplit=1)
    if word.lower() == "string":
        return _Attribute(name, None, {})
    if word.lower() not in _TYPES:
        complaint = f"the type {quoted(word)} cannot be read. Use numeric, string, date or a list of levels"
        raise _malformed(line, complaint)
    pattern = _PATTERN.match(rest[0]) if word.lower() == "date" and rest else None
    return _Attribute(name, _TYPES[word.lower()], {}, pattern and _unquoted(pattern[0].rstrip()))


def _unquoted(value: str) -> str:
    if not value.startswith(("'", '"')):
        return value

    def unescaped(escape: re.Match[str]) -> str:
        return chr(int(escape[1][1:], 16)) if len(escape[1]) > 1 else _ESCAPED.get(escape[1], escape[1])

    return _ESCAPE.sub(unescaped, value[1:-1])


def _values(text: str, line: int) -> list[str]:
    """Split a line into its values, with their quotes still on."""
    values, at = [], 0
    while match := _VALUE.match(text, at):
        values.append(match[1].rstrip())
        if match[2] not in (",", "\t"):
            return values
        at = match.end()
    raise _malformed(line, "a quote is never closed, or text follows it. Write a quote inside a value as \\'")


def _gathered(attributes: list[_Attribute], options: ReadOptions, *, has_sparse_rows: bool) -> dict[int, str]:
    """Choose the attributes that become the entries of a sparse column, and map their positions to names.

    Those are the numbers, and the attributes of the levels {0, 1} if they too are many. One that may be the
    class, or that the user gave a type, stays a column.
    """
    is_wanted = options.wants_sparse(FEATURES)
    if is_wanted is False or not (is_wanted or has_sparse_rows):
        return {}
    flags = {at for at, each in enumerate(attributes) if list(each.levels) == ["0", "1"]}
    flags = flags if len(flags) > MOST_DENSE_COLUMNS else set()
    found = [at for at, each in enumerate(attributes) if each.type == "number" or at in flags]
    if options.types or options.earlier.columns:
        found = [at for at in found if options.asked_type(attributes[at].name) is None]
    if not is_wanted and len(found) <= MOST_DENSE_COLUMNS:
        return {}
    ends = 0, len(attributes) - 1
    kept = {at for at in ends if normalise(attributes[at].name).strip("@") in _CLASS_NAMES}
    if not kept and all(each.type != "category" or at in flags for at, each in enumerate(attributes)):
        kept = {ends[1]}  # Weka takes the last attribute for the class.
    names, _ = unique_names([each.name for each in attributes], range(len(attributes)))
    return {at: names[at] for at in found if at not in kept}


def _blocks(
    rows: Iterator[_Row], attributes: list[_Attribute], gathered: dict[int, str], raw: RawTable
) -> Iterator[RowBlock]:
    """Lay out the rows as a column for each attribute that is not gathered, a sparse column, and weights."""
    defaults = {at: each.default for at, each in enumerate(attributes) if at not in gathered}
    gatherer, held = _Gatherer(attributes, gathered), list[_Row]()

    def laid_out(row: _Row) -> list[str | None]:
        own = filterfalse(gathered.__contains__, row.written)
        cells = [
            *(defaults | {at: _cell(row.written[at], attributes[at], row.number) for at in own}).values()
        ]
        if gathered:
            held.append(row)
            cells.append(row.line)  # The line stands in for the sparse cell, so that blocks are cut by size.
        return cells if raw.weights is None else [*cells, row.weight]

    for block in in_blocks(map(laid_out, rows), len(raw.names)):
        if gathered:
            block[len(defaults)] = gatherer.cells(held)
            held.clear()
        yield block


class _Gatherer:
    """A _Gatherer makes sparse cells from the values that rows write out for the gathered attributes."""

    def __init__(self, attributes: list[_Attribute], gathered: dict[int, str]) -> None:
        self._attributes = attributes
        self._names = pa.array(map(gathered.get, range(len(attributes))), pa.string())
        self._is_gathered = self._names.is_valid().to_numpy(zero_copy_only=False)
        self._is_flag = np.array([each.type == "category" for each in attributes])

    def cells(self, rows: list[_Row]) -> pa.Array:
        positions = np.fromiter(chain.from_iterable(row.written for row in rows), np.intp)
        written = pa.array(list(chain.from_iterable(row.written.values() for row in rows)), pa.string())
        kept = np.flatnonzero(self._is_gathered[positions])
        positions, written = positions[kept], written.take(kept)
        bounds = kept.searchsorted(np.cumsum([0, *(len(row.written) for row in rows)]))
        with suppress(pa.ArrowInvalid):
            if set(written.filter(self._is_flag[positions]).unique().to_pylist()) <= {"0", "1"}:
                values = written.cast(pa.float64()).to_numpy()
                return Entries(self._names.take(positions), values, bounds).to_array()
        # Some value is quoted, missing or wrong, so each is read on its own.
        lines = np.repeat([row.number for row in rows], np.diff(bounds)).tolist()
        attributes = map(self._attributes.__getitem__, positions.tolist())
        values = np.array(
            [float(each or "nan") for each in map(_cell, written.to_pylist(), attributes, lines)]
        )
        return Entries(self._names.take(positions), values, bounds).to_array()


def _rows(lines: _NumberedLines, width: int, raw: RawTable) -> Iterator[_Row]:
    for number, line in lines:
        if line.startswith("{"):
            written, rest = _pairs(line, number, width)
        else:
            values = _values(line, number)
            if len(values) == 1 < width:
                values = re.findall(rf"{_QUOTED}|\S+", line)
            if len(values) < width:
                raise _malformed(number, f"it has {len(values)} values for {width} attributes")
            written, rest = dict(enumerate(values[:width])), ",".join(values[width:])
        rest = rest.partition("%")[0].strip(", \t")
        weight = _WEIGHT.fullmatch(rest) if raw.weights is not None else None
        if rest and not weight:
            raise _malformed(number, f"{quoted(rest)} follows the last of the {width} attributes")
        yield _Row(number, line, written, weight[1] if weight else "1")


def _pairs(line: str, number: int, width: int) -> tuple[dict[int, str], str]:
    """Return the values of a sparse row by their positions, and the text that follows the row."""
    if not (row := _SPARSE_ROW.match(line)):
        raise _malformed(number, "a sparse row is written like {0 1.5, 3 yes}")
    found = _PAIR.findall(line, 1, row.end())
    positions = list(map(int, map(itemgetter(0), found)))
    pairs = dict(zip(positions, map(itemgetter(1), found), strict=True))
    if len(pairs) < len(positions) or max(positions, default=0) >= width:
        bad = next(at for at, times in Counter(positions).items() if times > 1 or at >= width)
        raise _malformed(number, f"the index {bad} is repeated, or is past the last attribute")
    return pairs, line[row.end() :]


def _cell(written: str, attribute: _Attribute, line: int) -> str | None:
    if written in ("?", ""):
        return None
    value = _unquoted(written)
    if attribute.type == "number" and not PLAIN_NUMBER.fullmatch(value) and value.lower() not in _NOT_FINITE:
        raise _malformed(line, f"{quoted(value)} is not a number, as {quoted(attribute.name)} must be")
    if attribute.type == "category" and value not in attribute.levels:
        raise _malformed(
            line, f"{quoted(value)} is not among the levels declared for {quoted(attribute.name)}"
        )
    return _date(value, attribute, line) if attribute.pattern and normalise(value) not in NA_VALUES else value


def _date(value: str, attribute: _Attribute, line: int) -> str:
    """Respell a date in ISO form. One that does not fit its pattern is still read if it is unambiguous."""
    date = _parse_date_by(attribute.date_regex, value) or parse_date(value)
    if date is None or date.day_first != date.month_first:
        complaint = (
            f"{quoted(value)} is not a date in the pattern {quoted(attribute.pattern)} of "
            f"{quoted(attribute.name)}. Correct it, or write dates like 2024-01-31"
        )
        raise _malformed(line, complaint)
    # The "Z" lets type inference warn that a time was converted to UTC.
    timestamp = date.preferring(day_first=True)
    return f"{timestamp.isoformat()}Z" if date.zoned else date_label(timestamp)


def _parse_date_by(regex: re.Pattern[str] | None, text: str) -> ParsedDate | None:
    if not (match := regex and regex.fullmatch(text.lower())):
        return None
    parts = defaultdict(str, _DEFAULT_FIELDS | match.groupdict(""))
    if parts["fraction"]:  # Java's fraction counts milliseconds, so "5" is not half a second.
        parts["fraction"] = parts["fraction"].zfill(3)
    if parts["hour"] == "24":
        parts["hour"] = "0"
    timestamp = timestamp_of(parts, parts["day"], parts["month"])
    if timestamp and parts["day_of_year"]:
        days = timedelta(int(parts["day_of_year"]) - 1)
        timestamp = timestamp + days if days <= timestamp.replace(month=12, day=31) - timestamp else None
    is_zoned = bool(parts["zone"] or parts["east"])
    return ParsedDate(timestamp, timestamp, is_zoned) if timestamp else None


def _date_regex(pattern: str) -> re.Pattern[str] | None:
    """Compile a pattern of Java's SimpleDateFormat, such as "d/M/yyyy h:mm a", to a regex.

    Return None if it has an unsupported field, such as the week of the year.
    """
    tokens = [token[0] for token in _DATE_TOKEN.finditer(pattern)]
    try:
        return re.compile("".join(_token_regex(*pair) for pair in pairwise([*tokens, " "])))
    except (KeyError, re.error):
        return None


def _token_regex(token: str, following: str) -> str:
    letter = token[0]
    if not (letter.isascii() and letter.isalpha()):
        # Literal text may stand between single quotes, and two of those stand for one.
        literal = (token[1:-1].replace("''", "'") or "'") if letter == "'" else token
        return re.escape(literal.lower())
    if letter in "ML" and len(token) > 2:
        return _MONTH_NAME
    if letter in _WORD_FIELDS:
        return _WORD_FIELDS[letter]
    # As in Java, the number of letters is the number of digits only where another number follows.
    is_packed = following[0] in _NUMBER_FIELDS and not following.startswith(("MMM", "LLL"))
    digits = len(token) if is_packed else "1,9"
    return rf"(?P<{_NUMBER_FIELDS[letter]}>[0-9]{{{digits}}}+)"
