"""Matching the keys of rows, or the columns of another dataset, to a classifier's own columns."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from oddsmith.classifier.trained import Classifier
from oddsmith.errors import InvalidInputError, Notice, listed, quoted
from oddsmith.tabular.schema import normalise

_MOST_NAMED = 10


@dataclass(frozen=True)
class Match:
    """Which of some keys stands for each name, and the keys that stand for none."""

    keys: dict[str, str]
    unused: list[str]


def match_keys(keys: Iterable[str], names: Mapping[str, object], where: str) -> Match:
    """Exactly, or else but for case, outer spaces and Unicode form."""
    keys = list(keys)
    found = {key: key for key in keys if key in names}
    others = [key for key in keys if key not in names]
    spare: dict[str, list[str]] = {}
    for name in names if others else ():
        if name not in found:
            spare.setdefault(normalise(name), []).append(name)
    unused = []
    for key in others:
        alike = spare.get(normalise(key), []) if isinstance(key, str) else []
        if len(alike) != 1:
            unused.append(key)
        elif alike[0] in found:
            raise InvalidInputError(
                "ambiguous_column",
                f"{where} has both {quoted(found[alike[0]])} and {quoted(key)} for "
                f"{quoted(alike[0])}. Keep one.",
            )
        else:
            found[alike[0]] = key
    return Match(found, unused)


def outer_names(names: Iterable[str]) -> dict[str, list[str]]:
    """Each name that an object of a row could have, such as `a` and `a.b` for `a.b.c`, and those in it."""
    found: dict[str, list[str]] = {}
    for name in names:
        for dot in re.finditer(r"\.", name):
            found.setdefault(name[: dot.start()], []).append(name)
    return found


def flattened(
    row: Mapping[str, Any],
    names: Collection[str],
    outer: Mapping[str, list[str]] | None = None,
    prefix: str = "",
) -> dict[str, Any]:
    """Nested objects as keys like `outer.inner`, as an upload reads them. `outer` is `outer_names(names)`.

    An object that is null or empty has all its cells missing. One in a plain column's place stays.
    """
    outer = outer_names(names) if outer is None else outer
    own: dict[str, Any] = {}
    inner: dict[str, Any] = {}
    for key, cell in row.items():
        name = f"{prefix}{key}" if prefix else key
        if name in outer and (cell is None or cell == {}):
            inner |= dict.fromkeys(outer[name])
        elif isinstance(cell, dict) and cell and (name in outer or name not in names):
            inner |= flattened(cell, names, outer, f"{name}.")
        else:
            own[name] = cell
            continue
        # An upload in which the object is sometimes null has a column of that name as well.
        if name in names:
            own[name] = None
    return inner | own


def absent_features(classifier: Classifier, match: Match, where: str) -> list[Notice]:
    """A warning for each feature with no key. Having none of them is a mistake, and not a gap."""
    absent = [feature.name for feature in classifier.features if feature.name not in match.keys]
    if absent and not any(name in match.keys for name in classifier.columns):
        found = f" It has {listed(match.unused)}." if match.unused else ""
        raise InvalidInputError(
            "no_features", f"{where} has none of the model's features: {listed(absent)}.{found}"
        )
    return _column_warnings("missing_feature", absent, "absent, and taken as missing")


def unused_columns(keys: Sequence[str]) -> list[Notice]:
    return _column_warnings("unused_column", keys, "not used by the model")


def _column_warnings(code: str, names: Sequence[str], fault: str) -> list[Notice]:
    """One for each of the first few columns, and one for all the rest."""
    warnings = [
        Notice(code, f"Column {quoted(name)} is {fault}.", _printable(name)) for name in names[:_MOST_NAMED]
    ]
    if len(names) > _MOST_NAMED:
        warnings.append(Notice(code, f"{len(names) - _MOST_NAMED:,} more columns are {fault}."))
    return warnings


def _printable(name: object) -> str:
    return str(name)[:200].encode(errors="backslashreplace").decode()
