"""Each format's reader, and the options that apply to it."""

from collections.abc import Callable
from functools import partial
from typing import IO

from oddsmith.tabular.formats.arff.reader import read_arff
from oddsmith.tabular.formats.delimited.reader import read_delimited
from oddsmith.tabular.formats.json_tables.reader import read_json
from oddsmith.tabular.formats.libsvm import looks_like_libsvm, read_libsvm
from oddsmith.tabular.formats.parquet import read_parquet
from oddsmith.tabular.formats.signatures import text_format
from oddsmith.tabular.formats.source import RawTable
from oddsmith.tabular.formats.workbooks.reader import read_workbook
from oddsmith.tabular.options import Format, Limits, ReadOptions, invalid_option

FormatReader = Callable[[IO[bytes], ReadOptions, Limits], RawTable]

_LAYOUT = ("skip_rows", "header", "columns")
_FORMAT_OPTIONS = ("encoding", "delimiter", "sheet", "orient", *_LAYOUT)
_READERS: dict[Format, tuple[FormatReader, tuple[str, ...]]] = {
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


def detect_text_format(head: bytes, options: ReadOptions) -> Format:
    """From the first bytes of a file in UTF-8."""
    if options.delimiter:
        return "csv"
    if kind := text_format(head):
        return kind
    return "libsvm" if looks_like_libsvm(head) else "csv"


def reader_for(kind: Format, options: ReadOptions) -> FormatReader:
    """Refuses an option that the format has no use for."""
    reader, applicable = _READERS[kind]
    for option in _FORMAT_OPTIONS:
        if option not in applicable and getattr(options, option) is not None:
            raise invalid_option(option, f"does not apply to a file in the format {kind}. Leave it out")
    return reader
