"""Choosing a regression's curves and pairs, on a sample of its training rows."""

from dataclasses import replace

import numpy as np

from oddsmith.classifier.features.curves import Curves
from oddsmith.classifier.features.fitting import fit_features
from oddsmith.classifier.features.pairs import Pairs
from oddsmith.classifier.learners.base import TrainingSet
from oddsmith.classifier.learners.piloting import Sample, sample_size
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.engine.arrays import Floats
from oddsmith.engine.folds import Folds
from oddsmith.engine.grid import Grid
from oddsmith.engine.logistic.evidence import LEAST_SCORE, best_interactions, interaction_scores
from oddsmith.engine.logistic.grid_blocks import GridAxis
from oddsmith.engine.logistic.pilot import Pilot, PilotGroup
from oddsmith.engine.progress import Progress, stages
from oddsmith.engine.statistics.grouping import Grouping

_FIRST_STEPS = 6
_LATER_STEPS = 4
_ROUNDS = 2
_PAIRS_A_ROUND = 16
# The components of each column that pairs are scored on, and of all the columns together.
_NUMBER_COMPONENTS = 6
_MOST_COMPONENTS = 720
_TYPICAL_WEIGHTS = 600
_WEIGHTS_A_COLUMN = 10


def search_terms(training: TrainingSet, costs: Floats, progress: Progress) -> Recipe:
    """The recipe, with lists in place of "auto" for `smooth` and `interactions`.

    A pilot with learned penalties is fitted on all the curves. Twice, the pairs that best explain its
    residuals are added, and it is fitted again. What the evidence does not favour is dropped.
    """
    recipe, examples = training.recipe, training.examples
    if np.count_nonzero(training.class_counts(Folds.all_training(examples.labels))) < 2:
        return recipe.changed(
            **{field: [] for field in ("smooth", "interactions") if getattr(recipe, field) == "auto"}
        )
    sample = Sample.of(
        examples,
        examples.labels >= 0,
        sample_size(_TYPICAL_WEIGHTS, _WEIGHTS_A_COLUMN * len(recipe.features or ())),
    )
    (features,) = fit_features(
        training.features, sample.examples, Folds.all_training(sample.examples.labels), by_class=False
    )
    kinds = {
        kind
        for kind, chosen in ((Curves.kind, recipe.smooth), (Pairs.kind, recipe.interactions))
        if chosen == "auto"
    }

    def is_optional(each: PilotGroup) -> bool:
        return features[each.owner].kind in kinds and each.group.kind in ("spline", "jump", "interaction")

    def pruned(pilot: Pilot) -> tuple[Pilot, list[PilotGroup]]:
        """Without the optional groups that lack evidence; and the rest of those, the surest first."""
        factors = pilot.log_bayes_factors(is_optional)
        kept = sorted(
            (each for each in factors if factors[each] > _least_evidence(each)),
            key=factors.__getitem__,
            reverse=True,
        )
        return pilot.without(factors.keys() - kept), kept

    pilot = sample.pilot(features, costs, training.positive)
    first, *rounds = stages(progress, 1 + _ROUNDS)
    pilot, kept = pruned(pilot.learned(_FIRST_STEPS, first))
    if Pairs.kind in kinds and features and isinstance(candidates := features[-1], Pairs):
        search = _PairSearch(candidates, sample)
        for step in rounds:
            if (new := search.next_pairs(pilot)) is None:
                break
            pilot = pilot.including(len(features) - 1, new.block(), new.transform(sample.inputs))
            pilot, kept = pruned(pilot.learned(_LATER_STEPS, step))

    def chosen(*group_kinds: str) -> list[list[str]]:
        groups = [each for each in kept if each.group.kind in group_kinds]
        return [[features[each.owner].names[column] for column in each.group.columns] for each in groups]

    if recipe.smooth == "auto":
        curved = {name for (name,) in chosen("spline", "jump")}
        recipe = recipe.changed(smooth=[name for name in recipe.features or () if name in curved])
    if recipe.interactions == "auto":
        in_order = (recipe.features or []).index
        recipe = recipe.changed(interactions=[sorted(pair, key=in_order) for pair in chosen("interaction")])
    return recipe


def _least_evidence(each: PilotGroup) -> float:
    """A pair has passed a test already, but one that took its rows to be independent."""
    return LEAST_SCORE * (1 - 1 / each.design_effect) if each.group.kind == "interaction" else 0


class _PairSearch:
    """`candidates` has every column that could be in a pair."""

    def __init__(self, candidates: Pairs, sample: Sample) -> None:
        self._candidates, self._inputs, self._tried = candidates, sample.inputs, list[tuple[int, int]]()
        labels = sample.examples.labels
        self._grouping = Grouping.of(np.zeros_like(labels), 1, sample.examples.weights)
        components = self._leading_components(candidates.positions(sample.inputs[candidates.reader.key]))
        self._axes, self._components = list(components), list(components.values())

    def next_pairs(self, pilot: Pilot) -> Pairs | None:
        """With their statistics. A pair is tried only once."""
        if len(self._axes) < 2:
            return None
        scores = interaction_scores(self._components, *pilot.residuals_and_curvatures())
        best = best_interactions(self._components, scores, self._tried, _PAIRS_A_ROUND)
        self._tried += best
        if not best:
            return None
        new = replace(self._candidates, pairs=tuple((self._axes[a], self._axes[b]) for a, b in best))
        return replace(new, statistics=new.summarise(new.transform(self._inputs), self._grouping))

    def _leading_components(self, positions: Floats) -> dict[int, Floats]:
        """For each axis that varies, its (components, rows) values. Of very many, only the first."""
        grid = Grid(self._candidates.grid.slots, np.arange(len(positions))[None])
        located = grid.locate(positions)
        by_slot = grid.matrix(located).tocsc()
        moments = grid.moments_by_table(grid.moments(located, self._grouping))
        each = int(np.clip(_MOST_COMPONENTS // len(positions), 1, _NUMBER_COMPONENTS))
        found = {}
        for axis, knots in enumerate(self._candidates.axis_knots[:_MOST_COMPONENTS]):
            basis, _ = GridAxis(moments[axis], knots).components
            if basis.size:
                found[axis] = (by_slot[:, grid.slices[axis]] @ basis[:, : each if knots else 2 * each]).T
        return found
