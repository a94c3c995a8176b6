"""Matching pairs the keys of rows, or the columns of a dataset, with a classifier's own columns."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from oddsmith.classifier.model import Classifier
from oddsmith.classifier.readers.base import Rows
from oddsmith.classifier.table import HasColumns
from oddsmith.errors import DataWarning, InvalidInputError, listed, quoted
from oddsmith.tabular.names import find_name, match_names, name_key
from oddsmith.tabular.schema import Column

_MOST_NAMED = 10
# Comparing spellings is slow, and a misspelt key is seldom one of very many unused ones.
_MOST_KEYS_COMPARED = 100
_LONGEST_COMPARED = 80
# By difflib's ratio, "salery" is 0.83 like "salary", and "total_eve_calls" 0.77 like "total_day_calls".
_NEAR = 0.82
_DIGITS = re.compile(r"\d+")

Value = TypeVar("Value")


@dataclass(frozen=True)
class Match:
    """A match maps each model column to the caller's key for it, and lists the keys that matched none."""

    keys: dict[str, str]
    unused: list[str]

    def renamed(self, by_key: Mapping[str, Value]) -> dict[str, Value]:
        return {name: by_key[key] for name, key in self.keys.items()}


class MatchedRows(NamedTuple):
    """MatchedRows holds rows rekeyed by the model's column names, with per-row and overall warnings."""

    rows: Rows
    row_warnings: dict[int, list[DataWarning]]
    warnings: list[DataWarning]


