"""Detect a file's format from its first bytes and choose its reader, or name the format and refuse it."""

import re
from collections.abc import Callable
from functools import partial
from typing import IO

from oddsmith.tabular.formats.archives import ZIP_MAGICS, open_zip
from oddsmith.tabular.formats.arff import read_arff
from oddsmith.tabular.formats.base import RawTable, unknown_format
from oddsmith.tabular.formats.delimited.reader import read_delimited
from oddsmith.tabular.formats.json_tables.reader import read_json
from oddsmith.tabular.formats.libsvm import looks_like_libsvm, read_libsvm
from oddsmith.tabular.formats.parquet import read_parquet
from oddsmith.tabular.formats.workbooks.reader import read_workbook
from oddsmith.tabular.options import Format, Limits, ReadOptions, invalid_option

_FormatReader = Callable[[IO[bytes], ReadOptions, Limits], RawTable]

_LAYOUT = ("skip_rows", "header", "columns")
_FORMAT_OPTIONS = ("encoding", "delimiter", "sheet", "orient", "sparse", *_LAYOUT)
_READERS: dict[Format, tuple[_FormatReader, tuple[str, ...]]] = {
    "csv": (read_delimited, ("encoding", "delimiter", *_LAYOUT)),
    "tsv": (read_delimited, ("encoding", "delimiter", *_LAYOUT)),
    "json": (read_json, ("encoding", "orient", "header", "columns")),
    "jsonl": (read_json, ("encoding", "header", "columns")),
    "parquet": (read_parquet, ()),
    "xlsx": (partial(read_workbook, "xlsx"), ("sheet", *_LAYOUT)),
    "xls": (partial(read_workbook, "xls"), ("sheet", *_LAYOUT)),
    "ods": (partial(read_workbook, "ods"), ("sheet", *_LAYOUT)),
    "arff": (read_arff, ("encoding", "sparse")),
    "libsvm": (read_libsvm, ("encoding", "sparse")),
}

_PARQUET = re.compile(rb"PAR1(?![A-Za-z0-9,;\t|\r\n _])")
_XLS_MAGIC = b"\xd0\xcf\x11\xe0"
_UNREADABLE = {
    rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01.(?=.{0,5}\x00)": "a Stata file (.dta)",
    rb"\$FL[23]@\(#\)": "an SPSS file (.sav)",
    rb".{40}ASCII SPSS PORT FILE": "an SPSS portable file (.por)",
    rb"\x00{12}\xc2\xea\x81\x60": "a SAS data set",
    rb"HEADER RECORD\*{7}LIB": "a SAS transport file",
    rb"RDX[23]\n|X\n\x00\x00\x00[\x02\x03]": "an R data file",
    rb"PARE\x00|PARE.\x00\x00\x00": "an encrypted Parquet file",
    rb"%PDF-": "a PDF",
    rb"\x89PNG|\xff\xd8\xff": "a picture",
    rb"BZh[1-9]1AY": "packed with bzip2",
    rb"\xfd7zXZ": "packed with xz",
    rb"\x28\xb5\x2f\xfd": "packed with Zstandard",
    rb"7z\xbc\xaf": "a 7-Zip archive",
    rb"SQLite format 3": "a SQLite database",
    rb"ARROW1\x00": "an Arrow file",
}
_ODS_TYPE = b"application/vnd.oasis.opendocument.spreadsheet"
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x19]")
_MARKUP = re.compile(rb"\s*<(\?xml|!doctype|html|table)\b", re.IGNORECASE)
_JSON = re.compile(rb'\s*(?:(?://|```)[^\r\n]*[\r\n]\s*)*+(?:\{\s*["\'}]|\[\s*(?:[\[\]{"]|[-\d.,\s]*\]\s*$))')
_ARFF = re.compile(rb"\s*(?:%[^\r\n]*[\r\n]\s*)*+@relation\b", re.IGNORECASE)


def detect_text_format(head: bytes, options: ReadOptions) -> Format:
    """Detect the format of a UTF-8 file from its first bytes. The default is CSV."""
    if options.delimiter:
        return "csv"
    if _JSON.match(head):
        return "json"
    if _ARFF.match(head):
        return "arff"
    if _MARKUP.match(head):
        raise unknown_format("a web page or XML, a format that cannot be read")
    return "libsvm" if looks_like_libsvm(head) else "csv"


def reader_for(kind: Format, options: ReadOptions) -> _FormatReader:
    """Return a format's reader. Refuse an option that does not apply to that format."""
    reader, applicable = _READERS[kind]
    for option in _FORMAT_OPTIONS:
        if option not in applicable and getattr(options, option) is not None:
            raise invalid_option(option, f"does not apply to a file in the format {kind}. Leave it out")
    return reader


def binary_format(file: IO[bytes], head: bytes) -> Format | None:
    """Detect Parquet or a workbook, and refuse a known format that cannot be read. Else return None."""
    if _PARQUET.match(head):
        return "parquet"
    if kind := workbook_format(file, head):
        return kind
    for signature, what in _UNREADABLE.items():
        if re.match(signature, head, re.DOTALL):
            raise unknown_format(f"{what}, a format that cannot be read")
    return None


def workbook_format(file: IO[bytes], head: bytes) -> Format | None:
    """Return the kind of workbook that a file is, or None. An xlsx or ods is a zip of certain parts."""
    if head.startswith(_XLS_MAGIC):
        return "xls"
    if not head.startswith(ZIP_MAGICS):
        return None
    with open_zip(file) as archive:
        parts = set(archive.namelist())
        if "xl/workbook.xml" in parts:
            return "xlsx"
        if "xl/workbook.bin" in parts:
            raise unknown_format("an .xlsb workbook, a format that cannot be read")
        if "mimetype" in parts:
            with archive.open("mimetype") as mimetype:
                if mimetype.read(len(_ODS_TYPE)) == _ODS_TYPE:
                    return "ods"
        if parts & {"mimetype", "[Content_Types].xml", "Index/Document.iwa"}:
            raise unknown_format("an office document in another format than xlsx or ods")
    return None


def has_binary_bytes(head: bytes) -> bool:
    """Say whether a file's first bytes look like binary data, a tar archive or UTF-16, and not UTF-8 text."""
    has_controls = len(_CONTROL.findall(head)) > max(len(head) / 50, 2)
    is_tar = head[257:262] == b"ustar"
    return has_controls or is_tar or head.count(0) > len(head) / 4
