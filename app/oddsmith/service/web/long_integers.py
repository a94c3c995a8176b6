"""Keeps the digits of a cell that is a whole number past 64 bits, which orjson rounds to a float."""

import json
from typing import Any

_ROW_FIELDS = ("rows", "learn", "forget", "add", "where")
# Leaves "0" for a digit or sign, and " " for what may stand before a number.
_SHAPES = bytes.maketrans(b"-123456789:,[\t\r\n", b"0000000000      ")
_LONG_INTEGER = b" " + b"0" * 20


def with_long_integers(parsed: Any, body: bytes) -> Any:
    """`parsed`, which orjson made of `body`, with each such cell as a string of its digits.

    A column reads that string as it would the number, and unlike the number orjson can write it again.
    """
    if _LONG_INTEGER not in body.translate(_SHAPES) or not isinstance(parsed, dict):
        return parsed
    exact = json.loads(body, parse_int=_integer_or_digits)
    return parsed | {field: exact[field] for field in _ROW_FIELDS if field in exact}


def _integer_or_digits(digits: str) -> int | str:
    number = int(digits)
    return number if -(2**63) <= number < 2**64 else digits
