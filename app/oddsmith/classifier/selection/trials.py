"""A trial is one candidate that a search has cross-validated. `Trials` decides which is the best."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from oddsmith.classifier.model import Candidate
from oddsmith.classifier.recipe.resolving import ModelSpec
from oddsmith.classifier.selection.out_of_fold import OutOfFold
from oddsmith.classifier.selection.representations import Representations, described
from oddsmith.engine.arrays import Floats, finite_or_none
from oddsmith.engine.calibration import Method

# An encoder must gain this much log loss at least, since standard errors vanish where nearly all is right.
_WORTH_AN_ENCODER = 0.002
# Class names and unlabelled rows seldom hurt, so they must gain only this share of a standard error.
_SHARE_OF_AN_ERROR = 0.5


@dataclass(frozen=True, eq=False)
class Trial:
    """A trial is one candidate's result under one regularisation and calibration.

    `losses` has each tested row's log loss, for each repeat. `scores` are those of the first repeat.
    """

    spec: ModelSpec
    representations: Representations
    calibration: Method | None
    log_loss: float
    losses: list[Floats]
    scores: OutOfFold
    base: "Trial | None" = None
    """`base` is the earlier trial to which this one adds class names or unlabelled rows."""


class Trials:
    """This class ranks trials by log loss plus a standard error, since among dozens some lead by luck.

    A trial's error is the sum of two standard errors of differences: from its algorithm's first trial, and
    from that first trial to the trial to beat. So changing the trial to beat never reorders an algorithm's
    trials. A trial with an encoder is compared with the best that has none, since an encoder is slow. A
    trial that has a `base` is compared with that.
    """

    def __init__(self) -> None:
        self.tried: list[Trial] = []
        self._repeats: list[OutOfFold] = []
        self._firsts: dict[str, Trial] = {}
        self._to_beat: Trial | None = None
        self._best_without_encoder: Trial | None = None

    def add(
        self,
        spec: ModelSpec,
        representations: Representations,
        calibrations: Sequence[Method | None],
        repeats: list[OutOfFold],
        base: Trial | None = None,
    ) -> Trial:
        """Measure out-of-fold scores under each of these calibrations. Keep and return the best trial."""
        self._repeats = repeats
        trials = [
            replace(_measured(spec, representations, each, repeats), base=base) for each in calibrations
        ]
        if spec.learner.name not in self._firsts and math.isfinite(trials[0].log_loss):
            self._to_beat = self._firsts[spec.learner.name] = trials[0]
        best = self.better(*trials)
        self.tried.append(best)
        if spec.encoder is None and math.isfinite(best.log_loss):
            self._best_without_encoder = self.better(self._best_without_encoder, best)
        return best

    def better(self, *trials: Trial | None) -> Trial:
        """Return the trial with the least upper bound on its log loss. A tie goes to the first."""
        return min(filter(None, trials), key=self.upper_bound)

    def prefer(self, trial: Trial) -> None:
        """Make this the trial to beat. Its standard error then counts as 0, so it wins near ties."""
        if math.isfinite(trial.log_loss):
            self._to_beat = trial

    def upper_bound(self, trial: Trial) -> float:
        return trial.log_loss + self._standard_error(trial)

    def earns_encoder(self, trial: Trial) -> bool:
        """Say whether a trial that has an encoder beats the best trial that has none."""
        rival = self._best_without_encoder
        return rival is None or self.upper_bound(trial) < self.upper_bound(rival)

    def ranked(self, winner: Trial | None = None) -> tuple[Trial, list[Candidate]]:
        """Return the best trial, or the given `winner`, and all the trials as candidates from it down."""
        trials = sorted(self.tried, key=lambda trial: (trial is not winner, self.upper_bound(trial)))
        return trials[0], [self._candidate(trial, chosen=trial is trials[0]) for trial in trials]

    def _standard_error(self, trial: Trial) -> float:
        first = self._firsts.get(trial.spec.learner.name, trial)
        if self._to_beat in (None, trial) or not math.isfinite(trial.log_loss):
            return 0
        if trial.base:
            error = _SHARE_OF_AN_ERROR * self._error_between(trial, trial.base)
            return max(error, _WORTH_AN_ENCODER) + self._standard_error(trial.base)
        if trial.spec.encoder and (rival := self._best_without_encoder):
            return max(self._error_between(trial, rival), _WORTH_AN_ENCODER) + self._standard_error(rival)
        return self._error_between(trial, first) + self._error_between(first, self._to_beat or first)

    def _error_between(self, trial: Trial, other: Trial) -> float:
        differences = map(np.subtract, trial.losses, other.losses)
        return fmean(map(OutOfFold.standard_error, self._repeats, differences))

    def _candidate(self, trial: Trial, *, chosen: bool) -> Candidate:
        learner = trial.spec.learner
        return Candidate(
            algorithm=learner.name,
            features=described(trial.representations),
            alpha=learner.regularisation.get("alpha"),
            l2=learner.regularisation.get("l2"),
            calibration=trial.calibration or "none",
            log_loss=finite_or_none(trial.log_loss),
            standard_error=self._standard_error(trial),
            chosen=chosen,
            l1=learner.regularisation.get("l1"),
        )


def _measured(
    spec: ModelSpec, representations: Representations, method: Method | None, repeats: list[OutOfFold]
) -> Trial:
    losses = [each.losses(method) for each in repeats]
    mean = fmean(np.average(own, weights=each.weights) for own, each in zip(losses, repeats, strict=True))
    return Trial(spec, representations, method, mean if math.isfinite(mean) else math.inf, losses, repeats[0])
