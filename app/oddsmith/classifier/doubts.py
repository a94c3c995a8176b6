"""The cells of a row that a model has little to say about."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from oddsmith.classifier.readers.base import Rows
from oddsmith.classifier.trained import Classifier
from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.engine.data import UNSEEN, Bag, Inputs
from oddsmith.engine.families.base import Family
from oddsmith.engine.families.categorical import Categorical
from oddsmith.engine.families.words import WordFamily
from oddsmith.errors import Notice, quoted
from oddsmith.tabular.values.nested import as_cell

ZERO_LIKELIHOOD = Notice(
    "zero_likelihood", "No class can produce this row, so its posteriors are the priors."
)
FAULTS = {
    "out_of_range": "is far outside the training values",
    "unseen_level": "was not seen in training, and gives no evidence",
    "no_known_words": "has no word that was seen in training",
}

_MOST_WARNINGS_A_ROW = 30


@dataclass(frozen=True)
class Check:
    """Finds the (columns, rows) cells that deserve the warning `code` in the input of one family."""

    position: int
    names: list[str]
    code: str
    find: Callable[[Any], Bools]

    def doubtful(self, inputs: Inputs) -> Bools:
        return self.find(inputs[self.position])

    def notices(self, doubtful: Bools, rows: Rows) -> Iterator[tuple[int, Notice]]:
        shown = doubtful & (doubtful.cumsum(axis=0) <= _MOST_WARNINGS_A_ROW)
        for at, column in np.argwhere(shown.T).tolist():
            name = self.names[column]
            # An empty text is scored as a missing one, but only null says that this was meant.
            if (cell := rows[at].get(name)) is not None:
                message = f"{quoted(as_cell(cell))} in column {quoted(name)} {FAULTS[self.code]}."
                yield at, Notice(self.code, message, name)


def checks(classifier: Classifier) -> list[Check]:
    layout, summary, found = classifier.learned.layout, classifier.learned.summary, []
    for block, reader in enumerate(layout.readers):
        position = layout.feeds.index(block)
        if test := _test(summary.families[position], summary.statistics[position]):
            found.append(Check(position, [column.name for column in reader.columns], *test))
    return found


def _test(family: Family[Any, Any], statistics: Any) -> tuple[str, Callable[[Any], Bools]] | None:
    if isinstance(family, WordFamily):
        return "no_known_words", partial(_has_none_of, family.known(statistics).astype(np.float64))
    if isinstance(family, Categorical):
        return "unseen_level", _is_unseen
    if (usual := family.usual_range(statistics)) is None:
        return None
    # Far is more than the whole training range beyond either end of it.
    low, high = usual
    reach = np.where(low < high, high - low, np.nan)
    return "out_of_range", partial(_is_beyond, (low - reach)[:, None], (high + reach)[:, None])


def _has_none_of(known: Floats, bag: Bag) -> Bools:
    found: Bools = bag.counts @ known == 0
    return found[None]


def _is_unseen(codes: Ints) -> Bools:
    return np.less_equal(codes, UNSEEN)


def _is_beyond(low: Floats, high: Floats, numbers: Floats) -> Bools:
    return (numbers < low) | (numbers > high)
