"""Matching the keys of rows, or the columns of another dataset, to a classifier's own columns."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from oddsmith.classifier.trained import Classifier
from oddsmith.errors import InvalidInputError, Notice, listed, quoted
from oddsmith.tabular.schema import fold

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
            spare.setdefault(fold(name), []).append(name)
    unused = []
    for key in others:
        alike = spare.get(fold(key), []) if isinstance(key, str) else []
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


def flattened(row: Mapping[str, Any], names: Container[str], prefix: str = "") -> dict[str, Any]:
    """Nested objects as keys like `outer.inner`, as an upload reads them. One in a column's place stays."""
    flat: dict[str, Any] = {}
    for key, cell in row.items():
        name = f"{prefix}{key}" if prefix else key
        if isinstance(cell, dict) and cell and name not in names:
            flat = flattened(cell, names, f"{name}.") | flat
        else:
            flat[name] = cell
    return flat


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
