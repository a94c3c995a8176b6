"""Detects a text file's encoding, and turns it into UTF-8."""

import codecs
import re
from collections.abc import Iterator
from typing import IO

from oddsmith.errors import InvalidInputError, Notice, quoted
from oddsmith.tabular.options import Limits, invalid_option, with_fix

_PIECE_BYTES = 2**20
_NOT_CHARACTER_SETS = frozenset({"idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined"})
_WORD_BREAK = re.compile(r'[\s,;"]+', re.ASCII)


def named_encoding(name: str) -> str:
    """Python's name for the user's `encoding=`."""
    try:
        "a".encode(name)
        encoding = codecs.lookup(name).name
    except (LookupError, ValueError):
        encoding = "undefined"
    if encoding in _NOT_CHARACTER_SETS:
        raise invalid_option(
            "encoding", f"is {quoted(name)}. Use a name such as utf-8, utf-16 or windows-1252"
        )
    return encoding


def is_utf8(file: IO[bytes]) -> bool:
    file.seek(0)
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        while data := file.read(_PIECE_BYTES):
            unfinished, _ = decoder.getstate()
            if unfinished or not data.isascii():
                decoder.decode(data)
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        return False
    return True


def detect_encoding(file: IO[bytes], limits: Limits) -> str | None:
    """The likeliest encoding, or None if the file does not look like text.

    This is not for a file that is valid UTF-8: chardet must hold all that it examines in memory, and it
    takes a header that starts with "BMI" for the signature of a bitmap.
    """
    import chardet  # Slow to import, and seldom needed.

    file.seek(0)
    data = file.read(limits.max_held_bytes)
    detected = chardet.detect(
        data,
        max_bytes=limits.max_held_bytes,
        # Offered the code pages of DOS, old Macs and ISO too, it often picks one for a Windows file.
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        # In a table of numbers and "Zürich", it takes "ür" for one Chinese character.
        exclude_encodings=["big5hkscs"],
        prefer_superset=True,
        compat_names=False,
    )
    return detected["encoding"]


def guess_warning(encoding: str, decoded: IO[bytes]) -> Notice:
    """Shows the first words that depend on the guess. `decoded` is the file in UTF-8."""
    decoded.seek(0)
    words: list[str] = []
    for piece in codecs.iterdecode(iter(lambda: decoded.read(_PIECE_BYTES), b""), "utf-8"):
        if not piece.isascii():
            words = [word for word in _WORD_BREAK.split(piece) if not word.isascii()]
            break
    message = (
        f"The file is not UTF-8, and was read as {encoding}, which gives {quoted(' '.join(words), 40)}. "
        "If that looks wrong, save the file as UTF-8, or"
    )
    return with_fix("encoding_guessed", message, encoding="")


def as_utf8(file: IO[bytes], encoding: str) -> Iterator[bytes]:
    """The file in pieces. A byte that does not decode is an error, and is never replaced."""
    file.seek(0)
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    try:
        while data := file.read(_PIECE_BYTES):
            text = decoder.decode(data)
            yield text.encode()
            line += text.count("\n")
        yield decoder.decode(b"", final=True).encode()
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].count(b"\n")
        detail = (
            f"The file is not valid {encoding} at line {line}. Upload with encoding= and the right name. "
            "If that is its encoding, correct the line."
        )
        raise InvalidInputError("wrong_encoding", detail) from None
