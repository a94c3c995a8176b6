"""Models as a serving process, or one of its request workers, holds them."""

import gc
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from oddsmith.classifier.features.sets import term_count
from oddsmith.classifier.inference.predicting import Predictor
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.persistence.serialising import unpack
from oddsmith.classifier.task.label_types import LabelType, label_type
from oddsmith.embedding.source import EncoderSource
from oddsmith.service.models.cost import Cost

WORKER_CACHE_BYTES = 2**27


@dataclass(frozen=True, eq=False)
class Served:
    """It pickles as its stored bytes, so that a request worker needs the database only to load an encoder."""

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
    def plain_cost(self) -> Cost:
        return Cost.plain(self.classifier)

    @cached_property
    def cost_with_options(self) -> Cost:
        return Cost.with_options(self.classifier)

    @cached_property
    def size(self) -> int:
        """An estimate of its memory, in bytes."""
        terms = term_count(self.classifier.features)
        # Its bytes; a table of scores; a Python string and dictionary entry for each term; and its objects.
        return len(self.packed) + terms * (16 * len(self.classifier.classes) + 200) + 2**17


class RecentModels:
    """By id. The least recently used leave when the budget of bytes is spent, and one always stays."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._models: OrderedDict[str, Served] = OrderedDict()

    def ids(self) -> list[str]:
        return list(self._models)

    def get(self, model_id: str) -> Served | None:
        served = self._models.get(model_id)
        if served is not None:
            self._models.move_to_end(model_id)
        return served

    def add(self, served: Served) -> Served:
        self._models[served.id] = served
        while len(self._models) > 1 and sum(each.size for each in self._models.values()) > self._budget:
            self._models.popitem(last=False)
        return served

    def discard(self, model_id: str) -> None:
        self._models.pop(model_id, None)


_IN_THIS_WORKER = RecentModels(WORKER_CACHE_BYTES)


def keep_only(model_ids: frozenset[str]) -> None:
    """Have this request worker let go of the models that its serving process no longer holds."""
    if outdated := set(_IN_THIS_WORKER.ids()) - model_ids:
        for model_id in outdated:
            _IN_THIS_WORKER.discard(model_id)
        gc.collect()


def _unpickle(
    model_id: str, name: str | None, version: int | None, packed: bytes, encoders: EncoderSource
) -> Served:
    return _IN_THIS_WORKER.get(model_id) or _IN_THIS_WORKER.add(
        Served(model_id, name, version, packed, Predictor(unpack(packed), encoders))
    )
