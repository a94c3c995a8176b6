"""Unpack and decode an upload, and choose its reader."""

import codecs
import io
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from tempfile import SpooledTemporaryFile
from typing import IO

from oddsmith.errors import DataWarning, InvalidInputError
from oddsmith.tabular.formats.archives import (
    GZIP_MAGIC,
    ZIP_MAGICS,
    gunzipped,
    only_table,
    open_zip,
    unzipped,
)
from oddsmith.tabular.formats.base import RawTable, ReadAs, not_text
from oddsmith.tabular.formats.detection import (
    binary_format,
    detect_text_format,
    has_binary_bytes,
    reader_for,
    workbook_format,
)
from oddsmith.tabular.formats.encoding import (
    as_utf8,
    detect_encoding,
    guess_warning,
    is_damaged_utf8,
    is_utf8,
    named_encoding,
)
from oddsmith.tabular.formats.workbooks.reader import WORKBOOKS
from oddsmith.tabular.options import Limits, ReadOptions

_HEAD_BYTES = 2**16
_HELD_BYTES = 4 * 2**20
_MOST_PACKINGS = 2
_LONGEST_PATH = 300


@contextmanager
def open_upload(file: IO[bytes], options: ReadOptions, limits: Limits) -> Iterator["Upload"]:
    limits.check_bytes(file.seek(0, io.SEEK_END))
    with ExitStack() as scratch_files:
        yield Upload(file, options, limits, scratch_files)


class Upload:
    """An Upload is a file that is unpacked, is in UTF-8 if it is text, and can be read many times.

    Unpacking and decoding each replace `file` by a scratch file. `start` is the offset after any BOM.
    """

    def __init__(self, file: IO[bytes], options: ReadOptions, limits: Limits, scratch: ExitStack) -> None:
        self.file, self.options, self.limits, self._scratch_files = file, options, limits, scratch
        self.warnings: list[DataWarning] = []
        self._read_as: ReadAs = {}
        for _ in range(_MOST_PACKINGS):
            self._unpack()
        kind = options.format or binary_format(self.file, self._head())
        # A workbook's file name, and so the option `format`, often names another kind of workbook.
        if kind in WORKBOOKS:
            kind = workbook_format(self.file, self._head()) or kind
        elif kind != "parquet":
            self._decode(options.encoding, options.earlier.encoding)
        head, self._size = self._head(), self.file.seek(0, io.SEEK_END)
        self.start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
        if self._size <= _HEAD_BYTES and not head[self.start :].strip():
            detail = "The file is empty. Send it as the body: curl --data-binary @FILE."
            raise InvalidInputError("empty_file", detail)
        self._reader = reader_for(kind or detect_text_format(head[self.start :], options), options)

    def read(self) -> RawTable:
        self.file.seek(self.start)
        raw = self._reader(self.file, self.options, self.limits)
        raw.read_as.update(self._read_as)
        raw.warnings[:0] = self.warnings
        return raw

    def share_read(self) -> float:
        return min(self.file.tell() / self._size, 1.0)

    def _head(self) -> bytes:
        self.file.seek(0)
        return self.file.read(_HEAD_BYTES)

    def _unpack(self) -> None:
        """Take off one layer of gzip or zip, if there is one."""
        head = self._head()
        if head.startswith(GZIP_MAGIC):
            self._replace(gunzipped(self.file, self.limits))
            self._read_as.setdefault("compression", "gzip")
        elif head.startswith(ZIP_MAGICS) and not workbook_format(self.file, head):
            with open_zip(self.file) as archive:
                member, warnings = only_table(archive)
                self._replace(unzipped(archive, member, self.limits))
            self._read_as |= {"compression": "zip", "file": member.filename[:_LONGEST_PATH]}
            self.warnings += warnings

    def _decode(self, named: str | None, earlier: str | None) -> None:
        """Convert the file to UTF-8. `named` is the user's encoding, `earlier` the parent dataset's."""
        declared = "utf-8" if self._head().startswith(codecs.BOM_UTF8) else None
        given = named_encoding(named) if named else declared
        may_be_utf8 = given == "utf-8" if given else not has_binary_bytes(self._head())
        if may_be_utf8 and is_utf8(self.file):
            self._read_as["encoding"] = "utf-8"
            return
        if may_be_utf8 and not given and is_damaged_utf8(self.file):
            # The stray byte is then refused with its line, since a guess would garble the rest.
            given = "utf-8"
        encoding = given or detect_encoding(self.file, self.limits)
        if encoding is None:
            raise not_text()
        if earlier and not (given or encoding.startswith("utf") or earlier.startswith("utf")):
            encoding = earlier  # A few rows are too little to tell one code page from another.
        self._read_as["encoding"] = encoding
        self._replace(as_utf8(self.file, encoding))
        if not given and not encoding.startswith("utf"):
            self.warnings.append(guess_warning(encoding, self.file))

    def _replace(self, pieces: Iterable[bytes]) -> None:
        copy = self._scratch_files.enter_context(SpooledTemporaryFile(_HELD_BYTES))  # noqa: SIM115
        for piece in pieces:
            copy.write(piece)
        self.file = copy
