"""What a generative model learned of each column in each class."""

from typing import Any

import numpy as np

from oddsmith.classifier.features.generative import GenerativeFeatures, as_generative
from oddsmith.classifier.model import Classifier
from oddsmith.errors import InvalidInputError


def distributions(classifier: Classifier, words: int) -> dict[str, Any]:
    """For text, the `words` that tell most for each class."""
    classes = classifier.classes
    found: dict[str, dict[str, Any]] = {name: {label: {} for label in classes} for name in classifier.columns}
    for feature in generative_features(classifier, "distributions", "See its coefficients."):
        for name, label, parameters in feature.parameters(classifier.class_counts, words):
            found[name][classes[label]] |= parameters
    priors = np.exp(classifier.posterior.log_priors[:, 0]).tolist()
    return {
        "priors": dict(zip(classes, priors, strict=True)),
        "features": [
            {"name": name, "family": family, "classes": found[name]}
            for name, family in classifier.used_columns.items()
        ],
    }


def generative_features(classifier: Classifier, wanted: str, advice: str) -> GenerativeFeatures:
    if not classifier.is_generative:
        raise InvalidInputError(
            "not_generative",
            f"Logistic regression does not model the features, so it has no {wanted}. {advice}",
        )
    return as_generative(classifier.features)
