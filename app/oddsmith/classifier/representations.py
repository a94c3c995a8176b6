"""The ways of presenting the features that tuning tries, judged from the training rows alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.classifier.families import (
    BinnedFamily,
    CategoricalFamily,
    FamilyOptions,
    GaussianFamily,
    MultinomialFamily,
    default_family,
)
from oddsmith.classifier.inner_folds import OutOfFold
from oddsmith.classifier.recipe import Algorithm
from oddsmith.classifier.roles import completed
from oddsmith.classifier.task import Task
from oddsmith.engine.arrays import Bools
from oddsmith.engine.examples import Examples, summarise, whole
from oddsmith.engine.families.binned import Binned
from oddsmith.engine.residuals import bends
from oddsmith.tabular.schema import Column

# Gives the scores of the best candidate so far.
Leader: TypeAlias = Callable[[], OutOfFold]

FEW_VALUES = 10
_BIN_COUNTS = {5: range(4000), 10: range(300, 20_000), 25: range(2500, 10**12), 60: range(15_000, 10**12)}
_MOST_BIN_WEIGHTS = 50_000
# Characters times classes, which is what a fit on their n-grams costs.
_MOST_CHARACTER_WORK = 12_000_000
_MOST_BIGRAM_WORK = 60_000_000


@dataclass(frozen=True)
class Representation:
    """Families for some columns, and about what smoothing or penalty suits their scale."""

    name: str
    families: dict[str, FamilyOptions]
    strength: float | None = None


def for_numbers(task: Task, algorithm: Algorithm, leader: Leader) -> Iterator[Representation]:
    """The plainest first."""
    columns = [column for column in _free(task) if default_family(column) == GaussianFamily()]
    if not columns:
        return
    yield Representation("numbers as they are", {})
    straight, names = leader(), [column.name for column in columns]
    examples, binned = _survey(task, columns)
    few = [
        name
        for name, bins in zip(names, binned.bins, strict=True)
        if len(bins.low) > 2 and (bins.low == bins.high).all()
    ]
    if few:
        yield Representation("few-valued numbers as categories", dict.fromkeys(few, CategoricalFamily()))
    if algorithm == "logistic_regression":
        yield from _unscaled(names, binned)
        # Bins are the remedy for a bend, and only noise for a column that has none.
        names = list(compress(names, bends(examples, binned, straight.rows, np.exp(straight.log_posteriors))))
    rows = int(np.count_nonzero(task.labels >= 0))
    for count, suited_rows in _BIN_COUNTS.items():
        if rows in suited_rows and 0 < len(names) * count * _outputs(task) <= _MOST_BIN_WEIGHTS:
            name = f"{len(names)} of {len(columns)} numbers in {count} bins"
            yield Representation(name, dict.fromkeys(names, BinnedFamily(bins=count)))


def _unscaled(names: list[str], binned: Binned) -> Iterator[Representation]:
    """Pixels and counts share a unit, and standardising them would inflate the ones that are nearly blank."""
    low, high = np.array([(bins.low[0], bins.high[-1]) for bins in binned.bins]).T
    widest = float((high - low).max())
    if len(names) >= 16 and low.min() >= 0 and 1e-6 < widest < min(4 * np.median(high - low), 1e6):
        yield Representation("numbers unscaled", dict.fromkeys(names, MultinomialFamily()), widest**2 / 4)


def for_text(task: Task, algorithm: Algorithm, leader: Leader) -> Iterator[Representation]:
    """The plainest first."""
    names = [column.name for column in _free(task) if column.type == "text"]
    if not names:
        return

    def each(name: str, **options: object) -> Representation:
        return Representation(name, dict.fromkeys(names, MultinomialFamily.model_validate(options)), 0.03)

    yield each("tf-idf of words", weighting="tfidf")
    # Rare terms only slow a regression. Naive Bayes keeps them, since an update may make them common.
    fewest = 1 if algorithm == "naive_bayes" else 2
    work = _characters(task, names) * _outputs(task)
    if algorithm == "naive_bayes":
        yield each("words present", weighting="binary")
    if work <= _MOST_BIGRAM_WORK:
        yield each("tf-idf of words and pairs", weighting="tfidf", ngrams=(1, 2), min_count=fewest)
    if work <= _MOST_CHARACTER_WORK:
        yield each(
            "tf-idf of 1 to 5 characters",
            weighting="tfidf",
            tokens="characters",
            ngrams=(1, 5),
            min_count=fewest,
        )


def _free(task: Task) -> list[Column]:
    return [column for column in task.features if column.name not in (task.recipe.families or {})]


def _outputs(task: Task) -> int:
    return len(task.classes) if len(task.classes) > 2 else 1


def _survey(task: Task, columns: list[Column]) -> tuple[Examples, Binned]:
    only = replace(task, features=tuple(columns))
    examples = only.prepare(completed(task.recipe, columns, "naive_bayes").changed(missing="skip")).examples
    (summary,) = summarise(
        examples, [Binned(False, len(columns), FEW_VALUES)], whole(task.labels), by_class=False
    )
    (binned,) = summary.families
    assert isinstance(binned, Binned)
    return examples, binned


def _characters(task: Task, names: list[str]) -> int:
    trains = np.split(task.labels >= 0, np.cumsum(task.table.partition_sizes)[:-1])
    return sum(task.table.read(names).map(_length, trains))


def _length(batch: pa.RecordBatch, rows: Bools) -> int:
    return sum(pc.sum(pc.binary_length(column).filter(rows)).as_py() or 0 for column in batch.columns)
