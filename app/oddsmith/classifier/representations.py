"""The ways of presenting the features that tuning tries, judged from the training rows alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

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
from oddsmith.classifier.recipe import Algorithm
from oddsmith.classifier.roles import completed
from oddsmith.classifier.task import Task
from oddsmith.engine.arrays import Bools
from oddsmith.engine.examples import summarise, whole
from oddsmith.engine.families.binned import Binned, Bins
from oddsmith.tabular.schema import Column

FEW_VALUES = 10
# Characters times classes, which is what a fit on their n-grams costs.
_MOST_CHARACTER_WORK = 12_000_000
_MOST_BIGRAM_WORK = 60_000_000


@dataclass(frozen=True)
class Representation:
    """Families for some columns, and about what smoothing or penalty suits their scale."""

    name: str
    families: dict[str, FamilyOptions]
    strength: float | None = None


def for_numbers(task: Task, algorithm: Algorithm) -> Iterator[Representation]:
    """The plainest first."""
    columns = [column for column in _free(task) if default_family(column) == GaussianFamily()]
    if not columns:
        return
    yield Representation("numbers as they are", {})
    rows = int(np.count_nonzero(task.labels >= 0))
    bins = dict(zip((column.name for column in columns), _survey(task, columns), strict=True))
    few = [
        name for name, own in bins.items() if 1 < len(own.low) <= FEW_VALUES and (own.low == own.high).all()
    ]
    if any(len(bins[name].low) > 2 for name in few):
        yield Representation("few-valued numbers as categories", dict.fromkeys(few, CategoricalFamily()))
    spans = np.array([own.high[-1] - own.low[0] for own in bins.values()])
    are_alike = (
        len(spans) >= 16
        and min(own.low[0] for own in bins.values()) >= 0
        and 0 < spans.max() < 4 * np.median(spans)
    )
    if algorithm == "logistic_regression" and are_alike and 1e-6 < spans.max() < 1e6:
        # Pixels and counts share a unit, and standardising them would inflate the ones that are nearly blank.
        yield Representation(
            "numbers unscaled", dict.fromkeys(bins, MultinomialFamily()), float(spans.max() ** 2 / 4)
        )
    for count, fewest_rows in ((4, 0), (10, 400), (25, 4000), (60, 20_000)):
        is_affordable = len(columns) * count * _outputs(task) <= (
            20_000 if algorithm == "logistic_regression" else 10**6
        )
        if rows >= fewest_rows and is_affordable and not (count == 4 and rows >= 4000):
            yield Representation(f"numbers in {count} bins", dict.fromkeys(bins, BinnedFamily(bins=count)))


def for_text(task: Task, algorithm: Algorithm) -> Iterator[Representation]:
    """The plainest first."""
    names = [column.name for column in _free(task) if column.type == "text"]
    if not names:
        return

    def each(name: str, **options: object) -> Representation:
        return Representation(name, dict.fromkeys(names, MultinomialFamily.model_validate(options)), 0.03)

    yield each("tf-idf of words", weighting="tfidf")
    work = _characters(task, names) * _outputs(task)
    if algorithm == "naive_bayes":
        yield each("words present", weighting="binary")
    if work <= _MOST_BIGRAM_WORK:
        yield each("tf-idf of words and pairs", weighting="tfidf", ngrams=(1, 2), min_count=2)
    if work <= _MOST_CHARACTER_WORK:
        yield each(
            "tf-idf of 1 to 5 characters", weighting="tfidf", tokens="characters", ngrams=(1, 5), min_count=2
        )


def _free(task: Task) -> list[Column]:
    return [column for column in task.features if column.name not in (task.recipe.families or {})]


def _outputs(task: Task) -> int:
    return len(task.classes) if len(task.classes) > 2 else 1


def _survey(task: Task, columns: list[Column]) -> tuple[Bins, ...]:
    only = replace(task, features=tuple(columns))
    examples = only.prepare(completed(task.recipe, columns, "naive_bayes").changed(missing="skip")).examples
    (summary,) = summarise(
        examples, [Binned(False, len(columns), FEW_VALUES)], whole(task.labels), by_class=False
    )
    (binned,) = summary.families
    assert isinstance(binned, Binned)
    return binned.bins


def _characters(task: Task, names: list[str]) -> int:
    trains = np.split(task.labels >= 0, np.cumsum(task.table.partition_sizes)[:-1])
    return sum(task.table.read(names).map(_length, trains))


def _length(batch: pa.RecordBatch, rows: Bools) -> int:
    return sum(pc.sum(pc.binary_length(column).filter(rows)).as_py() or 0 for column in batch.columns)
