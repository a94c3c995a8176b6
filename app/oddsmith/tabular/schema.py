"""What is known of a column: its type, how its cells were read, and a summary of them.

Datasets and models store these under their fields' names. A field may be added with a default, but
never renamed or removed.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal

from pydantic import with_config

# This is the registry of column types. Each has a file in `column_types/`.
ColumnTypeName = Literal["number", "category", "text", "date", "vector"]
DecimalMark = Literal[".", ","]

# Unicode's white space, and the invisible characters that exports and web pages leave around a value.
PADDING = (
    " \t\n\r\v\f\0\x1a\x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u200b\u200e\u200f\u2028\u2029\u202f\u205f\u3000\ufeff"
)
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
# A separator between two digits is kept, so that "q1_1" is not "q11".
_SEPARATORS = re.compile(r"(?<=[^\W\d_])[\s_.-]+(?=[^\W_])|(?<=\d)[\s_.-]+(?=[^\W\d_])")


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
    """A level or number that may stand for a missing value, such as "NA" or 9999, and was kept."""
    declared_index: bool = False
    """Its file says that it was a data frame's index."""
    added: bool = False
    """It describes a recorded prediction and not its row, and so is no feature unless it is named as one."""
    row_weights: bool = False
    """Its file says that it holds the rows' weights."""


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
    type: ColumnTypeName
    decimal: DecimalMark = "."
    grouped: bool = False
    """Some of its numbers had thousands separators."""
    unit: str | None = None
    """The percent sign, currency or unit that stood beside its numbers."""
    day_first: bool = False
    missing_markers: tuple[str, ...] = ()
    """Its own spellings of a missing cell: those that the user named, and those that were found in it."""
    case_sensitive: bool = False
    numerals: tuple[str, ...] = ()
    """Levels such as "1.0", whose spelling is lost in a file where the column reads as numbers or dates."""
    guessed: bool = False
    """Nothing in the file proved `decimal` or `day_first`, and some cells depend on it."""
    merged: bool = False
    """Levels that are spelt nearly alike were made one."""
    blanks: tuple[str, ...] = ()
    """The spellings in its file, such as "", "NA" and "-999", that were read as missing unasked."""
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
    declared_strings: bool = False
    """Its file declared its cells to be strings, so "1" and "true" were no number and no boolean."""
    type_given: bool = False
    """The user chose its type, so no append changes it."""
    na_is_missing: bool = False
    """Cells such as "NA" and "?" are missing among its levels or texts. Earlier releases kept them."""
    not_missing: tuple[str, ...] = ()
    """The spellings that are values here, though they are often missing ones elsewhere."""
    span: tuple[float, float] | None = None
    """Its least and its greatest number. Earlier releases did not keep them."""
    small_percents: float | None = None
    """This share of its percentages lay between -1% and 1%, and so could be mistaken for fractions."""
    undecided_dates: bool = False
    """It is a category only because nothing showed whether its dates have the day or the month first."""
    local_days: bool = False
    """A midnight in any time zone is that day, and is not converted to UTC."""
    in_past: bool = False
    """A year of two digits never lies in the future, as with a date of birth."""
    moved_dates: bool = False
    """Whether the rule `local_days` or `in_past` changed any of the column's dates."""
    merged_levels: tuple[tuple[str, str], ...] = ()
    """These are pairs of a spelling and the level that replaced it, where more than letter case differed."""

    @property
    def sentinels(self) -> list[str]:
        """List the numbers, such as "-999", that an upload read as missing without being told to."""
        found = (blank for blank in self.blanks if blank in self.missing_markers)
        return [blank for blank in found if self.type == "number" and _NUMBER.fullmatch(blank)]


def row_width(columns: Iterable[Column]) -> int:
    """The values in a row, of which a vector has many."""
    return sum(column.dimensions or 1 for column in columns)


def normalise(text: str, *, keep_case: bool = False) -> str:
    """Text without its outer spaces and the differences of Unicode form and letter case."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
    text = text.strip(PADDING)
    return text if keep_case else text.casefold()


def name_key(name: str) -> str:
    """Return what "monthly_income", "monthlyIncome" and "Monthly Income" have in common."""
    return _SEPARATORS.sub("", normalise(name))


def match_names(keys: Iterable[str], names: Collection[str]) -> dict[str, str]:
    """Return the name that each key stands for. A key that stands for none is left out.

    A key is matched exactly; else but for case, outer spaces and Unicode form; else but for the
    separators between its words too. It must fit just one of the names that no closer key has taken.
    """
    keys = list(keys)
    found = {key: key for key in keys if key in names}
    for spelling in (normalise, name_key):
        others = [key for key in keys if key not in found and isinstance(key, str)]
        taken = set(found.values())
        if not others or len(taken) == len(names):
            break
        spare: dict[str, list[str]] = {}
        for name in names:
            if name not in taken:
                spare.setdefault(spelling(name), []).append(name)
        found |= {key: alike[0] for key in others if len(alike := spare.get(spelling(key), [])) == 1}
    return found


def find_name(wanted: str, names: Iterable[str]) -> str | None:
    """Return the one of `names` that `wanted` stands for, by the rules of `match_names`."""
    return match_names([wanted], dict.fromkeys(names)).get(wanted)
