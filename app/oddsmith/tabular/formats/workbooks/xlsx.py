"""Open an Excel workbook, and measure it from its XML before calamine loads a whole sheet.

The size that a sheet declares may be wrong, and two cells at its far corners make billions between them.
"""

import posixpath
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import IO
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray

from oddsmith.tabular.formats.archives import UNPACKED, open_zip
from oddsmith.tabular.formats.base import damaged
from oddsmith.tabular.formats.workbooks.sheets import (
    SheetStats,
    Workbook,
    open_with_calamine,
    significant_format,
)
from oddsmith.tabular.options import Limits

_MOST_INDEX_BYTES = 2**24
_STYLES = "xl/styles.xml"
_TAG = rb"<(?:\w+:)?"
_CELL = re.compile(_TAG + rb"""c(?:\s[^<>]*?\br\s*=\s*["']([A-Za-z]+)(\d{1,10}))?(?:[\s"'][^<>]*)?(?<!/)>""")
_ROW = re.compile(_TAG + rb"""row\b(?:[^<>]*?\sr\s*=\s*["'](\d{1,10}))?""")
_SHARED = re.compile(rb"""t=["']s["'][^<>]*><(?:\w+:)?v>(\d{1,9})<""")
_ERROR = re.compile(rb"""\st=["']e["']""")
_UNCALCULATED = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")
_EMPTY_TEXT_RESULT = re.compile(rb'"str"[^<>]*><f[^<>]*>[^<]*</f>(?:<v ?/>|<v></v>)</c>')
_MERGED = re.compile(rb"""mergeCell ref=["']([A-Z]{1,3})(\d{1,9}):([A-Z]{1,3})(\d{1,9})""")
_STRING = re.compile(_TAG + rb"si[\s>/]")

_BUILT_IN: dict[str | None, str] = {"9": "0%", "10": "0.00%"}
_STYLED_CELL = re.compile(
    rb'<(?:\w+:)?c r="([A-Z]{1,3})\d+"(?![^<>]* t="[^n])[^<>]*? s="(\d{1,9})"[^<>]*(?<!/)>'
)


def open_xlsx(file: IO[bytes], limits: Limits) -> AbstractContextManager[Workbook]:
    try:
        with open_zip(file) as archive:
            limits.check_bytes(sum(part.file_size for part in archive.infolist()), UNPACKED)
            largest = max((part.file_size for part in archive.infolist()), default=0)
            Limits(max_bytes=limits.max_held_bytes).check_bytes(largest, "Unpacked, a part of the workbook")
            sizes = _shared_string_sizes(archive, limits)
            styles = _styles(archive)
            sheets = {
                name: _inspect(archive, path, sizes, styles, limits)
                for name, path in _sheet_paths(archive).items()
            }
    except (KeyError, ElementTree.ParseError, RuntimeError) as error:
        raise damaged("xlsx workbook", error) from None
    return open_with_calamine("xlsx", file, sheets)


def _parse(archive: ZipFile, path: str) -> ElementTree.Element:
    with archive.open(path) as part:
        return ElementTree.fromstring(part.read(_MOST_INDEX_BYTES))


def _styles(archive: ZipFile) -> dict[int, str]:
    """Map the index of each style that has a `significant_format` to that format."""
    if _STYLES not in archive.namelist() or archive.getinfo(_STYLES).file_size > _MOST_INDEX_BYTES:
        return {}
    styles = _parse(archive, _STYLES)
    codes = _BUILT_IN | {
        each.get("numFmtId"): each.get("formatCode", "") for each in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    used = (codes.get(style.get("numFmtId"), "") for style in styles.iterfind("{*}cellXfs/{*}xf"))
    return {index: pattern for index, code in enumerate(used) if (pattern := significant_format(code))}


def _sheet_paths(archive: ZipFile) -> dict[str, str]:
    links = _parse(archive, "xl/_rels/workbook.xml.rels")
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    paths = {}
    for sheet in _parse(archive, "xl/workbook.xml").iterfind(".//{*}sheet"):
        link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
        target = targets[link]
        inside = target.lstrip("/") if target.startswith(("/", "xl/")) else f"xl/{target}"
        paths[sheet.get("name", "")] = posixpath.normpath(inside)
    return paths


def _pieces(archive: ZipFile, path: str, closing: bytes, limits: Limits) -> Iterator[bytes]:
    """Yield a member of the archive in pieces, cut only after the tags that end in `closing`."""
    with archive.open(path) as part:
        rest = b""
        while data := part.read(max(2**20, len(rest))):
            whole, found, rest = (rest + data).rpartition(closing)
            Limits(max_bytes=limits.max_row_bytes).check_bytes(len(rest), "A row of the workbook")
            yield whole + found
        yield rest


def _shared_string_sizes(archive: ZipFile, limits: Limits) -> NDArray[np.int64]:
    sizes = [np.empty(0, np.int64)]
    for path in archive.namelist():
        if path.lower() == "xl/sharedstrings.xml":
            for piece in _pieces(archive, path, b"si>", limits):
                sizes.append(np.array([len(text) for text in _STRING.split(piece)[1:]], np.int64))
    return np.append(np.concatenate(sizes), 0)


def _inspect(
    archive: ZipFile, path: str, string_sizes: NDArray[np.int64], styles: dict[int, str], limits: Limits
) -> SheetStats:
    stats = SheetStats(held_bytes=archive.getinfo(path).file_size)
    row = 0
    for piece in _pieces(archive, path, b"/row>", limits):
        cells = _CELL.findall(piece)
        stats.cells += len(cells)
        letters, numbers = map(set, zip(*cells, strict=True)) if cells else (set(), set())
        for number in _ROW.findall(piece):
            row = int(number or row + 1)
        stats.rows = max([stats.rows, *(int(number or row) for number in numbers)])
        stats.columns = max([stats.columns, *map(_column_number, letters)])
        if b"" in letters:
            stats.columns = max(stats.columns, *(len(_CELL.findall(part)) for part in piece.split(b"/row>")))
        used = np.array(_SHARED.findall(piece), np.int64)
        stats.held_bytes += int(string_sizes.take(used, mode="clip").sum())
        stats.errors += len(_ERROR.findall(piece)) if b'"e"' in piece else 0
        stats.merged += [
            (range(int(top) - 1, int(bottom)), range(_column_number(left) - 1, _column_number(right)))
            for left, top, right, bottom in _MERGED.findall(piece)
        ]
        styled = _STYLED_CELL.findall(piece) if styles else []
        patterns = {column: styles[int(style)] for column, style in styled if int(style) in styles}
        stats.patterns |= {_column_number(column) - 1: pattern for column, pattern in patterns.items()}
        if b"</f>" in piece:
            stats.uncalculated += len(_UNCALCULATED.findall(piece)) - len(_EMPTY_TEXT_RESULT.findall(piece))
    return stats


def _column_number(letters: bytes) -> int:
    """Convert a column's letters to its number: A is 1, and AA is 27."""
    number = 0
    for letter in letters[:8].upper():
        number = 26 * number + letter - ord("A") + 1
    return number
