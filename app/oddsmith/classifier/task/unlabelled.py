"""This module chooses the pool: the rows with no label that training may learn from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from oddsmith.classifier.table import Table
from oddsmith.classifier.task.hashing import hash_rows, hash_table
from oddsmith.embedding.source import EncoderSource
from oddsmith.engine.arrays import Bools, Ints
from oddsmith.engine.partitions import Partitions
from oddsmith.errors import DataWarning, quoted
from oddsmith.tabular.schema import Column

# Every row is compared with every other, and all are held in memory. With more labelled rows than this,
# names and guessed labels have nothing to add.
MOST_LABELLED_ROWS = 20_000
MOST_POOL_ROWS = 10_000
MOST_POOL_TOKENS = 2_000_000

TOO_MANY_LABELS = DataWarning(
    "enough_labels",
    f'With over {MOST_LABELLED_ROWS:,} labelled rows, "class_names" and "unlabelled" add nothing, so they '
    "were turned off.",
)


def pool_rows(table: Table, text: Column, has_label: Bools, is_wanted: Bools, tokens_a_row: float) -> Ints:
    """Return the ascending rows of the pool, which has each wanted text once, up to the limits.

    A text that a labelled row has too is left out, since a split may test on that row.
    """
    hashes = hash_table(table, [text], {text.name: text})
    unlabelled = np.flatnonzero(is_wanted)
    # The texts are now in the order of their hashes, so the first of them are a sample of the whole table.
    distinct, firsts = np.unique(hashes[unlabelled], return_index=True)
    is_new = ~np.isin(distinct, [*hashes[has_label], *hash_rows([{}], [text])])
    most = min(MOST_POOL_ROWS, int(MOST_POOL_TOKENS / max(tokens_a_row, 1)))
    return np.sort(unlabelled[firsts[is_new][:most]])


def pool_warnings(target: Column, unlabelled: int, used: int) -> list[DataWarning]:
    """Warn if a model that learns from unlabelled rows left out most of them, or found none."""
    if 2 * used > unlabelled:
        return []
    message = (
        f"The model learned from {used:,} of the {unlabelled:,} rows with no value in {quoted(target.name)}. "
        f"It takes each new text once, up to {MOST_POOL_ROWS:,} texts or about {MOST_POOL_TOKENS:,} tokens."
    )
    if not unlabelled:
        message = (
            f'"unlabelled" is "learn", but every row has a value in {quoted(target.name)}. Append the '
            "unlabelled texts to the dataset, with that column empty."
        )
    return [DataWarning("unlabelled_unused", message, target.name)]


@dataclass(frozen=True)
class SomeRows:
    """This view of a table is blank outside the marked rows."""

    table: Table
    kept: Bools

    @property
    def columns(self) -> Sequence[Column]:
        return self.table.columns

    @property
    def partition_sizes(self) -> Sequence[int]:
        return self.table.partition_sizes

    @property
    def encoders(self) -> EncoderSource:
        return self.table.encoders

    def read(self, names: Sequence[str]) -> Partitions[pa.RecordBatch]:
        return self.table.read(names).map(_blanked, np.split(self.kept, np.cumsum(self.partition_sizes)[:-1]))


def _blanked(batch: pa.RecordBatch, kept: Bools) -> pa.RecordBatch:
    return batch.take(pa.array(np.arange(len(kept)), mask=~kept))
