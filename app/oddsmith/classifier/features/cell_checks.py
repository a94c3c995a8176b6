"""How a feature spots the cells that it has little to say about."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from oddsmith.classifier.readers.base import Reader
from oddsmith.engine.arrays import Bools, Floats
from oddsmith.engine.data import Inputs


@dataclass(frozen=True)
class CellCheck:
    """`find` marks, in what a reader read, the (columns, rows) cells that get the warning `code`.

    `fault` ends a sentence that begins with such a cell.
    """

    reader: Reader
    code: str
    fault: str
    find: Callable[[Any], Bools]

    def marked(self, inputs: Inputs) -> Bools:
        return self.find(inputs[self.reader.key])


def range_check(reader: Reader, low: Floats, high: Floats) -> CellCheck:
    """For numbers that lie beyond either end of the (columns,) training range by more than its length."""
    length = np.where(low < high, high - low, np.nan)
    find = partial(_is_outside, (low - length)[:, None], (high + length)[:, None])
    return CellCheck(reader, "out_of_range", "is far outside the training values", find)


def _is_outside(low: Floats, high: Floats, numbers: Floats) -> Bools:
    return (numbers < low) | (numbers > high)
