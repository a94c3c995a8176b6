"""Numbers cut into bins of about equal count, and from there on treated as levels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from oddsmith.classifier.features.base import AnyFeature, Usage
from oddsmith.classifier.features.cell_checks import CellCheck, range_check
from oddsmith.classifier.features.family import Family
from oddsmith.classifier.features.gaussian import GaussianFamily
from oddsmith.classifier.features.levels import LevelFeature
from oddsmith.classifier.features.shapes import NumberShape, Shape
from oddsmith.classifier.readers.numbers import NumberReader
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.data import MISSING, OneHot
from oddsmith.engine.statistics.base import ArrayReader, Arrays
from oddsmith.engine.statistics.grouping import Grouping
from oddsmith.engine.statistics.histogram import Histogram, Histograms
from oddsmith.float32 import cuts_between_float32s
from oddsmith.tabular.schema import Column

# Two points that have the mean and variance of an even spread from 0 to 1.
_GAUSS_POINTS = 0.5 - 12**-0.5, 0.5 + 12**-0.5


@dataclass(frozen=True)
class Bins:
    """One column's bins: the least and greatest training value in each, and the top of each but the last."""

    low: Floats
    high: Floats
    cuts: Floats

    @classmethod
    def of(cls, histogram: Histogram, wanted: int) -> Self:
        """Quantile bins. A value that has a bin's share of the weight, or more, gets a bin to itself."""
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
        # A dominant value keeps its bin to itself: 0.01 is more like the other amounts than like none.
        beside_dominant = np.where(dominant[ends], below, above)
        cuts = np.where(dominant[ends] == dominant[ends + 1], below / 2 + above / 2, beside_dominant)
        cuts = np.minimum(cuts, np.nextafter(above, -np.inf))
        return cls(np.r_[histogram.low[0], above], np.r_[below, histogram.high[-1]], cuts)

    @cached_property
    def edges(self) -> Floats:
        return cuts_between_float32s(self.cuts, self.high[:-1], self.low[1:])

    @cached_property
    def bounds(self) -> Floats:
        """Each bin is above one of these, and up to the next. The first holds its lower bound too."""
        return np.concatenate([self.low[:1], self.edges, self.high[-1:]])

    def names(self) -> list[str]:
        """Each bin by the training values in it, to as few digits as tell them apart."""
        for digits in (6, 10, 17):
            pairs = zip(self.low, self.high, strict=True)
            ends = [(f"{low:.{digits}g}", f"{high:.{digits}g}") for low, high in pairs]
            if len(set(ends)) == len(ends):
                break
        return [low if low == high else f"{low} to {high}" for low, high in ends]


@dataclass(frozen=True)
class Binned(LevelFeature[NumberReader]):
    wanted: int
    bins: tuple[Bins, ...] = ()

    kind: ClassVar[str] = "binned"

    @property
    def is_stateful(self) -> bool:
        return True

    @cached_property
    def one_hot(self) -> OneHot:
        return OneHot(tuple(len(bins.low) for bins in self.bins))

    def level_names(self) -> list[list[str]]:
        return [bins.names() for bins in self.bins]

    def ranges(self) -> tuple[Floats, Floats]:
        """Each column's least and greatest training value."""
        return np.array([bins.low[0] for bins in self.bins]), np.array([bins.high[-1] for bins in self.bins])

    def encoding_statistics(self, data: Floats, grouping: Grouping) -> Histograms:
        return Histograms.of(data, grouping)

    def fit_encoding(self, statistics: Histograms) -> Self:
        return replace(self, bins=tuple(Bins.of(each, self.wanted) for each in statistics.groups[0]))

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
        """A bin's rows are taken to lie evenly between its extreme values, and are listed at its top."""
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


class BinnedFamily(Family):
    """Bins of about equal count, as levels. A regression gets the standardised number as well."""

    has_order: ClassVar[bool] = False

    family: Literal["binned"] = "binned"
    bins: int = Field(default=10, ge=2, le=1000, strict=True)

    def features(self, columns: tuple[Column, ...], usage: Usage) -> list[AnyFeature]:
        if usage.is_generative:
            return [Binned(NumberReader(columns), usage.missing_is_evidence, self.bins)]
        # The line has the indicators of missing cells, so the bins need none.
        (line,) = GaussianFamily().features(columns, usage)
        return [line, Binned(line.reader, False, self.bins)]
