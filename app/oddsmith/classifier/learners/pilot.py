"""A pilot is a fit to a sample in memory, which learns the penalties and guides the fit to all the rows.

A regression needs one if it has splines, interactions, learned penalties, a lasso or monotone columns.
The evidence penalises words about ten times more than cross-validation does, so on text alone `"l2": "auto"`
does better than learned penalties.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from oddsmith.classifier.terms.base import Features
from oddsmith.engine.arrays import Bools, Floats
from oddsmith.engine.logistic.penalty import Penalty
from oddsmith.engine.logistic.pilot import Pilot
from oddsmith.engine.logistic.solver import TOLERANCE
from oddsmith.engine.partitions import Examples
from oddsmith.engine.progress import Progress
from oddsmith.engine.resampling import balanced_sample, number_groups

_STEPS = 10
_QUICK_STEPS = 5
_FIXED_STEPS = 3
# A Hessian costs rows · weights². A sample has as many rows as `_HESSIAN_WORK` allows, within these bounds.
_SAMPLE_ROWS = 20_000, 60_000
_HESSIAN_WORK = 8e9
_MOST_DENSE_CELLS = 10**8
_FEWEST_ROWS = 1000


@dataclass(frozen=True)
class PilotSample:
    """A pilot's sample oversamples rare classes. `inflation` has each class's weight to undo that."""

    examples: Examples
    inflation: Floats

    @classmethod
    def of(cls, examples: Examples, is_training: Bools, size: int) -> Self:
        is_used = is_training if examples.weights is None else is_training & (examples.weights > 0)
        labels = np.where(is_used, examples.labels, -1)
        rows = balanced_sample(labels, size)
        in_all, sampled = (
            np.bincount(each + 1, minlength=examples.class_count + 1)[1:] for each in (labels, labels[rows])
        )
        return cls(examples.gather(rows), in_all[in_all > 0] / sampled[in_all > 0])

    def pilot(
        self, features: Features, costs: Floats, positive: int | None, *, drop_first: bool = False
    ) -> Pilot:
        """Start a pilot of these features, with weights that predict the classes' frequencies."""
        examples = self.examples
        _, labels = np.unique(examples.labels, return_inverse=True)
        weights = np.ones(len(labels)) if examples.weights is None else examples.weights
        row_costs = costs[examples.labels]
        weights = weights * row_costs / np.average(row_costs, weights=weights * self.inflation[labels])
        logs = np.log(np.bincount(labels, weights))
        intercept = logs[1:] - logs[0] if len(logs) == 2 else logs - logs.mean()
        groups = None if examples.groups is None else number_groups(labels, examples.groups)
        pilot = Pilot(labels, weights, intercept[None], -1 if positive == 0 else 1, groups)
        for place, feature in enumerate(features):
            encoded = feature.transform(examples.in_memory)
            pilot = pilot.including(place, feature.block(), encoded, drop_first=drop_first)
        return pilot

    def fitted(
        self, pilot: Pilot, penalty: Penalty | None, tolerance: float, progress: Progress
    ) -> tuple[Pilot, Penalty]:
        """Take a few steps under the penalty, or learn one if it is None. Return the pilot and the penalty.

        The pilot is reweighted, so that its loss estimates the loss of all the training rows.
        """
        if penalty is None:
            pilot = pilot.learned(_STEPS if tolerance <= TOLERANCE else _QUICK_STEPS, progress)
            return pilot.reweighted(self.inflation), pilot.learned_penalty()
        penalty = replace(penalty, signs=pilot.signs())
        return pilot.reweighted(self.inflation).fitted(penalty, _FIXED_STEPS, progress), penalty


def sample_size(weight_count: int, dense_count: int) -> int:
    """Return the rows to sample for a pilot of so many weights, of which `dense_count` have dense columns."""
    rows = np.clip(_HESSIAN_WORK // max(weight_count, 1) ** 2, *_SAMPLE_ROWS)
    return int(min(rows, max(_MOST_DENSE_CELLS // max(dense_count, 1), _FEWEST_ROWS)))
