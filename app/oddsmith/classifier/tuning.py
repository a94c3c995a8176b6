"""`auto`: choosing what a recipe leaves open, by cross-validated log loss on the training rows.

The search is greedy. For each algorithm it settles the text, then the numbers, and for each way
of presenting them it walks the smoothing or penalty downhill from the best value so far.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import count, takewhile
from statistics import fmean

import numpy as np

from oddsmith.classifier import representations
from oddsmith.classifier.fitting import Fitter, costs_of_missing, given_priors
from oddsmith.classifier.inner_folds import OutOfFold, inner_rounds
from oddsmith.classifier.recipe import Algorithm, CalibrationName, Recipe
from oddsmith.classifier.reports import Candidate
from oddsmith.classifier.representations import Representation
from oddsmith.classifier.roles import completed
from oddsmith.classifier.task import Task
from oddsmith.engine.arrays import Floats
from oddsmith.engine.examples import whole
from oddsmith.engine.progress import Progress
from oddsmith.engine.resampling import Round, thinned
from oddsmith.errors import Notice

MOST_ROWS = 100_000

# Each pair is for a cheap search and for a costly one.
_STEPS_DOWN = 8, 4
_WORTH_A_STEP = 0.001, 0.01
_STEPS_UP = 12
# Candidates need only be told apart. The one that is chosen is then fitted to the full tolerance.
_SEARCH_TOLERANCE = 1e-4
# A presentation that starts this much behind the best is not worth a walk.
# Where walks are costly, none that starts behind is.
_HOPELESS = 1.25
_FEW_ROWS = 1000
_CHEAP_CELLS = 100_000


@dataclass(frozen=True)
class _Tried:
    """`doubt` is the standard error of its difference from the first and plainest candidate."""

    recipe: Recipe
    presented: tuple[Representation, ...]
    log_loss: float
    doubt: float

    @property
    def rank(self) -> float:
        """Among dozens of candidates some lead by luck, so a lead counts only beyond its doubt."""
        return self.log_loss + self.doubt

    def candidate(self, *, chosen: bool) -> Candidate:
        recipe, is_naive_bayes = self.recipe, self.recipe.algorithm == "naive_bayes"
        return Candidate(
            "naive_bayes" if is_naive_bayes else "logistic_regression",
            ", ".join(each.name for each in self.presented) or "as given",
            recipe.strength if is_naive_bayes else None,
            None if is_naive_bayes else recipe.strength,
            recipe.calibration or "none",
            self.log_loss if math.isfinite(self.log_loss) else None,
            self.doubt,
            chosen,
        )


def allowed_algorithms(recipe: Recipe) -> list[Algorithm]:
    if recipe.algorithm != "auto":
        return [recipe.algorithm]
    if recipe.decision is not None and recipe.decision.rule == "max_likelihood":
        return ["naive_bayes"]
    return ["logistic_regression", "naive_bayes"]


def tune(task: Task, progress: Progress) -> tuple[Recipe, list[Candidate], list[Notice]]:
    """The best recipe, with every choice made; all that were tried, best first; and any warnings."""
    given_priors(task.recipe, task.classes)
    costs_of_missing(task.recipe, task.classes)
    algorithms, search = allowed_algorithms(task.recipe), _Search(_sampled(task), progress)
    if not search.can_judge:
        recipe = completed(task.recipe, task.features, algorithms[-1])
        message = "There are too few rows or groups to compare candidates, so the defaults were used."
        given = _given_strength(recipe, algorithms[-1])
        return _with_strength(recipe, 1.0 if given is None else given), [], [Notice("not_tuned", message)]
    for algorithm in algorithms:
        search.explore(algorithm)
    best, *others = sorted(search.tried, key=_by_rank)
    candidates = [best.candidate(chosen=True), *(other.candidate(chosen=False) for other in others)]
    return best.recipe, candidates, _unused_fields(task.recipe, best.recipe)


class _Search:
    def __init__(self, task: Task, progress: Progress) -> None:
        self.task, self.progress = task, progress
        self.has_text = any(column.type == "text" for column in task.features)
        rows = int(np.count_nonzero(task.labels >= 0))
        self.is_costly = self.has_text or rows * len(task.features) * (len(task.classes) - 1) > _CHEAP_CELLS
        self.rounds = inner_rounds(task, repeats=2 if rows < _FEW_ROWS and not self.is_costly else 1)
        self.tried: list[_Tried] = []
        self._plainest: list[Floats] = []
        self._leading: tuple[_Tried, OutOfFold] | None = None

    @property
    def can_judge(self) -> bool:
        """Whether at least two rows are tested by a fit that knows their class."""
        return bool(self.rounds) and _testable_rows(self.task, self.rounds[0]) >= 2

    def explore(self, algorithm: Algorithm) -> None:
        ways = (
            (representations.for_text, representations.for_numbers)
            if self.task.recipe.algorithm == "auto"
            else ()
        )
        offers = (way(self.task, algorithm, self._leading_scores) for way in ways)
        choices = [(plainest, others) for others in offers if (plainest := next(others, None))]
        best = self._walk(algorithm, tuple(plainest for plainest, _ in choices), None)
        for position, (_, others) in enumerate(choices):
            for other in others:
                presented = (*best.presented[:position], other, *best.presented[position + 1 :])
                best = min(best, self._walk(algorithm, presented, best), key=_by_rank)

    def _leading_scores(self) -> OutOfFold:
        assert self._leading is not None
        return self._leading[1]

    def _walk(
        self, algorithm: Algorithm, presented: tuple[Representation, ...], leader: _Tried | None
    ) -> _Tried:
        """The best strength for one presentation. Each step starts from the fit before it."""
        families = {name: family for each in presented for name, family in each.families.items()}
        recipe = completed(self.task.recipe, self.task.features, algorithm, families)
        fitters = [Fitter(self.task, recipe.changed(priors=None), plan) for plan in self.rounds]
        if (given := _given_strength(self.task.recipe, algorithm)) is not None:
            return self._judge(fitters, _with_strength(recipe, given), presented)
        usual = _usual_step(presented)
        start = usual
        if leader is not None:
            start += _step_of(leader.recipe.strength) - _usual_step(leader.presented)
        reach = range(usual - _STEPS_DOWN[self.is_costly], usual + _STEPS_UP + 1)

        def attempt(step: int) -> _Tried:
            return self._judge(fitters, _with_strength(recipe, _strength_at(step)), presented)

        best = first = attempt(start)
        if leader is not None and best.log_loss > (1 if self.is_costly else _HOPELESS) * leader.log_loss:
            return best
        # Text nearly always wants less smoothing than it starts with, and numbers more.
        for direction in (-1, 1) if self.has_text else (1, -1):
            for step in takewhile(reach.__contains__, count(start + direction, direction)):
                tried = attempt(step)
                gain, best = best.rank - tried.rank, min(best, tried, key=_by_rank)
                if not gain > _WORTH_A_STEP[self.is_costly] * best.log_loss:
                    break
            if best is not first:
                break
        return best

    def _judge(self, fitters: list[Fitter], recipe: Recipe, presented: tuple[Representation, ...]) -> _Tried:
        repeats = [
            OutOfFold.of(
                fitter.prepared.examples,
                plan,
                fitter.fit(recipe.strength, tolerance=_SEARCH_TOLERANCE, again=True),
            )
            for fitter, plan in zip(fitters, self.rounds, strict=True)
        ]
        tried = [
            self._measure(recipe.changed(calibration=each), presented, repeats)
            for each in self._calibrations(recipe)
        ]
        self.tried.append(best := min(tried, key=_by_rank))
        if self._leading is None or best.rank < self._leading[0].rank:
            self._leading = best, repeats[0]
        # The number of candidates is not known beforehand, but is seldom far above this.
        self.progress(1 - math.exp(-len(self.tried) / 15))
        return best

    def _measure(
        self, recipe: Recipe, presented: tuple[Representation, ...], repeats: list[OutOfFold]
    ) -> _Tried:
        method = None if recipe.calibration == "none" else recipe.calibration
        losses, weights = [each.losses(method) for each in repeats], [each.weights for each in repeats]
        mean = fmean(np.average(own, weights=each) for own, each in zip(losses, weights, strict=True))
        if not math.isfinite(mean):
            return _Tried(recipe, presented, math.inf, 0)
        self._plainest = self._plainest or losses
        gaps = [own - plain for own, plain in zip(losses, self._plainest, strict=True)]
        return _Tried(recipe, presented, mean, fmean(map(_standard_error, gaps, weights)))

    def _calibrations(self, recipe: Recipe) -> Iterable[CalibrationName]:
        given = self.task.recipe
        if given.calibration is not None or given.algorithm != "auto":
            return [given.calibration or "none"]
        if recipe.algorithm == "naive_bayes":
            return ["sigmoid" if len(self.task.classes) == 2 else "temperature"]
        # A regression is calibrated by its penalty. On text that must be faint, and leaves it too sure.
        return ["none", "temperature"] if self.has_text else ["none"]


def _by_rank(tried: _Tried) -> float:
    return tried.rank


def _standard_error(values: Floats, weights: Floats) -> float:
    shares = weights / weights.sum()
    return float(np.linalg.norm(shares * (values - shares @ values)))


def _sampled(task: Task) -> Task:
    if np.count_nonzero(task.labels >= 0) <= MOST_ROWS:
        return task
    everything = replace(whole(task.labels), ordered=task.recipe.ordered)
    return task.only(thinned(everything, everything.splits[0], task.labels, MOST_ROWS, seed=0).cells == 0)


def _testable_rows(task: Task, plan: Round) -> int:
    counts = np.zeros((plan.cell_count + 1, len(task.classes)), np.intp)
    np.add.at(counts, (plan.cells, task.labels), 1)
    return sum(int(counts[split.test] @ counts[list(split.train)].any(axis=0)) for split in plan.splits)


def _given_strength(recipe: Recipe, algorithm: Algorithm) -> float | None:
    given = recipe.alpha if algorithm == "naive_bayes" else recipe.l2
    return given if isinstance(given, float) else None


def _strength_at(step: int) -> float:
    """The ladder 0.1, 0.3, 1, 3, 10 and so on, with 1 at step 0."""
    return float(f"{3 if step % 2 else 1}e{step // 2}")


def _step_of(strength: float) -> int:
    return round(2 * math.log10(strength))


def _usual_step(presented: Iterable[Representation]) -> int:
    return next((_step_of(each.strength) for each in presented if each.strength is not None), 0)


def _with_strength(recipe: Recipe, strength: float) -> Recipe:
    return recipe.changed(**{"alpha" if recipe.algorithm == "naive_bayes" else "l2": strength})


def _unused_fields(asked: Recipe, chosen: Recipe) -> list[Notice]:
    return [
        Notice(
            "option_not_used",
            f'"{chosen.algorithm}" did best, and does not use "{name}". To keep it, set "algorithm".',
        )
        for name in ("priors", "fit_to_loss")
        if getattr(asked, name) and not getattr(chosen, name)
    ]
