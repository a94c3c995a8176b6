"""How blocks get from one step of reading to the next."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from tempfile import SpooledTemporaryFile
from typing import IO, TypeVar

import pyarrow as pa

from oddsmith.tabular.formats.source import Block

Item = TypeVar("Item")


def scratch_file() -> IO[bytes]:
    """In memory while it is small, and on disk after that."""
    return SpooledTemporaryFile(4 * 2**20)


def ahead(items: Iterator[Item]) -> "closing[Generator[Item, None, None]]":
    """The same items, each made in a second thread while the one before is being used."""

    def made_ahead() -> Generator[Item, None, None]:
        with ThreadPoolExecutor(1) as thread:
            coming = thread.submit(next, items, None)
            while (item := coming.result()) is not None:
                coming = thread.submit(next, items, None)
                yield item

    return closing(made_ahead())


class Spill:
    """Parsed blocks that wait for their columns' types to be settled."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._count = 0
        file.seek(0)

    def add(self, block: Block) -> None:
        batch = pa.RecordBatch.from_arrays(block, [""] * len(block))
        with pa.ipc.new_stream(self._file, batch.schema) as writer:
            writer.write_batch(batch)
        self._count += 1

    def __iter__(self) -> Iterator[Block]:
        self._file.seek(0)
        for _ in range(self._count):
            (batch,) = pa.ipc.open_stream(self._file)
            yield batch.columns
