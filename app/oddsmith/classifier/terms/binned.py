"""The binned term cuts numbers into bins of about equal count, and then treats the bins as levels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from oddsmith.classifier.readers.numbers import NumberReader
from oddsmith.classifier.terms.base import CellCheck, Term, range_check
from oddsmith.classifier.terms.family import Family, LearnerTraits
from oddsmith.classifier.terms.gaussian import GaussianFamily
from oddsmith.classifier.terms.levels import LevelFeature, LevelTerm
from oddsmith.classifier.terms.pieces import BinAxis, Piece, TablePiece
from oddsmith.classifier.terms.shapes import NumberShape, Shape
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.data import MISSING, OneHot
from oddsmith.engine.statistics.base import ArrayReader, Arrays
from oddsmith.engine.statistics.grouping import Grouping
from oddsmith.engine.statistics.histogram import Histogram, Histograms
from oddsmith.float32 import cuts_between_float32s
from oddsmith.tabular.schema import Column

_MOST_BINS = 1000
# These two points have the mean and variance of an even spread from 0 to 1.
_GAUSS_POINTS = 0.5 - 12**-0.5, 0.5 + 12**-0.5


@dataclass(frozen=True)
class Bins:
    """One column's bins have their least and greatest training values in `low` and `high`.

    `cuts` has the upper limit of each bin but the last.
    """

    low: Floats
    high: Floats
    cuts: Floats

    @classmethod
    def of(cls, histogram: Histogram, wanted: int) -> Self:
        """Cut at quantiles. A value that has at least a bin's share of the weight gets a bin to itself."""
        weight = histogram.weight
        if not len(weight):
            return cls(np.zeros(1), np.zeros(1), np.zeros(0))
        # Plain quantiles would all fall on a dominant value, so it is set apart, and the rest shared out.
        dominant = (weight * wanted >= weight.sum()) | (len(weight) <= wanted)
        rest = np.where(dominant, 0, weight)
        rest_bins = max(wanted - int(dominant.sum()), 1)
        ranks = np.floor((np.cumsum(rest) - rest / 2) * rest_bins / (rest.sum() or 1))
        ends = np.flatnonzero((np.diff(ranks) != 0) | dominant[:-1] | dominant[1:])
        below, above = histogram.high[ends], histogram.low[ends + 1]
        # Cut right beside a dominant value, so that if most amounts are 0, a new 0.01 is not binned with 0.
        beside_dominant = np.where(dominant[ends], below, above)
        cuts = np.where(dominant[ends] == dominant[ends + 1], below / 2 + above / 2, beside_dominant)
        cuts = np.minimum(cuts, np.nextafter(above, -np.inf))
        return cls(np.r_[histogram.low[0], above], np.r_[below, histogram.high[-1]], cuts)

    @cached_property
    def edges(self) -> Floats:
        return cuts_between_float32s(self.cuts, self.high[:-1], self.low[1:])

    @cached_property
    def bounds(self) -> Floats:
        """Bin i covers the values above bounds[i] and up to bounds[i + 1]. Bin 0 holds bounds[0] too."""
        return np.concatenate([self.low[:1], self.edges, self.high[-1:]])

    def names(self) -> list[str]:
        """Name each bin by its range of training values, with as few digits as tell the bins apart."""
        for digits in (6, 10, 17):
            pairs = zip(self.low, self.high, strict=True)
            ends = [(f"{low:.{digits}g}", f"{high:.{digits}g}") for low, high in pairs]
            if len(set(ends)) == len(ends):
                break
        return [low if low == high else f"{low} to {high}" for low, high in ends]


