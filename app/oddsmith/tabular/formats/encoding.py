"""Tells a text file's encoding, and turns it into UTF-8."""

import codecs
import re
from collections.abc import Iterator
from typing import IO

from oddsmith.errors import InvalidInputError, Notice, quoted
from oddsmith.tabular.options import invalid_option

_STEP = 2**20
_SAMPLE_BYTES = 2**16
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NOT_CHARACTER_SETS = frozenset({"idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined"})
_OTHER_SCRIPTS = ["cp1251", "cp1253", "cp1255", "cp1256", "cp874", "cp932", "gb18030", "cp949", "cp950"]
_LATIN = ("cp1252", "cp1250", "mac_roman", "cp850")
_BEYOND_ASCII = re.compile(rb"[\x80-\xff]+")
_IN_WORD = re.compile(r"[\x80-\x9f]|(?<=[A-Za-z])[^\x00-\x7f\u2019\u2013\u2014\u2026\xb4](?=[a-z])")
_STRAY_BYTES = "oddsmith-windows-1252"


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    """Reads a byte as Windows does, which gives the five that the code page leaves out their own numbers."""
    assert isinstance(error, UnicodeDecodeError)
    byte = error.object[error.start : error.start + 1]
    return byte.decode("cp1252", "ignore") or byte.decode("latin-1"), error.start + 1


codecs.register_error(_STRAY_BYTES, _as_windows_1252)


def named_encoding(name: str) -> str:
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


def wide_encoding(head: bytes) -> str | None:
    """UTF-16 or UTF-32, told by a byte order mark or by the zero bytes of ASCII characters."""
    for mark, encoding in _BOMS:
        if head.startswith(mark):
            return encoding
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 4 and min(even, odd) <= max(even, odd) / 10:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def is_utf8(file: IO[bytes]) -> bool:
    file.seek(0)
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        while data := file.read(_STEP):
            if not data.isascii() or decoder.getstate()[0]:
                decoder.decode(data)
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        return False
    return True


def guess_encoding(file: IO[bytes]) -> tuple[str, Notice]:
    """The likeliest encoding of a file that is not UTF-8, and a warning that shows the result."""
    sample = _foreign_words(file)
    encoding = _likeliest(sample)
    if encoding == "utf-8":
        odd = next((word for word in sample.split() if not _decodes(word)), sample)
        found = f"Bytes that are not UTF-8 were read as windows-1252, which gives {_shown(odd, encoding)}."
    else:
        found = f"The file is not UTF-8, and was read as {encoding}, which gives {_shown(sample, encoding)}."
    remedy = "If that looks wrong, upload with encoding= and the right name, or save the file as UTF-8."
    return encoding, Notice("encoding_guessed", f"{found} {remedy}")


def _decodes(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data


def _shown(sample: bytes, encoding: str) -> str:
    return quoted(sample[:200].decode(encoding, _STRAY_BYTES), 40)


def _foreign_words(file: IO[bytes]) -> bytes:
    """Words with bytes beyond ASCII, from as far into the file as it takes."""
    file.seek(0)
    words: list[bytes] = []
    size = 0
    while size < _SAMPLE_BYTES and (data := file.read(_STEP) + file.readline(_STEP)):
        if not data.isascii():
            found = [word for word in re.split(rb'[\s,;"]+', data) if not word.isascii()]
            words += found
            size += sum(map(len, found))
    return b" ".join(words)[:_SAMPLE_BYTES].rpartition(b" ")[0] if size > _SAMPLE_BYTES else b" ".join(words)


def _likeliest(sample: bytes) -> str:
    runs = _BEYOND_ASCII.findall(sample)
    if 2 * sum(map(_decodes, runs)) >= len(runs):
        return "utf-8"
    # Accents stand among ASCII letters, whereas other scripts fill whole words.
    if sum(map(len, runs)) > 0.6 * len(sample.replace(b" ", b"")) and max(map(len, runs)) > 2:
        import charset_normalizer  # Slow to import, and seldom needed.

        if best := charset_normalizer.from_bytes(sample, cp_isolation=_OTHER_SCRIPTS).best():
            return best.encoding
    garbled = {page: _garbled(sample.decode(page, _STRAY_BYTES)) for page in _LATIN}
    cleanest = min(garbled, key=garbled.__getitem__)
    return cleanest if 10 * garbled[cleanest] < garbled["cp1252"] > len(runs) / 20 else "cp1252"


def _garbled(text: str) -> int:
    """Counts what a wrong Latin code page leaves inside words: signs, capitals, letters that end words."""
    return sum(not (sign.isalpha() and sign.islower()) or sign in "ìºªµ" for sign in _IN_WORD.findall(text))


def as_utf8(file: IO[bytes], encoding: str, *, guessed: bool) -> Iterator[bytes]:
    file.seek(0)
    lenient = guessed and encoding in ("utf-8", "cp1252")
    decoder = codecs.getincrementaldecoder(encoding)(_STRAY_BYTES if lenient else "strict")
    line = 1
    try:
        while data := file.read(_STEP):
            text = decoder.decode(data)
            yield text.encode()
            line += text.count("\n")
        yield decoder.decode(b"", final=True).encode()
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].count(b"\n")
        detail = f"The file is not valid {encoding} at line {line}. Upload with encoding= and the right name."
        raise InvalidInputError("wrong_encoding", detail) from None
