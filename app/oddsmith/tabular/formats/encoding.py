"""Detect a text file's encoding, and convert the file to UTF-8."""

import codecs
import re
from collections.abc import Iterator
from typing import IO

from oddsmith.errors import DataWarning, InvalidInputError, quoted
from oddsmith.tabular.options import Limits, invalid_option, with_fix

_PIECE_BYTES = 2**20
_NOT_CHARACTER_SETS = frozenset({"idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined"})
# Where a table in Windows-1252 is taken for another code page, Windows-1252 has about 0.7 or more of the
# leader's confidence. Where a table really is in another, it mostly has under half.
_NEAR_TIE = 0.65
# Other code pages read the £ or ¥ of a price as a letter. chardet misses that a digit then follows it.
_PRICE = re.compile(rb"(?<![\x80-\xff])[\xa3\xa5](?=[0-9])")
# Windows-1252 would turn these Polish letters into signs such as ³ and £, in the middle of a word.
_POLISH = re.compile(rb"[A-Za-z][\xb3\xb9\xbf][a-z]|(?<![A-Za-z0-9])\xa3[a-z\xf3\xea]")
_WORD_BREAK = re.compile(r'[\s,;"]+', re.ASCII)


def named_encoding(name: str) -> str:
    """Return Python's name for the user's `encoding=`, or refuse it."""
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
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        for data in _pieces(file):
            unfinished, _ = decoder.getstate()
            if unfinished or not data.isascii():
                decoder.decode(data)
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        return False
    return True


def is_damaged_utf8(file: IO[bytes]) -> bool:
    """Say whether, beyond ASCII, a file has at least as many valid UTF-8 characters as bad bytes."""
    good = bad = 0
    for text in codecs.iterdecode(_pieces(file), "utf-8", "replace"):
        replaced = text.count("\ufffd")
        good, bad = good + len(text) - len(text.encode("ascii", "ignore")) - replaced, bad + replaced
    return good >= bad


def detect_encoding(file: IO[bytes], limits: Limits) -> str | None:
    """Return the likeliest encoding, or None if the file does not look like text.

    A near tie between code pages goes to Windows-1252, which is by far the commonest.

    This is not for a file that is valid UTF-8: chardet must hold all that it examines in memory, and it
    takes a header that starts with "BMI" for the signature of a bitmap.
    """
    import chardet  # chardet is slow to import, and seldom needed.

    file.seek(0)
    data = file.read(limits.max_held_bytes)
    ranking = chardet.detect_all(
        data,
        ignore_threshold=True,
        max_bytes=limits.max_held_bytes,
        # Offered the code pages of DOS, old Macs and ISO too, it often picks one for a Windows file.
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        # In a table of numbers and "Zürich", it takes "ür" for one Chinese character.
        exclude_encodings=["big5hkscs"],
        prefer_superset=True,
        compat_names=False,
    )
    best, least = ranking[0]["encoding"], _NEAR_TIE * ranking[0]["confidence"]
    # The Turkish code page always nearly ties with Windows-1252, since only six letters differ.
    if best is None or best == "cp1254":
        return best
    if best == "cp1250" and _POLISH.search(data):
        return best
    is_close = any(each["encoding"] == "cp1252" and each["confidence"] >= least for each in ranking)
    spoils_prices = best in ("cp874", "cp1250", "cp1251", "koi8-r", "koi8-u") and _PRICE.search(data)
    return "cp1252" if is_close or spoils_prices else best


def guess_warning(encoding: str, decoded: IO[bytes]) -> DataWarning:
    """Warn that the encoding was guessed, and show the first words that depend on it.

    `decoded` is the file in UTF-8.
    """
    pieces = (piece for piece in codecs.iterdecode(_pieces(decoded), "utf-8") if not piece.isascii())
    words = [word for word in _WORD_BREAK.split(next(pieces, "")) if not word.isascii()]
    message = (
        f"The file is not UTF-8, and was read as {encoding}, which gives {quoted(' '.join(words), 40)}. "
        "If that looks wrong, save the file as UTF-8, or"
    )
    return with_fix("encoding_guessed", message, encoding="")


def as_utf8(file: IO[bytes], encoding: str) -> Iterator[bytes]:
    """Yield the file in pieces of UTF-8. A byte that does not decode is an error, and is never replaced."""
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    try:
        for data in _pieces(file):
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


def _pieces(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    return iter(lambda: file.read(_PIECE_BYTES), b"")
