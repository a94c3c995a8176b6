"""Finds a cell among known levels, also where the way it was sent has changed its spelling."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from oddsmith.float32 import float32_forms
from oddsmith.tabular.schema import normalise
from oddsmith.tabular.values.nested import canonical_json
from oddsmith.tabular.values.numbers import LONGEST_NUMBER, PLAIN_NUMBER

_Value = int | float | str

_WHOLE = re.compile(r"([+-]?[0-9]+)(?:\.0*)?")
_PADDED = re.compile(r"0[0-9]+")
# As a program writes a number. Whoever writes 1.10 means that spelling, and not the value.
_PRINTED = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.0|\.[0-9]*[1-9])?(?:e[+-]?[0-9]+)?")
_OTHER_BOOLEAN: dict[_Value, _Value] = {"true": 1, 1: "true", "false": 0, 0: "false"}


class LevelIndex:
    """A level is found by its spelling, and failing that by its value, if only one level has it.

    So 1234 finds "01234" and back, 1 finds "true", 0.10000000149011612 finds "0.1", and `["a","b"]` finds
    `["a", "b"]`. True and false count as numbers only where no level is another number than 0 or 1.
    """

    def __init__(self, levels: Sequence[str], *, case_sensitive: bool) -> None:
        self._keep_case = case_sensitive
        self._by_spelling = {
            normalise(level, keep_case=case_sensitive): code for code, level in enumerate(levels)
        }

    def find(self, level: str) -> int | None:
        key = normalise(level, keep_case=self._keep_case)
        code = self._by_spelling.get(key)
        if code is not None or not self._by_value:
            return code
        if _PADDED.fullmatch(key):  # it may be the level that has lost its zeros
            return self._by_spelling.get(key.lstrip("0") or "0")
        codes = {code for value in self._values_meant(key) for code in self._by_value.get(value, ())}
        return codes.pop() if len(codes) == 1 else None

    @cached_property
    def holds_json(self) -> bool:
        """Whether any level is the text of a list or an object."""
        return any(isinstance(value, str) and value not in _OTHER_BOOLEAN for value in self._by_value)

    def _values_meant(self, key: str) -> Iterable[_Value]:
        value = _value(key)
        if value is None or not (isinstance(value, str) or _PRINTED.fullmatch(key)):
            return ()
        if value in _OTHER_BOOLEAN and self._is_binary:
            return value, _OTHER_BOOLEAN[value]
        return float32_forms(value) if isinstance(value, float) else [value]

    @cached_property
    def _is_binary(self) -> bool:
        return all(isinstance(value, str) or value in (0, 1) for value in self._by_value)

    @cached_property
    def _by_value(self) -> dict[_Value, list[int]]:
        found: dict[_Value, list[int]] = {}
        for key, code in self._by_spelling.items():
            if (value := _value(key)) is not None:
                found.setdefault(value, []).append(code)
        return found


def canonical_key(key: str) -> str:
    """The same for all the level keys that have one value."""
    value = _value(key)
    if value is None:
        return key
    return str(_OTHER_BOOLEAN[value] if value in ("true", "false") else value)


def _value(key: str) -> _Value | None:
    """A number, with all its digits if it is whole; else "true", "false", or the text of a list or object."""
    if len(key) <= LONGEST_NUMBER and PLAIN_NUMBER.fullmatch(key):
        return int(whole[1]) if (whole := _WHOLE.fullmatch(key)) else float(key)
    is_boolean = len(key) <= len("false") and key.lower() in _OTHER_BOOLEAN
    return key.lower() if is_boolean else canonical_json(key)
