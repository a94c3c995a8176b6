"""This module warns of the cells in a prediction that the model cannot use well, such as an unseen level."""

from collections.abc import Iterator

import numpy as np

from oddsmith.classifier.model import Classifier
from oddsmith.classifier.readers.base import Rows
from oddsmith.classifier.readers.words import WordReader
from oddsmith.classifier.terms.base import CellCheck
from oddsmith.engine.arrays import Bools
from oddsmith.errors import DataWarning, quoted
from oddsmith.tabular.values.cells import as_cell

ZERO_LIKELIHOOD = DataWarning(
    "zero_likelihood", "No class can produce this row, so its posteriors are the priors."
)

_MOST_WARNINGS_A_ROW = 30


def cell_checks(classifier: Classifier) -> list[CellCheck]:
    """Collect the features' checks, with one for each reader and code, so that no warning is repeated."""
    checks: dict[tuple[str, str], CellCheck] = {}
    for feature in classifier.features:
        for check in feature.cell_checks():
            checks.setdefault((check.reader.key, check.code), check)
    # A text with no known word is normal after a lasso, which drops words, and harmless with an encoder.
    expects_new_words = classifier.learner.is_lasso or classifier.encoder
    return [
        check for check in checks.values() if not (expects_new_words and isinstance(check.reader, WordReader))
    ]


def cell_warnings(check: CellCheck, marked: Bools, rows: Rows) -> Iterator[tuple[int, DataWarning]]:
    """Yield a row's index and a warning for each of the (columns, rows) cells that a check has marked."""
    shown = marked & (marked.cumsum(axis=0) <= _MOST_WARNINGS_A_ROW)
    for at, column in np.argwhere(shown.T).tolist():
        name = check.reader.columns[column].name
        # An empty text is scored as a missing one, but only null says that this was meant.
        if (cell := rows[at].get(name)) is not None:
            message = f"{quoted(as_cell(cell))} in column {quoted(name)} {check.fault}."
            yield at, DataWarning(check.code, message, name)
