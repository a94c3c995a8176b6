"""This module wipes the copies of rows that SQLite leaves in the unused part of a page.

`secure_delete` zeroes a row where it lies. But when SQLite rebuilds a page to even out its tree, it does not
clear where the page's rows lay before, so a copy can outlive the row. SQLite's only cure is VACUUM, which
stops every writer while it rewrites the whole store.

A page of a tree has a header, the offsets of its cells, some unused bytes, and then the cells
(sqlite.org/fileformat2.html, section 1.6). SQLite never reads the unused bytes, so zeros there are safe.
"""

import os
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

_INTERIOR_TYPES, _LEAF_TYPES = (2, 5), (10, 13)
_LEAF_HEADER, _INTERIOR_HEADER = struct.Struct(">BxxHHx"), struct.Struct(">BxxHHxI")
# An overflow or freelist page starts with a page number. In a file of fewer pages than this, that number's
# first byte cannot be mistaken for a leaf's type, so a larger file is not wiped.
_MOST_PAGES = min(_LEAF_TYPES) << 24


@dataclass(frozen=True)
class PageFile:
    """A PageFile reads and writes the pages of a database's main file directly. Pages count from 1."""

    descriptor: int
    page_bytes: int

    def stale_leaves(self, roots: Iterable[int]) -> Iterator[int]:
        """Yield the leaf pages under `roots` whose unused bytes are not all zero. Writers may go on."""
        waiting, seen = list(roots), set[int]()
        while waiting:
            if (number := waiting.pop()) < 2 or number in seen:  # the first page has only the schema
                continue
            seen.add(number)
            page = self._read(number)
            if page[0] in _INTERIOR_TYPES:
                waiting += _children(page)
            elif page[_unused(page)].strip(b"\0"):
                yield number

    def wipe(self, leaves: Iterable[int]) -> None:
        """Zero the unused bytes of each page that is still a leaf. The caller must keep all writers out."""
        if os.fstat(self.descriptor).st_size < _MOST_PAGES * self.page_bytes:
            for number in leaves:
                unused = _unused(self._read(number))
                os.pwrite(
                    self.descriptor, bytes(unused.stop - unused.start), self._offset(number) + unused.start
                )
            os.fsync(self.descriptor)

    def _read(self, number: int) -> bytes:
        return os.pread(self.descriptor, self.page_bytes, self._offset(number)).ljust(self.page_bytes, b"\0")

    def _offset(self, number: int) -> int:
        return (number - 1) * self.page_bytes


def _unused(page: bytes) -> slice:
    """Return where a leaf's unused bytes lie. Any other page gets an empty slice."""
    kind, cells, first_cell = _LEAF_HEADER.unpack_from(page)
    start, stop = _LEAF_HEADER.size + 2 * cells, first_cell or 2**16
    return slice(start, stop) if kind in _LEAF_TYPES and start <= stop <= len(page) else slice(0, 0)


def _children(page: bytes) -> list[int]:
    """Return the page numbers of an interior B-tree page's children: one in each cell, one in the header."""
    _, cells, _, last = _INTERIOR_HEADER.unpack_from(page)
    offsets = page[_INTERIOR_HEADER.size :][: 2 * cells]
    return [last, *(int.from_bytes(page[at : at + 4]) for (at,) in struct.iter_unpack(">H", offsets))]
