"""Walk through JSON text one value at a time, holding only a window of it in memory."""

import codecs
import json
import re
from collections import deque
from collections.abc import Iterator
from typing import IO, Any, NoReturn

from oddsmith.errors import TooLargeError, quoted
from oddsmith.tabular.formats.base import malformed
from oddsmith.tabular.options import Limits

_PADDING = re.compile(r"(?:[ \t\r\n]++|(?://|```)[^\r\n]*+)*+")
_OPENING = re.compile(rf"\[{_PADDING.pattern}")
_WINDOW_BYTES = 2**20
_BYTES_PER_VALUE = 32
_NEAR_THE_END = 4096


class _RepeatedKeyError(Exception):
    pass


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise _RepeatedKeyError(key)
            seen.add(key)
    return found


class JsonScanner:
    def __init__(self, file: IO[bytes], limits: Limits) -> None:
        self._file = file
        self._limits = limits
        self._decode = codecs.getincrementaldecoder("utf-8")().decode
        self._parse = json.JSONDecoder(object_pairs_hook=_object, strict=False).raw_decode
        self._text = ""
        self._at = self._dropped = 0
        self._first_line = 1
        self._ended = False

    @property
    def characters_read(self) -> int:
        return self._dropped + self._at

    def line(self, at: int | None = None) -> int:
        before = self._text[: self._at if at is None else at]
        return self._first_line + (before.count("\n") or before.count("\r"))

    def fail(self, complaint: str, at: int | None = None) -> NoReturn:
        raise malformed("JSON", self.line(at), complaint)

    def _read_more(self) -> bool:
        if self._ended:
            return False
        self._first_line = self.line()
        self._dropped += self._at
        self._text, self._at = self._text[self._at :], 0
        # The row limit counts values too, since a parsed value takes far more memory than its text.
        values = sum(map(self._text.count, "{[,"))
        self._limits.check_row(max(len(self._text), _BYTES_PER_VALUE * values), self._first_line)
        data = self._file.read(max(_WINDOW_BYTES, min(len(self._text), self._limits.max_row_bytes // 4)))
        self._text += self._decode(data)
        self._ended = not data
        return True

    def peek(self) -> str:
        """Return the next character that is not white space or a comment, or "" at the end."""
        while True:
            padding = _PADDING.match(self._text, self._at)
            assert padding is not None
            if padding.end() + 3 < len(self._text) or not self._read_more():
                self._at = padding.end()
                return self._text[self._at : self._at + 1]

    def take(self, sign: str) -> bool:
        """Consume the next character if it is `sign`, and say whether it was."""
        found = self.peek() == sign
        if found:
            self._at += 1
        return found

    def opening(self) -> str:
        """Peek at how the next value starts: "[{" is a list of objects, and "[[" is a list of lists."""
        if (sign := self.peek()) != "[":
            return sign
        while True:
            opened = _OPENING.match(self._text, self._at)
            assert opened is not None
            if opened.end() + 3 < len(self._text) or not self._read_more():
                return sign + self._text[opened.end() : opened.end() + 1]

    def list_items(self) -> Iterator[Any]:
        """Yield the values of the list that comes next."""
        self.take("[")
        while not self.take("]"):
            yield self.value()
            if not self.take(",") and self.peek() != "]":
                self.fail('a comma or "]" is missing. Check that the file is whole')

    def object_keys(self) -> Iterator[str]:
        """Yield the keys of the object that comes next. After each, the caller must consume its value."""
        self.take("{")
        while not self.take("}"):
            if self.peek() != '"':
                self.fail('a key in double quotes, or a "}", is missing. Check that the file is whole')
            key = self.value()
            if not self.take(":"):
                self.fail("a colon is missing")
            yield key
            if not self.take(",") and self.peek() != "}":
                self.fail('a comma or "}" is missing. Check that the file is whole')

    def skip(self) -> None:
        """Pass over the next value, holding no more than one row of it in memory."""
        if self.opening() in ("[{", "[["):
            deque(self.list_items(), maxlen=0)
        else:
            self.value()

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = self._parse(self._text, self._at)
            except json.JSONDecodeError as error:
                may_go_on = (
                    error.msg.startswith("Unterminated") or error.pos > len(self._text) - _NEAR_THE_END
                )
                if not (may_go_on and self._read_more()):
                    fault = re.sub(r"( starting)? at$", "", error.msg).lower()
                    if self._text[: error.pos + 1].replace(" ", "").replace("\n", "").endswith((",}", ",]")):
                        fault = "a comma follows the last item"
                    self.fail(f"{fault}. Correct it there", error.pos)
            except _RepeatedKeyError as error:
                self.fail(f"an object has the key {quoted(error.args[0])} twice. Keep one of them")
            except RecursionError:
                raise self.too_deep() from None
            except ValueError:
                self.fail("a number has thousands of digits. Send it as a string")
            else:
                if end < len(self._text) or not self._read_more():
                    self._at = end
                    return value

    def too_deep(self) -> TooLargeError:
        limit = self._limits.max_json_depth
        detail = f"The JSON at line {self.line()} is nested more than {limit} deep. Flatten it."
        return TooLargeError("json_too_deep", detail)
