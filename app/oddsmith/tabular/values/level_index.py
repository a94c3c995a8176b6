"""Match a cell to one of a category's known levels, even if it is spelt differently, as 1 for "1.0"."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

from oddsmith.float32 import float32_forms
from oddsmith.tabular.schema import normalise
from oddsmith.tabular.values.booleans import are_booleans, truth
from oddsmith.tabular.values.numbers import LONGEST_NUMBER, PLAIN_NUMBER

_Value = int | float | str

_WHOLE = re.compile(r"([+-]?[0-9]+)(?:\.0*)?")
_PADDED = re.compile(r"0[0-9]+")
# _PRINTED matches a number as a program prints it. Only those match by value, so "1.10" does not find "1.1".
_PRINTED = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.0|\.[0-9]*[1-9])?(?:e[+-]?[0-9]+)?")
_MOST_LEVELS_OF_FLAGS = 20
_STOP_OR_APOSTROPHE = re.compile(r"(?<=[^\W_])[.,;]$|^'(?=[=+@-])")
_WORD_BREAK = re.compile(r"(?<=[^\W\d_])[\s_-]+(?=[^\W\d_])")


class LevelIndex:
    """A LevelIndex finds a level by its spelling, or else by its value if only one level has that value.

    So 1234 finds "01234" and back, 0.10000000149011612 finds "0.1", `["a","b"]` finds `["a", "b"]`, and
    "yes." finds "yes". Where all the levels are booleans, any spelling of a boolean finds its level.
    """

    def __init__(self, levels: Sequence[str], *, case_sensitive: bool) -> None:
        self._keep_case = case_sensitive
        self._by_spelling = {
            normalise(level, keep_case=case_sensitive): code for code, level in enumerate(levels)
        }

    def find(self, level: str) -> int | None:
        """Return the position of the level that a cell stands for, or None if there is none."""
        key = normalise(level, keep_case=self._keep_case)
        code = self._by_spelling.get(key)
        if code is not None:
            return code
        if self._by_truth and (value := truth(key)) is not None:
            return _only(self._by_truth.get(value, ()))
        if self._by_value and _PADDED.fullmatch(key):  # The stored level may have lost its leading zeros.
            return self._by_spelling.get(key.lstrip("0") or "0")
        code = _only(code for value in self._values_meant(key) for code in self._by_value.get(value, ()))
        if code is None and not self._keep_case:
            loose = loose_key(key)
            return self._by_spelling.get(loose, _only(self._by_loose_key.get(loose, ())))
        return code

    @cached_property
    def holds_json(self) -> bool:
        """Say whether any level is the JSON text of a list or an object."""
        return any(isinstance(value, str) for value in self._by_value)

    def _values_meant(self, key: str) -> Iterable[_Value]:
        value = _value(key) if self._by_value else None
        if value is None or not (isinstance(value, str) or _PRINTED.fullmatch(key)):
            return ()
        return float32_forms(value) if isinstance(value, float) else [value]

    @cached_property
    def _by_truth(self) -> dict[bool, list[int]]:
        """Map true and false to their codes, if the levels are booleans and a few words like "maybe"."""
        if len(self._by_spelling) > _MOST_LEVELS_OF_FLAGS:
            return {}
        flags = {key for key in self._by_spelling if truth(key) is not None}
        has_other_numbers = any(not isinstance(each, str) and each not in (0, 1) for each in self._by_value)
        has_other_letters = any(len(key) == 1 and key.isalpha() for key in self._by_spelling.keys() - flags)
        is_boolean = are_booleans(flags) and not (has_other_numbers or has_other_letters)
        return self._codes_by(truth) if is_boolean else {}

    @cached_property
    def _by_loose_key(self) -> dict[str, list[int]]:
        """Group the levels' codes by `loose_key`, leaving out the levels that it does not change."""
        return self._codes_by(lambda key: loose if (loose := loose_key(key)) != key else None)

    @cached_property
    def _by_value(self) -> dict[_Value, list[int]]:
        return self._codes_by(_value)

    def _codes_by(self, meaning: Callable[[str], Any]) -> dict[Any, list[int]]:
        """Group the levels' codes by `meaning(key)`, leaving out the levels for which that is None."""
        found: dict[Any, list[int]] = {}
        for key, code in self._by_spelling.items():
            if (value := meaning(key)) is not None:
                found.setdefault(value, []).append(code)
        return found


def _only(codes: Iterable[int]) -> int | None:
    distinct = set(codes)
    return distinct.pop() if len(distinct) == 1 else None


def loose_key(key: str) -> str:
    """Simplify a level's key for looser matching: "self-employed." becomes "self employed".

    The apostrophe that a CSV export puts before a formula is dropped too.
    """
    return key if key.isalnum() else _WORD_BREAK.sub(" ", _STOP_OR_APOSTROPHE.sub("", key))


def canonical_key(key: str) -> str:
    """Respell a key by its value, so that "1", "1.0" and "true" agree. Stored hashes depend on this."""
    if key.lower() in ("true", "false"):
        return str(int(bool(truth(key))))
    value = _value(key)
    return key if value is None else str(value)


def _value(key: str) -> _Value | None:
    """Parse a key as an int, a float or canonical JSON text. Return None if it is none of these."""
    if len(key) <= LONGEST_NUMBER and PLAIN_NUMBER.fullmatch(key):
        return int(whole[1]) if (whole := _WHOLE.fullmatch(key)) else float(key)
    return _canonical_json(key)


def _canonical_json(text: str) -> str | None:
    """Respell a JSON list or object so that spacing, escapes, key order and 1.0 for 1 do not matter."""
    if not text.startswith(("[", "{")):
        return None
    try:
        return json.dumps(json.loads(text, parse_float=_whole_if_possible), sort_keys=True)
    except (ValueError, RecursionError):
        return None


def _whole_if_possible(digits: str) -> float:
    number = float(digits)
    return int(number) if number.is_integer() else number
