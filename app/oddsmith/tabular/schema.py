"""What is known of a column: its type, how its cells were read, and a summary of them.

Datasets and models store these under their fields' names. A field may be added with a default, but
never renamed or removed.
"""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from pydantic import with_config

ColumnType = Literal["number", "category", "text", "date", "vector"]
DecimalMark = Literal[".", ","]

# Unicode's white space, and the invisible characters that exports and web pages leave around a value.
PADDING = (
    " \t\n\r\v\f\0\x1a\x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u200b\u200e\u200f\u2028\u2029\u202f\u205f\u3000\ufeff"
)


@dataclass(frozen=True)
class TopLevel:
    level: str
    count: int


@with_config(extra="forbid")
@dataclass(frozen=True)
class Profile:
    """A summary of a column's cells. What does not apply to its type is None."""

    missing: int
    distinct: int
    """Exact into the thousands; beyond that an estimate."""
    identifier: bool = False
    """The column looks like a row id."""
    minimum: float | None = None
    maximum: float | None = None
    mean: float | None = None
    std: float | None = None
    binary: bool | None = None
    """The only numbers are 0 and 1."""
    top_levels: tuple[TopLevel, ...] | None = None
    earliest: str | None = None
    latest: str | None = None
    mostly_numbers: bool = False
    """A few cells kept the column from being numbers, as its dataset's warning of this name says."""
    placeholder: str | None = None
    """A level or number that looks like a blank, such as "NA" or -999, and was not read as one."""
    declared_index: bool = False
    """Its file says that it was a data frame's index."""
    added: bool = False
    """It describes a recorded prediction and not its row, and so is no feature unless it is named as one."""


@with_config(extra="forbid")
@dataclass(frozen=True)
class Place:
    """Where a column stood in a file with no header."""

    number: int
    """From 1, counting the empty columns too."""
    width: int
    """How many columns the file had."""
    filled: int
    """How many of them were not empty."""


@with_config(extra="forbid")
@dataclass(frozen=True)
class Column:
    """A column, with all that is needed to read another cell as its own were read."""

    name: str
    type: ColumnType
    decimal: DecimalMark = "."
    grouped: bool = False
    """Some of its numbers had thousands separators."""
    unit: str | None = None
    """The percent sign, currency or unit that stood beside its numbers."""
    day_first: bool = False
    missing_markers: tuple[str, ...] = ()
    """The user's own spellings of a missing cell."""
    case_sensitive: bool = False
    numerals: tuple[str, ...] = ()
    """Levels such as "1.0", whose spelling is lost in a file where the column reads as numbers or dates."""
    guessed: bool = False
    """Nothing in the file showed `decimal` or `day_first`, and some cells depend on it."""
    merged: bool = False
    """Levels that differ in letter case were made one."""
    blanks: tuple[str, ...] = ()
    """The spellings, such as "" and "NA", that were read as missing among numbers or dates."""
    profile: Profile | None = None
    fractions: bool = False
    """A spreadsheet showed its numbers as percentages, so 45% is 0.45."""
    takes_booleans: bool = False
    """Its only numbers were 0 and 1, so false and true may stand for them."""
    proportions: bool = False
    """Its numbers were plain and at most 1 in size, so 45% might stand for 0.45 as well as for 45."""
    whole: bool = False
    """All its numbers were whole, so 51.900 more likely has a thousands point than decimals."""
    order_unknown: bool = False
    """None of its dates showed or needed an order of day and month, so `day_first` means nothing."""
    place: Place | None = None
    """Only in a file with no header."""
    sparse: bool = False
    """Its file leaves zeros out, so a numbered column that the file lacks is all zeros."""
    dimensions: int | None = None
    """The length of every vector."""

    @property
    def has_no_type_yet(self) -> bool:
        """It is empty, and a category only for want of any cell to go by."""
        return self.type == "category" and self.profile is not None and not self.profile.distinct


def row_width(columns: Iterable[Column]) -> int:
    """The values in a row, of which a vector has many."""
    return sum(column.dimensions or 1 for column in columns)


def normalise(text: str, *, keep_case: bool = False) -> str:
    """Text without its outer spaces and the differences of Unicode form and letter case."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
    text = text.strip(PADDING)
    return text if keep_case else text.casefold()


def find_name(wanted: str, names: Iterable[str]) -> str | None:
    """The name that is `wanted` exactly, else the only one that is but for case, spaces and Unicode form."""
    names = list(names)
    if wanted in names:
        return wanted
    key = normalise(wanted)
    alike = [name for name in names if normalise(name) == key]
    return alike[0] if len(alike) == 1 else None
