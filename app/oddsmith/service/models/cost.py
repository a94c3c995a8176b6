"""About how long a model takes to predict, judged before a request is parsed.

The rates are measured ones, rounded up. They only choose where the work is done, so it is enough that no
request takes many times its estimate.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Self

from oddsmith.classifier.features.sets import readers_of
from oddsmith.classifier.features.vectors import vector_features
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.readers.words import WordReader

_MICROSECOND = 1e-6


@dataclass(frozen=True)
class Cost:
    """Seconds for a request, for each of its bytes, and for each of its rows.

    `encoding` is the seconds more that each byte waits for an encoder, which leaves other threads free.
    """

    request: float
    byte: float
    row: float
    encoding: float = 0

    def seconds(self, size: int, rows: int) -> float:
        return self.request + self.byte * size + self.row * rows

    @classmethod
    def plain(cls, classifier: Classifier) -> Self:
        """A cell is read even if it is absent, every term is scored for every class, and all are written."""
        classes, columns = len(classifier.classes), len(classifier.columns)
        request = 20 * classes if classifier.recipe.calibration in ("sigmoid", "isotonic") else 0
        byte = 0.05 + _terms_a_byte(classifier) * (0.5 + 0.002 * classes)
        row = 10 + 0.4 * classes + columns * (1 + 0.01 * classes)
        row += sum(
            10 + each.reader.width * (0.01 + 0.004 * classes) for each in vector_features(classifier.features)
        )
        encoding = 40 if classifier.encoder else 0
        return cls(*(each * _MICROSECOND for each in (request, byte, row, encoding)))

    @classmethod
    def with_options(cls, classifier: Classifier) -> Self:
        """An explanation scores each row again, term by term. A rule may add an action every few bytes."""
        plain, classes, columns = cls.plain(classifier), len(classifier.classes), len(classifier.columns)
        byte = 0.002 * classes + _terms_a_byte(classifier) * (3 + 0.01 * classes)
        row = 500 + 0.02 * classes**2 + columns * (5 + 0.05 * classes)
        return replace(plain, byte=plain.byte + byte * _MICROSECOND, row=plain.row + row * _MICROSECOND)


def _terms_a_byte(classifier: Classifier) -> float:
    """A text has an n-gram of each length at each token, and a word takes at least three bytes."""
    readers = [each for each in readers_of(classifier.features).values() if isinstance(each, WordReader)]
    by_column = Counter[str]()
    for reader in readers:
        by_column[reader.columns[0].name] += reader.ngrams[1] * (1 if reader.unit == "words" else 3)
    return max(by_column.values(), default=0) / 3
