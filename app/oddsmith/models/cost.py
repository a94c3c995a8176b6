"""About how long a model takes to predict, judged before a request is parsed.

The rates are measured ones, rounded up. They only choose where the work is done, so it is enough that no
request takes many times its estimate.
"""

from dataclasses import dataclass
from typing import Self

from oddsmith.classifier.model import Classifier

_MICROSECOND = 1e-6


@dataclass(frozen=True)
class Cost:
    """Seconds for a request, for each of its bytes, and for each of its rows."""

    request: float
    byte: float
    row: float

    def seconds(self, size: int, rows: int) -> float:
        return self.request + self.byte * size + self.row * rows

    @classmethod
    def plain(cls, classifier: Classifier) -> Self:
        """A cell is read even if it is absent, every term is scored for every class, and all are written."""
        classes, columns = len(classifier.classes), len(classifier.columns)
        request = 20 * classes if classifier.recipe.calibration in ("sigmoid", "isotonic") else 0
        byte = 0.05 + _terms_a_byte(classifier) * (0.5 + 0.002 * classes)
        row = 10 + 0.4 * classes + columns * (1 + 0.01 * classes)
        return cls(request * _MICROSECOND, byte * _MICROSECOND, row * _MICROSECOND)

    @classmethod
    def with_options(cls, classifier: Classifier) -> Self:
        """An explanation scores each row again, term by term. A rule may add an action every few bytes."""
        plain, classes, columns = cls.plain(classifier), len(classifier.classes), len(classifier.columns)
        byte = 0.002 * classes + _terms_a_byte(classifier) * (3 + 0.01 * classes)
        row = 500 + 0.02 * classes**2 + columns * (5 + 0.05 * classes)
        return cls(plain.request, plain.byte + byte * _MICROSECOND, plain.row + row * _MICROSECOND)


def _terms_a_byte(classifier: Classifier) -> float:
    """A text has an n-gram of each length at each token, and a word takes at least three bytes."""
    texts = (options.model_dump() for options in set((classifier.recipe.families or {}).values()))
    return max(
        (text["ngrams"][1] / (3 if text["tokens"] == "words" else 1) for text in texts if text.get("ngrams")),
        default=0,
    )
