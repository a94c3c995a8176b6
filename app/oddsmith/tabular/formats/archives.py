"""Unpack a gzip file, or a zip archive that holds one table."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from oddsmith.errors import DataWarning, InvalidInputError, listed, quoted
from oddsmith.tabular.formats.base import damaged
from oddsmith.tabular.options import Limits

GZIP_MAGIC = b"\x1f\x8b"
ZIP_MAGICS = (b"PK\x03\x04", b"PK\x05\x06")

UNPACKED = "Unpacked, the file"

_PIECE_BYTES = 2**20
_ENCRYPTED = 0x1
_SYSTEM_FILE = re.compile(r"(^|/)(__MACOSX/|\.[^./]|~\$|Thumbs\.db$|desktop\.ini$)|/$", re.IGNORECASE)
_ABOUT_THE_DATA = re.compile(
    r"(read.?me|licen[cs]e|copying|changelog|citation|codebook|.*meta.?data|datapackage|manifest|schema)(?![a-z])",
    re.IGNORECASE,
)
_TABLE_SUFFIXES = frozenset(
    {".csv", ".tsv", ".tab", ".data", ".dat", ".test", ".json", ".jsonl", ".ndjson", ".parquet"}
    | {".xlsx", ".xlsm", ".xls", ".ods", ".arff", ".libsvm", ".svm", ".gz", ".zip"}
)
_DOCUMENT_SUFFIXES = frozenset(
    {".md", ".rst", ".names", ".pdf", ".doc", ".docx", ".rtf", ".html", ".htm", ".png", ".jpg", ".jpeg"}
)


def gunzipped(file: IO[bytes], limits: Limits) -> Iterator[bytes]:
    file.seek(0)
    try:
        with gzip.GzipFile(fileobj=file, mode="rb") as packed:
            while piece := packed.read(_PIECE_BYTES):
                limits.check_bytes(packed.tell(), UNPACKED)
                yield piece
    except (EOFError, gzip.BadGzipFile, zlib.error):
        detail = "The gzip data is cut off or damaged. Pack it again, and send it with curl --data-binary."
        raise InvalidInputError("malformed_file", detail) from None


@contextmanager
def open_zip(file: IO[bytes]) -> Iterator[ZipFile]:
    """Open a zip archive. Refuse one that is damaged, or whose members cannot be read in bounded pieces."""
    try:
        with ZipFile(file) as archive:
            for member in archive.infolist():
                _require_readable(member)
            yield archive
    except InvalidInputError:
        raise
    except (BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeError, OverflowError) as error:
        raise damaged("zip archive, or xlsx or ods workbook,", error) from None


def _require_readable(member: ZipInfo) -> None:
    if member.flag_bits & _ENCRYPTED:
        detail = "The zip archive is encrypted with a password. Unpack it, and upload the table itself."
        raise InvalidInputError("unknown_format", detail)
    # Python has no Deflate64, and puts no bound on what one piece of bzip2 or LZMA unpacks to.
    if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        detail = "The zip archive is packed by another method than Deflate. Unpack it, or gzip the table."
        raise InvalidInputError("unknown_format", detail)
    if member.header_offset < 0:
        raise BadZipFile("its beginning is missing")


def only_table(archive: ZipFile) -> tuple[ZipInfo, list[DataWarning]]:
    """Return the archive's member that is the table, and a warning if there are other files beside it."""
    members = [member for member in archive.infolist() if not _SYSTEM_FILE.search(member.filename)]
    if not members:
        raise InvalidInputError("empty_file", "The zip archive has no file in it. Upload one with a table.")
    best = max(map(_likeness_to_a_table, members))
    table, *rivals = (member for member in members if _likeness_to_a_table(member) == best)
    if rivals:
        detail = (
            f"The zip archive has several files that may be tables: "
            f"{listed(member.filename for member in (table, *rivals))}. Unpack it, and upload one at a time."
        )
        raise InvalidInputError("several_tables", detail)
    others = [member.filename for member in members if member is not table]
    message = f"Of the zip archive, {quoted(table.filename)} was read, and not {listed(others)}."
    return table, [DataWarning("other_files", message)] if others else []


def _likeness_to_a_table(member: ZipInfo) -> int:
    path = PurePosixPath(member.filename.lower())
    if _ABOUT_THE_DATA.match(path.name) or path.suffix in _DOCUMENT_SUFFIXES:
        return 0
    return 2 if path.suffix in _TABLE_SUFFIXES else 1


def unzipped(archive: ZipFile, member: ZipInfo, limits: Limits) -> Iterator[bytes]:
    # A member that holds more than it declares is cut off there, and so fails its checksum.
    limits.check_bytes(member.file_size, UNPACKED)
    with archive.open(member) as packed:
        while piece := packed.read(_PIECE_BYTES):
            yield piece
