"""What a check keeps of a table's posteriors. Only the labelled rows need every class's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from oddsmith.classifier.model import Classifier
from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.engine.decisions import log_odds
from oddsmith.engine.expectations import chances_of_being_right, expected_accuracy, expected_auc


@dataclass(frozen=True)
class KeptPosteriors:
    """For every row, its chance of being right, and with two classes the positive one's log-odds.

    labelled: (classes, labelled rows), the log-posteriors of those.
    """

    chances: Floats
    log_odds: Floats | None
    labelled: Floats

    @classmethod
    def of(cls, classifier: Classifier, log_posteriors: Floats, is_labelled: Bools) -> Self:
        chances = chances_of_being_right(np.exp(log_posteriors), classifier.actions(log_posteriors))
        odds = None if classifier.positive is None else log_odds(log_posteriors, classifier.positive)
        return cls(chances, odds, log_posteriors[:, is_labelled])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        odds = [each.log_odds for each in parts if each.log_odds is not None]
        return cls(
            np.concatenate([each.chances for each in parts]),
            np.concatenate(odds) if odds else None,
            np.concatenate([each.labelled for each in parts], axis=1),
        )

    def expectations(self, rows: Ints, weights: Floats | None) -> dict[str, float | None]:
        """Return what these rows' posteriors imply, by the name of the metric. `weights` are those rows'."""
        found = {"accuracy": expected_accuracy(self.chances[rows], weights)}
        return found if self.log_odds is None else found | {"auc": expected_auc(self.log_odds[rows], weights)}
