"""This module gives each prediction its latest outcome, in bounded memory, by a Grace hash join.

Ids are spread over partitions on disk by their hash, so that one partition's outcomes fit in memory and meet
every prediction that could be theirs (Kitsuregawa, 1983).
"""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import IO, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.engine.arrays import Bools, Ints, last_positions
from oddsmith.service.traffic.ids import join_keys
from oddsmith.tabular.values.arrays import expanded

Arrays: TypeAlias = list[pa.Array]
"""A block of rows is held as an array for each column. The first array has the rows' ids."""

PARTITION_BYTES = 16 * 2**20
_BYTES_A_ROW = 40  # in a hash table, beside its cells
_MOST_PARTITIONS = 200  # each has three open files


class _Spill:
    """A _Spill writes blocks of rows to a scratch file, and reads them back in order."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._count = 0
        file.seek(0)

    def add(self, block: Arrays) -> None:
        batch = pa.RecordBatch.from_arrays(block, [""] * len(block))
        with pa.ipc.new_stream(self._file, batch.schema) as writer:
            writer.write_batch(batch)
        self._count += 1

    def __iter__(self) -> Iterator[Arrays]:
        self._file.seek(0)
        for _ in range(self._count):
            (batch,) = pa.ipc.open_stream(self._file)
            yield batch.columns


class OutcomeJoin:
    """An OutcomeJoin takes outcomes in blocks, oldest first, and labels predictions with them in `labelled`.

    An outcome has an id, a label, and a flag that says whether it counts as `unmatched` if no prediction has
    that id. Call `labelled` only once.
    """

    def __init__(self, files: ExitStack, outcomes: Iterable[Arrays]) -> None:
        self._files = files
        self.unmatched = 0
        self.unmatched_example = ""
        with tempfile.TemporaryFile() as file:  # their size is known only once all have been read
            whole, size = _Spill(file), 0
            for block in outcomes:
                whole.add(block)
                size += _size(block)
            count = min(size // PARTITION_BYTES + 1, _MOST_PARTITIONS)
            self._outcomes = [self._spill() for _ in range(count)]
            for block in whole:
                for spill, rows in zip(self._outcomes, self._partitioned(join_keys(block[0])), strict=True):
                    spill.add([cells.take(rows) for cells in block])

    def labels(self) -> Iterator[pa.Array]:
        """Yield all the outcomes' labels, in no order."""
        return (_column(group, 1) for spill in self._outcomes for group in _in_groups(spill))

    def labelled(
        self, blocks: Iterable[Arrays], other_ids: Iterable[pa.Array] = ()
    ) -> Iterator[tuple[Arrays, pa.Array]]:
        """Yield each block of predictions with its labels, which are null where there is no outcome.

        `other_ids` are those of predictions that need no label. Their outcomes are not unmatched.
        """
        held, asked = self._spill(), [self._spill() for _ in self._outcomes]
        for block in blocks:
            held.add(block)
            keys = join_keys(block[0])
            for spill, rows in zip(asked, self._partitioned(keys), strict=True):
                spill.add([keys.take(rows), pa.array(rows)])
        for group in _in_groups([ids] for ids in other_ids):
            keys = join_keys(_column(group, 0))
            for spill, rows in zip(asked, self._partitioned(keys), strict=True):
                spill.add([keys.take(rows)])
        answered = [self._look_up(*each) for each in zip(self._outcomes, asked, strict=True)]
        for block, *parts in zip(held, *answered, strict=True):
            yield block, _column(parts, 0).take(pc.inverse_permutation(_column(parts, 1)))

    def _look_up(self, outcomes: _Spill, asked: _Spill) -> _Spill:
        """Look up a partition's keys in its outcomes, to turn each (keys, rows) into (labels, rows)."""
        ids, labels, counts = _latest(outcomes)
        keys, answered = join_keys(ids), self._spill()
        is_unmatched: Bools = counts.to_numpy(zero_copy_only=False, writable=True)
        for group in _in_groups(asked):  # in groups, since each `index_in` hashes all of `keys` anew
            places, start = pc.index_in(_column(group, 0), keys), 0
            is_unmatched[places.drop_null().to_numpy()] = False
            for own, *rows in group:
                if rows:
                    answered.add([expanded(labels, places.slice(start, len(own))), *rows])
                start += len(own)
        if len(unmatched := ids.filter(is_unmatched)):
            self.unmatched += len(unmatched)
            self.unmatched_example = unmatched[0].as_py()
        return answered

    def _partitioned(self, keys: pa.Array) -> list[Ints]:
        """Return, for each hash partition, the positions of the keys that belong to it."""
        if (count := len(self._outcomes)) == 1:
            return [np.arange(len(keys))]
        hashes = np.fromiter(map(hash, keys.to_numpy(zero_copy_only=False)), np.int64)
        parts = (hashes % count).astype(np.uint8)
        return np.split(np.argsort(parts, kind="stable"), np.cumsum(np.bincount(parts, minlength=count))[:-1])

    def _spill(self) -> _Spill:
        return _Spill(self._files.enter_context(tempfile.TemporaryFile()))


def _latest(outcomes: Iterable[Arrays]) -> Arrays:
    """Return each id's last outcome. The blocks are read a few at a time, to bound the memory."""
    latest = [pa.array([], kind) for kind in (pa.string(), pa.string(), pa.bool_())]
    for group in _in_groups(outcomes):
        together = [_column([latest, *group], at) for at in range(len(latest))]
        keys = join_keys(together[0]).dictionary_encode()
        last = last_positions(keys.indices.to_numpy(), len(keys.dictionary))
        latest = [cells.take(last) for cells in together]
    return latest


def _in_groups(blocks: Iterable[Arrays]) -> Iterator[list[Arrays]]:
    """Gather blocks until they are as large as a partition."""
    group, size = [], 0
    for block in blocks:
        group.append(block)
        size += _size(block)
        if size >= PARTITION_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _column(blocks: Iterable[Arrays], at: int) -> pa.Array:
    return pa.concat_arrays([block[at] for block in blocks])


def _size(block: Arrays) -> int:
    return int(sum(cells.nbytes for cells in block)) + _BYTES_A_ROW * len(block[0])