class RowMatcher:
    """A row matcher renames each key of a JSON row to the column name that it matches.

    The names are the model's columns, and any in `others`, such as the target.
    """

    def __init__(self, classifier: Classifier, others: Iterable[str] = ()) -> None:
        self._classifier = classifier
        self._names = dict.fromkeys([*classifier.columns, *others]).keys()
        self._outer = _outer_names(self._names)
        self._misspellings = Misspellings(classifier.used_columns)
        self._sparse = [name for name, column in classifier.columns.items() if column.type == "sparse"]

    def __call__(
        self, rows: Sequence[Any], first_row: int = 0, expected: Collection[str] = ()
    ) -> MatchedRows:
        """Match some rows. An error counts them from `first_row`. An `expected` key is never warned of."""
        named, row_warnings, keys = [], {}, None
        unused: dict[str, None] = {}
        exact: list[str] | None = None
        for at, row in enumerate(rows):
            if not isinstance(row, (dict, Mapping)):
                raise InvalidInputError(
                    "invalid_row",
                    f"Row {first_row + at + 1} is not an object. Send each row as {{column: value}}.",
                )
            # Rows that were parsed together share their keys' strings, so lists compare sooner than sets.
            if (own := [*row]) == exact or row.keys() == self._names or self._is_exact_but_for(row, expected):
                exact = own
                named.append(row)
                continue
            if dict in map(type, row.values()) or not self._outer.keys().isdisjoint(row):
                row = self._flattened(row)
            # Rows of one request nearly always have the same keys.
            if row.keys() != keys:
                keys = row.keys()
                where = f"Row {first_row + at + 1}"
                match = match_keys(keys, self._names, where)
                misspellings = self._misspellings if len(unused) < _MOST_KEYS_COMPARED else None
                absent = absent_features(self._classifier, match, where, misspellings, expected)
                unused.update(dict.fromkeys(match.unused))
            named.append(match.renamed(row))
            if absent:
                row_warnings[at] = list(absent)
        for name in (*expected, *self._classifier.role_columns) if unused else ():
            unused.pop(find_name(name, unused) or name, None)
        warnings = column_warnings("unused_column", list(unused), "not used by the model") if unused else []
        return MatchedRows(named, row_warnings, warnings)

    def _is_exact_but_for(self, row: Mapping[str, Any], expected: Collection[str]) -> bool:
        """Say whether a row has all the model's columns, and no other keys but the `expected` ones."""
        return bool(expected) and self._names <= row.keys() <= {*self._names, *expected}

    def _flattened(self, row: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
        """Flatten nested objects into keys like `outer.inner`, as an upload does.

        An object that is null or empty has all its cells missing. An object in the place of a plain column
        stays whole.
        """
        own: dict[str, Any] = {}
        inner: dict[str, Any] = {}
        for key, cell in row.items():
            name = f"{prefix}{key}" if prefix else key
            if name in self._outer and (cell is None or cell == {}):
                inner |= dict.fromkeys(self._outer[name])
            elif isinstance(cell, dict) and cell and not self._stays_whole(name):
                inner |= self._flattened(cell, f"{name}.")
            else:
                own[name] = cell
                continue
            # An upload in which the object is sometimes null has a column of that name as well.
            if name in self._names:
                own[name] = None
        return inner | own

    def _stays_whole(self, name: str) -> bool:
        is_sparse = bool(self._sparse) and find_name(name, self._sparse) is not None
        return is_sparse or (name in self._names and name not in self._outer)


def match_columns(table: HasColumns, names: Collection[str]) -> tuple[dict[str, Column], Match]:
    """Return the dataset's own column for each of these names that it has, and the match."""
    stored = {column.name: column for column in table.columns}
    match = match_keys(stored, names, "The dataset")
    return match.renamed(stored), match


def match_keys(keys: Iterable[str], names: Collection[str], where: str) -> Match:
    """Match keys to names, and refuse two keys for one name. `where` says what has the keys."""
    keys = list(keys)
    names_by_key, found = match_names(keys, names), dict[str, str]()
    for key, name in names_by_key.items():
        if found.setdefault(name, key) != key:
            raise InvalidInputError(
                "ambiguous_column",
                f"{where} has both {quoted(found[name])} and {quoted(key)} for {quoted(name)}. Keep one.",
            )
    return Match(found, [key for key in keys if key not in names_by_key])


class Misspellings:
    """This class finds the keys that are nearly, but not quite, one of some column names."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = names
        self._near: dict[str, list[str]] = {}

    def refuse(self, match: Match, where: str, known: Collection[str] = ()) -> None:
        """Refuse an unused key that is nearly the name of an absent column, unless it is a `known` one."""
        for key in map(str, match.unused[:_MOST_KEYS_COMPARED]):
            absent = [name for name in self._remembered(key) if name not in match.keys]
            if absent and find_name(key, known) is None:
                raise InvalidInputError(
                    "misspelt_column",
                    f"{where} has {quoted(key)} but no {quoted(absent[0])}, which looks like a slip. Correct "
                    f"the name. If they are two columns, send {quoted(absent[0])} too, with its cells empty.",
                )

    def _remembered(self, key: str) -> list[str]:
        """Return the names near a key, from a cache, since a caller sends the same unused keys every time."""
        if len(key) > _LONGEST_COMPARED:
            return []
        if (near := self._near.get(key)) is None:
            if len(self._near) > 10 * _MOST_KEYS_COMPARED:
                self._near.clear()
            near = self._near[key] = self._names_near(key)
        return near

    def _names_near(self, key: str) -> list[str]:
        own, alike = name_key(key), self._by_digits.get(tuple(_DIGITS.findall(key)), {})
        close = get_close_matches(own, alike, cutoff=_NEAR)
        # "height" is no slip for "weight", but "icnome" is one for "income".
        close = [other for other in close if other[0] == own[0] or len(other) != len(own)]
        close += [other for other in alike if len(other) == len(own) > 2 and sorted(other) == sorted(own)]
        return [alike[other] for other in close]

    @cached_property
    def _by_digits(self) -> dict[tuple[str, ...], dict[str, str]]:
        """Group the names by the numbers in them, since "pay_3" is no misspelling of "pay_2"."""
        found: dict[tuple[str, ...], dict[str, str]] = {}
        for name in self._names:
            found.setdefault(tuple(_DIGITS.findall(name)), {})[name_key(name)] = name
        return found


def refuse_split_columns(columns: Iterable[Column], rows: int, match: Match) -> None:
    """Refuse a table in which one column is split in two, because its rows spelt the key in two ways."""
    filled = {each.name: rows - each.profile.missing for each in columns if each.profile}
    others = [key for key in match.unused if filled.get(key, 0) > 0]
    for other, key in match_names(others, dict.fromkeys(match.keys.values())).items():
        if filled.get(key, rows) + filled[other] <= rows:
            raise InvalidInputError(
                "ambiguous_column",
                f"Some rows have {quoted(key)} and others {quoted(other)}. Spell it alike in every row.",
            )


def _outer_names(names: Iterable[str]) -> dict[str, list[str]]:
    """Map each prefix of a dotted name, such as `a` and `a.b` for `a.b.c`, to the names that have it."""
    found: dict[str, list[str]] = {}
    for name in names:
        for dot in re.finditer(r"\.", name):
            found.setdefault(name[: dot.start()], []).append(name)
    return found


def absent_features(
    classifier: Classifier,
    match: Match,
    where: str,
    misspellings: Misspellings | None,
    expected: Collection[str] = (),
) -> list[DataWarning]:
    """Warn of each feature that the input lacks. Refuse input that lacks them all, or misspells one."""
    absent = [name for name in classifier.used_columns if name not in match.keys]
    if absent and match.unused and misspellings:
        excluded = classifier.recipe.exclude or ()
        misspellings.refuse(
            match, where, [classifier.target.name, *classifier.role_columns, *excluded, *expected]
        )
    if absent and not any(name in match.keys for name in classifier.columns):
        found = f" It has {listed(match.unused)}." if match.unused else ""
        if sparse := [name for name in absent if classifier.columns[name].type == "sparse"]:
            found += (
                f' A cell of {quoted(sparse[0])} is an object like {{"name": 1}}. To gather the attributes '
                "of an ARFF file into one, upload it with sparse=true."
            )
        raise InvalidInputError(
            "no_features", f"{where} has none of the model's features: {listed(absent)}.{found}"
        )
    return column_warnings("missing_feature", absent, "absent, and taken as missing")


def column_warnings(code: str, names: Sequence[str], fault: str) -> list[DataWarning]:
    """Make a warning for each of the first few columns, and one for all the rest."""
    warnings = [
        DataWarning(code, f"Column {quoted(name)} is {fault}.", _printable(name))
        for name in names[:_MOST_NAMED]
    ]
    if len(names) > _MOST_NAMED:
        warnings.append(DataWarning(code, f"{len(names) - _MOST_NAMED:,} more columns are {fault}."))
    return warnings


def _printable(name: object) -> str:
    return str(name)[:200].encode(errors="backslashreplace").decode()
