"""Unpacks and decodes an upload, and tells its format from its bytes."""

import codecs
import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO

from oddsmith.errors import InvalidInputError, Notice
from oddsmith.tabular.formats import encoding as encodings
from oddsmith.tabular.formats.archives import GZIP_MARK, ZIP_MARKS, gunzipped, only_table, open_zip, unzipped
from oddsmith.tabular.formats.arff.reader import read_arff
from oddsmith.tabular.formats.delimited.reader import read_delimited
from oddsmith.tabular.formats.json_tables.reader import read_json
from oddsmith.tabular.formats.libsvm import looks_like_libsvm, read_libsvm
from oddsmith.tabular.formats.parquet import read_parquet
from oddsmith.tabular.formats.signatures import binary_format, unknown_format, workbook_format
from oddsmith.tabular.formats.source import ReadAs, Source
from oddsmith.tabular.formats.workbooks.reader import WORKBOOKS, read_workbook
from oddsmith.tabular.ingest.staging import scratch_file
from oddsmith.tabular.options import Format, Limits, ReadOptions, invalid_option

Reader = Callable[[IO[bytes], ReadOptions, Limits], Source]

_LAYOUT = ("skip_rows", "header", "columns")
_READERS: dict[Format, tuple[Reader, tuple[str, ...]]] = {
    "csv": (read_delimited, ("encoding", "delimiter", *_LAYOUT)),
    "tsv": (read_delimited, ("encoding", "delimiter", *_LAYOUT)),
    "json": (read_json, ("encoding", "orient", "header", "columns")),
    "jsonl": (read_json, ("encoding", "header", "columns")),
    "parquet": (read_parquet, ()),
    "xlsx": (partial(read_workbook, "xlsx"), ("sheet", *_LAYOUT)),
    "xls": (partial(read_workbook, "xls"), ("sheet", *_LAYOUT)),
    "ods": (partial(read_workbook, "ods"), ("sheet", *_LAYOUT)),
    "arff": (read_arff, ("encoding",)),
    "libsvm": (read_libsvm, ("encoding",)),
}
"""Each format's reader, and which of the options that only some formats have apply to it."""

_HEAD_BYTES = 2**16
_MOST_PACKINGS = 2
_LONGEST_PATH = 300
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x19]")
_MARKUP = re.compile(rb"\s*<(\?xml|!doctype|html|table)\b", re.IGNORECASE)
_JSON = re.compile(rb'\s*(?:(?://|```)[^\r\n]*[\r\n]\s*)*+(?:\{\s*["\'}]|\[\s*(?:[\[\]{"]|[-\d.,\s]*\]\s*$))')
_ARFF = re.compile(rb"\s*(?:%[^\r\n]*[\r\n]\s*)*+@relation\b", re.IGNORECASE)


@dataclass(frozen=True)
class Upload:
    """A file that is unpacked, in UTF-8 if it is text, and can be read any number of times."""

    file: IO[bytes]
    start: int
    size: int
    reader: Callable[[IO[bytes]], Source]
    read_as: ReadAs
    warnings: list[Notice]

    def read(self) -> Source:
        self.file.seek(self.start)
        source = self.reader(self.file)
        source.read_as.update(self.read_as)
        source.warnings[:0] = self.warnings
        return source

    def share_read(self) -> float:
        return min(self.file.tell() / self.size, 1.0)


@contextmanager
def open_upload(file: IO[bytes], options: ReadOptions, limits: Limits) -> Iterator[Upload]:
    limits.check_bytes(file.seek(0, io.SEEK_END))
    read_as: ReadAs = {}
    warnings: list[Notice] = []
    with ExitStack() as stack:

        def rewritten(pieces: Iterable[bytes]) -> IO[bytes]:
            copy = stack.enter_context(scratch_file())
            for piece in pieces:
                copy.write(piece)
            return copy

        for _ in range(_MOST_PACKINGS):
            head = _head(file)
            if head.startswith(GZIP_MARK):
                file = rewritten(gunzipped(file, limits))
                read_as.setdefault("compression", "gzip")
            elif head.startswith(ZIP_MARKS) and not workbook_format(file, head):
                with open_zip(file) as archive:
                    member, others = only_table(archive)
                    file = rewritten(unzipped(archive, member, limits))
                read_as |= {"compression": "zip", "file": member.filename[:_LONGEST_PATH]}
                warnings += others
        kind = options.format or binary_format(file, _head(file))
        if kind in WORKBOOKS:  # Its name is often that of another kind.
            kind = workbook_format(file, _head(file)) or kind
        elif kind != "parquet":
            encoding, guess = text_encoding(file, options.encoding)
            read_as["encoding"] = encoding
            warnings += [guess] if guess else []
            if encoding != "utf-8" or guess or (options.encoding and not encodings.is_utf8(file)):
                file = rewritten(encodings.as_utf8(file, encoding, guessed=guess is not None))
        head, size = _head(file), file.seek(0, io.SEEK_END)
        start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
        if size <= _HEAD_BYTES and not head[start:].strip():
            raise InvalidInputError(
                "empty_file", "The file is empty. Send it as the body: curl --data-binary @FILE."
            )
        reader = _reader(kind or _text_format(head[start:], options), options)
        yield Upload(file, start, size, lambda opened: reader(opened, options, limits), read_as, warnings)


def text_encoding(file: IO[bytes], named: str | None) -> tuple[str, Notice | None]:
    """The encoding, with a warning if it is a guess."""
    head = _head(file)
    if encoding := encodings.named_encoding(named) if named else encodings.wide_encoding(head):
        return encoding, None
    if (
        len(_CONTROL.findall(head)) > max(len(head) / 50, 2)
        or head.count(0) > len(head) / 2
        or head[257:262] == b"ustar"
    ):
        raise unknown_format("neither text nor in a format that can be read")
    return ("utf-8", None) if encodings.is_utf8(file) else encodings.guess_encoding(file)


def _head(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read(_HEAD_BYTES)


def _text_format(head: bytes, options: ReadOptions) -> Format:
    if options.delimiter:
        return "csv"
    if _JSON.match(head):
        return "json"
    if _ARFF.match(head):
        return "arff"
    if _MARKUP.match(head):
        raise unknown_format("a web page or XML, a format that cannot be read")
    return "libsvm" if looks_like_libsvm(head) else "csv"


def _reader(kind: Format, options: ReadOptions) -> Reader:
    reader, applying = _READERS[kind]
    for option in ("encoding", "delimiter", "sheet", "orient", *_LAYOUT):
        if option not in applying and getattr(options, option) is not None:
            raise invalid_option(option, f"does not apply to a file in the format {kind}. Leave it out")
    return reader
