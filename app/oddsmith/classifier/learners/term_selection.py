"""This module selects a regression's splines and interactions, on a sample of its training rows."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from oddsmith.classifier.learners.base import TrainingSet
from oddsmith.classifier.learners.logistic import LogisticRegression
from oddsmith.classifier.learners.pilot import PilotSample, sample_size
from oddsmith.classifier.terms.fitting import fit_features
from oddsmith.classifier.terms.interactions import Interactions
from oddsmith.engine.arrays import Floats
from oddsmith.engine.folds import Folds
from oddsmith.engine.grid import Grid
from oddsmith.engine.logistic.evidence import LEAST_SCORE, best_interactions, interaction_scores
from oddsmith.engine.logistic.pilot import Pilot, PilotGroup
from oddsmith.engine.progress import Progress, stages
from oddsmith.engine.statistics.grouping import Grouping

_FIRST_STEPS = 6
_LATER_STEPS = 4
# Each round adds the best so many interactions. Three-way terms gained nothing on the 42 tables of
# `benchmarks.auto`.
_ROUNDS = 2
_PAIRS_A_ROUND = 16
# Interactions are scored on at most so many components of each column, and of all the columns together.
_NUMBER_COMPONENTS = 6
_MOST_COMPONENTS = 720
_TYPICAL_WEIGHTS = 600
_WEIGHTS_A_COLUMN = 10
# A column keeps its spline if its "spline" weights or its "jump" weights survive pruning.
_OF_SPLINES = "spline", "jump"


class SelectedTerms(NamedTuple):
    """Selection gives the columns that deserve a spline, and the pairs of columns that interact."""

    splines: Collection[str] = ()
    interactions: Sequence[Sequence[str]] = ()


def select_terms(training: TrainingSet, kinds: Collection[str], progress: Progress) -> SelectedTerms:
    """Choose among the splines or interactions that the terms of these `kinds` offer.

    A pilot with learned penalties is fitted with all the splines. Then, twice, the interactions that best
    explain its residuals are added, and it is fitted again. Whatever the evidence does not favour is dropped.
    """
    examples = training.examples
    if np.count_nonzero(training.class_counts(Folds.all_training(examples.labels))) < 2:
        return SelectedTerms()
    columns = {name for feature in training.features for name in feature.term.columns}
    size = sample_size(_TYPICAL_WEIGHTS, _WEIGHTS_A_COLUMN * len(columns))
    sample = PilotSample.of(examples, examples.labels >= 0, size)
    folds = Folds.all_training(sample.examples.labels)
    (features,) = fit_features(training.features, sample.examples, folds, by_class=False)

    def is_optional(each: PilotGroup) -> bool:
        return features[each.owner].term.kind in kinds and each.group.kind in (*_OF_SPLINES, "interaction")

    def pruned(pilot: Pilot) -> tuple[Pilot, list[PilotGroup]]:
        """Drop the optional groups that lack evidence. Also return the other optional ones, surest first."""
        factors = pilot.log_bayes_factors(is_optional)
        kept = [each for each in factors if factors[each] > _least_evidence(each)]
        kept.sort(key=factors.__getitem__, reverse=True)
        return pilot.without(factors.keys() - kept), kept

    costs = cast(LogisticRegression, training.learner).costs(examples.class_count)
    pilot = sample.pilot(features, costs, training.positive)
    first, *rounds = stages(progress, 1 + _ROUNDS)
    pilot, kept = pruned(pilot.learned(_FIRST_STEPS, first))
    if "interaction" in kinds and features and isinstance(candidates := features[-1], Interactions):
        search = _InteractionSearch(candidates, sample)
        for step in rounds:
            if (new := search.next_pairs(pilot)) is None:
                break
            pilot = pilot.including(len(features) - 1, new.block(), new.transform(sample.examples.in_memory))
            pilot, kept = pruned(pilot.learned(_LATER_STEPS, step))

    def chosen(*group_kinds: str) -> list[tuple[str, ...]]:
        groups = [each for each in kept if each.group.kind in group_kinds]
        return [
            tuple(features[each.owner].term.columns[column] for column in each.group.columns)
            for each in groups
        ]

    return SelectedTerms(
        {name for (name,) in chosen(*_OF_SPLINES)}, list(dict.fromkeys(chosen("interaction")))
    )


def _least_evidence(each: PilotGroup) -> float:
    """Return the log Bayes factor that a group of weights needs in order to stay.

    It is 0 for a spline. An interaction has already passed a score test, so its bar is above 0 only if the
    rows are correlated within groups.
    """
    return LEAST_SCORE * (1 - 1 / each.design_effect) if each.group.kind == "interaction" else 0


class _InteractionSearch:
    """An interaction search ranks the pairs of `candidates`' columns against a pilot's residuals."""

    def __init__(self, candidates: Interactions, sample: PilotSample) -> None:
        self._candidates, self._inputs = candidates, sample.examples.in_memory
        self._tried, self._added = list[tuple[int, int]](), set[tuple[str, str]]()
        labels = sample.examples.labels
        self._grouping = Grouping.of(np.zeros_like(labels), 1, sample.examples.weights)
        components = self._leading_components(candidates.positions(self._inputs[candidates.reader.key]))
        self._axes, self._components = list(components), list(components.values())

    def next_pairs(self, pilot: Pilot) -> Interactions | None:
        """Return the most promising interactions that have not been tried, with their statistics."""
        if len(self._axes) < 2:
            return None
        scores = interaction_scores(self._components, *pilot.residuals_and_curvatures())
        best = best_interactions(self._components, scores, self._tried, _PAIRS_A_ROUND)
        self._tried += best
        # A date has several axes, so its pair with another column may be found more than once.
        names, pairs = self._candidates.axis_names, list[tuple[str, str]]()
        for first, second in ((self._axes[a], self._axes[b]) for a, b in best):
            pair = names[first], names[second]
            if pair not in self._added and second in self._candidates.axes_of_pair(*pair)[1]:
                self._added.add(pair)
                pairs.append(pair)
        if not pairs:
            return None
        new = replace(self._candidates, term=self._candidates.term.model_copy(update={"pairs": tuple(pairs)}))
        return replace(new, statistics=new.summarise(new.transform(self._inputs), self._grouping))

    def _leading_components(self, positions: Floats) -> dict[int, Floats]:
        """Return the (components, rows) values of each axis that varies, up to `_MOST_COMPONENTS` axes."""
        grid = Grid(self._candidates.grid.slots, np.arange(len(positions))[None])
        located = grid.locate(positions)
        by_slot = grid.matrix(located).tocsc()
        moments = grid.moments_by_table(grid.moments(located, self._grouping))
        each = int(np.clip(_MOST_COMPONENTS // len(positions), 1, _NUMBER_COMPONENTS))
        found, block = {}, self._candidates.block()
        for axis, knots in enumerate(self._candidates.axis_knots[:_MOST_COMPONENTS]):
            basis, _ = block.axis(axis, moments[axis]).components
            if basis.size:
                found[axis] = (by_slot[:, grid.slices[axis]] @ basis[:, : each if knots else 2 * each]).T
        return found
