"""What a model's page says that the model leans on."""

from typing import TypeAlias
from weakref import WeakKeyDictionary

from oddsmith.classifier.inference.predicting import Predictor
from oddsmith.classifier.inspection.importance import Importance, feature_importances
from oddsmith.classifier.inspection.top_words import Words, top_words

TOP_WORDS = 10

Highlights: TypeAlias = tuple[list[Importance], dict[str, dict[str, Words]]]

# A large vocabulary takes seconds, so they are kept for as long as their model stays loaded.
_CACHE: WeakKeyDictionary[Predictor, Highlights] = WeakKeyDictionary()


def highlights(predictor: Predictor) -> Highlights:
    """The most important features, and the top words."""
    if predictor not in _CACHE:
        _CACHE[predictor] = (
            feature_importances(predictor.classifier),
            top_words(predictor.classifier, TOP_WORDS),
        )
    return _CACHE[predictor]
