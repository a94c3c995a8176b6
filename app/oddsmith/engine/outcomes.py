"""What an evaluation keeps of its predictions: enough to work out any metric under any rule."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from oddsmith.engine.arrays import Floats, Ints

_BY_PREDICTION = (
    *("rows", "actual", "split", "groups", "weights", "observations"),
    *("log_posteriors", "posteriors", "score", "predicted"),
)


def _one_split() -> Ints:
    return np.zeros(1, np.int64)


@dataclass(frozen=True, kw_only=True)
class Outcomes:
    """The predictions made, in any order. A row appears once for each time it was tested.

    One entry a prediction:
      rows            its row in the dataset
      actual          its class; indices past the model's classes are labels that the model never saw
      split           its index into the arrays of splits; None if there is only one
      groups          its group's code, if rows come in groups
      weights         how much it counts in the metrics; None if every prediction counts 1
      observations    in a table of counts, how many it stands for; one that was tested k times counts 1/k
      log_posteriors  (classes, predictions); -inf for a class that the model did not train on
      posteriors      from another system: the same as it gave them, since exp(log(0.3)) is not quite 0.3
      score           from another system: higher means positive, on any scale
      predicted       from another system: the index of its action

    One entry a split (under leave-one-out, each row is a split):
      repeat, fold, train_rows
      test_rows       only where counts were shared among the splits; both sizes then count observations
      log_priors      (classes, splits), where the model has likelihoods

    Evaluations store each array under its name here.
    """

    rows: Ints
    actual: Ints
    split: Ints | None = None
    groups: Ints | None = None
    weights: Floats | None = None
    observations: Floats | None = None
    log_posteriors: Floats | None = None
    posteriors: Floats | None = None
    score: Floats | None = None
    predicted: Ints | None = None

    repeat: Ints = field(default_factory=_one_split)
    fold: Ints = field(default_factory=_one_split)
    train_rows: Ints = field(default_factory=_one_split)
    test_rows: Ints | None = None
    log_priors: Floats | None = None

    def __len__(self) -> int:
        return len(self.actual)

    @property
    def split_count(self) -> int:
        return len(self.fold)

    def take(self, places: Ints) -> Self:
        """These predictions, in this order."""
        arrays = {name: getattr(self, name) for name in _BY_PREDICTION}
        return replace(
            self, **{name: each.take(places, axis=-1) for name, each in arrays.items() if each is not None}
        )
