"""How blocks get from one step of reading to the next."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from tempfile import SpooledTemporaryFile
from typing import IO, TypeVar

import pyarrow as pa

from oddsmith.tabular.formats.source import RowBlock

Item = TypeVar("Item")

_ITEMS_AHEAD = 2


def scratch_file() -> IO[bytes]:
    """In memory while it is small, and on disk after that."""
    return SpooledTemporaryFile(4 * 2**20)


def prefetch(items: Iterator[Item]) -> "closing[Generator[Item, None, None]]":
    """The same items, the next few made in a second thread while one is being used."""

    def prefetched() -> Generator[Item, None, None]:
        thread = ThreadPoolExecutor(1)
        try:
            coming = deque(thread.submit(next, items, None) for _ in range(_ITEMS_AHEAD))
            while (item := coming.popleft().result()) is not None:
                yield item
                coming.append(thread.submit(next, items, None))
        finally:
            thread.shutdown(cancel_futures=True)

    return closing(prefetched())


class Spill:
    """Parsed blocks that wait for their columns' types to be inferred."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._count = 0
        file.seek(0)

    def add(self, block: RowBlock) -> None:
        batch = pa.RecordBatch.from_arrays(block, [""] * len(block))
        with pa.ipc.new_stream(self._file, batch.schema) as writer:
            writer.write_batch(batch)
        self._count += 1

    def __iter__(self) -> Iterator[RowBlock]:
        self._file.seek(0)
        for _ in range(self._count):
            (batch,) = pa.ipc.open_stream(self._file)
            yield batch.columns
