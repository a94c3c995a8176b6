"""The kernel term gives numbers a smooth density of any shape in each class. Only Naive Bayes can fit it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Literal, Self

import numpy as np

from oddsmith.classifier.readers.numbers import NumberReader
from oddsmith.classifier.terms.base import CellCheck, CoefficientName, Term, range_check
from oddsmith.classifier.terms.family import Family, LearnerTraits
from oddsmith.classifier.terms.generative import Distribution, GenerativeFeature, ParameterSet
from oddsmith.classifier.terms.numbers import NumberTerm
from oddsmith.classifier.terms.pieces import KnotAxis, Piece, TablePiece
from oddsmith.classifier.terms.shapes import NumberShape, Shape
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.kernel_density import ColumnDensities, moments_of
from oddsmith.engine.logistic.blocks import Block
from oddsmith.engine.statistics.base import ArrayReader, Arrays
from oddsmith.engine.statistics.grouping import Grouping
from oddsmith.engine.statistics.histogram import Histograms
from oddsmith.tabular.schema import Column

# A picture has this many points at even distances, and as many at quantiles.
_PICTURE_POINTS = 61


@dataclass(frozen=True)
class KernelDistribution(Distribution[Floats]):
    """A kernel distribution has each column's densities. A column that never varied scores 0."""

    columns: list[ColumnDensities]

    def score(self, data: Floats) -> Floats:
        return sum(map(_scores, self.columns[1:], data[1:]), _scores(self.columns[0], data[0]))

    def by_column(self, data: Floats) -> Floats:
        return np.array(list(map(_scores, self.columns, data)))

    def coefficients(self) -> None:
        return None

    def sample(self, label: int, count: int, random: np.random.Generator) -> Floats:
        def draw(column: ColumnDensities) -> Floats:
            if not column.densities:
                return np.full(count, np.r_[column.pooled.mean, np.nan][0])
            own = column.densities[label]
            centres = random.choice(own.sample.mean, count, p=own.sample.weight / own.sample.weight.sum())
            return random.normal(centres, own.bandwidth)

        return np.array(list(map(draw, self.columns)))


def _scores(column: ColumnDensities, numbers: Floats) -> Floats:
    """Return one column's (classes, rows) log-densities."""
    if not column.densities:
        return np.zeros((len(column.by_class), len(numbers)))
    return np.array([each.log_density(numbers) for each in column.densities])


@dataclass(frozen=True)
class Kernel(GenerativeFeature[NumberReader, Floats, Histograms]):
    """The statistics are histograms, whose buckets depend on no range, so any value can be learned later."""

    @cached_property
    def _columns(self) -> list[ColumnDensities]:
        return list(map(ColumnDensities, zip(*self.statistics.groups, strict=True)))

    def encode(self, data: Floats) -> Floats:
        return data

    def summarise(self, encoded: Floats, grouping: Grouping) -> Histograms:
        return Histograms.of(encoded, grouping)

    def block(self) -> Block:
        raise ValueError("it has a term that a regression cannot have")

    def estimate(self, alpha: float) -> KernelDistribution:
        return KernelDistribution(self._columns)

    def leave_one_out(self, alpha: float, encoded: Floats, labels: Ints, weights: Floats) -> Floats:
        by_column = zip(self._columns, encoded, strict=True)
        nothing = np.zeros((len(self.statistics.groups), len(labels)))
        return sum((column.leave_one_out(numbers, labels, weights) for column, numbers in by_column), nothing)

    def coefficient_names(self, *, drop_first: bool = False) -> tuple[Ints, list[CoefficientName]]:
        return np.zeros(0, np.intp), []

    def column_of(self, index: int) -> str:
        return self.term.columns[index]

    def parameters(self, class_counts: Floats, most_words: int) -> Iterator[ParameterSet]:
        for name, column in zip(self.term.columns, self._columns, strict=True):
            for label, density in enumerate(column.densities):
                moments = moments_of(density.sample)
                found = {"mean": moments.mean.item(), "std": moments.deviation.item()}
                yield name, label, found | {"bandwidth": float(density.bandwidth)}

    def shapes(self) -> Iterator[Shape]:
        for name, column in zip(self.term.columns, self._columns, strict=True):
            pooled, none, at = column.pooled, np.zeros(len(column.by_class)), np.zeros(1)
            if len(values := pooled.mean):
                shares = np.linspace(0, 1, _PICTURE_POINTS)
                quantiles = np.quantile(values, shares, method="inverted_cdf", weights=pooled.weight)
                at = np.union1d(quantiles, np.linspace(values[0], values[-1], _PICTURE_POINTS))
            nearest = (at[1:] / 2 + at[:-1] / 2).searchsorted(values)
            rows = np.bincount(nearest, pooled.weight, len(at)).astype(np.float64)
            scores = _scores(column, at).T
            yield NumberShape(
                name, scores, none, pooled.missing, at, values, pooled.weight, rows, is_straight=False
            )

    def pieces(self) -> list[Piece]:
        """Give each class a table of its own, since each has its own knots."""
        classes = np.eye(len(self.statistics.groups))
        return [
            TablePiece((KnotAxis(column, density.knots),), np.outer(np.append(density.logs, 0), only))
            for column, own in zip(self.reader.columns, self._columns, strict=True)
            for density, only in zip(own.densities, classes, strict=False)
        ]

    def varies(self, *, missing_is_evidence: bool) -> bool:
        constants = self.constant_columns()
        return len(constants) < len(self._columns) or (missing_is_evidence and any(constants.values()))

    def constant_columns(self) -> dict[str, bool]:
        pooled = {name: column.pooled for name, column in zip(self.term.columns, self._columns, strict=True)}
        return {
            name: bool(len(own.mean) and own.missing) for name, own in pooled.items() if len(own.mean) < 2
        }

    def cell_checks(self) -> list[CellCheck]:
        low = [column.pooled.low.min(initial=np.inf) for column in self._columns]
        high = [column.pooled.high.max(initial=-np.inf) for column in self._columns]
        return [range_check(self.reader, np.array(low), np.array(high))]

    def save(self) -> Arrays:
        return self.statistics.arrays()

    def load(self, read: ArrayReader, groups: int) -> Self:
        return replace(self, statistics=Histograms.read(read, len(self.term.columns), groups))


class KernelTerm(NumberTerm):
    kind: Literal["kernel"] = "kernel"

    def feature(self, columns: tuple[Column, ...]) -> Kernel:
        return Kernel(self, NumberReader(columns))


class KernelFamily(Family):
    """Naive Bayes gives each class a kernel density estimate. A regression cannot have this family."""

    allows_regression: ClassVar[bool] = False

    family: Literal["kernel"] = "kernel"

    def terms(self, columns: tuple[str, ...], learner: LearnerTraits) -> list[Term]:
        return [KernelTerm(columns=columns)]
