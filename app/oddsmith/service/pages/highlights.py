"""What a model's page says that the model leans on."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from oddsmith.classifier.inference.predicting import Predictor
from oddsmith.classifier.inspection.effects import PartialEffect, partial_effects
from oddsmith.classifier.inspection.top_words import Words, top_words
from oddsmith.classifier.model import Classifier

TOP_WORDS = 10


@dataclass(frozen=True)
class Highlights:
    effects: dict[str, list[PartialEffect]]
    """By class, the strongest first. Of two classes, only the positive one is here."""
    words: dict[str, dict[str, Words]]
    """By column, and then by class."""

    def class_at(self, place: int | None) -> str:
        labels = list(self.effects)
        return labels[min(place or 0, len(labels) - 1)]

    def strongest(self, label: str) -> float:
        """The strength that fills a bar, which is finite and above 0."""
        return next((each.strength for each in self.effects[label] if 0 < each.strength < math.inf), 1)

    def words_of(self, effects: Iterable[PartialEffect]) -> dict[str, dict[str, Words]]:
        return {name: self.words[name] for each in effects for name in each.features if name in self.words}


# A large vocabulary or a wide table takes seconds, so they are kept for as long as their model stays loaded.
_CACHE: WeakKeyDictionary[Predictor, Highlights] = WeakKeyDictionary()


def highlights(predictor: Predictor) -> Highlights:
    if predictor not in _CACHE:
        classifier = predictor.classifier
        _CACHE[predictor] = Highlights(_effects_by_class(classifier), top_words(classifier, TOP_WORDS))
    return _CACHE[predictor]


def _effects_by_class(classifier: Classifier) -> dict[str, list[PartialEffect]]:
    """All at once, since the classes share their shapes, and those are most of the work."""
    labels = classifier.classes if classifier.positive_class is None else [classifier.positive_class]
    by_class: dict[str, list[PartialEffect]] = {label: [] for label in labels}
    for effect in partial_effects(classifier):
        by_class[effect.label].append(effect)
    return by_class
