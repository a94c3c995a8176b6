"""Gives each prediction its latest outcome, in bounded memory: a Grace hash join (Kitsuregawa, 1983).

Ids are spread over partitions by their hash, on disk, so that one partition's outcomes fit in memory and
meet every prediction that could be theirs.
"""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.engine.arrays import Ints
from oddsmith.tabular.ingest.staging import Spill

OUTCOMES_IN_A_PARTITION = 250_000
_MOST_PARTITIONS = 200  # each has three open files


class OutcomeJoin:
    """Give it all the outcomes, oldest first, and then ask it once for the `labelled` predictions."""

    def __init__(self, files: ExitStack, outcome_count: int) -> None:
        self._files = files
        count = min(outcome_count // OUTCOMES_IN_A_PARTITION + 1, _MOST_PARTITIONS)
        self._outcomes = [self._spill() for _ in range(count)]

    def add_outcomes(self, ids: pa.Array, labels: pa.Array) -> None:
        for spill, rows in zip(self._outcomes, self._partitioned(ids), strict=True):
            spill.add([ids.take(rows), labels.take(rows)])

    def labelled(self, blocks: Iterable[list[pa.Array]]) -> Iterator[tuple[list[pa.Array], pa.Array]]:
        """Each block, whose first array is its ids, with its labels. Those are null where there is none."""
        held, asked = self._spill(), [self._spill() for _ in self._outcomes]
        for block in blocks:
            held.add(block)
            for spill, rows in zip(asked, self._partitioned(block[0]), strict=True):
                spill.add([block[0].take(rows), pa.array(rows)])
        answered = [self._answered(*each) for each in zip(self._outcomes, asked, strict=True)]
        for block, *parts in zip(held, *answered, strict=True):
            labels, rows = (pa.concat_arrays(each) for each in zip(*parts, strict=True))
            yield block, labels.take(pc.inverse_permutation(rows))

    def _answered(self, outcomes: Spill, asked: Spill) -> Spill:
        """For each block of (ids, rows) that one partition was asked, its (labels, rows)."""
        blocks, answered = list(outcomes), self._spill()
        # Newest first, since a look-up finds the first of equal ids.
        ids, labels = (pa.chunked_array([each[at] for each in blocks], pa.string())[::-1] for at in (0, 1))
        del blocks
        for group in _in_groups(asked, len(ids)):
            found = labels.take(pc.index_in(pa.chunked_array([each[0] for each in group]), ids))
            start = 0
            for _, rows in group:
                answered.add([found.slice(start, len(rows)).combine_chunks(), rows])
                start += len(rows)
        return answered

    def _partitioned(self, ids: pa.Array) -> list[Ints]:
        """The rows that belong to each partition, in order."""
        if (count := len(self._outcomes)) == 1:
            return [np.arange(len(ids))]
        parts = (np.fromiter(map(hash, ids.to_numpy(zero_copy_only=False)), np.int64) % count).astype(
            np.uint8
        )
        return np.split(np.argsort(parts, kind="stable"), np.cumsum(np.bincount(parts, minlength=count))[:-1])

    def _spill(self) -> Spill:
        return Spill(self._files.enter_context(tempfile.TemporaryFile()))


def _in_groups(blocks: Iterable[list[pa.Array]], rows: int) -> Iterator[list[list[pa.Array]]]:
    """Of at least so many rows, but for the last. Arrow hashes what it looks in anew at each call."""
    group, size = [], 0
    for block in blocks:
        group.append(block)
        size += len(block[0])
        if size >= rows:
            yield group
            group, size = [], 0
    if group:
        yield group