@dataclass(frozen=True)
class Binned(LevelFeature[NumberReader]):
    term: "BinnedTerm"
    bins: tuple[Bins, ...] = ()

    @property
    def is_stateful(self) -> bool:
        return True

    @cached_property
    def one_hot(self) -> OneHot:
        return OneHot(tuple(len(bins.low) for bins in self.bins))

    def level_names(self) -> list[list[str]]:
        return [bins.names() for bins in self.bins]

    def ranges(self) -> tuple[Floats, Floats]:
        """Return each column's least and greatest training value."""
        return np.array([bins.low[0] for bins in self.bins]), np.array([bins.high[-1] for bins in self.bins])

    def encoding_statistics(self, data: Floats, grouping: Grouping) -> Histograms:
        return Histograms.of(data, grouping)

    def fit_encoding(self, statistics: Histograms) -> Self:
        return replace(self, bins=tuple(Bins.of(each, self.term.bins) for each in statistics.groups[0]))

    def encode(self, data: Floats) -> Ints:
        pairs = zip(self.bins, data, strict=True)
        codes = np.array([bins.edges.searchsorted(column) for bins, column in pairs], np.int32)
        codes[np.isnan(data)] = MISSING
        return codes + self.one_hot.offsets

    def decode(self, encoded: Ints, random: np.random.Generator) -> Floats:
        codes = encoded - self.one_hot.offsets
        pairs = zip(self.bins, codes, strict=True)
        drawn = [random.uniform(bins.low[own], bins.high[own]) for bins, own in pairs]
        return np.where(codes < 0, np.nan, drawn)

    def bounds(self, column: int, code: int) -> tuple[float, float]:
        lower, upper = self.bins[column].bounds[code : code + 2].tolist()
        return lower, upper

    def shapes(self) -> Iterator[Shape]:
        """Yield each column's effect as a step function, with a step for each bin.

        A bin's rows are taken to be evenly spread, and their count is listed at its upper end.
        """
        for (name, scores, rows), bins in zip(self._by_column(), self.bins, strict=True):
            nodes = np.column_stack([bins.low + share * (bins.high - bins.low) for share in _GAUSS_POINTS])
            yield NumberShape(
                name,
                scores[1:].repeat(2, axis=0),
                scores[0],
                float(rows[0]),
                bins.bounds.repeat(2)[1:-1],
                nodes.ravel(),
                rows[1:].repeat(2) / 2,
                np.column_stack([np.zeros(len(nodes)), rows[1:]]).ravel(),
            )

    def pieces(self) -> list[Piece]:
        return [
            TablePiece((BinAxis(column, bins.edges),), np.roll(scores, -1, axis=0))
            for column, bins, (_, scores, _) in zip(
                self.reader.columns, self.bins, self._by_column(), strict=True
            )
        ]

    def cell_checks(self) -> list[CellCheck]:
        return [range_check(self.reader, *self.ranges())]

    def save(self) -> Arrays:
        return super().save() | {
            "bin_counts": np.array(self.one_hot.level_counts),
            "bin_low": np.concatenate([bins.low for bins in self.bins]),
            "bin_high": np.concatenate([bins.high for bins in self.bins]),
            "bin_cuts": np.concatenate([bins.cuts for bins in self.bins]),
        }

    def load(self, read: ArrayReader, groups: int) -> Self:
        counts = read("bin_counts", (len(self.reader.columns),), "index")
        if counts.min() < 1:
            raise ValueError("a column has no bins")

        def by_column(name: str, lengths: Ints) -> list[Floats]:
            return np.split(read(name, (int(lengths.sum()),), "value"), np.cumsum(lengths)[:-1])

        parts = by_column("bin_low", counts), by_column("bin_high", counts), by_column("bin_cuts", counts - 1)
        encoded = replace(self, bins=tuple(map(Bins, *parts)))
        if any((bins.low > bins.high).any() for bins in encoded.bins):
            raise ValueError("a bin ends before it starts")
        return super(Binned, encoded).load(read, groups)


class BinnedTerm(LevelTerm):
    kind: Literal["binned"] = "binned"
    bins: int = Field(ge=2, le=_MOST_BINS)

    def feature(self, columns: tuple[Column, ...]) -> Binned:
        return Binned(self, NumberReader(columns))


class BinnedFamily(Family):
    """Numbers are cut into bins of about equal count. A regression gets the standardised number too."""

    allows_monotone: ClassVar[bool] = False

    family: Literal["binned"] = "binned"
    bins: int = Field(default=10, ge=2, le=_MOST_BINS, strict=True)

    def terms(self, columns: tuple[str, ...], learner: LearnerTraits) -> list[Term]:
        if learner.is_generative:
            return [BinnedTerm(columns=columns, missing_is_level=learner.missing_is_evidence, bins=self.bins)]
        # The straight line has the indicators of missing values, so the bins need none.
        line = GaussianFamily().terms(columns, learner)
        return [*line, BinnedTerm(columns=columns, missing_is_level=False, bins=self.bins)]
