"""A sample of an evaluation's training and test rows, in which to look for what the two sides share."""

from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from oddsmith.classifier.table import Table
from oddsmith.classifier.task.hashing import cell_keys
from oddsmith.classifier.task.samples import cells_in_rows, sample_rows
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.folds import Folds
from oddsmith.errors import DataWarning, InvalidInputError
from oddsmith.tabular.conform import as_text
from oddsmith.tabular.schema import Column

_MOST_ROWS = 10_000
_FEWEST_ROWS = 1000
_MOST_CELLS = 1_000_000


@dataclass(frozen=True)
class SplitSample:
    """Every column has `keys`, as `cell_keys` gives them. Those that hold text also have `texts`."""

    keys: dict[str, Floats]
    texts: dict[str, pa.StringArray]
    labels: Ints
    folds: Folds

    @classmethod
    def of(
        cls,
        table: Table,
        columns: Sequence[tuple[Column, Column]],
        texts: Container[str],
        labels: Ints,
        folds: Folds,
    ) -> Self:
        """`columns` pairs each of the table's own with the column to read it as."""
        most = min(max(_MOST_CELLS // max(len(columns), 1), _FEWEST_ROWS), _MOST_ROWS)
        rows = sample_rows(table, most, folds.ids >= 0)
        cells = cells_in_rows(table, [stored.name for stored, _ in columns], rows)
        sample = cls({}, {}, labels[rows], folds.take(rows))
        for stored, wanted in columns:
            # A column that is no feature may hold anything in a test set.
            with suppress(InvalidInputError):
                sample.keys[wanted.name] = cell_keys(cells[stored.name], stored, wanted)
                if wanted.name in texts:
                    sample.texts[wanted.name] = as_text(cells[stored.name], stored, wanted, 0)
        return sample

    def without(self, reported: Sequence[DataWarning]) -> Self:
        """Less the columns that these warnings name, so that one fault is not reported twice."""
        names = {warning.column for warning in reported}
        return replace(self, keys={name: keys for name, keys in self.keys.items() if name not in names})

    def tested_on(self, test: Self) -> Self:
        """One split, that trains on these rows and tests on those. It has the columns that those have."""
        fold_ids = np.repeat([0, 1], [len(self.labels), len(test.labels)])
        return type(self)(
            {name: np.concatenate([self.keys[name], keys]) for name, keys in test.keys.items()},
            {name: pa.concat_arrays([self.texts[name], texts]) for name, texts in test.texts.items()},
            np.concatenate([self.labels, test.labels]),
            Folds.train_test(fold_ids),
        )
