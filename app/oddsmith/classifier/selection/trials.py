"""The candidates that a search has cross-validated, and which of them is the best."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import cast

import numpy as np

from oddsmith.classifier.learners.registry import learner_of
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.reports import Candidate
from oddsmith.classifier.selection.inner_folds import OutOfFold
from oddsmith.classifier.selection.representations import Representations, described
from oddsmith.engine.arrays import Floats, finite_or_none

# In log loss. Where nearly every row is right, standard errors vanish.
_WORTH_AN_ENCODER = 0.002


@dataclass(frozen=True, eq=False)
class Trial:
    """`losses` has each tested row's log loss, for each repeat. `scores` are the first repeat's."""

    recipe: Recipe
    representations: Representations
    log_loss: float
    losses: list[Floats]
    scores: OutOfFold


class Trials:
    """Among dozens of candidates some lead by luck, so a lead counts only beyond its standard error.

    That is the error of its difference from the first trial of its algorithm, plus that of the first's from
    the one to beat. So a change of the one to beat does not reorder an algorithm's trials. An encoder makes
    every prediction far slower, so a trial with one is set against the best trial without.
    """

    def __init__(self) -> None:
        self._trials: list[Trial] = []
        self._repeats: list[OutOfFold] = []
        self._firsts: dict[str, Trial] = {}
        self._to_beat: Trial | None = None
        self._best_without_encoder: Trial | None = None

    def __len__(self) -> int:
        return len(self._trials)

    def __iter__(self) -> Iterator[Trial]:
        return iter(self._trials)

    def add(
        self, recipes: Sequence[Recipe], representations: Representations, repeats: list[OutOfFold]
    ) -> Trial:
        """The best of some recipes that differ only in their calibration."""
        self._repeats = repeats
        trials = [_measured(recipe, representations, repeats) for recipe in recipes]
        if recipes[0].algorithm not in self._firsts and math.isfinite(trials[0].log_loss):
            self._to_beat = self._firsts[recipes[0].algorithm] = trials[0]
        best = min(trials, key=self.upper_bound)
        self._trials.append(best)
        if not best.recipe.encoder and math.isfinite(best.log_loss):
            self._best_without_encoder = min(self._best_without_encoder or best, best, key=self.upper_bound)
        return best

    def prefer(self, trial: Trial) -> None:
        """Makes it the one to beat, which is otherwise the first of the latest algorithm."""
        if math.isfinite(trial.log_loss):
            self._to_beat = trial

    def upper_bound(self, trial: Trial) -> float:
        return trial.log_loss + self._standard_error(trial)

    def earns_encoder(self, trial: Trial) -> bool:
        rival = self._best_without_encoder
        return rival is None or self.upper_bound(trial) < self.upper_bound(rival)

    def best_scores(self) -> OutOfFold:
        return min(self._trials, key=self.upper_bound).scores

    def ranked(self) -> tuple[Trial, list[Candidate]]:
        """The best, and them all from the best down."""
        trials = sorted(self._trials, key=self.upper_bound)
        return trials[0], [self._candidate(trial, chosen=trial is trials[0]) for trial in trials]

    def _standard_error(self, trial: Trial) -> float:
        first = self._firsts.get(trial.recipe.algorithm, trial)
        if self._to_beat in (None, trial) or not math.isfinite(trial.log_loss):
            return 0
        if trial.recipe.encoder and (rival := self._best_without_encoder):
            return max(self._error_between(trial, rival), _WORTH_AN_ENCODER) + self._standard_error(rival)
        return self._error_between(trial, first) + self._error_between(first, self._to_beat or first)

    def _error_between(self, trial: Trial, other: Trial) -> float:
        differences = map(np.subtract, trial.losses, other.losses)
        return fmean(map(OutOfFold.standard_error, self._repeats, differences))

    def _candidate(self, trial: Trial, *, chosen: bool) -> Candidate:
        recipe = trial.recipe
        return Candidate(
            algorithm=learner_of(recipe).name,
            features=described(trial.representations),
            alpha=cast(float | None, recipe.alpha),
            l2=cast(float | None, recipe.l2),
            calibration=recipe.calibration or "none",
            log_loss=finite_or_none(trial.log_loss),
            standard_error=self._standard_error(trial),
            chosen=chosen,
            l1=cast(float | None, recipe.l1),
        )


def _measured(recipe: Recipe, representations: Representations, repeats: list[OutOfFold]) -> Trial:
    losses = [each.losses(recipe.calibration_method) for each in repeats]
    mean = fmean(np.average(own, weights=each.weights) for own, each in zip(losses, repeats, strict=True))
    return Trial(recipe, representations, mean if math.isfinite(mean) else math.inf, losses, repeats[0])
