"""Whole lines of a UTF-8 file, whichever line ends it has."""

from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from oddsmith.tabular.options import Limits

_STEP = 2**18


class Lines(NamedTuple):
    data: bytes
    """Ends with a line end, which is added if the file has none."""
    last: bool
    """Nothing follows in the file."""


def lines_at(file: IO[bytes], start: int, size: int, line: int, limits: Limits) -> Lines:
    """The whole lines in about `size` bytes from `start`: at least one, unless the file ends there."""
    while True:
        file.seek(start)
        data = file.read(size)
        if len(data) < size:
            return Lines(data + b"\n" if data and not data.endswith((b"\n", b"\r")) else data, last=True)
        # A CR at the very end may be half of a CRLF.
        end = data.rfind(b"\n") + 1
        end = max(end, data.rfind(b"\r", end, -1) + 1)
        if end:
            return Lines(data[:end], last=False)
        limits.check_row(size, line)
        size = min(2 * size, limits.max_row_bytes + 1)


def each_line(file: IO[bytes], limits: Limits) -> Iterator[tuple[int, bytes]]:
    """Each line from the file's position on, with its line end, and its number from 1."""
    start, number, last = file.tell(), 1, False
    while not last:
        data, last = lines_at(file, start, _STEP, number, limits)
        start += len(data)
        for line in data.splitlines(keepends=True):
            yield number, line
            number += 1


def count_lines(data: bytes) -> int:
    codes = np.frombuffer(data, np.uint8)
    feeds = codes == ord("\n")
    count = np.count_nonzero(feeds)
    if b"\r" in data:
        returns = codes == ord("\r")
        count += np.count_nonzero(returns) - np.count_nonzero(returns[:-1] & feeds[1:])
    return int(count)
