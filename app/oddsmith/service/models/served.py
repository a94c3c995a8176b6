"""This module defines `Served`, a loaded model with estimates of its prediction time and its memory."""

import gc
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from cachetools import LRUCache, cached

from oddsmith.classifier.inference.predicting import Predictor
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.persistence.serialising import unpack
from oddsmith.classifier.readers.words import WordReader
from oddsmith.classifier.task.targets import LabelType, label_type
from oddsmith.classifier.terms.sets import readers_of, total_width
from oddsmith.classifier.terms.vectors import vector_features
from oddsmith.embedding.source import EncoderSource
from oddsmith.tabular.names import name_key

WORKER_CACHE_BYTES = 2**27
_MICROSECOND = 1e-6


@dataclass(frozen=True)
class TimeEstimate:
    """A TimeEstimate gives the seconds that a prediction takes: for the request, each byte and each row.

    The rates were measured, and rounded up. They only choose where the work is done, before the request is
    parsed, so it is enough that no request takes many times its estimate.
    """

    request: float
    byte: float
    row: float
    encoding: float = 0
    """Each byte also waits `encoding` seconds for a sentence encoder, while other threads are free to run."""

    def seconds(self, size: int, rows: int) -> float:
        return self.request + self.byte * size + self.row * rows


@dataclass(frozen=True, eq=False)
class Served:
    """A Served is a loaded model, ready to predict.

    It pickles as its stored bytes, so that a request worker needs the database only to load an encoder.
    """

    id: str
    name: str | None
    version: int | None
    packed: bytes = field(repr=False)
    predictor: Predictor

    def __reduce__(self) -> tuple[Callable[..., "Served"], tuple[Any, ...]]:
        return _unpickle, (self.id, self.name, self.version, self.packed, self.predictor.encoders)

    @property
    def classifier(self) -> Classifier:
        return self.predictor.classifier

    @cached_property
    def label_type(self) -> LabelType:
        return label_type(self.classifier.target, self.classifier.classes)

    @cached_property
    def column_keys(self) -> frozenset[str]:
        """Return the `name_key` of each feature, and of each time, weight or group column."""
        return frozenset(map(name_key, [*self.classifier.columns, *self.classifier.role_columns]))

    @cached_property
    def plain_cost(self) -> TimeEstimate:
        """Estimate the time of a prediction request that has no options, from the model's size."""
        classifier = self.classifier
        classes, columns = len(classifier.classes), len(classifier.columns)
        request = 20 * classes if classifier.recipe.calibration in ("sigmoid", "isotonic") else 0
        byte = 0.05 + _ngrams_per_byte(classifier) * (0.5 + 0.002 * classes)
        row = 10 + 0.4 * classes + columns * (1 + 0.01 * classes)
        for vector in vector_features(classifier.features):
            row += 10 + vector.reader.width * (0.01 + 0.004 * classes)
        encoding = 40 if classifier.encoder else 0
        return TimeEstimate(*(each * _MICROSECOND for each in (request, byte, row, encoding)))

    @cached_property
    def cost_with_options(self) -> TimeEstimate:
        """Estimate the time of a prediction request with costly options, such as `explain` or `decision`."""
        plain, classes, columns = self.plain_cost, len(self.classifier.classes), len(self.classifier.columns)
        byte = 0.002 * classes + _ngrams_per_byte(self.classifier) * (3 + 0.01 * classes)
        row = 500 + 0.02 * classes**2 + columns * (5 + 0.05 * classes)
        return replace(plain, byte=plain.byte + byte * _MICROSECOND, row=plain.row + row * _MICROSECOND)

    @cached_property
    def size(self) -> int:
        """Estimate the model's memory, in bytes."""
        width = total_width(self.classifier.features)
        # It holds its bytes, some objects, and for each weight a row of scores, a string and a dict entry.
        return len(self.packed) + width * (16 * len(self.classifier.classes) + 200) + 2**17


def _ngrams_per_byte(classifier: Classifier) -> float:
    """Return the most n-grams that a byte of text can give, in any column.

    Each word or character starts one n-gram of each length, and a word is taken to have 3 bytes.
    """
    by_column = Counter[str]()
    for reader in readers_of(classifier.features).values():
        if isinstance(reader, WordReader):
            by_column[reader.columns[0].name] += reader.ngrams[1] * (1 if reader.unit == "words" else 3)
    return max(by_column.values(), default=0) / 3


def recent_models(budget: int) -> LRUCache[str, Served]:
    """Make a cache of models by id, which drops the least recently used to stay within a budget of bytes.

    A model that is over the budget by itself counts as just filling it, so that one model always stays.
    """
    limit = max(budget, 1)
    return LRUCache(limit, getsizeof=lambda served: min(served.size, limit))


_IN_THIS_WORKER = recent_models(WORKER_CACHE_BYTES)


def keep_only(model_ids: frozenset[str]) -> None:
    """Have this request worker let go of the models that its serving process no longer holds."""
    if outdated := set(_IN_THIS_WORKER) - model_ids:
        for model_id in outdated:
            del _IN_THIS_WORKER[model_id]
        gc.collect()


@cached(_IN_THIS_WORKER, key=lambda model_id, *_: model_id)
def _unpickle(
    model_id: str, name: str | None, version: int | None, packed: bytes, encoders: EncoderSource
) -> Served:
    """Load a model that was sent to this request worker, unless it is loaded already."""
    return Served(model_id, name, version, packed, Predictor(unpack(packed), encoders))
