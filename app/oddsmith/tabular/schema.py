"""Define `Column`, which holds a column's type, the rules by which its cells are read, and its profile.

Datasets and models store these classes under their fields' names. A field may be added with a default, but
never renamed or removed.
"""

import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from pydantic import with_config

# ColumnTypeName lists every column type. Each has a file in `column_types/`.
ColumnTypeName = Literal["number", "category", "text", "date", "vector", "sparse"]
DecimalMark = Literal[".", ","]

# Cells are trimmed of Unicode's white space, and of the invisible characters that exports and pages leave.
PADDING = (
    " \t\n\r\v\f\0\x1a\x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u200b\u200e\u200f\u2028\u2029\u202f\u205f\u3000\ufeff"
)
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")


@dataclass(frozen=True)
class TopLevel:
    level: str
    count: int


@with_config(extra="forbid")
@dataclass(frozen=True)
class Profile:
    """A Profile summarises a column's cells. A field that does not apply to the column's type is None."""

    missing: int
    distinct: int
    """The count is exact into the thousands, and an estimate beyond that."""
    identifier: bool = False
    """The column looks like a row id."""
    minimum: float | None = None
    maximum: float | None = None
    mean: float | None = None
    std: float | None = None
    binary: bool | None = None
    """The column's only numbers are 0 and 1."""
    top_levels: tuple[TopLevel, ...] | None = None
    earliest: str | None = None
    latest: str | None = None
    mostly_numbers: bool = False
    """Most cells are numbers, but a few others gave the column another type."""
    placeholder: str | None = None
    """`placeholder` is a value, such as "NA" or 9999, that may mean missing but was kept as data."""
    declared_index: bool = False
    """The file said that the column was a data frame's index."""
    added: bool = False
    """The service added the column to recorded traffic, so it is a feature only if a recipe names it."""
    row_weights: bool = False
    """The file said that the column holds the rows' weights."""
    names: int | None = None
    """A sparse column has this many distinct names. Past 65,536, that is an estimate."""
    mean_entries: float | None = None
    """A sparse column has this many entries in an average row."""
    negatives: int | None = None
    """`negatives` counts a sparse column's entries that are below 0."""


@with_config(extra="forbid")
@dataclass(frozen=True)
class Place:
    """A Place says where a column stood in a file that had no header."""

    number: int
    """The position counts from 1, and counts the empty columns too."""
    width: int
    """`width` counts all the file's columns."""
    filled: int
    """`filled` counts the file's columns that were not empty."""


@with_config(extra="forbid")
@dataclass(frozen=True)
class Column:
    """A Column holds all that is needed to read another cell just as the column's own cells were read."""

    name: str
    type: ColumnTypeName
    decimal: DecimalMark = "."
    grouped: bool = False
    """The column had numbers with thousands separators."""
    unit: str | None = None
    """The unit is the percent sign, currency or measure that stood beside the numbers."""
    day_first: bool = False
    missing_markers: tuple[str, ...] = ()
    """These spellings mean a missing value in this column. The user named them, or the upload found them."""
    case_sensitive: bool = False
    numerals: tuple[str, ...] = ()
    """`numerals` lists the levels, such as "1.0", that would be respelt if read as numbers or dates."""
    guessed: bool = False
    """`decimal` or `day_first` is a guess, and some cells would be read differently if it were wrong."""
    merged: bool = False
    """The upload merged similar spellings, such as "Yes" and "yes", into one level."""
    blanks: tuple[str, ...] = ()
    """`blanks` lists the spellings, such as "", "NA" or "-999", that the upload itself took as missing."""
    profile: Profile | None = None
    fractions: bool = False
    """A spreadsheet showed the numbers as percentages, so 45% is stored as 0.45."""
    takes_booleans: bool = False
    """The only numbers were 0 and 1, so false and true may stand for them."""
    proportions: bool = False
    """The numbers had no unit and lay between -1 and 1, so a later 45% might mean 0.45 as well as 45."""
    whole: bool = False
    """All the numbers were whole, so a later 51.900 more likely has a thousands point than decimals."""
    order_unknown: bool = False
    """No date showed or needed an order of day and month, so `day_first` is only a default."""
    place: Place | None = None
    """`place` is where the column stood in its file. It is set only if the file had no header."""
    sparse: bool = False
    """The file's format leaves zeros out, so a numbered column that the file lacks is all zeros."""
    dimensions: int | None = None
    """Every vector in a vector column has this length."""
    declared_strings: bool = False
    """The file declared the cells to be strings, so "1" was no number and "true" no boolean."""
    type_given: bool = False
    """The user chose the type, so no append changes it."""
    na_is_missing: bool = False
    """In a category or text, cells such as "NA" and "?" are missing. Earlier releases kept them as values."""
    not_missing: tuple[str, ...] = ()
    """`not_missing` lists spellings that are values here, though they often mean a missing value."""
    span: tuple[float, float] | None = None
    """The span is the least and the greatest number. Earlier releases did not keep it."""
    small_percents: float | None = None
    """`small_percents` is the share of percentages between -1% and 1%, which look like fractions."""
    undecided_dates: bool = False
    """The column holds dates, but was kept as a category because the day or the month may come first."""
    local_days: bool = False
    """A time that is midnight in its own zone is read as that date, and is not converted to UTC."""
    in_past: bool = False
    """A two-digit year that would lie in the future is put a century earlier, as suits a date of birth."""
    moved_dates: bool = False
    """The rule `local_days` or `in_past` changed at least one of the column's dates."""
    merged_levels: tuple[tuple[str, str], ...] = ()
    """`merged_levels` pairs each merged spelling with its level, where more than letter case differed."""
    written: str | None = None
    """`written` is the name `outer.inner` as a nested object spelt it, if the upload had to change it."""

    @property
    def is_added(self) -> bool:
        """Say whether the service added this column, as it adds `prediction_id` to recorded traffic."""
        return self.profile is not None and self.profile.added

    @property
    def top_levels(self) -> list[str]:
        """List a profiled category's commonest levels. Any other column has none."""
        return [each.level for each in self.profile.top_levels or ()] if self.profile else []

    @property
    def sentinels(self) -> list[str]:
        """List the numbers, such as "-999", that an upload read as missing without being told to."""
        found = (blank for blank in self.blanks if blank in self.missing_markers)
        return [blank for blank in found if self.type == "number" and _NUMBER.fullmatch(blank)]


def row_width(columns: Iterable[Column]) -> int:
    """Count the values in a row, where a vector counts as its length."""
    return sum(column.dimensions or 1 for column in columns)


def mean_row_width(columns: Iterable[Column]) -> int:
    """Count the values in an average row, where a profiled sparse column counts as its entries too."""
    return sum(
        each.dimensions or math.ceil((each.profile and each.profile.mean_entries) or 1) for each in columns
    )


def normalise(text: str, *, keep_case: bool = False) -> str:
    """Return text trimmed, in Unicode's form NFKC, and case-folded unless `keep_case` is set."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
    text = text.strip(PADDING)
    return text if keep_case else text.casefold()
